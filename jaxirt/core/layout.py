"""How a test's items sit in the arrays: which predictors each has, which are tied, and how they are reported.

Shapes: I items, K predictors and R reported rows on the longest item, m factors.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..families import Family
from ..families.base import ABSENT
from ..families.mixed import combined
from .model import Model, Ties


class Kind(NamedTuple):
    """The items that have one family and one number of options."""

    family: Family
    n_options: int
    items: np.ndarray


class Layout(NamedTuple):
    family: Family  # of the whole test
    kinds: tuple[Kind, ...]
    binary: np.ndarray  # (I,)
    ordered: np.ndarray  # (I,)
    shared: np.ndarray  # (I,) whose slopes are common
    preset: np.ndarray  # (I, K) 0 for a predictor that the item has, or else its constant value
    ratios: np.ndarray  # (I, K) slopes as multiples of the first predictor's; NaN where they are its own
    contrasts: np.ndarray  # (I, R, K) from coefficients to reported ones
    inverse: np.ndarray  # (I, K, R)
    slopes: np.ndarray  # (I, R) the rows that report slopes
    constants: np.ndarray  # (I, R) those that report an intercept or guessing
    guessing: np.ndarray | None  # (I, R)

    @property
    def nominal(self) -> np.ndarray:
        return ~(self.binary | self.ordered)

    def reported(self, items: np.ndarray) -> np.ndarray:
        """(..., I, R, m + 1) from coefficients (..., I, K, m + 1)."""
        reported = self.contrasts @ items + 0.0
        if self.guessing is not None:
            reported[..., self.guessing, -1] = np.exp(-np.logaddexp(0, -reported[..., self.guessing, -1]))
        return reported

    def coefficients(self, reported: np.ndarray) -> np.ndarray:
        """The inverse of `reported`. It reads only the rows that report something."""
        if self.guessing is not None:
            reported, chance = reported.copy(), reported[..., self.guessing, -1]
            with np.errstate(divide="ignore"):
                reported[..., self.guessing, -1] = np.maximum(np.log(chance / (1 - chance)), ABSENT)
        items, ratios = self.inverse @ reported, self.ratios[..., None]
        items[..., :-1] = np.where(np.isnan(ratios), items[..., :-1], ratios * items[..., :1, :-1])
        return items

    def start(self, logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Rough coefficients, from rough `logits` (I, C - 1, m + 1) against the first option, and `shares` (I, C)."""
        items = np.zeros((*self.preset.shape, logits.shape[2]))
        for family, size, own in self.kinds:
            if size > 1:
                items[own, : family.n_predictors(size)] = family.start(logits[own, : size - 1], shares[own, :size])
        if self.shared.any():
            slopes = items[self.shared, 0, :-1]
            items[self.shared, 0, :-1] = slopes.sum(axis=0) / np.maximum((slopes != 0).sum(axis=0), 1)
        return items

    def model(
        self, loads: np.ndarray, active: np.ndarray, fixed: np.ndarray, correlated: bool = False, bifactor: bool = False
    ) -> Model:
        """`loads` (I, m) are the items' factors. Only `active` items take part, and `fixed` ones are not estimated."""
        preset, own = np.where(active[:, None], self.preset, ABSENT), np.isnan(self.ratios)
        free = np.empty((*preset.shape, loads.shape[1] + 1), bool)
        free[..., -1] = preset == 0
        free[..., :-1] = free[..., -1:] & loads[:, None]
        ties = None if own.all() and not self.shared.any() else self._ties(free, fixed)
        if ties is not None:
            free &= (ties.source.ravel() == np.arange(free.size)).reshape(free.shape)
        free[fixed] = False
        return Model(self.family, preset, self.contrasts, free, ties, self.guessing, None, correlated, bifactor)

    def _ties(self, present: np.ndarray, fixed: np.ndarray) -> Ties:
        """Common slopes are those of the first item that has them or, if there is one, the first fixed item."""
        source, ratio, tied = np.arange(present.size).reshape(present.shape), 1.0 * present, ~np.isnan(self.ratios)
        source[tied, :-1] = np.broadcast_to(source[:, :1], source.shape)[tied, :-1]
        ratio[tied, :-1] *= self.ratios[tied, None]
        if not self.shared.any():
            return Ties(source, ratio, None)
        common = np.zeros_like(present)
        for factor, on in enumerate(present[:, 0, :-1].T & self.shared):
            leader = np.argmax(on * (1 + fixed))
            source[on, 0, factor], common[leader, 0, factor] = source[leader, 0, factor], on.any()
        return Ties(source, ratio, common)


@lru_cache(maxsize=64)
def layout_of(families: tuple[Family, ...], sizes: tuple[int, ...]) -> Layout:
    """From each item's family, or one for all, and each item's number of options."""
    members: dict[tuple[Family, int], list[int]] = {}
    for item, pair in enumerate(zip(families * (len(sizes) // len(families)), sizes, strict=True)):
        members.setdefault(pair, []).append(item)
    kinds = tuple(Kind(*pair, np.array(items)) for pair, items in members.items())
    whole, numbers = combined([kind.family for kind in kinds], max(2, *sizes))
    shapes = [kind.family.contrasts(kind.n_options).shape for kind in kinds]
    n_items, (n_rows, width) = len(sizes), np.max([(1, 1), *shapes], axis=0) + np.array([0, bool(numbers)])

    flags, rows = np.zeros((3, n_items), bool), np.zeros((3, n_items, n_rows), bool)
    preset, ratios = np.full((n_items, width), ABSENT), np.full((n_items, width), np.nan)
    contrasts, inverse = np.zeros((n_items, n_rows, width)), np.zeros((n_items, width, n_rows))
    for index, ((family, size, own), (shown, k)) in enumerate(zip(kinds, shapes, strict=True)):
        flags[:, own] = [[family.binary], [family.ordered], [family.shares_slopes]]
        preset[own, :k] = 0
        contrasts[own, :shown, :k], inverse[own, :k, :shown] = family.contrasts(size), family.from_reported(size)
        if (multiples := family.slope_ratios(size)) is not None:
            ratios[own, :k] = multiples
        if numbers:
            preset[own, -1] = numbers[index]
        shown = max(shown, 1)  # an item that cannot be estimated still has its rows
        rows[0, own, : shown if multiples is None else 1] = rows[1, own, :shown] = True
        rows[2, own, shown - 1] = family.guesses
    guessing = rows[2] if rows[2].any() else None
    return Layout(
        whole, kinds, flags[0], flags[1], flags[2], preset, ratios, contrasts, inverse, rows[0], rows[1], guessing
    )
