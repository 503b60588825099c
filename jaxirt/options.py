"""The text of command-line options, as the values that the Python functions take."""

import csv
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing import get_context
from pathlib import Path
from typing import Any

lazy import pandas as pd

import jaxirt

from .errors import DataError, extra, listing
lazy from .data.delimited import read_sheet, read_text
lazy from .data.labels import text
lazy from .importing import _records
lazy from .runtime import keep_compiled_code

_ARGUMENTS = (
    "items|id|missing|key|long|model|factors|method|priors|abilities|sampler|covariance|chains|draws|warmup|thin|ess"
    "|seed|n_persons|n_items|replications|distribution|known|sampling|shard|batch_size|out"
    "|group|reference|weights|covariates|order|sheet|anchors"
)
_TABLES = (".csv", ".tsv", ".txt")
_PRIOR = re.compile(r"[\s,;]*(\w+)\s*=\s*(Normal|LogNormal|HalfNormal|PooledNormal|Beta|LKJ)\(([^()]*)\)\s*")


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
    content = read_text(path)
    try:
        return dict(json.loads(content))
    except (ValueError, TypeError) as error:
        raise DataError(f"{path} is not a JSON object: {error}.") from None


def _is_file(given: str) -> bool:
    return os.path.isfile(given) or given.lower().endswith((".csv", ".json", ".tsv", ".txt"))


def key(given: str) -> Any:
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


def responses(given: dict[str, Any]) -> jaxirt.Responses:
    """Read the responses, and take their options out of `given`."""
    arguments = {name: given.pop(name) for name in ("id", "group", "reference", "weights")}
    for name in ("items", "missing", "covariates", "order", "long"):
        if entries := names(*given.pop(name)):
            arguments[name] = entries
    if (labels := given.pop("key")) is not None:
        arguments["key"] = key(labels)
    if (sheet := given.pop("sheet")) is not None:
        arguments["sheet"] = int(sheet) if sheet.isdecimal() and len(sheet) < 3 else sheet  # 2024 is a name
    return jaxirt.read(given.pop("file"), **arguments)


def model(given: tuple[str, ...], items: Callable[[], Iterable[str]]) -> str | dict[str, Any]:
    """One name, or each item's. A bare name covers those of `items()` that no other entry lists."""
    models: dict[str, Any] = {}
    rest, listed = set(), []
    for entry in given:
        name, equals, members = (part.strip() for part in entry.partition("="))
        if entry.lower().endswith(".json"):
            pairs = list(_json_mapping(Path(entry)).items())
        elif equals:
            pairs = [(item, name) for item in names(members)]
            listed += names(members)
        else:
            rest.add(name)
            continue
        if not pairs:
            raise DataError(f"--model {entry} lists no items. Write it as grm=q1,q2.")
        if twice := [item for item, own in pairs if models.setdefault(item, own) != own]:
            raise DataError(f"--model gives {listing(twice)} two models. Keep one.")
    if len(rest) > 1:
        raise DataError(f"--model has {listing(sorted(rest))} for all items. List the items of one, as in grm=q1,q2.")
    if not models:
        return rest.pop() if rest else "2pl"
    known = list(items())
    if unknown := [item for item in listed if item not in known]:  # a misspelt one would get the bare name's model
        raise DataError(f"--model lists {listing(unknown)}, but the items are {listing(known)}.")
    return dict.fromkeys(known, rest.pop()) | models if rest else models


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
    except TypeError, ValueError:
        example = "slope=LogNormal(0,0.5),intercept=Normal(0,2)"
        raise DataError(f"--priors {given!r} must be auto, none, fu-li, or like {example!r}.") from None


def modelled(given: dict[str, Any], data: jaxirt.Responses) -> dict[str, Any]:
    """`given`, with the options that describe a model as their values."""
    chosen = model(given["model"], lambda: data.items)
    return given | {"model": chosen, "factors": factors(given["factors"]), "priors": priors(given["priors"])}


def covariance(given: str | None) -> Any:
    return given if given is None or given.isalpha() else [names(row) for row in given.strip("; ").split(";")]


def text_table(path: Path) -> Any:
    """A CSV file's cells, as text."""
    header, cells, _ = read_sheet(path)
    return pd.DataFrame(cells, columns=list(map(text, header))).map(text)


def abilities(path: Path, data: jaxirt.Responses | None = None) -> Any:
    """A table of abilities, indexed by ID if it has the data's ID column."""
    table = text_table(path)
    if data is None or data.ids is None:
        numbered = "person" in table and table["person"].str.isdecimal().all()  # as in scores.csv
        return table.set_index(table.pop("person").astype(int) - 1) if numbered else table
    if data.ids.name not in table:
        raise DataError(f"{path} needs the ID column {data.ids.name!r}; it has {listing(table.columns)}.")
    return table.set_index(data.ids.name)


def saved(path: Path) -> Path:
    """The file itself, or the result in a folder."""
    if not path.is_dir():
        return path
    found = [path / name for name in ("fit.json", "posterior.json") if (path / name).exists()]
    if len(found) != 1:
        raise DataError(f"{path} must hold one of fit.json and posterior.json. Name the file itself.")
    return found[0]


def calibration(path: Path, models: tuple[str, ...], order: tuple[str, ...]) -> jaxirt.Calibration:
    """A saved result, its folder, or a table, which alone needs `models` and `order`."""
    if (path := saved(path)).suffix.lower() in _TABLES:
        return jaxirt.from_parameters(path, model(models, lambda: _table_items(path)), order=names(*order) or None)
    result = jaxirt.load(path)
    if not isinstance(result, jaxirt.Calibration):
        raise DataError(f"{path} holds a study, not item parameters.")
    return result


def _table_items(path: Path) -> list[str]:
    return [name for record in _records(path) if (name := text(record["item"])) not in ("", "NA")]


def anchors(path: Path | None) -> Any:
    """A table stays a file, which `fit` reads with the models and labels of the data."""
    return path if path is None or saved(path).suffix.lower() in _TABLES else calibration(path, (), ())


def posterior(path: Path) -> jaxirt.Posterior:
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
    table = given.pop("truth_model", tuple(names(given.get("model", ""))[:1])), given.pop("order", ())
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
    base = jaxirt.read_study(source) if source.suffix.lower() == ".toml" else {"truth": calibration(source, *table)}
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
    keep_compiled_code()
