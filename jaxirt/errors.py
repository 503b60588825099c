"""The error for input that cannot be used, the warning for results that need a look, and help with their messages."""

import warnings
from collections.abc import Collection, Iterable
from importlib import import_module
from numbers import Integral
from typing import Any


class DataError(ValueError):
    """Input that cannot be used. The message names the row, column or argument, and the way out."""


class Notice(UserWarning):
    """Something about a result that its user should know."""


def announce(notices: Iterable[str]) -> None:
    """Warn at the line that called the public function."""
    for notice in notices:
        warnings.warn(notice, Notice, stacklevel=3)


def extra(module: str, name: str) -> Any:
    """Import a module that only the extra of this name installs."""
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(f"This needs {error.name}. Install jaxirt with its '{name}' extra.") from None


def listing(names: Iterable[object], most: int = 8) -> str:
    """Quote the first few names, and count the rest."""
    quoted = [repr(str(name)) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def choice(argument: str, value: object, allowed: Collection[str]) -> str:
    """`value` in lower case, if it is one of those allowed."""
    if not isinstance(value, str) or value.lower() not in allowed:
        raise DataError(f"{argument}={value!r} is not available; choose from {listing(allowed)}.")
    return value.lower()


def whole_number(argument: str, value: object, least: int, most: int = 2**31 - 1) -> int:
    """`value`, if it is an integer in range."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise DataError(f"{argument}={value!r} must be a whole number from {least:,} to {most:,}.")
    return int(value)
