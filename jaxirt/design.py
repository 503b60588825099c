"""The labelled description of a test: its items, their models and options, its factors, and its population."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from .core.layout import Layout, layout_of
from .data.labels import as_list, identity, in_order, text
from .data.ordering import ranks_of
from .data.responses import Responses
from .errors import DataError, choice, listing, whole_number
from .families import FAMILIES, Family
from .numerics.quadrature import MAX_DIMENSIONS

MAX_OPTIONS = 50
MAX_FACTORS = 20
_WRONG_AND_RIGHT = (
    *[("0", "1"), ("1", "2"), ("-1", "1"), ("no", "yes"), ("n", "y"), ("f", "t")],
    *[("incorrect", "correct"), ("wrong", "right"), ("wrong", "correct"), ("fail", "pass")],
)

Names = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Design:
    model: str | Names  # one for all, or each item's
    items: Names
    labels: tuple[Names, ...]  # that each item accepts; unless it is binary, they are its options
    correct: Names | None  # each item's right label, or ""; None if no item has one
    factors: Names
    loads: np.ndarray  # (I, m) which factors each item measures
    keyed: bool = False  # `correct` came from a key, not from a pair of labels
    correlated: bool = False
    own_scale: bool = False  # ability has a mean and a variance of its own, not 0 and 1
    groups: Names = ()  # the reference first
    covariates: tuple[tuple[str, Names], ...] = ()  # each with its levels, unless it is a number

    @property
    def models(self) -> Names:
        return (self.model,) * len(self.items) if isinstance(self.model, str) else self.model

    @property
    def model_argument(self) -> str | dict[str, str]:
        """As `model=` takes it."""
        return self.model if isinstance(self.model, str) else dict(zip(self.items, self.model, strict=True))

    @cached_property
    def _sizes(self) -> tuple[int, ...]:
        pairs = zip(self.models, self.labels, strict=True)
        return tuple([2 if FAMILIES[name].binary else max(len(own), 1) for name, own in pairs])

    @cached_property
    def layout(self) -> Layout:
        names = [self.model] if isinstance(self.model, str) else self.model
        return layout_of(tuple(FAMILIES[name] for name in names), self._sizes)

    @property
    def family(self) -> Family:
        """The curves of all the items."""
        return self.layout.family

    @property
    def terms(self) -> list[str]:
        """The columns of the regression: each number, and each level but the first."""
        return [
            f"{name}={level}" if levels else name for name, levels in self.covariates for level in levels[1:] or [""]
        ]

    @property
    def populated(self) -> bool:
        """Whether persons differ in their distribution of ability."""
        return bool(self.groups or self.covariates)

    @property
    def on_grid(self) -> bool:
        """Whether ability is integrated on one grid."""
        return not self.bifactor and len(self.factors) <= MAX_DIMENSIONS

    @property
    def suffixes(self) -> list[str]:
        """What follows `theta` and `se` in the names of each factor's columns."""
        return [f"_{name}" for name in self.factors] if len(self.factors) > 1 else [""]

    @cached_property
    def bifactor(self) -> bool:
        """Whether one factor is on every item, and others are on some, with no item on two of those."""
        return len(self.factors) > 1 and self.loads.all(axis=0).sum() == 1 and self.loads.sum(axis=1).max() <= 2

    @cached_property
    def options(self) -> np.ndarray:
        """(I, C): which options each item has."""
        return np.arange(max(2, *self._sizes)) < np.array(self._sizes)[:, None]

    @cached_property
    def option_values(self) -> np.ndarray:
        """(I, C): each option's score. It is NaN on a nominal item with no key."""
        values = self.options * np.arange(self.options.shape[1], dtype=float)
        for item in np.flatnonzero(self.layout.nominal):
            own, correct = self.labels[item], self.correct and self.correct[item]
            values[item, : len(own)] = [identity(name) == identity(correct) if correct else np.nan for name in own]
        return values


def models_of(model: object, items: Names) -> str | Names:
    """The argument `model=`, as `Design.model` holds it."""
    if not isinstance(model, Mapping):
        return choice("model", model, FAMILIES)
    given = {text(item): name for item, name in model.items()}
    if absent := [item for item in items if item not in given]:
        raise DataError(f"model= has no model for {listing(absent)}. Add each, or leave it out with items=.")
    names = tuple(choice(f"model[{item!r}]", given[item], FAMILIES) for item in items)
    return names[0] if len(set(names)) == 1 else names


