"""The marginal likelihood in many dimensions, by adaptive importance sampling.

    P(responses_j) = sum_s weight_s * P(responses_j | theta_js) * normal(theta_js) * |spread_j|,

where theta_js = centre_j + spread_j @ point_s. The points lie on spheres, in random directions. Each person's are moved
onto the normal approximation to their posterior, and turned by a rotation of their own, so that the errors of different
persons cancel. While the particles stay put this is a smooth function of the parameters, to climb like any other.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..families import Family
from ..numerics import correlation
from ..numerics.blocks import map_blocks, sum_blocks
from ..numerics.linalg import inverse
from ..numerics.lockstep import batchable
from ..numerics.quadrature import Cloud
from ..numerics.random import fast_key
from .information import block_diagonal
from .likelihood import Terms, by_item, centred_moments, item_information
from .model import Data, Model, join, logits, with_constant
from .tiles import Tiled, added, by_person, items_of, rows_of, summed, with_rows

_NEWTON_STEPS = 30
_NEAR = 0.05  # to the mode, in units of ability
_SHORT = 128  # the most items whose terms may be added one by one in float32
_CELLS = 2**19  # in a block; they are float32


class Places(NamedTuple):
    centres: Array  # (N, m)
    spreads: Array  # (N, m, m)
    log_volumes: Array  # (N,) of the spreads


class Particles(NamedTuple):
    places: Places
    cloud: Cloud


@batchable()
def places_for(model: Model, x: Array, data: Data | Tiled, starts: Array, words: Array) -> Places:
    """Each person's posterior mode, by Newton's method from `starts` (N, m), and the curvature there."""
    (items, root), keys = model.unpack(x), jax.random.bits(fast_key(words), (len(starts), 2), jnp.uint32)
    prior = inverse(root @ root.T)
    return by_person(
        lambda columns, _, own: _places(model.family, items_of(items, columns), prior, *own),
        with_rows(data, (starts, keys)),
    )


def _places(family: Family, items: Array, prior: Array, data: Data, own: tuple[Array, Array]) -> Places:
    """Given the prior precision, and each person's start and key."""
    slopes, m = items[..., :-1], len(prior)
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

    return map_blocks(place, (data, *own), len(products) + m * m)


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


def _weighted(family: Family, items: Array, root: Array, block: Data, places: Places, cloud: Cloud) -> _Weighted:
    """XLA drops whatever a caller leaves unused."""
    items, whitening = items.astype("float32"), jnp.linalg.inv(root)
    design = jax.vmap(with_constant, out_axes=1)(places.centres[:, :, None] + places.spreads @ cloud.points)
    prior = -(jnp.tensordot(whitening, design[:-1], 1) ** 2).sum(axis=0) / 2 - jnp.log(jnp.diag(root)).sum()
    design = design.astype(items.dtype)

    def cells(linear: Array, chosen: Array, answered: Array) -> tuple[Array, Array, Array]:
        given = linear, chosen[..., None], answered[..., None]
        total = family.log_likelihood(*given).sum(axis=0, dtype=float if len(linear) > _SHORT else None)
        return total, family.residuals(*given), family.cell_curvature(*given)

    linear = jnp.tensordot(items, design, 1)
    likelihood, *rest = jax.vmap(cells, (2, 2, 1), (0, 2, 3))(linear, *by_item(block, items.shape, items.dtype))
    joint = likelihood + prior + cloud.log_weights
    masses = jax.nn.logsumexp(joint, axis=1)
    weights = jnp.exp(joint - masses[:, None]) * block.weight[:, None]
    return _Weighted(masses + places.log_volumes, weights.astype(items.dtype), design, *rest)


def _row_cells(items: Array, cloud: Cloud) -> int:
    return items[..., 0].size * len(cloud.log_weights)


@batchable()
def log_likelihoods(model: Model, x: Array, data: Data | Tiled, particles: Particles) -> Array:
    """(N,), for each person."""
    (places, cloud), (items, root) = particles, model.unpack(x)

    def masses(columns: Array, _: Array, rows: tuple[Data, Places]) -> Array:
        own = items_of(items, columns)
        return map_blocks(
            lambda block: _weighted(model.family, own, root, block[0], block[1], cloud).masses,
            rows,
            _row_cells(own, cloud),
        )

    return by_person(masses, with_rows(data, places))


def _summed(products: Array, design: Array) -> Array:
    """(..., B, S) times (r, B, S), summed over persons and points, in float64."""
    return jnp.tensordot(products, design, ((-2, -1), (1, 2))).astype(float)


