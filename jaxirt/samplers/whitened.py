"""The posterior in the coordinates of `approximation`, where it is standard normal times a small remainder."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from . import roots
from . import tuning as tuners
from .approximation import Approximation, density_and_gradient, standardised
from .target import Position, Target, unconstrained

Pair = tuple[Array, Array]
"""Something for the whitened item parameters, and the same for z."""


class Point(NamedTuple):
    place: Pair
    remainder: Array  # the log density, less that of the standard normal
    force: Pair  # its gradient
    position: Position


class State(NamedTuple):
    point: Point
    memory: Any  # the tuner of the step size

    @property
    def position(self) -> Position:
        return self.point.position


def half_square(pair: Pair) -> Array:
    return ((pair[0] ** 2).sum() + (pair[1] ** 2).sum(dtype=float)) / 2


def mixed(a: Array | float, first: Any, b: Array | float, second: Any) -> Any:
    """a * first + b * second, for arrays or pairs, each in its own precision."""
    return jax.tree.map(lambda p, q: jnp.asarray(a, p.dtype) * p + jnp.asarray(b, p.dtype) * q, first, second)


def normal_like(key: Array, pair: Pair) -> Pair:
    return jax.tree.map(
        lambda own, each: jax.random.normal(own, each.shape, each.dtype), (*jax.random.split(key),), pair
    )


def point_at(target: Target, approximation: Approximation, place: Pair) -> Point:
    (cells, centre, root), (u, z) = approximation, place
    (value, position), (by_free, by_z) = density_and_gradient(target, cells, centre + roots.times(root, u), z)
    return Point(place, value + half_square(place), (roots.transposed_times(root, by_free) + u, by_z + z), position)


def point_of(target: Target, approximation: Approximation, position: Position) -> Point:
    cells, centre, root = approximation
    u = roots.solved(root, unconstrained(target, position.x) - centre)
    return point_at(target, approximation, (u, standardised(target, cells, position)))


def init(first_step: float, target: Target, approximation: Approximation, position: Position) -> State:
    """On the host, so that it compiles nothing new."""
    on_host = approximation._replace(root=jax.device_get(approximation.root))
    return State(point_of(target, on_host, position), tuners.first(first_step))
