"""Item parameters with their labels: what scoring and simulation need."""

import html
import os
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
lazy import pandas as pd

from ..core.integration import Banks
from ..core.model import logits
from ..data.reading import read
from ..data.responses import Responses
from ..design import Design
from ..errors import DataError, announce, whole_number
from ..families import Family
from ..families.base import ABSENT
from ..runtime import precise, settled_seed
from . import saving, scores, summary, table


@partial(jax.jit, static_argnums=0)
def _curves(family: Family, items: jax.Array, abilities: jax.Array) -> jax.Array:
    return jnp.exp(family.log_probabilities(logits(items, abilities)))


class Arrays(NamedTuple):
    items: np.ndarray  # (I, K, m + 1) coefficients on abilities with mean 0 and variance 1
    active: np.ndarray  # (I,) which items have estimates
    scale: table.Scale


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration:
    design: Design
    columns: dict[str, np.ndarray]  # of the parameter table, less its labels
    direction: str = "the parameters given"
    notices: tuple[str, ...] = ()
    responses: Responses | None = field(default=None, metadata={"saved": False})  # from which it was estimated

    @staticmethod
    def given(design: Design, reported: np.ndarray, scale: table.Scale) -> Calibration:
        """From known coefficients (I, categories, m + 1)."""
        # There and back, so that parameters under any other constraint are reported under ours.
        reported = design.layout.reported(design.layout.coefficients(reported))
        reported[~np.isfinite(reported).all(axis=(1, 2)) | ~design.options[:, 1]] = np.nan
        values = table.rows(design, reported, table.difficulties(reported), scale.values(design))
        status = np.where(np.isnan(values), table.NOT_ESTIMABLE, table.FIXED)
        columns = {"estimate": values, "se": np.full_like(values, np.nan), "status": status}
        return Calibration(design=design, columns=columns)

    @cached_property
    def parameters(self) -> pd.DataFrame:
        """A row for each parameter, with its estimate, standard error and status."""
        return table.frame(self.design, self.columns)

    @cached_property
    def arrays(self) -> Arrays:
        reported, scale = table.unpacked(self.design, self.columns["estimate"])
        active = np.isfinite(reported).all(axis=(1, 2))
        return Arrays(self._coefficients(reported, active, scale), active, scale)

    def _coefficients(self, reported: np.ndarray, active: np.ndarray, scale: table.Scale) -> np.ndarray:
        items = self.design.layout.coefficients(reported)
        items[..., -1] += (items[..., :-1] * scale.mean).sum(axis=-1)
        items[..., :-1] *= scale.sd
        items[..., -1] += self.design.layout.preset
        items[..., ~active, :, :] = [0] * len(self.design.factors) + [ABSENT]
        return items

    def curves(self, z: np.ndarray) -> np.ndarray:
        """Each option's probability (I, C, points) at standardised abilities (m, points)."""
        with precise():
            return np.asarray(_curves(self.design.family, self.arrays.items, np.asarray(z, float)))

    @property
    def option_values(self) -> np.ndarray:
        return self.design.option_values

    def responses_for(self, data: Any = None) -> Responses:
        """`data`, or else the responses from which this was estimated."""
        if data is None and self.responses is None:
            raise DataError("This calibration holds no responses, since they are never saved. Pass them as data=.")
        return read(self.responses if data is None else data)

    def _banks(self, count: int) -> Banks:
        """`count` sets of item parameters. Here they are taken as known, so all are the same."""
        return Banks(*(np.repeat(each[None], count, axis=0) for each in (self.arrays.items, self.arrays.scale.root)))

    @property
    def _scoring_banks(self) -> Banks:
        return self._banks(1)

    def score(self, data: Any, method: str = "eap") -> pd.DataFrame:
        """Each person's ability and its standard error, by "eap", "map", "ml" or "wle". Items are matched by name."""
        with precise():
            scored, notices = scores.score(self.design, self._scoring_banks, *self.arrays[1:], read(data), method)
        announce(notices)
        return scored

    def plausible_values(self, data: Any, n_values: int = 5, seed: int | None = None) -> pd.DataFrame:
        """Random draws from each person's posterior, in the columns `pv1`, `pv2`, ... The seed is in `.attrs`."""
        banks = self._banks(whole_number("n_values", n_values, 1, 1000))
        with precise():
            return scores.plausible_values(self.design, banks, *self.arrays[1:], read(data), settled_seed(seed))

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
