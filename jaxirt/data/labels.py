"""When two cells mean the same thing, and how a label is written."""

import re
from collections.abc import Iterable
from functools import lru_cache

_NUMBER = re.compile(r"([+-]?)0*([0-9]+)(?:[.,]0+|\.|(\.[0-9]*?[1-9])0*)?")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_TRUTH = {"true": "1", "false": "0"}

BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "<na>", "null", ".", "#null!"})
"""The identities of cells that are missing without being declared."""


def text(value: object) -> str:
    """A name or ID as text, without surrounding space or the apostrophe that `spreadsheet_safe` adds."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    name = str(value).strip()
    return name[1:] if name[:1] == "'" and name[1:2] in _FORMULA_STARTS else name


def label(value: object) -> str:
    """An option as text, with each number written one way: 1.0 and 01 are 1."""
    name = text(value)
    number = _NUMBER.fullmatch(name)
    if number is None:
        return name
    digits = number[2] + (number[3] or "")
    return "-" + digits if number[1] == "-" and digits != "0" else digits


@lru_cache(maxsize=4096)
def identity(name: str) -> str:
    """Equal for two labels exactly when they are one option."""
    folded = label(name).casefold()
    return _TRUTH.get(folded, folded)


def is_number(name: str) -> bool:
    return _NUMBER.fullmatch(identity(name)) is not None


def in_order(names: Iterable[str]) -> list[str]:
    """Numbers by value, then words."""
    return sorted(names, key=lambda name: (0, float(identity(name))) if is_number(name) else (1, identity(name)))


def spreadsheet_safe(name: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return "'" + name if name.startswith(_FORMULA_STARTS) and not is_number(name) else name
