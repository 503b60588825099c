"""Performance measures with their Monte Carlo errors (Morris, White and Crowther 2019).

Each is a mean over replications of some function of the error, estimate - truth, or the root of one. Its Monte Carlo
error comes from each replication's influence on it. That also holds for a mean over several parameters, whose errors
are correlated within a replication, and it assumes no normality.
"""

from typing import NamedTuple

import numpy as np

from ..results import table
from .outcomes import Outcomes

_Z = 1.959963984540054  # the normal's 97.5% point


class _Mean(NamedTuple):
    value: np.ndarray  # (groups,)
    influence: np.ndarray  # (R, groups), summing to zero
    n: np.ndarray  # (groups,) of the replications that have a part in it

    @property
    def mcse(self) -> np.ndarray:
        return np.sqrt((self.influence**2).sum(axis=0) * self.n / (self.n - 1))

    def root(self) -> _Mean:
        return _Mean(np.sqrt(self.value), self.influence / (2 * np.sqrt(self.value)), self.n)

    def averaged(self) -> _Mean:
        """Over the groups that have a value."""
        known = np.isfinite(self.value) & np.isfinite(self.influence).all(axis=0)
        value, influence = (each[..., known].sum(axis=-1, keepdims=True) / known.sum() for each in self[:2])
        return _Mean(value, influence, self.n.max(keepdims=True))

    def over(self, other: _Mean) -> _Mean:
        ratio = self.value / other.value
        return _Mean(ratio, (self.influence - ratio * other.influence) / other.value, np.minimum(self.n, other.n))


def _mean(terms: np.ndarray, pooled: bool) -> _Mean:
    """Of the finite `terms` (R, rows): for each row, or `pooled` over them all."""
    counts = np.isfinite(terms)
    sums = np.where(counts, terms, 0)
    if pooled:
        sums, counts = sums.sum(axis=1, keepdims=True), counts.sum(axis=1, keepdims=True)
    value = sums.sum(axis=0) / counts.sum(axis=0)
    return _Mean(value, (sums - value * counts) / counts.sum(axis=0), (counts > 0).sum(axis=0))


def measures(outcomes: Outcomes, rows: np.ndarray, pooled: bool) -> dict[str, np.ndarray]:
    """The columns of a summary of these rows: a value for each or, if `pooled`, one for them all."""
    own = {name: values[:, rows] for name, values in outcomes.columns.items()}
    estimate, used = own["estimate"], np.isfinite(own["estimate"])
    error, truth = estimate - own["truth"], np.where(used | ~used.any(axis=0), own["truth"], np.nan)
    lower, upper = own.get("lower", estimate - _Z * own["se"]), own.get("upper", estimate + _Z * own["se"])
    # An estimate with no interval is a miss, unless no replication has one.
    judged = np.isfinite(error) & np.isfinite(lower).any(axis=0)
    with np.errstate(all="ignore"):
        varying, n = np.where(np.isnan(own["truth"]), estimate, error), used.sum(axis=0)
        spread = _mean((varying - _mean(varying, False).value) ** 2 * n / (n - 1), False).root()
        mse, se, spread = _mean(error**2, pooled), _mean(own["se"], pooled), spread.averaged() if pooled else spread
        means = {
            "bias": _mean(error, pooled),
            "mse": mse,
            "rmse": mse.root(),
            "coverage": _mean(np.where(judged, (lower <= truth) & (truth <= upper), np.nan), pooled),
            "mean_se": se,
            "empirical_sd": spread,
            "se_ratio": se.over(spread),
        }
        columns = {"truth": _mean(truth, pooled).value, "mean": _mean(estimate, pooled).value}
        for name, mean in means.items():
            columns |= {name: mean.value, f"{name}_mcse": mean.mcse}
    failed = outcomes.fits["failed"][:, None]
    flags = {
        "n": used,
        "failed": failed & ~used,
        "not_estimable": ~failed & ~used,
        "regularised": own["status"] == table.REGULARISED,
        "unconverged": ~failed & ~outcomes.fits["converged"][:, None] & np.ones_like(used),
    }
    return columns | {
        name: (flag.any(axis=1, keepdims=True) if pooled else flag).sum(axis=0) for name, flag in flags.items()
    }
