"""The saved form of a result: JSON with a format name and a version. docs/formats.md describes it."""

import base64
import json
import math
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from ..data.delimited import read_text
from ..design import Design
from ..errors import DataError
from . import table

FORMAT, VERSION = "jaxirt", 4


def write_whole(path: Path, content: str | bytes | Iterable[str]) -> None:
    """Replace a file in one step, so that an interruption leaves the old one."""
    target = Path(os.path.realpath(path.expanduser()))
    partial = target.with_name(f".{secrets.token_hex(8)}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            if target.is_file():
                shutil.copymode(target, partial)
            for piece in [content] if isinstance(content, str | bytes) else content:
                file.write(piece.encode() if isinstance(piece, str) else piece)
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, target)
    except OSError as error:
        raise DataError(f"{path} cannot be written: {error.strerror}.") from None
    finally:
        if partial.exists():
            partial.unlink()


def save(result: Any, path: str | os.PathLike) -> None:
    design = result.design
    columns = {name: [_number(value) for value in values.tolist()] for name, values in result.columns.items()}
    columns["status"] = [table.STATUSES[status] for status in result.columns["status"]]
    rows = zip(table.row_labels(design), zip(*columns.values(), strict=True), strict=True)
    saved = [field.name for field in fields(result) if field.metadata.get("saved", True)]
    body = {
        "design": {field.name: getattr(design, field.name) for field in fields(design)}
        | {"loads": design.loads.tolist()},
        "parameters": [dict(zip([*table.LABELS, *columns], labels + values, strict=True)) for labels, values in rows],
        "details": {name: getattr(result, name) for name in saved if name not in ("design", "columns")},
    }
    write(Path(path), type(result).__name__.lower(), body)


def write(path: Path, kind: str, body: dict[str, Any]) -> None:
    document = {"format": FORMAT, "version": VERSION, "kind": kind} | body
    write_whole(path, [json.dumps(document, default=_packed, ensure_ascii=False, allow_nan=False), "\n"])


def _number(value: float) -> float | str | None:
    return value if math.isfinite(value) else None if math.isnan(value) else str(value)


def _packed(array: Any) -> dict[str, Any]:
    if not isinstance(array, np.ndarray):  # an index of persons
        ids = [int(each) if isinstance(each, Integral) else str(each) for each in array]
        return {"ids": ids, "name": None if array.name is None else str(array.name)}
    return {"shape": array.shape, "float64": base64.b64encode(array.astype("<f8").tobytes()).decode()}


def _unpacked(entry: dict[str, Any]) -> Any:
    if set(entry) == {"ids", "name"}:
        return pd.Index(entry["ids"], name=entry["name"])
    if set(entry) != {"shape", "float64"}:
        return entry
    return np.frombuffer(base64.b64decode(entry["float64"]), "<f8").reshape(entry["shape"]).copy()


def _frozen(value: Any) -> Any:
    return tuple(map(_frozen, value)) if isinstance(value, list) else value


@contextmanager
def opened(path: Path, way_out: str = "") -> Iterator[dict[str, Any]]:
    """A saved document. Any fault that the block finds in it is reported as damage."""
    content = read_text(path)
    try:
        document = json.loads(content, object_hook=_unpacked)
        if document["format"] != FORMAT:
            raise ValueError
        if document["version"] > VERSION:
            raise DataError(
                f"{path} has format version {document['version']}, from a later jaxirt. Upgrade to open it."
            )
        yield document
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        if isinstance(error, DataError) and str(path) in str(error):
            raise
        raise DataError(
            f"{path} is cut off or damaged, or is not a file that jaxirt saved. {way_out}".strip()
        ) from None


def restored(document: dict[str, Any], kinds: Mapping[str, type]) -> Any:
    """The inverse of `save`."""
    described = {name: _frozen(value) for name, value in document["design"].items()}
    design = Design(loads=np.array(described.pop("loads"), bool), **described)
    saved = document["parameters"]
    if [tuple(row[name] for name in table.LABELS) for row in saved] != table.row_labels(design):
        raise ValueError
    columns = {
        name: np.array([table.STATUSES.index(row[name]) for row in saved])
        if name == "status"
        else np.array([row[name] for row in saved], float)
        for name in dict.fromkeys(["estimate", "se", "status", *saved[0]])
        if name not in table.LABELS
    }
    details = {name: _frozen(value) for name, value in document["details"].items()}
    return kinds[document["kind"]](design=design, columns=columns, **details)
