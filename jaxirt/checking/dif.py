"""Differential item functioning, by likelihood ratio in the multiple-group model (Thissen, Steinberg and Wainer 1993).

    chi2 = 2 (log L with the item's parameters free in each group - log L with them equal)
    signed_effect = the mean, over the focal group's abilities, of its expected score less the reference group's

Anchors are equal in both models, and put the groups on one scale. Items that are not anchors are free in both.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from numbers import Real
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy.special import chdtrc

from ..data.labels import as_list, text
from ..data.reading import read
from ..data.responses import Responses
from ..errors import DataError, announce, choice, listing
from ..identification import linked_sets
from ..refitting import Refit
from ..runtime import precise, progress_bar
from ..scales.ability import normal_grid
from .corrections import CORRECTIONS, adjusted
from .splitting import Splitter

_NODES, _DENSITY = normal_grid(6, 241)
_MOST_ROUNDS = 6
_ECHO = 1 / 4  # of the largest chi2: about what fair items show when a third of the anchors share one bias
_ROUNDING = 0.05  # the most by which integration can take chi2 below 0


@dataclass(frozen=True, eq=False, repr=False)
class Curves:
    """What `.attrs["curves"]` holds. Ability is on the reference group's scale."""

    items: tuple[str, ...]
    groups: tuple[str, ...]  # the reference first
    theta: np.ndarray  # (points,)
    scores: np.ndarray  # (I, G, points) expected; NaN where a group did not answer, or an item has no scores
    means: np.ndarray  # (G,) of ability
    variances: np.ndarray  # (G,)

    def of(self, item: object) -> pd.DataFrame:
        """One item's expected score: a row for each ability, and a column for each group."""
        scores = self.scores[_named("item", [item], self.items).argmax()].T
        return pd.DataFrame(scores, index=pd.Index(self.theta, name="theta"), columns=list(self.groups))


def dif(
    data: Any,
    model: Any = "2pl",
    *,
    anchors: Any = None,
    correction: str = "holm",
    level: float = 0.05,
    progress: bool | None = None,
) -> pd.DataFrame:
    """Test whether each item works alike in every group. Each group's `Curves` are in `.attrs["curves"]`.

    Args:
        data: responses read with `group=`. The first group is the reference.
        model: as in `fit`, with one factor.
        anchors: the names of items known to be fair, which are then not tested. By default every item is tested,
            against all the others that are not flagged.
        correction: for the number of items tested: "holm", "benjamini-hochberg" or "none".
        level: an item is flagged if its adjusted p-value is below this.
        progress: whether to show a bar; by default only in a terminal or notebook.
    """
    correction = choice("correction", correction, CORRECTIONS)
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise DataError(f"level={level!r} must be a number between 0 and 1.")
    responses = _grouped(read(data))
    items, notices = responses.items, []
    named = np.zeros(len(items), bool) if anchors is None else _named("anchors", as_list(anchors), items)
    if named.all():
        raise DataError("anchors= lists every item, so none is left to test. List only those known to be fair.")
    with precise():
        fits = Splitter(responses, model)
        testable = ~named & (_freedom(fits) > 0)
        free = testable & (anchors is not None)
        if not _linked(fits, free):
            raise DataError("anchors= must list items that link every group, each with two different answers.")
        for turn in range(1, _MOST_ROUNDS + 1):
            table = _tests(fits, free, testable, progress)
            table.insert(3, "p_adjusted", adjusted(table["p_value"].to_numpy(), correction))
            flagged = (table["p_adjusted"] < level).to_numpy()
            following = free if anchors is not None else _purified(fits, free, flagged, table["chi2"].to_numpy())
            if (following == free).all() or turn == _MOST_ROUNDS:
                break
            free = following
        tested = table["chi2"].notna().to_numpy()
        effects, curves = _effects(fits, free, tested)

    status = table.pop("status").mask(named, "anchor")
    table = table.assign(**effects, flagged=flagged, anchor=~free & (_freedom(fits) > 0), status=status)
    table.attrs["curves"] = curves
    if anchors is None and (flagged != free).any():
        notices.append(
            "The scan for DIF found no settled set of fair items, so some anchors may be biased. "
            "Name items known to be fair with anchors=."
        )
    for name in ("not testable", "not converged"):
        if (status == name).any():
            notices.append(f"No test of DIF, as {name}: {listing(compress(items, status == name))}.")
    announce(notices)
    return table


def _grouped(responses: Responses) -> Responses:
    if responses.groups is None or len(responses.groups.names) < 2:
        raise DataError(f"{responses.source}: dif needs two or more groups. Read the responses with group=.")
    if responses.weights is not None and np.ptp(responses.weights) > 0:
        raise DataError(
            f"{responses.source}: with sampling weights a likelihood ratio is not chi-squared, so dif has no test. "
            "Read the responses without weights=."
        )
    return replace(responses, weights=None, covariates=None)


