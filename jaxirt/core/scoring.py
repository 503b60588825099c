"""Ability estimates by maximisation, for fixed item parameters. The prior is `Data.prior`, or N(0, root @ root.T).

    map  the posterior mode
    ml   the maximum of the likelihood, infinite for an extreme pattern
    wle  the weighted likelihood estimate (Warm 1989): in a logistic family, the maximum of likelihood * sqrt(det
         information)

A person's score depends on no one else's responses. `integration` has the posterior means.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from ..families import Family, Logistic
from ..numerics.ascent import Point, ascend, blank_memory, quasi_newton
from ..numerics.compiling import compiled
from ..numerics.devices import roominess
from ..numerics.linalg import inverse
from .model import Data, logits
from .tiles import Tiled, by_person, items_of

_RIDGE = 1e-13
_NEWTON_STEPS = 10
_UNBOUNDED = 1e8  # a variance that only a likelihood still rising at the end of the search can give


def information_at(family: Family, items: Array, abilities: Array, answered: Array) -> Array:
    """(m, m, points): the test information at abilities (m, points) in the items `answered` (I,)."""
    slopes = items[..., :-1]
    outer = jnp.einsum("ikr,ils->rsikl", slopes, slopes)
    return jnp.tensordot(outer, family.curvature(logits(items, abilities)) * answered[:, None, None, None], 3)


def cells_of(person: Data, items: Array) -> tuple[Array, Array]:
    """One person's `chosen` (I, C - 1, 1) and `answered` (I, 1)."""
    answered = jnp.full(len(items), person.weight) if person.answered is None else person.answered
    return person.chosen.reshape(len(items), -1, 1).astype(items.dtype), answered[:, None].astype(items.dtype)


def prior_of(person: Data, root: Array) -> tuple[Array, Array]:
    """One person's mean and root."""
    return person.prior or (jnp.zeros(len(root)), root)


def mode(family: Family, method: str, items: Array, root: Array, person: Data) -> tuple[Array, Array]:
    """One person's maximum, and the inverse information there."""
    cells, m = cells_of(person, items), len(root)
    answered, (mean, root) = cells[1][:, 0], prior_of(person, root)
    # A factor that no answered item measures stays at its prior.
    unmeasured = answered @ jnp.abs(items[..., :-1]).sum(axis=1) == 0
    precision = inverse(root @ root.T) if method == "map" else jnp.diag(unmeasured * 1.0)

    def fitted(theta: Array) -> tuple[Array, Array]:
        information = information_at(family, items, theta[:, None], answered)[..., 0] + precision + _RIDGE * jnp.eye(m)
        value = family.log_likelihood(logits(items, theta[:, None]), *cells).sum()
        return value - (theta - mean) @ precision @ (theta - mean) / 2, information

    def objective(theta: Array) -> tuple[Array, Array]:
        value, information = fitted(theta)
        if method == "wle":
            value += jnp.log(information[0, 0] if m == 1 else jnp.linalg.det(information)) / 2
        return value, inverse(information)

    def warm_equation(theta: Array) -> Array:
        """The score plus sum_c score_c * trace(Hessian of P_c / information) / 2 (Firth 1993)."""

        def curves(theta: Array) -> Array:
            return family.log_probabilities(logits(items, theta[:, None]))[..., 0]

        score, information = jax.grad(fitted, has_aux=True)(theta)
        bends = (jax.jacfwd(jax.jacfwd(lambda at: jnp.exp(curves(at))))(theta) * inverse(information)).sum(axis=(2, 3))
        return score + jnp.einsum("i,ic,icr->r", answered, bends, jax.jacfwd(curves)(theta)) / 2

    def towards_warm(_: int, theta: Array) -> Array:
        step = jnp.linalg.solve(jax.jacfwd(warm_equation)(theta), warm_equation(theta))
        return theta - step / jnp.maximum(1, 2 * jnp.abs(step).max())

    def evaluate(theta: Array) -> Point:
        (value, covariance), gradient = jax.value_and_grad(objective, has_aux=True)(theta)
        return Point(theta, value, gradient, covariance @ gradient, jnp.array(False), covariance)

    newton = quasi_newton(lambda point, vector: point.detail @ vector)
    start = mean if method == "map" else jnp.zeros(m)
    if m == 1 and (method == "wle" or not family.concave):  # guessing, or gaps between difficulties, give several peaks
        grid = jnp.linspace(-6, 6, 49)[:, None]
        start = grid[jnp.argmax(jax.vmap(objective)(grid)[0])]
    point = ascend(evaluate, newton, start, blank_memory(m, depth=1), 1e-12, budget=200)[0].point
    if method == "wle" and not isinstance(family, Logistic):  # Warm's equation has no objective, but its root is near
        near = point.x
        if m == 1 and not family.concave:  # or it has several, so take the one where its integral is highest
            grid = near + jnp.linspace(-4, 4, 33)[:, None]
            near = grid[jnp.argmax(jax.lax.map(warm_equation, grid).cumsum())] + 1 / 8
        theta = jax.lax.fori_loop(0, _NEWTON_STEPS, towards_warm, near)
        return theta, objective(theta)[1]
    return point.x, point.detail


@compiled(static=2)
def modes(family: Family, method: str, items: Array, root: Array, data: Data | Tiled) -> tuple[Array, Array]:
    """MAP, ML or WLE estimates and their standard errors, both (N, m). NaN where the answers cannot settle one."""

    def score(items: Array, person: Data) -> tuple[Array, Array]:
        theta, covariance = mode(family, method, items, root, person)
        variance = jnp.diagonal(covariance)
        bounded = jnp.abs(variance) < _UNBOUNDED
        limit = jnp.sign(theta) * jnp.inf if method == "ml" else jnp.nan
        return jnp.where(bounded, theta, limit), jnp.where(bounded, jnp.sqrt(variance), jnp.inf)

    return by_person(
        lambda columns, _, own: jax.lax.map(partial(score, items_of(items, columns)), own, batch_size=64 * roominess()),
        data,
        1,
    )
