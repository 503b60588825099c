"""From groups and covariates to arrays: the population to fit, and each person's prior under a fitted one."""

from itertools import compress
from typing import Any

import numpy as np

from .core.population import Background, Population
from .data.labels import identity
from .data.responses import Responses
from .design import Design
from .errors import DataError, listing
from .results.table import Scale

MAX_TERMS = 1000


def group_codes(design: Design, responses: Responses) -> np.ndarray:
    """(N,) each person's position among the design's groups. With no groups, everyone is in the reference."""
    if not design.groups or responses.groups is None:
        return np.zeros(len(responses), int)
    where, (names, codes) = {identity(name): place for place, name in enumerate(design.groups)}, responses.groups
    places = np.array([where.get(identity(name), -1) for name in names])[codes]
    if (places < 0).any():
        row = int(places.argmin())
        raise DataError(
            f"{responses.source}, {responses.place(row)}: the calibration has no group {names[codes[row]]!r}, only "
            f"{listing(design.groups)}. Without group=, everyone is scored as a member of the first."
        )
    return places


def covariate_values(design: Design, responses: Responses) -> np.ndarray:
    """(N, P), a column for each of the design's `terms`."""
    given, columns = responses.covariates or {}, [np.zeros((len(responses), 0))]
    if absent := [name for name, _ in design.covariates if name not in given]:
        raise DataError(f"The calibration regresses ability on {listing(absent)}. Give the values with covariates=.")
    for name, levels in design.covariates:
        if not levels and given[name].dtype == object:
            raise DataError(f"{responses.source}: the covariate {name!r} must hold numbers, as in the calibration.")
        if not levels:
            columns.append(given[name][:, None])
            continue
        found, codes = np.unique(given[name], return_inverse=True)
        hits = np.array([[identity(str(each)) == identity(level) for level in levels] for each in found])
        if levels[0] and not hits.any(axis=1).all():  # a table of parameters does not name the baseline
            unknown = listing(found[~hits.any(axis=1)])
            raise DataError(f"{responses.source}: the calibration has no {name} of {unknown}, only {listing(levels)}.")
        columns.append(hits[codes, 1:])
    return np.hstack(columns)


def person_priors(design: Design, scale: Scale, responses: Responses) -> tuple[np.ndarray, np.ndarray] | None:
    """Each person's mean (N, m) and root (N, m, m) in the reference's standard units. None if all have its own."""
    if not design.covariates and (not design.groups or responses.groups is None):
        return None
    codes = group_codes(design, responses)
    means = np.array([each.mean for each in scale.groups])[codes]
    if design.covariates:
        means += (covariate_values(design, responses) - scale.centres) @ scale.coefficients
    roots = np.array([each.root * (each.sd / scale.sd)[:, None] for each in scale.groups])
    return (means - scale.mean) / scale.sd, roots[codes]


def population_for(design: Design, responses: Responses, present: np.ndarray, anchored: bool) -> Population:
    """For the persons who are `present`. Unless anchors hold the scale, the reference's mean and variance do."""
    if len(design.terms) > MAX_TERMS:
        raise DataError(f"covariates= has {len(design.terms):,} columns, counting levels. The limit is {MAX_TERMS:,}.")
    codes, values, m = group_codes(design, responses), covariate_values(design, responses), len(design.factors)
    weight: Any = present * (
        1.0 if responses.weights is None else responses.weights / responses.weights[present].mean()
    )
    sizes = np.bincount(codes, weight, max(len(design.groups), 1))
    if not sizes.all():
        empty = listing(compress(design.groups, sizes == 0))
        raise DataError(f"group=: nobody in {empty} has an answer that counts, or a weight above 0. Leave them out.")
    lowest, highest = values[present].min(axis=0), values[present].max(axis=0)
    if (lowest == highest).any():
        raise DataError(f"covariates=: {listing(compress(design.terms, lowest == highest))} never varies. Drop it.")
    two = ((values == lowest) | (values == highest))[present].all(axis=0)  # its coefficient is a difference of means
    centre = np.where(two, lowest, np.average(values, axis=0, weights=weight * (codes == 0)))
    unit = np.where(two, highest - lowest, values[present].std(axis=0))
    values = (values - centre) / unit * present[:, None]

    by_group = np.array([np.bincount(codes, weight * column, len(sizes)) for column in values.T]).reshape(
        -1, len(sizes)
    )
    gram = np.block([[np.diag(sizes), by_group.T], [by_group, (values.T * weight) @ values]])
    _check_rank(design, gram[len(sizes) :, len(sizes) :] - by_group / sizes @ by_group.T, sizes.sum())
    linear = (np.arange(len(gram)) > 0) | anchored
    spread = np.linalg.inv(np.where(np.outer(linear, linear), gram, np.eye(len(gram))))
    free = np.append(
        np.append(linear, linear[: len(sizes)]).repeat(m), np.ones((len(sizes) - 1) * m * (m - 1) // 2, bool)
    )
    return Population(free, Background(codes, values), sizes, spread, centre, unit)


def _check_rank(design: Design, within: np.ndarray, total: float) -> None:
    """`within` holds the covariates' sums of products about their groups' means."""
    sizes, directions = np.linalg.eigh(within / total)
    if len(sizes) and sizes[0] < 1e-10:
        involved = listing(compress(design.terms, np.abs(directions[:, 0]) > 1e-4))
        raise DataError(f"covariates=: {involved} follow from each other or from the groups. Drop one.")
