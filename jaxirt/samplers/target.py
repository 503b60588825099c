"""The joint posterior of item parameters and abilities, which every sampler draws from."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core.likelihood import conditional
from ..core.model import Model, join
from ..core.priors import Priors, log_prior
from ..numerics import correlation
from ..numerics.linalg import inverse


class Target(NamedTuple):
    model: Model
    priors: Priors
    chosen: Array  # (I, K, N) in float32, the precision of all work on single cells
    answered: Array  # (I, N)
    estimated: np.ndarray  # the positions in `x` that vary
    logged: np.ndarray  # which of those are slopes that must stay positive


class Position(NamedTuple):
    x: Array
    abilities: Array  # (m, N)


def constrained(target: Target, free: Array | np.ndarray) -> tuple[Array, Array]:
    """`x` from its unbounded form, and the log Jacobian."""
    logs = jnp.where(target.logged, free, 0)
    x = jnp.zeros(target.model.free.size + target.model.n_correlations)
    return x.at[target.estimated].set(jnp.where(target.logged, jnp.exp(logs), free)), logs.sum()


def unconstrained(target: Target, x: np.ndarray) -> np.ndarray:
    """The inverse of `constrained`. `x` may have leading axes."""
    free = np.asarray(x)[..., np.asarray(target.estimated)]
    return np.log(free, where=np.asarray(target.logged), out=free)


def ability_precision(model: Model, x: Array) -> Array:
    root = model.unpack(x)[1]
    return inverse(root @ root.T) if model.correlated else root


def log_population(target: Target, x: Array, abilities: Array) -> Array:
    """The log density of everything but the responses: the priors, and abilities given their correlations."""
    model, free_form = target.model, target.model.split(x)[1]
    abilities = abilities.astype(float)
    quadratic = (abilities * (ability_precision(model, x) @ abilities if model.correlated else abilities)).sum()
    normal = -(quadratic + abilities.shape[1] * correlation.log_determinant(free_form)) / 2
    return normal + log_prior(target.priors, model, x) + correlation.log_jacobian(free_form, model.n_factors)


def log_posterior(target: Target, x: Array, abilities: Array) -> Array:
    items = target.model.unpack(x)[0].astype(target.chosen.dtype)
    likelihood = conditional(target.model.family, items, abilities.astype(items.dtype), target.chosen, target.answered)
    return likelihood + log_population(target, x, abilities)


@jax.jit
def facing(target: Target, position: Position, reference: Array) -> Position:
    """The mirror image of a position whose factors point as those of the `reference` x do."""
    model, m = target.model, target.model.n_factors
    items, free_form = model.split(position.x)
    contrasts = model.family.contrasts(model.options)
    agreement = ((contrasts @ items) * (contrasts @ model.split(reference)[0])).sum(axis=(0, 1))
    signs = jnp.where(agreement < 0, -1, 1).at[-1].set(1)
    between = correlation.reversals(signs[:m], model.n_correlations)
    return Position(join(items * signs, free_form * between), position.abilities * signs[:m, None])
