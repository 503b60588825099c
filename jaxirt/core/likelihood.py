"""Log-likelihoods, with ability integrated out or known.

In a logistic family a person's summed slopes are sufficient, so its E-step never needs a table for each option:

    log P(responses_j | z) = summed_slopes_j . z + summed_intercepts_j - sum_i answered_ji * log_normaliser_i(z)

Missing cells add nothing.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.typing import DTypeLike

from ..families import Family, Logistic
from ..families.base import every_option
from ..numerics.blocks import sum_blocks
from ..numerics.quadrature import Rule
from . import tiles
from .model import Data, logits, with_constant
from .population import features, natural
from .tiles import Tiled


class Expectation(NamedTuple):
    log_likelihood: Array
    observed: Array  # (I, C - 1, m + 1) sum over the persons who chose each option of (E[z], 1)
    mass: Array  # (I, Q) expected persons at each node who answered each item; (1, Q) for complete data
    counts: Array | None  # (I, C - 1, Q) those of them who chose each option; a logistic family needs none
    by_normals: Any = None  # the gradient in the rule's normals, if it has any


class Terms(NamedTuple):
    """What an estimator needs from any way of integrating."""

    log_likelihood: Array
    gradient: Array  # in `x`
    information: Array  # (I, D, D) about each item, if abilities were known
    moments: Array  # (I, C - 1, m) from `centred_moments`
    expected: Expectation | None = None  # on a grid


def centred_moments[A: (np.ndarray, Array)](choosers: A, takers: A) -> A:
    """Sums over those who chose each option (I, K, m) of ability less its mean among the item's takers.

    `choosers` (I, K, m + 1) and `takers` (I, m + 1) hold sums of ability, and last the count.
    """
    return choosers[..., :-1] - choosers[..., -1:] * (takers[:, :-1] / takers[:, -1:].clip(min=1))[:, None]


def typical_width(shape: tuple[int, ...]) -> float:
    """A cautious guess at the narrowest posterior from the coefficients' shape, so that one shape has one rule."""
    n_items, n_logits, n_terms = shape
    return (1 + 0.6 * n_items * min(n_logits, 3) / (n_terms - 1)) ** -0.5


Curves = tuple[Array, Array | None]
"""The first option's log probabilities (I, Q) and, but for a logistic family, the others' log odds (I, C - 1, Q)."""


def _curves(family: Family, items: Array, rule: Rule) -> Curves:
    linear = logits(items, rule.nodes)
    if isinstance(family, Logistic):
        return -family.log_normaliser(linear), None
    curves = family.log_probabilities(linear)
    return curves[:, 0], curves[:, 1:] - curves[:, :1]


def posterior(
    family: Family, items: Array, data: Data, rule: Rule, curves: Curves | None = None
) -> tuple[Array, Array]:
    """Each person's weights on the nodes (N, Q), and marginal log-likelihood (N,)."""
    (first, odds), joint = curves or _curves(family, items, rule), jnp.asarray(rule.log_weights)
    if odds is None:
        constant, summed = (
            data.chosen @ items[..., -1].ravel(),
            data.chosen @ items[..., :-1].reshape(-1, len(rule.nodes)),
        )
        joint = sum((summed[:, k, None] * row for k, row in enumerate(rule.nodes)), joint)
    else:
        constant, joint = jnp.zeros(()), joint + data.chosen @ odds.reshape(-1, len(joint))
    joint += first.sum(axis=0) if data.answered is None else data.answered @ first
    if data.background is not None:
        joint += natural(rule.normals, data.background) @ features(rule.nodes)
    peak = joint.max(axis=1, keepdims=True)
    scaled = jnp.exp(joint - peak)
    total = scaled.sum(axis=1, keepdims=True)
    return scaled / total, (peak + jnp.log(total))[:, 0] + constant


