"""Tables of abilities for labelled responses."""

from functools import lru_cache
from typing import Any

import numpy as np
lazy import pandas as pd

from ..core import integration, scoring
from ..core.integration import Banks
from ..core.tiles import Tiled, attached
from ..data.responses import Responses
from ..design import Design
from ..encoding import matched
from ..errors import choice
from ..numerics.random import fast_key
from ..populating import person_priors
from .table import Scale

METHODS = ("eap", "map", "ml", "wle")


def score(
    design: Design, banks: Banks, active: np.ndarray, scale: Scale, responses: Responses, method: str
) -> tuple[pd.DataFrame, list[str]]:
    """The scores, and notices about those that are not finite. EAP mixes over the banks; the rest use their mean."""
    method = choice("method", method, METHODS)
    columns, data, present, prior = _matched(design, active, scale, responses, method in ("eap", "map"))
    banks, notices = banks._replace(items=banks.items[:, columns]), []
    if method != "eap":
        estimates = scoring.modes(design.family, method, banks.items.mean(axis=0), scale.root, data)
    elif prior:
        estimates = integration.eap(design.family, banks, data, integration.adaptive_rule(len(design.factors)))
    else:
        longest = int(responses.lengths.max()) if isinstance(data, Tiled) else None
        estimates = integration.eap(design.family, banks, data, integration.rule_for(design.family, banks, longest))
    blank = (prior[0], np.linalg.norm(prior[1], axis=2)) if prior else (0, 1)
    theta, se = (
        np.where(present[:, None], np.asarray(part)[: len(present)], own)
        for own, part in zip(blank, estimates, strict=True)
    )

    if design.groups and responses.groups is None and method in ("eap", "map"):
        notices.append(f"With no group=, everyone is scored as a member of the reference group, {design.groups[0]!r}.")
    if (unbounded := np.flatnonzero(~np.isfinite(theta).all(axis=1))).size:
        why = "infinite, as every answer points the same way" if method == "ml" else "undefined, for lack of answers"
        notices.append(
            f"The {method.upper()} score is {why}, for {len(unbounded):,} of {len(theta):,} persons. "
            "EAP scores are always finite."
        )
    return score_table(design, scale.mean + scale.sd * theta, scale.sd * se, responses.persons), notices


def plausible_values(
    design: Design, banks: Banks, active: np.ndarray, scale: Scale, responses: Responses, seed: int
) -> pd.DataFrame:
    """One set of values for each bank."""
    (columns, data, present, prior), sets = _matched(design, active, scale, responses, True), []
    for number, (items, root) in enumerate(zip(*banks, strict=True)):
        key = fast_key(np.random.SeedSequence([seed, 4, number]).generate_state(2))
        standard = np.asarray(integration.plausible_values(design.family, key, items[columns], root, data))
        means, roots = prior or (0, root)
        noise = np.random.default_rng([seed, 7, number]).normal(size=(len(present), len(root), 1))
        standard = np.where(present[:, None], standard[: len(present)], means + (roots @ noise)[..., 0])
        sets.append(scale.mean + scale.sd * standard)
    names = [f"pv{number + 1}{suffix}" for number in range(len(sets)) for suffix in design.suffixes]
    values = pd.DataFrame(np.hstack(sets), index=responses.persons, columns=names)
    values.attrs["seed"] = seed
    return values


def _matched(design: Design, active: np.ndarray, scale: Scale, responses: Responses, bayesian: bool) -> tuple[Any, ...]:
    """What `matched` gives, and each person's prior if it is needed and they differ."""
    columns, data, present = matched(design, responses, active, tile=True)
    prior = person_priors(design, scale, responses) if bayesian else None
    return columns, attached(data, prior=prior) if prior else data, present, prior


def score_table(design: Design, theta: np.ndarray, se: np.ndarray, persons: pd.Index) -> pd.DataFrame:
    values = np.stack([theta, se], axis=2).reshape(len(theta), -1)
    return pd.DataFrame(values, index=persons, columns=_columns(tuple(design.suffixes)).copy(deep=True), copy=False)


@lru_cache(maxsize=16)
def _columns(suffixes: tuple[str, ...]) -> pd.Index:
    """Kept, since pandas takes longer to make an index of text than a small test does to score."""
    return pd.Index([kind + suffix for suffix in suffixes for kind in ("theta", "se")])
