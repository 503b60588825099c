"""The three-parameter logistic model (Birnbaum 1968). Its second predictor is the logit of `guessing`.

P(correct) = guessing + (1 - guessing) * logistic(slope . theta + intercept)
"""

from dataclasses import dataclass

import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.nn import log_sigmoid, sigmoid

from .base import Family, marginal_intercepts


@dataclass(frozen=True)
class ThreeParameter(Family):
    binary = True
    title = "3PL"
    guesses = True
    concave = False

    def log_probabilities(self, linear: Array) -> Array:
        logit, guess = linear[:, :1], linear[:, 1:]
        wrong_and_right = [log_sigmoid(-logit), jnp.logaddexp(guess, log_sigmoid(logit))]
        return jnp.concatenate(wrong_and_right, axis=1) + log_sigmoid(-guess)

    def residuals(self, linear: Array, chosen: Array, answered: Array) -> Array:
        curves = sigmoid(linear)  # of knowing, and of guessing
        right = curves[:, :1] + curves[:, 1:] * (1 - curves[:, :1])
        return curves * (chosen / (right + jnp.finfo(right.dtype).tiny) - answered[:, None])

    def slope_ratios(self, n_options: int) -> np.ndarray:
        return np.array([1.0, 0.0])

    def start(self, logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
        guessing = np.minimum(0.2, shares[:, 1:] / 2)
        slopes = logits[..., :-1] * (1 + guessing / shares[:, 1:])[..., None]
        known = marginal_intercepts((shares[:, 1:] - guessing) / (1 - guessing), slopes)
        intercepts = np.hstack([known, np.log(guessing / (1 - guessing))])
        return np.concatenate([slopes.repeat(2, axis=1), intercepts[..., None]], axis=2)
