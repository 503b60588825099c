"""The array form of a test and of its responses.

Shapes: N persons, I items, C options and K predictors on the longest item, m factors, Q nodes. Item coefficients are
(I, K, m + 1): the slopes, then the intercept. Optimisers and samplers see one flat vector `x`: those coefficients,
then the free form of the factor correlations if they are estimated, then the parameters of any `Population`.
"""

from dataclasses import dataclass, field
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import ArrayLike

from ..families import Family
from ..numerics import correlation
from .population import Background, Normals, Population


class Ties(NamedTuple):
    """Each coefficient is `ratio` times the one at position `source`. In `x`, those that follow others hold 0."""

    source: np.ndarray  # (I, K, m + 1)
    ratio: np.ndarray
    common: np.ndarray | None  # those that other items follow


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Model:
    family: Family = field(metadata={"static": True})
    preset: np.ndarray  # (I, K) the value of each predictor that an item lacks, and 0 for the rest
    contrasts: np.ndarray  # (I, rows, K) from coefficients to reported ones
    free: np.ndarray  # (I, K, m + 1) which coefficients are estimated
    ties: Ties | None = None
    guessing: np.ndarray | None = None  # (I, rows) which reported intercepts are the logit of that
    population: Population | None = None
    correlated: bool = field(default=False, metadata={"static": True})
    bifactor: bool = field(default=False, metadata={"static": True})

    @property
    def active(self) -> np.ndarray:
        """(I,) which items take part."""
        return self.preset[:, 0] == 0

    @property
    def common(self) -> np.ndarray | None:
        """(I, K, m + 1) the coefficients that belong to several items, if there are any."""
        return None if self.ties is None else self.ties.common

    @property
    def present(self) -> np.ndarray:
        """(I, K, m + 1) the coefficients that are free, or follow others."""
        return self.free if self.ties is None else self.ties.ratio != 0

    @property
    def alone(self) -> np.ndarray:
        """(I, K, m + 1) the free coefficients that belong to one item."""
        return self.free if self.common is None else self.free & ~self.common

    @property
    def exploratory(self) -> bool:
        """Whether several factors have no pattern, so that only the anchors' zeros fix their rotation."""
        return self.n_factors > 1 and not self.correlated and not self.bifactor

    @property
    def n_factors(self) -> int:
        return self.free.shape[2] - 1

    @property
    def n_correlations(self) -> int:
        return self.n_factors * (self.n_factors - 1) // 2 if self.correlated else 0

    def split(self, x: Array) -> tuple[Array, Array]:
        """The item coefficients as `x` holds them, and the free form of the correlations."""
        return x[: self.free.size].reshape(self.free.shape), x[self.free.size :][: self.n_correlations]

    def rest(self, x: Array) -> Array:
        """The population's parameters."""
        return x[self.free.size + self.n_correlations :]

    def with_items(self, x: Array, items: Array) -> Array:
        return jnp.concatenate([items.ravel(), x[self.free.size :]])

    def tied(self, x: Array) -> Array:
        """The coefficients, with those that follow others filled in."""
        return self.split(x)[0] if self.ties is None else self.ties.ratio * x[self.ties.source]

    def folded(self, gradient: Array) -> Array:
        """A gradient (I, K, m + 1) in the `tied` coefficients, as one in those that `x` holds."""
        if self.ties is None:
            return gradient
        return jnp.zeros(gradient.size).at[self.ties.source].add(self.ties.ratio * gradient).reshape(gradient.shape)

    def folded_blocks(self, information: Array) -> Array:
        """The same for each item's information (I, D, D). That in a common slope goes to the item which holds it."""
        if self.ties is None:
            return information
        within, foreign = self._within_items()
        extra = self.folded((foreign * jnp.diagonal(information, axis1=1, axis2=2)).reshape(self.free.shape))
        return within.swapaxes(1, 2) @ information @ within + extra.reshape(len(extra), 1, -1) * jnp.eye(extra[0].size)

    def tied_blocks(self, covariance: Array) -> Array:
        """Each item's covariance (I, D, D) in the `tied` coefficients."""
        if self.ties is None:
            return covariance
        within, foreign = self._within_items()
        extra = foreign * self.tied(jnp.diagonal(covariance, axis1=1, axis2=2).ravel()).reshape(foreign.shape)
        return within @ covariance @ within.swapaxes(1, 2) + extra[:, None] * jnp.eye(extra.shape[1])

    def _within_items(self) -> tuple[Array, Array]:
        """The ties inside each item (I, D, D), and which coefficients follow another item's (I, D)."""
        assert self.ties is not None
        source, ratio = (jnp.reshape(each, (len(self.free), -1)) for each in self.ties[:2])
        inside = source[:, :, None] == jnp.arange(source.size).reshape(len(source), 1, -1)
        return inside * ratio[:, :, None], ~inside.any(axis=2)

    def unpack(self, x: Array) -> tuple[Array, Array]:
        """The coefficients that give the curves, and the Cholesky factor of the correlations."""
        items = jnp.asarray(self.tied(x))
        return items.at[..., -1].add(self.preset), correlation.to_root(self.split(x)[1], self.n_factors)

    def grid_axes(self, x: Array) -> Array:
        """(m, m): ability is this times a node. A grid is on uncorrelated factors, unless a population placed it."""
        return self.unpack(x)[1] if self.population is None else jnp.eye(self.n_factors)

    def standardised(self, x: Array) -> Array:
        """The coefficients of the same curves on the axes of the grid."""
        items = self.unpack(x)[0]
        return items.at[..., :-1].set(items[..., :-1] @ self.grid_axes(x)) if self.correlated else items

    def normals(self, x: Array) -> Normals | None:
        return self.population.normals(self.unpack(x)[1], self.rest(x)) if self.population else None

    def scale(self, x: Array) -> Array:
        """What is reported about the distribution of ability."""
        if self.population:
            return self.population.reported(self.population.normals(self.unpack(x)[1], self.rest(x)))
        return correlation.pairs(self.split(x)[1], self.n_factors)[: self.n_correlations]

    def mask(self) -> Array:
        """Which entries of `x` are estimated."""
        return join(
            self.free, jnp.ones(self.n_correlations, bool), *([self.population.free] if self.population else [])
        )


