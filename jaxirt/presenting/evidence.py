"""Every check that a report draws on, each with its result or the reason that it has none."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import jaxirt

from ..data.reading import read
from ..data.responses import Responses
from ..errors import DataError, Notice
from ..results.calibration import Calibration
from .screening import differences

_MOST_CELLS = 50_000_000  # persons times items, for any check


class Outcome(NamedTuple):
    value: Any = None
    refusal: str = ""
    notices: tuple[str, ...] = ()


def attempt(work: Callable[[], Any]) -> Outcome:
    """A refusal and any notices are kept for the page, not raised."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", Notice)
        try:
            outcome = Outcome(work())
        except DataError as error:
            outcome = Outcome(refusal=str(error).removeprefix("data=: ").removeprefix("fit=: "))
    for other in (each for each in caught if each.category is not Notice):
        warnings.warn_explicit(other.message, other.category, other.filename, other.lineno)
    return outcome._replace(notices=tuple({str(each.message): 0 for each in caught if each.category is Notice}))


@dataclass(frozen=True)
class Evidence:
    fit: Calibration
    data: Responses
    outcomes: dict[str, Outcome]  # by the name of the function; one that does not apply is absent

    def __getitem__(self, name: str) -> Any:
        return self.outcomes.get(name, Outcome()).value


def gathered(fit: Calibration, data: Responses) -> Evidence:
    design = fit.design
    if data.key is None and design.keyed:
        data = read(data, key={item: key for item, key in zip(design.items, design.correct or (), strict=True) if key})
    present = set(data.items)
    models = {item: model for item, model in zip(design.items, design.models, strict=True) if item in present}
    # Each check's arguments, and the most items on which a report runs it.
    checks: dict[str, tuple[tuple, int]] = {
        "item_statistics": ((data, models), 4000),
        "item_fit": ((fit, data), 500),
        "model_fit": ((fit, data), 500),
        "q3": ((fit, data), 1000),
        "person_fit": ((fit, data), 5000),
        "reliability": ((fit, data), 5000),
        "sum_scores": ((fit,), 500),
    }
    if data.key and any(key and used > 2 for key, used in zip(data.key, (data.counts > 0).sum(axis=1), strict=True)):
        checks["distractors"] = (data,), 1000
    if data.groups and len(data.groups.names) > 1:
        checks["dif"] = (fit, data, models), 500

    def run(name: str) -> Any:
        arguments, most = checks[name]
        if len(design.items) > most or len(data) * len(data.items) > _MOST_CELLS:
            limits = f"{most:,} items and {_MOST_CELLS:,} cells"
            raise DataError(f"A report runs this on up to {limits}. Call jaxirt.{name} itself.")
        return (differences if name == "dif" else getattr(jaxirt, name))(*arguments)

    return Evidence(fit, data, {name: attempt(partial(run, name)) for name in checks})
