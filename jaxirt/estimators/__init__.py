"""Maximum likelihood methods, one a file. Each proposes directions to `numerics.ascent.ascend`."""

from collections.abc import Callable
from typing import NamedTuple

from ..numerics.ascent import Method
from . import accelerated, dlm, em
from .objective import Problem


def _no_memory(size: int) -> tuple:
    """Not a lambda, so that an estimator sent to a worker equals the last one, and reuses its compiled code."""
    return ()


class Estimator(NamedTuple):
    title: str
    method: Callable[[Problem], Method]
    tabulate: bool  # whether its steps agree with the interpolated likelihood
    max_evaluations: int
    memory: Callable[[int], tuple] = _no_memory  # with which the method starts, for this many parameters
    needs_grid: bool = False  # and each item's takers, so it takes at most three factors and no bifactor pattern


ESTIMATORS = {
    "auto": Estimator("accelerated EM", accelerated.method, True, 3000, accelerated.memory),
    "em": Estimator("plain EM", em.method, True, 50_000),
    "dlm": Estimator("discounted likelihood", dlm.method, False, 3000, needs_grid=True),
}
