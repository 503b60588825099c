"""The one chain driver: dispersed starts, warm-up, thinning, and running summaries of ability.

Chains advance in short compiled stretches, so a run shows progress and can be interrupted. Each random key depends only
on the seed, the chain and the sweep, so the draws do not depend on where the stretches end.
"""

import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from threading import Event
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..numerics.blocks import zeros_like_result
from ..runtime import precise
from . import Sampler
from .approximation import Approximation, centred_on, dispersed
from .target import Position, Target, constrained, facing, unconstrained

_MOST_DRAWS = 250  # in one stretch
_SECONDS = 0.3  # that a stretch should last
_FEWEST_TO_RECENTRE = 40  # warm-up draws


class Chains(NamedTuple):
    x: np.ndarray  # (chains, draws, P)
    statistics: dict[str, np.ndarray]  # each (chains, draws)
    mean: np.ndarray  # (m, N) of ability, over all chains and draws
    sd: np.ndarray


@partial(jax.jit, static_argnames=("sampler", "symmetric"))
def stretch(
    sampler: Sampler,
    symmetric: bool,
    target: Target,
    approximation: Approximation,
    states: Any,
    keys: Array,
    plan: Array,
) -> tuple[Any, tuple, Array]:
    """Advance some chains. `plan` is the first draw's number, how many to make, the thinning, and whether to tune.

    Returns the states, the draws with their statistics, and the sums of ability and of its square.
    """
    first, count, thin, tuning = plan
    reference = constrained(target, approximation.centre)[0]
    step = jax.jit(sampler.step, inline=True)  # traced once, for its shapes and for the loop

    def chain(state: Any, key: Array) -> tuple[Any, tuple, Array]:
        blank = zeros_like_result(step, key, target, approximation, state, tuning > 0)[1]

        def draw(index: Array, carried: tuple) -> tuple:
            def sweep(turn: Array, current: tuple) -> tuple:
                own = jax.random.fold_in(jax.random.fold_in(key, first + index), turn)
                return step(own, target, approximation, current[0], tuning > 0)

            state, statistics = jax.lax.fori_loop(0, thin, sweep, (carried[0], blank))
            x, abilities = facing(target, state.position, reference) if symmetric else state.position
            kept = jax.tree.map(lambda store, new: store.at[index].set(new), carried[1], (x, statistics))
            return state, kept, carried[2] + jnp.stack([abilities, abilities.astype(float) ** 2])

        store = jax.tree.map(lambda one: jnp.zeros((_MOST_DRAWS, *one.shape), one.dtype), (reference, blank))
        return jax.lax.fori_loop(0, count, draw, (state, store, jnp.zeros((2, *state.position.abilities.shape))))

    return jax.vmap(chain)(states, keys)


def run(
    sampler: Sampler,
    target: Target,
    approximation: Approximation,
    *,
    chains: int,
    warmup: int,
    draws: int,
    thin: int,
    seed: int,
    progress: Callable[[int], object],
) -> Chains:
    """Run all the chains. `progress` is told of each batch of draws."""
    keys = np.array([np.random.SeedSequence([seed, 2, chain]).generate_state(2) for chain in range(chains)])
    positions = [dispersed(target, approximation, np.random.default_rng([seed, 3, chain])) for chain in range(chains)]
    # An accelerator runs every chain in one batch. A CPU takes one batch on each core.
    cores = (os.cpu_count() or 1) if jax.default_backend() == "cpu" else 1
    groups = np.arange(chains).reshape(max(n for n in range(1, min(cores, chains) + 1) if chains % n == 0), -1)
    stop = Event()

    def started(positions: list[Position]) -> Sequence:
        states = [sampler.init(target, approximation, position) for position in positions]
        return [jax.tree.map(lambda *leaves: np.stack(leaves), *(states[chain] for chain in group)) for group in groups]

    def advance(first: int, count: int, tuning: bool, states: Any, group: np.ndarray) -> tuple:
        kept, sums, done, size = [], 0, 0, 1
        with precise():
            while done < count and not stop.is_set():
                size, began = min(size, count - done), time.perf_counter()
                plan = np.array([first + done, size, thin, tuning])
                states, new, more = jax.device_get(
                    stretch(sampler, target.priors.symmetric, target, approximation, states, keys[group], plan)
                )
                kept.append(jax.tree.map(lambda store, size=size: store[:, :size].copy(), new))
                sums, done = sums + more.sum(axis=0), done + size
                progress(size * len(group))
                size = int(np.clip(size * _SECONDS / (time.perf_counter() - began), 1, _MOST_DRAWS))
        return states, jax.tree.map(lambda *parts: np.concatenate(parts, axis=1), *kept), sums

    def phase(first: int, count: int, tuning: bool, states: Sequence) -> tuple:
        with ThreadPoolExecutor(len(groups)) as pool:
            try:
                states, kept, sums = zip(*pool.map(partial(advance, first, count, tuning), states, groups), strict=True)
            except BaseException:
                stop.set()
                raise
        return states, *jax.tree.map(lambda *parts: np.concatenate(parts), *kept), sum(sums)

    states, early = started(positions), warmup // 2 if warmup >= _FEWEST_TO_RECENTRE else 0
    if early:
        states, x, _, _ = phase(0, early, True, states)
        positions = [
            jax.tree.map(lambda leaf, at=at: leaf[at], each.position)
            for each in states
            for at in range(groups.shape[1])
        ]
        approximation = centred_on(
            target, approximation.cells, unconstrained(target, x[:, early // 4 :]).mean(axis=(0, 1))
        )
        states = started(positions)
    if warmup:
        states = phase(early, warmup - early, True, states)[0]
    _, x, statistics, sums = phase(warmup, draws, False, states)
    mean, square = sums / (chains * draws)
    return Chains(x, statistics, mean, np.sqrt(np.maximum(square - mean**2, 0)))
