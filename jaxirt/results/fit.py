"""What `fit` returns."""

import math
from dataclasses import dataclass

import numpy as np

from .calibration import Calibration


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Fit(Calibration):
    n_persons: int  # who answered an item that could be estimated
    method: str
    converged: bool
    log_likelihood: float  # without any prior term
    n_parameters: int
    history: np.ndarray  # the objective after each step, since the integration rule or the prior last changed
    log_likelihood_mcse: float = 0.0  # with more than three factors, where it is sampled

    @property
    def aic(self) -> float:
        return 2 * self.n_parameters - 2 * self.log_likelihood

    @property
    def bic(self) -> float:
        return math.log(self.n_persons) * self.n_parameters - 2 * self.log_likelihood

    def facts(self) -> list[str]:
        heading, conventions = super().facts()
        mcse = self.log_likelihood_mcse
        value = f"{self.log_likelihood:.2f} (Monte Carlo error {mcse:.2f})" if mcse else f"{self.log_likelihood:.4f}"
        return [
            f"{heading}, {self.n_persons:,} persons; {self.method}, {'' if self.converged else 'NOT '}converged",
            f"Log-likelihood {value}, {self.n_parameters} parameters, AIC {self.aic:.2f}, BIC {self.bic:.2f}",
            conventions,
        ]
