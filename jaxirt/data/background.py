"""What is known of each person beside their answers: a group, a weight and covariates."""

import re
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import replace
from typing import Any, NamedTuple, NoReturn

import numpy as np
lazy import pandas as pd

from ..errors import DataError, listing
from .coding import distinct, merged
from .labels import BLANKS, as_list, identity, is_number, label, text
from .responses import MISSING, Groups, Responses
from .table import Table

MAX_GROUPS = 1_000
MAX_LEVELS = 100
_NUMBER = re.compile(r"[+-]?(([0-9]+[.,]?[0-9]*|[.,][0-9]+)(e[+-]?[0-9]+)?|inf)")
_THOUSANDS = re.compile(r"[+-]?[1-9][0-9]{0,2},[0-9]{3}")
_GROUPED = re.compile(r"[+-]?[0-9]{1,3}([.,'\s][0-9]{3})+([.,][0-9]+)?")


class Background(NamedTuple):
    """These arguments of `read`, as the user gave them."""

    group: Any
    reference: Any
    weights: Any
    covariates: Any

    def needs_header(self) -> bool:
        return any(isinstance(given, str) for given in (self.group, self.weights, self.covariates))

    def columns(self, table: Table) -> list[str]:
        """The columns of the table that these take, which are therefore not items."""
        given = [("group", self.group), ("weights", self.weights)]
        given += [("covariates", values) for values in _covariates(self.covariates, table).values()]
        names = []
        for argument, values in given:
            if _is_name(values):
                names.append(table.columns[table.positions(argument, [values])[0]])
            elif _is_column(values, table):
                names.append(text(values.name))
        return names

    def added_to(self, data: Responses, table: Table, persons: np.ndarray) -> Responses:
        """`persons` holds the person on each row of the table, or -1."""
        found: dict[str, Any] = {}
        if self.group is not None:
            column = _column("group", "group=", self.group, data, table, persons)
            found["groups"] = _groups(column, self.reference)
        elif self.reference is not None:
            if data.groups is None:
                raise DataError(f"reference={self.reference!r} names a group. Pass group= too.")
            found["groups"] = _with_reference(data.groups, self.reference)
        if self.weights is not None:
            found["weights"] = _weights(_column("weights", "weights=", self.weights, data, table, persons))
        if covariates := _covariates(self.covariates, table, data):
            found["covariates"] = {
                name: _covariate(_column("covariates", f"covariate {name!r}", given, data, table, persons))
                for name, given in covariates.items()
            }
        return replace(data, **found) if found else data


class _Column(NamedTuple):
    title: str  # what to call it in a message
    cells: np.ndarray  # (rows,)
    persons: np.ndarray  # (rows,) the person on each, or -1
    place: Callable[[int], str]
    data: Responses
    value_labels: Mapping[str, str] = {}  # by the identity of the code

    def refuse(self, row: int, problem: str) -> NoReturn:
        raise DataError(f"{self.data.source}, {self.place(row)}, {self.title}: {problem}")

    def require(self, good: np.ndarray, problem: str) -> None:
        if (bad := np.flatnonzero(~good & (self.persons >= 0))).size:
            self.refuse(bad[0], f"{text(self.cells[bad[0]])!r} {problem}")

    def by_person(self, values: np.ndarray) -> np.ndarray:
        """The one value on each person's rows. NaN is a blank, which only a person with no answers is left with."""
        rows = np.flatnonzero(~np.isnan(values) & (self.persons >= 0))
        first = np.full(len(self.data), len(values))
        np.minimum.at(first, self.persons[rows], rows)
        own = np.append(values, np.nan)[first]
        if (changed := rows[values[rows] != own[self.persons[rows]]]).size:
            row, person = changed[0], self.persons[changed[0]]
            self.refuse(
                row,
                f"person {self.data.persons[person]!r} has {text(self.cells[row])!r} here, but "
                f"{text(self.cells[first[person]])!r} on {self.place(first[person])}. Give each person one value.",
            )
        if (blank := np.flatnonzero(np.isnan(own) & ((self.data.lengths > 0) | (not rows.size)))).size:
            row = int(np.argmax(self.persons == blank[0]))
            self.refuse(row, "the value is blank, or a mark of a blank such as NA. Give one, or leave the person out.")
        return own


def _is_name(given: object) -> bool:
    return given is not None and (isinstance(given, str) or not isinstance(given, Iterable))


def _is_column(given: Any, table: Table) -> bool:
    """Whether this is one of the table's own columns, as in read(frame, group=frame["sex"])."""
    if not hasattr(given, "iloc") or given.ndim != 1 or text(given.name) not in table.columns:
        return False
    cells = table.take([table.columns.index(text(given.name))])[:, 0]
    return len(cells) == len(given) and list(map(text, cells)) == list(map(text, given))


