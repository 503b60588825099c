"""Limited-information fit of the whole model: M2 (Maydeu-Olivares and Joe 2005), as C2 (Cai and Monroe 2014).

    M2 = r' (V^-1 - V^-1 D (D' V^-1 D)^-1 D' V^-1) r

`r` holds the residuals of the first- and second-order margins, `V` their covariance and `D` their derivatives in the
estimated parameters. It is chi-square for any consistent estimates. With binary items C2 is M2 itself.

Each margin is summed over the persons who answered its items, so an entry of `V` is one person's covariance times the
number of persons in both margins. Groups are independent, and share the item parameters.
"""

from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd
lazy from scipy import linalg, special

from ..errors import DataError
from ..populating import group_codes
from ..results.calibration import Calibration
from ..runtime import one_blas_thread
from .ability_grid import Grid, check_takers, grid_for
from .margins import Margins, item_derivatives, moments
from .observed import Observed, blocks

MAX_MARGINS = 6000
"""In one group. Their covariance takes 290 MB."""
FEWEST = 20
"""The persons of a group who must have answered an item, or a pair, for its margin to be near enough normal."""
_FLAT = 1e-9  # a singular value of unit columns, in whose direction the margins do not move


class Group(NamedTuple):
    system: np.ndarray  # (M, parameters + 1) derivatives, then residuals, both whitened
    size: float  # the persons in its average margin
    gaps: np.ndarray  # (pairs,) observed less implied correlations
    counts: np.ndarray  # (pairs,) the persons behind each


@one_blas_thread()
def model_fit(fit: Calibration, data: Any = None) -> pd.Series:
    """Whether the model reproduces the answers to single items and to pairs of items.

    Args:
        fit: a fit, a posterior or any other calibration.
        data: responses; by default those from which it was estimated.

    Returns:
        `m2`, `df`, `p_value`, `rmsea` with its 90% interval `rmsea_lower` to `rmsea_upper`, and `srmsr`.
    """
    observed = Observed.of(fit, data)
    if np.ptp(observed.weights):
        raise DataError("data=: M2 is not chi-square under sampling weights. Fit without weights=, or use item_fit.")
    if fit.design.covariates:
        raise DataError("fit=: M2 needs one ability distribution a group. Fit without covariates=, or use item_fit.")
    grid = grid_for(observed, 4)
    check_takers(observed, grid, "M2", 0)
    curves = observed.derivatives(grid.nodes)
    population, redundant = _population_parameters(observed)

    reduced, n_margins, groups = np.zeros((0, observed.model.free.sum() + len(population) + 1)), 0, []
    for name, rows in _members(observed):
        if group := _group(observed, grid, curves, rows, _tilts(observed, grid, population, name, rows[0])):
            reduced = linalg.qr(np.vstack([reduced, group.system]), mode="r")[0][: reduced.shape[1]]
            n_margins += len(group.system)
            groups.append(group._replace(system=reduced[:0]))
    derivatives, residuals = reduced[:, :-1], reduced[:, -1]
    lengths = np.linalg.norm(derivatives, axis=0)
    directions, sizes, _ = np.linalg.svd(derivatives / np.maximum(lengths, 1e-300), full_matrices=False)
    n_parameters = max(int(np.count_nonzero(lengths)) - redundant, 0)
    rank = min(int((sizes > _FLAT).sum()), n_parameters)
    if (df := n_margins - rank) <= 0:
        raise DataError(
            f"fit=: M2 has no degrees of freedom, with {n_margins} margins for {n_parameters} parameters. "
            f"It needs more items, each pair of them answered by {FEWEST} persons of one group."
        )
    m2 = float(((residuals - directions[:, :rank] @ (residuals @ directions[:, :rank])) ** 2).sum())

    bounds = [special.chndtrinc(m2, df, p) if special.chdtr(df, m2) > p else 0 for p in (0.95, 0.05)]
    estimate, lower, upper = rmsea(np.array([m2 - df, *bounds]), df, sum(group.size for group in groups))
    gaps, counts = np.hstack([(group.gaps, group.counts) for group in groups])
    srmsr = np.sqrt(counts @ gaps**2 / counts.sum()) if len(gaps) else np.nan
    names = ["m2", "df", "p_value", "rmsea", "rmsea_lower", "rmsea_upper", "srmsr"]
    return pd.Series([m2, df, special.chdtrc(df, m2), estimate, lower, upper, srmsr], names, name="model_fit")


def rmsea(noncentrality: np.ndarray, df: Any, n: Any) -> np.ndarray:
    """The root of the misfit per degree of freedom and person."""
    return np.sqrt(np.maximum(noncentrality, 0) / np.maximum(df * (n - 1), 1))


def _members(observed: Observed) -> list[tuple[str | None, np.ndarray]]:
    """The name and rows of each group that the model tells apart."""
    names, codes = observed.fit.design.groups or (None,), group_codes(observed.fit.design, observed.responses)
    return [(names[code], np.flatnonzero(codes == code)) for code in np.unique(codes)]


