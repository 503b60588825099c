"""The default: quasi-Newton acceleration (Jamshidian and Jennrich 1997) of parameter-expanded EM.

The EM step serves as the starting matrix of limited-memory BFGS, which learns the missing information as it goes.
"""

from ..numerics.ascent import Method, quasi_newton
from .objective import Problem, precondition

_DEPTH = 12


def method(problem: Problem) -> Method:
    return quasi_newton(
        lambda point, vector: precondition(problem, point.x, point.detail.covariance, vector),
        size=problem.model.free.size + problem.model.n_correlations,
        depth=_DEPTH,
    )
