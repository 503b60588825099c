"""Sparse responses as many small dense tiles, which every dense kernel serves at a cost that follows the answers.

A tile is B persons and the W items that any of them answered. `tiling` makes them.
"""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..families.base import ABSENT
from ..numerics.blocks import zeros_like_result
from ..numerics.devices import roominess
from .model import Data

_CELLS_ABREAST = 2**19  # for each GB of an accelerator's memory


class Tiles(NamedTuple):
    """T tiles of one width."""

    columns: Array  # (T, W) items; spare places have I
    persons: Array  # (T, B) rows; spare places have N, and no weight
    data: Data  # with a leading axis of tiles


class Takers(NamedTuple):
    """n items, each with the B persons who answered it."""

    items: Any  # (n,)
    persons: Any  # (n, B), whose spare places have N; None for all persons
    chosen: Array  # (n, C - 1, B)
    answered: Array  # (n, B)


class Tiled(NamedTuple):
    parts: tuple[Tiles, ...]
    weight: Array  # (N,)
    takers: tuple[Takers, ...] = ()  # the same answers, for a method that visits one item at a time


def attached(data: Data | Tiled, weight: np.ndarray | None = None, **fields: Any) -> Any:
    """With sampling weights, and other `fields` of `Data`, from arrays that have a row for each person."""

    def filled(own: Any, persons: np.ndarray, given: dict[str, Any]) -> Any:
        if weight is not None:
            own = own._replace(weight=np.asarray(own.weight) * weight.take(persons, mode="clip"))
        return own._replace(**jax.tree.map(lambda rows: rows.take(persons, 0, mode="clip"), given))

    everyone = np.arange(len(data.weight))
    if isinstance(data, Data):
        return filled(data, everyone, fields)
    parts = tuple(part._replace(data=filled(part.data, np.asarray(part.persons), fields)) for part in data.parts)
    return filled(data, everyone, {})._replace(parts=parts)


def beside(data: Tiled, extras: Iterable[Any]) -> Tiled:
    """Each tile's data as a pair with its share of `extras`: for each part, arrays with a leading axis of tiles."""
    parts = (part._replace(data=(part.data, own)) for part, own in zip(data.parts, extras, strict=True))  # type: ignore[arg-type]
    return data._replace(parts=tuple(parts))


def with_rows(data: Data | Tiled, rows: Any) -> Any:
    """The data, or each tile's, as a pair with its persons' share of arrays that have a row for each person."""
    if not isinstance(data, Tiled):
        return data, rows
    return beside(data, (rows_of(rows, part.persons) for part in data.parts))


def rows_of(arrays: Any, rows: Array) -> Any:
    """A spare place gets the last row."""
    return jax.tree.map(lambda array: jnp.take(array, rows, 0, mode="clip"), arrays)


def added(function: Callable[[Array, Any], tuple[Any, Any]], items: Array, data: Any) -> tuple[Any, Any]:
    """Add up `function(coefficients, dense data)`: a pair of what has a row for each item, and of all else."""
    if not isinstance(data, Tiled):
        return function(items, data)
    function = jax.jit(function, inline=True)  # traced once, for its shapes and for the loop

    def add(columns: Array, tile: Any, totals: tuple) -> tuple:
        own, rest = function(items_of(items, columns), tile)
        by_item = jax.tree.map(lambda old, new: old.at[columns].add(new, mode="drop"), totals[0], own)
        return by_item, jax.tree.map(jnp.add, totals[1], rest)

    columns, _, tile = jax.tree.map(lambda array: array[0], data.parts[0])
    own, rest = zeros_like_result(function, items_of(items, columns), tile)
    return summed(
        add, data, (jax.tree.map(lambda new: jnp.zeros_like(new, shape=(len(items), *new.shape[1:])), own), rest)
    )


def summed(function: Callable[[Any, Any, Any], Any], data: Any, zero: Any, n_nodes: int | None = None) -> Any:
    """`totals = function(columns, tile, totals)`, for every tile. Dense data are one tile. See `_abreast`."""
    if not isinstance(data, Tiled):
        return function(slice(None), data, zero)
    n_totals, totals = sum(leaf.size for leaf in jax.tree.leaves(zero)), zero
    for part in data.parts:
        if (lanes := _abreast(part, n_nodes, n_totals)) > 1:
            totals = jax.tree.map(jnp.add, totals, _summed_in_lanes(function, part, zero, lanes))
        else:
            totals = jax.lax.scan(lambda sums, own: (function(own.columns, own.data, sums), None), totals, part)[0]
    return totals


def _abreast(part: Tiles, n_nodes: int | None, n_totals: int = 0) -> int:
    """How many tiles to work at once. One suits a CPU's cache, but leaves an accelerator idle.

    Several need `n_nodes`, the points of ability that their persons share, from which their memory is known.
    """
    if n_nodes is None or roominess() == 1:
        return 1
    n_tiles, height, width = part.data.chosen.shape
    most = max(1, _CELLS_ABREAST * roominess() // ((height + width) * (n_nodes + width) + n_totals))
    return -(-n_tiles // -(-n_tiles // most))


def _summed_in_lanes(function: Callable[[Any, Any, Any], Any], part: Tiles, zero: Any, lanes: int) -> Any:
    """Each lane keeps its own totals. Those that are left over in the last turn add nothing."""
    n_tiles = len(part.columns)

    def add(sums: Any, index: Array) -> Any:
        own = rows_of(part, index)
        return jax.tree.map(partial(jnp.where, index < n_tiles), function(own.columns, own.data, sums), sums)

    turns = jnp.arange(n_tiles + -n_tiles % lanes).reshape(-1, lanes)
    zeros = jax.tree.map(lambda one: jnp.broadcast_to(one, (lanes, *one.shape)), zero)
    sums = jax.lax.scan(lambda sums, turn: (jax.vmap(add)(sums, turn), None), zeros, turns)[0]
    return jax.tree.map(lambda each: each.sum(axis=0), sums)


def by_person(function: Callable[[Any, Any, Any], Any], data: Data | Tiled, n_nodes: int | None = None) -> Any:
    """The rows of `function(columns, persons, dense data)`, in the order of the persons. See `_abreast`."""
    if not isinstance(data, Tiled):
        return function(slice(None), slice(None), data)
    first = jax.tree.map(lambda array: array[0], data.parts[0])
    blank = zeros_like_result(function, *first)
    rows = jax.tree.map(lambda own: jnp.zeros((len(data.weight), *own.shape[1:]), own.dtype), blank)
    for part in data.parts:
        lanes = _abreast(part, n_nodes)
        new = jax.lax.map(lambda own: function(*own), part, batch_size=lanes if lanes > 1 else None)
        rows = jax.tree.map(lambda old, own, at=part.persons: old.at[at].set(own, mode="drop"), rows, new)
    return rows


def items_of(items: Any, columns: Array | slice) -> Any:
    """A tile's coefficients, from all the items' (..., I, K, m + 1). A spare place has only its first option."""
    if isinstance(columns, slice):
        return items
    spare = jnp.zeros(items.shape[-1], items.dtype).at[-1].set(ABSENT)
    return jnp.where((columns < items.shape[-3])[:, None, None], jnp.take(items, columns, -3, mode="clip"), spare)
