"""The rows of the parameter table, and the way between them and arrays.

Each item has its slopes, its intercepts and perhaps a difficulty. The rows of the ability scale come last.
"""

from functools import lru_cache
from itertools import combinations
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..core.model import Model
from ..design import Design

if TYPE_CHECKING:
    import pandas as pd

LABELS = ["parameter", "item", "category", "factor", "group"]
STATUSES = ["ok", "fixed", "regularised", "not estimable"]
OK, FIXED, REGULARISED, NOT_ESTIMABLE = range(4)


class Scale(NamedTuple):
    """The normal distribution of ability."""

    correlations: np.ndarray
    mean: np.ndarray | float = 0.0
    variance: np.ndarray | float = 1.0

    @classmethod
    def of(cls, abilities: np.ndarray) -> "Scale":
        """With the moments of these abilities (N, m)."""
        return cls(np.atleast_2d(np.corrcoef(abilities.T)), abilities.mean(axis=0), abilities.var(axis=0))

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt(self.variance)

    @property
    def root(self) -> np.ndarray:
        return np.linalg.cholesky(self.correlations)

    def values(self, design: Design) -> np.ndarray:
        """Its rows of the table. `correlations` may have leading axes, unless the scale is the design's own."""
        pairs = self.correlations[..., *_pairs(design)]
        return np.concatenate([pairs, self.mean, self.variance]) if design.own_scale else pairs


@lru_cache(maxsize=256)
def _pairs(design: Design) -> np.ndarray:
    """(2, pairs): the factors in each correlation row."""
    return np.array(list(combinations(range(len(design.factors) * design.correlated), 2)), int).reshape(-1, 2).T


def n_scale_rows(design: Design) -> int:
    return _pairs(design).shape[1] + 2 * len(design.factors) * design.own_scale


@lru_cache(maxsize=256)
def _shown(design: Design) -> np.ndarray:
    """(I, (m + 1) * categories + 1): which of each item's slopes, intercepts and difficulty have a row."""
    categories = design.options[:, 1:] if design.family.binary else design.options
    terms = np.column_stack([design.loads, np.ones(len(categories), bool)])
    difficulty = np.full(len(categories), design.family.binary and len(design.factors) == 1)
    return np.column_stack([(terms[:, :, None] & categories[:, None]).reshape(len(terms), -1), difficulty])


def item_status(model: Model, active: np.ndarray) -> np.ndarray:
    """(I, categories, m + 1): the status of each reported coefficient."""
    status = np.where(np.abs(model.family.contrasts(model.options)) @ model.free > 0, OK, FIXED)
    status[~active] = NOT_ESTIMABLE
    return status


def difficulties(reported: np.ndarray) -> np.ndarray:
    with np.errstate(divide="ignore", invalid="ignore"):
        return -reported[..., 0, -1] / reported[..., 0, 0]


def rows(design: Design, reported: np.ndarray, difficulty: np.ndarray, scale: np.ndarray) -> np.ndarray:
    """(..., rows) from coefficients (..., I, categories, m + 1), difficulties (..., I) and the scale's rows."""
    by_item = np.swapaxes(reported, -1, -2).reshape(*difficulty.shape, -1)
    by_item = np.concatenate([by_item, difficulty[..., None]], axis=-1)
    return np.concatenate([by_item[..., _shown(design)], scale], axis=-1)


def unpacked(design: Design, values: np.ndarray) -> tuple[np.ndarray, Scale]:
    """The coefficients and the scale from a value for each row. Both keep any leading axes of `values`."""
    shown, m, pairs, leading = _shown(design), len(design.factors), _pairs(design), values.shape[:-1]
    by_item, correlations = np.zeros((*leading, *shown.shape)), np.tile(np.eye(m), (*leading, 1, 1))
    by_item[..., shown], between, own = np.split(values, np.cumsum([shown.sum(), pairs.shape[1]]), axis=-1)
    correlations[..., *pairs] = correlations[..., *pairs[::-1]] = between
    scale = Scale(correlations, own[..., :m], own[..., m:]) if design.own_scale else Scale(correlations)
    return by_item[..., :-1].reshape(*leading, len(shown), m + 1, -1).swapaxes(-1, -2), scale


def row_labels(design: Design) -> list[tuple[str | None, ...]]:
    """The parameter, item, category, factor and group of each row."""
    factors = design.factors if len(design.factors) > 1 else (None,)
    labels: list[tuple[str | None, ...]] = []
    for item, options, loads in zip(design.items, design.labels, design.loads, strict=True):
        categories = (None,) if design.family.binary or not options else options
        terms = [*(("slope", factor) for factor, on in zip(factors, loads, strict=True) if on), ("intercept", None)]
        labels += [(name, item, category, factor, None) for name, factor in terms for category in categories]
        if design.family.binary and len(factors) == 1:
            labels.append(("difficulty", item, None, None, None))
    labels += [("correlation", None, None, f"{factors[k]}:{factors[j]}", None) for k, j in _pairs(design).T]
    if design.own_scale:
        labels += [(name, None, None, factor, None) for name in ("mean", "variance") for factor in factors]
    return labels


def row_name(labels: tuple[str | None, ...]) -> str:
    return f"{labels[0]}[{', '.join(filter(None, labels[1:]))}]"


def frame(design: Design, columns: dict[str, np.ndarray]) -> "pd.DataFrame":
    import pandas as pd

    labels = dict(zip(LABELS, zip(*row_labels(design), strict=True), strict=True))
    text = {name: pd.Series(cells, dtype=object) for name, cells in labels.items()}
    return pd.DataFrame({**text, **columns, "status": np.array(STATUSES, object)[columns["status"]]}, copy=True)
