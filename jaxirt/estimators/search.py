"""The search for the maximum: compiled climbs, with the decisions between them made on the host.

A climb ends at a stationary point, or when an item runs away or outgrows the integration rule. A runaway gets the weak
prior. A stationary point counts only if the rule's staggered twin agrees with it; otherwise the rule is refined.
With many factors, stochastic steps on fresh particles come first, since one set serves only near where it was placed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from jax import Array
lazy import optax

from ..core.importance import Particles
from ..core.model import Data
from ..numerics.ascent import HISTORY, Ascent, Point, ascend
from ..numerics.lockstep import batchable, fetched
from ..numerics.quadrature import Cloud, Rule
from . import Estimator
from .integrals import Unplaced, sampled_log_likelihood, twin_rules, under
from .objective import Problem, evaluate

_STRETCH = HISTORY - 1  # evaluations in one compiled call: the longest that a batch waits for its slowest member
_TWIN_VALUE = 0.005  # the most by which the twin's log-likelihood may differ
_TWIN_DECREMENT = 1e-3  # and its maximum: about 0.03 standard errors
_SAMPLED_GAIN = 0.002  # for each parameter, from climbing other particles: a Monte Carlo error of 0.045 standard errors
_MOST_STOCHASTIC_STEPS = 100
_PLATEAU_SLOPE = 6.0
_PLATEAU_DROP = 0.05  # in log-likelihood
_MOST_PROBES = 8
_FAR = 3.0  # a mean, in the reference's standard deviations
_MOST_PLACEMENTS = 8
_IN_PLACE = 0.1  # the furthest that a grid would move, as a share of its width
_CLEARLY_LOWER = 30.0  # in the log-likelihood of a sample

Start = tuple[Problem, np.ndarray]


@dataclass(frozen=True)
class Maximum:
    problem: Problem
    start: np.ndarray
    point: Point
    history: np.ndarray  # the objective after each step, since the rule or the prior last changed
    stationary: bool
    accurate: bool  # the twin rule confirmed it
    stopped: np.ndarray  # (I + 1,) what ran away and, with no prior allowed, was left where it was
    log_likelihood: float
    mcse: float  # its Monte Carlo error


class _Summit(NamedTuple):
    problem: Problem  # with the rule that was climbed
    point: Point
    history: np.ndarray


@batchable(static=1, hasty=True)
def climb(
    estimator: Estimator, problem: Problem, x: Array, memory: tuple, budget: Array
) -> tuple[Ascent, tuple, Array]:
    objective = partial(evaluate, problem, tabulate=estimator.tabulate)
    return ascend(objective, estimator.method(problem), x, memory, problem.tolerance, budget, problem.rounding)


def point_at(estimator: Estimator, problem: Problem, x: Array | np.ndarray) -> Point:
    """A climb of no steps, which needs no other compiled code."""
    return fetched(climb(estimator, problem, x, estimator.memory(len(x)), 1)[0].point)


def maximise(estimator: Estimator, starts: Sequence[Start], regularise: bool, n_answers: int | None) -> Maximum:
    """Climb from every start, then settle the highest. Persons give `n_answers`; None if abilities are known."""
    model = starts[0][0].model
    level, twins = 0, None if n_answers is None else twin_rules(model, n_answers, 0)
    summits = [_climb(estimator, problem, twins and twins[0], x) for problem, x in starts]
    best = 0
    for index, rival in enumerate(summits):
        if rival.point.value > summits[best].point.value + 1e-4:
            best = index
    start, (problem, point, history) = starts[best][1], summits[best]
    stopped = np.zeros_like(problem.held)

    while True:
        x, runaway = np.asarray(point.x), point.detail.runaway
        twin = None if twins is None or point.halt else under(problem, twins[1], x, turn=1)
        if twin:
            runaway = _on_a_plateau(estimator, (problem, twin), point)
            runaway[-1] = twins is not None and _adrift(estimator, problem, twins[0], point)
        if runaway.any():
            problem = problem._replace(watched=problem.watched & ~runaway)
            if regularise:
                problem = problem._replace(
                    held=problem.held | runaway, reference=None if problem.reference is None else x
                )
                sizes = [problem.model.free[0].size] * (len(runaway) - 1) + [len(x) - problem.model.free.size]
                x = np.where(np.repeat(runaway, sizes), start, x)
            else:
                stopped |= runaway
                free = problem.model.free & ~runaway[:-1, None, None]
                problem = problem._replace(model=replace(problem.model, free=free))
        else:
            accurate = twins is None or (twin is not None and _twin_agrees(estimator, twin, point))
            finer = None if accurate or stopped.any() else twin_rules(model, n_answers or 0, level + 1)
            if finer is not None:
                level, twins = level + 1, finer
            elif point.halt:  # no finer rule is on offer, so finish on this one
                problem = problem._replace(watched=np.zeros_like(problem.watched))
            else:
                stationary, sampled = bool(point.decrement < problem.tolerance), isinstance(problem.rule, Particles)
                value = sampled_log_likelihood(problem, x) if sampled else (point.detail.log_likelihood, 0.0)
                return Maximum(problem, start, point, history, stationary, accurate, stopped, *map(float, value))
        problem, point, history = _climb(estimator, problem, twins and twins[0], x)


def screened(estimator: Estimator, starts: Sequence[Start], sample: Data, n_answers: int) -> list[Start]:
    """Climb on a sample of the persons. Keep one start for each maximum that is not clearly lower than another."""
    twins, kept = twin_rules(starts[0][0].model, n_answers, 0), dict[float, Start]()
    for problem, x in starts:
        point = _climb(
            estimator, problem._replace(data=sample, watched=np.zeros_like(problem.watched)), twins and twins[0], x
        ).point
        if all(abs(point.value - other) > 1e-3 for other in kept):
            kept[float(point.value)] = problem, x  # not where it ended, since a rare item can run away in a sample
    return [start for value, start in kept.items() if value > max(kept) - _CLEARLY_LOWER]


def _approach(estimator: Estimator, problem: Problem, cloud: Cloud, x: np.ndarray) -> tuple[Problem, np.ndarray]:
    """EM steps with momentum, each on fresh particles, until they are within a standard error or so of the maximum."""
    state = _momentum().init(x)
    for turn in range(2, 2 + _MOST_STOCHASTIC_STEPS):
        problem = under(problem, cloud, x, turn)
        point = point_at(estimator, problem, x)
        if point.halt or not point.decrement > 0.1 * problem.model.free.sum():
            break
        step, state = _with_momentum(point.step / max(1, np.abs(point.step).max()), state)
        x = x + np.asarray(step)
    return problem, x


def _momentum() -> Any:
    return optax.trace(0.5)


@jax.jit
def _with_momentum(step: Array, state: Any) -> tuple[Array, Any]:
    return _momentum().update(step, state)


def _climb(estimator: Estimator, problem: Problem, rule: Unplaced | None, x: np.ndarray) -> _Summit:
    if isinstance(rule, Cloud):
        problem, x = _approach(estimator, problem, rule, x)
    summit = _ascended(estimator, under(problem, rule, x), x)
    for _ in range(_MOST_PLACEMENTS if problem.model.population else 0):  # the grid follows the groups
        moved = under(problem, rule, summit.point.x)
        assert isinstance(moved.rule, Rule) and isinstance(summit.problem.rule, Rule)
        distance = np.abs(moved.rule.nodes - summit.problem.rule.nodes).max() / np.ptp(moved.rule.nodes)
        if summit.point.detail.runaway.any() or not distance > _IN_PLACE:
            break
        summit = _ascended(estimator, moved, summit.point.x)
    return summit


def _ascended(estimator: Estimator, problem: Problem, x: Array | np.ndarray) -> _Summit:
    """In compiled stretches, between which it can be interrupted."""
    history: list[np.ndarray] = []
    memory = blank = estimator.memory(len(x))
    for _ in range(estimator.max_evaluations // _STRETCH):
        (point, steps, values), learnt, stuck = fetched(climb(estimator, problem, x, memory, _STRETCH))
        history.append(values[bool(history) : steps])
        if point.halt or point.decrement < problem.tolerance or (steps == 1 and memory is blank):
            break
        x, memory = point.x, blank if stuck else learnt
    return _Summit(problem, point, np.concatenate(history))


def _on_a_plateau(estimator: Estimator, twins: tuple[Problem, Problem], point: Point) -> np.ndarray:
    """(I + 1,) steep items that fit as well when twice as steep. Their peak is a ripple on the way to infinity.

    If the climb found no peak at all, the steepest of them is to blame.
    """

    def height(x: np.ndarray) -> float:
        return float(np.mean([point_at(estimator, each, x).value for each in twins]))

    problem = twins[0]
    steepness, flat = np.asarray(point.detail.steepness) * problem.watched[:-1], np.zeros_like(problem.watched)
    probed = np.argsort(-steepness)[: min(_MOST_PROBES, (steepness > _PLATEAU_SLOPE).sum())]
    if not probed.size:
        return flat
    model, factors = problem.model, np.full(problem.model.preset.shape, 2.0)
    if model.guessing is not None:
        factors -= (model.guessing[:, None] @ model.contrasts)[:, 0]
    floor = height(np.asarray(point.x)) - _PLATEAU_DROP
    for item in probed:
        doubled = np.array(point.x)
        doubled[: model.free.size].reshape(model.free.shape)[item] *= factors[item, :, None]
        stalled = item == steepness.argmax() and point.decrement >= problem.tolerance
        flat[item] = stalled or height(doubled) > floor
    return flat


def _adrift(estimator: Estimator, problem: Problem, rule: Unplaced, point: Point) -> bool:
    """Whether a group, or a level of a covariate, is far from the rest and fits as well when further still."""
    model, x = problem.model, np.asarray(point.x)
    if not (model.population and problem.watched[-1]):
        return False
    linear, log_sds, _ = model.population.split(model.rest(x), model.n_factors)
    offsets = linear - np.outer(np.arange(len(linear)) < len(log_sds), linear[0])
    distances = np.abs(offsets / np.exp(log_sds[0])).ravel()
    for place in np.argsort(-distances)[: min(_MOST_PROBES, (distances > _FAR).sum())]:
        further = x.copy()
        further[model.free.size + model.n_correlations + place] += offsets.ravel()[place] / 2
        if point_at(estimator, under(problem, rule, further), further).value > point.value - _PLATEAU_DROP:
            return True
    return False


def _twin_agrees(estimator: Estimator, twin: Problem, point: Point) -> bool:
    if isinstance(twin.rule, Particles):  # by a climb, since a gradient within its noise can hide a long, flat ridge
        _, top, history = _ascended(estimator, twin, point.x)
        return bool(not top.halt and history[-1] - history[0] < _SAMPLED_GAIN * twin.model.free.sum())
    other = point_at(estimator, twin, point.x)
    decrement = (other.gradient - point.gradient) @ (other.step - point.step)
    return bool(abs(other.value - point.value) < _TWIN_VALUE and decrement < _TWIN_DECREMENT)
