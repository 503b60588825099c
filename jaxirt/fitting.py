"""`fit`: marginal maximum likelihood."""

from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from .core.bifactor import Bifactor
from .core.importance import Particles
from .core.model import Model
from .core.priors import Priors
from .data.reading import read
from .data.responses import Responses
from .design import Design, design_for
from .errors import DataError, announce, choice, listing
from .estimators import ESTIMATORS, Estimator
from .estimators.covariance import Covariance, covariance
from .estimators.dlm import bfgs_covariance
from .estimators.objective import Problem
from .estimators.search import Maximum, maximise, point_at, screened
from .estimators.wide import wide_covariance
from .memory import check_fit
from .numerics.blocks import padded
from .numerics.lockstep import fetched, placed
from .numerics.quadrature import MAX_DIMENSIONS, Rule
from .preparation import Prepared, prepare, reversed_items
from .results import table
from .results.fit import Fit
from .runtime import precise
from .simulating import checked_abilities, varied

MAX_DENSE = 12_000
"""The most coefficients for which a full information matrix is formed."""
_WIDE, _LONG = 2000, 200  # past this many coefficients and answers a person, the full matrix adds only time


def fit(
    data: Any,
    model: str = "2pl",
    *,
    factors: int | dict[str, Any] = 1,
    method: str = "auto",
    priors: Priors | str | None = "auto",
    se: bool | str = True,
    abilities: Any = None,
) -> Fit:
    """Estimate item parameters by marginal maximum likelihood.

    Args:
        data: responses, or anything that `read` takes.
        model: "2pl", "normal-ogive" or "nrm".
        factors: a number (exploratory), or a dict from factor name to its items (confirmatory, correlated).
            One factor on every item, beside others that share none, is a bifactor model, and uncorrelated.
        method: "auto" (accelerated EM), "em" (plain EM) or "dlm" (discounted likelihood). All reach the same maximum.
        priors: "auto" puts a weak prior only on items with no finite maximum; None puts none; `Priors` gives the mode.
        se: True for the full observed information, False to skip it, "bfgs" for each item's BFGS matrix.
        abilities: known abilities, a row for each person. The likelihood is then conditional on them.
    """
    settings = Fitting.checked(method, priors, se)
    responses = read(data)
    design = design_for(responses, model, factors)
    known = None if abilities is None else _aligned(abilities, responses, design.factors)
    with precise():
        result = fitted(design, responses, settings, known)
    announce(result.notices)
    return replace(result, responses=responses)


class Fitting(NamedTuple):
    """The arguments of `fit` that do not depend on the data."""

    estimator: Estimator
    priors: Priors
    regularise: bool
    se: bool | str

    @classmethod
    def checked(cls, method: object, priors: object, se: Any) -> "Fitting":
        estimator = ESTIMATORS[choice("method", method, ESTIMATORS)]
        if se not in (True, False, "bfgs"):
            raise DataError(f"se={se!r} must be True, False or 'bfgs'.")
        if not isinstance(priors, Priors | None) and str(priors) != "auto":
            raise DataError(f"priors={priors!r} must be 'auto', None or a jaxirt.Priors.")
        given = priors if isinstance(priors, Priors) else Priors()
        if given.difficulty:
            raise DataError(
                "priors=: a difficulty prior can leave the posterior with no mode. Give intercept=, or sample."
            )
        return cls(estimator, given, priors is not None, se)

    def prepared(self, design: Design, responses: Responses, known: bool) -> Prepared:
        """The arrays, if these settings can fit them."""
        if known:
            design = replace(design, own_scale=True, correlated=len(design.factors) > 1)
        on_grid = not known and not design.bifactor and len(design.factors) <= MAX_DIMENSIONS
        plain = self.estimator.needs_grid or self.se == "bfgs"
        if plain and not (known or on_grid):
            raise DataError(
                f"method='dlm' and se='bfgs' take at most {MAX_DIMENSIONS} factors, and no bifactor pattern. "
                "Leave them at their defaults."
            )
        size = design.options[:, 1:].size * (len(design.factors) + 1)
        if self.se and not (known or on_grid or design.bifactor) and size > MAX_DENSE:
            raise DataError(
                f"With over {MAX_DIMENSIONS} factors, standard errors are limited to {MAX_DENSE:,} for items times "
                f"(options - 1) times (factors + 1), and this is {size:,}. Pass se=False."
            )
        check_fit(
            design,
            responses,
            on_grid,
            sparse=on_grid and not plain,
            matrix=self.se is True and not known and size <= _most_dense(responses),
        )
        return prepare(design, responses, self.priors, tile=on_grid and not plain)


