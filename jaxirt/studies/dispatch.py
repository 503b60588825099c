"""Hand batches to this process's threads, or to the user's executor, and collect each as it ends."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from threading import Event, Lock

import cloudpickle
import jax
import numpy as np

from ..errors import DataError
from ..numerics.devices import accelerator_bytes, host_bytes, host_threads
from ..numerics.lockstep import IN_FLIGHT
from ..runtime import one_blas_thread, was_forked
from .batches import Batch, batching, is_sampled, n_cells, run, working_bytes
from .outcomes import Outcomes
from .plan import Condition

_MOST_THREADS = 8  # more only queue for Python's lock
_BATCH_CELLS, _SAMPLED_CELLS, _MOST_IN_BATCH = 2**23, 2**15, 512  # about a second of one core's work


def run_all(
    work: Sequence[tuple[Condition, np.ndarray]],
    seed: int,
    batch_size: int | None,
    executor: Executor | None,
    finished: Callable[[list[Outcomes]], object],
) -> None:
    """Run these replications of each condition."""
    if not work:
        return
    threads = None if executor else _threads([condition for condition, _ in work])
    batches = [
        Batch(condition, seed, numbers[start : start + size])
        for condition, numbers in work
        for size in [batch_size or _size(condition, len(numbers), threads)]
        for start in range(0, len(numbers), size)
    ]
    batches.sort(key=lambda batch: batch.replications[0])  # so that a study that is cut short has some of each
    if executor:
        packed = {id(condition): cloudpickle.dumps(condition) for condition, _ in work}  # it may hold a lambda
        with one_blas_thread():  # workers that are threads would otherwise restore each other's limit
            _collect(lambda batch: executor.submit(_remote, packed[id(batch.condition)], *batch[1:]), batches, finished)
    else:
        _run_here(batches, threads, finished)


def _run_here(batches: list[Batch], threads: int | None, finished: Callable[[list[Outcomes]], object]) -> None:
    """Threads take turns at host code, and overlap their compiled calls. Left to Python's lock they would thrash."""
    stop, turn = Event(), Lock()

    @contextmanager
    def giving_way() -> Iterator[None]:
        if stop.is_set():
            raise CancelledError
        turn.release()
        try:
            yield
        finally:
            turn.acquire()

    def in_turn(batch: Batch) -> list[Outcomes]:
        with turn:
            return run(batch, giving_way)

    with one_blas_thread(), ThreadPoolExecutor(threads) as pool:
        try:
            _collect(lambda batch: pool.submit(in_turn, batch), batches, finished)
        finally:
            stop.set()


def _threads(conditions: list[Condition]) -> int:
    """One for each core, and one for host code. An accelerator gets one, as its batches are sized to its memory."""
    most = min(_MOST_THREADS, host_bytes() // 2 // max(map(working_bytes, conditions)))
    return 1 if accelerator_bytes() else max(1, min(host_threads() + 1, most))


def _size(condition: Condition, count: int, threads: int | None) -> int:
    """`threads` is None if other processes will do the work, on hardware that this one cannot see."""
    size = (_SAMPLED_CELLS if is_sampled(condition) else _BATCH_CELLS) // n_cells(condition) // len(condition.cells)
    size = min(size, _MOST_IN_BATCH, -(-count // (threads or 16)))
    if threads is None or (jax.local_device_count() == 1 and not accelerator_bytes()):
        return max(size, 1)
    return max(size, IN_FLIGHT * batching(condition, count).width)  # padding wastes these devices' time


def _collect(
    submit: Callable[[Batch], Future], batches: list[Batch], finished: Callable[[list[Outcomes]], object]
) -> None:
    pending: set[Future] = set()
    try:
        pending.update(map(submit, batches))
        for future in as_completed(pending):
            pending.remove(future)
            finished(future.result())
    finally:
        for future in [future for future in pending if not future.cancel()]:
            if future.done() and future.exception() is None:  # whatever stopped the study, keep what has ended
                finished(future.result())


def _remote(condition: bytes, *rest: object) -> list[Outcomes]:
    if was_forked():
        raise DataError(
            "executor= forks its workers, and JAX hangs in a forked process. Give ProcessPoolExecutor "
            "mp_context=multiprocessing.get_context('spawn')."
        )
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or the first worker takes most of the GPU
    with one_blas_thread():
        return run(Batch(cloudpickle.loads(condition), *rest))  # type: ignore[arg-type]
