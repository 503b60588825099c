"""Random responses from item parameters."""

from functools import partial

import jax
import jax.numpy as jnp
from jax import Array

from ..families import Family
from .model import logits


@partial(jax.jit, static_argnames="family")
def draw_responses(family: Family, key: Array, items: Array, abilities: Array) -> Array:
    """The index of the option (N, I) that each person, with abilities (N, m), chooses on each item."""
    probabilities = family.probabilities(logits(items, abilities.T))
    at_least = jnp.cumsum(probabilities[:, ::-1], axis=1)
    uniform = jax.random.uniform(key, (len(items), 1, len(abilities)))
    return (uniform < at_least).sum(axis=1).astype(jnp.int8).T
