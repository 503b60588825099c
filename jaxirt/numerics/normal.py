"""The standard normal's distribution function and its inverse, for work on every cell.

Each takes one pass of `erfc`, where `jax.scipy.special.log_ndtr` computes three branches for every value.
"""

import math

import jax.numpy as jnp
from jax import Array
from jax.scipy.special import erfc, ndtri

_ROOT_TWO_PI = math.sqrt(2 * math.pi)


def cdf(z: Array) -> Array:
    return erfc(-z / math.sqrt(2)) / 2


def quantile(p: Array) -> Array:
    limits = jnp.finfo(p.dtype)
    return ndtri(jnp.clip(p, limits.tiny, 1 - limits.epsneg))


def _scaled_cdf(z: Array) -> tuple[Array, Array]:
    """Phi(z), or Phi(z) exp(z^2 / 2) from its asymptotic series where Phi would soon underflow; and where that is."""
    far = z < (-10 if z.dtype == jnp.float32 else -25)
    t = 1 / jnp.where(far, z, -1)
    series = -t / _ROOT_TWO_PI * (1 - t**2 * (1 - 3 * t**2 * (1 - 5 * t**2 * (1 - 7 * t**2))))
    return jnp.where(far, series, cdf(z)), far


def log_cdf(z: Array) -> Array:
    scaled, far = _scaled_cdf(z)
    return jnp.log(scaled) - jnp.where(far, z * z / 2, 0)


def hazard(z: Array) -> Array:
    """phi(z) / Phi(z), the derivative of `log_cdf`."""
    scaled, far = _scaled_cdf(z)
    return jnp.exp(jnp.where(far, 0, -z * z / 2)) / (_ROOT_TWO_PI * scaled)
