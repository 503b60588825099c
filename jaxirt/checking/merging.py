"""Merge the sparse cells of a table of scores by options, in the order that R mirt does, so that S-X2 agrees with it.

A table is (rows, cells, 2): the observed count, then the expected one. A cell that expects 0 does not exist.
"""

import numpy as np

LEAST = 1.0
"""The count that every cell must expect."""


def merged(table: np.ndarray) -> np.ndarray:
    """Lone persons join the next score, then options merge within a score, then whole scores merge."""
    rows: list[np.ndarray] = []
    for row in table[table[..., 1].any(axis=1)]:
        if rows and _is_lone(rows[-1]):
            row = row + rows.pop()
        rows.append(row)
    if len(rows) > 1 and _is_lone(rows[-1]):
        rows[-2:] = [rows[-2] + rows[-1]]
    table = np.reshape(rows, (-1, *table.shape[1:]))
    if table.shape[1] > 2 and len(table):
        table = _without_rare_columns(np.array([_options_merged(row) for row in table]))
    while len(table) > 1 and (sparse := _sparse_rows(table)).any():
        table = _joined(table, int(sparse.argmax()), table[..., 1].sum(axis=1).round(6))
    return table[~_sparse_rows(table)]  # a last row that is still sparse can test nothing


def _sparse_rows(table: np.ndarray) -> np.ndarray:
    return ((table[..., 1] > 0) & (table[..., 1] < LEAST)).sum(axis=1) > 0


def _is_lone(row: np.ndarray) -> bool:
    return row[:, 1].sum() < 1.5  # weighted counts are not whole


def _joined(parts: np.ndarray, index: int, sizes: np.ndarray) -> np.ndarray:
    """With one part added to its smaller neighbour."""
    neighbour = min((near for near in (index - 1, index + 1) if 0 <= near < len(parts)), key=sizes.__getitem__)
    parts[neighbour] += parts[index]
    return np.delete(parts, index, axis=0)


def _options_merged(row: np.ndarray) -> np.ndarray:
    """Down to two cells at the fewest, followed by empty ones."""
    cells = row.copy()
    while len(cells) > 2 and cells[:, 1].min() < LEAST:
        cells = _joined(cells, int(cells[:, 1].argmin()), cells[:, 1])
    return np.concatenate([cells, np.zeros((len(row) - len(cells), 2))])


def _without_rare_columns(table: np.ndarray) -> np.ndarray:
    """A last cell that few scores can fill joins the one before it."""
    while table.shape[1] > 2:
        last = table[:, -1, 1]
        if last.sum() >= LEAST * np.ceil(len(last) / 10) and (last > 0).mean() >= 0.05:
            break
        table[:, -2] += table[:, -1]
        table = table[:, :-1]
    return table
