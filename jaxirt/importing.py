"""Calibrations that already exist: from a user's table, or from a saved file."""

import os
import re
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from .data.delimited import read_sheet
from .data.labels import BLANKS, as_list, identity, in_order, is_number, label, text
from .design import MAX_FACTORS, MAX_OPTIONS, Design, models_of
from .errors import DataError, listing
from .families import FAMILIES
from .results import saving, table
from .results.calibration import Calibration
from .results.fit import Fit
lazy from .results.posterior import Posterior

_OF_ITEMS, _OF_SCALE = (
    ("slope", "intercept", "guessing", "difficulty"),
    ("correlation", "mean", "variance", "coefficient", "centre"),
)
_SYNONYMS = {"": "item", "unnamed: 0": "item", "c": "guessing", "g": "guessing"}
_WIDE = re.compile("slope|slope_(?!se$).+|intercept|difficulty|guessing")

Row = tuple[str | None, ...]
"""The labels of one row of the parameter table."""


def saved_calibration(document: dict) -> Calibration:
    """From a file that `saving.opened` holds open."""
    result = saving.restored(document, {kind.__name__.lower(): kind for kind in (Calibration, Fit, Posterior)})
    "".join([*result.facts(), *result.notices])  # a field of the wrong type fails here, as damage, and not later
    return result


def from_parameters(table: Any, model: str | dict[Any, str] = "2pl", *, order: Any = None) -> Calibration:
    """A calibration from a DataFrame, a dict of columns or a CSV file.

    The table is long, like `.parameters`, or has a row for each item or option with the columns `item`, `category`
    (unless it is binary), `slope` or `slope_<factor>`, `intercept` or `difficulty`, and `guessing`.

    An ordered item's lowest option has no row. It is the whole number below the next, or the label before it in
    `order`, which runs from lowest to highest.
    """
    return _from_records(_records(table), model, order)


def _from_records(records: list[dict[str, Any]], model: Any, order: Any) -> Calibration:
    items = tuple(dict.fromkeys(name for record in records if (name := text(record["item"])) not in ("", "NA")))
    if not items:
        raise DataError("table= has no items.")
    named = models_of(model, items)
    models = dict(zip(items, [named] * len(items) if isinstance(named, str) else named, strict=True))
    values = _values(records, models)
    return _calibration(_design(named, models, values, list(map(label, as_list(order)))), values)


def calibration_from(argument: str, given: Any, design: Design, order: Any) -> Calibration:
    """An argument that is a calibration, the path of a saved one, or a table, of which the design's items are read."""
    if isinstance(given, str | os.PathLike) and Path(given).suffix.lower() == ".json":
        with saving.opened(Path(given).expanduser()) as document:
            if document["kind"] in ("study", "batch"):
                raise DataError(f"{argument}=: {given} holds a study, and not a calibration.")
            return saved_calibration(document)
    if isinstance(given, Calibration):
        return given
    try:
        wanted = set(design.items)
        if not (records := [record for record in _records(given) if text(record["item"]) in wanted]):
            raise DataError(f"table= has none of the items {listing(design.items)}.")
        return _from_records(records, design.model_argument, order)
    except DataError as error:
        raise DataError(str(error).replace("table=", f"{argument}=")) from None


def _records(source: Any) -> list[dict[str, Any]]:
    """The table in long form."""
    if isinstance(source, str | os.PathLike):
        header, cells, _ = read_sheet(Path(source).expanduser())
        source = pd.DataFrame(cells, columns=header)
    try:
        frame = pd.DataFrame(source).rename(columns=_column_name)
    except TypeError, ValueError:
        raise DataError("table= must be a DataFrame, a dict of equally long columns, or a CSV file.") from None
    frame = frame.loc[:, ~(frame.columns.duplicated(keep="last") & (frame.columns == "item"))]  # row numbers
    if not frame.columns.is_unique:
        raise DataError(f"table= has more than one column named {listing(frame.columns[frame.columns.duplicated()])}.")
    if "item" not in frame:
        frame["item"] = frame.index
    records: list = frame.astype(object).where(frame.notna(), "").to_dict("records")
    if {"parameter", "estimate"} <= set(frame):
        return records
    wide = [name for name in map(str, frame) if _WIDE.fullmatch(name)]
    if not wide:
        raise DataError(
            "table= needs the columns 'parameter', 'item' and 'estimate', or 'item', 'slope' and 'intercept' (or "
            f"'difficulty'). It has {listing(frame.columns)}."
        )
    return [
        record | {"parameter": name.partition("_")[0], "factor": name.partition("_")[2], "estimate": record[name]}
        for record in records
        for name in wide
        if not (record[name] == "" and (name.startswith("slope_") or name == "guessing" or _sparse(record)))
    ]


