"""Multiple-group fits in which some items have parameters of their own in each group.

Such an item's answers move to a new column for each group, missing elsewhere. Empty columns pad every fit to one shape,
so that the code compiles once, and each fit starts from the maximum with no item split.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ..core.model import Model
from ..data.responses import MISSING, Responses
from ..design import Design, design_for
from ..encoding import chosen_options
from ..estimators.objective import Problem
from ..estimators.search import maximise
from ..families import FAMILIES, Logistic
from ..fitting import Fitting
from ..memory import check_fit
from ..preparation import Prepared, prepare
from ..results import table
from ..results.calibration import Calibration

_FEWEST_SPARE = 16  # columns; their number doubles when more are needed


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


class Splitter:
    """Fits to one set of responses, each made once. It must be used under `precise`."""

    def __init__(self, responses: Responses, model: Any) -> None:
        self.responses, self.design = responses, design_for(responses, model, 1)
        self.settings = Fitting.checked("auto", "auto", False)
        check_fit(self.design, responses, True, sparse=False, matrix=False)
        whole = prepare(self.design, responses, self.settings.priors)  # so that any error names the user's items
        self.n_answers, self.sizes = whole.n_answers, whole.model.alone.sum(axis=(1, 2))
        self.sizes -= whole.active & [FAMILIES[name].guesses for name in self.design.models]

        assert responses.groups
        chosen, self.members = chosen_options(self.design, responses), responses.groups.codes
        by_group = [chosen[self.members == group] for group in range(len(self.design.groups))]
        options = range(self.design.options.shape[1])
        self.seen = np.array([[(own == option).any(axis=0) for own in by_group] for option in options]).T  # (I, G, C)
        self.took = self.seen.sum(axis=2) > 0  # (I, G)
        self.spare, self.made = _FEWEST_SPARE, dict[tuple[int, ...], Refit]()

    def reserve(self, n_items: int) -> None:
        """Make room to split this many."""
        while self.spare < min(n_items, len(self.seen)) * len(self.design.groups):
            self.spare *= 2

    def fit(self, free: np.ndarray) -> Refit:
        """The maximum with the `free` (I,) items split."""
        split = tuple(np.flatnonzero(free).tolist())
        if split not in self.made:
            self.made[split] = self._maximum(split, self.fit(np.zeros_like(free)) if split else None)
        return self.made[split]

    def options(self, item: int, group: int) -> np.ndarray:
        """(C,) those of a group's own column. One that it never chose goes, which is where the maximum would take it.

        An inner option of a partial credit item stays, since it counts towards the scores of those above it.
        """
        seen, family = self.seen[item, group], FAMILIES[self.design.models[item]]
        if family.ordered and isinstance(family, Logistic):
            return (seen.cumsum() > 0) & (seen[::-1].cumsum()[::-1] > 0)
        return seen

    def curves(self, refit: Refit, item: int, theta: np.ndarray) -> np.ndarray:
        """(G, C, points): each group's probability of each of the item's options."""
        design, columns = refit.design, refit.columns[item]
        scale = table.scale_of(design, refit.moments.ravel())
        with np.errstate(invalid="ignore"):
            curves = Calibration.given(design, design.layout.reported(refit.coefficients), scale).curves(theta[None])
        own = np.zeros_like(curves[columns])
        for group, column in enumerate(columns):
            kept = self.seen[item].sum(axis=0) > 0 if column == item else self.options(item, group)
            own[group, kept] = curves[column, : kept.sum()]
        return np.where(self.took[item, :, None, None], own, np.nan)

    def _split(self, split: tuple[int, ...]) -> tuple[Design, Responses, np.ndarray, np.ndarray]:
        """The design and responses of the columns, with `Refit.sources` and `Refit.columns`."""
        design, (n_items, n_groups, _) = self.design, self.seen.shape
        columns = np.arange(n_items)[:, None].repeat(n_groups, axis=1)
        columns[list(split)] = n_items + np.arange(len(split) * n_groups).reshape(-1, n_groups)
        sources = np.zeros(n_items + self.spare, int)
        sources[:n_items], sources[columns] = np.arange(n_items), np.arange(n_items)[:, None]
        cells = np.pad(self.responses.codes, ((0, 0), (0, self.spare)), constant_values=MISSING)
        labels = [design.labels[item] for item in sources]
        for item in split:
            cells[np.arange(len(cells)), columns[item, self.members]], cells[:, item] = cells[:, item], MISSING
            for group in range(0 if design.layout.binary[item] else n_groups):
                kept = np.flatnonzero(self.options(item, group))
                labels[columns[item, group]] = tuple(labels[item][option] for option in kept)
        wider = replace(
            design,
            model=design.model if isinstance(design.model, str) else tuple(design.model[item] for item in sources),
            items=tuple(design.items[item] for item in sources),
            labels=tuple(labels),
            correct=design.correct and tuple(design.correct[item] for item in sources),
            loads=design.loads[sources],
        )
        return wider, replace(self.responses, cells=cells, items=wider.items, key=None), sources, columns

    def _maximum(self, split: tuple[int, ...], base: Refit | None) -> Refit:
        design, responses, sources, columns = self._split(split)
        prepared = prepare(design, responses, self.settings.priors)
        data, priors = prepared.weighted_data, self.settings.priors_for(prepared.model)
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
        top = maximise(self.settings.estimator, problems, True, self.n_answers)
        model, x = top.problem.model, np.asarray(top.point.x)
        return Refit(
            design,
            sources,
            columns,
            np.where(prepared.active[:, None, None], model.tied(x), np.nan),  # type: ignore[arg-type]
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
        changed = (design.options != self.design.options[sources]).any(axis=1) | unchosen.any(axis=1)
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
