"""Merge the sparse cells of a table of scores by options, in the order that R mirt does, so that S-X2 agrees with it.

A table is (rows, cells, 2): the observed count, then the expected one. A cell that expects 0 does not exist.
"""

from collections.abc import Callable
from operator import add

import numpy as np

LEAST = 1.0
"""The count that every cell must expect."""
_LONE = 1.5  # weighted counts are not whole


def merged(table: np.ndarray) -> np.ndarray:
    """Lone persons join the next score, then options merge within a score, then whole scores merge."""
    if not len(table := table[table[..., 1].any(axis=1)]):
        return table
    table = np.add.reduceat(table, _without_lone(table[..., 1].sum(axis=1).tolist()))
    if table.shape[1] > 2:
        table = _without_rare_columns(np.array([_options_merged(row) for row in table]))
    rows, firsts, index = table[..., 1].tolist(), list(range(len(table))), 0
    while index < len(rows) and len(rows) > 1:
        if _is_sparse(rows[index]):
            index = _joined(rows, index, lambda row: round(sum(row), 6))
            del firsts[index + 1]
        else:
            index += 1
    return table[:0] if _is_sparse(rows[0]) else np.add.reduceat(table, firsts)  # one sparse row can test nothing


def _is_sparse(expected: list[float]) -> bool:
    return min(expected) < LEAST and any(0 < count < LEAST for count in expected)


def _without_lone(sizes: list[float]) -> list[int]:
    """The first row of each run."""
    firsts, run = [], _LONE
    for index, size in enumerate(sizes):
        if run >= _LONE:
            firsts.append(index)
            run = 0
        run += size
    return firsts[:-1] if len(firsts) > 1 and run < _LONE else firsts


def _joined(parts: list[list[float]], index: int, size: Callable[[list[float]], float]) -> int:
    """Add one part to its smaller neighbour, and return the place of their sum."""
    neighbours = (near for near in (index - 1, index + 1) if 0 <= near < len(parts))
    first = min(index, min(neighbours, key=lambda near: size(parts[near])))
    parts[first : first + 2] = [list(map(add, parts[first], parts[first + 1], strict=True))]
    return first


def _options_merged(row: np.ndarray) -> list[list[float]]:
    """Down to two cells at the fewest, followed by empty ones."""
    cells = row.tolist()
    while len(cells) > 2 and min(expected := [cell[1] for cell in cells]) < LEAST:
        _joined(cells, expected.index(min(expected)), lambda cell: cell[1])
    return cells + [[0, 0]] * (len(row) - len(cells))


def _without_rare_columns(table: np.ndarray) -> np.ndarray:
    """A last cell that few scores can fill joins the one before it."""
    while table.shape[1] > 2:
        last = table[:, -1, 1]
        if last.sum() >= LEAST * np.ceil(len(last) / 10) and (last > 0).mean() >= 0.05:
            break
        table[:, -2] += table[:, -1]
        table = table[:, :-1]
    return table
