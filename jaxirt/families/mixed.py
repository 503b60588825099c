"""Items of several families, as one family. The last predictor is a constant: the number of the item's own.

So an item's coefficients carry its family with them, wherever they are sliced or gathered.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce

import jax.numpy as jnp
from jax import Array

from .base import ABSENT, Family
from .logistic import Logistic
from .nominal import Nominal
from .two_parameter import TwoParameter


@dataclass(frozen=True)
class Mixed(Family):
    members: tuple[Family, ...]  # numbered from 1
    n_options: int

    binary = False
    title = "Mixed models"
    concave = False

    def _parts(self, linear: Array) -> Iterator[tuple[Family, Array, int, Array]]:
        """Each member, which items are its own, their number of options, and their predictors."""
        for number, member in enumerate(self.members, 1):
            mine, size = linear[:, -1:] == number, 2 if member.binary else self.n_options
            yield member, mine, size, jnp.where(mine, linear[:, : member.n_predictors(size)], ABSENT)

    def log_probabilities(self, linear: Array) -> Array:
        curves = jnp.full((len(linear), self.n_options, linear.shape[2]), ABSENT, linear.dtype).at[:, 0].set(0)
        for member, mine, _, own in self._parts(linear):
            curves = jnp.where(mine, _widened(member.log_probabilities(own), self.n_options, ABSENT), curves)
        return curves

    def log_likelihood(self, linear: Array, chosen: Array, answered: Array) -> Array:
        parts = self._parts(linear)
        cells = (
            mine[:, 0] * each.log_likelihood(own, chosen[:, : size - 1], answered) for each, mine, size, own in parts
        )
        return reduce(jnp.add, cells)

    def residuals(self, linear: Array, chosen: Array, answered: Array) -> Array:
        parts = self._parts(linear)
        cells = (mine * each.residuals(own, chosen[:, : size - 1], answered) for each, mine, size, own in parts)
        return reduce(jnp.add, (_widened(own, linear.shape[1], 0) for own in cells))


def _widened(values: Array, size: int, filler: float) -> Array:
    return jnp.pad(values, ((0, 0), (0, size - values.shape[1]), (0, 0)), constant_values=filler)


def combined(families: Sequence[Family], n_options: int) -> tuple[Family, list[int]]:
    """One family with the curves of all these, and the number of each in it, if it is `Mixed`.

    Logistic families differ only in their constraints, so they have one curve between them.
    """
    if len(set(families)) == 1:
        return families[0], []
    logistic = TwoParameter() if all(each.binary for each in families if isinstance(each, Logistic)) else Nominal()
    curves = [logistic if isinstance(each, Logistic) else each for each in families]
    members = tuple(sorted(set(curves), key=lambda each: each.title))
    if len(members) == 1:
        return logistic, []
    return Mixed(members, n_options), [members.index(each) + 1 for each in curves]
