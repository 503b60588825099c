"""The array form of a test and of its responses.

Shapes: N persons, I items, C options on the longest item, K = C - 1 logits, m factors, Q nodes. Item coefficients are
(I, K, m + 1): the slopes, then the intercept. Optimisers and samplers see one flat vector `x`: those coefficients,
then the free form of the factor correlations if they are estimated.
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

ABSENT = -1000.0
"""The intercept of an option that an item lacks. Its exponential is exactly 0 and, unlike -inf, it makes no NaN."""


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Model:
    family: Family = field(metadata={"static": True})
    correlated: bool = field(metadata={"static": True})
    options: np.ndarray  # (I, C) which options exist; an item with only its first takes no part
    free: np.ndarray  # (I, K, m + 1) which coefficients are estimated
    bifactor: bool = field(default=False, metadata={"static": True})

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
        """The item coefficients and the free form of the correlations."""
        return x[: self.free.size].reshape(self.free.shape), x[self.free.size :]

    def unpack(self, x: Array) -> tuple[Array, Array]:
        """The coefficients with absent options switched off, and the Cholesky factor of the correlations."""
        items, free_form = self.split(x)
        return switch_off(items, self.options), correlation.to_root(free_form, self.n_factors)

    def standardised(self, x: Array) -> Array:
        """The coefficients of the same curves on uncorrelated factors z, where theta = root @ z."""
        items, root = self.unpack(x)
        return items.at[..., :-1].set(items[..., :-1] @ root) if self.correlated else items

    def mask(self) -> Array:
        """Which entries of `x` are estimated."""
        return join(self.free, jnp.ones(self.n_correlations, bool))


def join(items: ArrayLike, free_form: ArrayLike) -> Array:
    """The inverse of `Model.split`."""
    return jnp.concatenate([jnp.ravel(items), jnp.ravel(free_form)])


def switch_off(items: ArrayLike, options: ArrayLike) -> Array:
    """Give the options that items lack a probability of zero."""
    items = jnp.asarray(items)
    return items.at[..., -1].set(jnp.where(jnp.asarray(options)[:, 1:], items[..., -1], ABSENT))


def logits(items: Array, abilities: ArrayLike) -> Array:
    """The linear predictors (I, K, points) at abilities (m, points). A sum, so that it fuses with what follows."""
    return sum((items[..., k, None] * row for k, row in enumerate(jnp.asarray(abilities))), items[..., -1:])


def with_constant(abilities: ArrayLike) -> Array:
    """(m + 1, points): what each coefficient multiplies."""
    return jnp.pad(abilities, ((0, 1), (0, 0)), constant_values=1)


class Data(NamedTuple):
    """Responses as indicators, a row for each person. They are bytes, which become floats a block at a time."""

    chosen: Array  # (N, I * K) the person chose this option; the first option has no column
    answered: Array | None  # (N, I), or None when no cell is missing
    weight: Array  # (N,) 0 for padding and for persons with no answers
    abilities: Array | None = None  # (N, m) when they are known

    def answered_or_weight(self, n_items: int) -> Array:
        """(N, I), whether or not cells are missing."""
        if self.answered is None:
            return jnp.broadcast_to(self.weight[:, None], (len(self.weight), n_items))
        return self.answered
