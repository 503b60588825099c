"""Quicker compilation, for kernels that take longer to compile than to run.

On a CPU, XLA compiles each fusion apart, and its tree reductions make three fusions of every sum. Without them, and
without LLVM's costlier passes, a fit compiles in two thirds of the time and runs as fast. Long sums then need float64.

On a GPU, most of the time goes on compiling and timing rival kernels for each matrix product. The winner can change
from one process to the next, and with it the rounding. cuBLAS's own choice needs no trial, and is always the same.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import jax

_HASTY = {"xla_disable_hlo_passes": "tree_reduction_rewriter", "xla_backend_optimization_level": 1}
_UNTUNED = {"xla_gpu_autotune_level": 0, "xla_gpu_enable_triton_gemm": False}


class Compiled:
    """A jitted function whose first `static` arguments are static. `hasty` asks for the CPU's options too."""

    def __init__(self, function: Callable[..., Any], static: int, hasty: bool) -> None:
        jit = partial(jax.jit, function, static_argnums=range(static))
        self.jitted, self.static = jit(), static
        self._by_platform = {"gpu": jit(compiler_options=_UNTUNED)}
        if hasty:
            self._by_platform["cpu"] = jit(compiler_options=_HASTY)

    def __call__(self, *arguments: Any) -> Any:
        own = self._by_platform.get(jax.default_backend())
        if own is None or any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(arguments[self.static :])):
            return self.jitted(*arguments)  # JAX takes compiler options only from the host
        return own(*arguments)


def compiled(static: int = 0, hasty: bool = False) -> Callable[[Callable[..., Any]], Compiled]:
    """`jax.jit` for a kernel with matrix products."""
    return partial(Compiled, static=static, hasty=hasty)
