"""The default sampler: split Hamiltonian Monte Carlo (Shahbaba, Lan, Johnson and Neal 2014).

In the coordinates of `approximation` the posterior is standard normal times a small remainder. The normal part moves
by its exact flow, a rotation, and only the remainder needs gradients. A quarter turn would give an independent draw; a
little more suits skewed posteriors, which are wider than their approximation. A Metropolis step makes the chain exact.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from .approximation import Approximation, density_and_gradient, standardised
from .target import Position, Target, unconstrained

_TURN = 2.0  # radians in a trajectory
_FIRST_STEP = 0.25
_MOST_STEPS = 64
_ACCEPTANCE = 0.9
_DIVERGENT = 1000.0  # an error in the energy

Pair = tuple[Array, Array]
"""Something for the whitened item parameters, and the same for z."""


class Point(NamedTuple):
    place: Pair
    remainder: Array  # the log density, less that of the standard normal
    force: Pair  # its gradient
    position: Position


class State(NamedTuple):
    point: Point
    tuner: Any  # dual averaging of the step size

    @property
    def position(self) -> Position:
        return self.point.position


def _tuning() -> tuple:
    from blackjax.adaptation.step_size import dual_averaging_adaptation

    return dual_averaging_adaptation(_ACCEPTANCE, gamma=0.2)


def _half_square(pair: Pair) -> Array:
    return ((pair[0] ** 2).sum() + (pair[1] ** 2).sum(dtype=float)) / 2


def _point(target: Target, approximation: Approximation, place: Pair) -> Point:
    (cells, centre, root), (u, z) = approximation, place
    (value, position), (by_free, by_z) = density_and_gradient(target, cells, centre + root @ u, z)
    return Point(place, value + _half_square(place), (by_free @ root + u, by_z + z), position)


def init(target: Target, approximation: Approximation, position: Position) -> State:
    cells, centre, root = approximation
    root = np.asarray(root)  # its columns are orthogonal
    u = (unconstrained(target, np.asarray(position.x)) - centre) @ root / (root**2).sum(axis=0)
    z = np.asarray(standardised(target, cells, position))
    point = _point(target, Approximation(cells, centre, root), (u, z))  # type: ignore[arg-type]
    return State(point, _first_tuner())


@jax.jit
def _first_tuner() -> Any:
    first = jnp.log(_FIRST_STEP)
    return _tuning()[0](_FIRST_STEP)._replace(mu=first, log_step_size_avg=first)


def step(key: Array, target: Target, approximation: Approximation, state: State, tuning: Array) -> tuple[State, dict]:
    from blackjax.mcmc.proposal import safe_energy_diff, static_binomial_sampling

    old, tuner = state
    keys = jax.random.split(key, 4)
    longest = jnp.exp(jnp.where(tuning, tuner.log_step_size, tuner.log_step_size_avg))
    n_steps = jnp.clip(jnp.ceil(_TURN / longest), 2, _MOST_STEPS).astype(int)
    # Jitter breaks resonance. One trajectory in twenty creeps, to free a chain where the tuned step is unstable.
    jitter, creep = jax.random.uniform(keys[0], (2,))
    size = jnp.minimum(longest, _TURN / n_steps) * jnp.where(creep < 0.05, 0.2, 0.85 + 0.3 * jitter)

    def mixed(a: Array | float, first: Pair, b: Array, second: Pair) -> Pair:
        return jax.tree.map(lambda p, q: jnp.asarray(a, p.dtype) * p + b.astype(p.dtype) * q, first, second)

    def advance(place: Pair, momentum: Pair, force: Pair) -> tuple[Point, Pair]:
        momentum = mixed(1, momentum, size / 2, force)
        point = _point(target, approximation, mixed(jnp.cos(size), place, jnp.sin(size), momentum))
        return point, mixed(1, mixed(jnp.cos(size), momentum, -jnp.sin(size), place), size / 2, point.force)

    def inner(_: int, moving: tuple) -> tuple:
        point, momentum = advance(*moving)
        return point.place, momentum, point.force  # without the value, so that its logarithms are never computed

    def energy(point: Point, momentum: Pair) -> Array:
        return _half_square(point.place) + _half_square(momentum) - point.remainder

    u, z = old.place
    momentum = jax.random.normal(keys[1], u.shape, u.dtype), jax.random.normal(keys[2], z.shape, z.dtype)
    new, last = advance(*jax.lax.fori_loop(1, n_steps, inner, (old.place, momentum, old.force)))
    before, after = energy(old, momentum), energy(new, last)
    change = safe_energy_diff(before, after)
    point, (accepted, acceptance, _) = static_binomial_sampling(keys[3], change, old, new)
    tuner = jax.tree.map(lambda a, b: jnp.where(tuning, a, b), _tuning()[1](tuner, acceptance), tuner)
    return State(point, tuner), {
        "acceptance_rate": acceptance,
        "diverging": change < -_DIVERGENT,
        "energy": jnp.where(accepted, after, before),
        "n_steps": n_steps,
        "step_size": size,
    }
