"""The default sampler: split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal 2014).

In the coordinates of `approximation` the posterior is standard normal times a small remainder. The normal part moves
by its exact flow, a rotation, and only the remainder needs gradients. A quarter turn would give an independent draw; a
little more suits skewed posteriors, which are wider than their approximation. A Metropolis step makes the chain exact.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from . import tuning as tuners
from . import whitened
from .approximation import Approximation
from .population import joint_moves
from .roots import Structured
from .target import Target
from .whitened import Pair, Point, State, half_square, mixed, normal_like, point_at, point_of

_USUAL = 2.0, 0.9  # the radians in a trajectory, and the acceptance rate to tune for
_CAREFUL = 2.4, 0.98  # small data sets have long tails that need short steps, and they can afford them
_SMALL = 25_000  # cells
_FIRST_STEP = 0.25
_MOST_STEPS = 64
_DIVERGENT = 1000.0  # an error in the energy

init = partial(whitened.init, _FIRST_STEP)


def step(key: Array, target: Target, approximation: Approximation, state: State, tuning: Array) -> tuple[State, dict]:
    (old, tuner), (turn, aim) = state, _CAREFUL if target.answered.size <= _SMALL else _USUAL
    keys, longest = jax.random.split(key, 3), tuners.size(tuner, tuning)
    n_steps = jnp.clip(jnp.ceil(turn / longest), 2, _MOST_STEPS).astype(int)
    # Jitter breaks resonance. One trajectory in twenty creeps, to free a chain where the tuned step is unstable.
    jitter, creep = jax.random.uniform(keys[0], (2,))
    size = jnp.minimum(longest, turn / n_steps) * jnp.where(creep < 0.05, 0.2, 0.85 + 0.3 * jitter)

    def advance(place: Pair, momentum: Pair, force: Pair) -> tuple[Point, Pair]:
        momentum = mixed(1, momentum, size / 2, force)
        point = point_at(target, approximation, mixed(jnp.cos(size), place, jnp.sin(size), momentum))
        return point, mixed(1, mixed(jnp.cos(size), momentum, -jnp.sin(size), place), size / 2, point.force)

    def inner(_: int, moving: tuple) -> tuple:
        point, momentum = advance(*moving)
        return point.place, momentum, point.force  # without the value, so that its logarithms are never computed

    def energy(point: Point, momentum: Pair) -> Array:
        return half_square(point.place) + half_square(momentum) - point.remainder

    momentum = normal_like(keys[1], old.place)
    new, last = advance(*jax.lax.fori_loop(1, n_steps, inner, (old.place, momentum, old.force)))
    before, after = energy(old, momentum), energy(new, last)
    point, moved, acceptance = tuners.accepted(keys[2], before - after, old, new)
    if isinstance(approximation.root, Structured) and target.model.n_factors == 1:
        # With thousands of items, the path along the scale's origin and unit curves too much for a trajectory.
        point = point_of(target, approximation, joint_moves(jax.random.fold_in(key, 3), target, point.position))
    return State(point, tuners.updated(tuner, tuning, acceptance, aim)), {
        "acceptance_rate": acceptance,
        "diverging": ~(after - before < _DIVERGENT),
        "energy": jnp.where(moved, after, before),
        "n_steps": n_steps,
        "step_size": size,
    }
