"""The marginal likelihood of a bifactor model, by its reduction to two dimensions (Gibbons and Hedeker 1992).

Every item measures the general factor g and at most one specific factor h. Given g the groups of items are independent:

    P(responses_j) = sum_g weight_g * prod_group sum_h weight_h * prod_{i in group} P(y_ij | g, h)

Shapes: S groups of W items, G nodes for g and H for h, Q = H G. An item's local coefficients are its two slopes and its
intercept.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..families.base import every_option
from ..numerics.blocks import sum_blocks
from ..numerics.quadrature import Rule
from .information import block_diagonal
from .likelihood import Terms, by_item, centred_moments, item_information
from .model import Data, Model, logits, with_constant


class Groups(NamedTuple):
    members: np.ndarray  # (S, W) items, or -1
    columns: np.ndarray  # (S, 3, m + 1) which of an item's coefficients each local one is


class Bifactor(NamedTuple):
    groups: Groups
    general: Rule
    specific: Rule

    @property
    def nodes(self) -> Array:
        """(2, Q)."""
        return jnp.stack(jnp.meshgrid(self.general.nodes[0], self.specific.nodes[0])).reshape(2, -1)


def groups_of(loads: np.ndarray) -> Groups:
    """From which factors each item measures (I, m). Items with no specific factor fill groups of their own."""
    general, m = int(loads.sum(axis=0).argmax()), loads.shape[1]
    sets = [(k, np.flatnonzero(loads[:, k])) for k in range(m) if k != general]
    width, rest = max(1, *(len(own) for _, own in sets)), np.flatnonzero(loads.sum(axis=1) < 2)
    sets += [(m + 1, rest[start : start + width]) for start in range(0, len(rest), width)]
    members = np.array([np.pad(own, (0, width - len(own)), constant_values=-1) for _, own in sets])
    return Groups(members, np.eye(m + 2, m + 1)[[[general, k, m] for k, _ in sets]])


def _local(model: Model, x: Array, groups: Groups) -> Array:
    """(S, W, K, 3)."""
    return jnp.einsum("swkr,slr->swkl", model.unpack(x)[0][groups.members], groups.columns)


def _curves(model: Model, local: Array, rule: Bifactor) -> Array:
    """(S, W, C, Q) log probabilities."""
    return jax.vmap(lambda own: model.family.log_probabilities(logits(own, rule.nodes)))(local)


def _by_item(model: Model, groups: Groups, values: Array) -> Array:
    """(I, ...) from (S, W, ...), where empty places hold zeros."""
    return jnp.zeros((len(model.free), *values.shape[2:])).at[groups.members].add(values)


class _Posterior(NamedTuple):
    picks: Array  # (S, W, C, B) the responses
    given_general: Array  # (S, B, H, G) weights on each specific factor
    general: Array  # (B, G) weights, summing to each person's own
    log_likelihood: Array

    @property
    def joint(self) -> Array:
        """(S, B, Q)."""
        return (self.given_general * self.general[:, None]).reshape(*self.given_general.shape[:2], -1)

    @property
    def counts(self) -> Array:
        """(S, W, C, Q) expected persons."""
        return jnp.einsum("swcb,sbq->swcq", self.picks, self.joint)


def _posterior(model: Model, curves: Array, block: Data, rule: Bifactor) -> _Posterior:
    members, (_, general, specific) = rule.groups.members, rule
    picks = every_option(*by_item(block, model.free.shape))[members] * (members >= 0)[:, :, None, None]
    joint = jnp.einsum("swcb,swcq->sbq", picks, curves).reshape(len(members), -1, *map(len, (specific[1], general[1])))
    joint += specific.log_weights[:, None]
    peak = joint.max(axis=2)
    scaled = jnp.exp(joint - peak[:, :, None])
    total = scaled.sum(axis=2)
    outer = (peak + jnp.log(total)).sum(axis=0) + general.log_weights
    masses = jax.nn.logsumexp(outer, axis=1)
    weights = jnp.exp(outer - masses[:, None]) * block.weight[:, None]
    return _Posterior(picks, scaled / total[:, :, None], weights, block.weight @ masses)


def terms(model: Model, x: Array, data: Data, rule: Bifactor) -> Terms:
    groups, n_logits = rule.groups, model.free.shape[1]
    curves, pull_back = jax.vjp(lambda x: _curves(model, _local(model, x, groups), rule), x)

    def block_terms(block: Data) -> tuple[Array, Array]:
        posterior = _posterior(model, curves, block, rule)
        return posterior.log_likelihood, posterior.counts

    value, counts = sum_blocks(block_terms, data, curves[:, 0, 0].size)
    local = jax.vmap(lambda own, mass: item_information(model.family, own, rule.nodes, mass))(
        _local(model, x, groups), counts.sum(axis=2)
    )
    local = local.reshape(*local.shape[:2], n_logits, 3, n_logits, 3)
    information = _by_item(model, groups, jnp.einsum("swkalb,sar,sbt->swkrlt", local, groups.columns, groups.columns))
    sums = _by_item(model, groups, counts @ with_constant(rule.nodes).T @ groups.columns[:, None])
    information = information.reshape(len(information), model.free[0].size, -1)
    return Terms(value, pull_back(counts)[0], information, centred_moments(sums[:, 1:], sums.sum(axis=1)))


def observed_information(model: Model, x: Array, data: Data, rule: Bifactor) -> Array:
    """Louis's identity, in the tied coefficients.

    The scores' covariance is that of their means given g, plus each group's own given g.
    """
    groups, design = rule.groups, with_constant(rule.nodes)
    local, places = _local(model, x, groups), _places(model, groups)
    curves, n_general = _curves(model, local, rule), len(rule.general.log_weights)

    def block_terms(block: Data) -> tuple[Array, Array, Array]:
        posterior = _posterior(model, curves, block, rule)
        root = jnp.sqrt(posterior.general)

        def one_group(own: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            items, picks, given = own
            residuals = jnp.einsum("wcb,wckq->wkbq", picks, model.family.scores(logits(items, rule.nodes)))
            scores = (residuals[:, :, None] * design[:, None]).reshape(-1, *given.shape)
            means = (scores * given).sum(axis=2)
            deviations = ((scores - means[:, :, None]) * jnp.sqrt(given) * root[:, None]).reshape(len(scores), -1)
            return means, deviations @ deviations.T

        means, within = jax.lax.map(one_group, (local, posterior.picks, posterior.given_general))
        means = means.reshape(places.size, -1, n_general)
        deviations = ((means - (means * posterior.general).sum(axis=2, keepdims=True)) * root).reshape(places.size, -1)
        return deviations @ deviations.T, within, posterior.counts

    between, within, counts = sum_blocks(block_terms, data, curves[:, 0, 0].size)

    def complete(item: Array, own: Array) -> Array:
        return -(own * model.family.log_probabilities(logits(item.reshape(1, -1, 3), rule.nodes))[0]).sum()

    blocks = jax.vmap(jax.hessian(complete))(local.reshape(-1, local[0, 0].size), counts.reshape(-1, *counts.shape[2:]))
    information = block_diagonal(blocks) - block_diagonal(within) - between
    return jnp.zeros((len(x), len(x))).at[places[:, None], places].add(information, mode="drop")


def _places(model: Model, groups: Groups) -> Array:
    """The position in `x` of each local coefficient, or one past its end."""
    positions = 1.0 + jnp.arange(model.free.size).reshape(model.free.shape)
    places = jnp.einsum("swkr,slr->swkl", positions[groups.members], groups.columns).astype(int).ravel() - 1
    return jnp.where(places < 0, model.free.size, places)