def expectation(
    family: Family, items: Array, data: Data | Tiled, rule: Rule, tabulate: bool = True, curves: Curves | None = None
) -> Expectation:
    """The E-step for coefficients on the axes of the grid."""
    if isinstance(data, Tiled):
        return _over_tiles(family, items, data, rule)
    n_factors, n_nodes = rule.nodes.shape
    n_knots = max(2 * n_nodes, 4 * len(items))
    logistic = isinstance(family, Logistic)

    def direct(block: Data) -> tuple:
        weights, values = posterior(family, items, block, rule, curves)
        weights *= block.weight[:, None]
        sums = block.chosen.T @ (weights @ rule.nodes.T if logistic else weights)
        mass = (jnp.ones((1, len(weights))) if block.answered is None else block.answered.T) @ weights
        by_normals = None
        if (persons := block.background) is not None:
            by_normals = jax.vjp(lambda own: natural(own, persons), rule.normals)[1](weights @ features(rule.nodes).T)[
                0
            ]
        totals = block.weight @ block.chosen if logistic else sums.sum(axis=1)
        return block.weight @ values, sums, totals, mass, by_normals

    tabulate &= n_factors == 1 and data.answered is None and data.background is None and len(data.weight) > 2 * n_knots
    # A GPU gains nothing by the table, whose sums it would add up in no fixed order.
    if tabulate and isinstance(family, Logistic) and jax.default_backend() == "cpu":
        (value, sums, totals, mass), by_normals = _tabulated(family, items, data, rule, n_knots), None
    else:
        value, sums, totals, mass, by_normals = sum_blocks(direct, data, n_nodes)
    observed = jnp.column_stack([sums if logistic else sums @ rule.nodes.T, totals])
    counts = None if logistic else sums.reshape(len(items), -1, n_nodes)
    return Expectation(value, observed.reshape(len(items), -1, n_factors + 1), mass, counts, by_normals)


def _over_tiles(family: Family, items: Array, data: Tiled, rule: Rule) -> Expectation:
    curves = _curves(family, items, rule)  # once, since an item can be in thousands of tiles

    def add(columns: Array, tile: Data, totals: Expectation) -> Expectation:
        taken = jax.tree.map(lambda whole: whole.at[columns].get(mode="fill", fill_value=0), curves)
        own = expectation(family, tiles.items_of(items, columns), tile, rule, curves=taken)
        by_item = jax.tree.map(lambda old, new: old.at[columns].add(new, mode="drop"), totals[1:4], own[1:4])
        return Expectation(totals[0] + own[0], *by_item, jax.tree.map(jnp.add, totals[4], own[4]))  # type: ignore[call-arg]

    part = data.parts[0]
    shape = len(items), part.data.chosen.shape[2] // part.columns.shape[1]
    counts = jnp.zeros((*shape, len(rule.log_weights)))
    zero = Expectation(
        jnp.zeros(()),
        jnp.zeros((*shape, items.shape[2])),
        counts[:, 0],
        None if isinstance(family, Logistic) else counts,
        jax.tree.map(jnp.zeros_like, rule.normals),
    )
    return tiles.summed(add, data, zero, len(rule.log_weights))


