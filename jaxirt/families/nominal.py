"""The nominal response model (Bock 1972).

    P(option c) is proportional to exp(slope_c . theta + intercept_c)

Slopes and intercepts are reported summing to zero within an item, so no option is special.
"""

import math
from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array

from .base import AnyArray
from .logistic import Logistic


@dataclass(frozen=True)
class Nominal(Logistic):
    binary = False
    title = "Nominal response model"

    def residuals(self, linear: Array, chosen: Array, answered: Array) -> Array:
        # A cap, far beyond any logit that matters, guards against overflow more cheaply than finding each peak.
        odds = jnp.exp(jnp.minimum(linear, math.log(jnp.finfo(linear.dtype).max) - 8))
        return chosen - odds * (answered / sum((odds[:, k] for k in range(odds.shape[1])), 1))[:, None]

    def contrasts(self, options: AnyArray) -> AnyArray:
        centring = -1 / options.sum(axis=1)[:, None, None] + np.eye(options.shape[1])[:, 1:]
        return centring * options[:, :, None] * options[:, None, 1:]

    def from_reported(self, reported: np.ndarray) -> np.ndarray:
        return reported[..., 1:, :] - reported[..., :1, :]
