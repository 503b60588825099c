"""The items' sampling covariances without the whole information matrix, for tests with thousands of items.

Whiten the information by what each item would have if abilities were known. Most of its eigenvalues are then near 1.
A few are near 0, for the origin and unit of the scale and for forms that are thinly linked, and they are what knowing
the abilities would hide. Block Lanczos finds those directions from differences of the gradient. What the rest add is
small, and is estimated from random probes (Hutchinson 1990) as an average over items that are about as steep.
"""

from collections.abc import Callable
from itertools import islice
from typing import Any

import jax
import numpy as np

from ..core.model import Model
from ..numerics.ascent import Point
from ..numerics.lanczos import ritz_pairs
from .covariance import Covariance, scale_jacobian
from .objective import Problem, population_step

_PROBES, _MOST_ROUNDS, _BANDS = 3, 15, 8
_WEAK = 0.05  # an eigenvalue whose direction is followed item by item
_SETTLED = 2e-3  # the relative change in any variance over the last round
_STEP = 1e-4  # in standard errors

_population_step, _mask, _tied_blocks = jax.jit(population_step), jax.jit(Model.mask), jax.jit(Model.tied_blocks)


def wide_covariance(problem: Problem, point: Point, gradient: Callable[[np.ndarray], Any]) -> Covariance:
    model, x, generator = problem.model, np.asarray(point.x), np.random.default_rng(0)
    free, m = model.free.reshape(len(model.free), -1), model.n_factors
    roots = np.linalg.cholesky(point.detail.covariance + ~free[:, None] * np.eye(free.shape[1]))
    mask, unit = np.asarray(_mask(model)), float(np.sum(problem.data.weight)) ** -0.5

    def times(matrices: np.ndarray, factor: float, vectors: np.ndarray) -> np.ndarray:
        by_item = matrices @ vectors[: free.size].reshape(*free.shape, -1)
        return np.concatenate([by_item.reshape(free.size, -1), factor * vectors[free.size :]]) * mask[:, None]

    def whitened_information(vectors: np.ndarray) -> np.ndarray:
        changes = [point.gradient - gradient(x + _STEP * each) for each in times(roots, unit, vectors).T]
        return times(roots.swapaxes(1, 2), unit, np.array(changes).T / _STEP)

    of_scale = [_population_step(problem, x, generator.normal(size=len(x))) for _ in range(m * (m + 3) // 2)]
    probes = generator.choice([-1.0, 1.0], (len(x), _PROBES)) * mask[:, None]
    block = np.hstack([times(np.linalg.inv(roots), 1 / unit, np.array(of_scale).T), probes])
    bands = np.array_split(np.argsort(point.detail.steepness), _BANDS)
    last = np.array(np.inf)

    for sizes, directions in islice(ritz_pairs(whitened_information, block), _MOST_ROUNDS):
        if not sizes[0] > 0:
            return Covariance(np.full_like(roots, np.nan), np.nan * point.detail.scale)
        excess = 1 / sizes - 1
        weak = directions[:, sizes < _WEAK] * np.sqrt(excess[sizes < _WEAK])
        rest = directions * (excess * (sizes >= _WEAK)) @ (directions.T @ probes)
        own, asked, answers = (each[: free.size].reshape(*free.shape, -1) for each in (weak, probes, rest))
        blocks = np.eye(free.shape[1]) + own @ own.swapaxes(1, 2)
        for band in bands:
            pairs = np.maximum(free[band].T.astype(float) @ free[band], 1) * _PROBES
            mean = np.einsum("iap,ibp->ab", asked[band], answers[band]) / pairs
            blocks[band] += (mean + mean.T) / 2
        variances = np.diagonal(blocks, axis1=1, axis2=2)
        if np.abs(last / variances - 1).max() < _SETTLED:
            break
        last = variances

    roots = roots * free[:, :, None]
    tail = directions[free.size :]
    between = unit**2 * (np.diag(mask[free.size :]) + tail * excess @ tail.T)
    jacobian = np.asarray(scale_jacobian(model, x)) if len(tail) else between
    blocks = roots @ blocks @ roots.swapaxes(1, 2)
    return Covariance(np.asarray(_tied_blocks(model, blocks)), np.diag(jacobian @ between @ jacobian.T))
