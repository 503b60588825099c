"""The generalised partial credit model (Muraki 1992), for options k = 0, 1, ... in order.

P(option k) is proportional to exp(k * slope . theta + intercept_k), with intercept_0 = 0
"""

from dataclasses import dataclass

import numpy as np

from .base import trend
from .logistic import Logistic


@dataclass(frozen=True)
class PartialCredit(Logistic):
    binary = False
    title = "Generalised partial credit model"
    ordered = True

    def slope_ratios(self, n_options: int) -> np.ndarray:
        return np.arange(1.0, n_options)

    def start(self, logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
        slopes, steps, variance = trend(logits, shares)
        squares = (slopes**2).sum(axis=2)
        intercepts = np.log(shares) - steps**2 * squares / (2 + 2 * squares * variance)
        against_first = intercepts[:, 1:] - intercepts[:, :1]
        return np.concatenate([slopes.repeat(logits.shape[1], axis=1), against_first[..., None]], axis=2)
