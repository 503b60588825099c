"""Which integration rule a model gets, at each level of refinement, and what sampled rules need besides.

Rules come in twins whose errors are independent or opposed, so that their disagreement shows how accurate they are.
"""

from functools import lru_cache

import numpy as np
from jax import Array
lazy from scipy.special import logsumexp

from ..core.bifactor import Bifactor, groups_in, groups_of
from ..core.importance import Particles, log_likelihoods, places_for
from ..core.likelihood import typical_width
from ..core.model import Model
from ..core.tiles import Tiled
from ..numerics.lockstep import batchable, fetched
from ..numerics.quadrature import MAX_DIMENSIONS, Cloud, Rule, rules, short_rules, spherical_radial
from .objective import Problem

_FRAMES, _RADII, _FEWEST_POINTS, _MOST_POINTS = 8, 4, 96, 8000
_MOST_BIFACTOR_NODES = 60_000
_REPEATS = 8  # of the sampled log-likelihood

Unplaced = Rule | Bifactor | Cloud


def twin_rules(model: Model, n_answers: int, level: int) -> tuple[Unplaced, Unplaced] | None:
    """For persons who give about `n_answers`. None if that level would take too many nodes."""
    m, n_logits = model.n_factors, 1 if model.family.binary else model.free.shape[1]
    if model.bifactor:
        groups, general = groups_of(model.present[:, 0, :-1]), grids((n_answers, n_logits, 2), level)
        specific = short_rules(typical_width((groups.members.shape[1], n_logits, 2)), level)
        if general is None or (level and general[0].nodes.size * specific[0].nodes.size > _MOST_BIFACTOR_NODES):
            return None
        return Bifactor(groups, general[0], specific[0]), Bifactor(groups, general[1], specific[1])
    if m <= MAX_DIMENSIONS:
        return grids((n_answers * (2 if model.population else 1), n_logits, m + 1), level)  # its grid is stretched
    if n_points(m, level) > _MOST_POINTS:
        return None
    n_frames = n_points(m, level) // (2 * m)
    first, second = (spherical_radial(m, n_frames, _RADII + 2 * level + twin, twin) for twin in (0, 1))
    return first, second


def n_points(n_factors: int, level: int = 0) -> int:
    return 2 * n_factors * max(_FRAMES, -(-_FEWEST_POINTS // (2 * n_factors))) * 4**level


@lru_cache(maxsize=64)
def grids(shape: tuple[int, ...], level: int) -> tuple[Rule, Rule] | None:
    """Sized from the coefficients' shape alone, so that data sets of one shape share compiled code."""
    width, n_factors = typical_width(shape), shape[2] - 1
    while rules(n_factors, width) is None:
        width *= 1.1
    return rules(n_factors, width, level)


@batchable()
def _covering(model: Model, x: Array, rule: Rule) -> Rule:
    normals = model.normals(x)
    assert model.population and normals
    return model.population.placed(normals, rule)


def under(problem: Problem, rule: Unplaced | None, x: Array | np.ndarray, turn: int = 0) -> Problem:
    """The problem with this rule, placed at `x`: a grid on the population, or a cloud on each person's posterior.

    A cloud is turned afresh for each `turn`.
    """
    if problem.model.population:
        rule = fetched(_covering(problem.model, x, rule))
    if isinstance(rule, Bifactor) and isinstance(problem.data, Tiled):
        of_tiles = tuple(groups_in(np.asarray(part.columns), rule.groups) for part in problem.data.parts)
        rule = rule._replace(of_tiles=of_tiles)
    if not isinstance(rule, Cloud):
        return problem._replace(rule=rule)
    (model, data, earlier), words = problem[:3], np.random.SeedSequence(turn).generate_state(2)
    starts = earlier.places.centres if isinstance(earlier, Particles) else np.zeros((len(data.weight), model.n_factors))
    return problem._replace(rule=Particles(places_for(model, x, data, starts, words), rule))


def sampled_log_likelihood(problem: Problem, x: Array | np.ndarray) -> tuple[float, float]:
    """From fresh points, with its Monte Carlo error. The jackknife takes out the bias of a logarithm."""
    assert isinstance(problem.rule, Particles)
    m, weight = problem.model.n_factors, np.asarray(problem.data.weight)
    n_frames = len(problem.rule.cloud.log_weights) // (2 * m)
    clouds = (spherical_radial(m, n_frames, _RADII + 1 + n % 2 + n_frames // 32, 2 + n) for n in range(_REPEATS))
    fresh = (under(problem, cloud, x, 1000 + n) for n, cloud in enumerate(clouds))
    masses = np.array([log_likelihoods(each.model, x, each.data, each.rule) for each in fresh])
    whole = (logsumexp(masses, axis=0) - np.log(_REPEATS)) @ weight
    left_out = [(logsumexp(np.delete(masses, n, 0), axis=0) - np.log(_REPEATS - 1)) @ weight for n in range(_REPEATS)]
    return _REPEATS * whole - (_REPEATS - 1) * np.mean(left_out), float(np.std(left_out) * np.sqrt(_REPEATS - 1))
