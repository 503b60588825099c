"""Padding to a few standard sizes, which share compiled code, and sums over blocks of rows, which bound memory."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from .devices import roominess

BLOCK_CELLS = 2**17  # a megabyte of floats, which stays in a CPU's cache


def padded_size(n_rows: int) -> int:
    """Round up to a multiple of 64, and by at most a sixteenth beyond that."""
    unit = max(64, 2 ** (n_rows.bit_length() - 5))
    return -(-n_rows // unit) * unit


def roomy_size(n_rows: int) -> int:
    """Round up to three times a power of two. Few sample sizes that people choose are near one."""
    return 3 << max(7, (-(-n_rows // 3) - 1).bit_length())


def padded(rows: np.ndarray, size: int | None = None) -> np.ndarray:
    """With rows of zeros added, by default up to `padded_size`."""
    longer = np.zeros((size or padded_size(len(rows)), *rows.shape[1:]), rows.dtype)
    longer[: len(rows)] = rows
    return longer


def block_size(n_rows: int, cells_per_row: int, cells: int = BLOCK_CELLS) -> int:
    """The most rows that divide `n_rows` and fit in `cells`, but enough for efficient matrix products."""
    cells *= roominess()
    most = min(n_rows, max(32, cells // cells_per_row))
    return next(size for size in range(most, 0, -1) if n_rows % size == 0)


def sum_blocks(function: Callable[[Any], Any], rows: Any, cells_per_row: int, cells: int = BLOCK_CELLS) -> Any:
    """Add up `function(block)` over blocks of the leading axis of every array in `rows`."""
    n_rows = len(jax.tree.leaves(rows)[0])
    size = block_size(n_rows, cells_per_row, cells)
    if size == n_rows:
        return function(rows)
    function = jax.jit(function, inline=True)  # traced once, for its shapes and for the loop
    blocks = _split(rows, size)
    zero = zeros_like_result(function, jax.tree.map(lambda array: array[0], blocks))
    return jax.lax.scan(lambda total, block: (jax.tree.map(jnp.add, total, function(block)), None), zero, blocks)[0]


def map_blocks(function: Callable[[Any], Any], rows: Any, cells_per_row: int) -> Any:
    """Join the rows of `function(block)` over blocks of the leading axis of every array in `rows`."""
    size = block_size(len(jax.tree.leaves(rows)[0]), cells_per_row)
    return jax.tree.map(lambda array: array.reshape(-1, *array.shape[2:]), jax.lax.map(function, _split(rows, size)))


def _split(rows: Any, size: int) -> Any:
    return jax.tree.map(lambda array: array.reshape(len(array) // size, size, *array.shape[1:]), rows)


def zeros_like_result(function: Callable[..., Any], *arguments: Any) -> Any:
    """Zeros in the shape of what `function` would return."""
    return jax.tree.map(lambda shape: jnp.zeros(shape.shape, shape.dtype), jax.eval_shape(function, *arguments))
