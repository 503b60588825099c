"""Step sizes by dual averaging, and the accept step, both from blackjax. It is slow to import, so that waits."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
lazy from blackjax.adaptation.step_size import dual_averaging_adaptation
lazy from blackjax.mcmc.proposal import safe_energy_diff, static_binomial_sampling


def _adaptation(aim: float, caution: float) -> tuple:
    return dual_averaging_adaptation(aim, gamma=caution)


@jax.jit
def first(sizes: Array | float) -> Any:
    """A tuner for one step size, or for an array of them."""
    logs = jnp.log(jnp.asarray(sizes)).astype(float)
    tuner = _adaptation(0.5, 1)[0](1.0)
    return tuner._replace(log_step_size=logs, log_step_size_avg=logs, mu=logs, avg_error=0 * logs, step=jnp.int64(1))


def size(tuner: Any, tuning: Array) -> Array:
    return jnp.exp(jnp.where(tuning, tuner.log_step_size, tuner.log_step_size_avg))


def updated(tuner: Any, tuning: Array, acceptance: Array, aim: float, caution: float = 0.2) -> Any:
    """After warm-up nothing changes, so the chain is Markov."""
    new = _adaptation(aim, caution)[1](tuner, acceptance)
    return jax.tree.map(lambda fresh, old: jnp.where(tuning, fresh, old), new, tuner)


def accepted(key: Array, log_ratio: Array, old: Any, new: Any) -> tuple[Any, Array, Array]:
    """The one that the Metropolis rule keeps, whether that is `new`, and the probability of it. NaN rejects."""
    kept, (moved, probability, _) = static_binomial_sampling(key, safe_energy_diff(log_ratio, 0), old, new)
    return kept, moved, probability