def join(*parts: ArrayLike) -> Array:
    """`x` from the coefficients and what follows them."""
    return jnp.concatenate([jnp.ravel(part) for part in parts])


def logits(items: Array, abilities: ArrayLike) -> Array:
    """The linear predictors (I, K, points) at abilities (m, points). A sum, so that it fuses with what follows."""
    return sum((items[..., k, None] * row for k, row in enumerate(jnp.asarray(abilities))), items[..., -1:])


def with_constant(abilities: ArrayLike) -> Array:
    """(m + 1, points): what each coefficient multiplies."""
    return jnp.pad(abilities, ((0, 1), (0, 0)), constant_values=1)


class Data(NamedTuple):
    """Responses as indicators, a row for each person. They are bytes, which become floats a block at a time."""

    chosen: Array  # (N, I * (C - 1)) the person chose this option; the first option has no column
    answered: Array | None  # (N, I), or None when no cell is missing
    weight: Array  # (N,) 1 or the sampling weight; 0 for padding and for persons with no answers
    abilities: Array | None = None  # (N, m) when they are known
    background: Background | None = None  # to fit a population
    prior: tuple[Array, Array] | None = None  # to score under one: each person's mean (N, m) and root (N, m, m)

    def answered_cells(self, n_items: int) -> Array:
        """(N, I), whether or not cells are missing."""
        if self.answered is None:
            return jnp.broadcast_to(jnp.sign(self.weight)[:, None], (len(self.weight), n_items))
        return self.answered
