"""Metropolis-Hastings with one proposal for all abilities and items, and one accept step (Wang 2006).

The steps of a plain random walk shrink as persons are added. So the proposal is ours: in whitened coordinates,

    new = cos(angle) * old + sin(angle) * noise

which leaves the standard normal unchanged (Neal 1998). Only the remainder then enters the Hastings ratio. That pulls
inwards, so half of the time the items take a plain random-walk step in its place. Even so it seldom enters a
long tail.
"""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from . import tuning as tuners
from . import whitened
from .approximation import Approximation
from .target import Target
from .whitened import State, mixed, normal_like, point_at

_FIRST_STEP = 0.5
_ACCEPTANCE = 0.25

init = partial(whitened.init, _FIRST_STEP)


def step(key: Array, target: Target, approximation: Approximation, state: State, tuning: Array) -> tuple[State, dict]:
    (old, tuner), keys = state, jax.random.split(key, 3)
    # Items and abilities each draw an angle up to the tuned one, so that a chain in a tail, where long steps fail,
    # still moves. Abilities are many, so they most often need a short one.
    longest, shares = jnp.arctan(tuners.size(tuner, tuning)), jax.random.uniform(keys[0], (3,))
    (u, z), noise, walks = old.place, normal_like(keys[1], old.place), shares[2] < 0.5
    first, second = longest * shares[0], longest * shares[1] ** 3
    moved = jnp.where(walks, u + 3 * first / len(u) ** 0.5 * noise[0], jnp.cos(first) * u + jnp.sin(first) * noise[0])
    new = point_at(target, approximation, (moved, mixed(jnp.cos(second), z, jnp.sin(second), noise[1])))
    new = new._replace(force=old.force)  # so the gradient is never computed
    log_ratio = new.remainder - old.remainder - walks * (moved @ moved - u @ u) / 2
    point, _, acceptance = tuners.accepted(keys[2], log_ratio, old, new)
    tuner = tuners.updated(tuner, tuning, acceptance, _ACCEPTANCE, caution=0.5)
    return State(point, tuner), {"acceptance_rate": acceptance, "step_size": longest}
