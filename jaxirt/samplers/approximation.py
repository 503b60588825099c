"""A normal approximation to the joint posterior. It gives dispersed starts, and coordinates in which sampling is easy.

Each cell's log-likelihood is replaced by a quadratic in its logits, r . logit - logit' W logit / 2, as in iteratively
reweighted least squares. For any item parameters, person j's ability is then normal with

    precision_j = prior precision + sum_i slopes_i' W_ij slopes_i  = L_j L_j'
    precision_j mean_j = sum_i slopes_i' (r_ij - W_ij intercepts_i)

Writing ability_j = mean_j + inv(L_j') z_j leaves z close to standard normal and close to independent of the items. This
is only a change of variables: `log_density` is the exact posterior in them, however poor the approximation.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from scipy import optimize

from ..core.priors import prior_precision
from ..numerics.compiling import compiled
from ..numerics.linalg import Triangle, cholesky, inverse, solve_lower, solve_upper
from ..numerics.lockstep import batchable, fetched, placed
from . import roots
from .target import Position, Target, ability_precision, constrained, log_posterior, unconstrained

_ROUNDS = 8


class Cells(NamedTuple):
    """For a list of answers, I is 1 and N is their number."""

    weights: Array  # (I * K (K + 1) / 2, N) the lower triangle of each W
    responses: Array  # (I * K, N) r


class Approximation(NamedTuple):
    cells: Cells
    centre: np.ndarray  # of the unbounded item parameters
    root: roots.Root  # root @ root.T is their covariance


def ability_normals(target: Target, cells: Cells, x: Array) -> tuple[Triangle, list[Array]]:
    """Each person's L, and L' mean."""
    m, dtype = target.model.n_factors, cells.weights.dtype
    items, prior = target.model.tied(x).astype(dtype), ability_precision(target, x).astype(dtype)
    pairs = [(r, s) for r in range(m) for s in (*range(r + 1), m)]
    k, j = np.tril_indices(items.shape[1])
    products = jnp.stack(
        [(items[:, k, r] * items[:, j, s] + (k > j) * items[:, j, r] * items[:, k, s]).ravel() for r, s in pairs]
    )
    sums = dict(zip(pairs, target.layout.person_sums(products, cells.weights), strict=True))
    pulls = target.layout.person_sums(items[..., :-1].reshape(-1, m).T, cells.responses)
    root = cholesky([[sums[r, s] + prior[r, s] for s in range(r + 1)] for r in range(m)])
    return root, solve_lower(root, [pulls[r] - sums[r, m] for r in range(m)])


def abilities_at(root: Triangle, centred: list[Array], z: Array) -> Array:
    """The abilities (m, N) that are z standard deviations from the means of `ability_normals`."""
    return jnp.stack(solve_upper(root, [mean + row for mean, row in zip(centred, z, strict=True)]))


def log_density(target: Target, cells: Cells, free: Array, z: Array) -> tuple[Array, Position]:
    """The log posterior of the unbounded item parameters and z (m, N), and the position that they stand for."""
    x, log_jacobian = constrained(target, free)
    root, centred = ability_normals(target, cells, x)
    abilities = abilities_at(root, centred, z)
    log_jacobian -= sum(jnp.log(row[-1]) for row in root).sum(dtype=float)  # type: ignore[union-attr]
    return log_posterior(target, x, abilities) + log_jacobian, Position(x, abilities)


density_and_gradient = batchable()(jax.value_and_grad(log_density, argnums=(2, 3), has_aux=True))


@batchable()
def standardised(target: Target, cells: Cells, position: Position) -> Array:
    """The z of a position."""
    root, centred = ability_normals(target, cells, position.x)
    rows = range(len(root))
    return jnp.stack([sum(root[k][r] * position.abilities[k] for k in rows[r:]) - centred[r] for r in rows])


@batchable(hasty=True)
def _refreshed(target: Target, cells: Cells, free: Array) -> Cells:
    """Match each quadratic to the average slope and curvature of its cell over the person's current normal."""
    x = constrained(target, free)[0]
    family, m = target.model.family, target.model.n_factors
    items = target.model.unpack(x)[0].astype(cells.weights.dtype)
    live = target.model.tied(x).astype(items.dtype)
    root, centred = ability_normals(target, cells, x)
    points = jnp.asarray(np.sqrt(m) * np.concatenate([np.eye(m), -np.eye(m)]), items.dtype)

    def add(totals: tuple, z: Array) -> tuple[tuple, None]:
        linear = target.layout.logits(items, abilities_at(root, centred, z))
        new = family.residuals(linear, *answers), family.cell_curvature(linear, *answers)
        return (totals[0] + new[0] / len(points), totals[1] + new[1] / len(points)), None

    zero = jnp.zeros_like(cells.responses).reshape(len(target.answered), items.shape[1], -1)
    answers = target.chosen, target.answered
    residuals, weights = jax.lax.scan(add, (zero, zero[:, None] * zero[:, :, None]), points)[0]
    at_means = target.layout.logits(live, abilities_at(root, centred, 0 * points[0]))
    responses = residuals + (weights * at_means[:, None]).sum(axis=2)
    new = Cells(
        weights[:, *np.tril_indices(weights.shape[1])].reshape(cells.weights.shape),
        responses.reshape(cells.responses.shape),
    )
    # Half steps, because Newton's method can overshoot and cycle on steep items.
    return jax.tree.map(lambda old, fresh: (old + fresh) / 2, cells, new)


def _settled(target: Target, cells: Cells, free: np.ndarray, passes: int) -> Cells:
    for _ in range(passes):
        cells = _refreshed(target, cells, free)
    return cells


