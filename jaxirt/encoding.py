"""Labelled responses as the arrays that a design's model works on. Items and options are matched by name."""

import hashlib
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

import numpy as np

from .core.model import Data
from .core.tiling import tiled
from .cores import in_spans
from .data.labels import identity
from .data.responses import MAX_CELLS, MISSING, UNNAMED, Responses
from .design import Design
from .errors import DataError, listing
from .numerics.blocks import padded, padded_size, roomy_size
from .numerics.lockstep import placed

NEVER = -2
"""The code of an option that is not in the data."""

LARGE = 2**21
"""The fewest cells for which it pays to look at who answered what."""

Arrangement = Callable[[Any, np.ndarray], Any]
"""Arrays for sparse `answers` and the values wanted among them, as from `tiled`. None if dense ones would do."""

_ROOMY_CELLS = ContextVar("roomy_cells", default=0)


@contextmanager
def sharing_code() -> Iterator[None]:
    """Pad tables up to twofold, so that files of a similar size share compiled code, where that takes longer to make
    than the padding does to run."""
    token = _ROOMY_CELLS.set(2**23)
    try:
        yield
    finally:
        _ROOMY_CELLS.reset(token)


class Encoded(NamedTuple):
    data: Any  # `Data`, or what the `Arrangement` made
    present: np.ndarray  # (N,) who answered an active item
    answered: Any  # (N, I) which active ones, dense or sparse; None if those persons answered all


def matched(
    design: Design, responses: Responses, active: np.ndarray, tile: bool = False
) -> tuple[np.ndarray, Any, np.ndarray]:
    """The design's position for each of the data's items, their arrays, and which persons answered an `active` one."""
    columns = columns_in(design, responses)
    check_labels(design, responses, columns, active[columns])
    wanted = np.where(active[columns, None], option_codes(design, responses, columns)[:, 1:], NEVER)
    return columns, *encoded(responses, wanted, active[columns], tiled if tile else None)[:2]


def in_design_order(design: Design, responses: Responses, active: np.ndarray) -> Responses:
    """The same responses with their items in the design's order. None may be absent."""
    columns = columns_in(design, responses)
    if absent := sorted(set(design.items) - set(responses.items)):
        raise DataError(f"{responses.source} has no column {listing(absent)}.")
    check_labels(design, responses, columns, active[columns])
    return responses.select(np.argsort(columns).tolist())


def columns_in(design: Design, data: Responses) -> np.ndarray:
    """The position in the design of each of the data's items."""
    where = {item: index for index, item in enumerate(design.items)}
    unknown = [item for item in data.items if item not in where]
    if data.source == UNNAMED and (unknown or len(data.items) < len(where)):
        raise DataError(
            "The array's columns have no names to match with the calibration's items. "
            f"Pass read(array, items=[...]) with names from {listing(design.items)}."
        )
    if unknown:
        raise DataError(
            f"{data.source}: the calibration has no item {listing(unknown)}. "
            "If the column is not an item, set it aside with id= or items=."
        )
    return np.array([where[item] for item in data.items])


def option_codes(design: Design, data: Responses, columns: np.ndarray) -> np.ndarray:
    """(data's items, C): the data's code for each option. A binary item's first option is every label but one."""
    code = {identity(name): index for index, name in enumerate(data.labels)}
    codes, binary = np.full((len(columns), design.options.shape[1]), NEVER), design.layout.binary[columns]
    if binary.any():
        assert design.correct is not None
        correct = zip(data.key or [""] * len(columns), columns.tolist(), strict=True)
        codes[:, 1] = [code.get(identity(own or design.correct[column]), NEVER) for own, column in correct]
    for item in np.flatnonzero(~binary):
        own = [code.get(identity(name), NEVER) for name in design.labels[columns[item]]]
        codes[item] = own + [NEVER] * (codes.shape[1] - len(own))
    return codes


def chosen_options(design: Design, data: Responses) -> np.ndarray:
    """(N, I): the option in each cell, or MISSING, for data whose items are in the design's order."""
    return options_in(data.codes, option_codes(design, data, np.arange(len(design.items))))


def options_in(cells: np.ndarray, codes: np.ndarray, items: np.ndarray | slice = slice(None)) -> np.ndarray:
    """The option in each of `cells`, whose last axis has these `items`, given their `option_codes`."""
    chosen = MISSING * (cells == MISSING).view(np.int8)  # any wrong answer is the first option
    for option, own in enumerate(codes.astype(cells.dtype).T[1:], 1):
        chosen += option * (cells == own[items]).view(np.int8)
    return chosen


