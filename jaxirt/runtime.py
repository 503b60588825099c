"""The JAX settings and seeds under which public calls run."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager

import jax

from .errors import whole_number


@contextmanager
def precise() -> Iterator[None]:
    """Allow float64 and forbid TF32 products, in this thread and for this block only."""
    # A CPU's products are exact already, and asking for it turns off its fast matrix-vector code.
    products = "default" if jax.default_backend() == "cpu" else "highest"
    with jax.enable_x64(True), jax.default_matmul_precision(products):
        yield


def settled_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one to record."""
    return secrets.randbits(31) if seed is None else whole_number("seed", seed, 0, 2**63 - 1)
