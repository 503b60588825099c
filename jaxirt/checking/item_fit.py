"""S-X2 item fit (Orlando and Thissen 2000; Kang and Chen 2008 for more than two options).

    S-X2 = sum over total scores s and options c of (O_sc - E_sc)^2 / E_sc,   E_sc = n_s P(option c | total s)

Each person's P(option | total) is for the items that they answered and their own ability distribution. Persons with
different items share a row if their totals imply the same score on the whole test. A row's counts are then scaled so
that Pearson's variance is the true one (Rao and Scott 1981), which also allows for sampling weights.

The probabilities are coefficients of the generating function prod_i sum_c P_ic(theta) t^score_ic, read off at the roots
of unity. Unlike in the Lord-Wingersky recursion, leaving an item out is then a division, and all the patterns of
missing answers are one matrix product.
"""

from dataclasses import replace
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy import special

from .. import encoding
from ..errors import DataError, announce
from ..results.calibration import Calibration
from .ability_grid import Grid, check_takers, grid_for
from .corrections import adjusted
from .merging import merged
from .model_fit import rmsea
from .observed import Observed, blocks

MAX_WORK = 3e11
"""The most kinds of person, times total scores, times nodes, times options in the test: a few minutes."""
_RAREST = 1e-10  # the chance of a total, below which rounding spoils what follows from it
_TOLERATED = 0.25  # standard deviations between an item's takers and everyone; the total absorbs most of that


def item_fit(fit: Calibration, data: Any = None) -> pd.DataFrame:
    """Whether each item's answers follow its curves, among persons with the same total score.

    Args:
        fit: a fit, a posterior or any other calibration.
        data: responses; by default those from which it was estimated.

    Returns:
        A row for each item: `s_x2`, `df`, `p_value`, `p_adjusted` (Benjamini-Hochberg), `rmsea`, and the `n` who
        answered. The statistics are NaN where no degrees of freedom are left.
    """
    observed = Observed.of(fit, data)
    grid = grid_for(observed, int(observed.answered.sum(axis=1).max()))
    check_takers(observed, grid, "S-X2", _TOLERATED)
    spent = observed.model.alone.sum(axis=(1, 2))
    if spent.any() and not _is_own_sample(observed):
        spent = 0 * spent
        notice = "These are not the responses that were fitted, so S-X2 takes the estimates as exact."
        if fit.responses is None:
            notice += " A saved calibration recognises its own only if they are whole, and a posterior's in order."
        announce([notice])

    statistic, df = np.zeros(len(spent)), -spent
    for item, table in enumerate(_tables(observed, grid)):
        cells = merged(table[:, fit.design.options[item]])
        counts, expected = cells[cells[..., 1] > 0].T
        statistic[item] = ((counts - expected) ** 2 / expected).sum()
        df[item] += len(counts) - len(cells)
    statistic[df <= 0], df, n = np.nan, np.maximum(df, 0), observed.answered.sum(axis=0)
    p_value = special.chdtrc(df, statistic)
    mass, squares = observed.among_takers(np.stack([observed.weights, observed.weights**2]))
    columns = {"s_x2": statistic, "df": df, "p_value": p_value, "p_adjusted": adjusted(p_value, "benjamini-hochberg")}
    columns |= {"rmsea": rmsea(statistic - df, df, mass**2 / np.maximum(squares, 1e-300)), "n": n}
    return pd.DataFrame(columns, index=pd.Index(fit.design.items, name="item"))


def _is_own_sample(observed: Observed) -> bool:
    """Whether the parameters were estimated from these responses, with or without other items."""
    fit, given, digest = observed.fit, observed.responses, encoding.unordered_fingerprint
    if given is fit.responses:
        return True
    if fit.responses is not None:
        present = set(given.items)
        own = fit.responses.select([column for column, item in enumerate(fit.responses.items) if item in present])
        return digest(fit.design, given) == digest(fit.design, own)
    if hasattr(fit, "sampled_responses"):
        try:
            fit.sampled_responses(replace(given, ids=None))
        except DataError:
            return False
        return True
    return digest(fit.design, given) == getattr(fit, "fingerprint", "")