def design_for(data: Responses, model: object, factors: object) -> Design:
    """The design that these responses and arguments imply."""
    named = models_of(model, data.items)
    families = [FAMILIES[name] for name in ([named] * len(data.items) if isinstance(named, str) else named)]
    binary, ordered = np.array([(family.binary, family.ordered) for family in families]).T
    seen = [tuple(compress(data.labels, used)) for used in (data.counts > 0).tolist()]
    if crowded := [
        item for item, own in compress(zip(data.items, seen, strict=True), ~binary) if len(own) > MAX_OPTIONS
    ]:
        raise DataError(
            f"{data.source}: column {listing(crowded)} has more than {MAX_OPTIONS} options. "
            "If it is not an item, set it aside with id= or items=."
        )
    correct, keyed = None, data.key is not None
    if keyed and ordered.all():
        raise DataError(
            "key= has no meaning for 'grm' and 'gpcm' items. Leave it out, or score by it with model='2pl'."
        )
    if keyed:
        correct = _checked_key(data, ~ordered)
    elif binary.any():
        pair = _binary_pair(data, binary)
        seen = [pair if two else own for own, two in zip(seen, binary.tolist(), strict=True)]
        correct = tuple([pair[1] if two else "" for two in binary.tolist()])
    if ordered.any():
        ranks = ranks_of(data, ordered)
        seen = [tuple(sorted(own, key=ranks.__getitem__)) if on else own for own, on in zip(seen, ordered, strict=True)]
    names, loads = _factors(data.items, factors)
    design = Design(named, data.items, tuple(seen), correct, names, loads, keyed)
    return replace(
        design,
        correlated=isinstance(factors, Mapping) and len(names) > 1 and not design.bifactor,
        groups=data.groups.names if data.groups and len(data.groups.names) > 1 else (),
        covariates=tuple((name, _levels(name, values)) for name, values in (data.covariates or {}).items()),
    )


def _levels(name: str, values: np.ndarray) -> Names:
    if values.dtype != object:
        return ()
    if len(levels := tuple(in_order(set(values)))) < 2:
        raise DataError(f"covariates=: {name!r} never varies. Drop it.")
    return levels


def _checked_key(data: Responses, needed: np.ndarray) -> Names:
    assert data.key is not None
    if unkeyed := [item for item, label in compress(zip(data.items, data.key, strict=True), needed) if not label]:
        raise DataError(
            f"key= has no label for {listing(unkeyed)} in {data.source}. "
            "Add it, or set the column aside with id= or items=."
        )
    used, given = list(compress(data.labels, data.counts[needed].sum(axis=0))), set(compress(data.key, needed))
    if set(map(identity, used)).isdisjoint(map(identity, given)):
        raise DataError(f"key= uses {listing(in_order(given))}, but {data.source} holds only {listing(used)}.")
    return tuple(label if on else "" for label, on in zip(data.key, needed, strict=True))


def _binary_pair(data: Responses, among: np.ndarray) -> Names:
    """The wrong and the right label of these items. Any third is an error, since it may stand for a missing answer."""
    counts = data.counts[among].sum(axis=0)
    totals = {identity(name): total for name, total in zip(data.labels, counts, strict=True) if total}
    shown = {identity(name): name for name in data.labels}
    known = [pair for pair in _WRONG_AND_RIGHT if set(pair) <= set(totals) or set(totals) <= set(pair)]
    strays = [same for same in totals if not known or same not in known[0]]
    if not strays:
        return tuple(shown.get(same, same) for same in known[0])
    if not known:
        raise DataError(
            f"{data.source} holds {listing(shown[same] for same in totals)}, and which is correct is not clear. "
            "Give the correct labels with key=, declare missing codes with missing=, or use model='nrm' or 'grm'."
        )
    stray = shown[max(strays, key=totals.__getitem__)]
    raise DataError(
        f"{data.first_place(among, stray)}: the code {stray!r} is among the binary codes "
        f"{listing(shown[s] for s in known[0])}. If it means no answer, pass "
        f"missing=[{listing(shown[same] for same in strays)}]. If the codes are options, give key= or use model='nrm' "
        "or 'grm'. If the column is not an item, set it aside with id= or items=."
    )


def _factors(items: Names, factors: object) -> tuple[Names, np.ndarray]:
    if not isinstance(factors, Mapping):
        count = whole_number("factors", factors, 1, MAX_FACTORS)
        return tuple(f"F{k + 1}" for k in range(count)), np.ones((len(items), count), bool)
    names = tuple(text(name) for name in factors)
    if not 0 < len(set(names)) == len(names) <= MAX_FACTORS or any(not name or ":" in name for name in names):
        raise DataError(f"factors= must name from 1 to {MAX_FACTORS} different factors, with no ':' in a name.")
    columns = []
    for name, members in zip(names, factors.values(), strict=True):
        own = {text(item) for item in as_list(members)}
        if unknown := sorted(own - set(items)):
            raise DataError(f"factors=: {name!r} lists {listing(unknown)}, but the items are {listing(items)}.")
        columns.append([item in own for item in items])
    loads = np.array(columns).T
    if not loads.any(axis=1).all():
        unplaced = listing(compress(items, loads.sum(axis=1) == 0))
        raise DataError(f"factors= puts {unplaced} on no factor. Add each to one, or leave it out with items=.")
    return names, loads
