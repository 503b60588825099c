"""Arrange sparse responses as tiles. `tiles` has their form and their use.

Where many persons have exactly the same items, as with booklets, each tile is one booklet and has no missing cell.
Otherwise persons with similar items go together, by their minimum hashes (Broder 1997). If nobody shares any, a tile
has a cell for each answer and person in it, so it is small.
"""

from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy.sparse import csr_array

from .model import Data
from .tiles import Takers, Tiled, Tiles

SIZES = 256, 16  # persons in a tile with missing cells
_BOOKLET = 2048  # the most in one without
_CURVES = 40  # an item's curves on a grid cost about as much as this many of its cells
_GATHERING = 2  # and with no grid, to fetch its coefficients and put back its sums
_MOST_DENSE = 2**28  # cells; past this, tiles are worth some speed to save memory
_MOST_WIDTHS = 4  # each is compiled apart


def tiled(answers: csr_array, wanted: np.ndarray, grid: bool = True, by_item: bool = False) -> Tiled | None:
    """Indicators of the `wanted` values (I, K) among `answers` (N, I). None if dense arrays would do as well.

    `grid` is whether persons share their points of ability, and `by_item` whether to list each item's takers too.
    """
    if (parts := _parts(answers, wanted, _CURVES if grid and not by_item else _GATHERING)) is None:
        return None
    weight: Any = 1.0 * (np.diff(answers.indptr) > 0)
    return Tiled(parts, weight, _takers(answers, wanted) if by_item else ())


def _parts(answers: csr_array, wanted: np.ndarray, overhead: int) -> tuple[Tiles, ...] | None:
    lengths, generator = np.diff(answers.indptr), np.random.default_rng(0)
    present = np.flatnonzero(lengths)
    hashed, starts = generator.random(len(wanted))[answers.indices], answers.indptr[present]
    _, patterns, counts = np.unique(np.add.reduceat(hashed, starts), return_inverse=True, return_counts=True)
    if (typical := len(present) // len(counts) // 4) >= SIZES[0]:
        members = np.split(present[np.argsort(patterns, kind="stable")], counts.cumsum()[:-1])
        return _booklets(answers, wanted, members, min(_BOOKLET, 2 ** (typical.bit_length() - 1)))

    ends = np.minimum.reduceat(hashed, starts), np.maximum.reduceat(hashed, starts)
    order = present[np.lexsort((patterns, *ends, np.log2(lengths[present]).astype(int) // 2))]

    def cost(size: int) -> float:
        firsts = np.linspace(0, max(len(order) - size, 0), 32).astype(int)
        return np.mean([len(np.unique(answers[order[at : at + size]].indices)) for at in firsts]) * (
            1 + overhead / size
        )

    least, size = min((cost(size), size) for size in SIZES)
    if least > len(wanted) / 2 and answers.shape[0] * wanted.size <= _MOST_DENSE:
        return None
    return _mixed(answers, wanted, order, size)


def _takers(answers: csr_array, wanted: np.ndarray) -> tuple[Takers, ...]:
    by_item, parts = answers.T.tocsr(), []
    counts = np.diff(by_item.indptr)
    for items in map(np.sort, _by_width(counts, np.ones_like(counts))):
        own, answered = by_item[items], np.arange(max(1, counts[items].max())) < counts[items, None]
        persons, values = np.full(answered.shape, answers.shape[0], np.int32), np.zeros(answered.shape, own.dtype)
        persons[answered], values[answered] = own.indices, own.data
        cells: Any = (values[:, None] == wanted[items, :, None]) & answered[:, None], answered
        parts.append(Takers(items, persons, *(each.view(np.int8) for each in cells)))
    return tuple(parts)


def _padded(rows: np.ndarray, size: int, filler: int) -> np.ndarray:
    return np.pad(rows, (0, -len(rows) % size), constant_values=filler).reshape(-1, size)


def _booklets(answers: csr_array, wanted: np.ndarray, members: list[np.ndarray], size: int) -> tuple[Tiles, ...]:
    (n_persons, n_items), parts = answers.shape, []
    widths = np.diff(answers.indptr)[[own[0] for own in members]]
    for booklets in _by_width(widths, np.array([len(own) for own in members])):
        width, tiles = widths[booklets].max(), []
        for rows in (members[booklet] for booklet in booklets):
            own, persons = answers[rows], _padded(rows, size, n_persons)
            items, chosen = own.indices[: own.indptr[1]], np.zeros((persons.size, width, wanted.shape[1]), np.int8)
            chosen[: len(rows), : len(items)] = own.data.reshape(len(rows), -1, 1) == wanted[items]
            tiles.append(
                (_padded(items, width, n_items).repeat(len(persons), 0), persons, chosen.reshape(*persons.shape, -1))
            )
        columns, persons, cells = map(np.concatenate, zip(*tiles, strict=True))
        parts.append(Tiles(columns, persons, Data(cells, None, 1.0 * (persons < n_persons))))
    return tuple(parts)


def _mixed(answers: csr_array, wanted: np.ndarray, order: np.ndarray, size: int) -> tuple[Tiles, ...]:
    (n_persons, n_items), answers, parts = answers.shape, answers[order], []
    place = np.repeat(np.arange(len(order), dtype=np.int32), np.diff(answers.indptr))  # of each answer's person
    tile, persons = place // size, _padded(order, size, n_persons)
    slot, pairs = pd.factorize(tile * np.int64(n_items) + answers.indices)  # they come numbered tile by tile
    widths = np.bincount(pairs // n_items)
    firsts = np.cumsum(widths) - widths
    slot -= firsts[tile]
    for members in _by_width(widths, np.ones_like(widths)):
        width, number = -(-widths[members].max() // 8) * 8, np.full(len(widths), -1)
        number[members] = np.arange(len(members))
        own = number[tile] >= 0
        cell = (number[tile[own]] * size + place[own] % size) * width + slot[own]
        answered, chosen = (np.zeros((len(members) * size * width, n), np.int8) for n in (1, wanted.shape[1]))
        answered[cell], chosen[cell] = 1, answers.data[own, None] == wanted[answers.indices[own]]
        used = np.arange(width) < widths[members, None]
        columns = np.where(used, pairs[used * (firsts[members, None] + np.arange(width))] % n_items, n_items)
        cells: list = [each.reshape(len(members), size, -1) for each in (chosen, answered)]
        parts.append(Tiles(columns, persons[members], Data(cells[0], cells[1], 1.0 * (persons[members] < n_persons))))
    return tuple(parts)


def _by_width(widths: np.ndarray, heights: np.ndarray) -> list[np.ndarray]:
    """A few sets of blocks, each to be padded to its widest. A set is split while that saves many cells."""
    sets = [np.argsort(widths)]
    while len(sets) < _MOST_WIDTHS:
        savings = [(widths[own[-1]] - widths[own]) * heights[own].cumsum() for own in sets]
        best = int(np.argmax([each.max() for each in savings]))
        if savings[best].max() < 0.25 * widths @ heights:
            break
        sets[best : best + 1] = np.split(sets[best], [savings[best].argmax() + 1])
    return sets
