"""Rank-normalised R-hat and effective sample sizes (Vehtari, Gelman, Simpson, Carpenter and Buerkner 2021)."""

import numpy as np
from jax import Array
lazy from blackjax import diagnostics

from ..numerics.compiling import compiled

MAX_R_HAT = 1.01
MIN_ESS = 400
FEWEST_DRAWS = 8
_BATCH = 16


@compiled(hasty=True)
def _batch(draws: Array) -> tuple[Array, Array, Array]:
    return diagnostics.ess_bulk(draws), diagnostics.ess_tail(draws), diagnostics.rhat(draws)


def diagnose(draws: np.ndarray) -> np.ndarray:
    """Bulk ESS, tail ESS and R-hat (3, P) of draws (chains, draws, P)."""
    padded = np.pad(draws, ((0, 0), (0, 0), (0, -draws.shape[2] % _BATCH)), "edge")
    parts = [_batch(part) for part in np.split(padded, padded.shape[2] // _BATCH, axis=2)]
    return np.concatenate(parts, axis=1)[:, : draws.shape[2]]
