"""The No-U-Turn sampler (Hoffman and Gelman 2014) of blackjax, on the default sampler's whitened log density."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array
lazy from blackjax.mcmc import hmc, nuts

from . import tuning as tuners
from . import whitened
from .approximation import Approximation
from .target import Target
from .whitened import Pair, Point, State, half_square, point_at

_FIRST_STEP = 0.15
_ACCEPTANCE = 0.85
_DOUBLINGS = 7

init = partial(whitened.init, _FIRST_STEP)


def _flat(pair: Pair) -> Array:
    return jnp.concatenate([pair[0], pair[1].ravel()])


def step(key: Array, target: Target, approximation: Approximation, state: State, tuning: Array) -> tuple[State, dict]:
    old, tuner = state
    u, z = old.place

    def point(vector: Array) -> Point:
        return point_at(target, approximation, (vector[: len(u)], vector[len(u) :].reshape(z.shape).astype(z.dtype)))

    def with_normal(at: Point) -> tuple[Array, Array]:
        """The whole log density and its gradient."""
        return at.remainder - half_square(at.place), _flat(at.force) - _flat(at.place)

    @jax.custom_vjp
    def log_density(vector: Array) -> Array:
        return with_normal(point(vector))[0]

    log_density.defvjp(lambda vector: with_normal(point(vector)), lambda gradient, scale: (scale * gradient,))
    # On a normal posterior, a tree that spans whole orbits misses its U-turn. Jitter and a low ceiling limit that.
    start, (jitter, key) = hmc.HMCState(_flat(old.place), *with_normal(old)), jax.random.split(key)
    size = tuners.size(tuner, tuning) * jax.random.uniform(jitter, minval=0.8, maxval=1.2)
    new, about = nuts.build_kernel()(key, start, log_density, size, jnp.ones_like(start.position), _DOUBLINGS)
    return State(point(new.position), tuners.updated(tuner, tuning, about.acceptance_rate, _ACCEPTANCE)), {
        "acceptance_rate": about.acceptance_rate,
        "diverging": about.is_divergent,
        "energy": about.energy,
        "n_steps": about.num_integration_steps,
        "step_size": size,
    }
