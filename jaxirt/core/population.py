"""Ability distributions that differ between persons: by group, and by regression on covariates.

    theta_j ~ N(mean_group(j) + (covariates_j - centres) @ coefficients, covariance_group(j))

All persons share one grid, which is placed to cover them, and each weights it by their own density. The log of that
density is linear in the features (1, theta, theta theta'), so it costs one more small matrix product.

Shapes: G groups, of which the first is the reference; P covariates; m factors; F features.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..numerics import correlation
from ..numerics.linalg import inverse
from ..numerics.quadrature import REACH, Rule

_COVERED = 6.5  # standard deviations on each side of every person's mean
_FURTHEST = 12.0  # a mean, in standard deviations from the others
_NARROWEST = 0.05  # a standard deviation, relative to the largest


class Background(NamedTuple):
    groups: Array | np.ndarray  # (N,)
    covariates: Array | np.ndarray  # (N, P) standardised


class Normals(NamedTuple):
    means: Array  # (G, m)
    coefficients: Array  # (P, m)
    roots: Array  # (G, m, m) Cholesky factors of the covariances

    @property
    def covariances(self) -> Array:
        return self.roots @ self.roots.swapaxes(1, 2)

    @property
    def sds(self) -> Array:
        return jnp.linalg.norm(self.roots, axis=2)

    def means_of(self, persons: Background) -> Array:
        return self.means[persons.groups] + persons.covariates @ self.coefficients


class Population(NamedTuple):
    """Its parameters come last in `x`: means, coefficients, log standard deviations, and other groups' correlations."""

    free: np.ndarray  # which of them are estimated
    persons: Background
    sizes: np.ndarray  # (G,) the weight of each group
    spread: np.ndarray  # (G + P, G + P) the inverse Gram matrix of the means that are free, and of the covariates
    centre: np.ndarray  # (P,) what was subtracted from each covariate
    unit: np.ndarray  # (P,) and what it was then divided by

    def split(self, values: Array, m: int) -> tuple[Array, Array, Array]:
        """The means with the coefficients (G + P, m), the log standard deviations (G, m), and the correlations."""
        n_groups, n_rows = len(self.sizes), len(self.spread)
        rows = values[: (n_rows + n_groups) * m].reshape(-1, m)
        return rows[:n_rows], rows[n_rows:], values[rows.size :].reshape(n_groups - 1, m * (m - 1) // 2)

    def normals(self, reference: Array, values: Array) -> Normals:
        """`reference` is the root of the first group's correlations."""
        linear, log_sds, forms = self.split(values, len(reference))
        others = jax.vmap(lambda form: correlation.to_root(form, len(reference)))(forms)
        roots = jnp.exp(log_sds)[:, :, None] * jnp.concatenate([reference[None], others])
        return Normals(linear[: len(roots)], linear[len(roots) :], roots)

    def reported(self, normals: Normals) -> Array:
        """Each group's correlations, means and variances, then the coefficients in their own units, and the centres."""
        sds, means = normals.sds, normals.means
        between = (normals.covariances / sds[:, None] / sds[:, :, None])[:, *np.triu_indices(sds.shape[1], 1)]
        return jnp.append(
            jnp.hstack([between, means, sds**2]), jnp.append(normals.coefficients / self.unit[:, None], self.centre)
        )

    def step(self, normals: Normals, vector: Array) -> Array:
        """`vector` times roughly the inverse of the information that known abilities would give."""
        linear, log_sds, forms = self.split(self.free * vector, normals.means.shape[1])
        typical = self.sizes @ normals.sds / self.sizes.sum()
        sds = jnp.concatenate([normals.sds, typical + 0 * normals.coefficients])
        parts = sds * (self.spread @ (sds * linear)), log_sds / (2 * self.sizes[:, None]), forms / self.sizes[1:, None]
        return self.free * jnp.concatenate([part.ravel() for part in parts])

    def weak_prior(self, values: Array, m: int) -> Array:
        """The log density that holds groups with no finite maximum near the reference."""
        linear, log_sds, forms = self.split(values, m)
        offsets = linear.at[: len(log_sds)].add(-linear[0]) / jnp.exp(log_sds[0])
        return correlation.log_determinant(forms) - ((offsets**2).sum() / 9 + ((log_sds - log_sds[0]) ** 2).sum()) / 2

    def running_away(self, normals: Normals) -> Array:
        sds, offsets = normals.sds, jnp.concatenate([normals.means - normals.means[0], normals.coefficients])
        return (jnp.abs(offsets) > _FURTHEST * sds[0]).any() | (sds < _NARROWEST * sds.max(axis=0)).any()

    def placed(self, normals: Normals, rule: Rule) -> Rule:
        """A rule for the standard normal, placed to cover every person, with weights for a flat density."""
        m = len(rule.nodes)
        axes = jnp.linalg.cholesky(jnp.tensordot(self.sizes / self.sizes.sum(), normals.covariances, 1))
        back = jnp.linalg.inv(axes)
        means = normals.means_of(self.persons) @ back.T
        margins = min(_COVERED, REACH[m]) * jnp.linalg.norm(back @ normals.roots, axis=2)[self.persons.groups]
        low, high = (means - margins).min(axis=0), (means + margins).max(axis=0)
        stretch = axes * (high - low) / (2 * REACH[m])
        return rule._replace(
            nodes=(axes @ (low + high) / 2)[:, None] + stretch @ rule.nodes,
            log_weights=rule.log_weights + (rule.nodes**2).sum(axis=0) / 2 + jnp.log(jnp.diag(stretch)).sum(),
            spacing=rule.spacing * jnp.linalg.norm(stretch, axis=1).max(),
        )


def features(nodes: Array | np.ndarray) -> Array:
    """(F, Q)."""
    return jnp.vstack([jnp.ones(nodes.shape[1]), nodes, (nodes[:, None] * nodes).reshape(-1, nodes.shape[1])])


def natural(normals: Normals, persons: Background) -> Array:
    """(N, F): what the features are multiplied by in each person's log density, less the standard normal's constant."""
    means, precisions = normals.means_of(persons), inverse(normals.covariances)[persons.groups]
    log_volumes = jnp.log(jnp.diagonal(normals.roots, axis1=1, axis2=2)).sum(axis=1)[persons.groups]
    pulls = (precisions * means[:, None]).sum(axis=2)
    return jnp.column_stack(
        [-(pulls * means).sum(axis=1) / 2 - log_volumes, pulls, -precisions.reshape(len(means), -1) / 2]
    )
