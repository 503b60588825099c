"""What the item models share: an item's curves depend on ability only through predictors that are linear in it.

    linear_k = slope_k . theta + intercept_k

An item with C options has K = C - 1 of them. Their arrays are (items, K, points), with the long axis last. A family
must give `log_probabilities`; everything else follows from that, and is overridden only for speed. In the methods on
cells, `chosen` (items, K, points) and `answered` (items, points) hold 0 or 1, and the first option has no indicator.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

AnyArray = TypeVar("AnyArray", np.ndarray, Array)


@dataclass(frozen=True)
class Family(ABC):
    binary: ClassVar[bool]  # responses are scored right or wrong, and parameters carry no category label
    title: ClassVar[str]
    unit: ClassVar[float] = 1.0  # roughly the logits in one unit of a predictor

    @abstractmethod
    def log_probabilities(self, linear: Array) -> Array:
        """(items, C, points), for every option."""

    def probabilities(self, linear: Array) -> Array:
        """(items, K, points), for every option but the first."""
        return jnp.exp(self.log_probabilities(linear)[:, 1:])

    def scores(self, linear: Array) -> Array:
        """(items, C, K, points): the gradient of each option's log probability."""
        units = jnp.eye(linear.shape[1], dtype=linear.dtype)[:, :, None]
        return jnp.stack([jax.jvp(self.log_probabilities, (linear,), (unit + 0 * linear,))[1] for unit in units], 2)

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
        return (every_option(chosen, answered)[:, :, None] * self.scores(linear)).sum(axis=1)

    def cell_curvature(self, linear: Array, chosen: Array, answered: Array) -> Array:
        """(items, K, K, points): minus the Hessian of `log_likelihood`, or a stand-in that is never negative."""
        return self.curvature(linear) * answered[:, None, None]

    def contrasts(self, options: AnyArray) -> AnyArray:
        """(items, rows, K): the map from coefficients to reported ones, given which options (items, C) exist.

        A row that an item lacks is zero.
        """
        return options[:, 1:, None] * np.eye(options.shape[1] - 1)

    def from_reported(self, reported: np.ndarray) -> np.ndarray:
        """Coefficients (..., K, factors + 1) from reported ones (..., rows, factors + 1)."""
        return reported


def every_option(chosen: Array, answered: Array) -> Array:
    """(items, C, points): indicators or counts, with the first option's put back."""
    return jnp.concatenate([answered[:, None] - chosen.sum(axis=1, keepdims=True), chosen], axis=1)
