"""Square roots of the item parameters' approximate covariance, which whiten them.

For a few hundred parameters the root is a dense matrix with orthogonal columns. For more it is `Structured`: each
item's own root, after a stretch in the few directions, such as the origin and unit, in which all items move together.
"""

from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import linalg

from ..errors import DataError
from ..numerics.lanczos import ritz_pairs

MOST_DENSE = 1000
_PROBE = 0.01  # the step of the dense root's finite differences
_LONG_PROBE = 3.0  # and the structured one's, in standard deviations spread over all the items
_ROUNDS = 12

Gradient = Callable[[np.ndarray], np.ndarray]
"""Of the log density, at an offset from the centre."""


class Structured(NamedTuple):
    blocks: Any  # (I, D, D)
    inverses: Any
    estimated: Any  # (P,) each parameter's position among the blocks' coefficients; correlations lie beyond them
    unit: Any  # of a correlation
    directions: Any  # (P, k), orthonormal
    stretches: Any  # (k,)


type Root = np.ndarray | Structured


def _checked(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise DataError("The posterior has no finite centre to start the chains from. Give narrower priors=.")
    return values


def dense(gradient: Gradient, size: int) -> np.ndarray:
    here = gradient(np.zeros(size))
    curvature = _checked(np.array([here - gradient(_PROBE * unit) for unit in np.eye(size)]) / _PROBE)
    sizes, axes = linalg.eigh((curvature + curvature.T) / 2)
    return axes / np.sqrt(np.maximum(np.abs(sizes), 0.1))  # a flat or upturned direction is as wide as a vague prior


def structured(gradient: Gradient, blocks: np.ndarray, estimated: np.ndarray, unit: float, n_shared: int) -> Structured:
    """`n_shared` is how many directions all the items can move in together."""
    alone = Structured(blocks, np.linalg.pinv(blocks), estimated, unit, np.zeros((len(estimated), 0)), np.zeros(0))

    def curvature(vector: np.ndarray) -> Array:
        step = _LONG_PROBE * np.asarray(_times(alone, vector))
        return _transposed_times(alone, _checked(gradient(-step) - gradient(step))) / (2 * _LONG_PROBE)

    start = np.random.default_rng(0).normal(size=(len(estimated), min(n_shared, 20) + 1))
    *_, (sizes, directions) = islice(
        ritz_pairs(lambda block: np.array(list(map(curvature, block.T))).T, start), _ROUNDS
    )
    return alone._replace(directions=directions, stretches=np.maximum(np.abs(sizes), 0.1 / len(estimated)) ** -0.5)


def _by_item(root: Structured, blocks: Array, unit: Array, vector: Array) -> Array:
    size = blocks.shape[0] * blocks.shape[1]
    spread = jnp.zeros(size).at[root.estimated].set(vector, mode="drop").reshape(len(blocks), 1, -1)
    return jnp.where(root.estimated < size, (blocks * spread).sum(axis=2).ravel()[root.estimated], unit * vector)


def _stretched(root: Structured, stretches: Array, vector: Array) -> Array:
    return vector + root.directions @ ((stretches - 1) * (vector @ root.directions))


@jax.jit
def _times(root: Structured, vector: Any) -> Array:
    return _by_item(root, root.blocks, root.unit, _stretched(root, root.stretches, vector))


@jax.jit
def _transposed_times(root: Structured, vector: Any) -> Array:
    return _stretched(root, root.stretches, _by_item(root, root.blocks.swapaxes(1, 2), root.unit, vector))


def times(root: Root, vector: Any) -> Any:
    return _times(root, vector) if isinstance(root, Structured) else root @ vector


def transposed_times(root: Root, vector: Any) -> Any:
    return _transposed_times(root, vector) if isinstance(root, Structured) else vector @ root


def solved(root: Root, vector: Any) -> Any:
    """The inverse of `times`."""
    if not isinstance(root, Structured):
        return vector @ root / (root**2).sum(axis=0)
    return _stretched(root, 1 / root.stretches, _by_item(root, root.inverses, 1 / root.unit, vector))
