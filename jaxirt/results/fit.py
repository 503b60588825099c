"""What `fit` returns."""

import math
import os
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ..encoding import unordered_fingerprint
from . import saving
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
    priors: str = ""  # those stated, and the default on guessing
    weighted: bool = False  # the log-likelihood is, by weights with a mean of 1, and standard errors are sandwiches
    digest: str = ""  # the `fingerprint` that was saved
    device: str = ""  # the kind that computed it; empty if an old file did not record it

    @cached_property
    def fingerprint(self) -> str:
        """Equal for fits to the same scored responses and weights. Empty if an old file did not record it."""
        return self.digest if self.responses is None else unordered_fingerprint(self.design, self.responses)

    @property
    def conditional(self) -> bool:
        """Whether the likelihood is that given known abilities."""
        return self.direction == "the abilities given"

    def save(self, path: str | os.PathLike) -> None:
        saving.save(replace(self, digest=self.fingerprint), path)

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
            *([f"Priors: {self.priors}"] if self.priors else []),
            *(["Weighted, with sandwich standard errors."] if self.weighted else []),
            conventions,
        ]
