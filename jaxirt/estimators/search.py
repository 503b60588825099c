"""The search for the maximum: compiled climbs, with the decisions between them made on the host.

A climb ends at a stationary point, or when an item runs away or outgrows the integration rule. A runaway gets the weak
prior. A stationary point counts only if the rule's staggered twin agrees with it; otherwise the rule is refined.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache, partial

import numpy as np
from jax import Array

from ..core.likelihood import typical_width
from ..numerics.ascent import HISTORY, Ascent, Point, ascend
from ..numerics.lockstep import batchable, fetched
from ..numerics.quadrature import Rule, rules
from . import Estimator
from .objective import TOLERANCE, Problem, evaluate

_STRETCH = HISTORY - 1  # evaluations in one compiled call: the longest that a batch waits for its slowest member
_TWIN_VALUE = 0.005  # the most by which the twin's log-likelihood may differ
_TWIN_DECREMENT = 1e-3  # and its maximum: about 0.03 standard errors
_PLATEAU_SLOPE = 6.0
_PLATEAU_DROP = 0.05  # in log-likelihood
_MOST_PROBES = 8


@dataclass(frozen=True)
class Maximum:
    problem: Problem
    start: np.ndarray
    point: Point
    history: np.ndarray  # the objective after each step, since the rule or the prior last changed
    stationary: bool
    accurate: bool  # the twin rule confirmed it
    stopped: np.ndarray  # (I + 1,) what ran away and, with no prior allowed, was left where it was


@batchable(static=1)
def climb(
    estimator: Estimator, problem: Problem, x: Array, memory: tuple, budget: Array
) -> tuple[Ascent, tuple, Array]:
    objective = partial(evaluate, problem, tabulate=estimator.tabulate)
    return ascend(objective, estimator.method(problem), x, memory, TOLERANCE, budget)


def _point_at(estimator: Estimator, problem: Problem, x: Array | np.ndarray) -> Point:
    """A climb of no steps, which needs no other compiled code."""
    return fetched(climb(estimator, problem, x, estimator.memory(len(x)), 1)[0].point)


@lru_cache(maxsize=64)
def integration_rules(shape: tuple[int, ...], level: int) -> tuple[Rule, Rule] | None:
    """Rules sized from the coefficients' shape alone, so that data sets of one shape share compiled code."""
    width, n_factors = typical_width(shape), shape[2] - 1
    while rules(n_factors, width) is None:
        width *= 1.1
    return rules(n_factors, width, level)


def maximise(estimator: Estimator, starts: Sequence[tuple[Problem, np.ndarray]], regularise: bool) -> Maximum:
    """Climb from every start, then settle the highest."""
    known = starts[0][0].data.abilities is not None
    level, twins = 0, None if known else integration_rules(starts[0][0].model.free.shape, 0)
    climbs = [_climb(estimator, problem._replace(rule=twins and twins[0]), x) for problem, x in starts]
    best = 0
    for index, (rival, _) in enumerate(climbs):
        if rival.value > climbs[best][0].value + 1e-4:
            best = index
    (problem, start), (point, history) = starts[best], climbs[best]
    stopped = np.zeros_like(problem.held)

    while True:
        x, runaway = np.asarray(point.x), point.detail.runaway
        stationary = bool(point.decrement < TOLERANCE)
        if twins and not point.halt:
            runaway = _on_a_plateau(estimator, problem, twins, point)
        if runaway.any():
            problem = problem._replace(watched=problem.watched & ~runaway)
            if regularise:
                problem = problem._replace(held=problem.held | runaway)
                sizes = [problem.model.free[0].size] * (len(runaway) - 1) + [problem.model.n_correlations]
                x = np.where(np.repeat(runaway, sizes), start, x)
            else:
                stopped |= runaway
                free = problem.model.free & ~runaway[:-1, None, None]
                problem = problem._replace(model=replace(problem.model, free=free))
        else:
            accurate = twins is None or (not point.halt and _twin_agrees(estimator, problem, twins[1], point))
            finer = None if accurate or stopped.any() else integration_rules(problem.model.free.shape, level + 1)
            if finer is not None:
                level, twins = level + 1, finer
            elif point.halt:  # no finer rule is on offer, so finish on this one
                problem = problem._replace(watched=np.zeros_like(problem.watched))
            else:
                final = problem._replace(rule=twins and twins[0])
                return Maximum(final, start, point, history, stationary, accurate, stopped)
        point, history = _climb(estimator, problem._replace(rule=twins and twins[0]), x)


def _climb(estimator: Estimator, problem: Problem, x: Array | np.ndarray) -> tuple[Point, np.ndarray]:
    """One climb, in compiled stretches between which it can be interrupted."""
    history: list[np.ndarray] = []
    memory = blank = estimator.memory(len(x))
    for _ in range(estimator.max_evaluations // _STRETCH):
        (point, steps, values), learnt, stuck = fetched(climb(estimator, problem, x, memory, _STRETCH))
        history.append(values[bool(history) : steps])
        if point.halt or point.decrement < TOLERANCE or (steps == 1 and memory is blank):
            break
        x, memory = point.x, blank if stuck else learnt
    return point, np.concatenate(history)


def _on_a_plateau(estimator: Estimator, problem: Problem, twins: tuple[Rule, Rule], point: Point) -> np.ndarray:
    """(I + 1,) steep items that fit as well when twice as steep. Their peak is a ripple on the way to infinity.

    If the climb found no peak at all, the steepest of them is to blame.
    """

    def height(x: np.ndarray) -> float:
        return float(np.mean([_point_at(estimator, problem._replace(rule=rule), x).value for rule in twins]))

    steepness, flat = np.asarray(point.detail.steepness) * problem.watched[:-1], np.zeros_like(problem.watched)
    probed = np.argsort(-steepness)[: min(_MOST_PROBES, (steepness > _PLATEAU_SLOPE).sum())]
    if not probed.size:
        return flat
    floor = height(np.asarray(point.x)) - _PLATEAU_DROP
    for item in probed:
        doubled = np.array(point.x)
        doubled[: problem.model.free.size].reshape(len(steepness), -1)[item] *= 2
        stalled = item == steepness.argmax() and point.decrement >= TOLERANCE
        flat[item] = stalled or height(doubled) > floor
    return flat


def _twin_agrees(estimator: Estimator, problem: Problem, twin: Rule, point: Point) -> bool:
    other = _point_at(estimator, problem._replace(rule=twin), point.x)
    decrement = (other.gradient - point.gradient) @ (other.step - point.step)
    return bool(abs(other.value - point.value) < _TWIN_VALUE and decrement < _TWIN_DECREMENT)
