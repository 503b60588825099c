"""One set of nodes that covers every person's ability distribution, and each distribution's weights on it."""

from typing import NamedTuple

import numpy as np

from ..errors import DataError, listing
from ..numerics import quadrature
from ..populating import person_priors
from .observed import Observed, blocks, posteriors

_MOST_NODES = 2**14
_SIGNIFICANT = 4.0  # standard errors


class Grid(NamedTuple):
    nodes: np.ndarray  # (m, Q) standardised abilities
    log_volumes: np.ndarray  # (Q,) the weights for a flat density
    means: np.ndarray  # (P, m) of the different distributions
    precisions: np.ndarray  # (P, m, m)
    which: np.ndarray  # (N,) each person's distribution

    def weights(self, which: np.ndarray) -> np.ndarray:
        """(len(which), Q), each row summing to 1."""
        distinct, back = np.unique(which, return_inverse=True)
        offsets = self.nodes - self.means[distinct, :, None]
        logs = self.log_volumes - (offsets * (self.precisions[distinct] @ offsets)).sum(axis=1) / 2
        weights = np.exp(logs - logs.max(axis=1, keepdims=True))
        return (weights / weights.sum(axis=1, keepdims=True))[back]


def grid_for(observed: Observed, n_items: int) -> Grid:
    """Fine enough for a product of the curves of `n_items` items. Quasi-random where a grid would be too large."""
    (items, active, scale), design = observed.fit.arrays, observed.fit.design
    if len(design.groups) > 1 and observed.responses.groups is None:
        raise DataError(f"data= must say who is in {listing(design.groups)}. Read the responses with group=.")
    m, priors = len(design.factors), person_priors(design, scale, observed.responses)
    if priors is None:
        means, roots, which = np.zeros((1, m)), scale.root[None], np.zeros(len(observed.chosen), int)
    else:
        every = np.column_stack([priors[0], np.reshape(priors[1], (-1, m * m))])
        distinct, which = np.unique(every, axis=0, return_inverse=True)
        means, roots = distinct[:, :m], distinct[:, m:].reshape(-1, m, m)
    covariances, centre = roots @ roots.swapaxes(1, 2), means.mean(axis=0)
    axes = np.linalg.cholesky(covariances.mean(axis=0) + (means - centre).T @ (means - centre) / len(means))
    precisions = np.linalg.inv(covariances)

    steepest = np.abs(items[active, :, :-1] @ axes).max(axis=1) * design.family.unit
    information = np.sort(steepest**2 / 4, axis=0)[-n_items:].sum(axis=0).max()
    width = (information + np.linalg.eigvalsh(axes.T @ precisions @ axes).max()) ** -0.5
    rules = quadrature.rules(m, width * (0.5 if m == 1 else 1)) if m <= quadrature.MAX_DIMENSIONS else None
    if rules and len(rules[0].log_weights) <= _MOST_NODES:
        nodes, log_volumes = rules[0].nodes, rules[0].log_weights + (rules[0].nodes ** 2).sum(axis=0) / 2
    else:
        nodes, log_volumes = quadrature.heavy_tailed_points(m, _MOST_NODES)
    return Grid(centre[:, None] + axes @ nodes, log_volumes, means, precisions, which.ravel())


def check_takers(observed: Observed, grid: Grid, statistic: str, tolerated: float) -> None:
    """Refuse if an item's takers differ in ability from all persons, beyond chance and `tolerated` standard deviations.

    Who answers may depend on groups and covariates, so ability is the posterior mean less the prior one.
    """
    answered, weights = observed.answered, observed.weights * observed.answered.any(axis=1)
    if (answered == answered.any(axis=0))[weights > 0].all():
        return
    logs = np.log(observed.fit.curves(grid.nodes) + 1e-300)
    surplus = -grid.means[grid.which]
    for rows in blocks(len(weights), max(grid.nodes.size, observed.values.size)):
        log_priors = np.log(grid.weights(grid.which[rows]) + 1e-300)
        surplus[rows] += posteriors(observed.chosen[rows], logs, log_priors) @ grid.nodes.T
    surplus -= np.average(surplus, axis=0, weights=weights)
    surplus /= np.maximum(np.sqrt(np.average(surplus**2, axis=0, weights=weights)), 1e-9)
    total, squares, *pulls = observed.among_takers(np.vstack([weights, weights**2, weights * surplus.T]))
    pull = np.abs(pulls).max(axis=0)
    pull *= (pull > _SIGNIFICANT * np.sqrt(squares)) & (pull > tolerated * total)
    if pull.any():
        item = int(pull.argmax())
        raise DataError(
            f"data=: {statistic} needs answers to be missing whatever the ability, but those who answered "
            f"{observed.fit.design.items[item]!r} differ from the whole sample by {pull[item] / total[item]:.2f} "
            "standard deviations. If forms went to different populations, name them with group=. If omitted means "
            "wrong, score it so. For an adaptive test, use q3 and person_fit."
        )