def _population_parameters(observed: Observed) -> tuple[pd.DataFrame, int]:
    """The estimated rows of the ability distributions, and how many of all the parameters only turn the factors."""
    table, design = observed.fit.parameters, observed.fit.design
    rows = table[table["item"].isna() & table["status"].isin(["ok", "regularised"])]
    m, free = len(design.factors), observed.model.free.sum(axis=(1, 2))
    if not (design.loads.all() and free[observed.fit.arrays.active].all()):
        return rows, 0  # type: ignore[return-value]
    reference = rows["group"].isna() | rows["group"].isin(design.groups[:1])
    return rows[~reference], m * (m - 1) // 2


def _tilts(observed: Observed, grid: Grid, population: pd.DataFrame, group: str | None, person: int) -> np.ndarray:
    """(parameters, Q): the derivatives of a group's log density, each up to a factor."""
    which, factors = grid.which[person], observed.fit.design.factors
    offsets = grid.nodes - grid.means[which, :, None]
    pulls, tilts = grid.precisions[which] @ offsets, np.zeros((len(population), offsets.shape[1]))
    for tilt, (parameter, factor, own) in zip(tilts, population[["parameter", "factor", "group"]].values, strict=True):
        if group in (None, own):
            on = [factors.index(name) for name in factor.split(":")] if isinstance(factor, str) else [0]
            tilt[:] = pulls[on].prod(axis=0) * (offsets[on[0]] if parameter == "variance" else 1)
    return tilts - tilts @ grid.weights(np.array([which])).T


def _group(
    observed: Observed, grid: Grid, derivatives: tuple[np.ndarray, np.ndarray], rows: np.ndarray, tilts: np.ndarray
) -> Group | None:
    model, curves, weights = observed.model, np.exp(derivatives[0]), grid.weights(grid.which[rows[:1]])[0]
    # Centring changes nothing on complete data. With gaps, it keeps the noise in two items' means out of their product.
    values = observed.values - (observed.values * (curves @ weights)).sum(axis=1, keepdims=True)
    counts, products, correlations = observed.pairwise(rows, lambda part: observed.at_chosen(values, part))
    varies = np.ptp(values, axis=1) > 0
    wanted = (counts >= FEWEST) & (np.outer(varies, varies) | np.eye(len(values), dtype=bool))
    first, second, option = margins = Margins.among(wanted, observed.fit.design.options)
    if len(first) > MAX_MARGINS:
        raise DataError(
            f"data=: M2 takes {MAX_MARGINS:,} margins, about 109 binary items, and this test has {len(first):,}. "
            "Pass some of the items as data=, or use item_fit and q3."
        )
    if not len(first):
        return None
    sizes = counts[first, second]
    expected, covariance, of_population = moments(margins, curves, values, weights, tilts)
    chosen = observed.chosen[rows]
    shares = np.stack([(chosen == each).sum(axis=0) for each in range(values.shape[1])], axis=1)
    residuals = np.where(option > 0, shares[first, option], products[first, second]) - sizes * expected
    covariance *= _overlaps(observed.answered[rows], margins)

    terms = np.vstack([grid.nodes, np.ones(len(weights))]) * weights
    of_items = item_derivatives(margins, curves, derivatives[1], values, terms).reshape(len(first), -1).T
    if model.ties is not None:
        of_items, loose = np.zeros_like(of_items), of_items
        np.add.at(of_items, model.ties.source.ravel(), model.ties.ratio.reshape(-1, 1) * loose)
    system = np.column_stack([sizes[:, None] * np.hstack([of_items[model.free.ravel()].T, of_population]), residuals])
    try:
        root = linalg.cholesky(covariance.T, lower=True, overwrite_a=True, check_finite=False)
    except linalg.LinAlgError:
        raise DataError(
            "fit=: M2 cannot be computed, since the model makes some answers all but certain. Leave out the items "
            "with extreme estimates."
        ) from None

    means = np.einsum("ic,icq->iq", values, curves)
    sds = np.sqrt(np.einsum("ic,icq,q->i", values**2, curves, weights))
    i, j = np.nonzero(np.triu(wanted, 1) & np.isfinite(correlations))
    implied = (means * weights @ means.T)[i, j] / (sds[i] * sds[j])
    whitened = linalg.solve_triangular(root, system, lower=True, check_finite=False)
    return Group(whitened, sizes.mean(), correlations[i, j] - implied, counts[i, j])


def _overlaps(answered: np.ndarray, margins: Margins) -> np.ndarray | int:
    """(M, M): how many persons answered every item of two margins. One number, if that is the same for all."""
    answered = answered[answered.any(axis=1)]
    whole = answered[:, np.unique(margins.first)].all(axis=1)
    overlaps, partial = int(whole.sum()), answered[~whole]
    for part in blocks(len(partial), len(margins.first) // 8 + 1):
        inside = (partial[part, margins.first] & partial[part, margins.second]).astype(np.float32)
        overlaps += inside.T @ inside
    return overlaps
