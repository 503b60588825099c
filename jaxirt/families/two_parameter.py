"""The two-parameter logistic model (Birnbaum 1968), in one or more dimensions.

logit P(correct) = slope . theta + intercept
"""

from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .base import AnyArray, Family


@dataclass(frozen=True)
class TwoParameter(Family):
    binary = True
    title = "2PL"

    def normaliser(self, logits: Array) -> tuple[Array, Array]:
        # One exponential in place of two. Both terms take the same branch at 0, so derivatives are right there too.
        logit = logits[:, 0]
        peak = jnp.where(logit > 0, logit, 0)
        return peak, 1 + jnp.exp(logit - 2 * peak)

    def probabilities(self, logits: Array) -> Array:
        return jax.nn.sigmoid(logits)

    def contrasts(self, options: AnyArray) -> AnyArray:
        return options[:, 1:, None] * 1.0

    def from_reported(self, reported: np.ndarray) -> np.ndarray:
        return reported