def fitted(design: Design, responses: Responses, settings: Fitting, abilities: np.ndarray | None) -> Fit:
    """The work of `fit`, which `replicate` does for many data sets in lockstep."""
    (estimator, given, regularise, se), prepared = settings, settings.prepared(design, responses, abilities is not None)
    if abilities is None:
        arrays, starts = prepared.data, prepared.starts(given)
    else:
        # Standard units suit the optimiser and the weak prior. A user's prior is in the user's units.
        to_standard = _standardising(abilities) if given == Priors() else np.eye(abilities.shape[1] + 1)
        standard: Any = padded(abilities @ to_standard[:-1, :-1] + to_standard[:-1, -1])
        arrays = prepared.data._replace(abilities=placed(standard))
        start = prepared.model.free * np.append(np.full(abilities.shape[1], 0.5 * given.positive), 0)
        starts = [(prepared.model, start.ravel())]
    watched = np.append(prepared.active & (given.slope is None), prepared.model.correlated)
    long = abilities is None and _is_long(responses)
    problems = [
        (Problem(each, arrays, None, given, np.zeros_like(watched), watched, x if long else None), x)
        for each, x in starts
    ]
    if len(problems) > 1 and len(arrays.weight) > 8 * len(prepared.sample.weight):
        problems = screened(estimator, problems, prepared.sample, prepared.n_answers)
    maximum = maximise(estimator, problems, regularise, prepared.n_answers if abilities is None else None)

    if abilities is None:
        signs = prepared.signs(maximum.point.detail.moments) if given.symmetric else np.ones(len(design.factors))
        correlations = maximum.point.detail.correlations * np.outer(signs, signs)
        transform, scale = np.diag(np.append(signs, 1)), table.Scale(correlations)
    else:
        transform, scale = to_standard, table.Scale.of(abilities)
    return _result(
        prepared,
        maximum,
        _covariance(estimator, maximum, se, _most_dense(responses)),
        transform,
        scale,
        estimator.title,
    )


def _is_long(responses: Responses) -> bool:
    return len(responses.items) >= _LONG and responses.counts.sum() >= _LONG * np.count_nonzero(responses.lengths)


def _most_dense(responses: Responses) -> int:
    return _WIDE if _is_long(responses) else MAX_DENSE


def _aligned(abilities: Any, responses: Responses, factors: tuple[str, ...]) -> np.ndarray:
    """Known abilities (N, m) in the order of the responses. A labelled table is matched by person."""
    if hasattr(abilities, "iloc") and responses.persons.is_unique:
        by_name, wanted = abilities.set_axis(abilities.index.map(str)), responses.persons.map(str)
        if by_name.index.is_unique and wanted.isin(by_name.index).all():
            abilities = by_name.loc[wanted]
        elif responses.ids is not None:
            raise DataError(
                "abilities=: its index must hold each person's ID once. Pass an array to match by position."
            )
    return varied(checked_abilities(abilities, len(responses), factors))


def _standardising(abilities: np.ndarray) -> np.ndarray:
    """The matrix that takes (theta, 1) to (z, 1), where z has mean 0 and variance 1."""
    matrix = np.diag(np.append(1 / abilities.std(axis=0), 1))
    matrix[:-1, -1] = -abilities.mean(axis=0) / abilities.std(axis=0)
    return matrix


def _covariance(estimator: Estimator, maximum: Maximum, se: bool | str, most_dense: int) -> Covariance | None:
    problem, x = maximum.problem, maximum.point.x
    if se == "bfgs":
        blocks = np.asarray(bfgs_covariance(problem, x, maximum.start))
        return Covariance(blocks, np.full(problem.model.n_correlations, np.nan))
    if se and isinstance(problem.rule, Rule | Bifactor) and len(x) > most_dense:
        return wide_covariance(problem, maximum.point, lambda near: point_at(estimator, problem, near).gradient)
    estimated = np.flatnonzero(problem.model.free) if isinstance(problem.rule, Particles) else None
    return fetched(covariance(problem, x, estimated)) if se else None


