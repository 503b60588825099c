"""The sampling covariance of the estimates: the inverse of the full observed information, prior included."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core import bifactor, importance
from ..core.information import block_diagonal, observed_information
from ..core.likelihood import expectation, expected_gradient
from ..core.priors import PooledNormal
from ..numerics import correlation
from ..numerics.linalg import inverse
from ..numerics.lockstep import batchable
from ..numerics.quadrature import Rule
from .objective import Problem, known_terms, penalty


class Covariance(NamedTuple):
    items: Array | np.ndarray  # (I, D, D) the diagonal blocks; NaN if the information is not positive definite
    correlations: Array | np.ndarray  # (pairs,) the variance of each


@batchable()
def covariance(problem: Problem, x: Array, estimated: Array | None) -> Covariance:
    """`estimated` has the positions in `x` of the free item coefficients. Only particles need it."""
    problem = problem._replace(reference=None)  # so that the weak prior does not link items
    model, data, rule = problem[:3]
    n_items, size = len(model.free), model.free[0].size
    mask = model.mask()
    pooled = isinstance(problem.priors.slope, PooledNormal)

    def prior_gradient(x: Array) -> Array:
        return jax.grad(penalty, 1)(problem, x)

    def prior_blocks() -> Array:
        """Unpooled priors do not link items, so one product gives a column of every item's block."""
        probes = jnp.pad(jnp.tile(jnp.eye(size), n_items), ((0, 0), (0, model.n_correlations)))
        columns = jax.vmap(lambda probe: jax.jvp(prior_gradient, (x,), (probe,))[1])(probes)
        return -columns[:, : model.free.size].reshape(size, n_items, size).transpose(1, 0, 2)

    if rule is None:
        blocks = known_terms(model, model.unpack(x)[0], data)[2]
        if not pooled:
            free = model.free.reshape(n_items, size)
            both = free[:, :, None] & free[:, None]
            return Covariance(both * inverse(jnp.where(both, blocks + prior_blocks(), jnp.eye(size))), jnp.zeros(0))
        information = block_diagonal(blocks)
    elif isinstance(rule, importance.Particles):
        assert estimated is not None
        information = importance.observed_information(model, x, data, rule, estimated)
    elif isinstance(rule, bifactor.Bifactor):
        information = bifactor.observed_information(model, x, data, rule)
    else:
        information = observed_information(model.family, model.standardised(x), data, rule)
        if model.correlated:
            information = _on_correlated_factors(problem, x, information)
    information += -jax.jacfwd(prior_gradient)(x) if pooled or model.correlated else block_diagonal(prior_blocks())

    root = jnp.linalg.cholesky(jnp.where(jnp.outer(mask, mask), information, jnp.eye(len(x))))
    half = jax.scipy.linalg.solve_triangular(root, jnp.diag(mask * 1.0), lower=True)  # covariance = half' half
    by_item = half[:, : model.free.size].reshape(len(x), n_items, size)

    spread = half[:, model.free.size :]
    if model.correlated:
        spread = spread @ jax.jacfwd(correlation.pairs)(model.split(x)[1], model.n_factors).T
    return Covariance(jnp.einsum("pia,pib->iab", by_item, by_item), (spread**2).sum(axis=0))


def _on_correlated_factors(problem: Problem, x: Array, information: Array) -> Array:
    """The chain rule, to second order, from the coefficients on uncorrelated factors to `x`."""
    model, data, rule = problem[:3]
    assert isinstance(rule, Rule)
    here = model.standardised(x)
    expected = expectation(model.family, here, data, rule)
    gradient = expected_gradient(model.family, here, jnp.asarray(rule.nodes), expected).ravel()

    def quadratic(x: Array) -> Array:
        change = (model.standardised(x) - here).ravel()
        return change @ information @ change / 2 - gradient @ change

    return jax.hessian(quadratic)(x)
