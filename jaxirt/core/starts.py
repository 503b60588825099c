"""Starting values that do not depend on how options are labelled or ordered.

Persons get rough abilities from the principal components of their option indicators. Each item then starts at its
linear discriminant on those abilities. Where components are nearly tied the likelihood can have a maximum near each,
so each gives a start.
"""

from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
lazy from scipy.linalg import qr

from ..numerics import correlation
from ..numerics.lockstep import batchable
from .model import Data, Model

_PASSES = 6
_RIVALS = 2
_TIED = 0.7  # a component this large, relative to the one it would replace, is worth a try


class Starts(NamedTuple):
    logits: Array  # (candidates, I, C - 1, m + 1) of each option against the first
    free_forms: Array  # (candidates, correlations)
    moments: Array  # (candidates, I, C - 1, m) sum of rough abilities over the persons who chose each option
    promising: Array  # (candidates,)


def sample_size(n_columns: int, complete: bool) -> int:
    """Of the persons from whom starts are found."""
    return min(2048 if complete else 8192, max(256, 2**24 // n_columns))


@lru_cache(maxsize=8)
def sampled_rows(size: int, n_rows: int) -> np.ndarray:
    """By the golden ratio, which no period in the row order can fool. The first `size`, if there are no more."""
    if n_rows <= size:
        return np.arange(size)
    return np.sort(np.arange(size) * 0.6180339887498949 % 1 * n_rows).astype(int)


@batchable(static=2, hasty=True)
def candidates(
    correlated: bool, bifactor: bool, loads: Array, data: Data, rows: Array | None, shares: Array, guide: Array
) -> Starts:
    """From these `rows` of the data, or all. Items measure the factors in `loads` (I, m). `shares` (I, C - 1) of their
    answers went to each option but the first, and `guide` scores those.

    The guide only seeds the search, and keeps thinly linked booklets pointing one way.
    """
    (n_items, n_logits), n_factors = shares.shape, loads.shape[1]
    if rows is not None:
        data = jax.tree.map(lambda array: array[rows], data)
    answered = data.answered_cells(n_items)
    centred = data.chosen.reshape(-1, n_items, n_logits) - answered[:, :, None] * shares
    # These C - 1 columns have the same inner products as all C centred indicators, so the first option is not special.
    table = centred + (np.sqrt(n_logits + 1) - 1) / n_logits * centred.sum(axis=2, keepdims=True)
    table, centred = table.reshape(len(table), -1), centred.reshape(len(table), -1)

    patterned = correlated or bifactor
    if patterned:
        own = jnp.repeat(loads / jnp.maximum(loads.sum(axis=1, keepdims=True), 1) ** 2, n_logits, axis=0)
        scores = centred @ (own * guide.reshape(-1, 1))
        for _ in range(2):
            scores = table @ (own * (table.T @ scores)) / len(table)
        if bifactor:  # a specific factor is what the general one leaves of its items' score
            general = loads.sum(axis=0).argmax()
            shared = scores[:, general, None] * (scores[:, general] @ scores) / (scores[:, general] ** 2).sum()
            scores -= shared * (jnp.arange(n_factors) != general)
        rough, promising = scores[None], jnp.array([True])
    else:
        rough, promising = _components(table, centred @ guide.ravel(), n_factors)

    def start(scores: Array) -> tuple[Array, Array, Array]:
        scores /= jnp.sqrt(data.weight @ scores**2 / data.weight.sum() + 1e-12)
        moments = (centred.T @ scores).reshape(n_items, n_logits, n_factors)
        items = _discriminant(moments * loads[:, None], shares, answered.sum(axis=0), loads if patterned else None)
        between = 0.9 * scores.T @ scores / data.weight.sum() + 0.1 * jnp.eye(n_factors)
        free_form = correlation.from_root(jnp.linalg.cholesky(between)) if correlated else jnp.zeros(0)
        return items, free_form, moments

    return Starts(*jax.vmap(start)(rough), promising)


def _components(table: Array, guided: Array, n_factors: int) -> tuple[Array, Array]:
    """Sets of abilities (candidates, n, m) by subspace iteration, and which of them are worth a try."""
    width = min(n_factors + _RIVALS, table.shape[1])
    seeds = np.random.default_rng(0).normal(size=(table.shape[1], width - 1))
    basis = jnp.column_stack([guided @ table, seeds])
    passes = _PASSES * min(n_factors, 3)
    factors = [table.T @ table] if table.shape[1] <= 4 * passes * width else [table.T, table]  # whichever is quicker
    basis = jax.lax.fori_loop(0, passes, lambda _, old: jnp.linalg.qr(jnp.linalg.multi_dot([*factors, old]))[0], basis)
    scores = table @ basis
    sizes, rotation = jnp.linalg.eigh(scores.T @ scores)
    sizes, rotation = sizes[::-1], rotation[:, ::-1]
    components = scores @ rotation
    sets = [components[:, np.r_[: n_factors - 1, last]] for last in range(n_factors - 1, width)]
    tied = sizes[n_factors - 1 :] >= _TIED * sizes[n_factors - 1]
    if n_factors > 1:
        return jnp.stack(sets), tied.at[0].set(True)
    return jnp.stack([scores[:, :1], *sets]), jnp.append(jnp.array(True), tied & (jnp.abs(rotation[0]) < 0.9))


def _discriminant(moments: Array, shares: Array, sampled: Array, loads: Array | None) -> Array:
    """Logit coefficients if ability were normal, with one variance, among those who chose each option."""
    moments = jnp.concatenate([-moments.sum(axis=1, keepdims=True), moments], axis=1)
    shares = jnp.maximum(jnp.column_stack([1 - shares.sum(axis=1), shares]), 1e-9)[:, :, None]
    means = moments / (shares * sampled[:, None, None] + 3)
    # Part of an item's link with a score is its own share of that score. The same goes for minor components.
    n_items, n_factors = len(means), means.shape[2]
    if loads is None:
        means *= np.where(np.arange(n_factors) == 0, 1, 0.6) * n_items / (n_items + 2)
    else:
        means *= loads.sum(axis=0) / (loads.sum(axis=0) + 2) / jnp.maximum(loads.sum(axis=1), 1)[:, None, None]
    within = jnp.maximum(1 - (shares * means**2).sum(axis=(1, 2), keepdims=True), 0.3)
    intercepts = jnp.log(shares) - (means**2).sum(axis=2, keepdims=True) / (2 * within)
    coefficients = jnp.concatenate([means / within, intercepts], axis=2)
    return coefficients[:, 1:] - coefficients[:, :1]


def anchored(model: Model, x: np.ndarray, moments: np.ndarray) -> tuple[Model, np.ndarray, np.ndarray]:
    """Fix the rotation of exploratory factors: the k-th anchor has no slope on the factors after the k-th.

    An anchor is one item's slopes, or one nominal option's against the first. Each is the one that the earlier anchors
    explain least, so the choice is well conditioned.
    """
    if not model.exploratory:
        return model, x, moments
    items, free = x.reshape(model.free.shape).copy(), model.free.copy()
    rotation, _, order = qr(items[..., :-1].reshape(-1, model.n_factors).T, pivoting=True)
    items[..., :-1] = items[..., :-1] @ rotation
    for k, anchor in enumerate(order[: model.n_factors - 1]):
        free.reshape(-1, model.n_factors + 1)[anchor, k + 1 : -1] = False
    return replace(model, free=free), (items * free).ravel(), moments @ rotation
