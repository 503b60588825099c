"""The rules for what needs attention. A test must be both significant and large, so that a clean test shows little."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
lazy import pandas as pd
lazy from scipy.stats import norm

from ..errors import listing
from .evidence import Evidence
from .view import GRID, View, changed_keys

KINDS = {
    "not converged": ("serious", "details"),
    "key has changed": ("serious", "curves"),
    "likely wrong key": ("serious", "options"),
    "differs between groups": ("serious", "groups"),
    "runs backwards": ("serious", "curves"),
    "no finite estimate": ("moderate", "parameters"),
    "model misfit": ("moderate", "fit"),
    "dependent pair": ("moderate", "fit"),
    "item misfit": ("moderate", "fit"),
    "differs slightly between groups": ("minor", "groups"),
    "slight item misfit": ("minor", "fit"),
    "tells little": ("minor", "curves"),
    "very easy or very hard": ("minor", "curves"),
    "unusual answers": ("minor", "persons"),
    "low reliability": ("minor", "precision"),
}
"""From most serious to least, with the section of the page that has the evidence."""

_LEVEL = 0.05
_LEAST_INFORMATION = 0.03  # the peak of a 2PL item with a slope of 0.35
_LEAST_RISE = 0.15  # of an item's range of scores, from 2 SD below mean ability to 2 above


class Finding(NamedTuple):
    kind: str
    item: str | None
    size: float  # orders those of one kind
    detail: str


def findings(evidence: Evidence) -> pd.DataFrame:
    """Most serious first. An item has one row, under its most serious kind, since one fault trips several checks."""
    rules = _estimates, _keys, _groups, _directions, _fit, _pairs, _scores
    ranks = {kind: rank for rank, kind in enumerate(KINDS)}
    rows: dict[tuple, dict] = {}
    found = [finding for rule in rules for finding in rule(evidence)]
    for kind, item, _, detail in sorted(found, key=lambda own: (ranks[own.kind], -own.size)):
        first: dict = {"severity": KINDS[kind][0], "kind": kind, "item": item, "detail": detail, "also": {}}
        row = rows.setdefault((kind, None) if item is None else (None, item), first)
        if row["kind"] != kind:
            row["also"][kind] = None
    table = [row | {"also": ", ".join(row["also"])} for row in rows.values()]
    return pd.DataFrame(table, columns=["severity", "kind", "item", "detail", "also"], dtype=object)


def p_text(p: float) -> str:
    return "p < 0.001" if p < 0.001 else f"p = {p:.3f}"


def _estimates(evidence: Evidence) -> Iterator[Finding]:
    # A linked or rotated calibration has no such flag, but keeps the notices of its source, even once saved.
    doubted = any(notice.startswith("Not converged") for notice in evidence.fit.notices)
    if not getattr(evidence.fit, "converged", not doubted):
        yield Finding("not converged", None, 0, "The estimates, and every check of them, may be wrong.")
    table = evidence.fit.parameters
    reasons = {
        "not estimable": "It has no estimates, and counts in no score.",
        "regularised": "The data do not bound one of its parameters, which a weak prior holds.",
    }
    unusual = table[table["status"].isin(reasons) & table["item"].notna() & (table["parameter"] != "difficulty")]
    for item, status in zip(unusual["item"], unusual["status"], strict=True):
        yield Finding("no finite estimate", item, status == "not estimable", reasons[status])


def _keys(evidence: Evidence) -> Iterator[Finding]:
    for item, (fitted, own) in changed_keys(evidence.fit.design, evidence.data).items():
        detail = (
            f"It was fitted with the key {fitted!r}, but these responses have {own!r}. Fit again with the right one."
        )
        yield Finding("key has changed", item, 0, detail)
    if (table := evidence["distractors"]) is None:
        return
    for likely in table[table["likely_key"]].itertuples():
        detail = f"Those who chose {likely.category!r} ({likely.share:.0%}) have mean ability {likely.mean_ability:.2f}"
        gap = 0.0
        for keyed in table[table["keyed"] & (table["item"] == likely.item) & (table["n"] > 0)].itertuples():
            detail += f", against {keyed.mean_ability:.2f} for the keyed {keyed.category!r} ({keyed.share:.0%})"
            gap = likely.mean_ability - keyed.mean_ability
        yield Finding("likely wrong key", likely.item, gap, f"{detail}. Check the key, and fit again.")


def _groups(evidence: Evidence) -> Iterator[Finding]:
    if (table := evidence["dif"]) is None:
        return
    tops = dict(zip(evidence.fit.design.items, np.fmax(evidence.fit.option_values.max(axis=1), 1), strict=True))
    for row in table[table["flagged"]].itertuples():
        gap = (
            f"the groups' expected scores differ by {row.unsigned_effect:.2f} on average, in favour of {row.favours!r}"
            if isinstance(row.favours, str)
            else f"{row.unsigned_effect:.0%} of answers would have to change for the groups to agree"
        )
        detail = f"At equal ability, {gap} (adjusted {p_text(row.p_adjusted)}). Review its content."
        size = row.unsigned_effect / tops[row.Index]
        kind = "differs slightly between groups" if size < 0.05 else "differs between groups"
        yield Finding(kind, row.Index, size, detail)


def _directions(evidence: Evidence) -> Iterator[Finding]:
    fit, advice = evidence.fit, "Check its key, or whether its scoring should be reversed."
    if (table := evidence["item_statistics"]) is not None:
        for item, value in table["item_rest"][table["item_rest"] * np.sqrt(table["n"]) < -3].items():
            yield Finding("runs backwards", item, 1 - value, f"It correlates {value:.2f} with the rest. {advice}")
    if len(fit.design.factors) > 1:
        return
    view = View(fit, evidence.data)
    low, high = np.einsum("ic,icq->qi", view.values, view.curves[..., np.searchsorted(GRID, [-2, 2])])
    tops, peaks = np.maximum(view.values.max(axis=1), 1), view.peak_information()
    for item in np.flatnonzero(fit.arrays.active):
        name, rise = fit.design.items[item], (high[item] - low[item]) / tops[item]
        detail = f"Its expected score is {low[item]:.2f} at 2 SD below mean ability, and {high[item]:.2f} at 2 above."
        if rise < -_LEAST_RISE:
            yield Finding("runs backwards", name, -rise, f"{detail} {advice}")
        elif peaks[item] < _LEAST_INFORMATION:
            yield Finding("tells little", name, -peaks[item], f"Its information peaks at {peaks[item]:.3f}. {detail}")
        elif rise < _LEAST_RISE:
            which = "easy" if low[item] + high[item] > tops[item] else "hard"
            yield Finding("very easy or very hard", name, -rise, f"It is very {which} for these persons. {detail}")


def _fit(evidence: Evidence) -> Iterator[Finding]:
    whole = evidence["model_fit"]
    if whole is not None and whole["p_value"] < _LEVEL and (whole["rmsea"] > 0.05 or whole["srmsr"] > 0.05):
        srmsr = f" and SRMSR {whole['srmsr']:.3f}" if np.isfinite(whole["srmsr"]) else ""
        detail = (
            f"M2 is {whole['m2']:,.1f} on {whole['df']:,.0f} df ({p_text(whole['p_value'])}), with RMSEA "
            f"{whole['rmsea']:.3f}{srmsr}. Try more factors, or another item model."
        )
        yield Finding("model misfit", None, 0, detail)
    if (table := evidence["item_fit"]) is not None:
        for row in table[(table["p_adjusted"] < _LEVEL) & (table["rmsea"] > 0.02)].itertuples():
            detail = (
                f"Its answers depart from its curve: S-X2 is {row.s_x2:,.1f} on {row.df:.0f} df "
                f"(adjusted {p_text(row.p_adjusted)}), with RMSEA {row.rmsea:.3f}."
            )
            yield Finding("item misfit" if row.rmsea > 0.05 else "slight item misfit", row.Index, row.rmsea, detail)


def _pairs(evidence: Evidence) -> Iterator[Finding]:
    if (table := evidence["q3"]) is None or not len(table):
        return
    sure = table["adjusted"] * np.sqrt(table["n"]) > norm.isf(_LEVEL / len(table))
    dependent = table[sure & (table["adjusted"] > 0.2)].sort_values("adjusted", ascending=False)
    for item, own in dependent.groupby("item", sort=False):
        detail = (
            f"It shares more than ability with {listing(own['other'], 4)}: adjusted Q3 reaches "
            f"{own['adjusted'].max():.2f}. Scores are less precise than they seem."
        )
        yield Finding("dependent pair", item, own["adjusted"].max(), detail)


def _scores(evidence: Evidence) -> Iterator[Finding]:
    if (table := evidence["person_fit"]) is not None:
        count, total = (table["p_value"] < 0.01).sum(), table["p_value"].notna().sum()
        if count > 0.01 * total + max(0.01 * total, 3 * np.sqrt(0.01 * total), 2):
            detail = f"{count:,} of {total:,} persons have lz with p < 0.01, where {total / 100:,.0f} are expected."
            yield Finding("unusual answers", None, 0, detail)
    if (figures := evidence["reliability"]) is not None and (least := figures.min()) < 0.7:
        groups = evidence.fit.design.groups
        whose = f" in group {groups[0]!r}" if groups and figures.idxmin().startswith("marginal") else ""
        detail = f"Reliability is {least:.2f}{whose}, which is too low for decisions about single persons."
        yield Finding("low reliability", None, 0, detail)
