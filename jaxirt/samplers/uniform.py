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
from ..numerics.truncated import truncated_normal
from .approximation import Approximation
from .target import Position, Target, ability_precision, log_population

_TINY = 1e-300


class State(NamedTuple):
    position: Position
    difficulties: Array  # (I, m); zeros under a prior on intercepts


@jax.jit
def init(target: Target, approximation: Approximation, position: Position) -> State:
    items = target.model.split(position.x)[0][:, 0]
    slopes = items[:, :-1]
    shortest = -items[:, -1:] * slopes / jnp.maximum((slopes**2).sum(axis=1, keepdims=True), _TINY)
    return State(Position(position.x, position.abilities.astype(float)), shortest * bool(target.priors.difficulty))


def _interval(value: Array, rates: Array, margins: Array) -> tuple[Array, Array]:
    """How far one parameter can move before any of its margins, which change at these rates, reaches zero."""
    urgency = rates / margins
    return value - 1 / jnp.maximum(urgency.max(), _TINY), value - 1 / jnp.minimum(urgency.min(), -_TINY)


_by_item = jax.vmap(_interval)
_by_person = jax.vmap(_interval, in_axes=(0, 1, 1))


def step(key: Array, target: Target, approximation: Approximation, state: State, tuning: Array) -> tuple[State, dict]:
    model, priors, m = target.model, target.priors, target.model.n_factors
    (x, abilities), difficulties = state
    items, free_form = model.split(x)
    slopes, intercepts, loads = items[:, 0, :-1], items[:, 0, -1], jnp.asarray(model.free[:, 0, :-1])
    keys = iter(jax.random.split(key, 3 * m + 4))

    # margin = |logit - logit(u)|, with u uniform below P for a right answer and above it for a wrong one.
    side = (2 * target.chosen[:, 0] - target.answered) * model.options[:, 1:]
    uniform = jax.random.uniform(next(keys), side.shape, minval=2.0**-53)
    margins = jnp.log1p((1 + jnp.exp(side * logits(items, abilities)[:, 0])) * (1 - uniform) / uniform)

    def moved(rates: Array, change: Array) -> Array:
        return jnp.maximum(margins + rates * change, 1e-15)

    if priors.difficulty:
        normal = priors.difficulty.given(next(keys), difficulties, loads)
        for k in range(m):
            rates, old = -side * slopes[:, k, None], difficulties[:, k]
            new = loads[:, k] * normal.draw_between(next(keys), *_by_item(old, rates, margins))
            difficulties, margins = difficulties.at[:, k].set(new), moved(rates, (new - old)[:, None])
    else:
        assert priors.intercept is not None
        new = model.free[:, 0, -1] * priors.intercept.draw_between(next(keys), *_by_item(intercepts, side, margins))
        intercepts, margins = new, moved(side, (new - intercepts)[:, None])

    precision = ability_precision(model, x)
    for k in range(m):
        rates, old = side * slopes[:, k, None], abilities[k]
        mean = old - precision[k] @ abilities / precision[k, k]  # given the person's other coordinates
        new = truncated_normal(next(keys), mean, precision[k, k] ** -0.5, *_by_person(old, rates, margins))
        abilities, margins = abilities.at[k].set(new), moved(rates, new - old)

    assert priors.slope is not None
    prior = priors.slope.given(next(keys), slopes, loads) if isinstance(priors.slope, PooledNormal) else priors.slope
    for k in range(m):
        rates, old = side * (abilities[k] - difficulties[:, k, None]), slopes[:, k]
        new = jnp.where(loads[:, k], prior.draw_between(next(keys), *_by_item(old, rates, margins)), 0)
        slopes, margins = slopes.at[:, k].set(new), moved(rates, (new - old)[:, None])

    if priors.difficulty:
        intercepts = -(slopes * difficulties).sum(axis=1)
    x = join(jnp.column_stack([slopes, intercepts]), free_form)
    if model.correlated:
        x = _correlation_step(next(keys), target, x, abilities)
    return State(Position(x, abilities), difficulties), {}


def _correlation_step(key: Array, target: Target, x: Array, abilities: Array) -> Array:
    from blackjax.mcmc.proposal import safe_energy_diff, static_binomial_sampling

    count, (proposing, accepting) = target.model.n_correlations, jax.random.split(key)
    proposal = x.at[-count:].add(2 * jax.random.normal(proposing, (count,)) / (count * abilities.shape[1]) ** 0.5)
    before, after = (-log_population(target, each, abilities) for each in (x, proposal))
    return static_binomial_sampling(accepting, safe_energy_diff(before, after), x, proposal)[0]
