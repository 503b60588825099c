"""Turn each draw to face a reference, where the posterior cannot tell the two apart.

Without this, chains that differ only in the sign, order or rotation of their factors would look unmixed, and their
means would cancel.
"""

from typing import Literal

import jax.numpy as jnp
from jax import Array
lazy from optax.assignment import hungarian_algorithm

from ..core.model import join
from ..numerics import correlation
from .target import Position, Target

Symmetry = Literal["none", "signs", "order", "rotation"]


def aligned(symmetry: Symmetry, target: Target, position: Position, reference: Array) -> Position:
    """The equivalent position whose reported slopes are nearest, in least squares, to those of the `reference` x."""
    if symmetry == "none":
        return position
    model, m = target.model, target.model.n_factors
    items, free_form = model.split(position.x)
    contrasts = model.contrasts
    own, wanted = ((contrasts @ each[..., :-1]).reshape(-1, m) for each in (items, model.split(reference)[0]))
    agreement = own.T @ wanted

    if symmetry == "rotation":  # orthogonal Procrustes
        left, _, right = jnp.linalg.svd(agreement)
        turn = left @ right
    elif symmetry == "order":
        turn = jnp.zeros((m, m)).at[hungarian_algorithm(-agreement)].set(1)
        if model.correlated:
            root = turn.T @ correlation.to_root(free_form, m)
            free_form = correlation.from_root(jnp.linalg.cholesky(root @ root.T))
    else:
        votes = jnp.diag(agreement)
        if target.covariance is not None:  # factors that it links can only be reversed together
            votes = (jnp.linalg.matrix_power(1.0 * (target.covariance != 0), m) > 0) @ votes
        signs = jnp.where(votes < 0, -1.0, 1.0)
        turn, free_form = jnp.diag(signs), free_form * correlation.reversals(signs, model.n_correlations)
    abilities = (turn.astype(position.abilities.dtype)[:, :, None] * position.abilities[:, None]).sum(axis=0)
    return Position(join(items.at[..., :-1].set(items[..., :-1] @ turn), free_form), abilities)
