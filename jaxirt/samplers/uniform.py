"""The uniform-augmentation Gibbs sampler for the 2PL in any number of dimensions (Fu and Li 2014).

    logit_ij = sum_k slope_ik (ability_jk - difficulty_ik)        y_ij = 1 exactly when u_ij < P_ij

Given the uniforms u, each parameter's full conditional is its prior, cut to the interval on which every logit stays on
its side of logit(u). A sweep draws u, the variance of the difficulties, then difficulties, abilities and slopes, one
factor at a time. Under a prior on intercepts, the intercept takes the place of the difficulties. Estimated
correlations take a Metropolis step, which is our addition.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ..core.model import join, logits
from ..core.priors import PooledNormal
from ..numerics.random import open_uniform
from ..numerics.truncated import truncated_normal
from .approximation import Approximation
from .population import ability_given_others, correlation_step
from .target import Position, Target

_TINY = 1e-30


class State(NamedTuple):
    position: Position
    memory: Array  # (I, m) the difficulties; zeros under a prior on intercepts


@jax.jit
def init(target: Target, approximation: Approximation, position: Position) -> State:
    items = target.model.split(position.x)[0][:, 0]
    slopes = items[:, :-1]
    shortest = -items[:, -1:] * slopes / jnp.maximum((slopes**2).sum(axis=1, keepdims=True), _TINY)
    return State(position, shortest * bool(target.priors.difficulty))


def draw_margins(key: Array, target: Target, position: Position) -> Array:
    """(I, N): logit - logit(u), with u uniform below P for a right answer and above it for a wrong one.

    It is infinite for a cell that sets no bound.
    """
    side = (2 * target.chosen[:, 0] - target.answered) * target.model.active[:, None]
    linear = logits(target.model.split(position.x)[0].astype(side.dtype), position.abilities)[:, 0]
    uniform = open_uniform(key, side.shape, side.dtype)
    size = jnp.log1p((1 + jnp.exp(jnp.minimum(side * linear, 60))) * uniform / (1 - uniform))
    return jnp.where(side == 0, jnp.inf, side * size)


def _interval(value: Array, rates: Array, margins: Array) -> tuple[Array, Array]:
    """How far one parameter can move before any of its margins, which change at these rates, reaches zero."""
    urgency = rates / margins
    return value - 1 / jnp.maximum(urgency.max(), _TINY), value - 1 / jnp.minimum(urgency.min(), -_TINY)


by_item = jax.vmap(_interval)
by_person = jax.vmap(_interval, in_axes=(0, None, 1))


def _moved(margins: Array, rates: Array, change: Array) -> Array:
    """Rounding must not carry a margin across zero."""
    new = margins + rates * change.astype(margins.dtype)
    return jnp.where(margins > 0, jnp.maximum(new, 1e-12), jnp.minimum(new, -1e-12))


def step(key: Array, target: Target, approximation: Approximation, state: State, tuning: Array) -> tuple[State, dict]:
    model, priors, m = target.model, target.priors, target.model.n_factors
    (x, abilities), difficulties = state
    items, free_form = model.split(x)
    slopes, intercepts, loads = items[:, 0, :-1], items[:, 0, -1], jnp.asarray(model.free[:, 0, :-1])
    keys, single = iter(jax.random.split(key, 3 * m + 4)), abilities.dtype
    margins = draw_margins(next(keys), target, state.position)

    if priors.difficulty:
        normal = priors.difficulty.given(next(keys), difficulties, loads)
        for k in range(m):
            rates, old = -slopes[:, k, None].astype(single), difficulties[:, k]
            new = loads[:, k] * normal.draw_between(next(keys), *by_item(old, rates, margins))
            difficulties, margins = difficulties.at[:, k].set(new), _moved(margins, rates, (new - old)[:, None])
    else:
        assert priors.intercept is not None
        rates = jnp.ones((len(items), 1), single)
        new = model.free[:, 0, -1] * priors.intercept.draw_between(next(keys), *by_item(intercepts, rates, margins))
        intercepts, margins = new, _moved(margins, rates, (new - intercepts)[:, None])

    for k in range(m):
        rates, old = slopes[:, k].astype(single), abilities[k]
        mean, precision = ability_given_others(target, x, abilities, k)
        new = truncated_normal(next(keys), mean, precision**-0.5, *by_person(old, rates, margins))
        abilities, margins = abilities.at[k].set(new), _moved(margins, rates[:, None], new - old)

    assert priors.slope is not None
    prior = priors.slope.given(next(keys), slopes, loads) if isinstance(priors.slope, PooledNormal) else priors.slope
    for k in range(m):
        rates, old = abilities[k] - difficulties[:, k, None].astype(single), slopes[:, k]
        new = jnp.where(loads[:, k], prior.draw_between(next(keys), *by_item(old, rates, margins)), 0)
        slopes, margins = slopes.at[:, k].set(new), _moved(margins, rates, (new - old)[:, None])

    if priors.difficulty:
        intercepts = -(slopes * difficulties).sum(axis=1)
    position = Position(join(jnp.column_stack([slopes, intercepts]), free_form), abilities)
    return State(correlation_step(next(keys), target, position), difficulties), {}
