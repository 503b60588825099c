"""The observed information of the marginal likelihood, exactly, by the identity of Louis (1982).

    information = complete-data information - sum_j Cov(score_j | responses_j)

In a logistic family, person j's score at node q is chosen_j * (z_q, 1) - answered_j * F_q, where F_q =
probabilities_q * (z_q, 1). In any other it is a sum of indicators times each option's score. Either way the covariance
expands into a few matrix products, so no array has a person, a node and an item axis at once.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array

from ..families import Family, Logistic
from ..families.base import every_option
from ..numerics.blocks import map_blocks, sum_blocks
from ..numerics.quadrature import Rule
from . import tiles
from .likelihood import by_item, item_information, posterior
from .model import Data, logits, with_constant
from .tiles import Tiled

_AT_ONCE = 4  # nodes in one matrix product
_NEGLIGIBLE = 1e-11  # a posterior weight
_FAINT = 1e-8  # the variance in a shape of the weights, relative to that in the first


def observed_information(family: Family, items: Array, data: Data | Tiled, rule: Rule) -> Array:
    """Minus the Hessian of the log-likelihood in the flattened coefficients, on the axes of the grid."""
    route = _from_summed_slopes if isinstance(family, Logistic) else _from_scores
    return over_tiles(partial(route, family, rule=rule), items, data, n_nodes=len(rule.log_weights))


def over_tiles(
    route: Callable[[Array, Any], Array], items: Array, data: Data | Tiled, n_more: int = 0, n_nodes: int | None = None
) -> Array:
    """Add up `route(items, dense data)`, a square matrix in the flattened coefficients and `n_more` parameters."""
    if not isinstance(data, Tiled):
        return route(items, data)
    size = items.size + n_more

    def add(columns: Array, tile: Data, total: Array) -> Array:
        places = (columns[:, None] * items[0].size + jnp.arange(items[0].size)).ravel()
        places = jnp.append(jnp.where(places < items.size, places, size), jnp.arange(items.size, size))
        return total.at[places[:, None], places].add(route(tiles.items_of(items, columns), tile), mode="drop")

    return tiles.summed(add, data, jnp.zeros((size, size)), n_nodes)


def _option_scores(family: Family, items: Array, nodes: Array) -> Array:
    """(I, C, D, Q)."""
    scores = family.scores(logits(items, nodes))[:, :, :, None] * with_constant(nodes)
    return scores.reshape(*scores.shape[:2], items[0].size, -1)


def weighted_scores(family: Family, items: Array, block: Data, nodes: Array, weights: Array) -> Array:
    """(I * D, B): each person's scores at the nodes, summed with `weights` (B, Q)."""
    picks = every_option(*by_item(block, items.shape))
    return (picks[:, :, None] * (_option_scores(family, items, nodes) @ weights.T)).sum(axis=1).reshape(items.size, -1)


def _from_scores(family: Family, items: Array, data: Data, rule: Rule) -> Array:
    nodes = jnp.asarray(rule.nodes)
    scores = _option_scores(family, items, nodes)

    def block_terms(block: Data) -> tuple[Array, Array]:
        own = posterior(family, items, block, rule)[0]
        weights, means = own * block.weight[:, None], weighted_scores(family, items, block, nodes, own)
        picks = every_option(*by_item(block, items.shape))
        products = _pairwise(scores.reshape(-1, nodes.shape[1]), weights, picks.reshape(-1, len(weights)).T)
        products = products.reshape(*scores.shape[:3] * 2).sum(axis=(1, 4)).reshape(items.size, -1)
        return products - (means * block.weight) @ means.T, picks @ weights

    data = _by_ability(family, items, data, rule)
    covariance, counts = sum_blocks(block_terms, data, nodes.shape[1], cells=2**17 * len(nodes) ** 3)

    def complete(probe: Array) -> Array:
        """Items do not interact, so one product gives a column of every item's block."""
        direction = probe.reshape(items.shape[1:]) + 0 * items
        change = jax.jvp(lambda at: _option_scores(family, at, nodes), (items,), (direction,))[1]
        return -(counts[:, :, None] * change).sum(axis=(1, 3))

    return block_diagonal(jax.vmap(complete, out_axes=2)(jnp.eye(items[0].size))) - covariance


