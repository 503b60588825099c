"""Families whose predictors are the log odds of each option against the first.

    P(option k) = exp(logit_k) / (1 + sum_l exp(logit_l))

A person's summed slopes are then sufficient for ability, which `core` turns into speed.
"""

import math
from dataclasses import dataclass
from functools import reduce

import jax.numpy as jnp
from jax import Array

from .base import Family


def _own(logits: Array, chosen: Array) -> Array:
    """The logit of each chosen option. The sum is unrolled, so that it fuses."""
    return reduce(jnp.add, (chosen[:, k] * logits[:, k] for k in range(logits.shape[1])))


@dataclass(frozen=True)
class Logistic(Family):
    def normaliser(self, logits: Array) -> tuple[Array, Array]:
        """The denominator as exp(peak) * total, both (items, points), with total between 1 and C."""
        columns = [logits[:, k] for k in range(logits.shape[1])]
        peak = reduce(jnp.maximum, columns, jnp.zeros_like(columns[0]))
        return peak, sum((jnp.exp(column - peak) for column in columns), jnp.exp(-peak))

    def log_normaliser(self, logits: Array) -> Array:
        peak, total = self.normaliser(logits)
        return peak + jnp.log(total)

    def log_probabilities(self, linear: Array) -> Array:
        return jnp.pad(linear, ((0, 0), (1, 0), (0, 0))) - self.log_normaliser(linear)[:, None]

    def probabilities(self, linear: Array) -> Array:
        peak, total = self.normaliser(linear)
        return jnp.exp(linear - peak[:, None]) / total[:, None]

    def curvature(self, linear: Array) -> Array:
        p = self.probabilities(linear)
        return p[:, :, None] * (jnp.eye(p.shape[1], dtype=p.dtype)[:, :, None] - p[:, None])

    def log_likelihood(self, linear: Array, chosen: Array, answered: Array) -> Array:
        return _own(linear, chosen) - answered * self.log_normaliser(linear)

    def total(self, linear: Array, chosen: Array, answered: Array) -> Array:
        """One logarithm serves a product of several cells."""
        peak, total = self.normaliser(linear)
        groups = jnp.where(answered > 0, total, 1).reshape(len(total), 8 if total.shape[1] % 8 == 0 else 1, -1)
        cells = _own(linear, chosen) - answered * peak
        return cells.sum(axis=0).sum(dtype=float) - jnp.log(groups.prod(axis=1)).sum(axis=0).sum(dtype=float)

    def residuals(self, linear: Array, chosen: Array, answered: Array) -> Array:
        # A cap, far beyond any logit that matters, guards against overflow more cheaply than finding each peak.
        odds = jnp.exp(jnp.minimum(linear, math.log(jnp.finfo(linear.dtype).max) - 8))
        return chosen - odds * (answered / sum((odds[:, k] for k in range(odds.shape[1])), 1))[:, None]
