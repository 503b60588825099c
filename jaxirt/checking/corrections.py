"""P-values that allow for the number of tests."""

import numpy as np
lazy from scipy.stats import false_discovery_control

CORRECTIONS = ("holm", "benjamini-hochberg", "none")


def adjusted(p_values: np.ndarray, correction: str) -> np.ndarray:
    """By Holm (1979), or Benjamini and Hochberg (1995). NaN is not a test."""
    result, order = p_values.copy(), np.argsort(p_values)[: np.isfinite(p_values).sum()]
    if correction == "holm":
        result[order] = np.maximum.accumulate(p_values[order] * np.arange(len(order), 0, -1)).clip(max=1)
    elif correction == "benjamini-hochberg":
        result[order] = false_discovery_control(p_values[order])
    return result
