"""`fit`: marginal maximum likelihood."""

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .anchoring import Anchors, anchored
from .core.bifactor import Bifactor
from .core.importance import Particles, estimated_places
from .core.model import Model
from .core.priors import Beta, Priors
from .core.tiles import attached
from .core.tiling import tiled
from .data.reading import read
from .data.responses import Responses
from .design import Design, design_for
from .errors import DataError, announce, choice
from .estimators import ESTIMATORS, Estimator
from .estimators.covariance import Covariance, covariance
from .estimators.dlm import bfgs_covariance
from .estimators.objective import Problem
from .estimators.search import Maximum, maximise, point_at, screened
from .estimators.wide import wide_covariance
from .memory import check_fit
from .numerics.lockstep import fetched, placed
from .numerics.quadrature import MAX_DIMENSIONS, Rule
from .preparation import Prepared, prepare
from .results import table
from .results.fit import Fit
from .results.fitted import fit_of
from .runtime import precise
from .simulating import checked_abilities, varied

MAX_DENSE = 12_000
"""The most coefficients for which a full information matrix is formed."""
_WIDE, _LONG = 2000, 200  # past this many coefficients and answers a person, the full matrix adds only time
_BARRIER = 1e-3  # keeps guessing just above 0, where the gradient can vanish


def fit(
    data: Any,
    model: str | dict[Any, str] = "2pl",
    *,
    factors: int | dict[str, Any] = 1,
    method: str = "auto",
    priors: Priors | str | None = "auto",
    se: bool | str = True,
    abilities: Any = None,
    anchors: Any = None,
) -> Fit:
    """Estimate item parameters by marginal maximum likelihood.

    Args:
        data: responses, or anything that `read` takes. Their groups, covariates and weights are used.
        model: "1pl", "2pl", "3pl", "normal-ogive", "nrm", "grm", "gpcm", or a dict from each item to one of them.
        factors: a number (exploratory), or a dict from factor name to its items (confirmatory, correlated).
            One factor on every item, beside others that share none, is a bifactor model, and uncorrelated.
        method: "auto" (accelerated EM), "em" (plain EM) or "dlm" (discounted likelihood). All reach the same maximum.
        priors: "auto" puts Beta(5, 17) on guessing, and a weak prior on items with no finite maximum; None puts none;
            `Priors` gives the mode.
        se: True for the full observed information, False to skip it, "bfgs" for each item's BFGS matrix.
        abilities: known abilities, a row for each person. The likelihood is then conditional on them.
        anchors: a calibration, or a table of parameters. Its items are fixed, and ability is estimated on its scale.
    """
    settings = Fitting.checked(method, priors, se)
    responses, fixed = read(data), None
    counted = responses
    if responses.weights is not None and not responses.weights.all():
        counted = responses.take(responses.weights > 0)
    design = design_for(counted, model, factors)
    if anchors is not None:
        design, fixed = anchored(design, counted, anchors)
    known = None if abilities is None else _aligned(abilities, responses, design.factors)
    with precise():
        result = fitted(design, counted, settings, known, fixed)
    announce(result.notices)
    return replace(result, responses=responses)


class Fitting(NamedTuple):
    """The arguments of `fit` that do not depend on the data."""

    estimator: Estimator
    priors: Priors
    regularise: bool
    se: bool | str

    @classmethod
    def checked(cls, method: object, priors: object, se: Any) -> Fitting:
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
        if given.guessing and min(given.guessing.alpha, given.guessing.beta) < 1:
            raise DataError("priors=: a Beta with a value below 1 has no mode. Raise it, or sample.")
        return cls(estimator, given, priors is not None, se)

    def prepared(self, design: Design, responses: Responses, known: bool, anchors: Anchors | None = None) -> Prepared:
        """The arrays, if these settings can fit them."""
        weighted = responses.weights is not None
        if known:
            if weighted or anchors:
                raise DataError("abilities= cannot be used with weights= or anchors=.")
            design = replace(design, own_scale=True, correlated=len(design.factors) > 1, groups=(), covariates=())
        on_grid, plain = design.on_grid and not known, self.estimator.needs_grid or self.se == "bfgs"
        limit = f"take at most {MAX_DIMENSIONS} factors, and no bifactor pattern."
        if plain and not (known or on_grid):
            raise DataError(f"method='dlm' and se='bfgs' {limit} Leave them at their defaults.")
        if (weighted or anchors or design.populated) and not on_grid:
            raise DataError(f"group=, covariates=, weights= and anchors= {limit}")
        if self.se == "bfgs" and (weighted or design.layout.shared.any()):
            raise DataError("se='bfgs' knows nothing of weights= or of a common slope. Pass se=True.")
        size = design.layout.preset.size * (len(design.factors) + 1)
        if self.se and (weighted or not (known or on_grid or design.bifactor)) and size > MAX_DENSE:
            raise DataError(
                f"With weights or over {MAX_DIMENSIONS} factors, standard errors are limited to {MAX_DENSE:,} for "
                f"items times (options - 1) times (factors + 1), and this is {size:,}. Pass se=False."
            )
        matrix = self.se is True and (bool(design.layout.shared.any()) if known else size <= _most_dense(responses))
        check_fit(design, responses, on_grid, sparse=True, matrix=matrix, beliefs=plain)
        arrange = partial(tiled, grid=on_grid or (design.bifactor and not known), by_item=plain)
        return prepare(design, responses, self.priors, arrange, anchors.fixed if anchors else None)

    def priors_for(self, model: Model) -> Priors:
        """With one on guessing only if the model has any."""
        if model.guessing is None:
            return replace(self.priors, guessing=None) if self.priors.guessing else self.priors
        return replace(self.priors, guessing=self.priors.guessing or (Beta() if self.regularise else None))


