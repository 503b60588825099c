"""`read_study`: the arguments of `replicate`, from a TOML file."""

import inspect
import os
import tomllib
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any

from . import options
from .data.delimited import read_text
from .errors import DataError, listing, whole_number
from .replicating import replicate
from .studies.random_items import random_items

_NOT_IN_A_FILE = ("executor", "progress", "shard")


def read_study(path: str | os.PathLike) -> dict[str, Any]:
    """The arguments for `replicate(**arguments)`. Paths in the file start from its own folder."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"path={path!r} must be the path of a TOML file.")
    path = Path(path).expanduser()
    content = read_text(path)
    try:
        given = tomllib.loads(content)
        _check_keys(given, [name for name in inspect.signature(replicate).parameters if name not in _NOT_IN_A_FILE])
        if "truth" not in given:
            raise DataError("there is no truth. Give a file, as in truth = 'fit.json', or a [truth] table.")
        readers: dict[str, Callable[[Any], Any]] = {
            "truth": lambda value: _truth(value, path.parent),
            "priors": lambda value: _each(value, lambda text: options.priors(_text("priors", text))),
            "abilities": lambda value: options.abilities(_beside(path.parent, "abilities", value)),
            "out": lambda value: _beside(path.parent, "out", value),
        }
        return {name: readers[name](value) if name in readers else value for name, value in given.items()}
    except (tomllib.TOMLDecodeError, DataError) as error:
        raise DataError(f"{path}: {error}") from None


def _check_keys(given: dict[str, Any], allowed: Collection[str], where: str = "") -> None:
    if unknown := [name for name in given if name not in allowed]:
        hint = " Keys of the whole study go above the first [table]." if where else ""
        raise DataError(f"{listing(unknown)} is not a key{where}; choose from {listing(allowed, 30)}.{hint}")


def _text(key: str, value: object) -> str:
    if not isinstance(value, str):
        raise DataError(f"{key} must be text in quotes, not {value!r}.")
    return value


def _beside(folder: Path, key: str, value: object) -> Path:
    return folder / Path(_text(key, value)).expanduser()


def _each(value: Any, read: Callable[[Any], Any]) -> Any:
    if isinstance(value, dict):
        return {label: read(level) for label, level in value.items()}
    return list(map(read, value)) if isinstance(value, list) else read(value)


def _truth(value: Any, folder: Path) -> Any:
    """A table of tables names several."""
    if isinstance(value, dict) and not (value and all(isinstance(each, dict) for each in value.values())):
        return _one_truth(value, folder)
    return _each(value, lambda level: _one_truth(level, folder))


def _one_truth(value: Any, folder: Path) -> Any:
    given: dict[str, Any] = dict(value) if isinstance(value, dict) else {"file": _text("truth", value)}
    if "file" in given:
        _check_keys(given, ["file", "model"], " of a truth that has a file")
        return options.calibration(_beside(folder, "file", given["file"]), (str(given.get("model", "2pl")),), ())
    _check_keys(given, ["file", *inspect.signature(random_items).parameters, "redraw", "items_seed"], " of [truth]")
    if given.get("redraw") and "items_seed" in given:
        raise DataError("items_seed has no use with redraw = true, where the study's seed draws the items.")
    redraw, seed = given.pop("redraw", False), whole_number("items_seed", given.pop("items_seed", 0), 0)
    if "n_items" not in given or not isinstance(redraw, bool):
        raise DataError("[truth] needs a file or n_items, and its redraw must be true or false.")
    items = random_items(**given)
    return items if redraw else items(seed)
