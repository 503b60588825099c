"""The default: quasi-Newton acceleration (Jamshidian and Jennrich 1997) of parameter-expanded EM.

The EM step serves as the starting matrix of limited-memory BFGS, which learns the missing information as it goes.
"""

from functools import lru_cache

from ..numerics.ascent import Method, blank_memory, quasi_newton
from .objective import Problem, precondition

_DEPTH = 12


def method(problem: Problem) -> Method:
    return quasi_newton(lambda point, vector: precondition(problem, point.x, point.detail.covariance, vector))


@lru_cache(maxsize=4)
def memory(size: int) -> tuple:
    return blank_memory(size, _DEPTH)