def terms(model: Model, x: Array, data: Data | Tiled, particles: Particles) -> Terms:
    (items, root), (places, cloud) = model.unpack(x), particles

    def block_terms(items: Array, rows: tuple[Data, Places]) -> tuple:
        masses, weights, design, residuals, _ = _weighted(model.family, items, root, *rows, cloud)
        (chosen, answered), weighted = by_item(rows[0], items.shape), design * weights
        means = weighted.sum(axis=2).astype(float)
        # At each person's mean, which is near enough for the steps that it scales.
        information = item_information(model.family, items, means[:-1], answered)
        sums = chosen @ means.T, answered @ means.T
        return (_summed(residuals, weighted), information, sums), (rows[0].weight @ masses, _summed(design, weighted))

    (by_items, information, sums), (value, scatter) = added(
        lambda own, rows: sum_blocks(partial(block_terms, own), rows, _row_cells(own, cloud), _CELLS),
        items,
        with_rows(data, places),
    )
    by_correlations = jax.grad(_log_population, 1)(model, model.split(x)[1], scatter[:-1, :-1], data.weight.sum())
    return Terms(value, join(model.folded(by_items), by_correlations), information, centred_moments(*sums))


def estimated_places(model: Model, data: Data | Tiled) -> np.ndarray:
    """The positions of the coefficients that are present. Tiles need as many within each item, so they get (I, E)."""
    if not isinstance(data, Tiled):
        return np.flatnonzero(model.present)
    present = model.present.reshape(len(model.present), -1)
    return np.argsort(~present, axis=1, kind="stable")[:, : present.sum(axis=1).max()]


def observed_information(model: Model, x: Array, data: Data | Tiled, particles: Particles, estimated: Array) -> Array:
    """Louis's identity, in the tied coefficients and correlations. Only the `estimated_places` get whole rows."""
    (n_items, n_logits, n_terms), free_form, cloud = model.free.shape, model.split(x)[1], particles.cloud
    by_scatter = jax.jacfwd(jax.grad(_log_population, 2), 1)(model, free_form, jnp.zeros((n_terms - 1,) * 2), 0.0)
    by_products = jnp.pad(by_scatter, ((0, 1), (0, 1), (0, 0))).reshape(n_terms**2, -1).T.astype("float32")
    (items, root), size = model.unpack(x), model.free[0].size

    def block_terms(items: Array, estimated: Array, rows: tuple[Data, Places]) -> tuple[Array, Array, Array]:
        _, weights, design, residuals, curvature = _weighted(model.family, items, root, *rows, cloud)
        products = (design[:, None] * design).reshape(-1, *weights.shape)
        scores = residuals.reshape(-1, *weights.shape)[estimated // n_terms] * design[estimated % n_terms]
        scores = jnp.concatenate([scores, jnp.tensordot(by_products, products, 1)])
        deviations = (scores - (scores * weights).sum(axis=2, keepdims=True)) * jnp.sqrt(weights)
        scatter = _summed(weights.astype(float), products)  # in float32, a long block spoils the correlations' errors
        return _summed(deviations, deviations), _summed(curvature * weights, products), scatter

    def add(columns: Any, rows: tuple[Data, Places], totals: tuple) -> tuple:
        own, local, places = items_of(items, columns), estimated, estimated
        if isinstance(data, Tiled):
            within = rows_of(estimated, columns)
            local, places = ((each[:, None] * size + within).ravel() for each in (jnp.arange(len(own)), columns))
        places = jnp.append(jnp.where(places < items.size, places, len(x)), jnp.arange(items.size, len(x)))
        new = sum_blocks(partial(block_terms, own, local), rows, _row_cells(own, cloud), _CELLS)
        covariance = totals[0].at[places[:, None], places].add(new[0], mode="drop")
        return covariance, totals[1].at[columns].add(new[1], mode="drop"), totals[2] + new[2]

    zero = jnp.zeros((len(x), len(x))), jnp.zeros((n_items, n_logits, n_logits, n_terms**2)), jnp.zeros(n_terms**2)
    covariance, complete, scatter = summed(add, with_rows(data, particles.places), zero)
    complete = complete.reshape(n_items, n_logits, n_logits, n_terms, n_terms).swapaxes(2, 3)
    scatter = scatter.reshape(n_terms, n_terms)[:-1, :-1]
    whole = jax.scipy.linalg.block_diag(
        block_diagonal(complete.reshape(n_items, n_logits * n_terms, -1)),
        -jax.hessian(_log_population, 1)(model, free_form, scatter, data.weight.sum()),
    )
    return whole - covariance
