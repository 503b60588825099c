"""Delimited text files, as people and their programs save them."""

import csv
import io
from array import array
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice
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
        return path.read_text(encoding="utf-8-sig").rstrip("\x1a")  # the end-of-file mark of DOS scanners
    except OSError as error:
        raise DataError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise DataError(f"{path} {_NOT_UTF8}") from None


def read_sheet(path: Path, keep_spaces: bool = False) -> Sheet:
    """The table in a file, less empty lines. `keep_spaces` keeps those that begin a cell."""
    return under_header(path, _rows(path, keep_spaces))


def under_header(path: Path, rows: Iterator[tuple[int, list[str]]]) -> Sheet:
    """The table in these numbered rows, less any title above its header."""
    preview = list(islice(rows, _PREVIEW))
    filled = [sum(bool(cell.strip()) for cell in row) for _, row in preview]
    if not any(filled):
        raise DataError(f"{path} is empty.")
    top = next(index for index, count in enumerate(filled) if 2 * count > max(filled))
    header, (flat, widths, lines) = preview[top][1], _flattened(chain(preview[top + 1 :], rows))
    if not len(lines):
        raise DataError(f"{path} has a header but no rows.")
    if header[-1].strip() and (widths == len(header) + 1).all() and _mostly_filled(flat[widths.cumsum() - 1]):
        header = ["", *header]  # R's write.table gives its row names no cell in the header
    cells = _aligned(path, header, flat, widths, lines)
    suspects = np.flatnonzero(cells[:, 0] == header[0])
    if (repeats := suspects[(cells[suspects] == np.array(header, object)).all(axis=1)]).size:
        raise DataError(f"{path}, line {lines[repeats[0]]} repeats the header. Remove it, or add a row of item names.")
    while not (header[-1].strip() or "".join(cells[:, -1]).strip()):
        header, cells = header[:-1], cells[:, :-1]
    return Sheet(header, cells, lines)


def _flattened(rows: Iterator[tuple[int, list[str]]]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """All cells, and each row's width and line. Equal cells share one string and no row is kept, to spare memory."""
    cells: list[str] = []
    shared: dict[str, str] = {}
    widths, lines = array("i"), array("i")
    for line, row in rows:
        cells += map(shared.setdefault, row, row, strict=True)
        widths.append(len(row))
        lines.append(line)
    return np.fromiter(cells, object, len(cells)), np.asarray(widths), np.asarray(lines)


def _aligned(path: Path, header: list[str], flat: np.ndarray, widths: np.ndarray, lines: np.ndarray) -> np.ndarray:
    """(rows, columns). A row may differ from the header only by empty cells at its end."""
    width, named = len(header), max(index for index, name in enumerate(header) if name.strip()) + 1
    if (widths == width).all():
        return flat.reshape(-1, width)
    cells = np.full((len(lines), width), "", object)
    for index, (end, count) in enumerate(zip(widths.cumsum().tolist(), widths.tolist(), strict=True)):
        row = flat[end - count : end]
        if count != width and "".join(row if count < named else row[width:]).strip():
            raise DataError(
                f"{path}, line {lines[index]}: {count} cells, but the header names {named} columns. "
                "Give every row one cell for each column."
            )
        cells[index, :count] = row[:width]
    return cells


def _mostly_filled(last: np.ndarray) -> bool:
    """Whether the last column holds data, and is not the work of a trailing separator."""
    return 2 * sum(bool(cell.strip()) for cell in last) > len(last)


def _rows(path: Path, keep_spaces: bool) -> Iterator[tuple[int, list[str]]]:
    content = read_text(path)
    if "\0" in content:
        raise DataError(f"{path} {_NOT_UTF8}")
    preview = [line for line in content.split("\n", _PREVIEW)[:_PREVIEW] if line.strip()]

    def agreement(separator: str) -> int:
        """How many lines it splits into the same number of cells."""
        widths = Counter(len(next(csv.reader([line], delimiter=separator, skipinitialspace=True))) for line in preview)
        return max((count for width, count in widths.items() if width > 1 + (separator == " ")), default=0)

    line = 0
    try:
        separator = max("\t;|,", key=agreement)
        if 2 * agreement(separator) <= len(preview):  # spaces, or a single column
            separator = " " if 2 * agreement(" ") > len(preview) else separator
        skip = separator == " " or not keep_spaces
        file = io.TextIOWrapper(io.BytesIO(content.encode()), "utf-8")  # a quarter of the size of a StringIO
        reader = csv.reader(file, delimiter=separator, skipinitialspace=skip, strict=True)
        for row in reader:
            if len(row) > 1 or "".join(row).strip():
                line = reader.line_num
                yield line, row
    except csv.Error as error:
        raise DataError(f"{path}, after line {line}: {error}. Look for a quote that is never closed.") from None
