"""Every check that a report draws on, each with its result or the reason that it has none."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jaxirt

from ..data.keys import ordered, shared_order
from ..data.labels import in_order, is_number
from ..data.responses import Responses
from ..design import Design
from ..errors import DataError, Notice
from ..families import FAMILIES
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


def _as_calibrated(design: Design, data: Responses) -> Responses:
    """With the calibration's order of options, and its key where they have none, for the checks that score afresh."""
    if design.keyed and design.correct:
        correct = dict(zip(design.items, design.correct, strict=True))
        key = tuple(
            own or correct[item] for item, own in zip(data.items, data.key or [""] * len(data.items), strict=True)
        )
        data = replace(data, key=key if any(key) else None)
    chains = [list(own) for own, model in zip(design.labels, design.models, strict=True) if FAMILIES[model].ordered]
    labels = {name for chain in chains for name in chain}
    order = shared_order(chains) or in_order(filter(is_number, labels))
    return ordered(data, order) if len(order) > 1 else data


def gathered(fit: Calibration, data: Responses) -> Evidence:
    design = fit.design
    data = _as_calibrated(design, replace(data, ids=None))  # a refusal names a row by its ID, and goes on the page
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
