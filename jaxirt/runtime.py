"""The JAX settings, threads, seeds and progress bars under which public calls run."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path

import jax
from threadpoolctl import ThreadpoolController
from tqdm.auto import tqdm

from .errors import whole_number

_IMPORTED_BY = os.getpid()


@contextmanager
def precise() -> Iterator[None]:
    """Allow float64 and forbid TF32 products, in this thread and for this block only."""
    # A CPU's products are exact already, and asking for it turns off its fast matrix-vector code.
    products = "default" if jax.default_backend() == "cpu" else "highest"
    with jax.enable_x64(True), jax.default_matmul_precision(products):
        yield


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """NumPy and SciPy each have a BLAS whose idle threads spin, on cores that the other or other work needs."""
    with _thread_pools().limit(limits=1, user_api="blas"):
        yield


@cache
def _thread_pools() -> ThreadpoolController:
    import_module("scipy.linalg")  # also JAX's LAPACK, which must be loaded before it can be limited
    return ThreadpoolController()


def keep_compiled_code() -> None:
    """Let this process reuse code that earlier ones compiled. It is executable, so only a private folder will do."""
    if jax.config.jax_compilation_cache_dir or os.name != "posix":
        return
    try:
        folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "jaxirt"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError, RuntimeError:
        return
    if folder.stat().st_uid == os.getuid() and folder.stat().st_mode & 0o777 == 0o700:
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.config.update("jax_traceback_in_locations_limit", 0)  # finding kept code means lowering it again


def was_forked() -> bool:
    """Whether this process is a fork of one that had loaded JAX, whose threads it then lacks."""
    return os.getpid() != _IMPORTED_BY


def settled_seed(seed: int | None) -> int:
    """The user's seed, or a fresh one to record."""
    return secrets.randbits(31) if seed is None else whole_number("seed", seed, 0, 2**63 - 1)


def progress_bar(total: int, unit: str, progress: bool | None) -> tqdm:
    """With `progress=None` it shows only in a terminal or notebook."""
    return tqdm(total=total, unit=unit, leave=False, disable=None if progress is None else not progress)


def cache_folder() -> Path | None:
    """Where this process keeps compiled code, if it does."""
    folder = jax.config.jax_enable_compilation_cache and jax.config.jax_compilation_cache_dir
    return Path(folder) if folder else None
