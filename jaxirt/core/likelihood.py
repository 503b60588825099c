"""Log-likelihoods, with ability integrated out or known.

    log P(responses_j | z) = summed_slopes_j . z + summed_intercepts_j - sum_i answered_ji * log_normaliser_i(z)

A person's summed slopes are sufficient, so the E-step never needs a table for each option. Missing cells add nothing.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from ..families import Family
from ..numerics.blocks import sum_blocks
from ..numerics.quadrature import Rule
from .model import Data, logits, with_constant


class Expectation(NamedTuple):
    log_likelihood: Array
    observed: Array  # (I, K, m + 1) sum over the persons who chose each option of (E[z], 1)
    mass: Array  # (I, Q) expected persons at each node who answered each item; (1, Q) for complete data


def typical_width(shape: tuple[int, ...]) -> float:
    """A cautious guess at the narrowest posterior from the coefficients' shape, so that one shape has one rule."""
    n_items, n_logits, n_terms = shape
    return (1 + 0.6 * n_items * min(n_logits, 3) / (n_terms - 1)) ** -0.5


def posterior(family: Family, items: Array, data: Data, rule: Rule) -> tuple[Array, Array]:
    """Each person's weights on the nodes (N, Q), and marginal log-likelihood less the summed intercepts (N,)."""
    normalisers = family.log_normaliser(logits(items, rule.nodes))
    summed = data.chosen @ items[..., :-1].reshape(-1, len(rule.nodes))
    joint = sum((summed[:, k, None] * row for k, row in enumerate(rule.nodes)), jnp.asarray(rule.log_weights))
    joint -= normalisers.sum(axis=0) if data.answered is None else data.answered @ normalisers
    peak = joint.max(axis=1, keepdims=True)
    scaled = jnp.exp(joint - peak)
    total = scaled.sum(axis=1, keepdims=True)
    return scaled / total, (peak + jnp.log(total))[:, 0]


def expectation(family: Family, items: Array, data: Data, rule: Rule, tabulate: bool = True) -> Expectation:
    """The E-step for coefficients on uncorrelated factors."""
    n_factors, n_nodes = rule.nodes.shape
    n_knots = max(2 * n_nodes, 4 * len(items))

    def direct(block: Data) -> tuple[Array, Array, Array, Array]:
        weights, values = posterior(family, items, block, rule)
        answered = block.weight[:, None] if block.answered is None else block.answered
        moments = block.chosen.T @ (weights @ rule.nodes.T)
        return block.weight @ values, moments, block.weight @ block.chosen, answered.T @ weights

    if tabulate and n_factors == 1 and data.answered is None and len(data.weight) > 2 * n_knots:
        value, moments, counts, mass = _tabulated(family, items, data, rule, n_knots)
    else:
        value, moments, counts, mass = sum_blocks(direct, data, n_nodes)
    observed = jnp.column_stack([moments, counts]).reshape(items.shape)
    return Expectation(value + counts @ items[..., -1].ravel(), observed, mass)


def _tabulated(family: Family, items: Array, data: Data, rule: Rule, n_knots: int) -> tuple[Array, Array, Array, Array]:
    """With one factor and no missing cell, a person's term is a smooth function of one number. Interpolate it."""
    nodes, slopes = rule.nodes[0], items[..., 0]
    lowest, highest = slopes.min(axis=1, initial=0).sum(), slopes.max(axis=1, initial=0).sum()
    gap = jnp.maximum(highest - lowest, 1e-3) / (n_knots - 1 - 2 * rule.offset)
    knots = lowest + gap * (jnp.arange(n_knots) - rule.offset)

    def hermite(log_prior: Array) -> Array:
        """(knots - 1, 4): the cubic on each interval."""
        joint = knots[:, None] * nodes + log_prior
        value = jax.nn.logsumexp(joint, axis=1)
        rate = gap * (jnp.exp(joint - value[:, None]) @ nodes)
        rise, left, right = jnp.diff(value), rate[:-1], rate[1:]
        return jnp.stack([value[:-1], left, 3 * rise - 2 * left - right, left + right - 2 * rise], axis=1)

    cubics, pull_back = jax.vjp(
        hermite, rule.log_weights - family.log_normaliser(logits(items, rule.nodes)).sum(axis=0)
    )

    def terms(block: Data) -> tuple[Array, Array, Array]:
        position = (block.chosen @ slopes.ravel() - knots[0]) / gap
        index = jnp.clip(position.astype(jnp.int32), 0, n_knots - 2)
        t, cubic = position - index, cubics.at[index].get(mode="promise_in_bounds")
        means = block.weight * (cubic[:, 1] + t * (2 * cubic[:, 2] + 3 * t * cubic[:, 3])) / gap
        powers = block.weight[:, None] * jnp.stack([jnp.ones_like(t), t, t**2, t**3], axis=1)
        totals = jnp.zeros_like(cubics).at[index].add(powers, mode="promise_in_bounds")
        return totals, means @ block.chosen, block.weight @ block.chosen

    totals, moments, counts = sum_blocks(terms, data, slopes.size)
    return (totals * cubics).sum(), moments, counts, pull_back(totals)[0][None]


def fitted(family: Family, items: Array, abilities: Array, mass: Array) -> Array:
    """What the model expects `Expectation.observed` to be. Observed minus fitted is the gradient."""
    return (family.probabilities(logits(items, abilities)) * mass[:, None]) @ with_constant(abilities).T


def item_information(family: Family, items: Array, abilities: Array, mass: Array) -> Array:
    """(I, D, D), D = K (m + 1): the information about each item if `mass` persons were known to be at `abilities`."""
    design = with_constant(abilities)
    weighted = family.curvature(logits(items, abilities)) * mass[:, None, None]
    blocks = jnp.einsum("iklq,rsq->ikrls", weighted, design[:, None] * design)
    return blocks.reshape(len(items), items[0].size, -1)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def conditional(family: Family, items: Array, abilities: Array, chosen: Array, answered: Array) -> Array:
    """The log-likelihood given abilities (m, N), for `chosen` (I, K, N) and `answered` (I, N).

    Samplers spend their time here. So the value takes one logarithm for a product of several cells, and the gradient
    takes none.
    """
    linear = logits(items, abilities)
    peak, total = family.normaliser(linear)
    groups = jnp.where(answered > 0, total, 1).reshape(len(items), 8 if total.shape[1] % 8 == 0 else 1, -1)
    cells = (chosen * linear).sum(axis=1) - answered * peak
    return cells.sum(axis=0).sum(dtype=float) - jnp.log(groups.prod(axis=1)).sum(axis=0).sum(dtype=float)


def _forward(family: Family, *arguments: Array) -> tuple[Array, tuple]:
    return conditional(family, *arguments), arguments


def _backward(family: Family, arguments: tuple, cotangent: Array) -> tuple:
    items, abilities, chosen, answered = arguments
    residual = chosen - answered[:, None] * family.probabilities(logits(items, abilities))
    by_item = residual @ with_constant(abilities).T
    by_person = jnp.einsum("ikr,ikn->rn", items[..., :-1], residual)
    cotangent = cotangent.astype(items.dtype)
    return cotangent * by_item, cotangent * by_person, None, None


conditional.defvjp(_forward, _backward)


def by_item(data: Data, shape: tuple[int, ...], dtype: DTypeLike = float) -> tuple[Array, Array]:
    """`chosen` and `answered` as `conditional` takes them, for coefficients of this shape."""
    return data.chosen.T.reshape(*shape[:2], -1).astype(dtype), data.answered_or_weight(shape[0]).T.astype(dtype)
