"""Response strings: one character for each item, as scanners write them. The key tells how many items there are."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
lazy import pandas as pd

from ..errors import DataError
from .delimited import Sheet, read_text
from .labels import BLANKS, as_list

_EXTENSIONS = (".dat", ".txt", ".prn", ".fwf", "")
_WORDS = ("true", "false", "yes", "no", "right", "wrong", "correct", "incorrect", "pass", "fail")


def key_string(key: object) -> str | None:
    """The key, if it can be one character for each item. Words, such as yes or Paris, are one label."""
    given = [] if isinstance(key, Mapping) or hasattr(key, "iloc") else as_list(key)
    if len(given) != 1 or not isinstance(only := given[0], str):
        return None
    only = only.strip()
    plain = len(only) > 1 and only.isalnum() and only in (only.upper(), only.lower())
    return only if plain and only.lower() not in _WORDS else None


def item_names(n_items: int) -> list[str]:
    return [f"Item.{number + 1}" for number in range(n_items)]


def characters(strings: list[str], n_items: int) -> np.ndarray:
    """(persons, items), where a string that ends early leaves empty cells."""
    return np.array(strings, f"U{n_items}").view("U1").reshape(len(strings), n_items)


def read_fixed_width(path: Path, key: str, id: str | None) -> Sheet | None:
    """Lines of an optional ID and then the responses; None for a delimited file."""
    if path.suffix.lower() not in _EXTENSIONS:
        return None
    content = read_text(path)
    numbered = {number: line for number, line in enumerate(content.split("\n"), 1) if line.strip() or line[1:]}
    lines = list(numbered.values())
    words = [line.split() for line in lines if line.strip()]
    # In a table separated by spaces, the key is a whole cell, or else each cell is one character.
    spaced = any(key in row[1:-1] for row in words) or (words[1:] and all(len(row[-1]) == 1 for row in words[1:]))
    if not words or spaced or any(separator in content for separator in ",;|\t\0"):
        return None
    n_items, widest = len(key), max(map(len, lines))
    if widest < n_items:
        raise DataError(f"{path}: key= has {n_items} characters, but the longest line has {widest}.")
    start = max(max(len(line.rstrip()) for line in lines) - n_items, 0)
    ids, strings = [line[:start] for line in lines], [line[start:] for line in lines]
    unique = set(strings[0].casefold()) - set("".join([key, " .", *strings[1:]]).casefold())
    if len(lines) > 1 and len(unique) > 1 and 2 * len(unique) >= len(set(strings[0].strip())):
        if len(words[0]) > 2 and len(set(map(len, words))) == 1:
            return None
        raise DataError(f"{path}, line {min(numbered)} looks like a header. Response strings have none; remove it.")
    cells = characters(strings, n_items)
    if not "".join(ids).strip():
        return Sheet(item_names(n_items), cells, np.array(list(numbered)))
    # A key of the wrong length would move the boundary, so it must fall at a gap or be vouched for.
    gap = not any(name[start - 1 :].strip() for name in ids)
    joined = id is not None and all(len(name.split()) < 2 for name in ids)
    if not (gap or joined) or not "".join(cells[:, 0]).strip():
        raise DataError(
            f"{path}: key= has {n_items} characters, which puts the first item at position {start + 1}, but the "
            "responses do not begin there after a space. Check the key's length, and that the lines are aligned. "
            "If the ID runs straight into the responses, give it a name with id=."
        )
    longest = [number for number, line in numbered.items() if len(line) >= start + n_items]
    if not gap and 2 * len(longest) < len(lines):  # one stray character would shift everyone's answers
        raise DataError(
            f"{path}, line {longest[0]} is longer than most, so it is unclear where the IDs end. "
            "Correct it, or fill the shorter lines with spaces or '.'."
        )
    table = np.column_stack([np.array(ids, object), cells])
    return Sheet([id or "", *item_names(n_items)], table, np.array(list(numbered)))


def holds_strings(column: np.ndarray, key: str) -> bool:
    """Whether a lone column holds response strings, and not the answers to one item."""
    cells = [str(cell) for cell in column if str(cell).strip().casefold() not in {*BLANKS, "none"}]
    if key.casefold() in {cell.strip().casefold() for cell in cells}:  # a perfect score, or one item's right answer
        full = sum(len(key) in (len(cell), len(cell.strip())) for cell in cells)
        return 2 * full >= len(cells) or len(set(cells)) > 8
    return any(len(cell.strip()) > 1 for cell in cells)


def split_column(column: np.ndarray, name: str, key: str, source: str, place: Callable[[int], str]) -> np.ndarray:
    """The characters of a column. Programs trim either end of a cell, so a short one cannot be aligned."""
    strings = []
    for row, (cell, absent) in enumerate(zip(column, pd.isna(column), strict=True)):
        if not absent and not isinstance(cell, str):
            raise DataError(f"{source}, {place(row)}: {cell} is not text. Read it as text, to keep leading zeros.")
        string = "" if absent else cell if len(cell) == len(key) else cell.strip()
        if len(string) != len(key) and string.casefold() not in BLANKS:
            raise DataError(
                f"{source}, {place(row)}: {cell!r} has {len(cell)} characters, but key= has {len(key)}. "
                "Each item needs one, with a space or '.' for no answer."
            )
        strings.append(string if len(string) == len(key) else "")
    if len(name) == len(key) and set(name) <= set("".join([key, *strings])):
        raise DataError(f"{source}: the column name {name!r} looks like a response string. Add a header above it.")
    return characters(strings, len(key))
