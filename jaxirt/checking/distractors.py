"""Distractor analysis from the nominal response model (Bock 1972), which needs no key to find each item's best option.

The log odds of option c against option k rise with ability by slope_c - slope_k. So those who chose c did better on the
other items exactly when slope_c is the larger. The key is judged by that contrast of means: unlike a contrast of
slopes, it stays finite and well measured when another option of the item is rare.
"""

from dataclasses import replace
from typing import Any

import numpy as np
lazy import pandas as pd

from ..data.responses import Responses
from ..encoding import chosen_options
from ..fitting import fit
from ..results.fit import Fit
from .observed import posteriors, responses_in

_FEWEST = 10  # persons who must have chosen an option before it can look correct
_CLEARLY_ABOVE = 3.09  # standard errors: a one-sided p of 0.001
_ABOVE = 1.645  # and of 0.05
_NODES = np.linspace(-6, 6, 121)
_BLOCK = 2**21  # floats


def distractors(data: Any) -> pd.DataFrame:
    """A row for each option: how many chose it, its nominal slope, their mean ability, and whether it looks correct.

    Args:
        data: raw answers, read with `key=`; or a fit or posterior that holds them. A fit of `model="nrm"` is not
            repeated. If only some items have a key, only those are used.
    """
    nominal = _nominal_fit(data)
    design = nominal.design
    weight, effective, n, means, spread = _by_option(nominal, responses_in(nominal))
    keyed, listed = design.option_values == 1, n > 0
    likely = _likely_keys(keyed, weight, effective, means, spread) & design.keyed

    items, options = np.nonzero(listed)
    columns = {
        "item": [design.items[item] for item in items],
        "category": [design.labels[item][option] for item, option in zip(items, options, strict=True)],
        "keyed": keyed[listed],
        "n": n[listed].astype(int),
        "share": (weight / np.maximum(weight.sum(axis=1, keepdims=True), 1e-300))[listed],
        "mean_ability": np.where(weight > 0, means, np.nan)[listed],
        "likely_key": likely[listed],
    }
    slopes = nominal.parameters.query("parameter == 'slope'").rename(columns={"estimate": "slope"})
    table = pd.DataFrame(columns).merge(slopes[["item", "category", "slope", "se", "status"]], how="left")
    return table[["item", "category", "keyed", "n", "share", "slope", "se", "mean_ability", "likely_key", "status"]]  # type: ignore[return-value]


def _nominal_fit(data: Any) -> Fit:
    if isinstance(data, Fit):
        design = data.design
        if design.layout.nominal.all() and len(design.factors) == 1 and not design.populated:
            return data
    responses = replace(responses_in(data), groups=None, covariates=None)
    if responses.key and not all(responses.key):
        responses = responses.select([item for item, correct in enumerate(responses.key) if correct])
    return fit(responses, "nrm")


def _by_option(nominal: Fit, responses: Responses) -> tuple[np.ndarray, ...]:
    """(I, C) weights, effective and actual counts, and mean abilities; then the variance within options (I, 1).

    A person's ability here is the posterior mean given the other items, so that the choice itself has no part in it.
    """
    design, scale = nominal.design, nominal.arrays.scale
    if responses.weights is not None:
        responses = responses.take(responses.weights > 0)  # as in the fit, which lacks options that only they chose
    curves = np.maximum(nominal.curves(_NODES[None]), 1e-100)
    curves[~nominal.arrays.active] = 1
    (n_items, n_options), log_curves, inverses = (
        design.options.shape,
        np.log(curves),
        1 / curves.reshape(-1, len(_NODES)).T,
    )
    weights = np.ones(len(responses)) if responses.weights is None else responses.weights / responses.weights.mean()
    totals, size = np.zeros((5, n_items * n_options)), _BLOCK // max(inverses.shape) + 1
    for first in range(0, len(responses), size):
        rows = np.arange(first, min(first + size, len(responses)))
        chosen = chosen_options(design, responses.take(rows))
        picks = 1.0 * (chosen[:, :, None] == np.arange(n_options)).reshape(len(rows), -1)
        posterior = posteriors(chosen, log_curves, -(_NODES**2) / 2)
        ability = picks * (scale.mean + scale.sd * (posterior * _NODES) @ inverses / (posterior @ inverses))
        own = weights[rows]
        totals += [own @ picks, own**2 @ picks, picks.sum(axis=0), own @ ability, own @ ability**2]
    weight, squares, n, sums, products = totals.reshape(5, n_items, n_options)
    means = sums / np.maximum(weight, 1e-300)
    spread = (products - sums * means).sum(axis=1) / np.maximum(weight.sum(axis=1), 1e-300)
    return weight, weight**2 / np.maximum(squares, 1e-300), n, means, spread[:, None]


def _likely_keys(
    keyed: np.ndarray, weight: np.ndarray, effective: np.ndarray, means: np.ndarray, spread: np.ndarray
) -> np.ndarray:
    """(I, C): at most one option of an item, which clearly draws abler persons and does so better than the key."""

    def total(values: np.ndarray) -> np.ndarray:
        return np.nansum(values, axis=1, keepdims=True)

    with np.errstate(divide="ignore", invalid="ignore"):
        noise, rest = spread / effective, total(weight) - weight  # the first is the variance of each mean
        of_rest = (total(weight * means) - weight * means) / rest
        above_rest = (means - of_rest) / np.sqrt(noise + (total(weight**2 * noise) - weight**2 * noise) / rest**2)
        above_key = (means - total(keyed * means)) / np.sqrt(noise + total(keyed * noise))
    key_works = total(keyed * above_rest) > _ABOVE
    rivals = ~keyed & (effective >= _FEWEST) & (above_rest > _CLEARLY_ABOVE)
    rivals &= (above_key > _ABOVE * key_works) | (total(keyed * weight) == 0)
    return rivals & (np.arange(keyed.shape[1]) == np.where(rivals, above_rest, 0).argmax(axis=1, keepdims=True))
