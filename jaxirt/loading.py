"""`load`: any saved result. Studies are imported late, since they bring every estimator and sampler with them."""

import os
from pathlib import Path
from typing import Any

from .errors import DataError
from .importing import saved_calibration
from .results import saving
lazy from .studies import folder


def load(path: str | os.PathLike) -> Any:
    """Open what `.save(path)` wrote, or the folder of a study."""
    if not isinstance(path, str | os.PathLike):
        raise DataError(f"path={path!r} must be the path of a saved file.")
    if (path := Path(path).expanduser()).is_dir():
        return folder.opened(path)
    if path.name == "study.json" and (path.parent / folder.BATCHES).is_dir():
        return folder.opened(path.parent)
    with saving.opened(path) as document:
        if document["kind"] == "batch":
            raise DataError(f"{path} is one batch of a study. Open the study's folder.")
        if document["kind"] == "study":
            return folder.from_document(document)
        return saved_calibration(document)
