"""`random_items`: true item parameters drawn from simple distributions."""

import re
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from ..core.priors import LogNormal, Normal
from ..design import MAX_FACTORS, MAX_OPTIONS, Design
from ..errors import DataError, choice, whole_number
from ..families import FAMILIES, Logistic
from ..results import table
from ..results.calibration import Calibration

_WRITTEN = re.compile(r"\s*(normal|lognormal|uniform)\s*\(([^,]+),([^,]+)\)\s*")
_MOST_ITEMS = 100_000
_GAP = 0.5

Law = tuple[str, float, float]
"""A method of NumPy's generator, and its arguments."""


@dataclass(frozen=True)
class RandomItems:
    design: Design
    slope: Law
    location: Law
    difficulty: bool  # whether `location` is that, or the intercept
    scale: table.Scale
    guessing: Law

    def __call__(self, generator: np.random.Generator | int | None = None) -> Calibration:
        """A calibration, from a generator or a seed."""
        design, generator = self.design, np.random.default_rng(generator)
        layout, shape = design.layout, (*design.layout.constants.shape, 1)
        slopes, locations = (getattr(generator, name)(*given, shape) for name, *given in (self.slope, self.location))
        if layout.shared.any():
            slopes[:] = slopes[0]
        intercepts = -slopes * locations if self.difficulty else locations
        if layout.ordered.any():  # steps that fall, at least this far apart
            intercepts = -np.sort(-intercepts, axis=1) - _GAP * (np.arange(shape[1]) - (shape[1] - 1) / 2)[:, None]
            intercepts = intercepts.cumsum(axis=1) if isinstance(layout.family, Logistic) else intercepts
        if layout.guessing is not None:
            name, *given = self.guessing
            intercepts[:, 1, 0] = getattr(generator, name)(*given, len(intercepts)).clip(0, 0.99)
        reported = np.concatenate([slopes * design.loads[:, None] * layout.slopes[..., None], intercepts], axis=2)
        return Calibration.given(design, reported, self.scale)


def random_items(
    n_items: int,
    model: str = "2pl",
    *,
    n_options: int | None = None,
    slope: Any = None,
    intercept: Any = None,
    difficulty: Any = None,
    guessing: Any = None,
    factors: int = 1,
    correlation: float = 0.0,
) -> RandomItems:
    """A function from a generator, or a seed, to a calibration. As `truth=`, it is redrawn for each replication.

    Args:
        n_items: they are named q1, q2, ...
        model: one of `fit`, for all the items.
        n_options: 4 by default, unless items are binary. Nominal parameters are centred after they are drawn. Ordered
            ones' steps are sorted, and moved 0.5 further apart; for "gpcm" the intercepts are their running sums.
        slope: a number, "Normal(mean, sd)", "LogNormal(mean, sd)" or "Uniform(low, high)". By default
            "LogNormal(0, 0.3)", or "Uniform(-1.5, 1.5)" for nominal options.
        intercept: the same. By default "Normal(0, 1)", or "Uniform(-1.5, 1.5)" for nominal options.
        difficulty: in place of `intercept`, for binary items.
        guessing: for "3pl". By default "Uniform(0.1, 0.3)".
        factors: how many. Items take turns, each measuring one.
        correlation: between any two factors.
    """
    name, n_items = choice("model", model, FAMILIES), whole_number("n_items", n_items, 1, _MOST_ITEMS)
    binary, m = FAMILIES[name].binary, whole_number("factors", factors, 1, min(MAX_FACTORS, n_items))
    count = whole_number(
        "n_options", (2 if binary else 4) if n_options is None else n_options, 2, 2 if binary else MAX_OPTIONS
    )
    if difficulty is not None and (intercept is not None or not binary):
        raise DataError("difficulty= takes the place of intercept=, and only for binary items.")
    if guessing is not None and not FAMILIES[name].guesses:
        raise DataError("guessing= is only for model='3pl'.")
    least = -1 / max(m - 1, 1)
    if not isinstance(correlation, Real) or not least < float(correlation) < 1 or (m == 1 and correlation):
        raise DataError(
            f"correlation={correlation!r} needs factors= of 2 or more, and must be between {least:.2g} and 1."
        )
    design = Design(
        name,
        tuple(f"q{item + 1}" for item in range(n_items)),
        (tuple(map(str, range(count))),) * n_items,
        ("1",) * n_items if binary else None,
        tuple(f"F{k + 1}" for k in range(m)),
        np.eye(m, dtype=bool)[np.arange(n_items) % m],
        correlated=m > 1,
    )
    usual = ("LogNormal(0, 0.3)", "Normal(0, 1)") if not design.layout.nominal.any() else ("Uniform(-1.5, 1.5)",) * 2
    location = _law("intercept", intercept, usual[1]) if difficulty is None else _law("difficulty", difficulty, "")
    scale = table.Scale(correlation + (1 - correlation) * np.eye(m))
    return RandomItems(
        design,
        _law("slope", slope, usual[0]),
        location,
        difficulty is not None,
        scale,
        _law("guessing", guessing, "Uniform(0.1, 0.3)"),
    )


def _law(argument: str, given: Any, usual: str) -> Law:
    given = usual if given is None else given
    if isinstance(given, Normal | LogNormal):
        return type(given).__name__.lower(), given.mean, given.sd
    try:
        written = _WRITTEN.fullmatch(str(given).lower())
        name, first, second = (
            (written[1], float(written[2]), float(written[3])) if written else ("normal", float(given), 0)
        )
        if np.isfinite([first, second]).all() and second >= (first if name == "uniform" else 0):
            return name, first, second
    except TypeError, ValueError:
        pass
    raise DataError(
        f"{argument}={given!r} must be a number, 'Normal(mean, sd)', 'LogNormal(mean, sd)' or 'Uniform(low, high)'."
    )
