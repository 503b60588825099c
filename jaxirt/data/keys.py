"""What the labels mean: which is correct (`key=`), and which is higher (`order=`)."""

from collections import Counter
from collections.abc import Iterable, Mapping, Set
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise
from typing import Any

from ..errors import DataError, listing
from .labels import BLANKS, as_list, identity, in_order, is_number, label, text
from .responses import Responses
from .strings import key_string


def by_name(key: object) -> bool:
    return isinstance(key, Mapping) or hasattr(key, "iloc")


def _long_labels(data: Responses) -> list[str]:
    """Those that one character of a key cannot stand for."""
    return [name for name in data.labels if len(name) > 1]


def key_labels(key: Any, data: Responses) -> tuple[str, ...]:
    """Each item's correct label, or "" where it has none."""
    if by_name(key):
        given = {text(item): answer for item, answer in key.items()}
    else:
        answers, string = as_list(key), key_string(key)
        if string and len(string) == len(data.items) and identity(string) not in map(identity, _long_labels(data)):
            answers = list(string)
        elif string and len(string) > 2 and data.labels and not _long_labels(data):
            raise DataError(f"key= has {len(string)} characters for {len(data.items)} items in {data.source}.")
        if len(answers) not in (1, len(data.items)):
            raise DataError(f"key= has {len(answers)} labels for {len(data.items)} items. Give it by item name.")
        given = dict(zip(data.items, answers * (len(data.items) // len(answers)), strict=True))
    if several := [item for item in data.items if len(as_list(given.get(item))) > 1]:
        raise DataError(f"key= must give one label for each item, and has several for {listing(several)}.")
    labels = ["".join(map(label, as_list(given.get(item)))) for item in data.items]
    if BLANKS.issuperset(map(identity, labels)):
        raise DataError(f"key= has no label for {listing(data.items)} in {data.source}. Give it by these names.")
    return tuple("" if identity(answer) in BLANKS else answer for answer in labels)


def ordered(data: Responses, order: object) -> Responses:
    """The same responses, with the listed labels first and in this order."""
    listed = [label(name) for name in as_list(order) if name is not None]
    times = Counter(map(identity, listed))
    if isinstance(order, Mapping | Set) or len(listed) < max(2, len(as_list(order))) or BLANKS & set(times):
        raise DataError(f"order={order!r} must be a list of two or more labels, from lowest to highest.")
    if repeated := [name for name in listed if times[identity(name)] > 1]:
        raise DataError(f"order= repeats a label: {listing(repeated)}. List each once, from lowest to highest.")
    rank = {same: place for place, same in enumerate(times)}
    labels = sorted(in_order(data.labels), key=lambda name: rank.get(identity(name), len(rank)))
    return replace(data.with_labels(labels), order=tuple(listed))


def shared_order(orders: Iterable[list]) -> list[str] | None:
    """One order that agrees with all of these, unless there is none or they are just numbers by value."""
    chains = [[name for name in map(label, order) if identity(name) not in BLANKS] for order in orders]
    if all(all(map(is_number, chain)) and chain == in_order(chain) for chain in chains):
        return None
    shown = {identity(name): name for chain in chains for name in chain}
    graph: TopologicalSorter[str] = TopologicalSorter()
    for chain in chains:
        for lower, higher in pairwise(dict.fromkeys(map(identity, chain))):
            graph.add(higher, lower)
    try:
        return [shown[same] for same in graph.static_order()] or None
    except CycleError:
        return None
