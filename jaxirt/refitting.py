"""Fits of one factor in several groups, to columns that are copies of a test's items, as the tests of DIF need.

Each starts from the maximum for the test itself, and finds no standard errors. An item's copies share its guessing.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .core.model import Model
from .data.responses import Responses
from .design import Design
from .estimators.objective import Problem
from .estimators.search import maximise
from .families import FAMILIES
from .fitting import Fitting
from .memory import check_fit
from .preparation import Prepared, prepare


class Refit(NamedTuple):
    design: Design  # of the columns
    sources: np.ndarray  # (columns,) the item that each came from
    columns: np.ndarray  # (I, G) the one that holds each group's answers
    coefficients: np.ndarray  # (columns, K, 2); NaN on one without two different answers
    population: np.ndarray  # its parameters, as the optimiser has them
    moments: np.ndarray  # (G, 2) each group's mean and variance
    held: np.ndarray  # (columns + 1,) by the weak prior; last, the population
    log_likelihood: float
    objective: float  # with the log prior
    converged: bool


class Refitter:
    """For one test and its responses. It must be used under `precise`."""

    def __init__(self, design: Design, responses: Responses) -> None:
        self._options, self._settings = design.options, Fitting.checked("auto", "auto", False)
        check_fit(design, responses, True, sparse=False, matrix=False)
        whole = prepare(design, responses, self._settings.priors)  # so that any error names the user's items
        self._n_answers = whole.n_answers
        guesses = whole.active & [FAMILIES[name].guesses for name in design.models]
        self.sizes = whole.model.alone.sum(axis=(1, 2)) - guesses  # (I,) the parameters that a copy adds

    def maximum(
        self, design: Design, responses: Responses, sources: np.ndarray, columns: np.ndarray, base: Refit | None
    ) -> Refit:
        """The arguments are as `Refit` has them. `base` is the maximum with no copies, once that is known."""
        prepared = prepare(design, responses, self._settings.priors)
        data, priors = prepared.weighted_data, self._settings.priors_for(prepared.model)
        data = data._replace(answered=data.answered_cells(len(sources)).astype(np.int8))  # even if none is missing
        watched = np.append(prepared.active, True)
        if base is None:
            assert prepared.model.population
            held, population = np.zeros_like(watched), 0.0 * prepared.model.population.free
            starts = [(model, np.append(x, population)) for model, x in prepared.starts(priors, oriented=True)]
        else:
            held = base.held[np.append(sources, -1)] & watched
            starts = [self._start(prepared, sources, base)]
        problems = [(Problem(model, data, None, priors, held, watched & ~held), x) for model, x in starts]
        top = maximise(self._settings.estimator, problems, True, self._n_answers)
        model, x = top.problem.model, np.asarray(top.point.x)
        return Refit(
            design,
            sources,
            columns,
            np.where(prepared.active[:, None, None], model.tied(x), np.nan),
            x[model.free.size :],
            np.reshape(top.point.detail.scale, (-1, 2)),
            top.problem.held,
            top.log_likelihood,
            float(top.point.value),
            top.stationary and top.accurate,
        )

    def _start(self, prepared: Prepared, sources: np.ndarray, base: Refit) -> tuple[Model, np.ndarray]:
        """Columns with fewer options than their item start flat, and inner options that nobody chose stay near 0."""
        design, model = prepared.design, _sharing_guessing(prepared.model, sources)
        flat = design.layout.start(np.zeros((*prepared.guide.shape, 2)), prepared.shares)
        unchosen = design.options & (prepared.shares < 2e-9) & prepared.active[:, None]
        changed = (design.options != self._options[sources]).any(axis=1) | unchosen.any(axis=1)
        items = np.where(model.free, np.where(changed[:, None, None], flat, base.coefficients[sources]), 0)
        free, (column, option) = model.free.copy(), np.nonzero(unchosen)
        free[column, option - 1, -1], items[column, option - 1, -1] = False, -100
        return replace(model, free=free), np.append(items, base.population)


def _sharing_guessing(model: Model, sources: np.ndarray) -> Model:
    """One value for all of an item's columns. A group's own would come mostly from the prior, and upset the test."""
    if model.guessing is None or model.ties is None:
        return model
    free, source, first = model.free.copy(), model.ties.source.copy(), dict[int, int]()
    for column, row in np.argwhere(model.guessing & model.active[:, None]).tolist():
        if (leader := first.setdefault(sources[column], column)) != column:
            free[column, row, -1], source[column, row, -1] = False, source[leader, row, -1]
    return replace(model, free=free, ties=model.ties._replace(source=source))
