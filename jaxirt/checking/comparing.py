"""`compare`: information criteria, and the likelihood-ratio test (Wilks 1938).

    chi2 = 2 * (log-likelihood of the larger model - that of the smaller), on their difference in parameters

It is chi-square only if both are plain maxima, and the smaller model lies in the interior of the larger. That fails at
no guessing, and at a factor with no slopes (Hayashi, Bentler and Yuan 2007). There a reason takes the p-value's place.
"""

from collections import Counter
from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy.optimize import linear_sum_assignment
lazy from scipy.special import chdtrc

from ..data.labels import identity
from ..data.responses import Responses
from ..design import Design
from ..errors import DataError, announce, listing
from ..results import table
from ..results.fit import Fit

_WITHIN = {"1pl": {"2pl", "3pl"}, "2pl": {"3pl"}, "gpcm": {"nrm"}}
_SLACK = 1e-3  # by which a converged log-likelihood may miss its maximum
_MOST_NOISE = 0.5  # the Monte Carlo error that a chi-square may carry


def compare(*fits: Fit, **named: Fit) -> pd.DataFrame:
    """A row for each fit, from fewest parameters to most, with a test `against` the largest that is nested in it.

    Where a p-value would be wrong it is NaN, and `note` says why. Fits to different responses are refused.

    Args:
        fits: fits to the same responses, which are named by their models.
        named: more of them, under names of your own.
    """
    ranked = sorted(_checked(fits, named).items(), key=lambda pair: pair[1].n_parameters)
    rows = []
    for position, (_, fit) in enumerate(ranked):
        row = {name: getattr(fit, name) for name in ("log_likelihood", "n_parameters", "aic", "bic")}
        row |= {"against": "", "chi2": np.nan, "df": np.nan, "p_value": np.nan, "note": _flaw(fit)}
        tests = [{"against": name} | _test(smaller, fit) for name, smaller in reversed(ranked[:position])]
        rows.append(row | max(tests, key=lambda test: ("p_value" in test, "chi2" in test), default={}))
    if ranked[0][1].weighted:
        announce(["With sampling weights, AIC and BIC come from a pseudo-likelihood, and are only a rough guide."])
    return pd.DataFrame(rows, pd.Index([name for name, _ in ranked], name="model"))


def _checked(fits: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Fit]:
    """By name, if their likelihoods are of the same thing."""
    every = [*fits, *named.values()]
    if len(every) < 2 or not all(isinstance(fit, Fit) for fit in every):
        raise DataError("compare takes two or more results of jaxirt.fit, as in compare(first, second).")
    titles = [_title(fit.design) for fit in fits]
    uses = Counter([*titles, *named])
    names = [f"{title} ({k})" if uses[title] > 1 else title for k, title in enumerate(titles, 1)] + list(named)
    for name, fit in zip(names, every, strict=True):
        pair = listing([names[0], name])
        if not fit.fingerprint:
            raise DataError(f"{name!r} was saved without a record of its data, so it cannot be compared. Fit it again.")
        if fit.fingerprint != every[0].fingerprint:
            raise DataError(
                f"{pair} were fitted to different data, so their likelihoods cannot be compared. The persons, items, "
                "weights and scoring must agree; a model of right and wrong sees other data than one of the options."
            )
        if fit.conditional != every[0].conditional or (fit.conditional and not _same_abilities(fit, every[0])):
            raise DataError(f"{pair} were not given the same abilities=, so their likelihoods cannot be compared.")
    return dict(zip(names, every, strict=True))


def _same_abilities(first: Fit, second: Fit) -> bool:
    """As far as their moments tell."""
    moments = [np.append(fit.arrays.scale.mean, fit.arrays.scale.variance) for fit in (first, second)]
    return len(moments[0]) == len(moments[1]) and np.allclose(moments[0], moments[1], 1e-9, 1e-9)


def _title(design: Design) -> str:
    kind = "bifactor" if design.bifactor else f"{len(design.factors)} {'correlated ' * design.correlated}factors"
    extras = {kind: len(design.factors) > 1, "groups": design.groups, "covariates": design.covariates}
    return ", ".join(["+".join(sorted(set(design.models))), *(name for name, has in extras.items() if has)])


