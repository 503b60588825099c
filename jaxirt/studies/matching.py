"""Put a fit and its truth on one scale, so that their difference is error and not convention.

The truth moves to the fit's origin and unit, and to its constraint over the options that were chosen. The fit turns to
face the truth: by signs, or for exploratory factors by the rotation or order that is nearest in least squares.
"""

from functools import cached_property, lru_cache

import numpy as np
from scipy.optimize import linear_sum_assignment

from ..data.labels import identity
from ..design import Design
from ..errors import listing
from ..families import FAMILIES, Family, Logistic
from ..families.base import ABSENT
from ..results import table
from ..results.calibration import Calibration
from ..results.draws import summarised
from ..results.posterior import Posterior
from ..simulating import option_labels
from .sources import Truth


class Matching:
    """Between the `true` design and a `fitted` one, which is `layout` less any options that nobody chose."""

    def __init__(self, true: Design, fitted: Design, layout: Design, known: bool) -> None:
        self.true, self.fitted, self.known = true, fitted, known
        places = {row: place for place, row in enumerate(table.row_labels(layout))}
        own = np.array([places.get(row, -1) for row in table.row_labels(fitted)])
        self.kept, self.places = np.flatnonzero(own >= 0), own[own >= 0]  # rows of the fit, and theirs in the layout
        lost = [row for row, place in places.items() if row[0] == "intercept" and place not in self.places]
        self.notices = [f"Nobody chose {listing(f'{row[1]}: {row[2]}' for row in lost)}."] if lost else []
        self.exploratory = len(fitted.factors) > 1 and bool(fitted.loads.all()) and not known
        self._last: tuple[Truth, np.ndarray] | None = None

    @cached_property
    def _options(self) -> np.ndarray:
        """(I, C): the true option behind each fitted one, or -1 if it stands for several."""
        picks = np.zeros(self.fitted.options.shape, int)
        for item, (row, own) in enumerate(zip(picks, option_labels(self.true), strict=True)):
            names = list(map(identity, own))
            if not self.fitted.layout.binary[item]:
                row[: len(self.fitted.labels[item])] = [
                    names.index(identity(name)) for name in self.fitted.labels[item]
                ]
            elif len(names) == 2 and self.fitted.correct:
                row[:2] = (1, 0) if names[0] == identity(self.fitted.correct[item]) else (0, 1)
            else:
                row[:] = -1
        return picks

    @cached_property
    def _slopes(self) -> np.ndarray:
        """(items' categories, m): the row of each slope, or -1."""
        rows = table.unpacked(self.fitted, 1.0 + np.arange(len(table.row_labels(self.fitted))))[0][..., :-1]
        rows = rows.reshape(-1, rows.shape[-1]).astype(int) - 1
        return rows[rows.max(axis=1) >= 0]

    def true_values(self, truth: Truth) -> np.ndarray:
        """Of each of the fit's rows, or NaN where the true model has nothing like it."""
        if self._last is None or self._last[0] is not truth:
            self._last = truth, self._true_values(truth)
        return self._last[1]

    def _true_values(self, truth: Truth) -> np.ndarray:
        design, scale, m = self.fitted, truth.scale, len(self.fitted.factors)
        items = truth.items
        slopes, intercepts, correlations = items[..., :-1], items[..., -1:], scale.correlations
        if not self.known:
            slopes, intercepts = slopes * scale.sd, intercepts + (slopes * scale.mean).sum(axis=2, keepdims=True)
        order = np.arange(m)
        if m != len(self.true.factors):
            slopes, correlations = np.full((*items.shape[:2], m), np.nan), np.full((m, m), np.nan)
        elif self.exploratory and not design.correlated:
            slopes = slopes @ scale.root
        else:
            order = factor_order(self.true, design)
            slopes, correlations = slopes[..., order], correlations[order][:, order]
        reported = self._reported(np.concatenate([slopes, intercepts], axis=2))
        reported[~truth.active] = np.nan
        between = table.Scale(correlations, np.zeros(m), np.ones(m))
        if design.groups and m == len(self.true.factors) and not self.exploratory:
            others = tuple(each.against(scale).turned(np.eye(m)[:, order]) for each in scale.others)
            values = between._replace(others=others).values(design)
        elif design.groups or design.own_scale:
            values = np.full(table.n_scale_rows(design), np.nan)
        else:
            values = between.values(design)
        return table.rows(design, reported, table.difficulties(reported), values)

    def _reported(self, items: np.ndarray) -> np.ndarray:
        """The true coefficients as the fitted families report them. Between unlike families there is no such thing."""
        layout = self.fitted.layout
        own = np.zeros((*layout.preset.shape, items.shape[2]))
        for (true, fitted, size, whole), members in self._pairings.items():
            mine, k = items[members] * (true.unit / fitted.unit), fitted.n_predictors(size)
            if whole and (true == fitted or (true.binary and fitted.binary)):
                own[members, :k, -1] = ABSENT  # no guessing, unless the truth has it
                shared = min(k, true.n_predictors(size))
                own[members, :shared] = mine[:, :shared]
            elif _has_logits(true) and _has_logits(fitted) and not fitted.ordered:
                picks = self._options[members, :size]
                picked = np.pad(mine, ((0, 0), (1, 0), (0, 0)))[np.arange(len(mine))[:, None], picks]
                own[members, :k] = np.where(picks[:, :1, None] < 0, np.nan, picked[:, 1:] - picked[:, :1])
            else:
                own[members] = np.nan
        with np.errstate(invalid="ignore"):
            return layout.reported(own)

    @cached_property
    def _pairings(self) -> dict[tuple[Family, Family, int, bool], list[int]]:
        """Items by true and fitted family, number of fitted options, and whether those are the true ones."""
        pairings: dict[tuple[Family, Family, int, bool], list[int]] = {}
        sizes = zip(self.true.options.sum(axis=1).tolist(), self.fitted.options.sum(axis=1).tolist(), strict=True)
        for item, (true, fitted, (full, size)) in enumerate(
            zip(self.true.models, self.fitted.models, sizes, strict=True)
        ):
            whole = size == full and self._options[item, :size].tolist() == list(range(size))
            pairings.setdefault((FAMILIES[true], FAMILIES[fitted], size, whole), []).append(item)
        return pairings

    def columns(self, result: Calibration, truth: Truth, positive: bool) -> dict[str, np.ndarray]:
        """The result's columns once it faces the truth, and `truth`. `positive` slopes can only change order."""
        values, columns = self.true_values(truth), result.columns
        turn = None if self.known else self._turn(columns["estimate"], values, positive)
        if turn is not None and isinstance(result, Posterior):
            columns = summarised(self.fitted, self._turned(result.draws, turn), columns["status"])
        elif turn is not None:
            columns = columns | {"estimate": self._turned(columns["estimate"], turn)}
            if self.exploratory:  # the rotation is estimated too, and the fit's standard errors know nothing of it
                se, status = columns["se"].copy(), columns["status"].copy()
                anchored = status[self._slopes] == table.FIXED
                status[self._slopes[anchored & ~anchored.all(axis=1, keepdims=True)]] = table.OK
                se[self._slopes] = np.nan
                columns |= {"se": se, "status": status}
        return columns | {"truth": values}

    def _turn(self, estimated: np.ndarray, true: np.ndarray, positive: bool) -> np.ndarray | None:
        """The orthogonal matrix (m, m) to apply to the estimated slopes, or None if they can stay."""
        products = estimated[self._slopes, None] * true[self._slopes][:, None]
        agreement = products.sum(axis=0, where=(products == products) & (self._slopes >= 0)[:, None])
        if not agreement.any():
            return None
        if self.exploratory and positive:
            return np.eye(len(agreement))[linear_sum_assignment(-agreement)[1]]
        if self.exploratory:
            left, _, right = np.linalg.svd(agreement)
            return left @ right
        falling = agreement.diagonal() < 0
        return np.diag(np.where(falling, -1.0, 1.0)) if falling.any() and not positive else None

    def _turned(self, values: np.ndarray, turn: np.ndarray) -> np.ndarray:
        reported, scale = table.unpacked(self.fitted, values)
        reported[..., :-1] = reported[..., :-1] @ turn
        between = scale.turned(turn).values(self.fitted)
        return table.rows(self.fitted, reported, table.difficulties(reported), between)


def _has_logits(family: Family) -> bool:
    """Whether its predictors set each option against the first."""
    return isinstance(family, Logistic) or (family.binary and not family.guesses)


@lru_cache(maxsize=256)
def factor_order(true: Design, fitted: Design) -> np.ndarray:
    """The true factor behind each fitted one: the one that shares its items or, in a tie, its name or position."""
    agreement = (fitted.loads[:, :, None] == true.loads[:, None]).sum(axis=0)
    named = np.equal.outer(np.array(fitted.factors, object), np.array(true.factors, object))
    return linear_sum_assignment(agreement + 1e-2 * named + 1e-4 * np.eye(len(named)), maximize=True)[1]
