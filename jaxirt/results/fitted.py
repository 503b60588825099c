"""From a maximum to the `Fit` that reports it."""

from dataclasses import replace
from itertools import compress

import numpy as np

from ..core.model import Model
from ..core.priors import Priors
from ..design import Design
from ..errors import listing
from ..estimators.covariance import Covariance
from ..estimators.search import Maximum
from ..numerics.devices import device_kind
from ..preparation import Prepared
from . import table
from .fit import Fit
from .reversal import reversed_items


def fit_of(
    prepared: Prepared,
    maximum: Maximum,
    spread: Covariance | None,
    transform: np.ndarray,
    scale: np.ndarray,
    title: str,
    priors: Priors,
) -> Fit:
    """`transform` (m + 1, m + 1) takes coefficients to the scale that the user sees, whose rows `scale` holds."""
    design, model, held, known = prepared.design, maximum.problem.model, maximum.problem.held, prepared.design.own_scale
    anchored = bool(prepared.fixed.any())
    if anchored:
        design = replace(design, own_scale=True)
    reported = design.layout.reported(model.tied(maximum.point.x) @ transform)
    reported[~prepared.active] = np.nan
    estimate = table.rows(design, reported, table.difficulties(reported), scale)

    status = table.item_status(model, prepared.active)
    status[held[:-1, None, None] & (status == table.OK)] = table.REGULARISED
    between = table.FIXED if known or maximum.stopped[-1] else table.REGULARISED if held[-1] else table.OK
    moving = _estimated(design, model, anchored) if model.population else np.ones(len(scale), bool)
    statuses = table.rows(design, status, status[:, 0, -1], np.where(moving, between, table.FIXED))

    errors = np.full_like(estimate, np.nan)
    if spread is not None:
        errors = _standard_errors(design, spread, transform, reported)
        errors[(statuses == table.FIXED) | (statuses == table.NOT_ESTIMABLE)] = np.nan
    curved = spread is None or bool(np.isfinite(spread.items).all())
    turned = (prepared.model.free & ~model.free)[~maximum.stopped[:-1]].sum()  # the zeros that fix a rotation
    of_ability = model.n_correlations + (model.population.free.sum() if model.population else 0)
    return Fit(
        design=design,
        columns={"estimate": estimate, "se": errors, "status": statuses},
        direction="the abilities given" if known else "the anchors' scale" if anchored else prepared.direction,
        notices=(*_notices(prepared, maximum, curved), *prepared.notices, *reversed_items(prepared, reported)),
        n_persons=prepared.n_persons,
        method=title + (" on importance samples" if maximum.mcse else ""),
        converged=maximum.stationary and maximum.accurate and curved and not maximum.stopped.any(),
        log_likelihood=maximum.log_likelihood,
        log_likelihood_mcse=maximum.mcse,
        n_parameters=int(prepared.model.free.sum() - turned + of_ability),
        history=maximum.history,
        priors=priors.described(),
        weighted=prepared.weights is not None,
        device=device_kind(),
    )


def _estimated(design: Design, model: Model, anchored: bool) -> np.ndarray:
    """Which of a population's rows are."""
    m, rows = model.n_factors, np.ones(table.n_scale_rows(design), bool)
    reference = np.repeat([model.correlated, anchored, anchored], [m * (m - 1) // 2, m, m])
    rows[: len(reference)], rows[len(rows) - len(design.terms) :] = reference, False
    return rows


def _standard_errors(design: Design, spread: Covariance, transform: np.ndarray, reported: np.ndarray) -> np.ndarray:
    """By the delta method, for every row of the table."""
    (n_items, n_rows, n_terms), layout = reported.shape, design.layout
    jacobian = layout.contrasts[:, :, None, :, None] * transform.T[:, None]
    if layout.guessing is not None:
        guessing = reported[layout.guessing, -1]
        jacobian[layout.guessing] *= (guessing * (1 - guessing))[:, None, None, None]
    jacobian = jacobian.reshape(n_items, n_rows * n_terms, -1)
    slope, intercept = reported[:, 0, :1], reported[:, 0, -1:]
    between = np.full(table.n_scale_rows(design), np.nan)
    with np.errstate(all="ignore"):
        of_difficulty = intercept / slope**2 * jacobian[:, 0] - jacobian[:, n_terms - 1] / slope
        jacobian = np.concatenate([jacobian, of_difficulty[:, None]], axis=1)
        errors = np.sqrt(((jacobian @ spread.items) * jacobian).sum(axis=2))
        between[: len(spread.scale)] = np.sqrt(spread.scale)
    return table.rows(design, errors[:, :-1].reshape(reported.shape), errors[:, -1], between)


def _notices(prepared: Prepared, maximum: Maximum, curved: bool) -> list[str]:
    last = "the distribution of ability" if prepared.model.population else "the factor correlations"
    names, notices = (*prepared.design.items, last), []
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
