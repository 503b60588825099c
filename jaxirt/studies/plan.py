"""From the arguments of `replicate` to its conditions: every source of data, crossed with every way of fitting it."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import prod
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from ..core.priors import Priors
from ..data.labels import as_list
from ..design import Design, design_for, models_of
from ..errors import DataError, choice, listing, whole_number
from ..estimators import ESTIMATORS
from ..families import FAMILIES
from ..fitting import Fitting
from ..results import table
from ..results.calibration import Calibration
from ..samplers import SAMPLERS
from ..sampling import Sampling, sample
from .sources import DISTRIBUTIONS, Source

MAX_CELLS = 10_000
DEFAULT_SAMPLER = "mcmc"
"""What `method=` calls `sampler="auto"`, since "auto" there is the default estimator."""

_OF_DATA = ("truth", "n_persons", "n_items", "distribution", "missing")
_OF_ANALYSIS = ("model", "factors", "known", "priors", "se", "method")
COLUMNS = {"truth": "scenario", "se": "se_method"}  # the tables have other columns with these names
_SAMPLING = ("chains", "draws", "warmup", "thin", "ess", "joint_moves")


class Level(NamedTuple):
    label: Any  # as JSON can hold it
    value: Any


@dataclass(frozen=True, eq=False)
class Cell:
    """One way of fitting one source's data."""

    number: int
    model: str | dict[str, str]
    factors: Any
    known: bool
    settings: Fitting | Sampling
    layout: Design  # of the fit to data in which every option is chosen


class Condition(NamedTuple):
    source: Source
    cells: list[Cell]


class Plan(NamedTuple):
    conditions: list[Condition]
    description: dict[str, Any]  # docs/formats.md describes it


def planned(crossed: dict[str, Any], abilities: Any, sampling: Any) -> Plan:
    """Check everything that can be checked without data."""
    if abilities is not None and (isinstance(abilities, str) or callable(abilities)):
        raise DataError("abilities= holds a row for each person. Give a name or a function as distribution=.")
    if abilities is not None and crossed["distribution"] is not None:
        raise DataError("Give abilities= or distribution=, not both.")
    defaults = {"known": abilities is not None, "distribution": "normal"}
    crossed = crossed | {name: value for name, value in defaults.items() if crossed[name] is None}
    levels = {name: _levels(name, value) for name, value in crossed.items()}
    if (count := prod(map(len, levels.values()))) > MAX_CELLS:
        raise DataError(f"The design has {count:,} combinations of conditions and methods; the limit is {MAX_CELLS:,}.")
    options, shown = (
        _sampling(sampling),
        [name for name in crossed if name == "method" or _several(name, crossed[name])],
    )

    conditions, cells, digests = [], list[dict](), dict[str, list[str]]()
    for of_data in _combinations(levels, _OF_DATA):
        truth, n_persons, n_items, distribution, missing = (level.value for level in of_data.values())
        labels = {name: level.label for name, level in of_data.items()}
        source = Source(labels, truth, n_persons, n_items, distribution if abilities is None else abilities, missing)
        for name, digest in source.digests().items():
            digests.setdefault(name, []).append(digest)
        conditions.append(Condition(source, []))
        for own in _combinations(levels, _OF_ANALYSIS):
            cell = _cell(len(cells), source, {name: level.value for name, level in own.items()}, options)
            conditions[-1].cells.append(cell)
            cells.append(
                {
                    "labels": {COLUMNS.get(name, name): (of_data | own)[name].label for name in shown},
                    "rows": [list(row) for row in table.row_labels(cell.layout)],
                }
            )
    arguments: dict[str, list] = {name: [_described(name, level) for level in own] for name, own in levels.items()}
    sampled = [cell.settings for each in conditions for cell in each.cells if isinstance(cell.settings, Sampling)]
    arguments["sampling"] = [[getattr(settings, name) for name in _SAMPLING] for settings in sampled]
    return Plan(conditions, {"arguments": arguments, "digests": digests, "cells": cells})


def _described(name: str, level: Level) -> Any:
    """With its value, if its label is the user's own. Truths and functions have digests instead."""
    if name == "truth" or callable(level.value) or level.label == _label(name, level.value):
        return level.label
    return {level.label: _label(name, level.value)}


def _combinations(levels: dict[str, list[Level]], names: tuple[str, ...]) -> list[dict[str, Level]]:
    return [dict(zip(names, each, strict=True)) for each in product(*(levels[name] for name in names))]


def _several(name: str, value: object) -> bool:
    """A dict names its levels, except where a dict is one value."""
    named = isinstance(value, Mapping) and name not in ("model", "factors")
    return named or isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim == 1)


