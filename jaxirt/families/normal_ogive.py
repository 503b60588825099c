"""The two-parameter normal-ogive model (Lord 1952), in one or more dimensions.

P(correct) = Phi(slope . theta + intercept)
"""

from dataclasses import dataclass

import jax.numpy as jnp
from jax import Array

from ..numerics.normal import hazard, log_cdf
from .base import Family


@dataclass(frozen=True)
class NormalOgive(Family):
    binary = True
    title = "Normal-ogive model"
    unit = 1.7

    def log_probabilities(self, linear: Array) -> Array:
        return log_cdf(jnp.concatenate([-linear, linear], axis=1))

    # A cell needs the curve only on the side of its own answer.

    def log_likelihood(self, linear: Array, chosen: Array, answered: Array) -> Array:
        return answered * log_cdf((2 * chosen[:, 0] - answered) * linear[:, 0])

    def residuals(self, linear: Array, chosen: Array, answered: Array) -> Array:
        side = 2 * chosen - answered[:, None]
        return side * hazard(side * linear)

    def cell_curvature(self, linear: Array, chosen: Array, answered: Array) -> Array:
        residuals = self.residuals(linear, chosen, answered)
        return jnp.clip(residuals * (residuals + linear), 0, 1)[:, None]
