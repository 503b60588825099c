"""Truncated normal draws that stay exact in the far tails, where `jax.random.truncated_normal` fails."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import log_ndtr, ndtr, ndtri

_FAR = -30.0  # ndtr underflows a little beyond this


def truncated_normal(key: Array, mean: Array, sd: Array, lower: Array, upper: Array) -> Array:
    """Draw from N(mean, sd^2) cut to (lower, upper), by inverting the distribution function in its lower tail."""
    a, b = (lower - mean) / sd, (upper - mean) / sd
    mirrored = a > -b
    a, b = jnp.where(mirrored, -b, a), jnp.where(mirrored, -a, b)
    uniform = jax.random.uniform(key, a.shape, a.dtype, minval=jnp.finfo(a.dtype).eps)
    near = ndtri(uniform * ndtr(b) + (1 - uniform) * ndtr(a))

    def in_log_space() -> Array:
        top = log_ndtr(b)
        target = top + jnp.log(uniform + (1 - uniform) * jnp.exp(log_ndtr(a) - top))

        def newton(_: int, x: Array) -> Array:
            return x + (log_ndtr(x) - target) / (x + 1 / x)  # the slope of log_ndtr is -(x + 1/x) out here

        return jnp.where(b < _FAR, jax.lax.fori_loop(0, 5, newton, jnp.minimum(b, _FAR)), near)

    # A loop of zero or one pass, because vmap would make a `cond` run the costly branch every time.
    start = (jnp.any(b < _FAR), near)
    draw = jax.lax.while_loop(lambda state: state[0], lambda _: (jnp.array(False), in_log_space()), start)[1]
    return jnp.clip(mean + sd * jnp.where(mirrored, -draw, draw), lower, upper)
