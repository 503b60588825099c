"""The sections of a report: first what needs attention, then the evidence."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import pandas as pd

import jaxirt

from ..families import FAMILIES
from . import pictures
from .evidence import Evidence, Outcome, attempt
from .findings import KINDS
from .markup import MOST_ROWS, Html, cell, document, joined, picture, table, tag

CHECKS = {
    "item_statistics": ("item statistics", "items"),
    "distractors": ("the key", "options"),
    "dif": ("differences between groups", "groups"),
    "item_fit": ("item fit", "fit"),
    "model_fit": ("model fit", "fit"),
    "q3": ("dependent pairs", "fit"),
    "person_fit": ("person fit", "persons"),
    "reliability": ("reliability", "precision"),
    "sum_scores": ("sum scores", "precision"),
}
_OPEN = 12  # findings that are shown unasked
_PANELS = 16
_WORST = 10


def page(evidence: Evidence, found: pd.DataFrame, title: str) -> str:
    sections = {
        "items": ("Items", _items),
        "curves": ("Curves", _curves),
        "options": ("Options", _options),
        "groups": ("Groups", _groups),
        "fit": ("Fit", _fit),
        "persons": ("Persons", _persons),
        "precision": ("Precision", _precision),
        "parameters": ("Parameters", _parameters),
        "details": ("Details", _details),
    }
    written = [
        (name, heading, parts) for name, (heading, write) in sections.items() if (parts := [*write(evidence, found)])
    ]
    return document(
        title,
        tag("h1", title),
        _aside(evidence.fit.facts()[0]),
        tag("section", tag("h2", "Needs attention"), *_attention(evidence, found), id="attention"),
        tag("nav", *(tag("a", heading, href=f"#{name}") for name, heading, _ in written)),
        *(tag("section", tag("h2", heading), *parts, id=name) for name, heading, parts in written),
    )


def _attention(evidence: Evidence, found: pd.DataFrame) -> Iterator[Html]:
    entries = [
        tag(
            "li",
            tag("small", severity),
            tag("b", *([] if item is None else [tag("bdi", item), ": "]), tag("a", kind, href=f"#{KINDS[kind][1]}")),
            tag("p", detail, f" Also: {also}." if also else ""),
            class_=severity,
        )
        for severity, kind, item, detail, also in found.head(MOST_ROWS).itertuples(index=False)
    ]
    yield tag("ul", *entries[:_OPEN]) if entries else tag("p", "Nothing, in the checks that were made.")
    if len(entries) > _OPEN:
        counts = ", ".join(f"{kind} {n:,}" for kind, n in found["kind"][_OPEN:].value_counts(sort=False).items())
        cut = f"; the first {MOST_ROWS:,} are listed" * (len(found) > MOST_ROWS)
        yield tag("details", tag("summary", f"{len(found) - _OPEN:,} more: {counts}{cut}"), tag("ul", *entries[_OPEN:]))
    refused = [CHECKS[name] for name, outcome in evidence.outcomes.items() if outcome.refusal]
    if links := [part for words, section in refused for part in (", ", tag("a", words, href=f"#{section}"))]:
        yield tag("p", "Not checked, for the reasons given below: ", *links[1:], ".", class_="refused")


def _items(evidence: Evidence, found: pd.DataFrame) -> Iterator[Html]:
    def show(frame: pd.DataFrame) -> Html:
        kinds = dict(zip(found["item"], found["kind"], strict=True))
        frame = frame.assign(attention=[kinds.get(item, "") for item in frame.index])
        alpha = cell(frame.attrs.get("alpha"))
        words = f"{_counting(evidence)} item_rest is the correlation of an item's score with that on the other items."
        if len(frame) > _PANELS:  # or those that matter are out of sight
            frame = frame.sort_values("attention", key=lambda kinds: kinds == "", kind="stable")
        return joined(
            _aside(words, f" Cronbach's alpha is {alpha}." if alpha else ""),
            table(frame.reset_index(), frame["attention"] != ""),
        )

    yield _shown(evidence.outcomes["item_statistics"], show)


def _curves(evidence: Evidence, found: pd.DataFrame) -> Iterator[Html]:
    items, which = _chosen(evidence, found["item"].dropna())
    binary = bool(evidence.fit.design.layout.binary.any())
    dotted = "Dotted lines follow wrong answers. " * ("distractors" in evidence.outcomes and binary)
    words = (
        f"{which} Lines are the model's, and points are observed proportions. {dotted}"
        "On a short test the points lean towards the model, so S-X2 is the better judge."
    )
    yield _drawn(pictures.plot_items, "Item curves", words, evidence.fit, evidence.data, items=items)


def _options(evidence: Evidence, found: pd.DataFrame) -> Iterator[Html]:
    def show(frame: pd.DataFrame) -> Html:
        suspect = frame["item"].isin(frame["item"][frame["likely_key"]])
        frame = pd.concat([frame[suspect], frame[~suspect]])
        words = "From the nominal model, in which the key should have its item's largest slope. Suspects come first."
        return joined(_aside(words), table(frame, frame["likely_key"] | (frame["keyed"] & suspect[frame.index])))

    if "distractors" in evidence.outcomes:
        yield _shown(evidence.outcomes["distractors"], show)


def _groups(evidence: Evidence, found: pd.DataFrame) -> Iterator[Html]:
    def show(frame: pd.DataFrame) -> Html:
        frame = frame.sort_values(["flagged", "unsigned_effect"], ascending=False)
        words = "Differential item functioning, largest first. Effects are gaps in expected score at equal ability."
        return joined(_aside(words), table(frame.reset_index(), frame["flagged"]))

    if "dif" in evidence.outcomes:
        yield _shown(evidence.outcomes["dif"], show)
        scan, order = evidence["dif"], evidence.fit.design.items
        if scan is not None:
            order = scan.sort_values(["flagged", "unsigned_effect"], ascending=False).index
        items = list(order[: 5 if scan is None or scan["flagged"].sum() <= 5 else 11])
        words = "Each group's observed mean scores beside the curve that they share, for the first of those items."
        yield _drawn(pictures.plot_groups, "Group contrasts", words, evidence.fit, evidence.data, items=items)


def _fit(evidence: Evidence, found: pd.DataFrame) -> Iterator[Html]:
    def worst_items(frame: pd.DataFrame) -> Html:
        frame = frame.sort_values("p_value")
        return table(frame.reset_index(), frame["p_adjusted"] < 0.05)

    yield tag("h3", "The whole model: M2")
    yield _shown(evidence.outcomes["model_fit"], _one_row)
    yield tag("h3", "Each item: S-X2, worst first")
    yield _shown(evidence.outcomes["item_fit"], worst_items)
    yield tag("h3", "The most dependent pairs: Q3")
    yield _shown(evidence.outcomes["q3"], lambda frame: table(frame.nlargest(_WORST, "adjusted")))


def _persons(evidence: Evidence, found: pd.DataFrame) -> Iterator[Html]:
    def show(frame: pd.DataFrame) -> Html:
        # No IDs or rows: a report is handed to people who should not see them.
        p = frame["p_value"].dropna()
        shares = {f"share with p < {level}": (p < level).mean() for level in (0.05, 0.01)}
        medians = {f"median {name}": frame[name].median() for name in ("lz", "infit", "outfit")}
        words = "How well the model describes each person's answers. jaxirt.person_fit lists the persons."
        return joined(_aside(words), _one_row(pd.Series({"n": len(p)} | shares | medians)))

    words = "Persons' scores, and the ability at which each score on an item has an even chance of being reached."
    yield _drawn(pictures.plot_wright_map, "Wright map", words, evidence.fit, evidence.data)
    yield tag("h3", "Person fit")
    yield _shown(evidence.outcomes["person_fit"], show)


def _precision(evidence: Evidence, found: pd.DataFrame) -> Iterator[Html]:
    def reliability(figures: pd.Series) -> Html:
        whose = [_aside(f"Marginal reliability is for {reference}, and empirical is for everyone.")] if groups else []
        return joined(*whose, _one_row(figures))

    def sum_scores(frame: pd.DataFrame) -> Html:
        raw = " raw_sum is the sum of the labels themselves." * ("raw_sum" in frame)
        whose = f" The table is for {reference}. jaxirt.sum_scores gives the others." * bool(groups)
        return joined(_aside(_counting(evidence), raw, whose), table(frame.reset_index()))

    groups = evidence.fit.design.groups
    reference = f"the reference group, {groups[0]!r}" if groups else ""
    words = "For a person who answers every item."
    yield _drawn(pictures.plot_information, "Information and standard error", words, evidence.fit, evidence.data)
    yield tag("h3", "Reliability")
    yield _shown(evidence.outcomes["reliability"], reliability)
    yield tag("h3", "From sum score to ability")
    yield _shown(evidence.outcomes["sum_scores"], sum_scores)


def _parameters(evidence: Evidence, found: pd.DataFrame) -> Iterator[Html]:
    rows = evidence.fit.parameters
    lines: dict[tuple, dict[str, Any]] = {}
    for row in rows[rows["item"].notna()].fillna({"category": "", "factor": ""}).itertuples():
        line = lines.setdefault((row.item, row.category), {"item": row.item, "category": row.category, "status": ""})
        se = cell(row.se)
        line[f"{row.parameter} {row.factor}".strip() + " (se)"] = cell(row.estimate) + (f" ({se})" if se else "")
        line["status"] = line["status"] or ("" if row.status == "ok" else row.status)
    items = pd.DataFrame(lines.values())
    items["status"] = items.pop("status")
    yield table(_filled(items), items["item"].isin(found["item"]))
    if len(population := rows[rows["item"].isna()]):
        yield tag("h3", "Ability")
        yield table(_filled(population))  # type: ignore[arg-type]


def _details(evidence: Evidence, found: pd.DataFrame) -> Iterator[Html]:
    lines = [*evidence.fit.facts(), *evidence.fit.notices, *repr(evidence.data).splitlines()]
    yield from (tag("p", line) for line in lines)
    yield _aside(f"Made with jaxirt {jaxirt.__version__}.")


def _counting(evidence: Evidence) -> str:
    """How answers become scores."""
    sentences = {
        False: "A right answer counts 1, and any other 0.",
        True: "Ordered options count 0, 1, 2, ... from the lowest, whatever their labels.",
    }
    kinds = {FAMILIES[model].ordered for model in evidence.fit.design.models}
    return " ".join(sentences[kind] for kind in sorted(kinds))


def _chosen(evidence: Evidence, first: Any) -> tuple[list[str], str]:
    """The items to draw, and a sentence that says which they are."""
    items = evidence.fit.design.items
    if len(items) <= _PANELS:
        return list(dict.fromkeys([*first, *items])), ""
    worst = [] if evidence["item_fit"] is None else evidence["item_fit"].sort_values("p_value").index
    rest = "the worst fitting" if len(worst) else "the first"
    words = f"{_PANELS} of {len(items):,} items: any that need attention, then {rest}. jaxirt.plot_items draws others."
    return list(dict.fromkeys([*first, *worst, *items]))[:_PANELS], words


def _shown(outcome: Outcome, show: Callable[[Any], Html], refused: str = "Not checked") -> Html:
    if outcome.refusal:
        return tag("p", f"{refused}. {outcome.refusal}", class_="refused")
    return joined(show(outcome.value), *map(_aside, outcome.notices))


def _drawn(plot: Callable, description: str, words: str, *arguments: Any, **named: Any) -> Html:
    outcome = attempt(partial(picture, partial(plot, *arguments, **named), description))
    return _shown(outcome, lambda image: joined(_aside(words), image), f"{description}: not drawn")


def _one_row(figures: pd.Series) -> Html:
    return table(figures.to_frame().T.infer_objects())


def _filled(frame: pd.DataFrame) -> pd.DataFrame:
    """Without its empty columns."""
    return frame.loc[:, (frame.notna() & (frame != "")).any()]  # type: ignore[return-value]


def _aside(*words: str) -> Html:
    return tag("p", *words, class_="aside")
