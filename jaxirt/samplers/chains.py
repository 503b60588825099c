"""The one chain driver: dispersed starts, warm-up, thinning, running summaries of ability, and checkpoints.

Chains advance together in short compiled stretches, so a run shows progress and can be interrupted. Each random key
depends only on the seed, the chain and the sweep, so the draws do not depend on where the stretches end.
"""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from operator import itemgetter
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..errors import DataError
from ..numerics.blocks import zeros_like_result
from ..numerics.compiling import compiled
from ..numerics.devices import accelerator_bytes, host_threads, over_devices
from ..numerics.lockstep import batchable, fetched, in_lockstep
from ..numerics.random import fast_key
from ..runtime import precise
from . import Sampler
from .alignment import Symmetry, aligned
from .approximation import Approximation, centred_on, dispersed
from .target import Position, Target, constrained, unconstrained

_CELL_BYTES = 64  # allowed to each chain for each cell: room for sixteen arrays in float32
_MOST_DRAWS, _MOST_STORED = 250, 2**22  # in one stretch: each chain's draws, and the numbers in all of them
_FEWEST_VMAPPED = 128  # chains on an accelerator, for their starts to repay a kernel of their own
_SECONDS = 0.4  # that a stretch should last
_FEWEST_TO_RECENTRE = 40  # warm-up draws


class Draws(NamedTuple):
    x: np.ndarray  # (chains, draws, P)
    statistics: dict[str, np.ndarray]  # each (chains, draws)
    sums: np.ndarray  # (2, m, N) of ability and of its square, over all chains and draws


class Checkpoint(NamedTuple):
    """With the target, all that is needed to go on."""

    centre: np.ndarray  # of the approximation
    x: np.ndarray  # (chains, P)
    abilities: np.ndarray  # (chains, m, N)
    memory: np.ndarray  # (chains, any) each state's own, flattened


Shared = tuple[Target, Approximation, tuple]
"""What all chains have in common. Last come the first draw's number, the count, the thinning, and whether to tune."""


