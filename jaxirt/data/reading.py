"""`read`: responses from a file, a DataFrame or an array."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..errors import DataError, listing
from .coding import code_cells
from .datasets import DATASETS, built_in
from .delimited import Sheet, read_sheet
from .formats import FORMATS, LONG, read_format
from .labels import BLANKS, as_list, identity, label, text
from .responses import MAX_CELLS, MISSING, UNNAMED, Responses
from .strings import holds_strings, item_names, key_string, read_fixed_width, split_column

if TYPE_CHECKING:
    import pandas as pd

_SPARSE = 2**20, 0.1  # a long table with more cells than this, and a smaller share of them filled, is kept sparse
_MAX_COUNTS = 50_000_000  # items times distinct labels
_ROW_NAMES = ("", "Unnamed: 0")  # as R writes them, and as pandas then reads them


class _Table(NamedTuple):
    source: str
    columns: list[str]
    take: Callable[[list[int]], np.ndarray]  # the cells of these columns
    ids: "pd.Index | None" = None
    lines: np.ndarray | None = None
    indexed: bool = False  # whether the first column is the ID unless another is named

    def positions(self, argument: str, names: Iterable[object]) -> list[int]:
        wanted, where = [text(name) for name in names], {name: index for index, name in enumerate(self.columns)}
        if absent := [name for name in wanted if name not in where]:
            raise DataError(f"{argument}=: {self.source} has no column {listing(absent)}, only {listing(where)}.")
        counts = Counter(self.columns)
        if repeated := [name for name, times in Counter(wanted).items() if times > 1 or counts[name] > 1]:
            raise DataError(
                f"{self.source} has more than one column named {listing(repeated)}. "
                "The first row must give each item a name of its own."
            )
        return [where[name] for name in wanted]

    def unnamed(self) -> list[int]:
        """The columns that are never items."""
        return [index for index, name in enumerate(self.columns) if name in _ROW_NAMES or (self.indexed and not index)]

    def id_column(self, id: object) -> int | None:
        return self.positions("id", [id])[0] if id is not None else 0 if self.unnamed()[:1] == [0] else None

    def place(self, row: int) -> str:
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"


def read(
    source: Any,
    *,
    items: Iterable[object] | None = None,
    id: object = None,
    missing: object = (),
    key: object = None,
    long: Sequence[object] | None = None,
) -> Responses:
    """Read responses from a file, a DataFrame, a 2-D array (NaN is missing) or a built-in data set.

    Args:
        source: a row for each person and a column for each item; or "lsat6", "lsat7" or "bock1997". A file is
            delimited text, response strings, .xlsx, .sav, .dta, .parquet or py-irt's .jsonl.
        items: the columns to use, by default all but the ID. For an array or response strings, all their names.
        id: the column that identifies persons.
        missing: codes that stand for no answer, beside empty cells and NA.
        key: each item's correct label: a mapping, a list in column order, one label for all, or a string
            with one character for each item.
        long: the person, item and response columns of a table with one answer in each row.
    """
    if isinstance(source, str) and source.lower() in DATASETS and not os.path.isfile(source):
        source = built_in(source.lower())
    if isinstance(missing, Mapping) or (isinstance(missing, str) and "," in missing):
        raise DataError(f"missing={missing!r} must be a list of codes, which apply to every item.")
    declared = {identity(label(code)) for code in as_list(missing)}
    if isinstance(source, Responses) and items is None and id is None and not declared and long is None:
        return source if key is None else replace(source, key=_key(key, source))
    if isinstance(source, Responses) and source.key and key is None:
        key = dict(zip(source.items, source.key, strict=True))
    names = None if items is None else [text(item) for item in as_list(items)]
    string = key_string(key) if long is None else None
    table = _file(source, names, id, string) if isinstance(source, str | os.PathLike) else _table(source, names)
    if long is None and set(LONG) <= set(table.columns):
        long = LONG
    if long is None and string and (split := _split(source, table, names, id, string)):
        table, names = split, split.columns[-len(string) :]
    if long is not None and id is not None and text(id) != text(as_list(long)[0]):
        raise DataError(f"id={id!r} is not the person column of this long table. Name its columns with long=.")
    data = _wide(table, names, id, declared) if long is None else _long(table, as_list(long), names, declared)
    if len(data.items) * len(data.labels) > _MAX_COUNTS:
        raise DataError(f"{data.source} holds {len(data.labels):,} different answers. Score them as 0 or 1 first.")
    if table.lines is not None and (broken := [code for code, name in enumerate(data.labels) if "\n" in name]):
        place = data.locate(int(data.counts[:, broken[0]].argmax()), broken[0])
        raise DataError(f"{place}: the answer runs over several lines. Look for a stray quote.")
    if names is None and long is None and not _by_name(key) and len(as_list(key)) < 2:
        _refuse_ids(data)
    return data if key is None else replace(data, key=_key(key, data))


def _file(source: Any, names: list[str] | None, id: object, key: str | None) -> _Table:
    path = Path(source).expanduser()
    if path.suffix.lower() in FORMATS:
        found = read_format(path)
        if isinstance(found, Sheet):
            return _sheet(source, found)
        return _table(found.frame, None)._replace(
            source=str(source), ids=None, lines=found.lines, indexed=found.indexed
        )
    if key and (fixed := read_fixed_width(path, key, None if id is None else text(id))):
        return _sheet(source, fixed._replace(header=[*fixed.header[: -len(key)], *_string_items(names, key)]))
    return _sheet(source, read_sheet(path))


def _sheet(source: object, sheet: Sheet) -> _Table:
    return _Table(str(source), list(map(text, sheet.header)), lambda chosen: sheet.cells[:, chosen], lines=sheet.lines)


def _string_items(names: list[str] | None, key: str) -> list[str]:
    return names if names is not None and len(names) == len(key) else item_names(len(key))


def _split(source: Any, table: _Table, names: list[str] | None, id: object, key: str) -> _Table | None:
    """A column for each item, if the table's only item column holds response strings."""
    id_column, unnamed = table.id_column(id), table.unnamed()
    chosen = [index for index in range(len(table.columns)) if index != id_column and index not in unnamed]
    if names is not None and len(names) == 1:
        chosen = table.positions("items", names)
    if len(chosen) != 1 or isinstance(source, Responses) or not holds_strings(table.take(chosen)[:, 0], key):
        return None
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() not in FORMATS:
        spaced = _sheet(source, read_sheet(Path(source).expanduser(), keep_spaces=True))  # a first answer may be blank
        table = spaced if spaced.columns == table.columns else table
    name, items = table.columns[chosen[0]], _string_items(names, key)
    cells = split_column(table.take(chosen)[:, 0], name, key, table.source, table.place)
    if names is not None and len(names) not in (1, len(key)):
        raise DataError(f"items= has {len(names)} names, but key= has {len(key)} characters.")
    if id_column is not None:
        cells, items = np.column_stack([table.take([id_column]), cells]), [table.columns[id_column], *items]
    return table._replace(columns=items, take=lambda own: cells[:, own], indexed=id_column is not None)


