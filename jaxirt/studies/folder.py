"""A study on disk: `study.json` holds its seed and design, and `batches/` a file for each batch that has ended.

Files are written whole and never changed, so any number of processes can fill one folder, and be killed at any time.
"""

import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..errors import DataError, listing
from ..results import saving
from .outcomes import Outcomes, joined
from .study import Study

HEAD, BATCHES = "study.json", "batches"


def from_document(document: dict[str, Any]) -> Study:
    design = document["design"]
    cells = design["cells"]
    if not (isinstance(design["arguments"], dict) and isinstance(design["digests"], dict) and cells):
        raise ValueError
    if any(
        cell["labels"].keys() != cells[0]["labels"].keys() or {len(row) for row in cell["rows"]} != {5}
        for cell in cells
    ):
        raise ValueError
    return Study(int(document["seed"]), design, *_contents(document, cells))


def _contents(document: dict[str, Any], cells: list) -> tuple[list[Outcomes], int]:
    return joined(Outcomes.from_saved(own, cells) for own in document["outcomes"]), int(document["requested"])


def united(studies: list[Study]) -> Study:
    """Parts of one study, as one."""
    outcomes = joined(own for study in studies for own in study.outcomes)
    return replace(studies[0], outcomes=outcomes, requested=max(study.requested for study in studies))


def head(path: Path) -> Study | None:
    """The study in this file, or this folder's without its batches. None if the folder has none."""
    if path.is_dir() and not (path := path / HEAD).exists():
        return None
    with saving.opened(path) as document:
        if document["kind"] != "study":
            raise DataError(f"{path} holds a {document['kind']}, not a study.")
        return from_document(document)


def opened(path: Path) -> Study:
    """The whole study in a folder or a file."""
    if (study := head(path)) is None:
        raise DataError(f"{path} is a folder with no {HEAD}. To open another result, name its file.")
    return united([study, *batches(path, study)])


def batches(folder: Path, study: Study) -> list[Study]:
    parts, mark = [], _mark(study)
    for path in sorted(folder.glob(f"{BATCHES}/[0-9]*.json")):
        with saving.opened(path, "Delete it, and run the study again to redo its replications.") as document:
            if document["study"] != mark:
                raise DataError(f"{path} belongs to another study. Move it away, or choose another folder.")
            parts.append(Study(study.seed, study.design, *_contents(document, study.design["cells"])))
    return parts


def claimed(folder: Path, study: Study) -> Study:
    """Make this the folder of a study, and return what it holds already."""
    if folder.exists() and not folder.is_dir():
        raise DataError(f"out= needs a folder, but {folder} is a file.")
    if (earlier := head(folder) if folder.exists() else None) is not None:
        check_same(earlier, study, f"{folder} holds another study", "Give out= a new folder.")
    found = batches(folder, study)
    if earlier is None:
        (earlier := replace(study, outcomes=[])).save(folder / HEAD)
    return united([earlier, *found])


def check_same(theirs: Study, ours: Study, trouble: str, way_out: str) -> None:
    if theirs.seed != ours.seed:
        raise DataError(f"{trouble}, with seed={theirs.seed}. {way_out}")
    for part in ("arguments", "digests"):
        for name in theirs.design[part] | ours.design[part]:
            if (old := theirs.design[part].get(name)) != ours.design[part].get(name):
                shown = (
                    f"{name}={old}" if part == "arguments" and name not in ("truth", "sampling") else f"other {name}="
                )
                raise DataError(f"{trouble}, with {shown}. {way_out}")
    if _mark(theirs) != _mark(ours):
        raise DataError(f"{trouble}, with lists for {listing(theirs.design['cells'][0]['labels'])}. {way_out}")


class Writer:
    def __init__(self, folder: Path, study: Study) -> None:
        self._folder, self._head = folder / BATCHES, {"study": _mark(study), "requested": study.requested}

    def add(self, outcomes: list[Outcomes]) -> None:
        """The name follows from the content, so a batch that is run twice is stored once."""
        held = hashlib.sha256(json.dumps([[own.cell, own.replications.tolist()] for own in outcomes]).encode())
        name = f"{outcomes[0].cell:04d}-{outcomes[0].replications[0]:08d}-{held.hexdigest()[:12]}.json"
        saving.write(self._folder / name, "batch", self._head | {"outcomes": [own.as_saved() for own in outcomes]})


def _mark(study: Study) -> str:
    return hashlib.sha256(json.dumps([study.seed, study.design], sort_keys=True).encode()).hexdigest()
