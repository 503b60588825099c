"""Random keys for the samplers: SplitMix64 (Steele, Lea and Flood 2014) behind the `jax.random` interface.

On a CPU, JAX's default generator costs several times the rest of a Gibbs sweep, and each small draw is a loop of its
own. This one is two multiplications a number, and fuses with the code that uses it. It needs 64-bit mode.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from jax.extend.random import define_prng_impl
from jax.typing import ArrayLike, DTypeLike


def _hashed(key: Array, counter: Array) -> Array:
    """Output number `counter`, from 0, of the stream whose state is `key`."""
    state = key[0].astype(jnp.uint64) << 32 | key[1].astype(jnp.uint64)
    z = state + (counter.astype(jnp.uint64) + 1) * np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ z >> 30) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ z >> 27) * np.uint64(0x94D049BB133111EB)
    return z ^ z >> 31


def _halves(state: Array) -> Array:
    return (state[..., None].astype(jnp.uint64) >> np.array([32, 0], np.uint64)).astype(jnp.uint32)


def _stream(key: Array, shape: tuple[int, ...]) -> Array:
    return _hashed(key, jax.lax.iota(jnp.uint64, math.prod(shape)).reshape(shape))


_SPLITMIX = define_prng_impl(
    key_shape=(2,),
    seed=_halves,
    split=lambda key, shape: _halves(_stream(key, shape)),
    fold_in=lambda key, data: _halves(_hashed(key, jnp.asarray(data))),
    random_bits=lambda key, width, shape: (_stream(key, shape) >> 64 - width).astype(f"uint{width}"),
    name="splitmix64",
    tag="splitmix",
)


def fast_key(words: ArrayLike) -> Array:
    """Keys from random 32-bit words (..., 2)."""
    return jax.random.wrap_key_data(jnp.asarray(words, jnp.uint32), impl=_SPLITMIX)


def open_uniform(key: Array, shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Strictly between 0 and 1. Near 0 it is 256 times finer than `jax.random.uniform` in float32."""
    steps = (jax.random.bits(key, shape, jnp.uint32) >> 1).astype(jnp.int32).astype(dtype)
    return jnp.minimum((steps + 0.5) * 2.0**-31, 1 - jnp.finfo(dtype).epsneg)
