"""What is kept of each fit in a study, as arrays with a row for each replication."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from ..results import table

OF_FIT = ("converged", "failed", "log_likelihood", "steps", "seed")
OF_ROW = ("truth", "estimate", "se", "status")
OF_POSTERIOR = ("lower", "upper", "ess_bulk", "ess_tail", "r_hat")
_TYPES = {"status": np.int8, "converged": bool, "failed": bool}


class Outcomes(NamedTuple):
    cell: int
    replications: np.ndarray  # (R,) their numbers, rising
    fits: dict[str, np.ndarray]  # each (R,)
    columns: dict[str, np.ndarray]  # each (R, rows)
    notices: np.ndarray  # (R,) text
    devices: np.ndarray  # (R,) the kind that ran each; empty if an old file did not record it

    @classmethod
    def blank(cls, cell: int, replications: np.ndarray, n_rows: int, sampled: bool, device: str = "") -> Outcomes:
        """As if nothing had been estimated."""
        count = len(replications)
        fits = {name: np.zeros(count, bool) if name in _TYPES else np.full(count, np.nan) for name in OF_FIT}
        columns: dict = {name: np.full((count, n_rows), np.nan) for name in OF_ROW + OF_POSTERIOR * sampled}
        columns["status"] = np.full((count, n_rows), table.NOT_ESTIMABLE, np.int8)
        return cls(cell, replications, fits, columns, np.full(count, "", object), np.array([device] * count, object))

    def only(self, rows: np.ndarray) -> Outcomes:
        fits, columns = ({name: values[rows] for name, values in part.items()} for part in (self.fits, self.columns))
        return Outcomes(self.cell, self.replications[rows], fits, columns, self.notices[rows], self.devices[rows])

    def as_saved(self) -> dict[str, Any]:
        return self._asdict() | {"notices": self.notices.tolist(), "devices": self.devices.tolist()}

    @classmethod
    def from_saved(cls, saved: dict[str, Any], cells: list[dict[str, Any]]) -> Outcomes:
        """Raises ValueError or LookupError if the parts do not agree."""
        numbers, n_rows = saved["replications"].astype(int), len(cells[saved["cell"]]["rows"])
        whole = cls.blank(saved["cell"], numbers, n_rows, "lower" in saved["columns"])
        for part in ("fits", "columns"):
            for name, values in getattr(whole, part).items():
                values[...] = saved[part][name].reshape(values.shape)
        for texts, given in (whole.notices, saved["notices"]), (whole.devices, saved.get("devices", whole.devices)):
            texts[:] = np.array(list(map(str, given)), object).reshape(len(numbers))
        if not np.isin(whole.columns["status"], range(len(table.STATUSES))).all() or saved["cell"] < 0:
            raise ValueError
        return whole


def joined(parts: Iterable[Outcomes]) -> list[Outcomes]:
    """One for each cell that has any, in order. A replication that was run twice counts once."""
    by_cell: dict[int, list[Outcomes]] = {}
    for part in parts:
        if len(part.replications):
            by_cell.setdefault(part.cell, []).append(part)
    return [_joined(by_cell[cell]) for cell in sorted(by_cell)]


def _joined(parts: list[Outcomes]) -> Outcomes:
    numbers, first = np.unique(np.concatenate([part.replications for part in parts]), return_index=True)
    fits, columns = (
        {name: np.concatenate([each[name] for each in own])[first] for name in own[0]}
        for own in ([part.fits for part in parts], [part.columns for part in parts])
    )
    notices, devices = np.concatenate([(part.notices, part.devices) for part in parts], axis=1)[:, first]
    return Outcomes(parts[0].cell, numbers, fits, columns, notices, devices)
