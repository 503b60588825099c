"""`sample`: the posterior, by Markov chain Monte Carlo."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np
from tqdm.auto import tqdm

from .core.likelihood import by_item
from .core.model import Model
from .core.priors import LKJ, Normal, PooledNormal, Priors
from .data.reading import read
from .design import design_for
from .errors import DataError, announce, choice, whole_number
from .numerics import correlation
from .preparation import Prepared, prepare, reversed_items
from .results import table
from .results.posterior import Posterior, unmixed_notice
from .runtime import precise, settled_seed
from .samplers import SAMPLERS
from .samplers.approximation import approximate
from .samplers.chains import Chains, run
from .samplers.diagnostics import diagnose
from .samplers.target import Target

MAX_PARAMETERS = 12_000
MAX_STORED = 500_000_000  # chains times draws times parameters
_WARMUP = 200


def sample(
    data: Any,
    model: str = "2pl",
    *,
    factors: int | dict[str, Any] = 1,
    sampler: str = "auto",
    priors: Priors | str = "auto",
    chains: int = 4,
    draws: int = 1000,
    warmup: int | str = "auto",
    thin: int = 1,
    seed: int | None = None,
    progress: bool | None = None,
) -> Posterior:
    """Draw from the joint posterior of item parameters and abilities.

    Args:
        data: responses, or anything that `read` takes.
        model: "2pl" or "nrm".
        factors: a number (exploratory), or a dict from factor name to its items (confirmatory, correlated).
        sampler: "auto" (split HMC) or "uniform" (the Gibbs sampler of Fu and Li, for the 2PL).
        priors: "auto", or `Priors`, in which any that is left out keeps its default.
        chains: how many to run.
        draws: how many to keep from each chain.
        warmup: how many draws to discard first. "auto" is 200.
        thin: sweeps for each draw, in warm-up too.
        seed: the same seed gives the same draws on the same machine.
        progress: whether to show a progress bar. By default, only in a terminal or notebook.
    """
    kernel = SAMPLERS[choice("sampler", sampler, SAMPLERS)]
    if not isinstance(priors, Priors) and str(priors) != "auto":
        raise DataError(f"priors={priors!r} must be 'auto' or a jaxirt.Priors. Sampling needs proper priors.")
    chains, draws = whole_number("chains", chains, 1, 4096), whole_number("draws", draws, 8)
    warmup = _WARMUP if warmup == "auto" else whole_number("warmup", warmup, 0)
    thin, seed = whole_number("thin", thin, 1), settled_seed(seed)
    responses = read(data)
    design = design_for(responses, model, factors)
    if kernel.binary_only and not design.family.binary:
        raise DataError(f"sampler={sampler!r} is for binary items. Use sampler='auto' with model={model!r}.")
    given = priors if isinstance(priors, Priors) else Priors()

    with precise():
        prepared = prepare(design, responses, given)
        _check_size(prepared.model, chains * max(draws, warmup))
        full = _completed(given, prepared)
        cells = jax.jit(by_item, static_argnums=(1, 2))(prepared.data, prepared.model.free.shape, "float32")
        bar = tqdm(
            total=chains * (warmup + draws),
            unit="draw",
            leave=False,
            disable=None if progress is None else not progress,
        )
        with bar:
            target, approximation = approximate([(_target(each, full, *cells), x) for each, x in prepared.starts(full)])
            ran = run(
                kernel,
                target,
                approximation,
                chains=chains,
                warmup=warmup,
                draws=draws,
                thin=thin,
                seed=seed,
                progress=bar.update,
            )
        signs = _signs(prepared, target, ran) if full.symmetric else np.ones(len(design.factors))
        kept, status = _reported(prepared, target.model, ran.x, signs)
        labels = table.row_labels(design)
        columns = _columns(kept, status, labels)

    notices = [*unmixed_notice(labels, columns), *prepared.notices]
    notices += reversed_items(prepared, table.unpacked(design, columns["estimate"])[0])
    announce(notices)
    return Posterior(
        design=design,
        columns=columns,
        direction=prepared.direction,
        notices=tuple(notices),
        n_persons=prepared.n_persons,
        sampler=kernel.title,
        priors=", ".join(f"{name} {prior}" for name, prior in vars(full).items() if prior),
        seed=seed,
        warmup=warmup,
        thin=thin,
        draws=kept,
        statistics=ran.statistics,
        ability_moments=np.stack([ran.mean.T * signs, ran.sd.T])[:, : len(responses)],
        persons=responses.persons,
    )


def _check_size(model: Model, n_draws: int) -> None:
    if model.free.sum() > MAX_PARAMETERS:
        raise DataError(f"The model has {model.free.sum():,} item parameters; sample takes {MAX_PARAMETERS:,}.")
    if n_draws * model.free.size > MAX_STORED:
        raise DataError(f"chains= and draws= would keep over {MAX_STORED:,} numbers. Keep fewer, and raise thin=.")


def _completed(priors: Priors, prepared: Prepared) -> Priors:
    """Fill in the defaults. With many items and few persons, fixed priors on items would set the ability scale."""
    # Slopes share an estimated variance, so they do not pull on its unit. Intercepts pull little on its origin.
    sd = max(4.0, round(10 * float(np.sqrt(prepared.active.sum() / prepared.n_persons)), 1))
    return replace(
        priors,
        slope=priors.slope or PooledNormal(),
        intercept=None if priors.difficulty else priors.intercept or Normal(0, sd),
        correlation=(priors.correlation or LKJ(1)) if prepared.model.correlated else None,
    )


def _target(model: Model, priors: Priors, chosen: jax.Array, answered: jax.Array) -> Target:
    estimated = np.flatnonzero(np.append(model.free, np.ones(model.n_correlations)))
    slope = (estimated < model.free.size) & (estimated % (model.n_factors + 1) < model.n_factors)
    return jax.device_put(Target(model, priors, chosen, answered, estimated, slope & priors.positive))


def _signs(prepared: Prepared, target: Target, ran: Chains) -> np.ndarray:
    chosen, answered, mean = np.asarray(target.chosen), np.asarray(target.answered), ran.mean.T.astype("float32")
    takers_mean = answered @ mean / np.maximum(answered.sum(axis=1, keepdims=True), 1)
    return prepared.signs(chosen @ mean - chosen.sum(axis=2, keepdims=True) * takers_mean[:, None])


def _reported(prepared: Prepared, model: Model, x: np.ndarray, signs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The draws of each row of the table, and its status."""
    design, model, m = prepared.design, jax.device_get(model), len(signs)
    contrasts = model.family.contrasts(model.options)
    reported = (
        contrasts @ x[..., : model.free.size].reshape(*x.shape[:2], *model.free.shape) * np.append(signs, 1) + 0.0
    )
    reported[:, :, ~prepared.active] = np.nan
    between = np.zeros((*x.shape[:2], 0))
    if model.correlated:
        roots = np.asarray(_roots(x[..., model.free.size :], m)) * signs[:, None]
        between = table.Scale(roots @ roots.swapaxes(2, 3)).values(design)
    status = table.item_status(model, prepared.active)
    status = table.rows(design, status, status[:, 0, -1], np.full(between.shape[2], table.OK))
    return table.rows(design, reported, table.difficulties(reported), between), status


_roots = jax.jit(
    lambda free, size: jax.vmap(jax.vmap(lambda one: correlation.to_root(one, size)))(free), static_argnums=1
)


def _columns(draws: np.ndarray, status: np.ndarray, labels: list[tuple[str | None, ...]]) -> dict[str, np.ndarray]:
    pooled = draws.reshape(-1, len(status))
    lower, first, median, third, upper = np.quantile(pooled, [0.025, 0.25, 0.5, 0.75, 0.975], axis=0)
    # A ratio has no mean when its denominator can be zero, so such a difficulty is summarised by its quartiles.
    crosses = np.roll((pooled.min(axis=0) < 0) & (pooled.max(axis=0) > 0), 2)  # the slope is two rows up
    ratio = crosses & np.array([row[0] == "difficulty" for row in labels])
    spread = {
        "se": np.where(ratio, (third - first) / 1.349, pooled.std(axis=0, ddof=1)),
        "lower": lower,
        "upper": upper,
    }
    spread = {name: np.where(status == table.OK, values, np.nan) for name, values in (spread | diagnose(draws)).items()}
    return {"estimate": np.where(ratio, median, pooled.mean(axis=0)), "se": spread["se"], "status": status} | spread