def _average(target: Target, cells: Cells, free: np.ndarray, z: np.ndarray) -> tuple[float, np.ndarray]:
    """The log density and its gradient, averaged over z and -z: nearly a bound on the marginal posterior."""
    both = [density_and_gradient(target, cells, free, side) for side in (z, -z)]
    values, gradients = zip(*fetched([(value, gradient) for (value, _), (gradient, _) in both]), strict=True)
    return float(np.mean(values)), np.mean(gradients, axis=0)


def _noise(target: Target) -> np.ndarray:
    shape = (target.model.n_factors, target.n_persons)
    return np.random.default_rng(0).choice(np.array([-1, 1], np.float32), shape)


def _no_cells(target: Target) -> Cells:
    (n_rows, n_columns), n_logits = target.answered.shape, target.model.free.shape[1]
    sizes = n_logits * (n_logits + 1) // 2, n_logits
    return Cells(*(np.zeros((n_rows * size, n_columns), np.float32) for size in sizes))


def _climbed(target: Target, x: np.ndarray) -> tuple[float, np.ndarray]:
    """Alternate between the cells and the item parameters. Return the height reached, and those parameters."""
    cells, n_persons = _no_cells(target), target.n_persons
    free, z, unit, height = unconstrained(target, x), _noise(target), 2 / np.sqrt(n_persons), -np.inf

    def depth(step: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient = _average(target, cells, free + unit * step, z)
        return (-value, -unit * gradient) if np.isfinite(value + gradient.sum()) else (1e30, np.zeros_like(step))

    for _ in range(_ROUNDS):
        cells = _settled(target, cells, free, 4)
        found = optimize.minimize(depth, 0 * free, jac=True, method="L-BFGS-B", options={"maxfun": 25, "gtol": 0.02})
        free, gain, height = free + unit * found.x, -found.fun - height, -found.fun
        if abs(gain) < 0.5:
            break
    return height, free


def approximate(starts: Sequence[tuple[Target, np.ndarray]]) -> tuple[Target, Approximation]:
    """Climb from each start, and approximate the posterior around the highest."""
    climbs = ((target, *_climbed(target, x)) for target, x in starts)
    target, _, free = max(climbs, key=lambda climb: climb[1])
    return target, centred_on(target, free)


def centred_on(target: Target, centre: np.ndarray) -> Approximation:
    """Settle the cells, and measure the curvature in the item parameters. A saved centre is enough to repeat this."""
    cells, z = _settled(target, _no_cells(target), centre, 20), _noise(target)
    m, estimated = target.model.n_factors, np.asarray(target.estimated)

    def gradient(offset: np.ndarray) -> np.ndarray:
        return _average(target, cells, centre + offset, z)[1]

    root: roots.Root
    if len(centre) <= roots.MOST_DENSE:
        root = roots.dense(gradient, len(centre))
    else:
        free = np.isin(np.arange(target.model.free.size), estimated).reshape(target.model.free.shape)
        blocks = np.asarray(item_roots(target, cells, centre, free))
        root = roots.structured(gradient, blocks, estimated, z.shape[1] ** -0.5, m * (m + 3) // 2)
    return Approximation(cells, centre, placed(root))


def logged(target: Target) -> Array:
    """(I, K, m + 1): which coefficients move on the log scale."""
    return jnp.asarray(target.model.free & target.priors.positive).at[..., -1].set(False)


@compiled()
def item_roots(target: Target, cells: Cells, centre: Array, moving: Array) -> Array:
    """(I, D, D): the root of the covariance of each item's `moving` coefficients (I, K, m + 1), given the abilities."""
    model, x = target.model, constrained(target, centre)[0]
    noise = jax.random.normal(jax.random.key(0), (model.n_factors, target.n_persons), "float32")
    typical = abilities_at(*ability_normals(target, cells, x), noise)
    items, free = model.unpack(x)[0], moving.reshape(len(moving), -1)
    information = target.layout.item_information(model.family, items.astype(typical.dtype), typical, target.answered)
    information = model.folded_blocks(information)
    prior = (model.contrasts.swapaxes(1, 2) ** 2 @ prior_precision(target.priors, model, x)).reshape(free.shape) + 0.1
    units, identity = (moving * jnp.where(logged(target), items, 1)).reshape(free.shape), jnp.eye(free.shape[1])
    information = (information + prior[:, None] * identity) * units[:, None] * units[:, :, None]
    # Nothing bounds the information about the log of a slope near zero, but its spread is about 1.
    information += (~free | logged(target).reshape(free.shape))[:, None] * identity
    return jnp.linalg.cholesky(inverse(information)) * free[:, :, None]


def dispersed(
    target: Target, approximation: Approximation, generators: Sequence[np.random.Generator], for_each: Callable
) -> Position:
    """A start for each chain, with item parameters drawn half again as widely as the approximation.

    `for_each(function, shared, own)` stacks `function(*shared, row)` over the chains.
    """
    (cells, centre, root), shares = approximation, np.ones((len(generators), 1))
    root, shape = jax.device_get(root), (target.model.n_factors, target.n_persons)
    offsets = np.clip([1.5 * roots.times(root, each.normal(size=len(centre))) for each in generators], -1.5, 1.5)
    z = np.array([each.standard_normal(shape, np.float32) for each in generators])
    for smaller in (1 / 2, 1 / 4, 1 / 8, 0, 0):  # graded intercepts must stay in order
        values, positions = for_each(_at, (target, cells), (centre + shares * offsets, z))
        if np.isfinite(values).all():
            break
        shares[~np.isfinite(values)] = smaller
    return positions


def _at(target: Target, cells: Cells, place: tuple[Array, Array]) -> tuple[Array, Position]:
    return density_and_gradient(target, cells, *place)[0]
