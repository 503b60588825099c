"""Correlation matrices as free vectors: the inverse tanh of their canonical partial correlations.

Lewandowski, Kurowicka and Joe (2009). Entries run along the rows of the strict lower triangle.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array


def _log_unexplained(free: Array) -> Array:
    """log(1 - tanh(free)^2), without cancellation."""
    return 2 * (np.log(2).item() - jnp.logaddexp(free, -free))


def to_root(free: Array, size: int) -> Array:
    """The lower Cholesky factor of the correlation matrix. An empty vector stands for the identity."""
    identity = jnp.eye(size, dtype=free.dtype)
    if not free.size:
        return identity
    below = np.tril_indices(size, -1)
    shrink = jnp.zeros_like(identity).at[below].set(_log_unexplained(free) / 2)
    return identity.at[below].set(jnp.tanh(free)) * jnp.exp(jnp.cumsum(shrink, axis=1) - shrink)


def pairs(free: Array, size: int) -> Array:
    """The correlations, along the rows of the upper triangle."""
    root = to_root(free, size)
    return (root @ root.T)[np.triu_indices(size, 1)]


def from_root(root: Array) -> Array:
    """The inverse of `to_root`."""
    below = np.tril_indices(len(root), -1)
    remaining = jnp.cumsum(root[:, ::-1] ** 2, axis=1)[:, ::-1]
    return jnp.arctanh(root[below] / jnp.sqrt(remaining[below]))


def reversals(signs: Array | np.ndarray, count: int) -> Array | np.ndarray:
    """What the `count` free entries are multiplied by when each variable is multiplied by its sign."""
    rows, columns = np.tril_indices(len(signs), -1)
    return (signs[rows] * signs[columns])[:count]


def log_determinant(free: Array) -> Array:
    """The log determinant of the correlation matrix."""
    return _log_unexplained(free).sum()


def log_jacobian(free: Array, size: int) -> Array:
    """The log Jacobian of the map from the free vector to the correlations."""
    column = np.tril_indices(size, -1)[1][: free.size]
    return jnp.sum(jnp.asarray((size - column) / 2, free.dtype) * _log_unexplained(free))
