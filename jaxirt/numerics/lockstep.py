"""Run ordinary host code for many jobs at once, and their compiled calls in batches.

Each job is a coroutine (a greenlet). It runs until it calls a `batchable` kernel, and waits there. Calls of one kernel
on one shape are stacked into a single compiled call, and each job goes on with its own row of the result. Jobs need not
make the same calls: one that needs more steps, or a finer rule, joins a later batch and holds nobody up.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
from greenlet import getcurrent, greenlet
from jax.lax import optimization_barrier as barrier

from .blocks import zeros_like_result
from .compiling import Compiled, compiled
from .devices import over_devices

IN_FLIGHT = 2  # batches' worth of jobs that are begun and not finished
_SLIGHT = 2**19  # bytes that a compiled call takes from NumPy at no cost worth saving


class Batching(NamedTuple):
    width: int  # calls in a batch: 1, or a multiple of the number of devices
    vectorised: bool  # by vmap; otherwise by a compiled loop, in which each job's arrays stay in a CPU's cache


Around = Callable[[], AbstractContextManager]


class _Lane(greenlet):
    """Runs one job after another."""

    stacked: bool


class _Call(NamedTuple):
    """What must agree for calls to share a batch."""

    kernel: Callable[..., Any]
    static: tuple
    structure: Any
    shapes: tuple  # of each array, or the value of each Python number


class Kernel(Compiled):
    """Outside `together` it is nothing more than a compiled function."""

    def __call__(self, *arguments: Any) -> Any:
        if (lane := getcurrent()).__class__ is not _Lane:
            return super().__call__(*arguments)
        leaves, structure = jax.tree_util.tree_flatten(arguments[self.static :])
        shapes = tuple([getattr(leaf, "shape", leaf) for leaf in leaves])
        assert lane.parent is not None
        return lane.parent.switch((_Call(self.jitted, arguments[: self.static], structure, shapes), leaves))


def batchable(static: int = 0, hasty: bool = False) -> Callable[[Callable[..., Any]], Kernel]:
    """`compiled`, for a kernel that a job's host code calls. `hasty` applies only outside `together`.

    A job pauses in the call, so it must not be tracing or hold a lock.
    """
    return partial(Kernel, static=static, hasty=hasty)


def in_lockstep() -> bool:
    return isinstance(getcurrent(), _Lane)


def placed[T](arrays: T) -> T:
    """On the device, unless they are to be stacked on the host first, or a CPU would take longer to place them."""
    if getattr(getcurrent(), "stacked", False) or (jax.default_backend() == "cpu" and _bytes(arrays) < _SLIGHT):
        return arrays
    return jax.device_put(arrays)


def _bytes(arrays: Any) -> int:
    return sum(getattr(leaf, "nbytes", 0) for leaf in jax.tree.leaves(arrays))


def fetched[T](result: T) -> T:
    """A batchable kernel's result as NumPy arrays, which a row of a batch already is."""
    if getattr(getcurrent(), "stacked", False):
        return result
    return jax.tree.map(np.asarray, result) if jax.default_backend() == "cpu" else jax.device_get(result)


@compiled(static=4)
def batch(kernel: Callable, static: tuple, structure: Any, vectorised: bool, numbers: list, rows: tuple) -> Any:
    """`rows` holds which rows are in use, and the stacked arrays. Each leaf is in that or in `numbers`, and None in
    the other. Python numbers are not stacked, so that they promote types as they do in a single call."""

    def on_one_device(numbers: list, rows: tuple) -> Any:
        def one(arrays: list) -> Any:
            leaves = [number if array is None else array for number, array in zip(numbers, arrays, strict=True)]
            return kernel(*static, *jax.tree.unflatten(structure, leaves))

        used, arrays = rows
        if vectorised:
            return jax.vmap(one)(arrays)

        def fill(row: Any, results: Any) -> Any:
            # The barriers keep XLA from fusing a row's arithmetic into the copies, which it does not vectorise.
            new = barrier(one(barrier(jax.tree.map(lambda array: array[row], arrays))))
            return jax.tree.map(
                lambda store, own: jax.lax.dynamic_update_index_in_dim(store, own, row, 0), results, new
            )

        blank = zeros_like_result(one, jax.tree.map(lambda array: array[0], arrays))
        return jax.lax.fori_loop(0, used.sum(), fill, jax.tree.map(lambda one: one[None].repeat(len(used), 0), blank))

    return over_devices(on_one_device, numbers, rows)


def _answers(call: _Call, calls: tuple[list, ...], batching: Batching, around: Around) -> list:
    if batching.width == 1:
        with around():
            return [jax.block_until_ready(call.kernel(*call.static, *call.structure.unflatten(calls[0])))]
    # Calls are dealt out in turn, so that a batch which is not full uses every device. Spare rows repeat the last.
    dealt = np.arange(batching.width).reshape(-1, jax.local_device_count()).T.ravel()
    padded = zip(*(calls[min(index, len(calls) - 1)] for index in dealt.tolist()), strict=True)
    numbers = [None if isinstance(shape, tuple) else shape for shape in call.shapes]
    arrays = [np.array(own) if number is None else None for number, own in zip(numbers, padded, strict=True)]
    used, rows = dealt < len(calls), dealt.argsort()[: len(calls)]
    with around():
        stacked = jax.block_until_ready(batch(*call[:3], batching.vectorised, numbers, (used, arrays)))
    leaves, structure = jax.tree.flatten(stacked)
    every = list(zip(*map(np.asarray, leaves), strict=True))
    return [jax.tree.unflatten(structure, every[row]) for row in rows]


def together[T](jobs: Sequence[Callable[[], T]], batching: Batching, around: Around = nullcontext) -> list[T]:
    """The result of each job. Each compiled call runs inside `around()`, which may raise to stop them all."""
    results: list[Any] = [None] * len(jobs)
    unclaimed, waiting = iter(enumerate(jobs)), dict[_Call, list[tuple[_Lane, list]]]()

    def work() -> None:
        for number, job in unclaimed:
            results[number] = job()

    def resume(lane: _Lane, *answer: Any) -> None:
        if request := lane.switch(*answer):
            waiting.setdefault(request[0], []).append((lane, request[1]))

    # Lanes to spare let full batches form while some jobs wait for others of their kind.
    lanes = [_Lane(work) for _ in range(min(len(jobs), IN_FLIGHT * batching.width - 1))]
    try:
        for lane in lanes:
            lane.stacked = batching.width > 1
            resume(lane)
        while waiting:
            call = max(waiting, key=lambda each: len(waiting[each]))
            queue = waiting.pop(call)
            if rest := queue[batching.width :]:
                waiting[call] = rest
            owners, calls = zip(*queue[: batching.width], strict=True)
            for lane, answer in zip(owners, _answers(call, calls, batching, around), strict=True):
                resume(lane, answer)
    finally:
        for lane in lanes:  # unwind them now, so that their `with` blocks do not end after the caller's
            lane.throw()
    return results


def on_the_host[T](job: Callable[[], T]) -> T:
    """Run host code whose arrays are not to be `placed`, and so claim no accelerator."""
    return together([job], Batching(2 * jax.local_device_count(), vectorised=False))[0]
