"""Item parameters with their labels: what scoring and simulation need."""

import html
import os
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ..core.model import ABSENT
from ..data.reading import read
from ..design import Design
from ..errors import announce
from ..runtime import precise
from . import saving, scores, summary, table

if TYPE_CHECKING:
    import pandas as pd


class Arrays(NamedTuple):
    items: np.ndarray  # (I, K, m + 1) logit coefficients on abilities with mean 0 and variance 1
    active: np.ndarray  # (I,) which items have estimates
    scale: table.Scale


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration:
    design: Design
    columns: dict[str, np.ndarray]  # of the parameter table, less its labels
    direction: str = "the parameters given"
    notices: tuple[str, ...] = ()

    @cached_property
    def parameters(self) -> "pd.DataFrame":
        """A row for each parameter, with its estimate, standard error and status."""
        return table.frame(self.design, self.columns)

    @cached_property
    def arrays(self) -> Arrays:
        reported, scale = table.unpacked(self.design, self.columns["estimate"])
        active = np.isfinite(reported).all(axis=(1, 2))
        items = self.design.family.from_reported(reported).copy()
        items[..., -1] += (items[..., :-1] * scale.mean).sum(axis=2)
        items[..., :-1] *= scale.sd
        items[~(self.design.options[:, 1:] & active[:, None])] = [0] * len(self.design.factors) + [ABSENT]
        return Arrays(items, active, scale)

    def score(self, data: Any, method: str = "eap") -> "pd.DataFrame":
        """Each person's ability and its standard error, by "eap", "map", "ml" or "wle". Items are matched by name."""
        with precise():
            scored, notices = scores.score(self.design, *self.arrays, read(data), method)
        announce(notices)
        return scored

    def save(self, path: str | os.PathLike) -> None:
        """Write a JSON file that `jaxirt.load` opens. An existing file is replaced only once the new one is whole."""
        saving.save(self, path)

    def facts(self) -> list[str]:
        """The lines above the table in the summary."""
        return [summary.heading(self.design), summary.conventions(self.design, self.direction)]

    def summary(self, notices: bool = True) -> str:
        """What printing shows."""
        tables = [part.to_string(index=False) for part in summary.tables(self.parameters)]
        return "\n\n".join(["\n".join(self.facts()), *tables, *(self.notices if notices else ())])

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        above, below = (
            "".join(f"<p>{html.escape(line)}</p>" for line in part) for part in (self.facts(), self.notices)
        )
        return above + "".join(part.to_html(index=False) for part in summary.tables(self.parameters)) + below
