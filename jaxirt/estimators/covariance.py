"""The sampling covariance of the estimates: the inverse of the full observed information, prior included.

With sampling weights it is the sandwich: that inverse on either side of the persons' weighted scores' products.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core import bifactor, importance, persons
from ..core.information import block_diagonal, observed_information
from ..core.likelihood import expectation, expected_gradient
from ..core.model import Model, join
from ..core.priors import PooledNormal
from ..numerics.linalg import inverse
from ..numerics.lockstep import batchable
from ..numerics.quadrature import Rule
from .objective import Problem, known_terms, penalty


class Covariance(NamedTuple):
    items: Array | np.ndarray  # (I, D, D) of the tied coefficients; NaN if the information is not positive definite
    scale: Array | np.ndarray  # the variance of each value in `Model.scale`


@jax.jit
def scale_jacobian(model: Model, x: Array) -> Array:
    """Of `Model.scale`, in what follows the coefficients."""
    return jax.jacfwd(lambda tail: model.scale(join(x[: model.free.size], tail)))(x[model.free.size :])


@batchable(static=1, hasty=True)
def covariance(weighted: bool, problem: Problem, x: Array, estimated: Array | None) -> Covariance:
    """`estimated` has the positions of the item coefficients that are present. Only particles need it."""
    problem = problem._replace(reference=None)  # so that the weak prior does not link items
    model, data, rule = problem[:3]
    n_items, size = len(model.free), model.free[0].size
    mask = model.mask()
    pooled = isinstance(problem.priors.slope, PooledNormal)

    def prior_gradient(x: Array) -> Array:
        return jax.grad(penalty, 1)(problem, x)

    def prior_blocks() -> Array:
        """Unpooled priors do not link items, so one product gives a column of every item's block."""
        probes = jnp.pad(jnp.tile(jnp.eye(size), n_items), ((0, 0), (0, len(x) - model.free.size)))
        columns = jax.vmap(lambda probe: jax.jvp(prior_gradient, (x,), (probe,))[1])(probes)
        return -columns[:, : model.free.size].reshape(size, n_items, size).transpose(1, 0, 2)

    def on_grid(x: Array) -> Array:
        return join(model.standardised(x), x[model.free.size :]) if model.population else model.standardised(x).ravel()

    if rule is None:
        blocks = known_terms(model, model.unpack(x)[0], data)[2]
        if not pooled and model.common is None:
            free, blocks = model.free.reshape(n_items, size), model.folded_blocks(blocks) + prior_blocks()
            both = free[:, :, None] & free[:, None]
            return Covariance(model.tied_blocks(both * inverse(jnp.where(both, blocks, jnp.eye(size)))), jnp.zeros(0))
        information = block_diagonal(blocks)
    elif isinstance(rule, importance.Particles):
        assert estimated is not None
        information = importance.observed_information(model, x, data, rule, estimated)
    elif isinstance(rule, bifactor.Bifactor):
        information = bifactor.observed_information(model, x, data, rule)
    else:
        rule = rule._replace(normals=model.normals(x))
        information = observed_information(model.family, model.standardised(x), data, rule)
        if model.population:
            information = (
                persons.population_information(model, x, data, rule)
                .at[: model.free.size, : model.free.size]
                .add(information)
            )
    if isinstance(rule, Rule) and model.correlated and not model.population:
        information = _on_correlated_factors(problem, x, information)
    elif model.ties is not None:
        information = _pulled_back(lambda at: model.with_items(at, model.tied(at)), x, information)
    linked = pooled or len(x) > model.free.size
    prior_curvature = -jax.jacfwd(prior_gradient)(x) if linked else block_diagonal(prior_blocks())
    information += prior_curvature

    root = jnp.linalg.cholesky(jnp.where(jnp.outer(mask, mask), information, jnp.eye(len(x))))
    left = right = jax.scipy.linalg.solve_triangular(root, jnp.diag(mask * 1.0), lower=True)  # covariance = left' right
    if weighted:
        assert isinstance(rule, Rule)
        left = left.T @ left
        right = (_pulled_back(on_grid, x, persons.score_products(model, x, data, rule)) + prior_curvature) @ left
    items = [jax.vmap(model.tied)(each).reshape(len(x), n_items, size) for each in (left, right)]
    scale = [each[:, model.free.size :] @ scale_jacobian(model, x).T for each in (left, right)]
    return Covariance(jnp.einsum("pia,pib->iab", *items), (scale[0] * scale[1]).sum(axis=0))


def _pulled_back(function: Callable[[Array], Array], x: Array, matrix: Array) -> Array:
    """J' matrix J, where J is the Jacobian of `function`."""
    by_rows = jax.vmap(jax.vjp(function, x)[1], out_axes=1)
    return by_rows(by_rows(matrix)[0])[0]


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
