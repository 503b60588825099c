"""`link`: one calibration put on the scale of another, through the curves of the items that they share.

    theta_base = slope * theta_new + intercept

The constants minimise a mean over the base population. With D_ic the new curve of item i's option c, less the base's:

    haebara        sum_ic D_ic^2               (Haebara 1980)
    stocking-lord  (sum_ic score_ic * D_ic)^2  (Stocking and Lord 1983)
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import compress, count
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy.optimize import least_squares

from ..data.labels import as_list, identity, text
from ..design import Design
from ..errors import DataError, announce, choice, listing
from ..results.calibration import Calibration
from ..results.fit import Fit
from .ability import normal_grid, one_factor, usual_range
from .moving import Moved, moved

METHODS = {"stocking-lord": "Stocking-Lord", "haebara": "Haebara"}
_NODES, _WEIGHTS = normal_grid(6, 121)
_UNITS = {"slope": -1, "guessing": 0, "difficulty": 1, "mean": 1, "coefficient": 1, "variance": 2}  # powers of ability
_MOST_STRETCH, _MOST_SHIFT = 20, 8  # in standard deviations; curves that need more do not overlap


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Linked(Moved):
    """The new calibration on the base scale."""

    method: str
    slope: float
    intercept: float
    drift: pd.DataFrame  # a row for each common item

    def facts(self) -> list[str]:
        worst, sign = self.drift["rmsd"].idxmax(), "-" if self.intercept < 0 else "+"
        return [
            *super().facts(),
            f"Linked by {self.method} on {len(self.drift):,} items: "
            f"base ability = {self.slope:.4f} * new ability {sign} {abs(self.intercept):.4f}",
            f"The largest drift is in {worst!r} (RMSD {self.drift['rmsd'].max():.3f}).",
        ]


def link(
    new: Calibration, base: Calibration, method: str = "stocking-lord", *, items: Any = None, symmetric: bool = False
) -> Linked:
    """`new` on the scale of `base`, with the constants `.slope` and `.intercept` and each common item's `.drift`.

    Args:
        new: the calibration to move. It and `base` have one factor, and any models.
        base: the calibration whose scale is kept.
        method: "stocking-lord" matches the common items' expected total, and "haebara" each option's curve.
        items: the common items to use. By default, all that have the same name, and estimates, in both.
        symmetric: add the same criterion over the new population, so that the link back is the exact inverse.
    """
    method = choice("method", method, METHODS)
    names, ours, theirs = _common(one_factor(new, "Linking", "new"), one_factor(base, "Linking", "base"), items)
    width = base.design.options[theirs].sum(axis=1).max()
    values = base.option_values[theirs, :width]
    values = np.where(np.isnan(values), new.option_values[ours, :width], values)
    if method == "stocking-lord" and (unkeyed := list(compress(names, np.isnan(values).any(axis=1)))):
        raise DataError(f"Stocking-Lord needs scores, and {listing(unkeyed)} have no key. Use method='haebara'.")

    def gaps(stretch: float, shift: float, z: np.ndarray) -> np.ndarray:
        """D (common, C, points) at the base's standard abilities z, which are stretch * the new ones + shift."""
        return _curves(new, (z - shift) / stretch)[ours, :width] - _curves(base, z)[theirs, :width]

    def residuals(constants: np.ndarray) -> np.ndarray:
        grids = [_NODES, constants[0] * _NODES + constants[1]][: 1 + bool(symmetric)]
        weighted = np.array([gaps(constants[0], constants[1], z) for z in grids]) * np.sqrt(_WEIGHTS)
        return (weighted if method == "haebara" else np.einsum("ic,gicq->gq", values, weighted)).ravel()

    stretch, shift = _least(residuals)
    (old_mean, old_sd), (mean, sd) = usual_range(new), usual_range(base)
    slope = float(stretch * sd / old_sd)
    intercept = float(mean + sd * shift - slope * old_mean)
    left = gaps(stretch, shift, _NODES)
    drift = {"rmsd": np.sqrt((left**2).sum(axis=1) @ _WEIGHTS / 2), "signed": (values * (left @ _WEIGHTS)).sum(axis=1)}

    notices = ["The two scales run in opposite directions, so the new one was reversed."] * (slope < 0)
    announce(notices)
    design = replace(new.design, own_scale=True)
    linked = Linked(
        design=design,
        columns=moved(new, design, np.array([[slope]]), np.array([intercept])),
        direction="that of the base scale",
        notices=(*new.notices, *notices),
        responses=new.responses,
        method=METHODS[method] + " (symmetric)" * bool(symmetric),
        slope=slope,
        intercept=intercept,
        drift=pd.DataFrame(drift, pd.Index(names, name="item")),
    )
    return replace(linked, columns=linked.columns | {"se": _standard_errors(new, linked)})


