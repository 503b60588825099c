"""Ability estimates for fixed item parameters. Abilities have mean 0, variance 1 and correlations root @ root.T.

    eap  the posterior mean and standard deviation
    map  the posterior mode
    ml   the maximum of the likelihood, infinite for an extreme pattern
    wle  the maximum of likelihood * sqrt(det information) (Warm 1989)

A person's score depends on no one else's responses.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from ..families import Family
from ..numerics.ascent import MAX_BUDGET, Point, ascend, quasi_newton
from ..numerics.blocks import block_size
from ..numerics.linalg import inverse
from ..numerics.quadrature import Rule
from .likelihood import posterior
from .model import Data, logits

_RIDGE = 1e-13
_UNBOUNDED = 1e8  # a variance that only a likelihood still rising at the end of the search can give


def _information(family: Family, items: Array, abilities: Array, answered: Array) -> Array:
    """(m, m, points): the test information at abilities (m, points) in the items `answered` (I,)."""
    slopes = items[..., :-1]
    outer = jnp.einsum("ikr,ils->rsikl", slopes, slopes)
    return jnp.tensordot(outer, family.curvature(logits(items, abilities)) * answered[:, None, None, None], 3)


@partial(jax.jit, static_argnames="family")
def narrowest_posterior(family: Family, items: Array, root: Array, rule: Rule) -> Array:
    """The smallest standard deviation, in any direction, of anyone's posterior on uncorrelated factors."""
    information = _information(family, items, root @ rule.nodes, jnp.ones(len(items)))
    return (1 + jnp.einsum("rk,rsq,sk->kq", root, information, root).max()) ** -0.5


@partial(jax.jit, static_argnames="family")
def eap_on_grid(family: Family, items: Array, root: Array, data: Data, rule: Rule) -> tuple[Array, Array]:
    """Means and standard deviations, both (N, m)."""
    standardised, nodes = items.at[..., :-1].set(items[..., :-1] @ root), root @ rule.nodes

    def moments(block: Data) -> tuple[Array, Array]:
        weights = posterior(family, standardised, block, rule)[0]
        mean = weights @ nodes.T
        return mean, jnp.sqrt(weights @ (nodes**2).T - mean**2)

    size = block_size(len(data.weight), nodes.shape[1])
    blocks = jax.tree.map(lambda array: array.reshape(-1, size, *array.shape[1:]), data)
    return jax.tree.map(lambda array: array.reshape(-1, len(root)), jax.lax.map(moments, blocks))


def _answered(person: Data, n_items: int) -> Array:
    return jnp.full(n_items, person.weight) if person.answered is None else person.answered


def _log_likelihood(family: Family, items: Array, person: Data, abilities: Array) -> Array:
    """(points,) for one person, less a constant."""
    summed = person.chosen @ items[..., :-1].reshape(-1, len(abilities))
    return summed @ abilities - _answered(person, len(items)) @ family.log_normaliser(logits(items, abilities))


def _mode(family: Family, method: str, items: Array, root: Array, person: Data) -> tuple[Array, Array]:
    """One person's maximum, and the inverse information there."""
    answered, m = _answered(person, len(items)), len(root)
    # A factor that no answered item measures stays at its prior.
    unmeasured = answered @ jnp.abs(items[..., :-1]).sum(axis=1) == 0
    precision = inverse(root @ root.T) if method == "map" else jnp.diag(unmeasured * 1.0)

    def objective(theta: Array) -> tuple[Array, Array]:
        information = _information(family, items, theta[:, None], answered)[..., 0] + precision + _RIDGE * jnp.eye(m)
        value = _log_likelihood(family, items, person, theta[:, None])[0] - theta @ precision @ theta / 2
        if method == "wle":
            value += jnp.log(information[0, 0] if m == 1 else jnp.linalg.det(information)) / 2
        return value, inverse(information)

    def evaluate(theta: Array) -> Point:
        (value, covariance), gradient = jax.value_and_grad(objective, has_aux=True)(theta)
        return Point(theta, value, gradient, covariance @ gradient, jnp.array(False), covariance)

    newton = quasi_newton(lambda point, vector: point.detail @ vector, size=m, depth=1)
    start = jnp.zeros(m)
    if method == "wle" and m == 1:  # gaps between difficulties give it several peaks
        grid = jnp.linspace(-6, 6, 49)[:, None]
        start = grid[jnp.argmax(jax.vmap(objective)(grid)[0])]
    point = ascend(evaluate, newton, start, 1e-12, MAX_BUDGET).point
    return point.x, point.detail


@partial(jax.jit, static_argnames=("family", "method"))
def modes(family: Family, method: str, items: Array, root: Array, data: Data) -> tuple[Array, Array]:
    """MAP, ML or WLE estimates and their standard errors, both (N, m). NaN where the answers cannot settle one."""

    def score(person: Data) -> tuple[Array, Array]:
        theta, covariance = _mode(family, method, items, root, person)
        variance = jnp.diagonal(covariance)
        bounded = jnp.abs(variance) < _UNBOUNDED
        limit = jnp.sign(theta) * jnp.inf if method == "ml" else jnp.nan
        return jnp.where(bounded, theta, limit), jnp.where(bounded, jnp.sqrt(variance), jnp.inf)

    return jax.lax.map(score, data, batch_size=64)


@partial(jax.jit, static_argnames="family")
def eap_by_importance(
    family: Family, items: Array, root: Array, data: Data, points: Array, log_density: Array
) -> tuple[Array, Array]:
    """EAP where no grid is affordable: fixed quasi-random points, placed on each person's own posterior."""
    precision = inverse(root @ root.T)

    def score(person: Data) -> tuple[Array, Array]:
        mean, covariance = _mode(family, "map", items, root, person)
        theta = mean[:, None] + jnp.linalg.cholesky(covariance) @ points
        joint = _log_likelihood(family, items, person, theta) - (theta * (precision @ theta)).sum(axis=0) / 2
        weights = jax.nn.softmax(joint - log_density)
        mean = theta @ weights
        return mean, jnp.sqrt((theta - mean[:, None]) ** 2 @ weights)

    return jax.lax.map(score, data, batch_size=4)