def _result(
    prepared: Prepared,
    maximum: Maximum,
    spread: Covariance | None,
    transform: np.ndarray,
    scale: table.Scale,
    title: str,
) -> Fit:
    """Report the maximum. `transform` (m + 1, m + 1) takes coefficients to the scale that the user sees."""
    design, model, held = prepared.design, maximum.problem.model, maximum.problem.held
    reported = model.family.contrasts(model.options) @ model.split(maximum.point.x)[0] @ transform + 0.0
    reported[~prepared.active] = np.nan
    estimate = table.rows(design, reported, table.difficulties(reported), scale.values(design))

    status = table.item_status(model, prepared.active)
    status[held[:-1, None, None] & (status == table.OK)] = table.REGULARISED
    between = table.FIXED if design.own_scale or maximum.stopped[-1] else table.REGULARISED if held[-1] else table.OK
    statuses = table.rows(design, status, status[:, 0, -1], np.full(table.n_scale_rows(design), between))

    errors = np.full_like(estimate, np.nan)
    if spread is not None:
        errors = _standard_errors(prepared, model, spread, transform, reported)
        errors[(statuses == table.FIXED) | (statuses == table.NOT_ESTIMABLE)] = np.nan
    curved = spread is None or bool(np.isfinite(spread.items).all())
    anchors = (prepared.model.free & ~model.free)[~maximum.stopped[:-1]].sum()
    return Fit(
        design=design,
        columns={"estimate": estimate, "se": errors, "status": statuses},
        direction="the abilities given" if design.own_scale else prepared.direction,
        notices=(*_notices(prepared, maximum, curved), *prepared.notices, *reversed_items(prepared, reported)),
        n_persons=prepared.n_persons,
        method=title + (" on importance samples" if maximum.mcse else ""),
        converged=maximum.stationary and maximum.accurate and curved and not maximum.stopped.any(),
        log_likelihood=maximum.log_likelihood,
        log_likelihood_mcse=maximum.mcse,
        n_parameters=int(prepared.model.free.sum() - anchors) + model.n_correlations,
        history=maximum.history,
    )


def _standard_errors(
    prepared: Prepared, model: Model, spread: Covariance, transform: np.ndarray, reported: np.ndarray
) -> np.ndarray:
    """By the delta method, for every row of the table."""
    n_items, n_rows, n_terms = reported.shape
    jacobian = model.family.contrasts(model.options)[:, :, None, :, None] * transform.T[:, None]
    jacobian = jacobian.reshape(n_items, n_rows * n_terms, -1)
    slope, intercept = reported[:, 0, :1], reported[:, 0, -1:]
    with np.errstate(all="ignore"):
        of_difficulty = intercept / slope**2 * jacobian[:, 0] - jacobian[:, n_terms - 1] / slope
        jacobian = np.concatenate([jacobian, of_difficulty[:, None]], axis=1)
        errors = np.sqrt(((jacobian @ spread.items) * jacobian).sum(axis=2))
    between = np.full(table.n_scale_rows(prepared.design), np.nan)
    between[: model.n_correlations] = np.sqrt(spread.correlations)
    return table.rows(prepared.design, errors[:, :-1].reshape(reported.shape), errors[:, -1], between)


def _notices(prepared: Prepared, maximum: Maximum, curved: bool) -> list[str]:
    names, notices = (*prepared.design.items, "the factor correlations"), []
    if not maximum.stationary:
        notices.append("Not converged: the search stopped before the gradient vanished.")
    if not maximum.accurate and not maximum.stopped.any():
        notices.append("Not converged: the finest integration rule is too coarse for these data. Use sample.")
    if not curved:
        notices.append(
            "Not converged: the likelihood is flat in some direction, so the data do not identify the model."
        )
    if maximum.stopped.any():
        notices.append(
            f"Not converged: there is no finite maximum for {listing(compress(names, maximum.stopped), 40)}. "
            "With priors='auto' a weak prior holds them."
        )
    if maximum.problem.held.any():
        notices.append(
            f"No finite maximum, so held by a weak prior: {listing(compress(names, maximum.problem.held), 40)}."
        )
    return notices