def _sparse(record: dict[str, Any]) -> bool:
    """Whether it is an option's row, in which a slope that all options share may be left out."""
    return record.get("category", "") != ""


def _column_name(name: object) -> str:
    head, bar, factor = text(name).partition("_")
    return _SYNONYMS.get(text(name).lower(), head.lower() + bar + factor)


def _values(records: list[dict[str, Any]], models: dict[str, str]) -> dict[Row, float]:
    values: dict[Row, float] = {}
    spellings: dict[tuple[str, str], str] = {}
    for record in records:
        cells = {name: (label if name == "category" else text)(record.get(name, "")) for name in table.LABELS}
        cells["category"] = spellings.setdefault((cells["item"], identity(cells["category"])), cells["category"])
        family = FAMILIES.get(models.get(cells["item"], ""))
        repeats = bool(family and family.ordered and cells["parameter"] == "slope")  # once for each option, perhaps
        cells["category"] = "" if repeats else cells["category"]
        row = tuple(None if cell in ("", "NA") else cell for cell in cells.values())
        unwanted = bool(row[0] == "guessing" and family and not family.guesses)
        if unwanted and label(record["estimate"]) == "0":  # as mixed tables have it
            continue
        if unwanted or row[0] not in (_OF_SCALE if row[1] is None else _OF_ITEMS):
            raise DataError(f"table=: {table.row_name(row)} is not a parameter of this model.")
        earlier = values.get(row)
        try:
            values[row] = np.nan if identity(text(record["estimate"])) in BLANKS else float(record["estimate"])
        except TypeError, ValueError:
            raise DataError(
                f"table=: {table.row_name(row)} is {record['estimate']!r}, which is not a number."
            ) from None
        if earlier is not None and not (repeats and earlier == values[row]):
            raise DataError(f"table= gives {table.row_name(row)} twice.")
        if not np.isfinite(values[row]) and row[0] != "difficulty" and record.get("status") != "not estimable":
            raise DataError(f"table=: {table.row_name(row)} has no finite value. Give one, or remove the item.")
    factors = {row[3] for row in values if row[0] == "slope"}
    return {(*row[:3], None, row[4]): value for row, value in values.items()} if len(factors) == 1 else values


def _options(item: str, model: str, categories: set[str], order: list[str], estimated: bool) -> tuple[str, ...]:
    family = FAMILIES[model]
    if not (estimated or family.binary) and len(categories) < 2:
        return tuple(categories)
    if family.binary == bool(categories):
        raise DataError(
            f"table= has {'' if categories else 'no '}categories for {item!r}, which does not suit model={model!r}."
        )
    if not family.ordered:
        return ("0", "1") if family.binary else tuple(in_order(categories))
    places = {identity(name): place for place, name in enumerate(order)}
    if all(places.get(identity(name), 0) > 0 for name in categories):
        own = sorted(categories, key=lambda name: places[identity(name)])
        return (order[places[identity(own[0])] - 1], *own)
    if not all(is_number(name) and float(identity(name)).is_integer() for name in categories):
        raise DataError(
            f"table=: the options of {item!r} need order=, with every label from the lowest to the highest."
        )
    return (str(int(float(identity((own := in_order(categories))[0]))) - 1), *own)


def _covariates(terms: list[Any]) -> tuple[tuple[str, tuple[str, ...]], ...]:
    """The terms name every level but the baseline."""
    levels: dict[str, list[str]] = {}
    for name, equals, level in (str(term).partition("=") for term in terms):
        levels.setdefault(name, [""] * len(equals)).extend([level] * len(equals))
    return tuple((name, tuple(own)) for name, own in levels.items())


