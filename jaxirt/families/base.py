"""What the item models share: each option's log odds against the item's first option is linear in ability.

    logit_k = slope_k . theta + intercept_k        P(option k) = exp(logit_k) / (1 + sum_l exp(logit_l))

An item with C options has K = C - 1 logits. Arrays of logits are (items, K, points), with the long axis last.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar, TypeVar

import jax.numpy as jnp
import numpy as np
from jax import Array

AnyArray = TypeVar("AnyArray", np.ndarray, Array)


@dataclass(frozen=True)
class Family(ABC):
    binary: ClassVar[bool]  # responses are scored right or wrong, and parameters carry no category label
    title: ClassVar[str]

    def normaliser(self, logits: Array) -> tuple[Array, Array]:
        """The denominator as exp(peak) * total, both (items, points), with total between 1 and C."""
        columns = [logits[:, k] for k in range(logits.shape[1])]
        peak = reduce(jnp.maximum, columns, jnp.zeros_like(columns[0]))
        return peak, sum((jnp.exp(column - peak) for column in columns), jnp.exp(-peak))

    def log_normaliser(self, logits: Array) -> Array:
        peak, total = self.normaliser(logits)
        return peak + jnp.log(total)

    def log_probabilities(self, logits: Array) -> Array:
        """(items, C, points), for every option."""
        return jnp.pad(logits, ((0, 0), (1, 0), (0, 0))) - self.log_normaliser(logits)[:, None]

    def probabilities(self, logits: Array) -> Array:
        """(items, K, points), for every option but the first: the gradient of `log_normaliser`."""
        peak, total = self.normaliser(logits)
        return jnp.exp(logits - peak[:, None]) / total[:, None]

    def curvature(self, logits: Array) -> Array:
        """(items, K, K, points): the Hessian of `log_normaliser`, which is the information in one response."""
        p = self.probabilities(logits)
        return p[:, :, None] * (jnp.eye(p.shape[1], dtype=p.dtype)[:, :, None] - p[:, None])

    @abstractmethod
    def contrasts(self, options: AnyArray) -> AnyArray:
        """(items, rows, K): the map from logit coefficients to reported ones, given which options (items, C) exist.

        A row that an item lacks is zero.
        """

    @abstractmethod
    def from_reported(self, reported: np.ndarray) -> np.ndarray:
        """Logit coefficients (items, K, factors + 1) from reported ones (items, rows, factors + 1)."""