def _curves(calibration: Calibration, z: np.ndarray) -> np.ndarray:
    (mean, sd), scale = usual_range(calibration), calibration.arrays.scale
    return calibration.curves((mean + sd * z[None] - scale.mean) / scale.sd)


def _common(new: Calibration, base: Calibration, items: Any) -> tuple[list[str], list[int], list[int]]:
    """The common items' names, and their positions in each calibration."""
    ours, theirs = (dict(compress(zip(each.design.items, count()), each.arrays.active)) for each in (new, base))
    shared = dict.fromkeys(name for name in ours if name in theirs)
    names = list(shared if items is None else dict.fromkeys(map(text, as_list(items))))
    if unknown := [name for name in names if name not in shared]:
        raise DataError(
            f"items=: {listing(unknown)} must have estimates in both calibrations, as {listing(shared)} do."
        )
    if len(names) < 2:
        raise DataError(
            f"Linking needs at least 2 common items, not {len(names)}. They are those in items=, or else all with one "
            f"name in both: new= has {listing(ours, 4)}, and base= has {listing(theirs, 4)}."
        )
    if unlike := [name for name in names if not _alike(new.design, ours[name], base.design, theirs[name])]:
        raise DataError(
            f"The options or the key of {listing(unlike)} differ between new= and base=. Leave them out with items=."
        )
    return names, [ours[name] for name in names], [theirs[name] for name in names]


def _alike(first: Design, i: int, second: Design, j: int) -> bool:
    """Whether two items' curves describe the same options, in the same order."""
    pair = ((first, i), (second, j))
    keys = {identity(design.correct[k]) for design, k in pair if design.keyed and design.correct and design.correct[k]}
    options = {None if design.layout.binary[k] else tuple(map(identity, design.labels[k])) for design, k in pair}
    return len(keys) < 2 and len(options) == 1


def _least(residuals: Callable[[np.ndarray], np.ndarray]) -> tuple[float, float]:
    """The stretch and shift with the least sum of squares. A scale with no key may run either way."""
    fits = []
    for sign in (1, -1):
        low, high = sorted([sign / _MOST_STRETCH, sign * _MOST_STRETCH])
        bounds = ([low, -_MOST_SHIFT], [high, _MOST_SHIFT])
        fits.append(least_squares(residuals, [sign, 0], "3-point", bounds, ftol=1e-14, xtol=1e-12, gtol=1e-14))
    best = fits[int(fits[1].cost < fits[0].cost - 1e-12)]
    if not best.success or best.active_mask.any() or np.linalg.matrix_rank(best.jac, 1e-6) < 2:
        raise DataError(
            "No line puts the common items' curves together. Check their names and keys, or choose items=. "
            "A table of parameters on a scale such as 500 and 100 needs its 'mean' and 'variance' rows."
        )
    return best.x[0], best.x[1]


def _standard_errors(new: Calibration, linked: Linked) -> np.ndarray:
    """With the constants taken as known.

    An intercept a * t + d, at the new ability t that becomes 0, needs cov(a, d), which no table holds. But a fit's
    difficulty b = -d / a has a^2 var(b) = var(d) + 2 b cov(a, d) + b^2 var(a), which gives it back.
    """
    rows, t = linked.parameters, -linked.intercept / linked.slope
    powers = rows["parameter"].map(_UNITS).to_numpy()
    errors = np.where(np.isnan(powers), np.nan, rows["se"] * abs(linked.slope) ** powers)
    if isinstance(new, Fit):
        single = new.parameters[new.parameters["category"].isna()].set_index("item")
        a, d, b = (single[single["parameter"] == name] for name in ("slope", "intercept", "difficulty"))
        twice_covariance = ((a.estimate * b.se) ** 2 - d.se**2 - (b.estimate * a.se) ** 2) / b.estimate
        variance = d.se**2 + t * twice_covariance.where(b.estimate.abs() > 1e-9) + (t * a.se) ** 2
        errors = np.where(rows["parameter"] == "intercept", rows["item"].map(variance**0.5), errors)
    return errors
