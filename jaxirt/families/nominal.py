"""The nominal response model (Bock 1972).

    P(option c) is proportional to exp(slope_c . theta + intercept_c)

Slopes and intercepts are reported summing to zero within an item, so no option is special.
"""

from dataclasses import dataclass

import numpy as np

from .logistic import Logistic


@dataclass(frozen=True)
class Nominal(Logistic):
    binary = False
    title = "Nominal response model"

    def contrasts(self, n_options: int) -> np.ndarray:
        return np.eye(n_options)[:, 1:] - 1 / n_options

    def from_reported(self, n_options: int) -> np.ndarray:
        return np.eye(n_options)[1:] - np.eye(n_options)[0]
