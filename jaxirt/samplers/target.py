"""The joint posterior of item parameters and abilities, which every sampler draws from."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core.model import Model
from ..core.priors import Priors, log_prior
from ..numerics import correlation
from ..numerics.linalg import inverse
from .layouts import Pairs, Table


class Target(NamedTuple):
    model: Model
    priors: Priors
    chosen: Array  # (I, K, N) or, with `Pairs`, (1, K, A); in float32, the precision of all work on single cells
    answered: Array  # (I, N) or (1, A)
    covariance: np.ndarray | None  # (m, m) of ability, when it is given
    estimated: (
        np.ndarray
    )  # the positions in `x` that have an unbounded form: all that are free, less the anchors' zeros
    logged: np.ndarray  # which of those are slopes that must stay positive
    zeros: np.ndarray  # for each, the zeros that follow it in an anchor's slopes; see `constrained`
    layout: Table | Pairs = Table()

    @property
    def n_persons(self) -> int:
        """With the padding."""
        return len(self.layout.lengths) if isinstance(self.layout, Pairs) else self.answered.shape[1]


class Position(NamedTuple):
    x: Array
    abilities: Array  # (m, N)


def constrained(target: Target, free: Array | np.ndarray) -> tuple[Array, Array]:
    """`x` from its unbounded form, and the log Jacobian.

    Where rotating the factors changes nothing, only the rotation that gives the anchors their zeros is visited. It
    stands for all the others, whose volume is |last slope| ^ zeros for each anchor.
    """
    logs = jnp.where(target.logged, free, 0)
    x = jnp.zeros(target.model.free.size + target.model.n_correlations)
    log_jacobian = logs.sum() + (target.zeros * jnp.log(jnp.abs(jnp.where(target.zeros > 0, free, 1)))).sum()
    return x.at[target.estimated].set(jnp.where(target.logged, jnp.exp(logs), free)), log_jacobian


def unconstrained(target: Target, x: Any) -> Any:
    """The inverse of `constrained`. `x` may have leading axes. On the host it compiles nothing."""
    xp = jnp if isinstance(x, jax.core.Tracer) else np
    free, logged = xp.asarray(x)[..., xp.asarray(target.estimated)], xp.asarray(target.logged)
    return xp.where(logged, xp.log(xp.where(logged, free, 1)), free)


def ability_covariance(target: Target, x: Array) -> Array:
    root = target.model.unpack(x)[1]
    return root @ root.T if target.covariance is None else jnp.asarray(target.covariance)


def ability_precision(target: Target, x: Array) -> Array:
    covariance = ability_covariance(target, x)
    return inverse(covariance) if target.model.correlated or target.covariance is not None else covariance


def scatter_of(abilities: Array) -> Array:
    """(m, m): the sum over persons of ability times its transpose."""
    return (abilities[:, None] * abilities).sum(axis=2, dtype=float)


def log_population(target: Target, x: Array, scatter: Array) -> Array:
    """The log density of everything but the responses: the priors, and abilities given their covariance."""
    model, free_form, n_persons = target.model, target.model.split(x)[1], target.n_persons
    normal = -((ability_precision(target, x) * scatter).sum() + n_persons * correlation.log_determinant(free_form)) / 2
    return normal + log_prior(target.priors, model, x) + correlation.log_jacobian(free_form, model.n_factors)


def log_posterior(target: Target, x: Array, abilities: Array) -> Array:
    items = target.model.unpack(x)[0].astype(target.chosen.dtype)
    given = items, abilities.astype(items.dtype), target.chosen, target.answered
    likelihood = target.layout.log_likelihood(target.model.family, *given)
    return likelihood + log_population(target, x, scatter_of(abilities))
