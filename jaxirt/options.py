"""The text of command-line options, as the values that the Python functions take."""

import csv
import json
import os
import re
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import jaxirt

from .errors import DataError, extra, listing

_ARGUMENTS = (
    "items|id|missing|key|long|model|factors|method|priors|abilities|sampler|covariance|chains|draws|warmup|thin|ess"
    "|seed|n_persons|n_items|replications|distribution|known|sampling|shard|batch_size|out"
)
_TABLES = (".csv", ".tsv", ".txt")
_PRIOR = re.compile(r"[\s,;]*(\w+)\s*=\s*(Normal|LogNormal|HalfNormal|PooledNormal|LKJ)\(([^()]*)\)\s*")


def as_flags(message: str) -> str:
    """Add the command-line spelling of the arguments that a message names."""
    named = re.findall(rf"(?<![\w'(])({_ARGUMENTS})=", message)
    return (
        f"{message} (As options: {', '.join('--' + name.replace('_', '-') for name in dict.fromkeys(named))}.)"
        if named
        else message
    )


def names(*lists: str) -> list[str]:
    """The entries of comma-separated lists. One that holds a comma goes in double quotes."""
    return [name.strip() for row in csv.reader("\n".join(lists).splitlines(), skipinitialspace=True) for name in row]


def _json_mapping(path: Path) -> dict[str, Any]:
    from .data.delimited import read_text

    content = read_text(path)
    try:
        return dict(json.loads(content))
    except (ValueError, TypeError) as error:
        raise DataError(f"{path} is not a JSON object: {error}.") from None


def _is_file(given: str) -> bool:
    return os.path.isfile(given) or given.lower().endswith((".csv", ".json", ".tsv", ".txt"))


def key(given: str) -> Any:
    from .data.delimited import read_sheet

    if not _is_file(given):
        entries = names(given)
        return dict(entry.rsplit("=", 1) for entry in entries) if all("=" in entry for entry in entries) else entries
    if given.lower().endswith(".json"):
        return _json_mapping(Path(given))
    header, cells, _ = read_sheet(Path(given))
    if len(header) != 2 and len(cells) != 1:
        raise DataError(f"{given} must have two columns, item and key, or one row of labels under the item names.")
    # A header among the pairs does no harm, since a key may name items that the data lack.
    pairs = [header, *cells.tolist()] if len(header) == 2 else list(zip(header, cells[0], strict=True))
    if len(dict(pairs)) < len(set(map(tuple, pairs))):
        raise DataError(f"{given} gives one item two different keys.")
    return dict(pairs)


def factors(given: tuple[str, ...]) -> int | dict[str, Any]:
    if not given:
        return 1
    if len(given) == 1 and given[0].isdecimal():
        return int(given[0])
    if len(given) == 1 and _is_file(given[0]):
        return _json_mapping(Path(given[0]))
    if not all("=" in entry for entry in given):
        raise DataError("--factors takes a number, a JSON file, or NAME=ITEM,ITEM,... once for each factor.")
    members: dict[str, list[str]] = {}
    for name, _, items in (entry.partition("=") for entry in given):
        members.setdefault(name, []).extend(names(items))
    return members


def priors(given: str) -> Any:
    if given.lower() in ("auto", "none"):
        return "auto" if given.lower() == "auto" else None
    if given.lower() == "fu-li":
        return jaxirt.Priors.fu_li()
    try:
        if _PRIOR.sub("", given):
            raise ValueError
        parts = _PRIOR.findall(given)
        return jaxirt.Priors.from_plain({name: [kind, *map(float, names(values))] for name, kind, values in parts})
    except DataError:
        raise
    except (TypeError, ValueError):
        example = "slope=LogNormal(0,0.5),intercept=Normal(0,2)"
        raise DataError(f"--priors {given!r} must be auto, none, fu-li, or like {example!r}.") from None


def covariance(given: str | None) -> Any:
    return given if given is None or given.isalpha() else [names(row) for row in given.strip("; ").split(";")]


