"""Metropolis-Hastings within Gibbs (Patz and Junker 1999), for every family.

All persons propose at once and each is accepted alone; then all items do. Proposals are normal around the present
value, and lognormal for slopes that must stay positive. Their shapes are ours, from the information at the approximate
mode. Their sizes are tuned in warm-up.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ..core.model import join
from ..core.priors import Priors, log_prior_by_item, unpooled
from ..numerics.linalg import Triangle, solve_upper
from . import tuning as tuners
from .approximation import Approximation, ability_normals, item_roots, logged
from .population import common_step, correlation_step
from .target import Position, Target, ability_precision, constrained


class State(NamedTuple):
    position: Position
    memory: tuple[Any, Any]  # the tuners of the persons' one size, and of each item's
    cells: Array  # (I, N) the log-likelihood of each
    person_roots: Triangle  # of each proposal's precision
    item_roots: Array  # (I, D, D) of each proposal's covariance


def _aim(n_parameters: int) -> float:
    return 0.5 if n_parameters == 1 else 0.25


@jax.jit
def init(target: Target, approximation: Approximation, position: Position) -> State:
    model, m, (cells, centre, _) = target.model, target.model.n_factors, approximation
    roots = ability_normals(target, cells, constrained(target, centre)[0])[0]
    sizes = 2.0 if m == 1 else 3 / m**0.5, 3 / jnp.sqrt(jnp.maximum(model.free.sum(axis=(1, 2)), 1))
    memory = tuners.first(sizes[0]), tuners.first(sizes[1])
    return State(position, memory, _cells(target, position), roots, item_roots(target, cells, centre, model.alone))


def _cells(target: Target, position: Position) -> Array:
    items = target.model.unpack(position.x)[0].astype(position.abilities.dtype)
    linear = target.layout.logits(items, position.abilities)
    return target.model.family.log_likelihood(linear, target.chosen, target.answered)


def person_gains(target: Target, state: State, proposed: Array) -> tuple[Array, Array]:
    """How much the log of each person's full conditional (N,) rises at the proposed abilities, and the cells there."""
    x, abilities = state.position
    precision, cells = ability_precision(target, x).astype(proposed.dtype), _cells(target, Position(x, proposed))
    quadratic = (precision[:, :, None] * (proposed - abilities) * (proposed + abilities)[:, None]).sum(axis=(0, 1))
    return target.layout.by_person(cells) - target.layout.by_person(state.cells) - quadratic / 2, cells


def item_gains(target: Target, priors: Priors, state: State, proposed: Array) -> tuple[Array, Array]:
    """The same for each item (I,), under `unpooled` priors."""
    model, (items, free_form) = target.model, target.model.split(state.position.x)
    cells = _cells(target, state.position._replace(x=join(proposed, free_form)))
    prior = log_prior_by_item(priors, model, proposed) - log_prior_by_item(priors, model, items)
    return target.layout.by_item(cells - state.cells) + prior, cells


def _each_accepted(key: Array, log_ratios: Array) -> tuple[Array, Array]:
    """Which proposals are accepted, and the probability of each. `tuning.accepted` is slower on many at once."""
    moved = jax.random.exponential(key, log_ratios.shape, log_ratios.dtype) > -log_ratios
    return moved, jnp.nan_to_num(jnp.exp(jnp.minimum(log_ratios, 0)))


def _blend(moved: Array, new: Array, old: Array) -> Array:
    """`where` for finite values. On a random mask a CPU would mispredict its branch half of the time."""
    share = moved.astype(old.dtype)
    return share * new + (1 - share) * old


def step(key: Array, target: Target, approximation: Approximation, state: State, tuning: Array) -> tuple[State, dict]:
    (x, abilities), (by_person, by_item), keys = state.position, state.memory, jax.random.split(key, 6)
    (items, free_form), single, layout = target.model.split(x), abilities.dtype, target.layout

    noise = tuners.size(by_person, tuning).astype(single) * jax.random.normal(keys[0], abilities.shape, single)
    proposed = abilities + jnp.stack(solve_upper(state.person_roots, list(noise)))
    gains, cells = person_gains(target, state, proposed)
    moved, person_acceptance = _each_accepted(keys[1], gains)
    abilities = jnp.where(moved, proposed, abilities)
    state = state._replace(position=Position(x, abilities), cells=_blend(layout.of_persons(moved), cells, state.cells))

    priors, on_logs = unpooled(keys[2], target.priors, target.model, x), logged(target)
    noise = tuners.size(by_item, tuning)[:, None] * jax.random.normal(keys[3], state.item_roots.shape[:2])
    change = (state.item_roots * noise[:, None]).sum(axis=2).reshape(items.shape)
    proposed = jnp.where(on_logs, items * jnp.exp(change), items + change)
    hastings = (on_logs * change).sum(axis=(1, 2))
    gains, cells = item_gains(target, priors, state, proposed)
    moved, item_acceptance = _each_accepted(keys[4], gains + hastings)
    items = jnp.where(moved[:, None, None], proposed, items)
    cells = jnp.where(layout.of_items(moved), cells, state.cells)

    active, present = target.model.active, jnp.sign(layout.by_person(target.answered))
    rates = (
        (person_acceptance * present).sum(dtype=float) / present.sum(),
        (item_acceptance * active).sum() / active.sum(),
    )
    memory = (
        tuners.updated(by_person, tuning, rates[0], _aim(len(abilities))),
        tuners.updated(by_item, tuning, jnp.where(active, item_acceptance, _aim(2)), _aim(2), caution=0.5),
    )
    position = correlation_step(keys[5], target, Position(join(items, free_form), abilities))
    if target.model.common is not None:
        position = common_step(jax.random.fold_in(key, 6), target, position)
        cells = _cells(target, position)
    statistics = {"acceptance_rate": rates[1], "ability_acceptance_rate": rates[0]}
    return state._replace(position=position, memory=memory, cells=cells), statistics
