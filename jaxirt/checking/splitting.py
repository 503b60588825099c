"""Multiple-group fits in which some items have parameters of their own in each group.

Such an item's answers move to a new column for each group, missing elsewhere. Empty columns pad every fit to one shape,
so that the code compiles once.
"""

from dataclasses import replace
from typing import Any

import numpy as np

from ..data.responses import MISSING, Responses
from ..design import Design, design_for
from ..encoding import chosen_options
from ..families import FAMILIES, Logistic
from ..refitting import Refit, Refitter
from ..results import table
from ..results.calibration import Calibration

_FEWEST_SPARE = 16  # columns; their number doubles when more are needed


class Splitter:
    """Fits to one set of responses, each made once. It must be used under `precise`."""

    def __init__(self, responses: Responses, model: Any) -> None:
        self.responses, self.design = responses, design_for(responses, model, 1)
        self._refitter = Refitter(self.design, responses)
        self.sizes = self._refitter.sizes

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
            base = self.fit(np.zeros_like(free)) if split else None
            self.made[split] = self._refitter.maximum(*self._split(split), base)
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
