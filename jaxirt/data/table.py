"""Any source as named columns of cells, before they are told apart as IDs, items and background."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import DataError, listing
from .delimited import Sheet, read_sheet
from .formats import FORMATS, read_format
from .labels import text
from .responses import UNNAMED, Ids, Responses
from .strings import holds_strings, item_names, read_fixed_width, split_column

ROW_NAMES = ("", "Unnamed: 0")  # as R writes them, and as pandas then reads them


class Table(NamedTuple):
    source: str
    columns: list[str]
    take: Callable[[list[int]], np.ndarray]  # the cells of these columns
    ids: Ids = None
    lines: np.ndarray | None = None
    indexed: bool = False  # whether the first column is the ID unless another is named
    value_labels: Callable[[str], Mapping] | None = None  # what a column's codes stand for, in SPSS and Stata
    orders: Mapping[str, list] = {}  # the categories of each column that is an ordered Categorical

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
        return [index for index, name in enumerate(self.columns) if name in ROW_NAMES or (self.indexed and not index)]

    def id_column(self, id: object) -> int | None:
        return self.positions("id", [id])[0] if id is not None else 0 if self.unnamed()[:1] == [0] else None

    def item_columns(self, id: object, aside: list[str]) -> list[int]:
        """All but the ID, the unnamed columns and those set aside."""
        others = {self.id_column(id), *self.unnamed()}
        return [index for index, name in enumerate(self.columns) if index not in others and name not in aside]

    def place(self, row: int) -> str:
        return f"row {row}" if self.lines is None else f"line {self.lines[row]}"


def file_table(source: Any, names: list[str] | None, id: object, key: str | None, sheet: object) -> Table:
    path = Path(source).expanduser()
    if path.suffix.lower() in FORMATS:
        found = read_format(path, sheet)
        if isinstance(found, Sheet):
            return _sheet(source, found)
        return memory_table(found.frame, None)._replace(
            source=str(source), ids=None, lines=found.lines, indexed=found.indexed, value_labels=found.value_labels
        )
    if key and (fixed := read_fixed_width(path, key, None if id is None else text(id))):
        return _sheet(source, fixed._replace(header=[*fixed.header[: -len(key)], *_string_items(names, key)]))
    return _sheet(source, read_sheet(path))


def _sheet(source: object, sheet: Sheet) -> Table:
    return Table(str(source), list(map(text, sheet.header)), lambda chosen: sheet.cells[:, chosen], lines=sheet.lines)


def _string_items(names: list[str] | None, key: str) -> list[str]:
    return names if names is not None and len(names) == len(key) else item_names(len(key))


def split_strings(
    source: Any, table: Table, names: list[str] | None, id: object, key: str, aside: list[str]
) -> Table | None:
    """A column for each item, if the table's only item column holds response strings."""
    id_column, chosen = table.id_column(id), table.item_columns(id, aside)
    if names is not None and len(names) == 1:
        chosen = table.positions("items", names)
    if len(chosen) != 1 or not holds_strings(table.take(chosen)[:, 0], key):
        return None
    if isinstance(source, str | os.PathLike) and Path(source).suffix.lower() not in FORMATS:
        spaced = _sheet(source, read_sheet(Path(source).expanduser(), keep_spaces=True))  # a first answer may be blank
        table = spaced if spaced.columns == table.columns else table
    name, items = table.columns[chosen[0]], _string_items(names, key)
    cells = split_column(table.take(chosen)[:, 0], name, key, table.source, table.place)
    if names is not None and len(names) not in (1, len(key)):
        raise DataError(f"items= has {len(names)} names, but key= has {len(key)} characters.")
    others = [] if id_column is None else [id_column]
    others += [index for index, title in enumerate(table.columns) if title in aside and index != id_column]
    if others:
        cells = np.column_stack([*(table.take([index]).astype(object) for index in others), cells])
    columns = [*(table.columns[index] for index in others), *items]
    return table._replace(columns=columns, take=lambda own: cells[:, own], indexed=id_column is not None)


def memory_table(source: Any, names: list[str] | None) -> Table:
    if isinstance(source, Responses):
        spelled = np.array([*source.labels, None], object)
        return Table(
            source.source, list(source.items), lambda own: spelled[source.select(own).codes], source.ids, source.lines
        )
    if hasattr(source, "iloc"):
        frame = source if source.ndim == 2 else source.to_frame().T

        def take(chosen: list[int]) -> np.ndarray:
            part = frame.iloc[:, chosen]
            plain = len(chosen) != 1 or (isinstance(kind := part.dtypes.iloc[0], np.dtype) and kind.kind in "iu")
            return part.to_numpy(None if plain else object)

        orders = {
            text(name): list(kind.categories) for name, kind in frame.dtypes.items() if getattr(kind, "ordered", False)
        }
        return Table("the DataFrame", [text(name) for name in frame.columns], take, frame.index, orders=orders)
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
        array = np.where(source.mask, np.nan if array.dtype.kind in "biuf" else None, array)
    columns = list(map(str, range(array.shape[1])))
    everything = list(range(array.shape[1]))
    table = Table(UNNAMED, columns, lambda chosen: array if chosen == everything else array[:, chosen])
    if names is None:
        return table
    renamed = len(names) == len(columns) and not set(names) <= set(columns)
    return table._replace(source="the named array", columns=names if renamed else columns)
