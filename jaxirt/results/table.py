"""The rows of the parameter table, and the way between them and arrays.

Each item has its slopes, its intercepts, and perhaps guessing and a difficulty. The rows of the ability scale come
last: each group's, then the coefficients and centres of any covariates.
"""

from functools import lru_cache
from itertools import chain, combinations, compress
from typing import NamedTuple

import numpy as np
lazy import pandas as pd

from ..core.model import Model
from ..design import Design
from ..families import FAMILIES

LABELS = ["parameter", "item", "category", "factor", "group"]
STATUSES = ["ok", "fixed", "regularised", "not estimable"]
OK, FIXED, REGULARISED, NOT_ESTIMABLE = range(4)


class Scale(NamedTuple):
    """The normal distribution of ability in the reference group, where any covariates are at their centres."""

    correlations: np.ndarray
    mean: np.ndarray | float = 0.0
    variance: np.ndarray | float = 1.0
    others: tuple[Scale, ...] = ()  # in the other groups
    coefficients: np.ndarray = np.zeros((0, 1))  # (P, m)
    centres: np.ndarray = np.zeros(0)  # (P,)

    @property
    def groups(self) -> tuple[Scale, ...]:
        return (Scale(*self[:3]), *self.others)

    @classmethod
    def of(cls, abilities: np.ndarray) -> Scale:
        """With the moments of these abilities (N, m)."""
        return cls(np.atleast_2d(np.corrcoef(abilities.T)), abilities.mean(axis=0), abilities.var(axis=0))

    @property
    def sd(self) -> np.ndarray:
        return np.sqrt(self.variance)

    @property
    def root(self) -> np.ndarray:
        return np.linalg.cholesky(self.correlations)

    def against(self, reference: Scale) -> Scale:
        """In the standard units of another."""
        return Scale(self.correlations, (self.mean - reference.mean) / reference.sd, self.variance / reference.variance)

    def turned(self, turn: np.ndarray) -> Scale:
        """For the factors theta @ turn, which changes their signs and order or, if they are standard, rotates them."""
        mean, variance = (np.ones(len(turn)) * each for each in (self.mean, self.variance))
        others, coefficients = tuple(each.turned(turn) for each in self.others), self.coefficients * np.ones(len(turn))
        return Scale(
            turn.T @ self.correlations @ turn,
            mean @ turn + 0.0,
            variance @ turn**2,
            others,
            coefficients @ turn,
            self.centres,
        )

    def values(self, design: Design) -> np.ndarray:
        """Its rows of the table. `correlations` may have leading axes, unless the scale is the design's own."""
        if not _has_moments(design):
            return self.correlations[..., *_pairs(design)]
        parts = [(each.correlations[..., *_pairs(design)], each.mean, each.variance) for each in self.groups]
        return np.concatenate([*chain(*parts), self.coefficients.ravel(), self.centres])


def _has_moments(design: Design) -> bool:
    return design.own_scale or design.populated


@lru_cache(maxsize=256)
def _pairs(design: Design) -> np.ndarray:
    """(2, pairs): the factors in each correlation row."""
    linked = len(design.factors) * (design.correlated or design.populated)
    return np.array(list(combinations(range(linked), 2)), int).reshape(-1, 2).T


def n_scale_rows(design: Design) -> int:
    each = _pairs(design).shape[1] + 2 * len(design.factors) * _has_moments(design)
    return each * max(len(design.groups), 1) + len(design.terms) * (len(design.factors) + 1)


@lru_cache(maxsize=256)
def _shown(design: Design) -> np.ndarray:
    """(I, (m + 1) * categories + 1): which of each item's slopes, intercepts and difficulty have a row."""
    slopes = (design.loads[:, :, None] & design.layout.slopes[:, None]).reshape(len(design.items), -1)
    return np.column_stack([slopes, design.layout.constants, design.layout.binary & (len(design.factors) == 1)])


def item_status(model: Model, active: np.ndarray) -> np.ndarray:
    """(I, categories, m + 1): the status of each reported coefficient."""
    moving = model.free if model.ties is None else model.free.ravel()[model.ties.source]
    status = np.where(np.abs(model.contrasts) @ moving > 0, OK, FIXED)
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
    shown, m, leading = _shown(design), len(design.factors), values.shape[:-1]
    by_item = np.zeros((*leading, *shown.shape))
    by_item[..., shown], rest = np.split(values, [shown.sum()], axis=-1)
    return by_item[..., :-1].reshape(*leading, len(shown), m + 1, -1).swapaxes(-1, -2), scale_of(design, rest)


def scale_of(design: Design, values: np.ndarray) -> Scale:
    """The inverse of `Scale.values`."""
    m, pairs, scales = len(design.factors), _pairs(design), []
    values, coefficients, centres = np.split(values, values.shape[-1] - len(design.terms) * np.array([m + 1, 1]), -1)
    for part in np.split(values, max(len(design.groups), 1), axis=-1):
        correlations, (between, own) = np.tile(np.eye(m), (*part.shape[:-1], 1, 1)), np.split(part, [len(pairs.T)], -1)
        correlations[..., *pairs] = correlations[..., *pairs[::-1]] = between
        scales.append(Scale(correlations, own[..., :m], own[..., m:]) if _has_moments(design) else Scale(correlations))
    return scales[0]._replace(
        others=tuple(scales[1:]), coefficients=coefficients.reshape(-1, m), centres=centres.ravel()
    )


def row_labels(design: Design) -> list[tuple[str | None, ...]]:
    """The parameter, item, category, factor and group of each row."""
    factors, layout = design.factors if len(design.factors) > 1 else (None,), design.layout
    labels: list[tuple[str | None, ...]] = []
    counts = zip(layout.slopes.sum(axis=1).tolist(), layout.constants.sum(axis=1).tolist(), strict=True)
    for item, name, options, loads, (n_slopes, n_rows) in zip(
        design.items, design.models, design.labels, design.loads, counts, strict=True
    ):
        family = FAMILIES[name]
        n_rows -= family.guesses
        categories = (None,) if family.binary or not options else options[-n_rows:]
        own = categories if n_slopes == n_rows and not family.ordered else (None,)
        labels += [("slope", item, category, factor, None) for factor in compress(factors, loads) for category in own]
        labels += [("intercept", item, category, None, None) for category in categories]
        labels += [("guessing", item, None, None, None)] * family.guesses
        labels += [("difficulty", item, None, None, None)] * (family.binary and len(factors) == 1)
    for group in design.groups or (None,):
        labels += [("correlation", None, None, f"{factors[k]}:{factors[j]}", group) for k, j in _pairs(design).T]
        if _has_moments(design):
            labels += [(name, None, None, factor, group) for name in ("mean", "variance") for factor in factors]
    labels += [("coefficient", None, term, factor, None) for term in design.terms for factor in factors]
    return labels + [("centre", None, term, None, None) for term in design.terms]


def row_name(labels: tuple[str | None, ...]) -> str:
    return f"{labels[0]}[{', '.join(filter(None, labels[1:]))}]"


def frame(design: Design, columns: dict[str, np.ndarray]) -> pd.DataFrame:
    labels = dict(zip(LABELS, zip(*row_labels(design), strict=True), strict=True))
    text = {name: pd.Series(cells, dtype=object) for name, cells in labels.items()}
    return pd.DataFrame({**text, **columns, "status": np.array(STATUSES, object)[columns["status"]]}, copy=True)
