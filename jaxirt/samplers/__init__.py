"""Markov chain samplers, one a file. `chains.run` drives them all."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from . import split_hmc, uniform
from .approximation import Approximation
from .target import Position, Target


class Sampler(NamedTuple):
    title: str
    init: Callable[[Target, Approximation, Position], Any]  # gives a state, which has a `.position`
    step: Callable[[Array, Target, Approximation, Any, Array], tuple[Any, dict[str, Array]]]  # last: still tuning?
    binary_only: bool


SAMPLERS = {
    "auto": Sampler("split HMC", split_hmc.init, split_hmc.step, False),
    "uniform": Sampler("uniform-augmentation Gibbs", uniform.init, uniform.step, True),
}
