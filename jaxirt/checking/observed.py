"""What the fit statistics share: responses as a calibration's options, their scores, and what was estimated."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress
from typing import Any

import jax
import numpy as np

from .. import encoding
from ..core.model import Model, logits
from ..data import pairs
from ..data.reading import read
from ..data.responses import MISSING, Responses
from ..errors import DataError
from ..families import Family
from ..results.calibration import Calibration
from ..results.table import FIXED, row_labels
from ..runtime import precise
from ..scales.ability import checked

_BLOCK = 2**20  # elements of an array that is made for a block of persons


def blocks(count: int, width: int) -> Iterator[slice]:
    """Runs of `count` rows, short enough to hold `width` numbers for each."""
    step = max(_BLOCK // width, 1)
    return (slice(start, start + step) for start in range(0, count, step))


def responses_in(data: Any) -> Responses:
    """For a check that takes responses alone: `data`, or those from which it was estimated."""
    if not isinstance(data, Calibration):
        return read(data)
    if data.responses is None:
        raise DataError("This calibration holds no responses, since they are never saved. Pass them in its place.")
    return data.responses


def whole_scores(calibration: Calibration) -> np.ndarray:
    """(I, C) each option's score. The options of a nominal item with no key are ranked by their slopes."""
    values, items = calibration.option_values.copy(), calibration.arrays.items
    for item in np.flatnonzero(np.isnan(values).any(axis=1)):
        size = calibration.design.options[item].sum()
        values[item] = 0
        values[item, :size] = np.append(0, items[item, : size - 1, :-1].sum(axis=1)).argsort().argsort()
    return values.astype(int)


def posteriors(chosen: np.ndarray, log_curves: np.ndarray, log_priors: np.ndarray) -> np.ndarray:
    """(n, Q) summing to 1, from options `chosen` (n, I), `log_curves` (I, C, Q) and `log_priors` (n, Q) or (Q,)."""
    logs = log_priors + sum((chosen == option) @ own for option, own in enumerate(log_curves.swapaxes(0, 1)))
    weights = np.exp(logs - logs.max(axis=1, keepdims=True))
    return weights / weights.sum(axis=1, keepdims=True)


@partial(jax.jit, static_argnums=0)
def _derivatives(family: Family, items: jax.Array, z: jax.Array) -> tuple[jax.Array, jax.Array]:
    linear = logits(items, z)
    return family.log_probabilities(linear), family.scores(linear)


@dataclass(frozen=True)
class Observed:
    fit: Calibration
    responses: Responses
    chosen: np.ndarray  # (N, I) options in the design's order; MISSING too on an item with no estimates

    @classmethod
    def of(cls, fit: Calibration, data: Any) -> Observed:
        """The data may hold any of the calibration's items, in any order."""
        responses, design, active = checked(fit, "fit").responses_for(data), fit.design, fit.arrays.active
        columns = encoding.columns_in(design, responses)
        encoding.check_labels(design, responses, columns, active[columns])
        chosen = np.full((len(responses), len(active)), MISSING, np.int8)
        chosen[:, columns] = encoding.options_in(responses.codes, encoding.option_codes(design, responses, columns))
        chosen[:, ~active] = MISSING
        if (chosen == MISSING).all():
            raise DataError(f"data=: {responses.source} has no answer to an item that has estimates.")
        return cls(fit, responses, chosen)

    @cached_property
    def answered(self) -> np.ndarray:
        return self.chosen != MISSING

    @cached_property
    def weights(self) -> np.ndarray:
        """(N,) sampling weights, of which the largest is 1."""
        weights = self.responses.weights
        return np.ones(len(self.chosen)) if weights is None else weights / weights.max()

    @cached_property
    def values(self) -> np.ndarray:
        return whole_scores(self.fit)

    def at_chosen(self, table: np.ndarray, rows: slice | np.ndarray) -> np.ndarray:
        """(persons, I): the entries of `table` (I, C) for the options chosen, and 0 where there is no answer."""
        shifted = np.pad(table, ((0, 0), (1, 0)))
        return shifted.take(self.chosen[rows] + np.arange(1, shifted.size, shifted.shape[1]))

    def among_takers(self, terms: np.ndarray) -> np.ndarray:
        """(T, I): the sums of `terms` (T, N) over the persons who answered each item."""
        return np.sum([terms[:, rows] @ self.answered[rows] for rows in blocks(*self.chosen.shape)], axis=0)

    def pairwise(
        self, rows: np.ndarray, cells: Callable[[np.ndarray], np.ndarray], items: np.ndarray | slice = slice(None)
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each pair of `items`, among those `rows` who answered both: their number, and the weighted sum of
        products and correlation of `cells`, which gives (persons, I) for some rows."""

        def block(part: slice) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            here = self.answered[rows[part]][:, items].astype(float)
            return here, cells(rows[part])[:, items] * here, self.weights[rows[part]]

        wanted = pairs.COUNT, pairs.MASS, pairs.TOTAL, pairs.SQUARES, pairs.PRODUCTS
        parts = map(block, blocks(len(rows), self.values.size))
        counts, *sums = pairs.pair_sums(parts, len(self.values[items]), wanted)
        return counts, sums[-1], pairs.correlations(*sums)

    @cached_property
    def model(self) -> Model:
        """Its `free` coefficients are those that were estimated."""
        design, moving = self.fit.design, self.fit.columns["status"] != FIXED
        estimated = {labels[1] for labels in compress(row_labels(design), moving)}
        fixed = np.array([item not in estimated for item in design.items])
        return design.layout.model(design.loads, self.fit.arrays.active, fixed)

    def abilities(self, method: str) -> np.ndarray:
        """(N, m) standardised scores."""
        scores, scale = self.fit.score(self.responses, method), self.fit.arrays.scale
        return (scores.to_numpy()[:, ::2] - scale.mean) / scale.sd

    def derivatives(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Log probabilities (I, C, points) at z (m, points), and gradients (I, C, K, points) in the predictors."""
        with precise():
            logs, scores = _derivatives(self.fit.design.family, self.fit.arrays.items, z)
        return np.asarray(logs), np.asarray(scores)
