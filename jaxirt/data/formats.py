"""The files of other programs, told apart by their extension: Excel, SPSS, Stata, Parquet and py-irt."""

import json
import re
import warnings
from array import array
from collections.abc import Callable, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from ..errors import DataError, extra, listing
from .delimited import Sheet, under_header
from .labels import text

LONG = ("id", "item", "resp")
"""The columns of a long table in the Item Response Warehouse."""
EXCEL = (".xlsx", ".xlsm")

type Frame = pd.DataFrame  # so that defining `Columns` does not load pandas


class Columns(NamedTuple):
    frame: Frame
    lines: np.ndarray | None = None  # (rows,) line numbers
    indexed: bool = False  # whether the first column is a stored index
    value_labels: Callable[[str], Mapping] | None = None  # what a column's codes stand for


def read_format(path: Path, sheet: object = None) -> Sheet | Columns:
    """The table in a file whose extension is one of `FORMATS`."""
    kind, reader = FORMATS[path.suffix.lower()]
    try:
        path.open("rb").close()
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None
    try:
        return reader(path) if sheet is None else _excel(path, sheet)
    except DataError, ImportError:
        raise
    except Exception as error:  # on a damaged file, these libraries raise whatever their parser ran into
        raise DataError(
            f"{path} cannot be read as {kind} ({str(error) or type(error).__name__}). "
            "It is damaged, or its extension is not that of its format."
        ) from None


def _excel(path: Path, sheet: object = None) -> Sheet:
    sheets = _sheets(path, sheet, computed=False)
    if len(sheets) > 1:
        raise DataError(f"{path} has several sheets: {listing(sheets)}. Choose one with sheet=.")
    if not sheets:
        raise DataError(f"{path} is empty." if sheet is None else f"{path}: sheet={sheet!r} is empty.")
    ((name, cells),) = sheets.items()
    if formulas := [(r, c) for r, row in enumerate(cells) for c, cell in enumerate(row) if cell.data_type == "f"]:
        written, cells = cells, _sheets(path, name, computed=True)[name]
        for r, c in formulas:
            if cells[r][c].value is None and cells[r][c].data_type == "n":  # a result of "" has the type "str"
                raise DataError(
                    f"{path}, cell {written[r][c].coordinate}: the formula has no stored result. "
                    "Open the file in a spreadsheet and save it."
                )
    rows = [[_shown(cell) for cell in row] for row in cells]
    while rows and not "".join(rows[-1]).strip():
        rows.pop()
    top = next((index for index, row in enumerate(rows) if "".join(row).strip()), 0)
    width = max((index + 1 for row in rows for index, cell in enumerate(row) if cell), default=0)
    left = next((index for index in range(width) if any("".join(row[index : index + 1]) for row in rows)), 0)
    rows = [(row + [""] * width)[left:width] for row in rows[top:]]
    return under_header(path, enumerate(rows, top + 1))


def _sheets(path: Path, wanted: object, computed: bool) -> dict[str, list[tuple]]:
    """The cells of the candidate sheets that hold any. Unlike calamine, openpyxl tells their formats and formulas."""
    openpyxl, sheets = extra("openpyxl", "files"), {}
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles and extensions that it would lose on saving
        with closing(openpyxl.load_workbook(file, read_only=True, data_only=computed)) as book:
            for sheet in _candidates(path, book.worksheets, wanted):
                sheet.reset_dimensions()  # some programs declare too few rows
                cells = list(sheet.rows)
                if computed or any(cell.value is not None for row in cells for cell in row):
                    sheets[sheet.title] = cells
    return sheets


def _candidates(path: Path, sheets: list, wanted: object) -> list:
    """The sheet of this name or number, or else all that are visible. Numbers count the tabs that the user sees."""
    visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
    if wanted is None:
        return visible
    named = [sheet for sheet in sheets if text(sheet.title).casefold() == text(wanted).casefold()]
    numbered = [sheet for number, sheet in enumerate(visible, 1) if str(number) == text(wanted)]
    if not named + numbered:
        titles = listing(sheet.title for sheet in visible)
        raise DataError(f"sheet={wanted!r}: {path} has only {titles}. Give a name, or a number from 1.")
    return (named + numbered if isinstance(wanted, str) else numbered + named)[:1]


def _shown(cell: Any) -> str:
    """A cell as text. The number 7 in the format 000 is 007."""
    value = cell.value
    if value is None:
        return ""
    if cell.data_type != "n" or abs(value) >= 1e15:  # Excel keeps 15 digits; more must not pass for exact
        return str(value)
    return text(value).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)


