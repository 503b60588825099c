"""What the within-Gibbs samplers share: the steps that belong to no one person or item.

Abilities and items pin each other, so alternating between them crawls along their common origin and unit. The joint
moves go straight along those (Liu and Sabatti 2000), and need only the sums of ability and of its squares.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ..core.model import join
from ..core.priors import log_prior
from .approximation import Approximation
from .target import Position, Target, ability_covariance, ability_precision, log_population, log_posterior, scatter_of
from .tuning import accepted


class State(NamedTuple):
    """That of a Gibbs sampler with nothing to tune."""

    position: Position
    memory: tuple = ()


def init(target: Target, approximation: Approximation, position: Position) -> State:
    return State(position)


def ability_given_others(target: Target, x: Array, abilities: Array, k: int | Array) -> tuple[Array, Array]:
    """The prior mean (N,) and precision of one factor, given each person's other factors."""
    row = ability_precision(target, x)[k].astype(abilities.dtype)
    return abilities[k] - (row[:, None] * abilities).sum(axis=0) / row[k], row[k]


def correlation_step(key: Array, target: Target, position: Position) -> Position:
    """A random-walk Metropolis step for each estimated correlation in turn."""
    (x, abilities), count = position, target.model.n_correlations
    if not count:
        return position
    scatter = scatter_of(abilities)

    def one(index: Array, current: tuple[Array, Array]) -> tuple[Array, Array]:
        proposing, accepting = jax.random.split(jax.random.fold_in(key, index))
        x = current[0].at[index].add(2 * jax.random.normal(proposing) / abilities.shape[1] ** 0.5)
        height = log_population(target, x, scatter)
        return accepted(accepting, height - current[1], current, (x, height))[0]

    return Position(
        jax.lax.fori_loop(len(x) - count, len(x), one, (x, log_population(target, x, scatter)))[0], abilities
    )


def common_step(key: Array, target: Target, position: Position) -> Position:
    """A random-walk Metropolis step for the slopes that several items have in common."""
    (x, abilities), model, (proposing, accepting) = position, target.model, jax.random.split(key)
    assert model.common is not None
    answers = model.folded(jnp.broadcast_to(target.layout.by_item(target.answered)[:, None, None], model.free.shape))
    noise = model.common * jax.random.normal(proposing, answers.shape) * 6 / jnp.sqrt(model.n_factors * answers + 1)
    new = model.with_items(x, model.split(x)[0] + noise)
    log_ratio = log_posterior(target, new, abilities) - log_posterior(target, x, abilities)
    return Position(accepted(accepting, log_ratio, x, new)[0], abilities)


def joint_moves(key: Array, target: Target, position: Position) -> Position:
    shifting, scaling = jax.random.split(key)
    return _scaled(scaling, target, _shifted(shifting, target, position))


def _shifted(key: Array, target: Target, position: Position) -> Position:
    """Propose the mean ability from its own prior, so that only the items' prior is left to judge."""
    (x, abilities), (proposing, accepting) = position, jax.random.split(key)
    (items, free_form), (m, n_persons) = target.model.split(x), abilities.shape
    mean = jnp.linalg.cholesky(ability_covariance(target, x) / n_persons) @ jax.random.normal(proposing, (m,))
    shift = mean - abilities.mean(axis=1, dtype=float)
    new = join(items.at[..., -1].add(-(target.model.tied(x)[..., :-1] * shift).sum(axis=2)), free_form)
    log_ratio = log_prior(target.priors, target.model, new) - log_prior(target.priors, target.model, x)
    x, shift = accepted(accepting, log_ratio, (x, 0 * shift), (new, shift))[0]
    return Position(x, abilities + shift[:, None].astype(abilities.dtype))


def _scaled(key: Array, target: Target, position: Position) -> Position:
    """Propose the log of each factor's spread from a normal a little wider than its own prior."""
    (x, abilities), (proposing, accepting) = position, jax.random.split(key)
    (items, free_form), (m, n_persons) = target.model.split(x), abilities.shape
    scatter, covariance = scatter_of(abilities), ability_covariance(target, x)
    variances = jnp.diag(covariance)
    root = 1.2 * jnp.linalg.cholesky(covariance**2 / jnp.outer(variances, variances) / (2 * n_persons))
    old, noise = jnp.log(jnp.diag(scatter) / (n_persons * variances)) / 2, jax.random.normal(proposing, (m,))
    stretch = jnp.exp(root @ noise - old)
    new = join(items.at[..., :-1].divide(stretch), free_form)

    hastings = ((noise**2).sum() - (jax.scipy.linalg.solve_triangular(root, old, lower=True) ** 2).sum()) / 2
    log_jacobian = (n_persons - target.model.free[..., :-1].sum(axis=(0, 1))) @ jnp.log(stretch)
    gain = log_population(target, new, scatter * jnp.outer(stretch, stretch)) - log_population(target, x, scatter)
    x, stretch = accepted(accepting, gain + log_jacobian + hastings, (x, jnp.ones(m)), (new, stretch))[0]
    return Position(x, abilities * stretch[:, None].astype(abilities.dtype))
