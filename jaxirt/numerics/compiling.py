"""Quicker compilation on a CPU, for kernels that take longer to compile than to run.

XLA compiles each fusion apart, and its tree reductions make three fusions of every sum. Without them, and without
LLVM's costlier passes, a fit compiles in two thirds of the time and runs as fast. Long sums then need float64.
"""

from collections.abc import Callable
from typing import Any

import jax

_HASTY = {"xla_disable_hlo_passes": "tree_reduction_rewriter", "xla_backend_optimization_level": 1}


def hasty_jit(function: Callable[..., Any], static: int = 0) -> Callable[..., Any]:
    """Its first `static` arguments are static. JAX takes compiler options only from the host, and not in a trace."""
    usual, hasty = (jax.jit(function, static_argnums=range(static), compiler_options=own) for own in (None, _HASTY))
    return lambda *arguments: (hasty if jax.default_backend() == "cpu" else usual)(*arguments)