def abilities(path: Path, data: "jaxirt.Responses | None" = None) -> Any:
    """A table of abilities, indexed by ID if it has the data's ID column."""
    import pandas as pd

    from .data.delimited import read_sheet
    from .data.labels import text

    header, cells, _ = read_sheet(path)
    table = pd.DataFrame(cells, columns=list(map(text, header))).map(text)
    if data is None or data.ids is None:
        numbered = "person" in table and table["person"].str.isdecimal().all()  # as in scores.csv
        return table.set_index(table.pop("person").astype(int) - 1) if numbered else table
    if data.ids.name not in table:
        raise DataError(f"{path} needs the ID column {data.ids.name!r}; it has {listing(table.columns)}.")
    return table.set_index(data.ids.name)


def calibration(path: Path, model: str) -> "jaxirt.Calibration":
    if path.is_dir():
        saved = [path / name for name in ("fit.json", "posterior.json") if (path / name).exists()]
        if len(saved) != 1:
            raise DataError(f"{path} must hold one of fit.json and posterior.json. Name the file itself.")
        path = saved[0]
    result = jaxirt.from_parameters(path, model) if path.suffix.lower() in _TABLES else jaxirt.load(path)
    if not isinstance(result, jaxirt.Calibration):
        raise DataError(f"{path} holds a study, not item parameters.")
    return result


def posterior(path: Path) -> "jaxirt.Posterior":
    result = jaxirt.load(path / "posterior.json" if path.is_dir() else path)
    if not isinstance(result, jaxirt.Posterior):
        raise DataError(f"{path} holds a {type(result).__name__.lower()}, not a posterior from jaxirt sample.")
    return result


def _value(text: str) -> Any:
    """A number or a truth value if it reads as one."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return {"true": True, "false": False}.get(text.lower(), text)


def _levels(given: str) -> Any:
    if re.search(r"^\d,\d{3}(,|$)|\d,0\d\d(,|$)", given):
        raise DataError(f"{given} has a thousands separator, but commas part the values of a list. Leave it out.")
    values = list(map(_value, names(given)))
    return values[0] if len(values) == 1 else values


def study(source: Path, flags: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `replicate`: those of a TOML file, or else the truth, with any flags in their place."""
    given = {name: value for name, value in flags.items() if value is not None and value != ()}
    model = given.pop("truth_model", [*names(given.get("model", "")), "2pl"][0])
    readers: dict[str, Callable[[Any], Any]] = {
        **dict.fromkeys(["n_persons", "n_items", "method", "distribution", "missing", "model"], _levels),
        "factors": lambda own: _levels(own[0]) if re.fullmatch(r"[\d, ]+", own[0]) and not own[1:] else factors(own),
        "abilities": abilities,
        "priors": priors,
        "sampling": lambda own: {
            name.strip(): _value(value) for name, _, value in (each.partition("=") for each in names(own))
        },
        "shard": lambda own: tuple(map(_value, own.split("/"))),
    }
    base = jaxirt.read_study(source) if source.suffix.lower() == ".toml" else {"truth": calibration(source, model)}
    arguments = base | {name: readers[name](value) if name in readers else value for name, value in given.items()}
    if absent := [f"{name}=" for name in ("n_persons", "replications") if name not in arguments]:
        raise DataError(f"A study needs {' and '.join(absent)}.")
    return arguments


@contextmanager
def executor(workers: int | None, scheduler: str | None) -> Iterator[Executor | None]:
    if workers and scheduler:
        raise DataError("Give --workers or --scheduler, not both.")
    if workers:
        with ProcessPoolExecutor(workers, get_context("spawn"), _worker_started) as pool:
            yield pool
    elif scheduler:
        try:
            client = extra("distributed", "dask").Client(scheduler)
        except (OSError, ValueError) as error:
            raise DataError(f"--scheduler {scheduler} cannot be reached: {error}.") from None
        with client:
            yield client.get_executor()
    else:
        yield None


def _worker_started() -> None:
    from .runtime import keep_compiled_code

    keep_compiled_code()
