"""Truncated normal draws that stay exact in the far tails, where `jax.random.truncated_normal` fails."""

import jax
import jax.numpy as jnp
from jax import Array

from .normal import cdf, hazard, log_cdf, quantile
from .random import open_uniform

_FAR = -10.0  # beyond this, a small share of the tail's probability underflows in float32


def truncated_normal(key: Array, mean: Array, sd: Array, lower: Array, upper: Array) -> Array:
    """Draw from N(mean, sd^2) cut to (lower, upper), by inverting the distribution function in its lower tail."""
    a, b = (lower - mean) / sd, (upper - mean) / sd
    mirrored = a > -b
    a, b = jnp.where(mirrored, -b, a), jnp.where(mirrored, -a, b)
    uniform, left = open_uniform(key, a.shape, a.dtype), cdf(a)
    near = quantile(left + uniform * (cdf(b) - left))

    def in_log_space(state: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = jnp.where(state[0], jnp.stack([a, b]), 0)  # tied to the loop, or the compiler lifts the work out
        top = log_cdf(high)
        target = top + jnp.log(uniform + (1 - uniform) * jnp.exp(log_cdf(low) - top))
        far = jax.lax.fori_loop(0, 5, lambda _, x: x - (log_cdf(x) - target) / hazard(x), jnp.minimum(high, _FAR))
        return jnp.array(False), jnp.where(b < _FAR, far, near)

    # A loop of zero or one pass, because vmap would make a `cond` run the costly branch every time.
    draw = jax.lax.while_loop(lambda state: state[0], in_log_space, (jnp.any(b < _FAR), near))[1]
    return jnp.clip(mean + sd * jnp.where(mirrored, -draw, draw), lower, upper)


def positive_normal(key: Array, mean: Array) -> Array:
    """Draw from N(mean, 1) cut to positive values, with no loop. The far tail is exponential, so it is rescaled."""
    near = jnp.maximum(mean, _FAR)
    draw = near - quantile(open_uniform(key, mean.shape, mean.dtype) * cdf(near))
    return jnp.maximum(draw, 0) * (_FAR / jnp.minimum(mean, _FAR))