def _most_draws(target: Target, n_chains: int) -> int:
    return max(8, min(_MOST_DRAWS, _MOST_STORED // (n_chains * target.model.free.size)))


@batchable(static=2)
def stretch(sampler: Sampler, symmetry: Symmetry, shared: Shared, own: tuple[Any, Array]) -> tuple[Any, tuple, Array]:
    """Advance some chains, given their `own` states and seeds.

    Returns the states, the draws with their statistics, and the sums of ability and of its square.
    """
    (target, approximation, plan), (states, seeds) = shared, own
    first, count, thin, tuning = plan
    reference, room = constrained(target, approximation.centre)[0], _most_draws(target, len(seeds))
    step = jax.jit(sampler.sweep, inline=True)  # traced once, for its shapes and for the loop

    def chain(state: Any, key: Array) -> tuple[Any, tuple, Array]:
        blank = zeros_like_result(step, key, target, approximation, state, tuning > 0)[1]

        def draw(index: Array, carried: tuple) -> tuple:
            def sweep(turn: Array, current: tuple) -> tuple:
                own = jax.random.fold_in(jax.random.fold_in(key, first + index), turn)
                return step(own, target, approximation, current[0], tuning > 0)

            state, statistics = jax.lax.fori_loop(0, thin, sweep, (carried[0], blank))
            x, abilities = aligned(symmetry, target, state.position, reference)
            kept = jax.tree.map(lambda store, new: store.at[index].set(new), carried[1], (x, statistics))
            return state, kept, carried[2] + jnp.stack([abilities, abilities.astype(float) ** 2])

        store = jax.tree.map(lambda one: jnp.zeros((room, *one.shape), one.dtype), (reference, blank))
        return jax.lax.fori_loop(0, count, draw, (state, store, jnp.zeros((2, *state.position.abilities.shape))))

    return jax.vmap(chain)(states, fast_key(seeds))


@compiled(static=2)
def sharded_stretch(sampler: Sampler, symmetry: Symmetry, shared: Shared, own: tuple[Any, Array]) -> tuple:
    return over_devices(partial(stretch, sampler, symmetry), shared, own)


@compiled(static=1)
def _vmapped(function: Callable[..., Any], shared: tuple, own: Any) -> Any:
    return over_devices(lambda shared, own: jax.vmap(partial(function, *shared))(own), shared, own)


def _rows(arrays: Any, index: Any) -> Any:
    return jax.tree.map(itemgetter(index), arrays)


def _joined(parts: Sequence, axis: int) -> Any:
    return jax.tree.map(lambda *leaves: np.concatenate(leaves, axis), *parts)


class Run:
    """Chains in progress. Begin with `warm_up` or `resume`. `progress` is told of each batch of draws."""

    def __init__(
        self,
        sampler: Sampler,
        symmetry: Symmetry,
        target: Target,
        chains: int,
        thin: int,
        seed: int,
        progress: Callable[[int], object],
    ) -> None:
        self.sampler, self.symmetry, self.target = sampler, symmetry, target
        self.chains, self.thin, self.seed, self.progress = chains, thin, seed, progress
        self.done, self.interrupted, self._size = 0, False, 1
        self._states: Any = None  # of all the chains, stacked
        # Chains are dealt out among devices, or one CPU's cores, with repeats to fill the last share. In lockstep it is
        # the replications that are dealt out.
        devices, threads = (1, 1) if in_lockstep() else (jax.local_device_count(), min(host_threads(), chains))
        share = -(-chains // (devices * threads))
        if (free := None if in_lockstep() else accelerator_bytes()) is not None:  # the groups then take turns
            turns = -(-share // max(1, free // (_CELL_BYTES * target.chosen.size)))
            share = -(-share // turns)
        share, self._threads = share * devices, threads
        self._groups = np.resize(np.arange(chains), (-(-chains // share), share))
        self._vmapped, self._most = free is not None and chains >= _FEWEST_VMAPPED, _most_draws(target, share)
        self._stretch: Callable = sharded_stretch if devices > 1 else stretch

    def warm_up(self, approximation: Approximation, count: int) -> None:
        generators = [np.random.default_rng([self.seed, 3, chain]) for chain in range(self.chains)]
        self._place(approximation, dispersed(self.target, approximation, generators, self._for_each))
        if self.sampler.whitened and count >= _FEWEST_TO_RECENTRE:
            x = self.advance(count // 2, tuning=True).x
            centre = unconstrained(self.target, x[:, count // 8 :]).mean(axis=(0, 1))
            self._place(centred_on(self.target, centre), self._states.position)
        if count:
            self.advance(count - self.done, tuning=True)

    def checkpoint(self) -> Checkpoint:
        leaves = [leaf.reshape(self.chains, -1) for leaf in jax.tree.leaves(self._states.memory)]
        (x, abilities), none = self._states.position, np.zeros((self.chains, 0))
        return Checkpoint(self._approximation.centre, x, abilities, np.hstack([none, *leaves]))

    def resume(self, checkpoint: Checkpoint, done: int) -> None:
        """Go on from a checkpoint made after `done` draws, warm-up included."""
        centre, x, abilities, memory = checkpoint
        self._place(centred_on(self.target, centre), Position(x, abilities.astype("float32")))
        leaves, structure = jax.tree.flatten(self._states.memory)
        if memory.shape[1] != sum(leaf[0].size for leaf in leaves):
            raise DataError("The saved tuning of these chains is damaged, so they cannot be extended.")
        parts = np.split(memory, np.cumsum([leaf[0].size for leaf in leaves], dtype=int), axis=1)
        saved = [part.reshape(leaf.shape).astype(leaf.dtype) for leaf, part in zip(leaves, parts, strict=False)]
        self._states, self.done = self._states._replace(memory=jax.tree.unflatten(structure, saved)), done

    def _place(self, approximation: Approximation, positions: Position) -> None:
        states = self._for_each(self.sampler.init, (self.target, approximation), positions)
        self._approximation, self._states = approximation, states

    def _for_each(self, function: Callable[..., Any], shared: tuple, own: Any) -> Any:
        """`function(*shared, row)` for each chain's row of `own`, stacked on the host."""
        if self._vmapped:
            parts = [fetched(_vmapped(function, shared, _rows(own, group))) for group in self._groups]
            return _rows(_joined(parts, 0), slice(self.chains))
        rows = [function(*shared, _rows(own, chain)) for chain in range(self.chains)]
        return jax.tree.map(lambda *leaves: np.stack(leaves), *fetched(rows))

    def advance(self, count: int, tuning: bool = False) -> Draws:
        """Make `count` more draws. Ctrl-C, once past warm-up, sets `interrupted` and gives those already made."""
        seeds = np.array([np.random.SeedSequence([self.seed, 2, n]).generate_state(2) for n in range(self.chains)])

        def batch(states: Any, plan: tuple, group: np.ndarray) -> tuple:
            shared, own = (self.target, self._approximation, plan), _rows((states, seeds), group)
            with precise():
                states, store, sums = fetched(self._stretch(self.sampler, self.symmetry, shared, own))
            return states, _rows(store, np.s_[:, : plan[1]]), sums

        # One tuple, replaced in one step, so that an interruption finds the states, draws and sums in agreement.
        so_far: tuple = self._states, (), 0, 0
        with ThreadPoolExecutor(self._threads) as pool:
            try:
                while (made := so_far[3]) < count:
                    if in_lockstep():  # only stretches of one length share a batch
                        self._size = max(1, self._most // self.thin)
                    size, began = min(self._size, count - made), time.perf_counter()
                    each = partial(batch, so_far[0], (self.done + made, size, self.thin, int(tuning)))
                    parts = list((pool.map if self._threads > 1 else map)(each, self._groups))
                    states, new, sums = _rows(_joined(parts, 0), slice(self.chains))
                    so_far = states, (*so_far[1], new), so_far[2] + sums.sum(axis=0), made + size
                    self._size = int(np.clip(size * _SECONDS / (time.perf_counter() - began), 1, self._most))
                    self.progress(size * self.chains)
            except KeyboardInterrupt:
                if tuning or not so_far[3]:
                    raise
                self.interrupted = True
        self._states, kept, sums, made = so_far
        self.done += made
        return Draws(*_joined(kept, 1), sums)  # type: ignore[call-arg]
