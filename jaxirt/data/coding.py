"""From a block of cells to integer codes and their labels."""

from collections.abc import Collection, Iterable

import numpy as np
lazy import pandas as pd

from ..cores import in_spans
from ..errors import DataError
from .labels import BLANKS, identity, in_order, label
from .responses import MISSING

_BLOCK = 2**17  # cells that stay in cache between the passes over them


def code_cells(cells: np.ndarray, missing: Collection[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Codes in the shape of `cells`, and their labels. `missing` holds the identities of declared missing codes."""
    if cells.dtype == bool and not missing:
        return cells.astype(np.int8, order="C"), ("False", "True")
    small = _small_integers(cells) if cells.dtype.kind in "iuf" else None
    if small is None:
        return merged(*distinct(cells, "the data"), missing)
    names = tuple(map(str, range(small.max(initial=MISSING) + 1)))
    return (small, names) if set(missing).isdisjoint(names) else merged(small, names, missing)


def distinct(cells: np.ndarray, title: str) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's position among the different values, or -1 for NaN and None; and those values."""
    try:
        raw, values = pd.factorize(cells.ravel())
    except TypeError as error:
        raise DataError(f"Each cell of {title} must hold one value ({error}).") from None
    return raw.reshape(cells.shape), values


def _small_integers(cells: np.ndarray) -> np.ndarray | None:
    """The cells as their own codes, if each is NaN or a whole number from 0 to 126."""
    if cells.flags.f_contiguous and not cells.flags.c_contiguous:  # as a DataFrame holds them
        transposed = _small_integers(cells.T)
        return None if transposed is None else np.ascontiguousarray(transposed.T)
    flat, codes = cells.ravel(), np.empty(cells.size, np.int8)
    done = in_spans(lambda span: _cast(flat[span], codes[span]), cells.size, cells.size)
    return codes.reshape(cells.shape) if all(done) else None


def _cast(cells: np.ndarray, codes: np.ndarray) -> bool:
    """Fill in `codes`, and return whether the cells are all small integers."""
    with np.errstate(invalid="ignore"):
        for start in range(0, cells.size, _BLOCK):
            block, out = cells[start : start + _BLOCK], codes[start : start + _BLOCK]
            np.copyto(out, block, casting="unsafe")
            good = (out == block) & (out.view(np.uint8) < 127)
            if not good.all():
                if not (good | np.isnan(block)).all():
                    return False
                out |= good.view(np.int8) - 1  # all bits set is MISSING
    return True


def merged(raw: np.ndarray, values: Iterable, missing: Collection[str]) -> tuple[np.ndarray, tuple[str, ...]]:
    """Recode positions in `values` so that spellings of one option share a code, and blanks are missing."""
    spellings = [label(value) for value in values]
    shown = {identity(name): name for name in sorted(spellings, reverse=True)}  # capitals win
    labels = in_order(name for same, name in shown.items() if same not in BLANKS and same not in missing)
    position = {identity(name): code for code, name in enumerate(labels)}
    recode = [position.get(identity(name), MISSING) for name in spellings]
    return np.array([*recode, MISSING], np.int8 if len(labels) < 127 else np.int32)[raw], tuple(labels)
