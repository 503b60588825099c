"""Each person's posterior, under each of several banks of item parameters: its moments, its mass, and draws from it.

A calibration has one bank. A posterior has one for each draw, and their mixture carries the items' uncertainty.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..families import Family
from ..numerics.blocks import map_blocks
from ..numerics.compiling import compiled
from ..numerics.linalg import inverse
from ..numerics.quadrature import MAX_DIMENSIONS, Cloud, Rule, heavy_tailed_points, rules
from .likelihood import posterior, typical_width
from .model import Data, logits
from .scoring import cells_of, information_at, mode, prior_of
from .tiles import Tiled, by_person, items_of

_PROPOSALS = 64
_FREEDOM = 4  # of the Student t that proposes plausible values


class Banks(NamedTuple):
    items: np.ndarray  # (D, I, K, m + 1) on abilities with mean 0 and variance 1
    roots: np.ndarray  # (D, m, m) of their correlations


def rule_for(family: Family, banks: Banks, n_answers: int | None = None) -> Rule | Cloud:
    """A grid fine enough for the best-measured person possible, so that no result depends on who else is present.

    Where that is too costly, points to place on each person's own posterior. Many banks make do with fewer. With
    sparse responses, the best-measured person gives at most `n_answers`.
    """
    items, root = banks.items.mean(axis=0), banks.roots.mean(axis=0)
    m, (most_nodes, n_points) = len(root), (20_000, 4096) if len(banks.items) == 1 else (5000, 256)
    if m <= MAX_DIMENSIONS and (coarse := rules(m, 1.0)):
        steepest = family.unit * np.abs(items[..., :-1]).max(initial=1)
        width = min(float(_narrowest(family, items, root, coarse[0])), typical_width(items.shape), 2 / steepest)
        if n_answers is not None:  # no response carries more information than the square of its slopes' range, over 4
            width = max(width, min((1 + n_answers * m * steepest**2) ** -0.5, 2 / steepest))
        fine = rules(m, width, level=int(m == 1))
        if fine and len(fine[0].log_weights) <= (most_nodes if m > 1 else np.inf):
            return fine[0]
    return heavy_tailed_points(m, n_points)


def adaptive_rule(n_factors: int) -> Cloud:
    """Points to place on each person's own posterior, for persons whose priors differ."""
    if (twins := rules(n_factors, 1.0, level=int(n_factors == 1)) if n_factors <= MAX_DIMENSIONS else None) is None:
        return heavy_tailed_points(n_factors, 4096)
    return Cloud(twins[0].nodes, twins[0].log_weights + (twins[0].nodes ** 2).sum(axis=0) / 2)


@compiled(static=1)
def _narrowest(family: Family, items: Array, root: Array, rule: Rule) -> Array:
    """The smallest standard deviation, in any direction, of anyone's posterior on uncorrelated factors."""
    information = information_at(family, items, root @ rule.nodes, jnp.ones(len(items)))
    return (1 + jnp.einsum("rk,rsq,sk->kq", root, information, root).max()) ** -0.5


def _placed(family: Family, items: Array, root: Array, person: Data, points: Array) -> tuple[Array, Array]:
    """Standard points (m, S) moved onto one person's posterior, and the log joint density of each, with Jacobian."""
    centre, covariance = mode(family, "map", items, root, person)
    spread = jnp.linalg.cholesky(covariance)
    theta, single = centre[:, None] + spread @ points, items.astype("float32")
    likelihood = family.log_likelihood(logits(single, theta.astype(single.dtype)), *cells_of(person, single)).sum(0)
    mean, root = prior_of(person, root)
    quadratic = ((theta - mean[:, None]) * (inverse(root @ root.T) @ (theta - mean[:, None]))).sum(axis=0)
    return theta, likelihood - quadratic / 2 + jnp.log(jnp.diag(spread) / jnp.diag(root)).sum()


