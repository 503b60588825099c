"""Gibbs sampling for the 2PL with exact draws from each full conditional, by accept/reject (Wang 2006).

The likelihood is log-concave in each ability, slope and intercept, and so is each prior once `cut_normals` has drawn
its auxiliary variable. A Newton step from the present value guesses where to put the envelope's tangents.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from ..core.model import join, with_constant
from ..core.priors import CutNormal, cut_normals
from ..numerics.envelope import draw_log_concave
from .approximation import Approximation
from .population import State, ability_given_others, correlation_step
from .target import Position, Target


def _conditional_draws(
    key: Array, target: Target, linear: Callable[[Array], Array], rates: Array, axis: int, old: Array, prior: CutNormal
) -> tuple[Array, Array]:
    """Draw one parameter of every person (axis 0) or item (axis 1). The logits, `linear` of it, have these `rates`."""
    family, answers = target.model.family, (target.chosen, target.answered)
    summed = target.layout.by_item if axis else target.layout.by_person
    before = family.log_likelihood(linear(old), *answers)  # only changes keep their precision in a sum over persons

    def evaluate(values: Array) -> tuple[Array, Array]:
        at, distance = linear(values), values - prior.mean
        height = summed(family.log_likelihood(at, *answers) - (before if axis else 0))
        slope = summed(family.residuals(at, *answers)[:, 0] * rates)
        return height - prior.precision * distance**2 / 2, slope - prior.precision * distance

    curvature = summed(family.cell_curvature(linear(old), *answers)[:, 0, 0] * rates**2) + prior.precision + 1e-6
    centre, bounds = old + evaluate(old)[1] / curvature, (jnp.asarray(each, old.dtype) for each in prior[2:])
    return draw_log_concave(key, evaluate, centre, curvature.astype(old.dtype) ** -0.5, *bounds)


def draw_abilities(key: Array, target: Target, position: Position, k: int | Array) -> tuple[Array, Array]:
    """Everyone's ability on factor k, and the rounds that it took."""
    x, abilities = position
    items, prior = target.model.unpack(x)[0].astype(abilities.dtype), ability_given_others(target, x, abilities, k)

    def linear(values: Array) -> Array:
        return target.layout.logits(items, abilities.at[k].set(values))

    rates = target.layout.of_items(items[:, 0, k])
    return _conditional_draws(key, target, linear, rates, 0, abilities[k], CutNormal(*prior))


def draw_coefficients(key: Array, target: Target, position: Position, prior: CutNormal, k: int | Array) -> tuple:
    """Every item's slope on factor k or, for k = m, its intercept; and the rounds that it took."""
    (x, abilities), free = position, jnp.asarray(target.model.free)[:, 0, k]
    items, own = target.model.unpack(x)[0], jax.tree.map(lambda field: field[:, k], prior)

    def linear(values: Array) -> Array:
        new = items.at[:, 0, k].set(jnp.where(free, values, items[:, 0, k]))
        return target.layout.logits(new.astype(abilities.dtype), abilities)

    rates = target.layout.of_items(free) * target.layout.of_persons(with_constant(abilities)[k])
    old = jnp.where(free, items[:, 0, k], 0)
    values, rounds = _conditional_draws(key, target, linear, rates, 1, old, own)
    return jnp.where(free, values, 0), rounds


def step(key: Array, target: Target, approximation: Approximation, state: State, tuning: Array) -> tuple[State, dict]:
    model, keys = target.model, jax.random.split(key, 4)
    x, abilities = state.position
    items, free_form = model.split(x)
    prior = cut_normals(keys[0], target.priors, items[:, 0], jnp.asarray(model.free[:, 0]))

    def factor(abilities: Array, k: Array) -> tuple[Array, Array]:
        values, rounds = draw_abilities(jax.random.fold_in(keys[1], k), target, Position(x, abilities), k)
        return abilities.at[k].set(values), rounds

    def coefficient(items: Array, k: Array) -> tuple[Array, Array]:
        position = Position(join(items, free_form), abilities)
        values, rounds = draw_coefficients(jax.random.fold_in(keys[2], k), target, position, prior, k)
        return items.at[:, 0, k].set(values), rounds

    abilities, by_persons = jax.lax.scan(factor, abilities, jnp.arange(model.n_factors))
    items, by_items = jax.lax.scan(coefficient, items, jnp.arange(model.n_factors + 1))
    position = correlation_step(keys[3], target, Position(join(items, free_form), abilities))
    return State(position), {"n_steps": by_persons.sum() + by_items.sum()}
