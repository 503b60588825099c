"""`simulate`: random responses from a calibration."""

from dataclasses import replace
from functools import lru_cache
from graphlib import CycleError, TopologicalSorter
from itertools import compress, pairwise
from typing import Any

import jax
import numpy as np

from .core.simulation import draw_responses
from .data.coding import merged
from .data.labels import identity
from .data.reading import read
from .data.responses import MAX_CELLS, MISSING, Groups, Responses
from .design import Design
from .errors import DataError, announce, listing, whole_number
from .numerics.blocks import padded
from .populating import person_priors
from .results.calibration import Calibration
from .results.table import Scale
from .runtime import precise, settled_seed


def simulate(
    truth: Calibration,
    n_persons: int,
    *,
    abilities: Any = None,
    group: Any = None,
    covariates: Any = None,
    seed: int | None = None,
) -> Responses:
    """Draw responses. They carry the true `.abilities` and the `.seed`.

    Args:
        truth: a fit, a posterior, or the result of `from_parameters`.
        n_persons: how many rows to draw.
        abilities: a row for each person. By default they are drawn from the calibration's normal distribution.
        group: each person's, if the calibration has groups. By default they take turns.
        covariates: each person's, if the calibration has any.
        seed: the same seed gives the same responses.
    """
    if not isinstance(truth, Calibration):
        raise DataError("truth= must be a calibration. Make one from a table with jaxirt.from_parameters.")
    design, (items, active, scale) = truth.design, truth.arrays
    n_persons, seed = whole_number("n_persons", n_persons, 1, MAX_CELLS // items[..., 0].size), settled_seed(seed)
    if (group is not None and not design.groups) or (covariates is not None and not design.covariates):
        raise DataError("group= and covariates= need a calibration that was fitted with them.")
    persons = read(unanswered(design, n_persons), group=group, covariates=covariates)
    if abilities is None:
        # A stream of its own, so that a user's generator with the same seed gives unrelated numbers.
        normal = np.random.default_rng([seed, 1]).normal(size=(n_persons, len(design.factors)))
        abilities = distributed(design, scale, normal, persons)
    abilities = checked_abilities(abilities, n_persons, design.factors)
    standard = padded((abilities - scale.mean) / scale.sd)
    with precise():
        chosen = np.asarray(draw_responses(design.family, jax.random.key(seed), items, standard))[:n_persons]
    if not active.all():
        announce([f"Left missing, because they have no estimates: {listing(compress(design.items, ~active))}."])
    responses = labelled(design, chosen, active, abilities, "a simulation")
    return replace(responses, seed=seed, groups=persons.groups, covariates=persons.covariates)


def unanswered(design: Design, n_persons: int) -> Responses:
    """Persons whose answers are still to be drawn."""
    return Responses(np.zeros((n_persons, 1), np.int8), ("0",), ("",), "a simulation", groups=_turns(design, n_persons))


def _turns(design: Design, n_persons: int) -> Groups | None:
    return Groups(design.groups, np.arange(n_persons) % len(design.groups)) if design.groups else None


def distributed(design: Design, scale: Scale, standard: np.ndarray, persons: Responses) -> np.ndarray:
    """Abilities (N, m), from uncorrelated ones with mean 0 and variance 1."""
    if prior := person_priors(design, scale, persons):
        return scale.mean + (prior[0] + (prior[1] @ standard[..., None])[..., 0]) * scale.sd
    return scale.mean + standard @ scale.root.T * scale.sd


def labelled(design: Design, chosen: np.ndarray, active: np.ndarray, abilities: np.ndarray, source: str) -> Responses:
    """From the index of each `chosen` option (N, I). Items that are not `active` are left missing."""
    labels, lookup = _coding(design)
    codes = (
        np.array(chosen, order="C")
        if lookup is None
        else np.take(lookup, chosen + lookup.shape[1] * np.arange(len(lookup)))
    )
    codes[:, ~active] = MISSING
    key, abilities = (
        design.correct if design.keyed and any(design.correct or ()) else None,
        abilities[:, 0] if abilities.shape[1] == 1 else abilities,
    )
    groups, order = _turns(design, len(codes)), _order(design)
    return Responses(codes, labels, design.items, source, key=key, abilities=abilities, groups=groups, order=order)


@lru_cache(maxsize=64)
def _order(design: Design) -> tuple[str, ...]:
    """One order of all the ordered items' labels, if they agree."""
    sorter: TopologicalSorter[str] = TopologicalSorter()
    for own in dict.fromkeys(compress(design.labels, design.layout.ordered)):
        for lower, higher in pairwise(own):
            sorter.add(higher, lower)
    try:
        return tuple(sorter.static_order())
    except CycleError:
        return ()


@lru_cache(maxsize=64)
def _coding(design: Design) -> tuple[tuple[str, ...], np.ndarray | None]:
    """The labels, and the code of each option (I, C), or None if that is its own index."""
    options = option_labels(design)
    spellings = sorted(set().union(*options))
    recode, labels = merged(np.arange(len(spellings)), spellings, ())
    code, lookup = dict(zip(spellings, recode, strict=True)), np.full(design.options.shape, MISSING, recode.dtype)
    for row, own in zip(lookup, options, strict=True):
        row[: len(own)] = [code[name] for name in own]
    plain = lookup.dtype == np.int8 and (lookup == np.arange(lookup.shape[1]))[design.options].all()
    return labels, None if plain else lookup


def option_labels(design: Design) -> tuple[tuple[str, ...], ...]:
    """A binary item has a wrong and the right label. Which wrong one a person would give is not modelled."""
    return tuple(
        (next((name for name in own if identity(name) != identity(right)), right), right) if binary else own
        for own, right, binary in zip(design.labels, design.correct or design.items, design.layout.binary, strict=True)
    )


def varied(abilities: np.ndarray, argument: str = "abilities") -> np.ndarray:
    """`abilities` (N, m), if they span every factor."""
    scaled = (abilities - abilities[0]) / np.maximum(np.ptp(abilities, axis=0), 1e-300)
    if np.linalg.matrix_rank(scaled) < abilities.shape[1]:
        raise DataError(f"{argument}= must vary between persons, and no column may follow from the others.")
    return abilities


def checked_abilities(
    abilities: Any, n_persons: int, factors: tuple[str, ...], argument: str = "abilities"
) -> np.ndarray:
    """A user's abilities as (N, m). A table's columns are matched by name when it has the factors' names."""
    for names in (list(factors), [f"theta_{name}" for name in factors], ["theta"]):
        if set(names) <= set(getattr(abilities, "columns", ())):
            abilities = abilities[names]
            break
    else:
        if len(factors) > 1 and any(isinstance(name, str) for name in getattr(abilities, "columns", ())):
            raise DataError(
                f"{argument}= needs a column for each of {listing(factors)}. An array is matched by position."
            )
    try:
        values = np.array(abilities, float)
    except TypeError, ValueError:
        raise DataError(f"{argument}= must hold numbers, a row for each person.") from None
    values = values[:, None] if values.ndim == 1 else values
    if values.shape != (n_persons, len(factors)):
        raise DataError(f"{argument}= has shape {values.shape}, not {n_persons:,} persons by {len(factors)} factors.")
    if not np.isfinite(values).all():
        raise DataError(f"{argument}=: row {np.argmin(np.isfinite(values).all(axis=1))} is not a finite number.")
    return values
