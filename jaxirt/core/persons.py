"""Sums over persons that need each one's own scores: for sandwich covariances, and for the population's information.

Both are square matrices in the flattened coefficients on the axes of the grid, then the T parameters that follow the
coefficients in `x`, if there is a population.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import Array

from ..numerics.blocks import sum_blocks
from ..numerics.quadrature import Rule
from .information import over_tiles, weighted_scores
from .likelihood import posterior
from .model import Data, Model, join
from .population import features, natural
from .tiles import Tiled


def _natural_at(model: Model, x: Array, block: Data) -> Callable[[Array], Array]:
    """The block's natural parameters (B, F), as a function of the T."""

    def function(tail: Array) -> Array:
        normals = model.normals(join(x[: model.free.size], tail))
        assert normals and block.background
        return natural(normals, block.background)

    return function


def score_products(model: Model, x: Array, data: Data | Tiled, rule: Rule) -> Array:
    """sum_j weight_j^2 score_j score_j'."""
    tail = x[model.free.size :] if model.population else x[:0]

    def route(items: Array, dense: Data) -> Array:
        def block_terms(block: Data) -> Array:
            weights = posterior(model.family, items, block, rule)[0] * block.weight[:, None]
            scores = weighted_scores(model.family, items, block, rule.nodes, weights)
            if model.population:
                rates = jax.jacfwd(_natural_at(model, x, block))(tail)
                scores = jnp.vstack([scores, jnp.einsum("bf,bft->tb", weights @ features(rule.nodes).T, rates)])
            return scores @ scores.T

        return sum_blocks(block_terms, dense, rule.nodes.shape[1])

    return over_tiles(route, model.standardised(x), data, len(tail))


def population_information(model: Model, x: Array, data: Data | Tiled, rule: Rule) -> Array:
    """The last T rows and columns of the observed information, by Louis's identity. The rest is zero."""
    tail, values = x[model.free.size :], features(rule.nodes)

    def route(items: Array, dense: Data) -> Array:
        def block_terms(block: Data) -> tuple[Array, Array]:
            own, at = posterior(model.family, items, block, rule)[0], _natural_at(model, x, block)
            means, rates = own @ values.T, jax.jacfwd(at)(tail)[:, 1:]  # the first feature is constant
            tilted = (values[1:, None] - means.T[1:, :, None]) * own * block.weight[:, None]  # (F - 1, B, Q)
            scores = jax.vmap(lambda each: weighted_scores(model.family, items, block, rule.nodes, each))(tilted)
            complete = jax.hessian(lambda near: block.weight @ (at(near) * means).sum(axis=1))(tail)
            missing = jnp.einsum("bft,fbg,bgu->tu", rates, tilted @ values[1:].T, rates)
            return -jnp.einsum("fpb,bft->pt", scores, rates), -complete - missing

        cross, own = sum_blocks(block_terms, dense, rule.nodes.shape[1])
        return jnp.block([[jnp.zeros((items.size, items.size)), cross], [cross.T, own]])

    return over_tiles(route, model.standardised(x), data, len(tail))
