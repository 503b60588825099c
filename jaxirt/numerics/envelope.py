"""Exact draws from many log-concave densities at once, by accept/reject under two tangents.

Any tangent to a concave function lies above it, so the tangents need only be good, never right. A rejected point takes
the place of one if that makes the envelope smaller (Gilks and Wild 1992, with the number of tangents held fixed).
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from .random import open_uniform

_MOST_ROUNDS = 200  # only a density that is NaN gets this far
_LEVEL = 1e-6


class Tangents(NamedTuple):
    """Each field is (2, n): the left tangent, then the right."""

    point: Array
    value: Array
    slope: Array


class Envelope(NamedTuple):
    """Two exponential pieces, which run outwards from where the tangents cross."""

    split: Array  # (n,)
    height: Array  # (2, n) at the split
    rate: Array  # outwards
    width: Array
    log_mass: Array


def _envelope(tangents: Tangents, lower: Array, upper: Array) -> Envelope:
    point, value, slope = tangents
    gap = point[1] - point[0]
    crossing = (value[1] - value[0] - slope[1] * gap) / jnp.maximum(slope[0] - slope[1], _LEVEL)
    split = jnp.clip(point[0] + jnp.clip(crossing, 0, gap), lower, upper)
    height, width = value + slope * (split - point), jnp.stack([split - lower, upper - split])
    rate = jnp.where(jnp.abs(slope) < _LEVEL, _LEVEL, jnp.stack([-slope[0], slope[1]]))
    area = jnp.maximum(rate * width, 0) + jnp.log(-jnp.expm1(-jnp.abs(rate) * width) / jnp.abs(rate))
    return Envelope(split, height, rate, width, height + area)


def draw_log_concave(
    key: Array, evaluate: Callable[[Array], tuple[Array, Array]], centre: Array, sd: Array, lower: Array, upper: Array
) -> tuple[Array, Array]:
    """The draws (n,), and the rounds that the last of them took.

    `evaluate` gives the log densities and their slopes at points (n,). `centre` and `sd` are a guess at each.
    """
    lower, upper = jnp.broadcast_to(lower, centre.shape), jnp.broadcast_to(upper, centre.shape)
    centre = jnp.clip(centre, lower, upper)
    sd = jnp.minimum(sd, upper - lower)

    def attempt(state: tuple) -> tuple:
        tangents, envelope, draws, done, rounds = state
        side, along, bar = open_uniform(jax.random.fold_in(key, rounds), (3, len(centre)), centre.dtype)
        # Where a tangent hardly falls outwards, this round only looks further out for a better one.
        gap = tangents.point[1] - tangents.point[0]
        flat = (envelope.rate * gap > -0.3) & (envelope.width > 4 * gap)
        searching = flat.any(axis=0)
        right = jnp.where(searching, flat[1], side < jax.nn.sigmoid(envelope.log_mass[1] - envelope.log_mass[0]))
        height, rate, width, old = (jnp.where(right, each[1], each[0]) for each in (*envelope[1:4], tangents.point))
        from_peak = -jnp.log1p(along * jnp.expm1(-jnp.abs(rate) * width)) / jnp.abs(rate)
        distance, outwards = jnp.where(rate < 0, from_peak, width - from_peak), jnp.where(right, 1, -1)
        point = jnp.where(searching, old + outwards * gap, jnp.clip(envelope.split + outwards * distance, lower, upper))
        value, slope = evaluate(point)
        accepted = ~done & ~searching & (jnp.log(bar) < value - (height + rate * distance))

        right = (point > tangents.point[0]) & ((slope < 0) | (point > tangents.point[1]))
        replaced = jnp.stack([~right, right])
        trial = Tangents(*(jnp.where(replaced, *pair) for pair in zip((point, value, slope), tangents, strict=True)))
        tighter = _envelope(trial, lower, upper)
        better = searching | (jnp.logaddexp(*tighter.log_mass) < jnp.logaddexp(*envelope.log_mass))
        kept = jax.tree.map(lambda new, old: jnp.where(better, new, old), (trial, tighter), (tangents, envelope))
        return *kept, jnp.where(accepted, point, draws), done | accepted, rounds + 1

    points = jnp.stack([centre - sd, centre + sd])
    first = Tangents(points, *jax.lax.map(evaluate, points))
    start = first, _envelope(first, lower, upper), centre, jnp.zeros(len(centre), bool), jnp.array(0)
    *_, draws, _, rounds = jax.lax.while_loop(lambda at: ~at[3].all() & (at[4] < _MOST_ROUNDS), attempt, start)
    return draws, rounds
