"""`rotate`: the axes on which an exploratory solution is simplest, by gradient projection (Jennrich 2001, 2002).

The criterion is applied to standardised loadings, with no Kaiser normalisation. For slopes a on uncorrelated factors,

    loading = a / sqrt(D^2 + |a|^2),  with D = 1.702 for a logistic curve and 1 for a normal ogive

The columns of T are the new factors, of unit length: slopes become a @ inverse(T'), and the correlations T'T.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
lazy import pandas as pd

from ..errors import DataError, announce, choice, whole_number
from ..families import FAMILIES
from ..results import table
from ..results.calibration import Calibration
from .ability import checked
from .moving import Moved, moved

Criterion = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From squared loadings (starts, rows, m): the value to minimise (starts,), and its gradient in those squares."""

_LOGISTIC, _GEOMIN_DELTA = 1.702, 0.01
_TOLERANCE, _MOST_STEPS = 1e-7, 10_000


def _quartimin(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    others = squares.sum(axis=2, keepdims=True) - squares
    return (squares * others).sum(axis=(1, 2)) / 4, others / 2


def _geomin(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    means = np.exp(np.log(squares + _GEOMIN_DELTA).mean(axis=2, keepdims=True))
    return means.sum(axis=(1, 2)), means / (squares + _GEOMIN_DELTA) / squares.shape[2]


def _quartimax(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return -(squares**2).sum(axis=(1, 2)) / 4, -squares / 2


def _varimax(squares: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return _quartimax(squares - squares.mean(axis=1, keepdims=True))


METHODS: dict[str, tuple[Criterion, bool]] = {  # each with whether the factors may correlate
    "oblimin": (_quartimin, True),
    "geomin": (_geomin, True),
    "varimax": (_varimax, False),
    "quartimax": (_quartimax, False),
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Rotated(Moved):
    """An exploratory solution on rotated factors."""

    method: str
    loadings: pd.DataFrame  # standardised: a column for each factor, and the communality
    correlations: pd.DataFrame
    criterion: float
    n_starts: int
    n_best: int  # starts that ended at the least criterion

    def facts(self) -> list[str]:
        found = f"{self.n_best} of {self.n_starts} starts reached the least criterion, {self.criterion:.6f}"
        return [*super().facts(), f"Rotated by {self.method}; {found}. Standardised slopes are in .loadings."]


def rotate(fit: Calibration, method: str = "oblimin", *, starts: int = 30) -> Rotated:
    """The same model on rotated factors, largest first, with its `.loadings` and `.correlations`.

    Args:
        fit: an exploratory solution, in which every item has a slope on each of several factors.
        method: "oblimin" or "geomin", whose factors correlate; "varimax" or "quartimax", whose factors do not.
        starts: how many to try. The first is the solution as it stands, and the rest are the same on every call.
    """
    criterion, oblique = METHODS[method := choice("method", method, METHODS)]
    design, (_, active, scale), starts = checked(fit, "fit").design, fit.arrays, whole_number("starts", starts, 1, 1000)
    m, layout = len(design.factors), design.layout
    if m == 1 or not design.loads.all() or getattr(fit, "conditional", False):
        raise DataError("fit= has no factors that are free to turn. Rotate an exploratory fit, such as factors=2.")

    root, reported = (scale.root.T * scale.sd).T, table.unpacked(design, fit.columns["estimate"])[0]
    items, rows = np.nonzero(layout.slopes & active[:, None])
    slopes = reported[items, rows, :-1] @ root
    units = np.array([_LOGISTIC if FAMILIES[name].unit == 1 else 1 for name in design.models])[items]
    loadings = slopes / np.sqrt(units**2 + (slopes**2).sum(axis=1))[:, None]
    if np.linalg.matrix_rank(loadings, 1e-6) < m:
        raise DataError(f"The slopes of fit= span fewer than its {m} factors, so no rotation is best. Fit fewer.")

    axes, values, settled = _descend(loadings, criterion, oblique, starts)
    best = int(np.argmax(values <= values.min() + 1e-12))
    pattern = loadings @ np.linalg.inv(axes[best].T)
    signs = np.where(_upwards(fit, reported)[items, rows] @ pattern < 0, -1, 1)
    arranged = np.diag(signs)[:, np.argsort(-(pattern**2).sum(axis=0))]
    turn = axes[best] @ arranged

    notices = [f"Not converged: the {method} rotation stopped before its gradient vanished."] * (not settled[best])
    announce(notices)
    turned, matrix = replace(design, correlated=oblique), turn.T @ np.linalg.inv(root)
    columns = moved(fit, turned, matrix, np.zeros(m))
    names = [design.items[item] for item in items]
    options = [design.labels[item][row] if layout.nominal[item] else "" for item, row in zip(items, rows, strict=True)]
    index = pd.MultiIndex.from_arrays([names, options], names=["item", "category"])
    frame = pd.DataFrame(pattern @ arranged, index if any(options) else index.droplevel(1), design.factors)
    return Rotated(
        design=turned,
        columns=_with_what_holds(fit, Calibration(design=turned, columns=columns)),
        direction="the keyed or total score" if np.isfinite(fit.option_values).all() else "the most likely options",
        notices=(*fit.notices, *notices),
        responses=fit.responses,
        method=method,
        loadings=frame.assign(communality=(loadings**2).sum(axis=1)),
        correlations=pd.DataFrame(turn.T @ turn, design.factors, design.factors),
        criterion=float(values[best]),
        n_starts=starts,
        n_best=int((values <= values[best] + 1e-7 * len(loadings)).sum()),
    )


def _upwards(fit: Calibration, reported: np.ndarray) -> np.ndarray:
    """(I, R): the slopes whose sum should be positive: on a nominal item, the key's or the likeliest option's."""
    nominal, upwards = fit.design.layout.nominal, np.ones(reported.shape[:2])
    for item in np.flatnonzero(nominal & fit.arrays.active):
        size = len(fit.design.labels[item])
        values, intercepts = fit.option_values[item, :size], reported[item, :size, -1]
        upwards[item, :size] = intercepts == intercepts.max() if np.isnan(values).any() else values
    return upwards


def _with_what_holds(fit: Calibration, turned: Calibration) -> dict[str, np.ndarray]:
    """The columns, less the standard errors that depend on the axes, and the zeros that held the old axes in place."""
    rows, columns = turned.parameters, turned.columns
    unchanged = rows["parameter"].isin(["intercept", "guessing"])
    derived = rows["parameter"].isin(["slope", "correlation"]) & (rows["status"] == "fixed")
    estimated = table.OK in fit.columns["status"]
    return columns | {
        "se": np.where(unchanged, columns["se"], np.nan),
        "status": np.where(derived & estimated, table.OK, columns["status"]),
    }


def _descend(loadings: np.ndarray, criterion: Criterion, oblique: bool, starts: int) -> tuple[np.ndarray, ...]:
    """For each start: T (m, m), the criterion, and whether that is at a minimum."""

    def evaluate(axes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The criterion, and its gradient in T along the constraint."""
        back = np.linalg.inv(axes).swapaxes(1, 2)
        pattern = loadings @ back
        value, in_squares = criterion(pattern**2)
        gradient = -back @ (2 * pattern * in_squares).swapaxes(1, 2) @ pattern
        inner = axes.swapaxes(1, 2) @ gradient
        return value, gradient - axes @ (inner * np.eye(m) if oblique else (inner + inner.swapaxes(1, 2)) / 2)

    def constrained(axes: np.ndarray) -> np.ndarray:
        if oblique:
            return axes / np.linalg.norm(axes, axis=1, keepdims=True)
        left, _, right = np.linalg.svd(axes)
        return left @ right

    m = loadings.shape[1]
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(starts, m, m)))[0]
    axes[0], steps = np.eye(m), np.full(starts, 1 / len(loadings))
    values, gradients = evaluate(axes)
    for _ in range(_MOST_STEPS):
        squares = (gradients**2).sum(axis=(1, 2))
        going = np.flatnonzero(squares > (_TOLERANCE * len(loadings)) ** 2)
        if not going.size:
            break
        trial = constrained(axes[going] - steps[going, None, None] * gradients[going])
        value, gradient = evaluate(trial)
        fell = values[going] - value > steps[going] * squares[going] / 2
        axes[going[fell]], values[going[fell]], gradients[going[fell]] = trial[fell], value[fell], gradient[fell]
        steps[going] *= np.where(fell, 2, 0.5)
    return axes, values, ~np.isin(np.arange(starts), going)
