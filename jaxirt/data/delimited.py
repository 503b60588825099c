"""Delimited text files, as people and their programs save them."""

import csv
import io
from collections import Counter
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..errors import DataError

_PREVIEW = 50  # rows in which to look for the separator and the header
_NOT_UTF8 = "is not UTF-8 text. Save it as 'CSV UTF-8' or .xlsx, or give it the extension of its format."


class Sheet(NamedTuple):
    header: list[str]
    cells: np.ndarray  # (rows, columns) of text
    lines: np.ndarray  # (rows,) line numbers


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise DataError(f"{path} {_NOT_UTF8}") from None


def read_sheet(path: Path, keep_spaces: bool = False) -> Sheet:
    """The table in a file, less empty lines. `keep_spaces` keeps those that begin a cell."""
    return under_header(path, *_rows(path, keep_spaces))


def under_header(path: Path, rows: list[list[str]], lines: list[int]) -> Sheet:
    """The table in these rows, less any title above its header."""
    filled = [sum(bool(cell.strip()) for cell in row) for row in rows[:_PREVIEW]]
    if not any(filled):
        raise DataError(f"{path} is empty.")
    top = next(index for index, count in enumerate(filled) if 2 * count > max(filled))
    header, rows, lines = rows[top], rows[top + 1 :], lines[top + 1 :]
    if not rows:
        raise DataError(f"{path} has a header but no rows.")
    if header[-1].strip() and all(len(row) == len(header) + 1 for row in rows) and _mostly_filled(rows):
        header = ["", *header]  # R's write.table gives its row names no cell in the header
    width, named = len(header), max(index for index, name in enumerate(header) if name.strip()) + 1
    for index, row in enumerate(rows):
        if len(row) != width:
            if "".join(row if len(row) < named else row[width:]).strip():
                raise DataError(
                    f"{path}, line {lines[index]}: {len(row)} cells, but the header names {named} columns. "
                    "Give every row one cell for each column."
                )
            rows[index] = row = (row + [""] * width)[:width]
        if row == header:
            raise DataError(f"{path}, line {lines[index]} repeats the header. Remove it, or add a row of item names.")
    cells = np.array(rows, object)
    while not (header[-1] + "".join(cells[:, -1])).strip():
        header, cells = header[:-1], cells[:, :-1]
    return Sheet(header, cells, np.array(lines))


def _mostly_filled(rows: list[list[str]]) -> bool:
    """Whether the last column holds data, and is not the work of a trailing separator."""
    return 2 * sum(bool(row[-1].strip()) for row in rows) > len(rows)


def _rows(path: Path, keep_spaces: bool) -> tuple[list[list[str]], list[int]]:
    content = read_text(path)
    if "\0" in content:
        raise DataError(f"{path} {_NOT_UTF8}")
    preview = [line for line in content.split("\n", _PREVIEW)[:_PREVIEW] if line.strip()]

    def agreement(separator: str) -> int:
        """How many lines it splits into the same number of cells."""
        widths = Counter(len(next(csv.reader([line], delimiter=separator, skipinitialspace=True))) for line in preview)
        return max((count for width, count in widths.items() if width > 1 + (separator == " ")), default=0)

    rows, lines = [], [0]
    try:
        separator = max("\t;|,", key=agreement)
        if 2 * agreement(separator) <= len(preview):  # spaces, or a single column
            separator = " " if 2 * agreement(" ") > len(preview) else separator
        skip = separator == " " or not keep_spaces
        reader = csv.reader(io.StringIO(content), delimiter=separator, skipinitialspace=skip, strict=True)
        for row in reader:
            if len(row) > 1 or "".join(row).strip():
                rows.append(row)
                lines.append(reader.line_num)
    except csv.Error as error:
        raise DataError(f"{path}, after line {lines[-1]}: {error}. Look for a quote that is never closed.") from None
    return rows, lines[1:]
