"""Checks on the residuals at each person's estimated ability.

Q3 (Yen 1984) is the correlation of two items' residuals, score - E[score | EAP].

Person fit is the standardised log-likelihood lz (Drasgow, Levine and Williams 1985). Estimating ability takes away the
part of it that follows the gradient s of the log-likelihood, so with l = log P(answer) - E[log P]

    lz = sum_i (l_i - b . s_i) / sqrt(sum_i Var(l_i - b . s_i)),   b = the regression of sum_i l_i on sum_i s_i

This is the correction of Snijders (2001), for any number of options (Sinharay 2016) and of factors.
"""

from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy import stats

from ..errors import DataError
from ..numerics.blocks import padded
from ..results.calibration import Calibration
from .observed import Observed, blocks

MAX_ITEMS = 2000
"""For Q3, whose table then has two million rows."""


def q3(fit: Calibration, data: Any = None) -> pd.DataFrame:
    """Whether pairs of items have more in common than ability.

    Args:
        fit: a fit, a posterior or any other calibration.
        data: responses; by default those from which it was estimated.

    Returns:
        A row for each pair: `item`, `other`, `q3`, `adjusted` (less the mean of all pairs), and the `n` who answered
        both. Where that is under 3, the correlations are NaN.
    """
    observed = Observed.of(fit, data)
    names, z = np.array(fit.design.items, object), observed.abilities("eap")
    used = np.flatnonzero(observed.answered.any(axis=0))
    if len(used) > MAX_ITEMS:
        raise DataError(f"data=: q3 takes {MAX_ITEMS:,} items, and there are {len(used):,}. Pass some of them.")

    def residuals(rows: np.ndarray) -> np.ndarray:
        expected = np.einsum("ic,icn->ni", observed.values, fit.curves(padded(z[rows]).T)[..., : len(rows)])
        return observed.at_chosen(observed.values, rows) - expected

    counts, _, correlations = observed.pairwise(np.arange(len(z)), residuals, used)
    first, second = np.triu_indices(len(used), 1)
    n = counts[first, second].astype(int)
    values = np.where(n > 2, correlations[first, second], np.nan)
    known = np.isfinite(values)
    adjusted = values - (np.average(values[known], weights=n[known]) if known.any() else 0)
    pairs = {"item": names[used[first]], "other": names[used[second]]}
    return pd.DataFrame({**pairs, "q3": values, "adjusted": adjusted, "n": n})


def person_fit(fit: Calibration, data: Any = None) -> pd.DataFrame:
    """Whether each person's answers are as consistent as the model expects, at their posterior mode.

    Args:
        fit: a fit, a posterior or any other calibration.
        data: responses; by default those from which it was estimated.

    Returns:
        A row for each person: `lz` (negative for unlikely patterns), its one-sided `p_value`, the mean squares `infit`
        and `outfit`, `lz_uncorrected`, and the `n` answers given. `lz` is NaN for too few answers.
    """
    observed = Observed.of(fit, data)
    z, width = observed.abilities("map"), observed.values.size * max(fit.arrays.items.shape[1:])
    with np.errstate(divide="ignore", invalid="ignore"):
        columns = np.hstack([_person_fit(observed, z[rows], rows) for rows in blocks(len(z), 4 * width)])
    named = dict(zip(["lz", "p_value", "infit", "outfit", "lz_uncorrected"], columns, strict=True))
    return pd.DataFrame(named | {"n": observed.answered.sum(axis=1)}, observed.responses.persons)


def _person_fit(observed: Observed, z: np.ndarray, rows: slice) -> np.ndarray:
    """(5, persons)."""
    logs, scores = (each[..., : len(z)] for each in observed.derivatives(padded(z).T))
    answered = observed.answered[rows].T
    chances = np.exp(logs) * answered[:, None]
    chosen = observed.chosen[rows].T[:, None] == np.arange(logs.shape[1])[:, None]

    def centred(table: np.ndarray) -> np.ndarray:
        return table - (chances * table).sum(axis=1, keepdims=True)

    def total(weights: np.ndarray, table: np.ndarray) -> np.ndarray:
        return np.einsum("icn,icn->n", weights, table)

    plain, gradients = centred(logs), np.einsum("ickn,ikm->micn", scores, observed.fit.arrays.items[..., :-1])
    weighted = chances * gradients
    information = np.einsum("micn,ricn->nmr", weighted, gradients)
    slopes = np.linalg.pinv(information, 1e-10, hermitian=True) @ np.einsum("micn,icn->nm", weighted, plain)[..., None]
    corrected = plain - np.einsum("nm,micn->icn", slopes[..., 0], gradients)
    squares = corrected**2
    variance = total(chances, squares)
    sd = np.sqrt(np.where(variance > 1e-10, variance, np.nan))
    lz, skewness = total(chosen, corrected) / sd, total(chances, squares * corrected) / sd**3

    errors = centred(observed.values[..., None]) ** 2
    seen, expected = (chosen * errors).sum(axis=1), (chances * errors).sum(axis=1)
    outfit = (seen / np.maximum(expected, 1e-300)).sum(axis=0) / (expected > 0).sum(axis=0)
    uncorrected = total(chosen, plain) / np.sqrt(total(chances, plain**2))
    return np.stack(
        [lz, stats.pearson3.cdf(lz, skewness), seen.sum(axis=0) / expected.sum(axis=0), outfit, uncorrected]
    )
