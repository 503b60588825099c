"""The marginal likelihood in many dimensions, by adaptive importance sampling.

    P(responses_j) = sum_s weight_s * P(responses_j | theta_js) * normal(theta_js) * |spread_j|,

where theta_js = centre_j + spread_j @ point_s. The points lie on spheres, in random directions. Each person's are moved
onto the normal approximation to their posterior, and turned by a rotation of their own, so that the errors of different
persons cancel. While the particles stay put this is a smooth function of the parameters, to climb like any other.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ..numerics import correlation
from ..numerics.blocks import map_blocks, sum_blocks
from ..numerics.linalg import inverse
from ..numerics.lockstep import batchable
from ..numerics.quadrature import Cloud
from ..numerics.random import fast_key
from .information import block_diagonal
from .likelihood import Terms, by_item, centred_moments, item_information
from .model import Data, Model, join, logits, with_constant

_NEWTON_STEPS = 30
_NEAR = 0.05  # to the mode, in units of ability
_CELLS = 2**19  # in a block; they are float32


class Places(NamedTuple):
    centres: Array  # (N, m)
    spreads: Array  # (N, m, m)
    log_volumes: Array  # (N,) of the spreads


class Particles(NamedTuple):
    places: Places
    cloud: Cloud


@batchable()
def places_for(model: Model, x: Array, data: Data, starts: Array, words: Array) -> Places:
    """Each person's posterior mode, by Newton's method from `starts` (N, m), and the curvature there."""
    family, (items, root), m = model.family, model.unpack(x), model.n_factors
    slopes, prior = items[..., :-1], inverse(root @ root.T)
    products = jnp.einsum("ikr,ils->iklrs", slopes, slopes).reshape(-1, m * m)

    def place(rows: tuple[Data, Array, Array]) -> Places:
        block, start, keys = rows
        cells = by_item(block, items.shape)

        def newton(state: tuple) -> tuple:
            theta, _, _, turn = state
            linear = logits(items, theta.T)
            score = family.residuals(linear, *cells).reshape(-1, len(theta)).T @ slopes.reshape(-1, m) - theta @ prior
            bends = family.cell_curvature(linear, *cells).reshape(-1, len(theta)).T @ products
            lower = jnp.linalg.cholesky(bends.reshape(-1, m, m) + prior)
            step = jax.scipy.linalg.cho_solve((lower, True), score[..., None])[..., 0]
            size = jnp.abs(step).max(axis=1, keepdims=True)
            # The limit on a step shrinks, since Newton's method can cycle across a steep item.
            return theta + step / jnp.maximum(1, size * (2 + turn) / 4), lower, size.max(), turn + 1

        state = start, jnp.zeros((len(start), m, m)), jnp.inf, 0
        theta, lower, _, _ = jax.lax.while_loop(lambda now: (now[2] > _NEAR) & (now[3] < _NEWTON_STEPS), newton, state)
        rotations = jax.vmap(lambda key: jax.random.orthogonal(key, m))(fast_key(keys))
        spreads = jax.scipy.linalg.solve_triangular(lower, rotations, lower=True, trans=1)
        return Places(theta, spreads, -jnp.log(jnp.diagonal(lower, axis1=1, axis2=2)).sum(axis=1))

    keys = jax.random.bits(fast_key(words), (len(starts), 2), jnp.uint32)
    return map_blocks(place, (data, starts, keys), len(products) + m * m)


def _log_population(model: Model, free_form: Array, scatter: Array, n_persons: Array) -> Array:
    root = correlation.to_root(free_form, model.n_factors)
    return -((inverse(root @ root.T) * scatter).sum() + n_persons * correlation.log_determinant(free_form)) / 2


class _Weighted(NamedTuple):
    """A block's B persons by S points. Arrays over cells are float32."""

    masses: Array  # (B,) each person's log-likelihood
    weights: Array  # (B, S) summing to each person's own weight
    design: Array  # (m + 1, B, S) the abilities, and 1
    residuals: Array  # (I, K, B, S)
    curvature: Array  # (I, K, K, B, S)