def _covariates(given: Any, table: Table, data: Responses | None = None) -> dict[str, Any]:
    """Each covariate by its name: a column's name, or values."""
    if given is None:
        return {}
    if hasattr(given, "columns"):
        if data is not None and data.ids is not None and list(given.columns).count(data.ids.name) == 1:
            given = given.set_index(data.ids.name)
        pairs = list(given.items())
    elif isinstance(given, Mapping):
        pairs = list(given.items())
    elif hasattr(given, "iloc"):
        pairs = [("covariate" if given.name is None else given.name, given)]
    elif _are_names(given, table, data):
        pairs = [(name, name) for name in as_list(given)]
    elif (array := _array("covariates=", given)).ndim == 2:
        pairs = [(f"covariate{number}", values) for number, values in enumerate(array.T, 1)]
    else:
        pairs = [("covariate", array)]
    if len(named := {text(name): values for name, values in pairs}) < len(pairs):
        raise DataError(f"covariates= repeats a name among {listing(name for name, _ in pairs)}. Give each once.")
    return named


def _are_names(given: Any, table: Table, data: Responses | None) -> bool:
    """Whether a list names columns, and does not hold a value for each person."""
    if isinstance(given, np.ndarray) and (given.ndim != 1 or given.dtype.kind not in "OU"):
        return False
    names = as_list(given)
    if not all(map(_is_name, names)):
        return False
    if _is_name(given) or (
        len(names) <= len(table.columns) and len(names) == len({*map(text, names)} & {*table.columns})
    ):
        return True
    return data is not None and len(names) != len(data) and len({*names}) == len(names) and isinstance(names[0], str)


def _array(title: str, given: Any) -> np.ndarray:
    if isinstance(given, Set):
        raise DataError(f"{title} must be in the order of the persons, and a set has no order.")
    if np.ma.is_masked(given):
        return np.array(given.tolist(), object)
    return np.asarray(given) if hasattr(given, "__array__") else np.array(list(given), object)


def _column(argument: str, title: str, given: Any, data: Responses, table: Table, persons: np.ndarray) -> _Column:
    if _is_name(given):
        name, cells = text(given), table.take(table.positions(argument, [given]))[:, 0]
        labels = table.value_labels(name) if table.value_labels else {}
        known = {identity(label(code)): label(shown) for code, shown in labels.items()}
        apart = len(set(map(identity, known.values())) - BLANKS) == len(known)
        return _Column(f"column {name!r}", cells, persons, table.place, data, known if apart else {})
    if isinstance(given, Mapping):
        given = pd.Series(list(given.values()), list(map(text, given)), object)
    cells = _array(title, given)
    cells = cells[:, 0] if cells.shape[1:] == (1,) else cells
    if cells.ndim != 1:
        raise DataError(f"{title} must be a column's name or one value for each person; its shape is {cells.shape}.")
    on_table = len(data) != len(cells) == len(persons)
    if hasattr(given, "iloc") and (match := _matched(title, given.index, data, table)):
        cells, on_table = cells[match[0]], match[1]
    if on_table:
        return _Column(title, cells, persons, table.place, data)
    if len(cells) != len(data):
        raise DataError(f"{title} has {len(cells):,} values, but {data.source} has {len(data):,} persons.")
    return _Column(title, cells, np.arange(len(data)), data.place, data)


def _matched(title: str, index: Any, data: Responses, table: Table) -> tuple[np.ndarray | slice, bool] | None:
    """The entries of a Series to take, and whether for the table's rows or its persons; None to go by position."""
    if data.ids is None:
        return None
    by_id = index.name is not None and index.name == data.ids.name
    if table.ids is not None and index.equals(table.ids) and (data.ids is table.ids or not by_id):
        return slice(None), True
    numbered = index.name is None and index.equals(pd.RangeIndex(len(index)))  # pandas' default, which holds no IDs
    own = pd.Index(list(map(text, index)))
    if own.has_duplicates:
        raise DataError(f"{title} has more than one value for {listing(own[own.duplicated()].unique())}. Keep one.")
    for ids, on_table in [(None if numbered else data.ids, False), (None if by_id else table.ids, True)]:
        if ids is not None and ((rows := own.get_indexer(pd.Index(list(map(text, ids))))) >= 0).all():
            return rows, on_table
    if numbered:
        return None
    absent = [name for name in map(text, data.ids) if name not in own]
    raise DataError(
        f"{title} has no value for {listing(absent)} of {data.source}. "
        "Index it by their IDs, or pass an array in the order of the persons."
    )