def _from_summed_slopes(family: Family, items: Array, data: Data, rule: Rule) -> Array:
    _, n_logits, n_terms = items.shape
    nodes = jnp.asarray(rule.nodes)
    curves = (family.probabilities(logits(items, nodes))[:, :, None] * with_constant(nodes)).reshape(items.size, -1)

    def block_terms(block: Data) -> tuple[Array, Array]:
        alone = posterior(family, items, block, rule)[0]
        weights = alone * block.weight[:, None]
        centred = nodes[:, None] - (alone @ nodes.T).T[:, :, None]  # (m, B, Q)
        tilted = centred * weights
        seen = 1.0 if block.answered is None else jnp.repeat(block.answered, n_logits * n_terms, axis=1)
        mean_curves = seen * (alone @ curves.T) * jnp.sqrt(block.weight)[:, None]
        # Half of the terms that involve `chosen`; the transpose is the other half. Intercepts' columns do not vary.
        half = []
        for row in tilted:
            spread = with_constant((row * centred).sum(axis=2)).at[-1].set(0).T
            own = (block.chosen[:, :, None] * spread[:, None]).reshape(len(row), -1)
            half.append(block.chosen.T @ (own / 2 - seen * (row @ curves.T)))
        cross = jnp.stack([*half, jnp.zeros_like(half[0])], axis=1).reshape(items.size, -1)
        covariance = cross + cross.T - mean_curves.T @ mean_curves
        if block.answered is None:
            return covariance, weights.sum(axis=0, keepdims=True)
        return covariance + _pairwise(curves, weights, block.answered), block.answered.T @ weights

    if data.answered is None and n_terms == 2 and nodes.shape[1] <= 2 * items.size:
        covariance, mass = _over_nodes(family, items, data, rule, curves)
        return block_diagonal(item_information(family, items, nodes, mass)) - covariance
    if data.answered is not None:
        data = _by_ability(family, items, data, rule)
    covariance, mass = sum_blocks(block_terms, data, nodes.shape[1], cells=2**17 * len(nodes) ** 3)
    if data.answered is None:
        covariance += (curves * mass) @ curves.T
    return block_diagonal(item_information(family, items, nodes, mass)) - covariance


def _over_nodes(family: Family, items: Array, data: Data, rule: Rule, curves: Array) -> tuple[Array, Array]:
    """The same with one factor and no missing cell, summing over persons before multiplying by the curves."""
    nodes = rule.nodes[0]

    def block_terms(block: Data) -> tuple[Array, Array, Array, Array]:
        weights = posterior(family, items, block, rule)[0]
        weighted, centred = weights * block.weight[:, None], nodes - (weights @ nodes)[:, None]
        tilted, chosen = centred * weighted, block.chosen.astype(float)
        return (
            chosen.T @ (chosen * (tilted @ nodes)[:, None]),
            chosen.T @ tilted,
            weighted.T @ weights,
            block.weight @ weights,
        )

    own, tilted, between, mass = sum_blocks(block_terms, data, len(nodes))
    cross = (
        jnp.zeros((items.size, items.size)).at[::2].set(-tilted @ curves.T).at[::2, ::2].add(own / 2)
    )  # slopes' rows
    return cross + cross.T + curves @ (jnp.diag(mass) - between) @ curves.T, mass[None]


def _pairwise(curves: Array, weights: Array, answered: Array) -> Array:
    """sum_j E[(answered_j * F)(answered_j * F)'], over the nodes on which these persons have any weight."""
    if len(weights) >= 32 * weights.shape[1]:
        return _pairwise_by_rank(curves, weights, answered)
    n_items = answered.shape[1]
    active = weights.max(axis=0) > _NEGLIGIBLE
    order = jnp.nonzero(active, size=len(active) + _AT_ONCE)[0]
    weights, answered = weights.T, answered.astype(float)

    def add_nodes(turn: Array, total: Array) -> Array:
        index = turn * _AT_ONCE + jnp.arange(_AT_ONCE)
        chosen = weights[order[index]] * (index < active.sum())[:, None]
        both = ((answered.T * chosen[:, None]).reshape(-1, len(answered)) @ answered).reshape(-1, n_items, n_items)
        for node, pairs in zip(order[index], both, strict=True):
            curve = curves[:, node].reshape(n_items, -1)
            total += curve.T[:, None, :, None] * curve.T[:, None] * pairs
        return total

    size = len(curves) // n_items  # the item axes go last, where they make long inner loops
    total = jax.lax.fori_loop(0, -(-active.sum() // _AT_ONCE), add_nodes, jnp.zeros((size, size, n_items, n_items)))
    return total.transpose(2, 0, 3, 1).reshape(len(curves), -1)


def _pairwise_by_rank(curves: Array, weights: Array, answered: Array) -> Array:
    """The same for many persons of like ability, whose weights are all mixtures of a few shapes."""
    n_items, answered = answered.shape[1], answered.astype(float)
    sizes, shapes = jnp.linalg.eigh(weights.T @ weights)

    def add_shape(index: Array, total: Array) -> Array:
        pairs = (answered.T * (weights @ shapes[:, index])) @ answered
        return total + (curves * shapes[:, index] @ curves.T).reshape(total.shape) * pairs[:, None, :, None]

    zero = jnp.zeros((n_items, len(curves) // n_items) * 2)
    return jax.lax.fori_loop((sizes <= _FAINT * sizes[-1]).sum(), len(sizes), add_shape, zero).reshape(len(curves), -1)


def _by_ability(family: Family, items: Array, data: Data, rule: Rule) -> Data:
    """Sort persons by their first factor, so that a block of them has weight on few nodes."""
    means = map_blocks(lambda block: posterior(family, items, block, rule)[0] @ rule.nodes[0], data, len(rule.nodes[0]))
    order = jnp.argsort(means)
    return jax.tree.map(lambda array: array[order], data)


def block_diagonal(blocks: Array) -> Array:
    """One matrix from blocks (I, D, D)."""
    size = blocks.shape[0] * blocks.shape[1]
    return (blocks[:, :, None] * jnp.eye(len(blocks))[:, None, :, None]).reshape(size, size)
