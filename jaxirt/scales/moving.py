"""The same curves on another scale of ability, which is what linking and rotation both produce.

theta' = matrix @ theta + shift
slope' = slope @ inverse(matrix),  intercept' = intercept - slope' . shift
"""

import os
from dataclasses import dataclass, fields

import numpy as np

from ..design import Design
from ..results import table
from ..results.calibration import Calibration
from ..results.table import Scale


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Moved(Calibration):
    def save(self, path: str | os.PathLike) -> None:
        """Write the parameters. `jaxirt.load` opens them as a plain calibration."""
        Calibration(**{each.name: getattr(self, each.name) for each in fields(Calibration)}).save(path)


def moved(source: Calibration, design: Design, matrix: np.ndarray, shift: np.ndarray) -> dict[str, np.ndarray]:
    """The columns of the table under `design`. The standard errors are still those of the rows in `source`."""
    reported, scale = table.unpacked(source.design, source.columns["estimate"])
    items = design.layout.coefficients(reported)
    items[..., :-1] = items[..., :-1] @ np.linalg.inv(matrix)
    items[..., -1] -= items[..., :-1] @ shift
    columns = Calibration.given(design, design.layout.reported(items), _moved_scale(scale, matrix, shift)).columns

    before = {labels: row for row, labels in enumerate(table.row_labels(source.design))}
    rows = np.array([before.get(labels, -1) for labels in table.row_labels(design)])
    for name in ("se", "status"):
        columns[name] = np.where(rows >= 0, source.columns[name][rows], columns[name])
    return columns


def _moved_scale(scale: Scale, matrix: np.ndarray, shift: np.ndarray) -> Scale:
    root = matrix * scale.sd @ scale.root
    sd = np.linalg.norm(root, axis=1)
    return Scale(
        correlations=root @ root.T / np.outer(sd, sd),
        mean=matrix @ np.broadcast_to(scale.mean, len(matrix)) + shift,
        variance=sd**2,
        others=tuple(_moved_scale(group, matrix, shift) for group in scale.others),
        coefficients=scale.coefficients @ matrix.T,
        centres=scale.centres,
    )