def _levels(name: str, given: Any) -> list[Level]:
    if not _several(name, given):
        value = _checked(name, given)
        return [Level("" if name == "truth" else "function" if callable(value) else _label(name, value), value)]
    if not 0 < len(given) <= MAX_CELLS:
        raise DataError(f"{name}= must have from 1 to {MAX_CELLS:,} values.")
    if isinstance(given, Mapping):
        levels = [Level(str(label), _checked(name, value)) for label, value in given.items()]
    elif name == "truth":
        levels = [Level(index, value) for index, value in enumerate(given)]
    else:
        levels = [Level(_label(name, value), value) for value in (_checked(name, each) for each in given)]
    labels = [level.label for level in levels]
    if repeated := [label for index, label in enumerate(labels) if label in labels[:index]]:
        raise DataError(f"{name}= has {repeated[0]!r} twice. Remove one or, if they differ, name them in a dict.")
    return levels


def _checked(name: str, value: Any) -> Any:
    """One level, in one spelling. The rest are checked where they are used."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, Calibration) and value.responses is not None:
        return replace(value, responses=None)  # workers have no need of anyone's answers
    if name == "n_persons" or (name == "n_items" and value is not None):
        return whole_number(name, value, 2)
    if name == "method":
        return choice(name, value, dict.fromkeys([*ESTIMATORS, DEFAULT_SAMPLER, *SAMPLERS]))
    if name == "distribution" and not callable(value):
        return choice(name, value, DISTRIBUTIONS)
    if name == "missing" and not callable(value):
        if not isinstance(value, Real) or not 0 <= float(value) < 1:
            raise DataError(f"missing={value!r} must be a share of the cells, from 0 to below 1, or a function.")
        return float(value)
    if name == "known" and not isinstance(value, bool):
        raise DataError("known= must be True or False. Give the abilities themselves as abilities=.")
    return value.lower() if isinstance(value, str) else value


def _label(name: str, value: Any) -> Any:
    if isinstance(value, Priors):
        return value.described() or "auto"
    if name == "factors" and isinstance(value, Mapping):
        return "; ".join(f"{factor}: {', '.join(map(str, as_list(own)))}" for factor, own in value.items())
    if callable(value):
        return getattr(value, "__name__", "function")
    if value is None:
        return {"priors": "none", "n_items": "all"}.get(name, "true")
    return value if isinstance(value, bool | int | float) else str(value)


def _sampling(given: Any) -> dict[str, Any]:
    given = {} if given is None else given
    if not isinstance(given, Mapping) or not set(given) <= set(_SAMPLING):
        raise DataError(f"sampling={given!r} must be a dict with some of {listing(_SAMPLING)}.")
    options = {name: given.get(name, inspect.signature(sample).parameters[name].default) for name in _SAMPLING}
    Sampling.checked("auto", "auto", **options)
    return options


def _cell(number: int, source: Source, given: dict[str, Any], sampling: dict[str, Any]) -> Cell:
    true, responses, known, method = source.design, source.complete(), given["known"], given["method"]
    model, factors = true.model_argument if given["model"] is None else given["model"], given["factors"]
    if factors is None:
        members = {name: np.array(true.items)[on].tolist() for name, on in zip(true.factors, true.loads.T, strict=True)}
        factors = len(members) if true.loads.all() else members
    binary = np.array([FAMILIES[name].binary for name in as_list(models_of(model, true.items))])
    if (binary & (true.options.sum(axis=1) > 2)).any() and not true.keyed:
        raise DataError(f"model={model!r} needs right and wrong answers, so the truth must come from data with a key.")
    if not true.loads.any(axis=0).all():
        raise DataError(f"n_items={len(true.items)} takes the truth's first items, which leave a factor with none.")
    layout = design_for(responses, model, factors)
    if known and len(layout.factors) != len(true.factors):
        raise DataError(f"factors= must match the truth's {len(true.factors)} when abilities are known.")
    settings: Fitting | Sampling
    if method in ESTIMATORS:
        settings = Fitting.checked(method, given["priors"], given["se"])
        settings.prepared(layout, responses, known)
    elif known:
        raise DataError(f"method={method!r} samples the abilities, so it cannot take them as known. Pass known=False.")
    else:
        settings = Sampling.checked("auto" if method == DEFAULT_SAMPLER else method, given["priors"], **sampling)
        settings.prepared(layout, responses)
    return Cell(
        number, model, factors, known, settings, replace(layout, correlated=False, groups=()) if known else layout
    )
