"""The graded response model (Samejima 1969), for options k = 0, 1, ... in order.

    logit P(option k or higher) = slope . theta + intercept_k

The intercepts must fall. Where they do not the likelihood is NaN, and optimisers and samplers reject the step.
"""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import log_sigmoid, sigmoid

from .base import ABSENT, Family, every_option, marginal_intercepts, trend


def _log_between(upper: Array, lower: Array) -> Array:
    """log(logistic(upper) - logistic(lower)), without cancellation."""
    gap = jnp.where(upper > ABSENT / 2, upper - lower, 1)
    return log_sigmoid(upper) + log_sigmoid(-lower) + jnp.log(-jnp.expm1(-gap))


def _beside(linear: Array, chosen: Array) -> tuple[Array, Array]:
    """(items, points): the predictors on either side of each answer. The loop is unrolled, so that it fuses."""
    upper, lower = -ABSENT + 0 * linear[:, 0], linear[:, 0]
    for k in range(linear.shape[1]):
        following = linear[:, k + 1] if k + 1 < linear.shape[1] else ABSENT
        upper, lower = (
            chosen[:, k] * new + (1 - chosen[:, k]) * old for new, old in ((linear[:, k], upper), (following, lower))
        )
    return upper, lower


@dataclass(frozen=True)
class Graded(Family):
    binary = False
    title = "Graded response model"
    ordered = True

    def log_probabilities(self, linear: Array) -> Array:
        edge = jnp.full_like(linear[:, :1], ABSENT)
        return _log_between(jnp.concatenate([-edge, linear], axis=1), jnp.concatenate([linear, edge], axis=1))

    # A cell needs only the two curves beside its own answer.

    def log_likelihood(self, linear: Array, chosen: Array, answered: Array) -> Array:
        return answered * _log_between(*_beside(linear, chosen))

    def residuals(self, linear: Array, chosen: Array, answered: Array) -> Array:
        upper, lower = _beside(linear, chosen)
        narrow, below = (
            1 / (jnp.exp(jnp.where(upper > ABSENT / 2, upper - lower, 1)) - 1),
            every_option(chosen, answered)[:, :-1],
        )
        return chosen * (sigmoid(-upper) + narrow)[:, None] - below * (sigmoid(lower) + narrow)[:, None]

    def slope_ratios(self, n_options: int) -> np.ndarray:
        return np.ones(n_options - 1)

    def start(self, logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
        slopes, _, variance = trend(logits, shares)
        slopes = slopes * np.sqrt(1 + 2 * variance)[..., None]
        intercepts = marginal_intercepts(1 - shares.cumsum(axis=1)[:, :-1], slopes)
        return np.concatenate([slopes.repeat(logits.shape[1], axis=1), intercepts[..., None]], axis=2)
