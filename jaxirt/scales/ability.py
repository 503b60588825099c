"""The distribution of ability over which a test's properties are averaged."""

from typing import Any

import numpy as np

from ..data.labels import text
from ..errors import DataError, listing
from ..results.calibration import Calibration
from ..results.table import Scale


def checked(calibration: Any, argument: str = "calibration") -> Calibration:
    if not isinstance(calibration, Calibration):
        raise DataError(f"{argument}= must be a fit, a posterior, or the result of jaxirt.from_parameters or load.")
    return calibration


def one_factor(calibration: Any, purpose: str, argument: str = "calibration") -> Calibration:
    if len(factors := checked(calibration, argument).design.factors) > 1:
        raise DataError(
            f"{purpose} needs one factor, and {argument}= has {listing(factors)}. Fit each factor's items on their own."
        )
    return calibration


def normal_grid(reach: float, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced nodes, and their weights under the standard normal."""
    nodes = np.linspace(-reach, reach, count)
    density = np.exp(-(nodes**2) / 2)
    return nodes, density / density.sum()


def usual_range(calibration: Calibration, factor: int = 0) -> tuple[float, float]:
    """The reference group's mean and standard deviation.

    With covariates the table's mean is where they are all 0, which may be far from anyone. A fit centres persons on 0.
    """
    design, scale = calibration.design, calibration.arrays.scale
    mean, sd = (np.broadcast_to(each, len(design.factors))[factor] for each in (scale.mean, scale.sd))
    return 0.0 if design.covariates else mean, sd


def standard_normal_of(calibration: Calibration, group: object) -> tuple[np.ndarray, np.ndarray]:
    """A group's mean (m,) and covariance root (m, m), in the standard units that `calibration.curves` takes."""
    names, reference = calibration.design.groups, calibration.arrays.scale
    if group is not None and text(group) not in names:
        raise DataError(f"group={group!r} is not in this calibration, which has {listing(names) or 'no groups'}.")
    own: Scale = reference if group is None else reference.groups[names.index(text(group))]
    ones = np.ones(len(own.correlations))
    return ones * (own.mean - reference.mean) / reference.sd, (ones * own.sd / reference.sd)[:, None] * own.root