def _tabulated(
    family: Logistic, items: Array, data: Data, rule: Rule, n_knots: int
) -> tuple[Array, Array, Array, Array]:
    """With one factor and no missing cell, a person's term is a smooth function of one number. Interpolate it."""
    nodes, slopes = jnp.asarray(rule.nodes[0]), items[..., 0]
    lowest, highest = slopes.min(axis=1, initial=0).sum(), slopes.max(axis=1, initial=0).sum()
    gap = jnp.maximum(highest - lowest, 1e-3) / (n_knots - 1 - 2 * rule.offset)
    knots = lowest + gap * (jnp.arange(n_knots) - rule.offset)

    joint = knots[:, None] * nodes + (rule.log_weights - family.log_normaliser(logits(items, rule.nodes)).sum(axis=0))
    peak = joint.max(axis=1)
    scaled = jnp.exp(joint - peak[:, None])
    total = scaled @ jnp.ones_like(nodes)
    mean = scaled @ nodes / total

    def hermite(value: Array, rate: Array) -> Array:
        """(knots - 1, 4): the cubic on each interval."""
        rise, left, right = jnp.diff(value), rate[:-1], rate[1:]
        return jnp.stack([value[:-1], left, 3 * rise - 2 * left - right, left + right - 2 * rise], axis=1)

    cubics, pull_back = jax.vjp(hermite, peak + jnp.log(total), gap * mean)

    def terms(block: Data) -> tuple[Array, Array, Array]:
        position = (block.chosen @ slopes.ravel() - knots[0]) / gap
        index = jnp.clip(position.astype(jnp.int32), 0, n_knots - 2)
        t, cubic = position - index, cubics.at[index].get(mode="promise_in_bounds")
        means = block.weight * (cubic[:, 1] + t * (2 * cubic[:, 2] + 3 * t * cubic[:, 3])) / gap
        powers = block.weight[:, None] * jnp.stack([jnp.ones_like(t), t, t**2, t**3], axis=1)
        totals = jnp.zeros_like(cubics).at[index].add(powers, mode="promise_in_bounds")
        return totals, means @ block.chosen, block.weight @ block.chosen

    totals, moments, counts = sum_blocks(terms, data, slopes.size)
    # The mass at a node is the derivative in its log weight, through each knot's value and rate.
    by_value, by_rate = pull_back(totals)
    mass = (by_value - gap * by_rate * mean) / total @ scaled + gap * by_rate / total @ scaled * nodes
    return (totals * cubics).sum() + counts @ items[..., -1].ravel(), moments, counts, mass[None]


def expected_gradient(family: Family, items: Array, abilities: Array, expected: Expectation) -> Array:
    """The gradient of the M-step's objective. At the E-step's own `items` it is that of the log-likelihood too."""
    linear, design = logits(items, abilities), with_constant(abilities).T
    if expected.counts is None:
        return expected.observed - (family.probabilities(linear) * expected.mass[:, None]) @ design
    return (every_option(expected.counts, expected.mass)[:, :, None] * family.scores(linear)).sum(axis=1) @ design


def item_information(family: Family, items: Array, abilities: Array, mass: Array, chosen: Array | None = None) -> Array:
    """(I, D, D), D = K (m + 1): the information about each item if `mass` persons were known to be at `abilities`.

    It is the observed information if each one's `chosen` is given, and otherwise the expected.
    """
    design, linear = with_constant(abilities), logits(items, abilities)
    if chosen is None:
        weighted = family.curvature(linear) * mass[:, None, None]
    else:
        weighted = family.cell_curvature(linear, chosen, mass)
    blocks = jnp.einsum("iklq,rsq->ikrls", weighted, design[:, None] * design)
    return blocks.reshape(len(items), items[0].size, -1)


@partial(jax.custom_vjp, nondiff_argnums=(0,))
def conditional(family: Family, items: Array, abilities: Array, chosen: Array, answered: Array) -> Array:
    """The log-likelihood given abilities (m, N), for `chosen` (I, C - 1, N) and `answered` (I, N).

    Samplers spend their time here, so the gradient is computed without the value and its logarithms.
    """
    return family.total(logits(items, abilities), chosen, answered)


def _forward(family: Family, *arguments: Array) -> tuple[Array, tuple]:
    return conditional(family, *arguments), arguments


def _backward(family: Family, arguments: tuple, cotangent: Array) -> tuple:
    items, abilities, chosen, answered = arguments
    residual = family.residuals(logits(items, abilities), chosen, answered)
    by_item = residual @ with_constant(abilities).T
    by_person = jnp.einsum("ikr,ikn->rn", items[..., :-1], residual)
    cotangent = cotangent.astype(items.dtype)
    return cotangent * by_item, cotangent * by_person, None, None


conditional.defvjp(_forward, _backward)


def by_item(data: Data, shape: tuple[int, ...], dtype: DTypeLike = float) -> tuple[Array, Array]:
    """`chosen` and `answered` as `conditional` takes them, for coefficients of this shape."""
    chosen = data.chosen.T.reshape(shape[0], -1, len(data.weight))
    return chosen.astype(dtype), data.answered_cells(shape[0]).T.astype(dtype)