def _weighted(model: Model, x: Array, block: Data, places: Places, cloud: Cloud) -> _Weighted:
    """XLA drops whatever a caller leaves unused."""
    family, (items, root) = model.family, model.unpack(x)
    items, whitening = items.astype("float32"), jnp.linalg.inv(root)
    design = jax.vmap(with_constant, out_axes=1)(places.centres[:, :, None] + places.spreads @ cloud.points)
    prior = -(jnp.tensordot(whitening, design[:-1], 1) ** 2).sum(axis=0) / 2 - jnp.log(jnp.diag(root)).sum()
    design = design.astype(items.dtype)

    def cells(linear: Array, chosen: Array, answered: Array) -> tuple[Array, Array, Array]:
        given = linear, chosen[..., None], answered[..., None]
        return family.log_likelihood(*given).sum(axis=0), family.residuals(*given), family.cell_curvature(*given)

    linear = jnp.tensordot(items, design, 1)
    likelihood, *rest = jax.vmap(cells, (2, 2, 1), (0, 2, 3))(linear, *by_item(block, items.shape, items.dtype))
    joint = likelihood + prior + cloud.log_weights
    masses = jax.nn.logsumexp(joint, axis=1)
    weights = jnp.exp(joint - masses[:, None]) * block.weight[:, None]
    return _Weighted(masses + places.log_volumes, weights.astype(items.dtype), design, *rest)


def _row_cells(model: Model, cloud: Cloud) -> int:
    return model.free[..., 0].size * len(cloud.log_weights)


@batchable()
def log_likelihoods(model: Model, x: Array, data: Data, particles: Particles) -> Array:
    """(N,), for each person."""
    places, cloud = particles
    return map_blocks(
        lambda rows: _weighted(model, x, rows[0], rows[1], cloud).masses, (data, places), _row_cells(model, cloud)
    )


def _summed(products: Array, design: Array) -> Array:
    """(..., B, S) times (r, B, S), summed over persons and points, in float64."""
    return jnp.tensordot(products, design, ((-2, -1), (1, 2))).astype(float)


def terms(model: Model, x: Array, data: Data, particles: Particles) -> Terms:
    items, cloud = model.unpack(x)[0], particles.cloud

    def block_terms(rows: tuple[Data, Places]) -> tuple:
        masses, weights, design, residuals, _ = _weighted(model, x, *rows, cloud)
        (chosen, answered), weighted = by_item(rows[0], items.shape), design * weights
        means = weighted.sum(axis=2).astype(float)
        # At each person's mean, which is near enough for the steps that it scales.
        information = item_information(model.family, items, means[:-1], answered)
        sums = chosen @ means.T, answered @ means.T
        return rows[0].weight @ masses, _summed(residuals, weighted), _summed(design, weighted), information, sums

    value, by_items, scatter, information, sums = sum_blocks(
        block_terms, (data, particles.places), _row_cells(model, cloud), _CELLS
    )
    by_correlations = jax.grad(_log_population, 1)(model, model.split(x)[1], scatter[:-1, :-1], data.weight.sum())
    return Terms(value, join(model.folded(by_items), by_correlations), information, centred_moments(*sums))


def observed_information(model: Model, x: Array, data: Data, particles: Particles, estimated: Array) -> Array:
    """Louis's identity, in the tied coefficients and correlations. Only coefficients at `estimated` get whole rows."""
    (n_items, n_logits, n_terms), free_form, cloud = model.free.shape, model.split(x)[1], particles.cloud
    by_scatter = jax.jacfwd(jax.grad(_log_population, 2), 1)(model, free_form, jnp.zeros((n_terms - 1,) * 2), 0.0)
    by_products = jnp.pad(by_scatter, ((0, 1), (0, 1), (0, 0))).reshape(n_terms**2, -1).T.astype("float32")

    def block_terms(rows: tuple[Data, Places]) -> tuple[Array, Array, Array]:
        _, weights, design, residuals, curvature = _weighted(model, x, *rows, cloud)
        products = (design[:, None] * design).reshape(-1, *weights.shape)
        scores = residuals.reshape(-1, *weights.shape)[estimated // n_terms] * design[estimated % n_terms]
        scores = jnp.concatenate([scores, jnp.tensordot(by_products, products, 1)])
        deviations = (scores - (scores * weights).sum(axis=2, keepdims=True)) * jnp.sqrt(weights)
        return _summed(deviations, deviations), _summed(curvature * weights, products), _summed(weights, products)

    covariance, complete, scatter = sum_blocks(block_terms, (data, particles.places), _row_cells(model, cloud), _CELLS)
    complete = complete.reshape(n_items, n_logits, n_logits, n_terms, n_terms).swapaxes(2, 3)
    scatter = scatter.reshape(n_terms, n_terms)[:-1, :-1]
    whole = jax.scipy.linalg.block_diag(
        block_diagonal(complete.reshape(n_items, n_logits * n_terms, -1)),
        -jax.hessian(_log_population, 1)(model, free_form, scatter, data.weight.sum()),
    )
    rows = jnp.concatenate([estimated, model.free.size + jnp.arange(model.n_correlations)])
    return whole.at[rows[:, None], rows].add(-covariance)
