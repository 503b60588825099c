"""`read`: responses from a file, a DataFrame or an array."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy.sparse import csr_array

from ..errors import DataError, listing
from .background import Background
from .coding import code_cells, distinct
from .datasets import DATASETS, built_in
from .formats import EXCEL, LONG
from .keys import by_name, key_labels, ordered, shared_order
from .labels import as_list, identity, label, text
from .responses import MAX_CELLS, MISSING, Responses
from .strings import key_string
from .table import ROW_NAMES, Table, file_table, memory_table, split_strings

_SPARSE = 2**20, 0.1  # a long table with more cells than this, and a smaller share of them filled, is kept sparse
_MAX_COUNTS = 50_000_000  # items times distinct labels
_FORMULA_ERRORS = {"#DIV/0!", "#NAME?", "#NUM!", "#REF!", "#VALUE!"}


def read(
    source: Any,
    *,
    items: Iterable[object] | None = None,
    id: object = None,
    missing: object = (),
    key: object = None,
    order: Iterable[object] | None = None,
    group: object = None,
    reference: object = None,
    weights: object = None,
    covariates: object = None,
    long: Sequence[object] | None = None,
    sheet: str | int | None = None,
) -> Responses:
    """Read responses from a file, a DataFrame, a 2-D array (NaN is missing) or a built-in data set.

    Args:
        source: a row for each person and a column for each item; or "lsat6", "lsat7" or "bock1997". A file is
            delimited text, response strings, .xlsx, .sav, .dta, .parquet or py-irt's .jsonl.
        items: the columns to use, by default all but the ID. For an array or response strings, all their names.
        id: the column that identifies persons.
        missing: codes that stand for no answer, beside empty cells and NA.
        key: each item's correct label: a mapping, a list in column order, one label for all, or a string
            with one character for each item. A mapping may leave items out, and a list may have blanks.
        order: the labels of ordered items, from lowest to highest.
        group: the column that holds each person's group, or a value for each person.
        reference: the group to put first, by default the first in sorted order.
        weights: the column that holds sampling weights, or a value for each person.
        covariates: one or more columns, or their values as a dict, a DataFrame or an array.
        long: the person, item and response columns of a table with one answer in each row.
        sheet: the name of a workbook's sheet, or its number from 1.
    """
    if isinstance(source, str) and source.lower() in DATASETS and not os.path.isfile(source):
        source = built_in(source.lower())
    if isinstance(missing, Mapping) or (isinstance(missing, str) and "," in missing):
        raise DataError(f"missing={missing!r} must be a list of codes, which apply to every item.")
    declared = {identity(label(code)) for code in as_list(missing)}
    is_file = isinstance(source, str | os.PathLike)
    if sheet is not None and not (is_file and Path(source).suffix.lower() in EXCEL):
        raise DataError(f"sheet={sheet!r} applies only to an .xlsx file. Leave it out.")
    names = None if items is None else [text(item) for item in as_list(items)]
    background = Background(group, reference, weights, covariates)
    string = key_string(key) if long is None else None
    if is_file:
        table = file_table(source, names, id, None if background.needs_header() else string, sheet)
    else:
        table = memory_table(source, names)
    aside = background.columns(table)
    if long is None and not isinstance(source, Responses) and set(LONG) <= set(table.columns):
        long = LONG
    if long is not None:
        long = as_list(long)
        data, persons = _long(table, long, names, id, declared)
    elif isinstance(source, Responses):
        data, persons = _again(source, table, names, id, declared, aside)
    else:
        if string and (split := split_strings(source, table, names, id, string, aside)):
            table, names = split, split.columns[-len(string) :]
        data, persons = _wide(table, names, id, declared, aside)
    _check_labels(data, table)
    itemwise = by_name(key) or len(as_list(key)) > 1  # such a key vouches for the columns that it gives a label
    if itemwise:
        data = replace(data, key=key_labels(key, data))
    if names is None and long is None and not isinstance(source, Responses):
        _refuse_ids(data)
    if key is not None and not itemwise:
        data = replace(data, key=key_labels(key, data))
    if order is None:
        answers = data.items if long is None else [text(long[2])]
        order = shared_order(table.orders[name] for name in answers if name in table.orders)
    return background.added_to(data if order is None else ordered(data, order), table, persons)


def _again(
    data: Responses, table: Table, names: list[str] | None, id: object, missing: set[str], aside: list[str]
) -> tuple[Responses, np.ndarray]:
    """Like `_wide`, but keeps all else that the responses hold, and leaves sparse ones sparse."""
    if names is not None or id is not None or aside:
        data = data.select(_items(table, names, id, aside))
    if missing:
        data = data.with_labels([name for name in data.labels if identity(name) not in missing])
    return _identified(data, table, None if id is None else table.id_column(id))


def _wide(
    table: Table, names: list[str] | None, id: object, missing: set[str], aside: list[str]
) -> tuple[Responses, np.ndarray]:
    """The responses, and the person on each row of the table, or -1."""
    chosen = _items(table, names, id, aside)
    cells = table.take(chosen)
    _check_filled(table, *cells.shape)
    if cells.size > MAX_CELLS:
        raise DataError(f"{table.source} has {cells.size:,} cells; the limit is {MAX_CELLS:,}. A long table has none.")
    codes, labels = code_cells(cells, missing)
    items = tuple(table.columns[index] for index in chosen)
    return _identified(
        Responses(codes, labels, items, table.source, table.ids, table.lines), table, table.id_column(id)
    )


def _items(table: Table, names: list[str] | None, id: object, aside: list[str]) -> list[int]:
    if names is None:
        for index in table.unnamed():
            if index and code_cells(table.take([index]), ())[1]:
                raise DataError(f"{table.source}: column {index + 1} has no name. Name it, or choose with items=.")
        names = [table.columns[index] for index in table.item_columns(id, aside)]
    chosen = table.positions("items", [name for name in names if name not in aside])
    if (id_column := table.id_column(id)) in chosen:
        raise DataError(f"items= includes the ID column {table.columns[id_column]!r}.")
    if not chosen:
        raise DataError(f"{table.source} has no items.")
    return chosen


def _identified(data: Responses, table: Table, id_column: int | None) -> tuple[Responses, np.ndarray]:
    """With their IDs, less the rows that have neither an ID nor an answer."""
    if id_column is None:
        return data, np.arange(len(data))
    rows, different = _names(table, id_column, data.lengths > 0)
    kept = rows >= 0
    ids = different[rows[kept]]
    if ids.has_duplicates:
        raise DataError(
            f"{table.source}: the ID {listing(ids[ids.duplicated()].unique())} is on more than one row. "
            "Give each person one row, or name the columns of a long table with long=."
        )
    _check_filled(table, len(ids), len(data.items))
    return replace(data.take(kept), ids=ids), rows


def _long(
    table: Table, long: list, names: list[str] | None, id: object, missing: set[str]
) -> tuple[Responses, np.ndarray]:
    if len(long) != 3:
        raise DataError(f"long={long!r} must name three columns: the person, the item and the response.")
    if id is not None and text(id) != text(long[0]):
        raise DataError(f"id={id!r} is not the person column of this long table. Name its columns with long=.")
    person, item, response = table.positions("long", long)
    answers, labels = code_cells(table.take([response]), missing)
    answers = answers[:, 0]
    persons, ids = _names(table, person, answers != MISSING)
    kept = persons >= 0
    columns, found = _names(table, item, kept, kept)
    rows, columns, answers = persons[kept], columns[kept], answers[kept]
    _check_filled(table, len(ids), len(found))
    cell = rows * len(found) + columns
    if not np.diff(np.sort(cell)).all():
        order = np.argsort(cell, kind="stable")
        twice = np.flatnonzero(np.diff(cell[order]) == 0)
        first, second = np.flatnonzero(kept)[order[twice[0] : twice[0] + 2]]
        raise DataError(
            f"{table.source}, {table.place(first)} and {table.place(second)}: person {ids[rows[order[twice[0]]]]!r} "
            f"answers item {found[columns[order[twice[0]]]]!r} twice. Keep one answer."
        )
    given = answers != MISSING
    cells = csr_array((answers[given] + 1, (rows[given], columns[given])), (len(ids), len(found)))
    if names is not None:
        cells = cells[:, table._replace(columns=list(found)).positions("items", names)].sorted_indices()
    size = cells.shape[0] * cells.shape[1]
    if size <= _SPARSE[0] or cells.nnz >= _SPARSE[1] * size:
        cells = np.ascontiguousarray(cells.toarray() - 1)
    return Responses(cells, labels, tuple(found if names is None else names), table.source, ids), persons


def _names(
    table: Table, column: int, needed: np.ndarray, among: np.ndarray | bool = True
) -> tuple[np.ndarray, pd.Index]:
    """Each row's position among a column's different names, or -1 if it has none. Rows that are `needed` must."""
    raw, values = distinct(table.take([column])[:, 0], f"column {table.columns[column]!r} of {table.source}")
    same, names = pd.factorize(np.array([*(text(value) or None for value in values), None], object))
    kept = (same[raw] >= 0) & among
    if (nameless := np.flatnonzero(needed & ~kept)).size:
        raise DataError(f"{table.source}, {table.place(nameless[0])}: column {table.columns[column]!r} is empty.")
    positions, title = np.full(len(raw), -1), table.columns[column]
    positions[kept], used = pd.factorize(same[raw[kept]])
    return positions, pd.Index(names[used], dtype=str, name="person" if title in ROW_NAMES else title)


def _check_filled(table: Table, n_persons: int, n_items: int) -> None:
    if not n_persons or not n_items:
        raise DataError(f"{table.source} has no {'items' if n_persons else 'persons'}.")


def _check_labels(data: Responses, table: Table) -> None:
    if len(data.items) * len(data.labels) > _MAX_COUNTS:
        raise DataError(f"{data.source} holds {len(data.labels):,} different answers. Score them as 0 or 1 first.")
    if table.lines is not None and (broken := [code for code, name in enumerate(data.labels) if "\n" in name]):
        place = data.locate(int(data.counts[:, broken[0]].argmax()), broken[0])
        raise DataError(f"{place}: the answer runs over several lines. Look for a stray quote.")
    for code in (code for code, name in enumerate(data.labels) if name in _FORMULA_ERRORS):
        if data.counts[:, code].any():
            place, name = data.locate(int(data.counts[:, code].argmax()), code), data.labels[code]
            raise DataError(f"{place}: {name} is a formula's error. Correct it, or pass missing=[{name!r}].")


def _refuse_ids(data: Responses) -> None:
    """Among the items that have no key."""
    kinds, answers = (data.counts > 0).sum(axis=1), data.counts.sum(axis=1)
    varied = (kinds >= 8) & (kinds >= 0.9 * answers) | (kinds > 20) & (2 * kinds > answers)
    keys = data.key or [""] * len(data.items)
    for name, key, many, count in zip(data.items, keys, varied.tolist(), kinds.tolist(), strict=True):
        if not key and (many or name.lower() == "id"):
            raise DataError(
                f"{data.source}: column {name!r} has {count:,} different values and looks like an ID, not an item. "
                f"Pass id={name!r}, or choose the item columns with items=."
            )
