"""The nominal response model (Bock 1972).

    P(option c) is proportional to exp(slope_c . theta + intercept_c)

Slopes and intercepts are reported summing to zero within an item, so no option is special.
"""

from dataclasses import dataclass

import numpy as np

from .base import AnyArray
from .logistic import Logistic


@dataclass(frozen=True)
class Nominal(Logistic):
    binary = False
    title = "Nominal response model"

    def contrasts(self, options: AnyArray) -> AnyArray:
        centring = -1 / options.sum(axis=1)[:, None, None] + np.eye(options.shape[1])[:, 1:]
        return centring * options[:, :, None] * options[:, None, 1:]

    def from_reported(self, reported: np.ndarray) -> np.ndarray:
        return reported[..., 1:, :] - reported[..., :1, :]