def _tables(observed: Observed, grid: Grid) -> np.ndarray:
    """(I, scores, C, 2): observed and expected counts."""
    values, answered, weights = observed.values, observed.answered, observed.weights
    (n_items, n_options), tops = values.shape, values.max(axis=1) * answered.any(axis=0)
    parts = list(blocks(*answered.shape))
    totals = np.concatenate([observed.at_chosen(values, rows).sum(axis=1) for rows in parts])
    highest = int(max((answered[rows] @ tops).max() for rows in parts))
    # Persons of one kind have the same items, total and ability distribution.
    keys = np.hstack([np.packbits(answered, axis=1), np.column_stack([totals, grid.which]).view(np.uint8)])
    keys = np.ascontiguousarray(keys).view(f"V{keys.shape[1]}").ravel()
    _, firsts, kind = np.unique(keys, return_index=True, return_inverse=True)
    if len(firsts) * highest * len(grid.log_volumes) * values.size > MAX_WORK:
        raise DataError(
            f"data=: S-X2 would take too long for {len(firsts):,} kinds of person, who differ in their items, total "
            "score or covariates. Fit and check a sample of the persons, or fewer items or factors."
        )

    curves = observed.fit.curves(grid.nodes)
    row = np.zeros(len(firsts), int)
    masses, squares = np.bincount(kind, weights), np.bincount(kind, weights**2)
    counts, expected = np.zeros((2, highest + 1, n_items, n_options))
    variance, counted = np.zeros((highest + 1, n_items)), np.zeros((len(firsts), n_items), bool)
    for part in blocks(len(firsts), max(len(grid.log_volumes) // 4, values.size)):
        taken, total = answered[firsts[part]], totals[firsts[part]]
        chances, posterior = given_totals(curves, values, taken, total, grid.weights(grid.which[firsts[part]]))
        whole = total + (posterior * ((~taken * tops.astype(bool)) @ np.einsum("ic,icq->iq", values, curves))).sum(1)
        row[part] = np.rint(whole * highest / max(tops.sum(), 1)).clip(0, highest)
        doubt = (chances * (1 - chances)).sum(axis=2)
        counted[part] = doubt > 1e-9  # an answer that the total settles says nothing
        np.add.at(expected, row[part], (masses[part, None] * counted[part])[..., None] * chances)
        np.add.at(variance, row[part], squares[part, None] * counted[part] * doubt)
    for item, chosen in enumerate(observed.chosen.T):
        used = counted[kind, item]
        cells = row[kind[used]] * n_options + chosen[used]
        counts[:, item] = np.bincount(cells, weights[used], counts[:, item].size).reshape(-1, n_options)

    sizes = np.maximum(expected.sum(axis=2, keepdims=True), 1e-300)
    scaling = (expected * (1 - expected / sizes)).sum(axis=2) / np.maximum(variance, 1e-300)
    tables = (np.stack([counts, expected], axis=3) * scaling[..., None, None]).swapaxes(0, 1)
    for table, top in zip(tables, np.minimum(tops, highest // 2), strict=True):
        for end in (table, table[::-1]):  # totals so extreme that they rule out an option join the first that does not
            end[top], end[:top] = end[: top + 1].sum(axis=0), 0
    return tables


def given_totals(
    curves: np.ndarray, values: np.ndarray, taken: np.ndarray, totals: np.ndarray, priors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The chances (n, I, C) of the options of the items `taken` (n, I), and the posterior (n, Q), given `totals` (n,).

    `curves` are (I, C, Q), their whole `values` (I, C), and `priors` (n, Q). Both results are 0 for a total too rare.
    """
    highest = taken @ values.max(axis=1)
    n_roots = int(highest.max()) + 1 | 1  # odd, since -1 is a zero of a binary item's polynomial at its difficulty
    joint, posterior = np.zeros((len(taken), values.size)), np.zeros(priors.shape)
    begins = np.append(True, (taken[1:] != taken[:-1]).any(axis=1))  # a run of persons with the same items
    exponents, run = taken[begins].astype(float), begins.cumsum() - 1
    for k in range(n_roots // 2 + 1):  # the other roots give the conjugates
        turn = 2j * np.pi * k / n_roots
        terms = curves * np.exp(turn * values)[..., None]
        polynomials = terms.sum(axis=1) + 1e-100
        sizes = np.abs(polynomials)
        product = np.exp(exponents @ np.log(sizes) + 1j * (exponents @ np.angle(polynomials)))[run]
        product *= priors * (np.exp(-turn * totals) * (2 if k else 1) / n_roots)[:, None]
        shares = (terms.conj() * (polynomials * sizes**-2)[:, None]).reshape(values.size, -1)
        joint += product.view(float) @ shares.view(float).T  # the real part of a complex product
        posterior += product.real
    chance = posterior.sum(axis=1, keepdims=True)
    chance[chance < _RAREST] = np.inf
    rest = totals[:, None, None] - values
    possible = taken[..., None] & (rest >= 0) & (rest <= (highest[:, None] - values.max(axis=1))[..., None])
    chances = (joint / chance).reshape(possible.shape).clip(0) * possible
    return chances / np.maximum(chances.sum(axis=2, keepdims=True), 1e-300), posterior / chance
