"""The marginal likelihood of a bifactor model, by its reduction to two dimensions (Gibbons and Hedeker 1992).

Every item measures the general factor g and at most one specific factor h. Given g the groups of items are independent:

    P(responses_j) = sum_g weight_g * prod_group sum_h weight_h * prod_{i in group} P(y_ij | g, h)

Shapes: S groups of W items, G nodes for g and H for h, Q = H G. An item's local coefficients are its two slopes and its
intercept.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..families import Family
from ..families.base import every_option
from ..numerics.blocks import sum_blocks
from ..numerics.quadrature import Rule
from .information import block_diagonal, over_tiles
from .likelihood import Terms, by_item, centred_moments, item_information
from .model import Data, Model, logits, with_constant
from .tiles import Tiled, added, beside


class Groups(NamedTuple):
    members: np.ndarray  # (S, W) items, or -1
    columns: np.ndarray  # (S, 3, m + 1) which of an item's coefficients each local one is


class Bifactor(NamedTuple):
    groups: Groups
    general: Rule
    specific: Rule
    of_tiles: tuple[Groups, ...] = ()  # for `Tiled` data, from `groups_in`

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


def groups_in(columns: np.ndarray, groups: Groups) -> Groups:
    """For each tile (T, W), the groups that it has and their members' positions in it."""
    n_groups, positions = len(groups.members), np.arange(columns.shape[1])
    labels = np.full(groups.members.max() + 2, n_groups)  # the last is for spare places
    labels[groups.members[groups.members >= 0]] = np.nonzero(groups.members >= 0)[0]
    order = np.argsort(labels[columns], axis=1, kind="stable")
    labels = np.take_along_axis(labels[columns], order, axis=1)
    opens, real = np.diff(labels, axis=1, prepend=-1) > 0, labels < n_groups
    tile, slot = np.nonzero(real)[0], opens.cumsum(axis=1)[real] - 1
    rank = (positions - np.maximum.accumulate(opens * positions, axis=1))[real]
    members = np.full((len(columns), slot.max() + 1, rank.max() + 1), -1)
    which = np.zeros(members.shape[:2], int)
    members[tile, slot, rank], which[tile, slot] = order[real], labels[real]
    return Groups(members, groups.columns[which])


def _grouped(data: Data | Tiled, rule: Bifactor) -> Any:
    """The data, or each tile's, as a pair with its groups."""
    return beside(data, rule.of_tiles) if isinstance(data, Tiled) else (data, rule.groups)


def _local(items: Array, groups: Groups) -> Array:
    """(S, W, K, 3)."""
    return jnp.einsum("swkr,slr->swkl", items[groups.members], groups.columns)


def _curves(family: Family, local: Array, rule: Bifactor) -> Array:
    """(S, W, C, Q) log probabilities."""
    return jax.vmap(lambda own: family.log_probabilities(logits(own, rule.nodes)))(local)


def _by_item(items: Array, groups: Groups, values: Array) -> Array:
    """(I, ...) from (S, W, ...), where empty places hold zeros."""
    return jnp.zeros((len(items), *values.shape[2:])).at[groups.members].add(values)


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


def _posterior(items: Array, curves: Array, block: Data, groups: Groups, rule: Bifactor) -> _Posterior:
    members, general, specific = groups.members, rule.general, rule.specific
    picks = every_option(*by_item(block, items.shape))[members] * (members >= 0)[:, :, None, None]
    joint = jnp.einsum("swcb,swcq->sbq", picks, curves).reshape(len(members), -1, *map(len, (specific[1], general[1])))
    joint += specific.log_weights[:, None]
    peak = joint.max(axis=2)
    scaled = jnp.exp(joint - peak[:, :, None])
    total = scaled.sum(axis=2)
    outer = (peak + jnp.log(total)).sum(axis=0) + general.log_weights
    masses = jax.nn.logsumexp(outer, axis=1)
    weights = jnp.exp(outer - masses[:, None]) * block.weight[:, None]
    return _Posterior(picks, scaled / total[:, :, None], weights, block.weight @ masses)


def terms(model: Model, x: Array, data: Data | Tiled, rule: Bifactor) -> Terms:
    route = partial(_sums, model.family, rule)
    (gradient, information, sums), value = added(route, model.unpack(x)[0], _grouped(data, rule))
    return Terms(value, model.folded(gradient).ravel(), information, centred_moments(sums[:, 1:], sums.sum(axis=1)))


def _sums(family: Family, rule: Bifactor, items: Array, grouped: tuple[Data, Groups]) -> tuple[tuple, Array]:
    """Each item's gradient, information and sums of ability by option; and the log-likelihood."""
    (data, groups), n_logits = grouped, items.shape[1]
    curves, pull_back = jax.vjp(lambda at: _curves(family, _local(at, groups), rule), items)

    def block_terms(block: Data) -> tuple[Array, Array]:
        posterior = _posterior(items, curves, block, groups, rule)
        return posterior.log_likelihood, posterior.counts

    value, counts = sum_blocks(block_terms, data, curves[:, 0, 0].size)
    local = jax.vmap(lambda own, mass: item_information(family, own, rule.nodes, mass))(
        _local(items, groups), counts.sum(axis=2)
    )
    local = local.reshape(*local.shape[:2], n_logits, 3, n_logits, 3)
    information = _by_item(items, groups, jnp.einsum("swkalb,sar,sbt->swkrlt", local, groups.columns, groups.columns))
    sums = _by_item(items, groups, counts @ with_constant(rule.nodes).T @ groups.columns[:, None])
    return (pull_back(counts)[0], information.reshape(len(items), items[0].size, -1), sums), value


def observed_information(model: Model, x: Array, data: Data | Tiled, rule: Bifactor) -> Array:
    """In the tied coefficients."""
    return over_tiles(partial(_information, model.family, rule), model.unpack(x)[0], _grouped(data, rule))


def _information(family: Family, rule: Bifactor, items: Array, grouped: tuple[Data, Groups]) -> Array:
    """Louis's identity. The scores' covariance is that of their means given g, plus each group's own given g."""
    (data, groups), design = grouped, with_constant(rule.nodes)
    local, places = _local(items, groups), _places(items, groups)
    curves, n_general = _curves(family, local, rule), len(rule.general.log_weights)

    def block_terms(block: Data) -> tuple[Array, Array, Array]:
        posterior = _posterior(items, curves, block, groups, rule)
        root = jnp.sqrt(posterior.general)

        def one_group(own: tuple[Array, Array, Array]) -> tuple[Array, Array]:
            items, picks, given = own
            residuals = jnp.einsum("wcb,wckq->wkbq", picks, family.scores(logits(items, rule.nodes)))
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
        return -(own * family.log_probabilities(logits(item.reshape(1, -1, 3), rule.nodes))[0]).sum()

    blocks = jax.vmap(jax.hessian(complete))(local.reshape(-1, local[0, 0].size), counts.reshape(-1, *counts.shape[2:]))
    information = block_diagonal(blocks) - block_diagonal(within) - between
    return jnp.zeros((items.size, items.size)).at[places[:, None], places].add(information, mode="drop")


def _places(items: Array, groups: Groups) -> Array:
    """The position among the `items` of each local coefficient, or one past their end."""
    positions = 1.0 + jnp.arange(items.size).reshape(items.shape)
    places = jnp.einsum("swkr,slr->swkl", positions[groups.members], groups.columns).astype(int).ravel() - 1
    return jnp.where(places < 0, items.size, places)
