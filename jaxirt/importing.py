"""Calibrations that already exist: `load` for saved results, and `from_parameters` for a user's table."""

import os
import re
from pathlib import Path
from typing import Any

import numpy as np

from .data.delimited import read_sheet
from .data.labels import BLANKS, identity, in_order, label, text
from .design import MAX_FACTORS, MAX_OPTIONS, Design
from .errors import DataError, choice, listing
from .families import FAMILIES
from .results import saving, table
from .results.calibration import Calibration
from .results.fit import Fit
from .results.posterior import Posterior
from .studies import folder

_KNOWN = ("slope", "intercept", "difficulty", "correlation", "mean", "variance")
_SYNONYMS = {"": "item", "unnamed: 0": "item", "c": "guessing", "g": "guessing"}
_WIDE = re.compile("slope|slope_(?!se$).+|intercept|difficulty|guessing")

Row = tuple[str | None, ...]
"""The labels of one row of the parameter table."""


def load(path: str | os.PathLike) -> Any:
    """Open what `.save(path)` wrote, or the folder of a study."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"path={path!r} must be the path of a saved file.")
    if (path := Path(path).expanduser()).is_dir() or (
        path.name == folder.HEAD and (path.parent / folder.BATCHES).is_dir()
    ):
        return folder.opened(path if path.is_dir() else path.parent)
    kinds = {kind.__name__.lower(): kind for kind in (Calibration, Fit, Posterior)}
    with saving.opened(path) as document:
        if document["kind"] == "batch":
            raise DataError(f"{path} is one batch of a study. Open the study's folder.")
        result = folder.from_document(document) if document["kind"] == "study" else saving.restored(document, kinds)
        if isinstance(result, Calibration):  # a field of the wrong type fails here, as damage, and not later
            "".join([*result.facts(), *result.notices])
        return result


def from_parameters(table: Any, model: str = "2pl") -> Calibration:
    """A calibration from a DataFrame, a dict of columns or a CSV file.

    The table is long, like `.parameters`, or has a row for each item or option with the columns `item`, `category`
    (nominal model), `slope` or `slope_<factor>`, and `intercept` or `difficulty`.
    """
    name = choice("model", model, FAMILIES)
    values = _values(_records(table))
    design = _design(name, values)
    return _calibration(design, values)


def _records(source: Any) -> list[dict[str, Any]]:
    """The table in long form."""
    import pandas as pd

    if isinstance(source, str | os.PathLike):
        header, cells, _ = read_sheet(Path(source).expanduser())
        source = pd.DataFrame(cells, columns=header)
    try:
        frame = pd.DataFrame(source).rename(columns=_column_name)
    except (TypeError, ValueError):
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
        if not (name.startswith("slope_") and record[name] == "")
    ]


def _column_name(name: object) -> str:
    head, bar, factor = text(name).partition("_")
    return _SYNONYMS.get(text(name).lower(), head.lower() + bar + factor)


def _values(records: list[dict[str, Any]]) -> dict[Row, float]:
    values: dict[Row, float] = {}
    spellings: dict[tuple[str, str], str] = {}
    for record in records:
        cells = {name: (label if name == "category" else text)(record.get(name, "")) for name in table.LABELS}
        cells["category"] = spellings.setdefault((cells["item"], identity(cells["category"])), cells["category"])
        row = tuple(None if cell in ("", "NA") else cell for cell in cells.values())
        if row[0] not in _KNOWN or row[4] is not None or (row[1] is None) != (row[0] in _KNOWN[3:]):
            raise DataError(f"table=: {table.row_name(row)} is not a parameter of this model.")
        if row in values:
            raise DataError(f"table= gives {table.row_name(row)} twice.")
        try:
            values[row] = np.nan if identity(text(record["estimate"])) in BLANKS else float(record["estimate"])
        except (TypeError, ValueError):
            raise DataError(
                f"table=: {table.row_name(row)} is {record['estimate']!r}, which is not a number."
            ) from None
        if not np.isfinite(values[row]) and row[0] != "difficulty" and record.get("status") != "not estimable":
            raise DataError(f"table=: {table.row_name(row)} has no finite value. Give one, or remove the item.")
    factors = {row[3] for row in values if row[0] == "slope"}
    return {(*row[:3], None, None): value for row, value in values.items()} if len(factors) == 1 else values


def _design(model: str, values: dict[Row, float]) -> Design:
    binary = FAMILIES[model].binary
    options: dict[Any, set] = {}
    for row in values:
        if row[1] is not None:
            options.setdefault(row[1], set()).update(filter(None, [row[2]]))
    if not options:
        raise DataError("table= has no items.")
    if binary == any(options.values()):
        raise DataError(
            f"table= has {'categories' if binary else 'no categories'}, which does not suit model={model!r}."
        )
    slopes = {(row[1], row[3]): None for row in values if row[0] == "slope"}
    factors = list(dict.fromkeys(factor for _, factor in slopes)) or [None]
    if len(factors) > MAX_FACTORS or max(map(len, options.values())) > MAX_OPTIONS:
        raise DataError(f"table= is over the limit of {MAX_FACTORS} factors, or of {MAX_OPTIONS} options on an item.")
    loads = np.array([[(item, factor) in slopes for factor in factors] for item in options])
    if len(factors) > 1 and None in factors:
        raise DataError("table=: with several factors, every slope must name its factor.")
    loads[~loads.any(axis=1), 0] = True  # so that the missing slope is reported by name
    kinds = {row[0] for row in values}
    return Design(
        model,
        tuple(options),
        tuple(("0", "1") if binary else tuple(in_order(own)) for own in options.values()),
        ("1",) * len(options) if binary else None,
        tuple(factor or "F1" for factor in factors),
        loads,
        correlated="correlation" in kinds,
        own_scale=bool(kinds & {"mean", "variance"}),
    )


def _calibration(design: Design, values: dict[Row, float]) -> Calibration:
    left, estimate = dict(values), []
    for row in table.row_labels(design):
        name, item, _, factor, _ = row
        difficulty, slope = (values.get((kind, item, None, None, None)) for kind in ("difficulty", "slope"))
        implied = None if difficulty is None or slope is None or not np.isfinite(difficulty) else -slope * difficulty
        mirrored = (name, None, None, ":".join(reversed((factor or "").split(":"))), None)
        default = {"intercept": implied, "difficulty": np.nan, "mean": 0, "variance": 1}.get(name or "")
        value = left.pop(row, left.pop(mirrored, None) if name == "correlation" else default)
        if value is None:
            raise DataError(f"table= has no {table.row_name(row)}.")
        estimate.append(value)
    if left:
        raise DataError(f"table=: {listing(map(table.row_name, left))} is not a parameter of this model.")

    reported, scale = table.unpacked(design, np.array(estimate))
    if not (np.linalg.eigvalsh(scale.correlations).min() > 0 and np.all(np.asarray(scale.variance) > 0)):
        raise DataError("table=: the correlations must form a positive definite matrix, and variances be positive.")
    return Calibration.given(design, reported, scale)