def _named(argument: str, names: list, items: tuple[str, ...]) -> np.ndarray:
    """(I,) which items these are."""
    given = set(map(text, names))
    if unknown := sorted(given - set(items)):
        raise DataError(f"{argument}= names {listing(unknown)}, but the items are {listing(items)}.")
    return np.array([item in given for item in items])


def _freedom(fits: Splitter) -> np.ndarray:
    """(I,) the item's own parameters, for each group but one that answered it, even if some are at a boundary."""
    return fits.sizes * np.maximum(fits.took.sum(axis=1) - 1, 0)


def _linked(fits: Splitter, free: np.ndarray) -> bool:
    """Whether the other items put all the groups on one scale."""
    took = fits.took[~free & (fits.sizes > 0)]
    return len(linked_sets(took, np.ones(took.shape[1], bool))) == 1


def _with(free: np.ndarray, item: int, value: bool) -> np.ndarray:
    return np.where(np.arange(len(free)) == item, value, free)


def _tests(fits: Splitter, free: np.ndarray, testable: np.ndarray, progress: bool | None) -> pd.DataFrame:
    """Each `testable` item's, with the `free` ones not used as anchors."""
    chi2, status = np.full(len(free), np.nan), np.full(len(free), "not testable", object)
    fits.reserve(int(free.sum() + (testable & ~free).any()))
    with progress_bar(int(testable.sum()), "item", progress) as bar:
        for item in np.flatnonzero(testable).tolist():
            with suppress(DataError):  # the item was the only link between groups, or between other items
                equal, apart = (fits.fit(_with(free, item, each)) for each in (False, True))
                chi2[item], status[item] = _ratio(equal, apart, item)
            bar.update()
    df = np.where(np.isnan(chi2), 0, _freedom(fits))
    columns = {"chi2": chi2, "df": df, "p_value": chdtrc(df, chi2), "status": status}
    return pd.DataFrame(columns, index=pd.Index(fits.design.items, name="item"))


def _ratio(equal: Refit, apart: Refit, item: int) -> tuple[float, str]:
    """The statistic and its status. A prior that both fits have counts as part of the likelihood."""
    first, second = (sorted(np.append(each.sources, -1)[each.held]) for each in (equal, apart))
    same = first == second and item not in first and -1 not in first
    chi2 = 2 * (apart.objective - equal.objective if same else apart.log_likelihood - equal.log_likelihood)
    if not (equal.converged and apart.converged) or (same and chi2 < -_ROUNDING):
        return np.nan, "not converged"
    return max(chi2, 0), "ok" if same else "regularised"


def _purified(fits: Splitter, free: np.ndarray, flagged: np.ndarray, chi2: np.ndarray) -> np.ndarray:
    """The items to set free next: the flagged ones, worst first, while half the items remain to link the groups.

    A biased anchor makes the fair ones look biased, though less so. Such weaker results wait for another round.
    """
    largest = chi2[flagged & ~free].max(initial=0)
    candidates = flagged & (free | (chi2 >= _ECHO * largest))
    following, most = np.zeros_like(free), np.count_nonzero(_freedom(fits)) // 2
    for item in sorted(np.flatnonzero(candidates).tolist(), key=lambda each: -chi2[each]):
        following[item] = following.sum() < most and _linked(fits, _with(following, item, True))
    return following


def _effects(fits: Splitter, free: np.ndarray, tested: np.ndarray) -> tuple[dict[str, Any], Curves]:
    """The columns of effect sizes, each for the group furthest from the reference, and the curves behind them."""
    design, groups = fits.design, np.arange(len(fits.design.groups))
    signed, unsigned = np.full((2, len(free)), np.nan)
    favours, focals = np.full((2, len(free)), None)
    scores = np.empty((len(free), len(groups), len(_NODES)))
    for item, values in enumerate(design.option_values):
        refit = fits.fit(_with(free, item, tested[item] or free[item]))
        means, variances = refit.moments.T[..., None]
        theta = np.vstack([_NODES, means + np.sqrt(variances) * _NODES])
        curves = fits.curves(refit, item, theta.ravel()).reshape(len(groups), -1, *theta.shape)
        scores[item] = values @ curves[:, :, 0]
        if tested[item]:
            reference, *others = np.flatnonzero(fits.took[item])
            gaps = curves[others, :, np.add(others, 1)] - curves[reference].swapaxes(0, 1)[np.add(others, 1)]
            sizes = (np.abs(gaps).sum(axis=1) / 2 if np.isnan(values).any() else np.abs(values @ gaps)) @ _DENSITY
            worst = sizes.argmax()
            signed[item], unsigned[item] = values @ gaps[worst] @ _DENSITY, sizes[worst]
            focals[item] = design.groups[others[worst]]
            if np.isfinite(signed[item]):
                favours[item] = focals[item] if signed[item] > 0 else design.groups[reference]
    columns = {"signed_effect": signed, "unsigned_effect": unsigned, "focal": focals, "favours": favours}
    return columns, Curves(design.items, design.groups, _NODES.copy(), scores, *fits.fit(free).moments.T)
