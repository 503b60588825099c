"""Responses as small integer codes, with the labels and names that give them meaning."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy import pandas as pd
lazy from scipy.sparse import csr_array

from ..cores import in_spans
from ..errors import DataError, listing
from .labels import is_number

MAX_CELLS = 2_000_000_000
MISSING = -1
UNNAMED = "the array"
"""The source of responses whose items are known only by position."""

# A class evaluates the types of its fields, which would load these libraries. An alias puts that off.
type Cells = np.ndarray | csr_array
type Ids = pd.Index | None


class Groups(NamedTuple):
    names: tuple[str, ...]  # the reference first
    codes: np.ndarray  # (N,) each person's position in `names`


@dataclass(frozen=True, eq=False, repr=False)
class Responses:
    """What `read` and `simulate` return."""

    cells: Cells  # `codes` or, if they are mostly missing, `answers`
    labels: tuple[str, ...]  # in order; some may be unused
    items: tuple[str, ...]
    source: str  # what to call them in a message
    ids: Ids = None
    lines: np.ndarray | None = None  # (N,) where each person is in the file
    key: tuple[str, ...] | None = None  # each item's correct label, or "" where it has none
    abilities: np.ndarray | None = None  # the true ones of simulated persons, (N,) or (N, m)
    seed: int | None = None  # of a simulation
    groups: Groups | None = None
    weights: np.ndarray | None = None  # (N,) sampling weights
    covariates: dict[str, np.ndarray] | None = None  # each (N,): floats, or text in an object array
    order: tuple[str, ...] = ()  # the labels that the user ranked, lowest first; `labels` begins with those it has

    def __len__(self) -> int:
        return self.cells.shape[0]

    @property
    def is_sparse(self) -> bool:
        return not isinstance(self.cells, np.ndarray)

    @cached_property
    def codes(self) -> np.ndarray:
        """(N, I) positions in `labels`, or MISSING."""
        if isinstance(self.cells, np.ndarray):
            return self.cells
        if len(self) * len(self.items) > MAX_CELLS:
            raise DataError(
                f"{self.source} has {len(self):,} persons and {len(self.items):,} items. This step needs a cell for "
                f"each pair, and takes {MAX_CELLS:,}. Scoring, fit and the default sampler stay sparse."
            )
        return self.cells.toarray() - 1

    def answers(self) -> csr_array:
        """(N, I) `codes` + 1, so that missing cells take no room."""
        if not isinstance(self.cells, np.ndarray):
            return self.cells
        places, bounds = np.flatnonzero(self.cells != MISSING), np.append(0, self.lengths.cumsum())
        columns = (places % len(self.items)).astype(np.int32)
        return csr_array((self.cells.ravel()[places] + 1, columns, bounds.astype(np.int32)), self.cells.shape)

    @cached_property
    def lengths(self) -> np.ndarray:
        """(N,) how many answers each person gave."""
        if isinstance(self.cells, np.ndarray):
            return (self.cells != MISSING).sum(axis=1, dtype=np.int32)
        return np.diff(self.cells.indptr)

    @property
    def persons(self) -> pd.Index:
        """The IDs, or else row numbers from 0."""
        return pd.RangeIndex(len(self), name="person") if self.ids is None else self.ids

    @cached_property
    def counts(self) -> np.ndarray:
        """(I, labels): how often each item drew each label."""
        counts = np.zeros((len(self.items), len(self.labels)), int)
        if not isinstance(self.cells, np.ndarray):
            flat = self.cells.indices * np.int64(len(self.labels)) + self.cells.data - 1
            return np.bincount(flat, minlength=counts.size).reshape(counts.shape)
        if len(self.labels) > 16:
            for row, column in zip(counts, self.codes.T, strict=True):
                row += np.bincount(column + 1, minlength=len(row) + 1)[1:]
            return counts
        codes = self.cells
        return sum(in_spans(lambda rows: _counted(codes[rows], len(self.labels)), len(self), codes.size), counts)

    def take(self, rows: np.ndarray) -> Responses:
        """Some of the persons, by position or by mask. They keep their IDs or row numbers."""
        arrays = {name: getattr(self, name) for name in ("cells", "lines", "abilities", "weights")}
        return replace(
            self,
            **{name: array[rows] for name, array in arrays.items() if array is not None},
            ids=self.persons[rows],
            groups=self.groups and self.groups._replace(codes=self.groups.codes[rows]),
            covariates=self.covariates and {name: values[rows] for name, values in self.covariates.items()},
        )

    def select(self, columns: list[int]) -> Responses:
        """Some of the items, by position."""
        cells = (
            self.cells.take(columns, 1)
            if isinstance(self.cells, np.ndarray)
            else self.cells[:, columns].sorted_indices()
        )
        key = tuple(self.key[column] for column in columns) if self.key else ()
        return replace(
            self, cells=cells, items=tuple(self.items[column] for column in columns), key=key if any(key) else None
        )

    def with_labels(self, labels: list[str]) -> Responses:
        """Recoded for another order of the labels. Answers with a label that is left out become missing."""
        position = {name: code for code, name in enumerate(labels)}
        recode = np.array([*(position.get(name, MISSING) for name in self.labels), MISSING], self.cells.dtype)
        if isinstance(self.cells, np.ndarray):
            return replace(self, cells=recode[self.cells], labels=tuple(labels))
        cells = self.cells.copy()
        cells.data = recode[cells.data - 1] + 1
        cells.eliminate_zeros()
        return replace(self, cells=cells, labels=tuple(labels))

    def locate(self, item: int, code: int) -> str:
        """Where a label first occurs on an item, for a message."""
        column = self.cells[:, item] if isinstance(self.cells, np.ndarray) else self.cells[:, [item]].toarray() - 1
        return f"{self.source}, {self.place(int(np.argmax(column == code)))}, column {self.items[item]!r}"

    def place(self, row: int) -> str:
        """Where a person is, for a message."""
        if self.lines is not None:
            return f"line {self.lines[row]}"
        return f"row {row}" if self.ids is None else f"row {str(self.ids[row])!r}"

    def first_place(self, among: np.ndarray, label: str) -> str:
        """The same, on the first of the items `among` (I,) that has it."""
        code = self.labels.index(label)
        return self.locate(int(np.argmax(among & (self.counts[:, code] > 0))), code)

    def to_frame(self) -> pd.DataFrame:
        """A row for each person and a column for each item. Labels that are all numbers come back as numbers."""
        if all(is_number(name) and not name.isalpha() and len(name) < 16 for name in self.labels):
            cells = np.array([*map(float, self.labels), np.nan])[self.codes]
            if not any("." in name for name in self.labels) and self.counts.sum() == cells.size:
                cells = cells.astype(int)
        else:
            cells = np.array([*self.labels, None], object)[self.codes]
        return pd.DataFrame(cells, index=self.persons, columns=list(self.items))

    def __repr__(self) -> str:
        used = [name for name, count in zip(self.labels, self.counts.sum(axis=0), strict=True) if count]
        lines = [
            f"Responses of {len(self):,} persons to {len(self.items):,} items, from {self.source}",
            f"Items: {listing(self.items)}",
            f"Labels: {listing(used)}{', with a key' if self.key else ''}; "
            f"{1 - self.counts.sum() / (len(self) * len(self.items)):.1%} of cells are missing",
        ]
        if self.order:
            lines.append(f"Order, from lowest: {listing(self.order)}")
        if self.groups:
            lines.append(f"Groups, the reference first: {listing(self.groups.names)}")
        if self.weights is not None:
            lines.append(f"Weights: {self.weights.min():g} to {self.weights.max():g}, sum {self.weights.sum():g}")
        if self.covariates:
            lines.append(f"Covariates: {listing(self.covariates)}")
        return "\n".join(lines)


def _counted(codes: np.ndarray, n_labels: int) -> np.ndarray:
    counts = np.zeros((codes.shape[1], n_labels), int)
    whole = len(codes) // 255 * 255  # sums of 255 bytes cannot overflow, and run many times faster than wide ones
    for code in range(n_labels):
        hits = (codes == code).view(np.uint8)
        bytewise = hits[:whole].reshape(255, -1).sum(axis=0, dtype=np.uint8).reshape(-1, len(counts))
        counts[:, code] = bytewise.sum(axis=0, dtype=int) + hits[whole:].sum(axis=0, dtype=int)
    return counts
