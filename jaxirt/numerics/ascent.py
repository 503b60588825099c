"""The one optimisation loop. A method proposes a direction; the loop backtracks until the objective does not fall."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .blocks import zeros_like_result

HISTORY = 26
ROUNDING = 1e-12  # relative noise in a long sum, within which two values count as equal
_SHORTEST = 1e-9


class Point(NamedTuple):
    """The objective at `x`."""

    x: Array
    value: Array
    gradient: Array
    step: Array  # the gradient times a positive definite guess at the inverse curvature
    halt: Array  # asks the loop to stop here
    detail: Any

    @property
    def decrement(self) -> Array:
        """The squared length of the gradient in units of standard error: twice the gain still expected."""
        return (self.gradient * self.step).sum()


Method = Callable[[Point, Any], tuple[Array, Any]]
"""(point, memory) -> (direction, memory)"""


class Ascent(NamedTuple):
    point: Point
    steps: Array  # accepted points, counting the start
    history: Array  # (HISTORY,) the first of their values


def ascend(
    evaluate: Callable[[Array], Point],
    method: Method,
    x: Array,
    memory: Any,
    tolerance: float,
    budget: Array | int,
    rounding: float = ROUNDING,
) -> tuple[Ascent, Any, Array]:
    """Climb from `x` until the decrement is below `tolerance`, or to the end of the step that spends `budget`.

    Also returns the method's memory, with which another call goes on as this one would have, and whether the last
    direction led nowhere.
    """
    evaluate = jax.jit(evaluate, inline=True)  # traced once, for its shapes and for the loop

    def next_direction(point: Point, memory: Any) -> tuple[Array, Any]:
        direction, memory = method(point, memory)
        direction = jnp.where(direction @ point.gradient > 0, direction, point.step)
        # Far from the maximum, curvature is no guide: no coordinate moves by much more than its own size.
        return direction / jnp.maximum(1, jnp.max(jnp.abs(direction) / (2 + jnp.abs(point.x)))), memory

    def unfinished(state: tuple) -> Array:
        (point, steps, _), _, _, length, spent = state
        done = (steps > 0) & ((point.decrement < tolerance) | point.halt)
        return ~done & ((spent < budget) | (length < 1)) & (length > _SHORTEST)

    def attempt(state: tuple) -> tuple:
        old, direction, memory, length, spent = state
        moved = (length == 1) & (spent > 0)
        direction, memory = jax.lax.cond(moved, next_direction, lambda _, kept: (direction, kept), old.point, memory)
        trial = evaluate(old.point.x + length * direction)
        floor = old.point.value - rounding * jnp.abs(old.point.value)
        accept = (spent == 0) | ((trial.value >= floor) & jnp.isfinite(trial.decrement))
        new = Ascent(trial, old.steps + 1, old.history.at[old.steps].set(trial.value))
        kept = jax.lax.cond(accept, lambda: new, lambda: old)  # a select would compile a kernel for each array
        return kept, direction, memory, jnp.where(accept, 1.0, length / 3), spent + 1

    start = Ascent(zeros_like_result(evaluate, x)._replace(x=x), jnp.array(0), jnp.zeros(HISTORY))
    ascent, _, memory, length, _ = jax.lax.while_loop(unfinished, attempt, (start, jnp.zeros_like(x), memory, 1.0, 0))
    return ascent, memory, jnp.less(length, 1)


def blank_memory(size: int, depth: int) -> tuple:
    """For `quasi_newton`, with room for `depth` steps."""
    empty = np.zeros((depth, size))
    return empty, empty, np.ones(()), np.full((2, size), np.nan)


def quasi_newton(precondition: Callable[[Point, Array], Array]) -> Method:
    """Limited-memory BFGS whose starting matrix is `precondition`, the map that gives `Point.step`."""

    def propose(point: Point, memory: tuple) -> tuple[Array, tuple]:
        moves, changes, scale, last = memory
        move, change = point.x - last[0], last[1] - point.gradient
        curvature = move @ change
        usable = curvature > 0  # false on the first call, where `last` is NaN
        moves = jnp.where(usable, jnp.concatenate([move[None], moves[:-1]]), moves)
        changes = jnp.where(usable, jnp.concatenate([change[None], changes[:-1]]), changes)
        products = (moves * changes).sum(axis=1)
        weights = jnp.where(products > 0, 1 / products, 0)

        def newest_first(vector: Array, pair: tuple) -> tuple[Array, Array]:
            s, y, weight = pair
            share = weight * (s @ vector)
            return vector - share * y, share

        def oldest_first(vector: Array, pair: tuple) -> tuple[Array, None]:
            s, y, weight, share = pair
            return vector + (share - weight * (y @ vector)) * s, None

        rest, shares = jax.lax.scan(newest_first, point.gradient, (moves, changes, weights))
        middle, along = jax.vmap(partial(precondition, point))(jnp.stack([rest, change]))
        secant = jnp.clip(curvature / (change @ along), 0.05, 20)
        scale = jnp.where(usable, secant, jnp.where(curvature <= 0, 2 * scale, scale))
        direction, _ = jax.lax.scan(oldest_first, scale * middle, (moves, changes, weights, shares), reverse=True)
        return direction, (moves, changes, scale, jnp.stack([point.x, point.gradient]))

    return propose