def _test(small: Fit, large: Fit) -> dict[str, Any]:
    if reason := _not_nested(small, large):
        return {"note": f"Not nested: {reason}. Use AIC or BIC."}
    chi2, df = 2 * (large.log_likelihood - small.log_likelihood), large.n_parameters - small.n_parameters
    noise = 2 * np.hypot(small.log_likelihood_mcse, large.log_likelihood_mcse)
    note = _boundary(small.design, large.design) or _flaw(large) or _flaw(small)
    if not note and noise > _MOST_NOISE:
        note = f"The likelihoods are sampled, and chi2 has a Monte Carlo error of {noise:.1f}."
    if not note and chi2 < -2 * _SLACK - 3 * noise:
        note = "The larger model fits worse, so it is at a local maximum."
    return {"chi2": chi2, "df": df, "note": note} | ({} if note else {"p_value": chdtrc(df, max(chi2, 0))})


def _flaw(fit: Fit) -> str:
    """Why this is not the maximum of a likelihood."""
    if fit.weighted:
        return "With sampling weights the ratio is not chi-square."
    if fit.priors or (fit.columns["status"] == table.REGULARISED).any():
        return "A prior holds some estimates away from the maximum of the likelihood."
    return "" if fit.converged else "A fit has not converged."


def _boundary(small: Design, large: Design) -> str:
    if len(small.factors) < len(large.factors):
        return "Fewer factors lie on the boundary of more, where the ratio is not chi-square. Use AIC or BIC."
    if small.models.count("3pl") < large.models.count("3pl"):
        return "No guessing lies on the boundary of the 3PL, where the ratio is not chi-square. Use AIC or BIC."
    if small.options.sum() != large.options.sum():
        return "An anchor has an option that nobody chose, which puts the free item on a boundary."
    return ""


def _not_nested(small: Fit, large: Fit) -> str:
    """Why `small` is not a special case of `large`."""
    if small.n_parameters == large.n_parameters:
        return "they have equally many parameters"
    inner, outer = _curves(small.design), _curves(large.design)
    for item, (model, order) in inner.items():
        wider, its_order = outer.get(item, (model, order))
        if wider not in {model, *_WITHIN.get(model, ())} or its_order not in ((), order, order[::-1]):
            return f"on {item!r}, this {wider} does not include that {model}"
    if not _pattern_within(small.design, large.design):
        return "the factors of one are not a special case of the other's"
    if not _population_within(small, large):
        return "their groups or covariates differ"
    held, also_held = _anchors(large), _anchors(small)
    if not all(abs(also_held.get(row, np.inf) - value) < 1e-9 for row, value in held.items()):
        return "the larger model fixes anchors that the smaller does not"
    return ""


def _curves(design: Design) -> dict[str, tuple[str, tuple[str, ...]]]:
    """Each item's model, and any order that it gives the options. With two options, these three are the 2PL."""
    curves: dict[str, tuple[str, tuple[str, ...]]] = {}
    for item, model, labels, ordered in zip(
        design.items, design.models, design.labels, design.layout.ordered, strict=True
    ):
        plain = model in ("nrm", "grm", "gpcm") and len(labels) <= 2
        curves[item] = ("2pl", ()) if plain else (model, tuple(map(identity, labels)) if ordered else ())
    return curves


def _pattern_within(small: Design, large: Design) -> bool:
    """Whether each factor of `small` has one of its own in `large` that is on all its items, and as free."""
    if len(small.factors) > len(large.factors):
        return False
    if large.loads.all() or len(small.factors) == 1:  # one factor is several that correlate perfectly
        return True
    on = dict(zip(large.items, large.loads, strict=True))
    lacking = small.loads.T @ ~np.array([on.get(item, [True] * len(large.factors)) for item in small.items])
    return not lacking[linear_sum_assignment(lacking)].any() and large.correlated >= small.correlated


def _population_within(small: Fit, large: Fit) -> bool:
    """By name, and by each person's values if both fits still hold them."""
    inner, outer = small.design, large.design
    if (inner.groups and set(inner.groups) != set(outer.groups)) or not set(inner.covariates) <= set(outer.covariates):
        return False
    if small.responses is None or large.responses is None:
        return True
    first, second = _background(small.responses), _background(large.responses)
    return all(np.array_equal(values, second.get(name, ())) for name, values in first.items())


def _background(responses: Responses) -> dict[str, np.ndarray]:
    groups = {"": np.array(responses.groups.names)[responses.groups.codes]} if responses.groups else {}
    return {**groups, **(responses.covariates or {})}


def _anchors(fit: Fit) -> dict[tuple, float]:
    """The parameters of the items that were fixed."""
    rows = fit.parameters[fit.parameters["item"].notna()]
    rows = rows[(rows["status"] == "fixed").groupby(rows["item"]).transform("all")]
    return dict(zip(rows[table.LABELS].itertuples(index=False), rows["estimate"], strict=True))
