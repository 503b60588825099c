"""`sample`: the posterior, by Markov chain Monte Carlo."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from tqdm.auto import tqdm

from .core.likelihood import centred_moments
from .core.priors import Priors
from .data.reading import read
from .data.responses import Responses
from .design import Design, design_for
from .encoding import fingerprint
from .errors import DataError, announce, choice, listing, whole_number
from .memory import check_sample
from .numerics.blocks import padded
from .numerics.devices import device_kind
from .results import draws as reporting
from .results import table
from .results.posterior import Posterior, unmixed_notice
from .results.reversal import reversed_items
from .runtime import precise, progress_bar, settled_seed
from .samplers import SAMPLERS, Sampler
from .samplers.approximation import approximate
from .samplers.chains import Checkpoint, Draws, Run
from .samplers.diagnostics import FEWEST_DRAWS, MAX_R_HAT
from .targeting import Setup, set_up, suits_a_list

MAX_STORED = 500_000_000  # chains times draws times parameters
_MOST_UNASKED = 50_000_000  # the same, for the draws that `ess=` adds
_WARMUP = 200


def sample(
    data: Any,
    model: str | dict[Any, str] = "2pl",
    *,
    factors: int | dict[str, Any] = 1,
    sampler: str = "auto",
    priors: Priors | str = "auto",
    covariance: Any = None,
    chains: int = 4,
    draws: int = 1000,
    warmup: int | str = "auto",
    thin: int = 1,
    ess: int | None = None,
    joint_moves: bool = True,
    seed: int | None = None,
    progress: bool | None = None,
) -> Posterior:
    """Draw from the joint posterior of item parameters and abilities. Ctrl-C returns the draws made so far.

    Args:
        data: responses, or anything that `read` takes.
        model: as in `fit`.
        factors: a number (exploratory), or a dict from factor name to its items (confirmatory, correlated).
        sampler: "auto" (split HMC), "uniform", "metropolis", "joint-metropolis", "rejection", "albert" or "nuts".
        priors: "auto", or `Priors`, in which any that is left out keeps its default.
        covariance: of ability: a matrix, or "estimated" for unit variances and estimated correlations. By default
            those of named factors are estimated, and exploratory factors are uncorrelated.
        chains: how many to run.
        draws: how many to keep from each chain.
        warmup: how many draws to discard first. "auto" is 200, or for a Gibbs sampler a fifth of `draws` if more.
        thin: sweeps for each draw, in warm-up too.
        ess: after `draws`, go on until every bulk and tail ESS reaches this, and every R-hat is below 1.01.
        joint_moves: False gives the published "metropolis", "rejection" or "albert", with no shift or scale move.
        seed: the same seed gives the same draws on the same machine. A GPU may not repeat them on sparse responses.
        progress: whether to show a progress bar. By default, only in a terminal or notebook.
    """
    settings = Sampling.checked(sampler, priors, chains, draws, warmup, thin, ess, joint_moves)
    seed, responses = settled_seed(seed), read(data)
    design = design_for(responses, model, factors)
    with precise():
        posterior = sampled(design, responses, settings, seed, covariance, progress)
    announce(posterior.notices)
    return posterior


class Sampling(NamedTuple):
    """The arguments of `sample` that do not depend on the data."""

    sampler: str
    priors: Priors
    chains: int
    draws: int
    warmup: int
    thin: int
    ess: int | None
    joint_moves: bool

    @classmethod
    def checked(
        cls, sampler: Any, priors: Any, chains: Any, draws: Any, warmup: Any, thin: Any, ess: Any, joint_moves: Any
    ) -> Sampling:
        if not isinstance(priors, Priors) and str(priors) != "auto":
            raise DataError(f"priors={priors!r} must be 'auto' or a jaxirt.Priors. Sampling needs proper priors.")
        if joint_moves not in (True, False):
            raise DataError(f"joint_moves={joint_moves!r} must be True or False.")
        name, given = choice("sampler", sampler, SAMPLERS), priors if isinstance(priors, Priors) else Priors()
        chains, draws = whole_number("chains", chains, 1, 4096), whole_number("draws", draws, FEWEST_DRAWS)
        if warmup == "auto":
            warmup = _WARMUP if SAMPLERS[name].whitened else max(_WARMUP, draws // 5)
        warmup, thin = whole_number("warmup", warmup, 0), whole_number("thin", thin, 1)
        ess = None if ess is None else whole_number("ess", ess, 1)
        return cls(name, given, chains, draws, warmup, thin, ess, bool(joint_moves))

    def prepared(self, design: Design, responses: Responses, covariance: Any = None) -> tuple[Sampler, Setup]:
        """The kernel and what it samples, if these settings can sample them."""
        kernel = _kernel(self.sampler, self.joint_moves, design.model, self.priors)
        as_list = kernel.takes_list and suits_a_list(responses)
        check_sample(design, responses, self.chains, as_list)
        setup = set_up(design, responses, self.priors, covariance, as_list)
        _check_size(setup, self.chains * max(self.draws, self.warmup))
        return kernel, setup


def sampled(
    design: Design, responses: Responses, given: Sampling, seed: int, covariance: Any, progress: bool | None
) -> Posterior:
    """The work of `sample`, which `replicate` does for many data sets in lockstep."""
    kernel, setup = given.prepared(design, responses, covariance)
    with progress_bar(given.chains * (given.warmup + given.draws), "draw", progress) as bar:
        target, approximation = approximate(setup.starts())
        run = Run(kernel, setup.symmetry, target, given.chains, given.thin, seed, bar.update)
        run.warm_up(approximation, given.warmup)
        settings = {
            "sampler": given.sampler,
            "joint_moves": given.joint_moves,
            "priors": setup.priors.as_plain(),
            "covariance": "estimated" if setup.correlated else setup.covariance,
            "responses": fingerprint(design, responses),
            "estimated": np.asarray(target.estimated),
        }
        return _WarmChains(setup, responses, run, given.warmup, settings, bar).finished(None, given.draws, given.ess)


def extend(
    earlier: Posterior, responses: Responses, draws: int | None, ess: int | None, progress: bool | None
) -> Posterior:
    """The work of `Posterior.extend`."""
    if not earlier.run:
        raise DataError("This posterior was saved without the state of its chains, by jaxirt 0.1. Sample it again.")
    ess = None if ess is None else whole_number("ess", ess, 1)
    draws = (0 if ess else 1000) if draws is None else whole_number("draws", draws, 1)
    settings, design, (chains, made, _) = earlier.run, earlier.design, earlier.draws.shape
    priors = Priors.from_plain(settings["priors"])
    kernel = _kernel(settings["sampler"], settings["joint_moves"], design.model, priors)
    design = replace(design, own_scale=False, correlated=not design.loads.all() and not design.bifactor)

    with precise(), progress_bar(chains * draws, "draw", progress) as bar:
        setup = set_up(design, responses, priors, settings["covariance"], kernel.takes_list and suits_a_list(responses))
        _check_size(setup, chains * (made + draws))
        anchored = np.isin(np.arange(setup.model.free.size), settings["estimated"]).reshape(setup.model.free.shape)
        run = Run(kernel, setup.symmetry, setup.target(anchored), chains, earlier.thin, earlier.seed, bar.update)
        run.resume(Checkpoint(*(settings[name] for name in Checkpoint._fields)), earlier.warmup + made)
        return _WarmChains(setup, responses, run, earlier.warmup, settings, bar).finished(earlier, draws, ess)


def _kernel(name: str, joint_moves: bool, model: str | tuple[str, ...], priors: Priors) -> Sampler:
    kernel = SAMPLERS[name]
    if kernel.only_model not in (None, model):
        ours = f"model={model!r}" if isinstance(model, str) else "mixed models"
        others = [f"sampler={other!r}" for other, each in SAMPLERS.items() if each.only_model == model]
        raise DataError(
            f"sampler={name!r} is only for model={kernel.only_model!r}. For {ours} use "
            f"{' or '.join(['sampler=' + repr('auto'), 'sampler=' + repr('metropolis'), *others])}."
        )
    if priors.difficulty and not kernel.takes_difficulty_prior:
        raise DataError(
            f"sampler={name!r} needs a prior on intercepts, not on difficulties. Use sampler='auto' or "
            "sampler='metropolis'."
        )
    return kernel._replace(joint_moves=kernel.joint_moves and joint_moves)


def _check_size(setup: Setup, n_draws: int) -> None:
    free = setup.model.free
    if n_draws * free.size > MAX_STORED:
        raise DataError(f"chains= and draws= would keep over {MAX_STORED:,} numbers. Keep fewer, and raise thin=.")


@dataclass(frozen=True)
class _WarmChains:
    """Chains that are past their warm-up, with what it takes to report them."""

    setup: Setup
    responses: Responses
    run: Run
    warmup: int
    settings: dict[str, Any]
    bar: tqdm

    def finished(self, posterior: Posterior | None, count: int, ess: int | None) -> Posterior:
        """Add `count` draws, then as many as `ess` needs."""
        new, interrupted = None, False
        try:
            while not self.run.interrupted and (count or (count := self._wanted(posterior, ess))):
                new = self.run.advance(count)
                if posterior is None and new.x.shape[1] < FEWEST_DRAWS:
                    break
                posterior, new, count = self._grown(posterior, new), None, 0
        except KeyboardInterrupt:  # between two batches, or while the last was being summarised
            posterior, interrupted = self._grown(posterior, new) if new else posterior, True
        if posterior is None:
            raise KeyboardInterrupt
        posterior = replace(posterior, interrupted=interrupted or self.run.interrupted, responses=self.responses)
        return replace(posterior, notices=tuple(self._notices(posterior, ess)))

    def _notices(self, posterior: Posterior, ess: int | None) -> list[str]:
        design, made, notices = posterior.design, posterior.draws.shape[1], []
        if posterior.interrupted:
            notices.append(f"Interrupted after {made:,} draws in each chain. They can be extended.")
        elif ess and _shortfall(posterior, ess) > 1:
            notices.append(f"Stopped at {made:,} draws, short of ess={ess}. Raise thin=.")
        notices += unmixed_notice(table.row_labels(design), posterior.columns) + self.setup.prepared.notices
        if self.setup.covariance is not None and self.setup.priors.symmetric:
            falling = list(compress(design.factors, self._directions(posterior.ability_moments[0]) < 0))
            if falling:
                notices.append(
                    f"To fit covariance=, {listing(falling)} falls with {posterior.direction}. Check its signs."
                )
        return notices + reversed_items(self.setup.prepared, table.unpacked(design, posterior.columns["estimate"])[0])

    def _wanted(self, posterior: Posterior | None, ess: int | None) -> int:
        if posterior is None or ess is None or (shortfall := _shortfall(posterior, ess)) <= 1:
            return 0
        chains, made, n_rows = posterior.draws.shape
        count = max(
            0, min(int(made * np.clip(1.2 * shortfall - 1, 0.25, 7)), _MOST_UNASKED // (chains * n_rows) - made)
        )
        self.bar.total += chains * count
        return count

    def _grown(self, earlier: Posterior | None, new: Draws) -> Posterior:
        setup, (chains, count, _) = self.setup, new.x.shape
        design, moments = setup.design, new.sums / (chains * count)
        signs = earlier.run["signs"] if earlier else np.ones(len(design.factors))
        if not earlier and setup.priors.symmetric and setup.covariance is None:  # otherwise the start settled them
            signs = self._directions(moments[0].T)
        draws, status = reporting.rows_of(design, self.run.target, setup.prepared.active, new.x, signs)
        mean, square = np.stack([moments[0].T * signs, moments[1].T])[:, : len(self.responses)]
        statistics = new.statistics
        if earlier:
            (old_mean, old_sd), share = earlier.ability_moments, count / (count + earlier.draws.shape[1])
            mean, square = (
                share * mean + (1 - share) * old_mean,
                share * square + (1 - share) * (old_mean**2 + old_sd**2),
            )
            draws = np.concatenate([earlier.draws, draws], axis=1)
            statistics = {name: np.hstack([earlier.statistics[name], own]) for name, own in statistics.items()}
        return Posterior(
            design=design,
            columns=reporting.summarised(design, draws, status),
            direction=setup.prepared.direction,
            n_persons=setup.prepared.n_persons,
            sampler=self.run.sampler.title,
            priors=setup.priors.described(),
            seed=self.run.seed,
            warmup=self.warmup,
            thin=self.run.thin,
            draws=draws,
            statistics=statistics,
            ability_moments=np.stack([mean, np.sqrt(np.maximum(square - mean**2, 0))]),
            persons=self.responses.persons,
            run=self.settings | self.run.checkpoint()._asdict() | {"signs": signs},
            device=device_kind(),
        )

    def _directions(self, mean: np.ndarray) -> np.ndarray:
        """1 for each factor that rises with the score and -1 for the rest, given the persons' means (N, m)."""
        target, design = self.run.target, padded(np.column_stack([mean, np.ones(len(mean))]).astype(np.float32))
        cells = map(np.asarray, (target.chosen, target.answered))
        sums = (np.asarray(target.layout.item_sums(each, design[: target.n_persons].T)) for each in cells)
        return self.setup.prepared.signs(centred_moments(*sums))


def _shortfall(posterior: Posterior, ess: int) -> float:
    """Roughly how many times longer the chains must be. R-hat's excess over 1 falls in proportion to their length."""
    bulk, tail, r_hat = (
        posterior.columns[name][posterior.columns["status"] == table.OK] for name in reporting.DIAGNOSTICS
    )
    ratios = np.append(ess / np.maximum(np.minimum(bulk, tail), 1e-9), (r_hat - 1) / (MAX_R_HAT - 1))
    return float(np.nan_to_num(ratios, nan=np.inf).max())