def _natural(name: str) -> tuple:
    """Numbers by value, then words, with G2 before G10."""
    if is_number(name):
        return 0, float(identity(name))
    return 1, [float(part) if index % 2 else part for index, part in enumerate(re.split("([0-9]+)", identity(name)))]


def _levels(column: _Column, most: int, advice: str) -> Groups:
    """The different labels in order, and each person's; -1 for a blank."""
    codes, labels = merged(*distinct(column.cells, column.title), ())
    broken = [code for code, name in enumerate(labels) if "\n" in name]
    column.require(~np.isin(codes, broken), "runs over several lines. Look for a stray quote.")
    own = np.nan_to_num(column.by_person(np.where(codes == MISSING, np.nan, codes)), nan=MISSING).astype(int)
    used = np.unique(own[own != MISSING])
    if len(used) > most:
        raise DataError(
            f"{column.data.source}, {column.title}: {len(used):,} different values, over {most:,}. {advice}"
        )
    shown = {code: column.value_labels.get(identity(labels[code]), labels[code]) for code in used.tolist()}
    order = sorted(shown, key=lambda code: _natural(shown[code]))
    recode = np.full(len(labels) + 1, MISSING, np.int32)
    recode[order] = range(len(order))
    return Groups(tuple(shown[code] for code in order), recode[own])


def _groups(column: _Column, reference: object) -> Groups:
    groups = _levels(column, MAX_GROUPS, "Check that this is the group, or merge small groups.")
    if reference is not None:
        groups = _with_reference(groups, column.value_labels.get(identity(label(reference)), reference))
    return groups._replace(codes=np.maximum(groups.codes, 0))


def _with_reference(groups: Groups, reference: object) -> Groups:
    order = sorted(groups.names, key=lambda name: (identity(name) != identity(label(reference)), _natural(name)))
    if identity(order[0]) != identity(label(reference)):
        raise DataError(f"reference={reference!r} is not one of the groups: {listing(groups.names)}.")
    return Groups(tuple(order), np.array([*map(order.index, groups.names), MISSING], np.int32)[groups.codes])


def _numbers(column: _Column) -> tuple[np.ndarray, np.ndarray]:
    """Each row's number or NaN, and whether it holds a word."""
    cells = (
        pd.Series(column.cells, dtype=object).infer_objects() if column.cells.dtype.kind not in "biuf" else column.cells
    )
    if cells.dtype.kind in "biuf":
        return np.asarray(cells, float), np.zeros(len(cells), bool)
    codes, values = distinct(column.cells, column.title)
    written = [*(text(value).casefold() for value in values), ""]  # not as labels, for which 2,000 is 2
    plain = [name.replace(",", ".") if _NUMBER.fullmatch(name) else identity(name) for name in written]
    numbers = np.array([float(name) if _NUMBER.fullmatch(name) else np.nan for name in plain])
    commas = [code for code, name in enumerate(written) if "," in name and _NUMBER.fullmatch(name)]
    if all(_THOUSANDS.fullmatch(written[code]) for code in commas):
        column.require(~np.isin(codes, commas), "may have a decimal comma or a thousands comma. Use a point, or none.")
    grouped = [bool(_GROUPED.fullmatch(name)) for name in written] & (np.isnan(numbers) | bool(commas))
    grouped[commas] = False  # which leaves 1,200.5, and 1.200 beside decimal commas
    column.require(~grouped[codes], "seems to have a thousands separator. Write numbers without them.")
    return numbers[codes], (np.isnan(numbers) & [name not in BLANKS for name in written])[codes]


def _weights(column: _Column) -> np.ndarray:
    numbers, words = _numbers(column)
    column.require(~(words | np.isinf(numbers) | (numbers < 0)), "is not a weight. Give a finite number, 0 or more.")
    weights = np.nan_to_num(column.by_person(numbers))
    answered = column.data.lengths > 0
    if not weights[answered if answered.any() else slice(None)].any():
        raise DataError(f"{column.data.source}, {column.title}: every weight is 0. Give some persons a positive one.")
    return weights


def _covariate(column: _Column) -> np.ndarray:
    numbers, words = _numbers(column)
    known = ~np.isnan(numbers)
    labelled = column.value_labels and all(
        identity(label(code)) in column.value_labels for code in np.unique(numbers[known])
    )
    if labelled or words.sum() > known.sum():
        names, codes = _levels(column, MAX_LEVELS, "Make it numeric, or merge rare values.")
        return np.array(names, object)[np.maximum(codes, 0)]
    column.require(
        ~(words | np.isinf(numbers)), "is not a finite number, as the others are. Correct it, or make all text."
    )
    values = column.by_person(numbers)
    return np.where(np.isnan(values), np.nanmean(values), values)