def fingerprint(design: Design, data: Responses) -> str:
    """A digest of `chosen_options`, item by item. Past `MAX_CELLS` it is of the answers alone."""
    n_items, digest = len(design.items), hashlib.sha256()
    listed = len(data) * n_items > MAX_CELLS
    if not (listed or data.is_sparse):
        return hashlib.sha256(chosen_options(design, data).T.tobytes()).hexdigest()
    by_item = data.answers().T.tocsr()
    items = np.repeat(np.arange(n_items), np.diff(by_item.indptr))
    by_item.data = options_in(by_item.data - 1, option_codes(design, data, np.arange(n_items)), items) + 1
    if listed:
        return hashlib.sha256(np.stack([items, by_item.indices, by_item.data]).astype("<i8").tobytes()).hexdigest()
    for first in range(0, n_items, step := 1 + LARGE // len(data)):
        digest.update(by_item[first : first + step].toarray() - 1)
    return digest.hexdigest()


def unlabelled_fingerprint(design: Design, data: Responses) -> str:
    """A digest that ignores the order of items and of options, by naming each option after the first to choose it."""
    digests = []
    for column in np.ascontiguousarray(chosen_options(design, data).T):
        _, first, which = np.unique(column, return_index=True, return_inverse=True)
        digests.append(hashlib.sha256(np.where(column == MISSING, MISSING, first[which]).tobytes()).digest())
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()


def unordered_fingerprint(design: Design, data: Responses) -> str:
    """A digest of the scored responses and weights that ignores the order of persons, of items and of options.

    It sums a hash of each person's answers, in which an option is known by its item's name and how many chose it.
    """
    codes = option_codes(design, data, columns_in(design, data))
    wrong = design.layout.binary[columns_in(design, data), None] & (np.arange(len(data.labels)) != codes[:, 1:2])
    counts = np.where(wrong, (data.counts * wrong).sum(axis=1, keepdims=True), data.counts).astype(np.uint64)
    names = np.array([zlib.crc32(item.encode()) for item in data.items], np.uint64)
    worth, items = np.pad(_scrambled((names[:, None] << 32) + counts), ((0, 0), (1, 0))), np.arange(len(names))
    if isinstance(data.cells, np.ndarray):
        blocks = np.array_split(data.cells, 1 + data.cells.size // 2**20)
        persons = np.concatenate([worth[items, block + 1].sum(axis=1) for block in blocks])
    else:
        totals = np.append(np.uint64(0), worth[data.cells.indices, data.cells.data].cumsum())
        persons = np.diff(totals[data.cells.indptr])
    if data.weights is not None:
        persons += (data.weights / data.weights[data.lengths > 0].mean()).astype(np.float32).view(np.uint32)
    return f"{_scrambled(persons[data.lengths > 0]).sum():016x}"


def _scrambled(words: np.ndarray) -> np.ndarray:
    for _ in range(2):
        words = (words ^ words >> 31) * np.uint64(0x9E3779B97F4A7C15)
    return words ^ words >> 29


def check_labels(design: Design, data: Responses, columns: np.ndarray, active: np.ndarray) -> None:
    """Refuse a label that the calibration never saw on an `active` item."""
    binary = design.layout.binary[columns]
    if data.key is not None:  # a key of its own says that every other label is wrong
        active = active & ~(binary & np.array(list(map(bool, data.key))))
    for item, code in np.argwhere((data.counts > 0) & active[:, None]).tolist():
        accepted = design.labels[columns[item]]
        if identity(data.labels[code]) not in map(identity, accepted):
            way_out = ", or key= to count it as wrong" if binary[item] else ""
            raise DataError(
                f"{data.locate(item, code)}: the calibration never saw the option {data.labels[code]!r}, only "
                f"{listing(accepted)}. Pass missing=[{data.labels[code]!r}] if it means no answer{way_out}."
            )


def is_sparse(responses: Responses, n_answers: int, share: float) -> bool:
    """Whether the table is large, and that many answers fill less than this share of it."""
    size = len(responses) * len(responses.items)
    return bool(size >= LARGE and 0 < n_answers < share * size)


def encoded(responses: Responses, wanted: np.ndarray, active: np.ndarray, arrange: Arrangement | None) -> Encoded:
    """Indicators of the `wanted` codes (I, K). Only `active` items count as answered."""
    if arrange and is_sparse(responses, responses.counts[active].sum(), 0.5):
        answers = responses.answers()
        if not active.all():
            answers = answers.copy()
            answers.data *= active[answers.indices]
            answers.eliminate_zeros()
        if (arranged := arrange(answers, wanted + 1)) is not None:
            return Encoded(placed(arranged), np.diff(answers.indptr) > 0, answers)
    present, answered = _answered_cells(responses, active)
    return Encoded(_dense(responses.codes, wanted, present, answered), present, answered)


def _answered_cells(data: Responses, active: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """Which persons answered any `active` item, and which cells (N, I), or None if those persons answered all."""
    answers = data.counts.sum(axis=1)[active]
    if (answers == len(data)).all():
        return np.full(len(data), active.any()), None
    answered = (data.codes != MISSING) & active
    present = answered.any(axis=1)
    return present, None if (answers == present.sum()).all() else answered


def _dense(codes: np.ndarray, wanted: np.ndarray, present: np.ndarray, answered: np.ndarray | None) -> Data:
    """With rows added up to a standard size."""
    if len(codes) * wanted.size > MAX_CELLS:
        raise DataError(f"{len(codes):,} persons by {wanted.size:,} options is over the limit of {MAX_CELLS:,} cells.")
    size = (roomy_size if len(codes) * wanted.size <= _ROOMY_CELLS.get() else padded_size)(len(codes))
    chosen, weight = np.zeros((size, *wanted.shape), bool), np.zeros(size)

    def fill(rows: slice) -> None:
        for option, own in enumerate(wanted.astype(codes.dtype).T):
            np.equal(codes[rows], own, out=chosen[rows, :, option])

    in_spans(fill, len(codes), chosen.size)
    weight[: len(codes)] = present
    if answered is not None:
        answered = padded(answered, size).view(np.int8)
    return placed(Data(chosen.view(np.int8).reshape(size, -1), answered, weight))
