"""What `sample` returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import listing
from ..samplers.diagnostics import MAX_R_HAT, MIN_ESS
from . import table
from .calibration import Calibration
from .scores import score_table

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior(Calibration):
    """Its estimates are posterior means, and `score` treats them as known."""

    n_persons: int
    sampler: str
    priors: str
    seed: int
    warmup: int
    thin: int
    draws: np.ndarray  # (chains, draws, rows of `parameters`)
    statistics: dict[str, np.ndarray]  # the sampler's own, each (chains, draws)
    ability_moments: np.ndarray  # (2, N, m) means and standard deviations
    persons: "pd.Index"

    @cached_property
    def abilities(self) -> "pd.DataFrame":
        """The sampled persons' posterior means and standard deviations, which allow for uncertainty about the items."""
        mean, sd = self.ability_moments
        return score_table(self.design, mean, sd, self.persons)

    @property
    def converged(self) -> bool:
        """Whether every R-hat is below 1.01, and every bulk and tail ESS is at least 400."""
        return not unmixed(self.columns).size

    def facts(self) -> list[str]:
        heading, conventions = super().facts()
        (chains, draws, _), sampled = self.draws.shape, self.columns["status"] == table.OK
        ess, r_hat = self.columns["ess_bulk"][sampled].min(), self.columns["r_hat"][sampled].max()
        return [
            f"{heading}, {self.n_persons:,} persons; {self.sampler}, {'' if self.converged else 'NOT '}converged",
            f"{chains} chains of {draws:,} draws after {self.warmup:,} of warm-up, thinned by {self.thin}, "
            f"seed {self.seed}. Smallest ESS {ess:,.0f}, largest R-hat {r_hat:.3f}",
            f"Priors: {self.priors}",
            conventions,
        ]

    def to_arviz(self) -> Any:
        """The draws, labelled by item, category and factor, and the sampler's statistics. Needs the `arviz` extra."""
        import arviz
        import xarray

        groups = {}
        for name, rows in self.parameters.groupby("parameter", sort=False):
            axes = {axis: rows[axis].fillna("").factorize() for axis in table.LABELS[1:] if rows[axis].notna().any()}
            values = np.full((*self.draws.shape[:2], *(len(labels) for _, labels in axes.values())), np.nan)
            values[:, :, *(codes for codes, _ in axes.values())] = self.draws[:, :, rows.index.to_numpy()]  # type: ignore[index]
            labels = {("factors" if name == "correlation" else axis): list(own) for axis, (_, own) in axes.items()}
            groups[name] = xarray.DataArray(values, labels, ("chain", "draw", *labels))
        counted = {"chain": range(self.draws.shape[0]), "draw": range(self.draws.shape[1])}
        statistics = {
            name: (tuple(counted), values.astype(bool if name == "diverging" else float))
            for name, values in self.statistics.items()
        }
        sets = {"posterior": xarray.Dataset(groups, counted), "sample_stats": xarray.Dataset(statistics, counted)}
        return arviz.InferenceData(**sets) if arviz.__version__.startswith("0.") else xarray.DataTree.from_dict(sets)


def unmixed(columns: dict[str, np.ndarray]) -> np.ndarray:
    """The rows whose diagnostics are not in order, worst first."""
    ess = np.minimum(columns["ess_bulk"], columns["ess_tail"])
    rows = np.flatnonzero((columns["status"] == table.OK) & ~((columns["r_hat"] < MAX_R_HAT) & (ess >= MIN_ESS)))
    return rows[np.argsort(-np.nan_to_num(columns["r_hat"][rows], nan=np.inf), kind="stable")]


def unmixed_notice(labels: list[tuple[str | None, ...]], columns: dict[str, np.ndarray]) -> list[str]:
    worst = [
        f"{table.row_name(labels[row])} (R-hat {columns['r_hat'][row]:.3f}, "
        f"ESS {min(columns['ess_bulk'][row], columns['ess_tail'][row]):.0f})"
        for row in unmixed(columns)
    ]
    advice = f"Each needs R-hat below {MAX_R_HAT} and ESS of {MIN_ESS}: raise draws= or thin=."
    return [f"Not converged: the chains have not mixed for {listing(worst, 4)}. {advice}"] if worst else []
