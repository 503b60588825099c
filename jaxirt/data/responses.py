"""Responses as small integer codes, with the labels and names that give them meaning."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from ..errors import listing
from .labels import is_number

if TYPE_CHECKING:
    import pandas as pd

MISSING = -1
UNNAMED = "the array"
"""The source of responses whose items are known only by position."""


@dataclass(frozen=True, eq=False, repr=False)
class Responses:
    """What `read` and `simulate` return."""

    codes: np.ndarray  # (N, I) positions in `labels`, or MISSING
    labels: tuple[str, ...]  # in order; some may be unused
    items: tuple[str, ...]
    source: str  # what to call them in a message
    ids: "pd.Index | None" = None
    lines: np.ndarray | None = None  # (N,) where each person is in the file
    key: tuple[str, ...] | None = None  # each item's correct label
    abilities: np.ndarray | None = None  # the true ones of simulated persons, (N,) or (N, m)
    seed: int | None = None  # of a simulation

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def persons(self) -> "pd.Index":
        """The IDs, or else row numbers from 0."""
        import pandas as pd

        return pd.RangeIndex(len(self), name="person") if self.ids is None else self.ids

    @cached_property
    def counts(self) -> np.ndarray:
        """(I, labels): how often each item drew each label."""
        counts = np.zeros((len(self.items), len(self.labels)), int)
        if len(self.labels) > 16:
            for row, column in zip(counts, self.codes.T, strict=True):
                row += np.bincount(column + 1, minlength=len(row) + 1)[1:]
            return counts
        whole = len(self) // 255 * 255  # sums of 255 bytes cannot overflow, and run many times faster than wide ones
        for code in range(len(self.labels)):
            hits = (self.codes == code).view(np.uint8)
            bytewise = hits[:whole].reshape(255, -1).sum(axis=0, dtype=np.uint8).reshape(-1, len(self.items))
            counts[:, code] = bytewise.sum(axis=0, dtype=int) + hits[whole:].sum(axis=0, dtype=int)
        return counts

    def locate(self, item: int, code: int) -> str:
        """Where a label first occurs on an item, for a message."""
        row = int(np.argmax(self.codes[:, item] == code))
        if self.lines is not None:
            place = f"line {self.lines[row]}"
        else:
            place = f"row {row}" if self.ids is None else f"row {str(self.ids[row])!r}"
        return f"{self.source}, {place}, column {self.items[item]!r}"

    def to_frame(self) -> "pd.DataFrame":
        """A row for each person and a column for each item. Labels that are all numbers come back as numbers."""
        import pandas as pd

        if all(is_number(name) and not name.isalpha() and len(name) < 16 for name in self.labels):
            cells = np.array([*map(float, self.labels), np.nan])[self.codes]
            if not any("." in name for name in self.labels) and self.counts.sum() == cells.size:
                cells = cells.astype(int)
        else:
            cells = np.array([*self.labels, None], object)[self.codes]
        return pd.DataFrame(cells, index=self.persons, columns=list(self.items))

    def __repr__(self) -> str:
        used = [name for name, count in zip(self.labels, self.counts.sum(axis=0), strict=True) if count]
        return (
            f"Responses of {len(self):,} persons to {len(self.items):,} items, from {self.source}\n"
            f"Items: {listing(self.items)}\n"
            f"Labels: {listing(used)}{', with a key' if self.key else ''}; "
            f"{1 - self.counts.sum() / self.codes.size:.1%} of cells are missing"
        )
