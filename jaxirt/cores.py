"""The host's cores, and passes over a large table that are shared among them. NumPy lets go of Python's lock."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

_FEWEST_CELLS = 2**20  # that repay a thread
_MOST_THREADS = 8  # more only queue for memory


def n_cores() -> int:
    """That this process may use."""
    return os.process_cpu_count() or 1


def in_spans[T](function: Callable[[slice], T], n_rows: int, n_cells: int) -> list[T]:
    """`function(rows)` for slices that together cover the rows once."""
    if n_cells < 2 * _FEWEST_CELLS:
        return [function(slice(0, n_rows))]
    count = min(n_cores(), _MOST_THREADS, n_cells // _FEWEST_CELLS, n_rows)
    ends = [n_rows * k // count for k in range(count + 1)]
    with ThreadPoolExecutor(count) as pool:
        return list(pool.map(function, map(slice, ends[:-1], ends[1:], strict=True)))
