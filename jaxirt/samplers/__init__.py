"""Markov chain samplers, one a file. `chains.Run` drives them all.

A sampler's state is a NamedTuple with a `.position`, and a `.memory` for whatever `init` cannot rebuild from that.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
from jax import Array

from . import albert, joint_metropolis, metropolis, nuts, population, rejection, split_hmc, uniform
from .approximation import Approximation
from .population import State
from .target import Position, Target, constrained, log_posterior, unconstrained

__all__ = ["SAMPLERS", "Position", "Sampler", "State", "Target", "constrained", "log_posterior", "unconstrained"]


class Sampler(NamedTuple):
    title: str
    init: Callable[[Target, Approximation, Position], Any]
    step: Callable[[Array, Target, Approximation, Any, Array], tuple[Any, dict[str, Array]]]  # last: still tuning?
    whitened: bool = False  # it moves in the coordinates of `approximation`
    joint_moves: bool = False  # each sweep ends by shifting and scaling abilities and items together
    only_model: str | None = None
    takes_difficulty_prior: bool = True
    takes_list: bool = True  # of the answers, in place of a table

    def sweep(self, key: Array, target: Target, approximation: Approximation, state: Any, tuning: Array) -> tuple:
        own, joint = jax.random.split(key)
        state, statistics = self.step(own, target, approximation, state, tuning)
        if self.joint_moves:
            state = state._replace(position=population.joint_moves(joint, target, state.position))
        return state, statistics


_exact_gibbs = partial(Sampler, init=population.init, joint_moves=True, takes_difficulty_prior=False)

SAMPLERS = {
    "auto": Sampler("split HMC", split_hmc.init, split_hmc.step, whitened=True),
    "uniform": Sampler("uniform-augmentation Gibbs", uniform.init, uniform.step, only_model="2pl", takes_list=False),
    "metropolis": Sampler("Metropolis within Gibbs", metropolis.init, metropolis.step, joint_moves=True),
    "joint-metropolis": Sampler("joint Metropolis", joint_metropolis.init, joint_metropolis.step, whitened=True),
    "rejection": _exact_gibbs("rejection within Gibbs", step=rejection.step, only_model="2pl"),
    "albert": _exact_gibbs("Albert's Gibbs sampler", step=albert.step, only_model="normal-ogive"),
    "nuts": Sampler("NUTS", nuts.init, nuts.step, whitened=True),
}