def _integrals(family: Family, items: Array, root: Array, data: Data, rule: Rule | Cloud) -> tuple[Array, Array]:
    """The mean of ability and of its square (N, 2, m), and the marginal log-likelihood (N,)."""
    if isinstance(rule, Rule):
        weights, mass = posterior(family, items.at[..., :-1].set(items[..., :-1] @ root), data, rule)
        nodes = root @ rule.nodes
        return (weights @ jnp.concatenate([nodes, nodes**2]).T).reshape(len(mass), 2, -1), mass

    def one(person: Data) -> tuple[Array, Array]:
        theta, joint = _placed(family, items, root, person, jnp.asarray(rule.points))
        joint += rule.log_weights
        return jnp.stack([theta, theta**2]) @ jax.nn.softmax(joint), jax.nn.logsumexp(joint)

    return jax.vmap(one)(data)


def _over_banks(family: Family, banks: Banks, data: Data, rule: Rule | Cloud) -> tuple[Array, Array]:
    """The moments averaged over the banks, and the log-likelihood under each (N, D)."""

    def block_terms(block: Data) -> tuple[Array, Array]:
        def add(total: Array, bank: Banks) -> tuple[Array, Array]:
            moments, mass = _integrals(family, jnp.asarray(bank.items), jnp.asarray(bank.roots), block, rule)
            return total + moments, mass

        total, masses = jax.lax.scan(add, jnp.zeros((len(block.weight), 2, banks.roots.shape[1])), banks)
        return total / len(masses), masses.T

    return map_blocks(
        block_terms, data, len(rule.log_weights) * (1 if isinstance(rule, Rule) else banks.items.shape[1])
    )


@compiled(static=1)
def eap(family: Family, banks: Banks, data: Data | Tiled, rule: Rule | Cloud) -> tuple[Array, Array]:
    """Posterior means and standard deviations, both (N, m)."""
    moments = by_person(
        lambda columns, _, own: _over_banks(family, banks._replace(items=items_of(banks.items, columns)), own, rule)[0],
        data,
        len(rule.log_weights) if isinstance(rule, Rule) else None,
    )
    return moments[:, 0], jnp.sqrt(moments[:, 1] - moments[:, 0] ** 2)


@compiled(static=1)
def marginal_log_likelihoods(family: Family, banks: Banks, data: Data, rule: Rule | Cloud) -> Array:
    """(N, D), with ability integrated out."""
    return _over_banks(family, banks, data, rule)[1]


@compiled(static=1)
def plausible_values(family: Family, key: Array, items: Array, root: Array, data: Data | Tiled) -> Array:
    """(N, m): a draw from each person's posterior, as the end of a short independence Metropolis chain.

    A person who is in no tile gets 0.
    """
    m = len(root)

    def draw(items: Array, person: Data, key: Array) -> Array:
        keys = jax.random.split(key, 3)
        chi_square = (jax.random.normal(keys[0], (_FREEDOM, _PROPOSALS)) ** 2).mean(axis=0)
        points = jax.random.normal(keys[1], (m, _PROPOSALS)) / jnp.sqrt(chi_square)
        theta, joint = _placed(family, items, root, person, points)
        weights = joint + (_FREEDOM + m) / 2 * jnp.log1p((points**2).sum(axis=0) / _FREEDOM)
        bars = weights + jax.random.exponential(keys[2], weights.shape)
        last = jax.lax.fori_loop(1, _PROPOSALS, lambda new, old: jnp.where(bars[new] > weights[old], new, old), 0)
        return theta[:, last]

    def draws(columns: Any, persons: Any, own: Data) -> Array:
        rows = own, keys[persons]
        return map_blocks(
            lambda block: jax.vmap(partial(draw, items_of(items, columns)))(*block),
            rows,
            _PROPOSALS * own.chosen.shape[1],
        )

    keys = jax.random.split(key, len(data.weight))
    return by_person(draws, data)