def _spss(path: Path) -> Columns:
    # Codes, not value labels, which may differ between items. With user_missing=False, declared codes become NaN.
    frame, about = extra("pyreadstat", "files").read_sav(path, apply_value_formats=False, user_missing=False)
    return Columns(frame, value_labels=lambda name: about.variable_value_labels.get(name, {}))


def _stata(path: Path) -> Columns:
    frame = pd.read_stata(path, convert_categoricals=False, convert_missing=False, convert_dates=False)

    def value_labels(name: str) -> Mapping:
        try:
            labelled = pd.read_stata(path, columns=[name], convert_dates=False)[name]
        except ValueError:  # two codes have one label
            return {}
        return {code: shown for code, shown in zip(frame[name], labelled, strict=True) if isinstance(shown, str)}

    return Columns(frame, value_labels=value_labels)


def _parquet(path: Path) -> Columns:
    table = extra("pyarrow.parquet", "files").read_table(path)
    table.validate(full=True)  # or damaged text would fail only when it is used
    frame = table.to_pandas()
    if frame.index.names == [None] and frame.index.dtype.kind in "iu":  # row numbers, left by filtering or joining
        return Columns(frame)
    names = ["" if name is None else name for name in frame.index.names]
    if len(names) == 1 and names[0] in frame.columns:  # set_index(drop=False)
        frame = frame.drop(columns=names)
    return Columns(frame.rename_axis(names).reset_index(allow_duplicates=True), indexed=len(names) == 1)


def _json_lines(path: Path) -> Columns:
    """py-irt's line for each subject, as a long table of categories: a few bytes for each answer given."""
    persons: dict[str, int] = {}  # the line of each
    items: dict[str, int] = {}
    labels: dict[str, int] = {}
    counts, item_codes, label_codes = [], array("i"), array("i")
    with path.open(encoding="utf-8-sig") as file:
        for number, line in enumerate(file, 1):
            if not line.strip():
                continue
            person, answers = _subject(line, f"{path}, line {number}")
            if persons.setdefault(person, number) != number:
                raise DataError(f"{path}: the ID {person!r} is on lines {persons[person]} and {number}. Merge them.")
            # A person with no answers keeps their place, with a missing answer to the first item.
            item_codes.extend([items.setdefault(item, len(items)) for item, _ in answers] or [0])
            given = ["" if answer is None else str(answer) for _, answer in answers] or [""]
            label_codes.extend([labels.setdefault(answer, len(labels)) for answer in given])
            counts.append(len(given))
    if not items:
        raise DataError(f"{path} holds no responses.")
    codes = np.repeat(np.arange(len(persons), dtype=np.int32), counts), np.asarray(item_codes), np.asarray(label_codes)
    columns = {
        name: pd.Categorical.from_codes(column, pd.Index(list(values)))  # type: ignore[arg-type]
        for name, column, values in zip(LONG, codes, (persons, items, labels), strict=True)
    }
    return Columns(pd.DataFrame(columns), np.repeat(np.array(list(persons.values()), np.int32), counts))


def _subject(line: str, place: str) -> tuple[str, tuple[tuple[str, object], ...]]:
    try:
        record = json.loads(line, object_pairs_hook=tuple)  # a dict would hide a second answer to an item
    except json.JSONDecodeError as error:
        raise DataError(f"{place} is not JSON: {error.msg} at character {error.pos + 1}.") from None
    fields = dict(record) if isinstance(record, tuple) else {}
    person, answers = fields.get("subject_id"), fields.get("responses")
    if not isinstance(person, str | int | float) or not isinstance(answers, tuple) or len(fields) < len(record):
        raise DataError(f'{place} must be like {{"subject_id": "a", "responses": {{"q1": 1, "q2": 0}}}}.')
    if nested := [item for item, answer in answers if isinstance(answer, list | tuple)]:
        raise DataError(f"{place}: the response to {listing(nested)} must be one number or label.")
    return text(person), answers


FORMATS: dict[str, tuple[str, Callable[[Path], Sheet | Columns]]] = {
    **dict.fromkeys(EXCEL, ("an Excel workbook", _excel)),
    **dict.fromkeys([".sav", ".zsav"], ("an SPSS file", _spss)),
    ".dta": ("a Stata file", _stata),
    **dict.fromkeys([".parquet", ".pq"], ("a Parquet file", _parquet)),
    **dict.fromkeys([".jsonl", ".jsonlines", ".ndjson"], ("JSON Lines in UTF-8", _json_lines)),
}
