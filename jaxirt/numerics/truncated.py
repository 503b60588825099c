"""Truncated normal draws that stay exact in the far tails, where `jax.random.truncated_normal` fails."""

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.special import erf, erfinv, log_ndtr

_FAR = -5.0  # beyond this, erf is too close to -1 to invert


def truncated_normal(key: Array, mean: Array, sd: Array, lower: Array, upper: Array) -> Array:
    """Draw from N(mean, sd^2) cut to (lower, upper), by inverting the distribution function in its lower tail."""
    a, b = (lower - mean) / sd, (upper - mean) / sd
    mirrored = a > -b
    a, b = jnp.where(mirrored, -b, a), jnp.where(mirrored, -a, b)
    uniform = jax.random.uniform(key, a.shape, a.dtype, minval=jnp.finfo(a.dtype).eps)
    left, right, edge = erf(a / 2**0.5), erf(b / 2**0.5), 1 - jnp.finfo(a.dtype).eps
    near = 2**0.5 * erfinv(jnp.clip(left + uniform * (right - left), -edge, edge))

    def in_log_space(state: tuple[Array, Array]) -> tuple[Array, Array]:
        low, high = jnp.where(state[0], jnp.stack([a, b]), 0)  # tied to the loop, or the compiler lifts the work out
        top = log_ndtr(high)
        target = top + jnp.log(uniform + (1 - uniform) * jnp.exp(log_ndtr(low) - top))

        def newton(_: int, x: Array) -> Array:
            return x + (log_ndtr(x) - target) / (x + 1 / x)  # the slope of log_ndtr is nearly -(x + 1/x) out here

        return jnp.array(False), jnp.where(b < _FAR, jax.lax.fori_loop(0, 8, newton, jnp.minimum(high, _FAR)), near)

    # A loop of zero or one pass, because vmap would make a `cond` run the costly branch every time.
    draw = jax.lax.while_loop(lambda state: state[0], in_log_space, (jnp.any(b < _FAR), near))[1]
    return jnp.clip(mean + sd * jnp.where(mirrored, -draw, draw), lower, upper)
