"""Linear algebra on many small matrices at once, where a LAPACK call for each would cost more than the arithmetic."""

import jax
import jax.numpy as jnp
from jax import Array

Triangle = list[list[Array]]
"""The lower triangle of a batch of matrices: entry [r][s], s <= r, is an array over the batch."""


def inverse(matrices: Array) -> Array:
    """Invert positive definite matrices (..., D, D) by sweeping each pivot in turn."""
    index = jnp.arange(matrices.shape[-1])

    def sweep(k: Array, current: Array) -> Array:
        on_pivot = index == k
        row = current[..., k, :]
        pivot = row[..., k, None, None]
        line = jnp.where(on_pivot, -1.0, row)
        kept = jnp.where(on_pivot | on_pivot[:, None], 0.0, current)
        return kept - line[..., :, None] * line[..., None, :] / pivot

    return -jax.lax.fori_loop(0, len(index), sweep, matrices)


@jax.custom_vjp
def times_table(rows: Array, table: Array) -> Array:
    """rows @ table, for a few rows and a constant table. A CPU takes the gradient faster with the table on the left."""
    return rows @ table


times_table.defvjp(lambda rows, table: (rows @ table, table), lambda table, pull: ((table @ pull.T).T, None))


def cholesky(matrix: Triangle) -> Triangle:
    """The lower Cholesky factor, unrolled so that it fuses into elementwise code."""
    root: Triangle = []
    for r, entries in enumerate(matrix):
        root.append([])
        for s, entry in enumerate(entries):
            rest = entry - sum(root[r][k] * root[s][k] for k in range(s))
            root[r].append(jnp.sqrt(rest) if r == s else rest / root[s][s])
    return root


def solve_lower(root: Triangle, right: list[Array]) -> list[Array]:
    """Solve root @ x = right."""
    x: list[Array] = []
    for r, value in enumerate(right):
        x.append((value - sum(root[r][k] * x[k] for k in range(r))) / root[r][r])
    return x


def solve_upper(root: Triangle, right: list[Array]) -> list[Array]:
    """Solve root.T @ x = right."""
    x = list(right)
    for r in reversed(range(len(x))):
        x[r] = (right[r] - sum(root[k][r] * x[k] for k in range(r + 1, len(x)))) / root[r][r]
    return x