def _table(source: Any, names: list[str] | None) -> _Table:
    if isinstance(source, Responses):
        return _table(source.to_frame(), names)._replace(source=source.source, ids=source.ids, lines=source.lines)
    if hasattr(source, "iloc"):
        frame = source if source.ndim == 2 else source.to_frame().T

        def take(chosen: list[int]) -> np.ndarray:
            part = frame.iloc[:, chosen]
            plain = len(chosen) != 1 or (isinstance(kind := part.dtypes.iloc[0], np.dtype) and kind.kind in "iu")
            return part.to_numpy(None if plain else object)

        return _Table("the DataFrame", [text(name) for name in frame.columns], take, frame.index)
    try:
        array = np.asarray(source)
    except ValueError:
        raise DataError("The rows of the data differ in length. Put NaN where an answer is missing.") from None
    if array.ndim != 2:
        raise DataError(
            "The data must be a path, a DataFrame, or a 2-D array with a row for each person; "
            f"this is a {type(source).__name__} with {array.ndim} dimensions."
        )
    if np.ma.is_masked(source):
        array = np.where(source.mask, np.nan if array.dtype.kind in "biuf" else None, array)  # type: ignore[arg-type]
    columns = list(map(str, range(array.shape[1])))
    everything = list(range(array.shape[1]))
    table = _Table(UNNAMED, columns, lambda chosen: array if chosen == everything else array[:, chosen])
    if names is None:
        return table
    renamed = len(names) == len(columns) and not set(names) <= set(columns)
    return table._replace(source="the named array", columns=names if renamed else columns)


def _wide(table: _Table, names: list[str] | None, id: object, missing: set[str]) -> Responses:
    unnamed, id_column = table.unnamed(), table.id_column(id)
    if names is None:
        for index in unnamed:
            if index and code_cells(table.take([index]), ())[1]:
                raise DataError(f"{table.source}: column {index + 1} has no name. Name it, or choose with items=.")
        names = [name for index, name in enumerate(table.columns) if index != id_column and index not in unnamed]
    chosen = table.positions("items", names)
    if id_column in chosen:
        raise DataError(f"items= includes the ID column {table.columns[id_column]!r}.")
    cells = table.take(chosen)
    _check_filled(table, *cells.shape)
    if cells.size > MAX_CELLS:
        raise DataError(f"{table.source} has {cells.size:,} cells; the limit is {MAX_CELLS:,}. A long table has none.")
    codes, labels = code_cells(cells, missing)
    data = Responses(codes, labels, tuple(names), table.source, table.ids, table.lines)
    if id_column is None:
        return data
    rows, different = _names(table, id_column, (codes != MISSING).any(axis=1))
    kept = rows >= 0
    ids = different[rows[kept]]
    if ids.has_duplicates:
        raise DataError(
            f"{table.source}: the ID {listing(ids[ids.duplicated()].unique())} is on more than one row. "
            "Give each person one row, or name the columns of a long table with long=."
        )
    return replace(data, cells=codes[kept], ids=ids, lines=None if table.lines is None else table.lines[kept])


