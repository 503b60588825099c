"""From a sum score to ability: the posterior mean given the sum alone (Thissen, Pommerich, Billeaud and Williams 1995).

The distribution of the sum at each ability is built up an item at a time (Lord and Wingersky 1984):

    P_i(sum = s | theta) = sum_c P_(i-1)(sum = s - value_ic | theta) * P(option c of item i | theta)
"""

from itertools import compress

import numpy as np
lazy import pandas as pd

from ..data.labels import identity, is_number
from ..design import Design
from ..errors import DataError, announce, listing
from ..results.calibration import Calibration
from .ability import normal_grid, one_factor, standard_normal_of

_REACH, _NODES, _BLOCK = 16, 2048, 128  # a long test's extreme scores lie far out in the tails


def lord_wingersky(probabilities: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(scores, Q): the probability of each sum from 0 up, from the options' (I, C, Q) and whole `values` (I, C)."""
    sums = np.ones((1, probabilities.shape[2]))
    for options, worth in zip(probabilities, np.asarray(values, int), strict=True):
        before, sums = sums, np.zeros((len(sums) + worth.max(), sums.shape[1]))
        for value in set(worth.tolist()):
            sums[value : value + len(before)] += before * options[worth == value].sum(axis=0)
    return sums


def sum_scores(calibration: Calibration, *, group: str | None = None) -> pd.DataFrame:
    """For each sum score on the whole test: the EAP `theta`, its `se`, and the score's `probability`.

    A right answer counts 1, and an ordered item's options count 0, 1, 2, ... whatever their labels.
    If those are consecutive numbers with another sum, such as 1 to 5, `raw_sum` gives it.

    Args:
        calibration: with one factor.
        group: whose distribution of ability is the prior. By default it is the reference group's.
    """
    design, (_, active, scale) = one_factor(calibration, "A sum-score table").design, calibration.arrays
    if design.covariates:
        raise DataError("calibration= has covariates, so no one table holds for everyone. Use .score, or fit without.")
    values = calibration.option_values
    if unkeyed := list(compress(design.items, active & np.isnan(values).any(axis=1))):
        raise DataError(f"There is no sum score, since {listing(unkeyed)} have no key. Read the data with key=.")
    if not active.all():
        announce([f"Not in the sum, because they have no estimates: {listing(compress(design.items, ~active))}."])

    (mean, root), (nodes, weights) = standard_normal_of(calibration, group), normal_grid(_REACH, _NODES)
    z = mean + root[0] * nodes
    powers = weights[:, None] * z[:, None] ** np.arange(3)
    mass, first, second = np.sum(
        [
            lord_wingersky(calibration.curves(z[None, block])[active], values[active]) @ powers[block]
            for block in np.arange(_NODES).reshape(-1, _BLOCK)
        ],
        axis=0,
    ).T
    with np.errstate(invalid="ignore"):  # a score that cannot occur
        centre, spread = first / mass, np.sqrt(second / mass - (first / mass) ** 2)
    columns = {"theta": scale.mean + scale.sd * centre, "se": scale.sd * spread, "probability": mass}
    return pd.DataFrame(_raw_sums(design, active, np.arange(len(mass))) | columns).rename_axis("score")


def _raw_sums(design: Design, active: np.ndarray, scores: np.ndarray) -> dict[str, np.ndarray]:
    """The sum of the labels themselves as a column, if each score settles it and it is not the score."""
    labels = list(compress(design.labels, active))
    if design.keyed or not all(is_number(name) for own in labels for name in own):
        return {}
    numbers = [[float(identity(name)) for name in own] for own in labels]
    steps, first = {step for own in numbers for step in np.diff(own)}, sum(own[0] for own in numbers)
    if steps not in ({1}, {-1}) or first % 1 or (first, steps) == (0, {1}):
        return {}
    return {"raw_sum": int(first) + int(steps.pop()) * scores}
