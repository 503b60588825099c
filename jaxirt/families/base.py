"""What the item models share: an item's curves depend on ability only through predictors that are linear in it.

    linear_k = slope_k . theta + intercept_k

An item with C options has K of them, as a rule C - 1. Their arrays are (items, K, points), with the long axis last. A
family must give `log_probabilities`; the other curves follow from that, and are overridden only for speed. In the
methods on cells, `chosen` (items, C - 1, points) and `answered` (items, points) hold 0 or 1, and the first option has
no indicator.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

ABSENT = -1000.0
"""The value of a predictor that an item lacks. Its exponential is exactly 0 and, unlike -inf, it makes no NaN."""


@dataclass(frozen=True)
class Family(ABC):
    binary: ClassVar[bool]  # responses are scored right or wrong, and parameters carry no category label
    title: ClassVar[str]
    unit: ClassVar[float] = 1.0  # roughly the logits in one unit of a predictor
    ordered: ClassVar[bool] = False  # options run from lowest to highest
    shares_slopes: ClassVar[bool] = False  # all its items have the same
    guesses: ClassVar[bool] = False  # one more predictor, the last, is the logit of a probability and has no slopes
    concave: ClassVar[bool] = True  # a person's log-likelihood has one peak

    @abstractmethod
    def log_probabilities(self, linear: Array) -> Array:
        """(items, C, points), for every option."""

    def probabilities(self, linear: Array) -> Array:
        """(items, C - 1, points), for every option but the first."""
        return jnp.exp(self.log_probabilities(linear)[:, 1:])

    def scores(self, linear: Array) -> Array:
        """(items, C, K, points): the gradient of each option's log probability."""
        units = jnp.eye(linear.shape[1], dtype=linear.dtype)[:, :, None]
        along = jax.linearize(self.log_probabilities, linear)[1]
        return jax.vmap(lambda unit: along(jnp.broadcast_to(unit, linear.shape)), out_axes=2)(units)

    def curvature(self, linear: Array) -> Array:
        """(items, K, K, points): the expected information in one response."""
        scores = self.scores(linear)
        weighted = scores * jnp.exp(self.log_probabilities(linear))[:, :, None]
        return (weighted[:, :, :, None] * scores[:, :, None]).sum(axis=1)

    def log_likelihood(self, linear: Array, chosen: Array, answered: Array) -> Array:
        """(items, points), for each cell."""
        return (every_option(chosen, answered) * self.log_probabilities(linear)).sum(axis=1)

    def total(self, linear: Array, chosen: Array, answered: Array) -> Array:
        """The sum of `log_likelihood`, in float64."""
        return self.log_likelihood(linear, chosen, answered).sum(axis=0).sum(dtype=float)

    def residuals(self, linear: Array, chosen: Array, answered: Array) -> Array:
        """(items, K, points): the gradient of `log_likelihood`."""
        return jax.grad(lambda at: self.log_likelihood(at, chosen, answered).sum())(linear)

    def cell_curvature(self, linear: Array, chosen: Array, answered: Array) -> Array:
        """(items, K, K, points): minus the Hessian of `log_likelihood`, or a stand-in that is never negative."""
        return self.curvature(linear) * answered[:, None, None]

    def n_predictors(self, n_options: int) -> int:
        return n_options - 1 + self.guesses

    def slope_ratios(self, n_options: int) -> np.ndarray | None:
        """(K,): each predictor's slopes as multiples of the first's. None if each has its own."""
        return None

    def contrasts(self, n_options: int) -> np.ndarray:
        """(rows, K): the map from coefficients to reported ones. The rows are those of the last options."""
        return np.eye(self.n_predictors(n_options))

    def from_reported(self, n_options: int) -> np.ndarray:
        """(K, rows): the way back."""
        return np.eye(self.n_predictors(n_options))

    def start(self, logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Rough coefficients (items, K, m + 1), from rough logits against the first option and `shares` (items, C)."""
        return logits / self.unit


def trend(logits: np.ndarray, shares: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rise in slopes (items, 1, m) per ordered option, the centred ranks (items, C), and their variance."""
    ranks = np.arange(shares.shape[1])
    steps = ranks - (shares @ ranks)[:, None]
    variance = (shares * steps**2).sum(axis=1, keepdims=True)
    return (shares * steps / variance)[:, None, 1:] @ logits[..., :-1], steps, variance


def marginal_intercepts(shares: np.ndarray, slopes: np.ndarray) -> np.ndarray:
    """Roughly those of logistic curves, with slopes (items, 1, m), whose means over the population are `shares`."""
    return np.log(shares / (1 - shares)) * np.sqrt(1 + (slopes**2).sum(axis=2) / 2.9)


def every_option(chosen: Array, answered: Array) -> Array:
    """(items, C, points): indicators or counts, with the first option's put back."""
    return jnp.concatenate([answered[:, None] - chosen.sum(axis=1, keepdims=True), chosen], axis=1)