def _design(model: str | tuple[str, ...], models: dict[str, str], values: dict[Row, float], order: list[str]) -> Design:
    options: dict[Any, set] = {item: set() for item in models}
    for row in values:
        if row[1] is not None:
            options[row[1]].update(filter(None, [row[2]]))
    slopes = {(row[1], row[3]): None for row in values if row[0] == "slope"}
    factors = list(dict.fromkeys(factor for _, factor in slopes)) or [None]
    if len(factors) > MAX_FACTORS or max(map(len, options.values())) > MAX_OPTIONS:
        raise DataError(f"table= is over the limit of {MAX_FACTORS} factors, or of {MAX_OPTIONS} options on an item.")
    loads = np.array([[(item, factor) in slopes for factor in factors] for item in options])
    if len(factors) > 1 and None in factors:
        raise DataError("table=: with several factors, every slope must name its factor.")
    loads[~loads.any(axis=1), 0] = True  # so that the missing slope is reported by name
    estimated = {row[1] for row, value in values.items() if np.isfinite(value)}
    kinds, binary = {row[0] for row in values}, [FAMILIES[name].binary for name in models.values()]
    return Design(
        model,
        tuple(options),
        tuple(_options(item, models[item], own, order, item in estimated) for item, own in options.items()),
        tuple("1" * each for each in binary) if any(binary) else None,
        tuple(factor or "F1" for factor in factors),
        loads,
        correlated="correlation" in kinds,
        own_scale=bool(kinds & {"mean", "variance"}),
        groups=tuple(dict.fromkeys(row[4] for row in values if row[4] and row[1] is None)),
        covariates=_covariates(list(dict.fromkeys(row[2] for row in values if row[0] == "coefficient"))),
    )


def _calibration(design: Design, values: dict[Row, float]) -> Calibration:
    left, estimate = dict(values), []
    rasch = {"slope": 1.0} if design.layout.shared.all() and all(row[0] != "slope" for row in values) else {}
    for row in table.row_labels(design):
        name, item, _, factor, group = row
        difficulty, slope = (
            values.get((kind, item, None, None, None), rasch.get(kind)) for kind in ("difficulty", "slope")
        )
        implied = None if difficulty is None or slope is None or not np.isfinite(difficulty) else -slope * difficulty
        mirrored = (name, None, None, ":".join(reversed((factor or "").split(":"))), group)
        default = {"intercept": implied, "difficulty": np.nan, "mean": 0, "centre": 0, "variance": 1, **rasch}.get(
            name or ""
        )
        value = left.pop(row, left.pop(mirrored, None) if name == "correlation" else default)
        if value is None:
            raise DataError(f"table= has no {table.row_name(row)}.")
        estimate.append(value)
    if left:
        raise DataError(f"table=: {listing(map(table.row_name, left))} is not a parameter of this model.")

    reported, scale = table.unpacked(design, np.array(estimate))
    if not all(np.linalg.eigvalsh(each.correlations).min() > 0 and np.min(each.variance) > 0 for each in scale.groups):
        raise DataError("table=: the correlations must form a positive definite matrix, and variances be positive.")
    _check_items(design, reported)
    calibration = Calibration.given(design, reported, scale)
    with np.errstate(invalid="ignore"):
        broken = (
            ~np.isfinite(calibration.curves(np.zeros((len(design.factors), 1)))).all(axis=(1, 2))
            if design.layout.ordered.any()
            else []
        )
    if any(broken):
        raise DataError(
            f"table=: the intercepts of {listing(compress(design.items, broken))} must fall with each option."
        )
    return calibration


def _check_items(design: Design, reported: np.ndarray) -> None:
    layout = design.layout
    if layout.guessing is not None:
        outside = (layout.guessing & ((reported[..., -1] < 0) | (reported[..., -1] >= 1))).any(axis=1)
        if outside.any():
            raise DataError(
                f"table=: guessing must be from 0 to below 1. Check {listing(compress(design.items, outside))}."
            )
    for slopes, on in zip(reported[:, 0, :-1].T, design.loads.T, strict=True):
        if len(own := slopes[on & layout.shared & np.isfinite(slopes)]) and np.ptp(own) > 1e-6 * np.abs(own).max():
            raise DataError("table=: the slopes of '1pl' items must be equal. Give one value, or use model='2pl'.")
