"""When two cells mean the same thing, and how a label is written."""

import re
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from unicodedata import normalize

_NUMBER = re.compile(r"[+-]?[0-9]+(\.[0-9]*|,0+)?([eE][+-][0-9]{1,2})?")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_TRUTH = {"true": "1", "false": "0"}

BLANKS = frozenset({"", "na", "n/a", "#n/a", "nan", "<na>", "null", ".", "#null!"})
"""The identities of cells that are missing without being declared."""


def as_list(value: object) -> list:
    """An argument that may be one thing, several or None."""
    if value is None:
        return []
    return list(value) if isinstance(value, Iterable) and not isinstance(value, str) else [value]


def text(value: object) -> str:
    """A name or ID as text, without surrounding space or the apostrophe that `spreadsheet_safe` adds."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    name = str(value).strip()
    return name[1:] if name[:1] == "'" and name[1:2] in _FORMULA_STARTS else name


def label(value: object) -> str:
    """An option as text, with each number written one way: 1.0, 01 and 1e+00 are 1."""
    name = text(value)
    if not _NUMBER.fullmatch(name):
        return name
    whole, _, fraction = f"{Decimal(name.replace(',', '.')):zf}".partition(".")
    return f"{whole}.{fraction.rstrip('0')}".rstrip(".")


@lru_cache(maxsize=4096)
def identity(name: str) -> str:
    """Equal for two labels exactly when they are one option."""
    folded = normalize("NFC", label(name).casefold())  # an accent may be stored apart from its letter
    return _TRUTH.get(folded, folded)


def is_number(name: str) -> bool:
    return _NUMBER.fullmatch(identity(name)) is not None


def in_order(names: Iterable[str]) -> list[str]:
    """Numbers by value, then words."""
    return sorted(names, key=lambda name: (0, float(identity(name))) if is_number(name) else (1, identity(name)))


def spreadsheet_safe(name: str) -> str:
    """Text that a spreadsheet will not run as a formula."""
    return "'" + name if name.startswith(_FORMULA_STARTS) and not is_number(name) else name
