"""What `sample` returns."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
lazy import pandas as pd

from ..core.integration import Banks
from ..core.priors import Priors
from ..data.labels import as_list
from ..data.reading import read
from ..data.responses import Responses
from ..encoding import fingerprint, in_design_order
from ..errors import DataError, announce, listing, whole_number
from ..runtime import precise, settled_seed
from ..samplers import SAMPLERS
from ..samplers.diagnostics import MAX_R_HAT, MIN_ESS
from . import checks, comparison, export, plots, table
from .calibration import Calibration
from .draws import difficulty_draws
from .scores import score_table

_QUICK = 20_000_000  # persons times draws, for a log-likelihood that nobody asked for
_MOST_EXPORTED = 500_000_000
_MOST_PANELS = 40


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Posterior(Calibration):
    """Its estimates are posterior means. EAP scores and plausible values carry the items' uncertainty.

    Methods that need the sampled responses use those in memory. They are not saved, so after `load` pass `data`.
    """

    n_persons: int
    sampler: str
    priors: str
    seed: int
    warmup: int
    thin: int
    draws: np.ndarray  # (chains, draws, rows of `parameters`)
    statistics: dict[str, np.ndarray]  # the sampler's own, each (chains, draws)
    ability_moments: np.ndarray  # (2, N, m) means and standard deviations
    persons: pd.Index
    interrupted: bool = False
    run: dict[str, Any] = field(default_factory=dict)  # the settings and the chains' state, to go on from
    device: str = ""  # each kind that made draws, between commas; empty if an old file did not record it

    def __post_init__(self) -> None:
        """What `load` needs in order to refuse a damaged file."""
        (chains, draws, n_rows), m, run = self.draws.shape, len(self.design.factors), dict(self.run)
        sound = [
            n_rows == len(self.columns["estimate"]) and self.thin >= 1 and self.warmup >= 0 and self.seed >= 0,
            self.ability_moments.shape == (2, len(self.persons), m) and isinstance(self.device, str),
            all(values.shape == (chains, draws) for values in self.statistics.values()),
        ]
        if run:
            sound += [
                run["sampler"] in SAMPLERS and {"joint_moves", "covariance", "responses"} <= set(run),
                Priors.from_plain(run["priors"]).slope is not None,
                all(np.isfinite(run[name]).all() for name in ("centre", "x", "abilities", "memory")),
                run["centre"].shape == run["estimated"].shape and run["signs"].shape == (m,),
                len(run["x"]) == len(run["memory"]) == chains and run["abilities"].shape[:2] == (chains, m),
            ]
        if not all(sound):
            raise ValueError("The parts of this posterior do not agree.")

    @cached_property
    def abilities(self) -> pd.DataFrame:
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
        pooled = [
            f"Variance of the difficulties {values.mean():.3f} ({values.std():.3f})"
            for name, (values, _) in self._difficulties.items()
            if name == "difficulty_variance"
        ]
        return [
            f"{heading}, {self.n_persons:,} persons; {self.sampler}, {'' if self.converged else 'NOT '}converged",
            f"{chains} chains of {draws:,} draws after {self.warmup:,} of warm-up, thinned by {self.thin}, "
            f"seed {self.seed}. Smallest ESS {ess:,.0f}, largest R-hat {r_hat:.3f}",
            f"Priors: {self.priors}",
            *pooled,
            conventions,
        ]

    def extend(
        self, data: Any = None, *, draws: int | None = None, ess: int | None = None, progress: bool | None = None
    ) -> Posterior:
        """A posterior with `draws` more in each chain (1,000 by default), or as many as `ess` needs."""
        from ..sampling import extend

        longer = extend(self, self.sampled_responses(data), draws, ess, progress)
        announce(longer.notices)
        kinds = f"{self.device}, {longer.device}".split(", ")
        return replace(longer, device=", ".join(dict.fromkeys(filter(None, kinds))))

    def loo(self, data: Any = None, *, draws: int | None = None) -> comparison.Criterion:
        """Leave-one-person-out cross-validation, on up to `draws`: 4,000 by default, or 1,000 with several factors."""
        (result,) = self._criteria(["LOO"], data, draws)
        announce(result.notices)
        return result

    def waic(self, data: Any = None, *, draws: int | None = None) -> comparison.Criterion:
        """The widely applicable information criterion, on the scale of `loo`."""
        (result,) = self._criteria(["WAIC"], data, draws)
        announce(result.notices)
        return result

    def loo_and_waic(self, data: Any = None, *, draws: int | None = None) -> list[comparison.Criterion]:
        """Both, in about the time of one, since they share the marginal likelihoods."""
        loo, waic = self._criteria(["LOO", "WAIC"], data, draws)
        announce(loo.notices + waic.notices)
        return [loo, waic]

    def predictive_checks(self, data: Any = None, *, draws: int = 1000, seed: int | None = None) -> checks.Checks:
        """Compare the score distribution, and each two items' correlation, with those of a replicate from each draw."""
        banks, seed = self._banks(whole_number("draws", draws, 2, 100_000)), self.seed if seed is None else seed
        with precise():
            return checks.predictive_checks(
                self.design, banks, self.arrays.active, self.sampled_responses(data), settled_seed(seed)
            )

    def plot_trace(self, parameters: Any = None) -> Any:
        """A matplotlib figure. Name `parameters` like "slope[Item.1]"; by default, the six with the smallest ESS."""
        return plots.trace(self._named(parameters))

    def plot_rank(self, parameters: Any = None) -> Any:
        """Each chain's ranks among all the draws, for `parameters` as in `plot_trace`."""
        return plots.rank(self._named(parameters))

    def to_arviz(self, data: Any = None, *, log_likelihood: bool | None = None) -> Any:
        """The draws, labelled by item, category and factor, and the sampler's statistics.

        Each person's marginal log-likelihood is added if asked for or, by default, if there is one factor, the
        responses are at hand, and persons times draws is at most 20 million.
        """
        groups: dict[str, dict[str, export.Variable]] = {
            "posterior": self._difficulties | export.labelled(self.parameters, self.draws),
            "sample_stats": {
                name: (values.astype(bool if name == "diverging" else float), {})
                for name, values in self.statistics.items()
            },
        }
        size, at_hand = self.n_persons * self._n_draws, data is not None or self.responses is not None
        if log_likelihood is None:
            log_likelihood = at_hand and size <= _QUICK and len(self.design.factors) == 1
        if log_likelihood:
            if size > _MOST_EXPORTED:
                raise DataError(f"log_likelihood= would hold over {_MOST_EXPORTED:,} numbers. Use .loo() or .waic().")
            given = self.design, self._banks(self._n_draws), self.arrays.active, self.sampled_responses(data)
            with precise():
                values, persons = comparison.by_person(*given, lambda whole: whole)
            shaped = values.T.reshape(*self.draws.shape[:2], -1)
            groups["log_likelihood"] = {"responses": (shaped, {"person": persons.to_numpy()})}
        return export.inference_data(groups)

    @property
    def _n_draws(self) -> int:
        return self.draws.shape[0] * self.draws.shape[1]

    def _banks(self, count: int) -> Banks:
        """Draws spread evenly through the chains."""
        rows = self.draws.reshape(self._n_draws, -1)[np.arange(count) * self._n_draws // count]
        reported, scale = table.unpacked(self.design, rows)
        return Banks(self._coefficients(reported, self.arrays.active, self.arrays.scale), scale.root)

    @cached_property
    def _scoring_banks(self) -> Banks:
        """Moved onto the mean of all the draws, which removes most of the error of using a few."""
        items, roots = self._banks(int(np.clip(100_000 // self.n_persons, 100, 500)))  # small samples leave more doubt
        return Banks(items - items.mean(axis=0) + self.arrays.items, roots)

    @cached_property
    def _difficulties(self) -> dict[str, export.Variable]:
        """Under a prior on difficulties: their variance and, with several factors, their values on each."""
        prior = Priors.from_plain(self.run.get("priors", {})).difficulty
        if prior is None:
            return {}
        variance, values = difficulty_draws(prior, table.unpacked(self.design, self.draws)[0][..., 0, :], self.seed)
        by_factor = {"difficulty": (values, {"item": list(self.design.items), "factor": list(self.design.factors)})}
        return {"difficulty_variance": (variance, {})} | (by_factor if len(self.design.factors) > 1 else {})

    def _criteria(self, names: list[str], data: Any, draws: int | None) -> list[comparison.Criterion]:
        default = 4000 if len(self.design.factors) == 1 else 1000
        banks = self._banks(min(self._n_draws, default if draws is None else whole_number("draws", draws, 25)))
        with precise():
            return comparison.criteria(names, self.design, banks, self.arrays.active, self.sampled_responses(data))

    def sampled_responses(self, data: Any = None) -> Responses:
        """The responses that were sampled: those in memory, or `data` once it is recognised and put in order."""
        if data is None:
            if self.responses is None:
                raise DataError("A saved posterior holds no responses. Pass the ones that were sampled as data=.")
            return self.responses
        responses = in_design_order(self.design, read(data), self.arrays.active)
        digest = fingerprint(self.design, responses)
        if len(responses) != len(self.persons) or self.run.get("responses", digest) != digest:
            raise DataError(
                f"{responses.source} does not hold the responses that were sampled. It needs the same persons, in the "
                "same order, read with the same missing= and key=."
            )
        if not self.run:
            announce(["This posterior was saved by jaxirt 0.1, so nothing shows that these are its responses."])
        ours, theirs = (list(map(str, each)) for each in (self.persons, responses.persons))
        row_numbers = list(map(str, range(len(responses))))
        if ours == row_numbers:
            return responses
        if theirs not in (ours, row_numbers):
            raise DataError(f"{responses.source} has other IDs than those sampled, {listing(self.persons, 3)}.")
        return replace(responses, ids=self.persons)

    def _named(self, parameters: Any) -> dict[str, np.ndarray]:
        sampled = np.flatnonzero(self.columns["status"] == table.OK)
        labels = table.row_labels(self.design)
        rows = {table.row_name(labels[row]): row for row in sampled[np.argsort(self.columns["ess_bulk"][sampled])]}
        names = list(rows)[:6] if parameters is None else list(map(str, as_list(parameters)))
        if unknown := [name for name in names if name not in rows]:
            raise DataError(f"parameters=: {listing(unknown)} was not sampled. Choose from {listing(rows)}.")
        if not 0 < len(names) <= _MOST_PANELS:
            raise DataError(f"parameters= must name from 1 to {_MOST_PANELS} parameters.")
        return {name: self.draws[:, :, rows[name]] for name in names}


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
    advice = f"Each needs R-hat below {MAX_R_HAT} and ESS of {MIN_ESS}: raise draws= or thin=, or set ess=."
    return [f"Not converged: the chains have not mixed for {listing(worst, 4)}. {advice}"] if worst else []