def fitted(
    design: Design,
    responses: Responses,
    settings: Fitting,
    abilities: np.ndarray | None,
    anchors: Anchors | None = None,
) -> Fit:
    """The work of `fit`, which `replicate` does for many data sets in lockstep."""
    prepared, estimator = settings.prepared(design, responses, abilities is not None, anchors), settings.estimator
    model = prepared.model
    given = stated = settings.priors_for(model)
    if model.guessing is not None:
        given = replace(given, guessing=(given.guessing or Beta(1, 1)).plus(_BARRIER))
    if abilities is None:
        arrays, starts = prepared.weighted_data, prepared.starts(given)
        if anchors:
            starts = [(each, anchors.start(each, x)) for each, x in starts]
        elif model.population:
            starts = [(each, np.append(x, 0.0 * model.population.free)) for each, x in starts]
    else:
        # Standard units suit the optimiser and the weak prior. A user's prior is in the user's units.
        to_standard = np.eye(abilities.shape[1] + 1) if given.slope or given.intercept else _standardising(abilities)
        arrays = placed(attached(prepared.data, abilities=abilities @ to_standard[:-1, :-1] + to_standard[:-1, -1]))
        start = design.layout.start(np.zeros((*prepared.guide.shape, len(to_standard))), prepared.shares)
        start[..., :-1] = 0.5 * given.positive
        starts = [(model, np.where(model.free, start, 0).ravel())]
    unbounded = np.full(len(design.items), given.slope is None)
    if model.guessing is not None and given.intercept is None:  # below its guessing, an item has no finite intercept
        unbounded |= model.guessing.any(axis=1)
    watched = np.append(prepared.active & ~prepared.fixed & unbounded, model.correlated or bool(model.population))
    long = abilities is None and not anchors and _is_long(responses)
    problems = [
        (Problem(each, arrays, None, given, np.zeros_like(watched), watched, x if long else None), x)
        for each, x in starts
    ]
    if len(problems) > 1 and len(arrays.weight) > 8 * len(prepared.sample.weight) and not model.population:
        problems = screened(estimator, problems, prepared.sample, prepared.n_answers)
    maximum = maximise(estimator, problems, settings.regularise, prepared.n_answers if abilities is None else None)

    scale: Any = maximum.point.detail.scale
    if abilities is not None:
        transform, scale = to_standard, table.Scale.of(abilities).values(prepared.design)
    else:
        signs = prepared.signs(maximum.point.detail.moments) if given.symmetric and not anchors else 1.0
        transform = np.diag(np.append(signs * np.ones(model.n_factors), 1))
        if len(scale) and not anchors:
            scale = table.scale_of(design, scale).turned(transform[:-1, :-1]).values(design)
    spread = _covariance(estimator, maximum, settings.se, _most_dense(responses), prepared.weights is not None)
    return fit_of(prepared, maximum, spread, transform, scale, estimator.title, stated)


def _is_long(responses: Responses) -> bool:
    return len(responses.items) >= _LONG and responses.counts.sum() >= _LONG * np.count_nonzero(responses.lengths)


def _most_dense(responses: Responses) -> int:
    return _WIDE if _is_long(responses) and responses.weights is None else MAX_DENSE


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


def _covariance(
    estimator: Estimator, maximum: Maximum, se: bool | str, most_dense: int, weighted: bool
) -> Covariance | None:
    problem, x = maximum.problem, maximum.point.x
    if se == "bfgs":
        return Covariance(np.asarray(bfgs_covariance(problem, x, maximum.start)), np.zeros(0))
    if se and isinstance(problem.rule, Rule | Bifactor) and problem.model.free.size > most_dense:
        return wide_covariance(problem, maximum.point, lambda near: point_at(estimator, problem, near).gradient)
    estimated = estimated_places(problem.model, problem.data) if isinstance(problem.rule, Particles) else None
    return fetched(covariance(weighted, problem, x, estimated)) if se else None
