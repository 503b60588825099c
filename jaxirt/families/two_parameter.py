"""The two-parameter logistic model (Birnbaum 1968), in one or more dimensions.

logit P(correct) = slope . theta + intercept
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
from jax import Array

from .logistic import Logistic


@dataclass(frozen=True)
class TwoParameter(Logistic):
    binary = True
    title = "2PL"

    def normaliser(self, logits: Array) -> tuple[Array, Array]:
        # One exponential in place of two. Both terms take the same branch at 0, so derivatives are right there too.
        logit = logits[:, 0]
        peak = jnp.where(logit > 0, logit, 0)
        return peak, 1 + jnp.exp(logit - 2 * peak)

    def probabilities(self, linear: Array) -> Array:
        return jax.nn.sigmoid(linear)

    def residuals(self, linear: Array, chosen: Array, answered: Array) -> Array:
        return chosen - answered[:, None] * self.probabilities(linear)
