"""The labelled description of a test: its items, their options and its factors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from .data.labels import as_list, identity, in_order, text
from .data.responses import Responses
from .errors import DataError, choice, listing, whole_number
from .families import FAMILIES, Family

MAX_OPTIONS = 50
MAX_FACTORS = 20
_WRONG_AND_RIGHT = (
    *[("0", "1"), ("1", "2"), ("-1", "1"), ("no", "yes"), ("n", "y"), ("f", "t")],
    *[("incorrect", "correct"), ("wrong", "right"), ("wrong", "correct"), ("fail", "pass")],
)

Names = tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Design:
    model: str
    items: Names
    labels: tuple[Names, ...]  # that each item accepts; a nominal item's are its options
    correct: Names | None  # each item's right label; None for nominal items with no key
    factors: Names
    loads: np.ndarray  # (I, m) which factors each item measures
    keyed: bool = False  # `correct` came from a key, not from a pair of labels
    correlated: bool = False
    own_scale: bool = False  # ability has a mean and a variance of its own, not 0 and 1

    @property
    def family(self) -> Family:
        return FAMILIES[self.model]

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
        sizes = np.array([2] * len(self.items) if self.family.binary else [max(len(own), 1) for own in self.labels])
        return np.arange(max(sizes.max(), 2)) < sizes[:, None]


def design_for(data: Responses, model: object, factors: object) -> Design:
    """The design that these responses and arguments imply."""
    name = choice("model", model, FAMILIES)
    seen = tuple(tuple(compress(data.labels, used)) for used in (data.counts > 0).tolist())
    correct = data.key
    if data.key is not None:
        _check_key(data)
    if not FAMILIES[name].binary:
        if crowded := [item for item, own in zip(data.items, seen, strict=True) if len(own) > MAX_OPTIONS]:
            raise DataError(
                f"{data.source}: column {listing(crowded)} has more than {MAX_OPTIONS} options. "
                "If it is not an item, set it aside with id= or items=."
            )
    elif data.key is None:
        pair = _binary_pair(data)
        seen, correct = (pair,) * len(seen), (pair[1],) * len(seen)
    names, loads = _factors(data.items, factors)
    design = Design(name, data.items, seen, correct, names, loads, data.key is not None)
    return replace(design, correlated=isinstance(factors, Mapping) and len(names) > 1 and not design.bifactor)


def _check_key(data: Responses) -> None:
    assert data.key is not None
    used = list(compress(data.labels, data.counts.sum(axis=0)))
    if set(map(identity, used)).isdisjoint(map(identity, data.key)):
        raise DataError(f"key= uses {listing(in_order(set(data.key)))}, but {data.source} holds only {listing(used)}.")


def _binary_pair(data: Responses) -> Names:
    """The wrong and the right label. Any third is an error, since it may stand for a missing answer."""
    totals = {identity(name): total for name, total in zip(data.labels, data.counts.sum(axis=0), strict=True) if total}
    shown = {identity(name): name for name in data.labels}
    known = [pair for pair in _WRONG_AND_RIGHT if set(pair) <= set(totals) or set(totals) <= set(pair)]
    strays = [same for same in totals if not known or same not in known[0]]
    if not strays:
        return tuple(shown.get(same, same) for same in known[0])
    if not known:
        raise DataError(
            f"{data.source} holds {listing(shown[same] for same in totals)}, and which is correct is not clear. "
            "Give the correct labels with key=, declare missing codes with missing=, or use model='nrm'."
        )
    code = data.labels.index(shown[max(strays, key=totals.__getitem__)])
    place = data.locate(int(np.argmax(data.counts[:, code] > 0)), code)
    raise DataError(
        f"{place}: the code {data.labels[code]!r} is among the binary codes {listing(shown[s] for s in known[0])}. "
        f"If it means no answer, pass missing=[{listing(shown[same] for same in strays)}]. If the codes are options, "
        "give key= or use model='nrm'. If the column is not an item, set it aside with id= or items=."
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