def _long(table: _Table, long: list, names: list[str] | None, missing: set[str]) -> Responses:
    from scipy.sparse import csr_array

    if len(long) != 3:
        raise DataError(f"long={long!r} must name three columns: the person, the item and the response.")
    person, item, response = table.positions("long", long)
    answers, labels = code_cells(table.take([response]), missing)
    answers = answers[:, 0]
    rows, ids = _names(table, person, answers != MISSING)
    kept = rows >= 0
    columns, found = _names(table, item, kept, kept)
    rows, columns, answers = rows[kept], columns[kept], answers[kept]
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
    return Responses(cells, labels, tuple(found if names is None else names), table.source, ids)


def _names(
    table: _Table, column: int, needed: np.ndarray, among: np.ndarray | bool = True
) -> tuple[np.ndarray, "pd.Index"]:
    """Each row's position among a column's different names, or -1 if it has none. Rows that are `needed` must."""
    import pandas as pd

    try:
        raw, values = pd.factorize(table.take([column])[:, 0])
    except TypeError as error:
        raise DataError(
            f"{table.source}: each cell of {table.columns[column]!r} must hold one name ({error})."
        ) from None
    same, names = pd.factorize(np.array([*(text(value) or None for value in values), None], object))
    kept = (same[raw] >= 0) & among
    if (nameless := np.flatnonzero(needed & ~kept)).size:
        raise DataError(f"{table.source}, {table.place(nameless[0])}: column {table.columns[column]!r} is empty.")
    positions, title = np.full(len(raw), -1), table.columns[column]
    positions[kept], used = pd.factorize(same[raw[kept]])
    return positions, pd.Index(names[used], dtype=str, name="person" if title in _ROW_NAMES else title)


def _check_filled(table: _Table, n_persons: int, n_items: int) -> None:
    if not n_persons or not n_items:
        raise DataError(f"{table.source} has no {'items' if n_persons else 'persons'}.")


def _refuse_ids(data: Responses) -> None:
    distinct, answers = (data.counts > 0).sum(axis=1), data.counts.sum(axis=1)
    varied = (distinct >= 8) & (distinct >= 0.9 * answers) | (distinct > 20) & (2 * distinct > answers)
    for name, many, count in zip(data.items, varied.tolist(), distinct.tolist(), strict=True):
        if many or name.lower() == "id":
            raise DataError(
                f"{data.source}: column {name!r} has {count:,} different values and looks like an ID, not an item. "
                f"Pass id={name!r}, or choose the item columns with items=."
            )


def _by_name(key: object) -> bool:
    return isinstance(key, Mapping) or hasattr(key, "iloc")


def _long_labels(data: Responses) -> list[str]:
    """Those that one character of a key cannot stand for."""
    return [name for name in data.labels if len(name) > 1]


def _key(key: Any, data: Responses) -> tuple[str, ...]:
    if _by_name(key):
        given = {text(item): answer for item, answer in key.items()}
    else:
        answers, string = as_list(key), key_string(key)
        if string and len(string) == len(data.items) and identity(string) not in map(identity, _long_labels(data)):
            answers = list(string)
        elif string and len(string) > 2 and data.labels and not _long_labels(data):
            raise DataError(f"key= has {len(string)} characters for {len(data.items)} items in {data.source}.")
        if len(answers) not in (1, len(data.items)):
            raise DataError(f"key= has {len(answers)} labels for {len(data.items)} items. Give it by item name.")
        given = dict(zip(data.items, answers * (len(data.items) // len(answers)), strict=True))
    if several := [item for item in data.items if len(as_list(given.get(item))) > 1]:
        raise DataError(f"key= must give one label for each item, and has several for {listing(several)}.")
    labels = tuple("".join(map(label, as_list(given.get(item)))) for item in data.items)
    if unkeyed := [item for item, answer in zip(data.items, labels, strict=True) if identity(answer) in BLANKS]:
        raise DataError(
            f"key= has no label for {listing(unkeyed)} in {data.source}. "
            "Add it, or set the column aside with id= or items=."
        )
    return labels
