"""Random responses from item parameters."""

from functools import partial, reduce
from itertools import accumulate

import jax
import jax.numpy as jnp
from jax import Array

from ..families import Family
from ..numerics.lockstep import batchable
from ..numerics.random import fast_key
from .model import logits


@partial(jax.jit, static_argnames="family")
def draw_responses(family: Family, key: Array, items: Array, abilities: Array) -> Array:
    """The index of the option (N, I) that each person, with abilities (N, m), chooses on each item."""
    probabilities = family.probabilities(logits(items, abilities.T))
    uniform = jax.random.uniform(key, (len(items), len(abilities)))
    at_least = accumulate(probabilities[:, k] for k in reversed(range(probabilities.shape[1])))  # unrolled, to fuse
    return reduce(jnp.add, ((uniform < each).astype(jnp.int8) for each in at_least)).T


@batchable(static=1)
def seeded_responses(family: Family, words: Array, items: Array, abilities: Array) -> Array:
    """The same from two random 32-bit words, by the faster generator."""
    return draw_responses(family, fast_key(words), items, abilities)
