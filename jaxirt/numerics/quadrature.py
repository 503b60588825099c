"""Rules for integrals against the standard normal density.

Each axis is the trapezoid rule in t, with z = reach * sinh(STRETCH * t) / sinh(STRETCH). For a smooth integrand the
error falls exponentially with the spacing, and the map spends the nodes where the mass is. Moving every node by half a
step flips the sign of the leading error term, so a rule and its staggered twin (together, the rule twice as fine) show
how accurate they are.
"""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
lazy from scipy import stats
lazy from scipy.special import roots_genlaguerre

STRETCH = 2.0
MAX_DIMENSIONS = 3
MAX_NODES = {1: 8192, 2: 100_000, 3: 150_000}
REACH = {1: 8.0, 2: 7.0, 3: 6.0}
_FEWEST = {1: 48, 2: 36, 3: 20}
_MULTIPLE = {1: 16, 2: 4, 3: 2}
_GROWTH = {1: 2.0, 2: 1.6, 3: 1.4}


class Rule(NamedTuple):
    nodes: Any  # (dimensions, Q)
    log_weights: Any  # (Q,)
    spacing: Any  # between the central nodes
    offset: float  # 0, or 0.5 for the staggered twin
    normals: Any = None  # the densities to integrate against, if the weights are for a flat one


class Cloud(NamedTuple):
    """The integral of f over all space, over (2 pi)^(dimensions / 2), is the sum of f(points) * exp(log_weights)."""

    points: np.ndarray  # (dimensions, S)
    log_weights: np.ndarray  # (S,)


def rules(dimensions: int, width: float, level: int = 0) -> tuple[Rule, Rule] | None:
    """A rule that resolves a peak with standard deviation `width`, and its twin. None if that takes too many nodes.

    Each level is finer, and reaches further, than the one before.
    """
    reach = REACH[dimensions] * (1.2 if dimensions == 1 else 1.05) ** level
    needed = 2 * REACH[dimensions] * STRETCH / np.sinh(STRETCH) / (1.25 * width)
    per_axis = max(needed, _FEWEST[dimensions]) * _GROWTH[dimensions] ** level
    per_axis = int(np.ceil(per_axis / _MULTIPLE[dimensions])) * _MULTIPLE[dimensions]
    if per_axis**dimensions > MAX_NODES[dimensions]:
        return None
    return _twins(dimensions, per_axis, reach)


def short_rules(width: float, level: int) -> tuple[Rule, Rule]:
    """In one dimension, with as few nodes as one axis of a grid in three."""
    per_axis = max(2 * REACH[3] * STRETCH / np.sinh(STRETCH) / (1.25 * width), _FEWEST[3]) * _GROWTH[2] ** level
    return _twins(1, int(np.ceil(per_axis / 4)) * 4, REACH[3] * 1.1**level)


@lru_cache(maxsize=32)
def _twins(dimensions: int, per_axis: int, reach: float) -> tuple[Rule, Rule]:
    step, scale = 2 / per_axis, reach / np.sinh(STRETCH)
    twins: list[Rule] = []
    for offset in (0.0, 0.5):
        axis = STRETCH * step * (np.arange(per_axis) - (per_axis - 1) / 2 + offset)
        t = np.stack(np.meshgrid(*[axis] * dimensions, indexing="ij")).reshape(dimensions, -1)
        nodes = scale * np.sinh(t)
        radius = np.linalg.norm(nodes, axis=0)
        # The cube's corners hold no mass. The twin keeps as many nodes, so both run the same compiled code.
        count = len(twins[0].log_weights) if twins else int((radius <= reach).sum())
        kept = np.sort(np.argsort(radius, kind="stable")[:count])
        log_weights = np.log(np.cosh(t)).sum(axis=0)[kept] - radius[kept] ** 2 / 2
        log_weights -= np.log(np.exp(log_weights).sum())
        twins.append(Rule(np.ascontiguousarray(nodes[:, kept]), log_weights, float(scale * STRETCH * step), offset))
    return twins[0], twins[1]


@lru_cache(maxsize=8)
def heavy_tailed_points(dimensions: int, count: int) -> Cloud:
    """Quasi-random points from a Student t, weighted to be exact for the standard normal's mass and covariance."""
    freedom = 12
    uniform = stats.qmc.Sobol(dimensions + 1, rng=0).random(count // 2).T
    half = stats.norm.ppf(uniform[1:]) / np.sqrt(stats.chi2.ppf(uniform[0], freedom) / freedom)
    points = np.concatenate([half, -half], axis=1)
    squares = (points**2).sum(axis=0)
    log_ratios = (freedom + dimensions) / 2 * np.log1p(squares / freedom) - squares / 2
    weights = np.exp(log_ratios) / np.exp(log_ratios).sum()
    points = np.linalg.solve(np.linalg.cholesky(points * weights @ points.T), points)
    return Cloud(points, np.log(weights) + (points**2).sum(axis=0) / 2)


@lru_cache(maxsize=64)
def spherical_radial(dimensions: int, n_frames: int, n_radii: int, seed: int) -> Cloud:
    """Gauss-Laguerre radii, with both ends of each axis of random frames (Genz and Monahan 1999).

    Under a random rotation it is unbiased but for the radial rule, whose error falls geometrically.
    """
    halves, weights = roots_genlaguerre(n_radii, dimensions / 2 - 1)
    frames = np.ones(n_radii, int)
    for _ in range(n_frames - n_radii):  # outer spheres weigh little, but the integrand varies more on them
        frames[np.argmax(weights * halves / frames)] += 1
    axes = np.linalg.qr(np.random.default_rng(seed).normal(size=(n_frames, dimensions, dimensions)))[0]
    half = np.hstack(list(axes * np.sqrt(2 * halves).repeat(frames)[:, None, None]))
    log_weights = (np.log(weights / weights.sum() / (2 * dimensions * frames)) + halves).repeat(frames * dimensions)
    return Cloud(np.hstack([half, -half]), np.tile(log_weights, 2))
