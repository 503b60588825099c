"""Gibbs sampling for the normal-ogive model by data augmentation (Albert 1992), in any number of dimensions.

    latent_ij = slope_i . theta_j + intercept_i + standard normal        y_ij = 1 exactly when latent_ij > 0

Given the latent responses, abilities and item parameters are the coefficients of normal linear regressions.
"""

import jax
import jax.numpy as jnp
from jax import Array

from ..core.model import join, with_constant
from ..core.priors import CutNormal, cut_normals
from ..numerics.truncated import positive_normal, truncated_normal
from .approximation import Approximation, Cells, abilities_at, ability_normals
from .population import State, correlation_step
from .target import Position, Target


def draw_latent(key: Array, target: Target, position: Position) -> Array:
    """(I, N), with 0 for a missing cell."""
    side = 2 * target.chosen[:, 0] - target.answered
    linear = target.layout.logits(target.model.split(position.x)[0].astype(side.dtype), position.abilities)[:, 0]
    return side * positive_normal(key, side * linear)


def draw_abilities(key: Array, target: Target, x: Array, latent: Array) -> Array:
    noise = jax.random.normal(key, (target.model.n_factors, target.n_persons), latent.dtype)
    return abilities_at(*ability_normals(target, Cells(target.answered, latent), x), noise)


def draw_items(key: Array, target: Target, position: Position, latent: Array, prior: CutNormal) -> Array:
    """(I, m + 1). Each slope is drawn with the intercept integrated out, which for one slope is the joint draw."""
    m, free, design = target.model.n_factors, target.model.free[:, 0], with_constant(position.abilities)
    slopes, keys = target.model.split(position.x)[0][:, 0, :-1], jax.random.split(key, m + 1)
    products = (design[:, None] * design).reshape(-1, design.shape[1])
    precision = target.layout.item_sums(target.answered, products).reshape(-1, m + 1, m + 1)
    precision += jnp.asarray(prior.precision)[:, None] * jnp.eye(m + 1)
    pulls = target.layout.item_sums(latent, design) + prior.precision * prior.mean
    lower, upper = jnp.asarray(prior.lower), jnp.asarray(prior.upper)

    last = precision[:, m] / precision[:, m, m:]
    for k in range(m):
        row, pull = precision[:, k, :m] - precision[:, k, m:] * last[:, :m], pulls[:, k] - last[:, k] * pulls[:, m]
        own = jnp.where(free[:, k], row[:, k], 1)
        mean = jnp.where(free[:, k], slopes[:, k] + (pull - (row * slopes).sum(axis=1)) / own, 0)
        slopes = slopes.at[:, k].set(free[:, k] * truncated_normal(keys[k], mean, own**-0.5, lower[:, k], upper[:, k]))
    mean = pulls[:, m] / precision[:, m, m] - (last[:, :m] * slopes).sum(axis=1)
    intercepts = mean + jax.random.normal(keys[m], mean.shape) / jnp.sqrt(precision[:, m, m])
    return jnp.column_stack([slopes, free[:, m] * intercepts])


def step(key: Array, target: Target, approximation: Approximation, state: State, tuning: Array) -> tuple[State, dict]:
    model, x, keys = target.model, state.position.x, jax.random.split(key, 5)
    items, free_form = model.split(x)
    latent = draw_latent(keys[0], target, state.position)
    abilities = draw_abilities(keys[1], target, x, latent)
    prior = cut_normals(keys[2], target.priors, items[:, 0], jnp.asarray(model.free[:, 0]))
    items = draw_items(keys[3], target, Position(x, abilities), latent, prior)
    return State(correlation_step(keys[4], target, Position(join(items, free_form), abilities))), {}
