"""Sums over the persons who answered both of two items, from which pairwise covariances and correlations follow.

S(a, b, c)_il = sum_j weight_j^a * x_ji^b * x_jl^c,    over the persons j who answered items i and l
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

Powers = tuple[int, int, int]
"""a, b and c in the formula."""

COUNT, MASS, TOTAL, SQUARES, PRODUCTS = (0, 0, 0), (1, 0, 0), (1, 1, 0), (1, 2, 0), (1, 1, 1)
SQUARED_WEIGHTS = 2, 0, 0


def pair_sums(blocks: Iterable[tuple[Any, Any, np.ndarray]], n_items: int, wanted: Sequence[Powers]) -> np.ndarray:
    """(len(wanted), I, I). A block holds `answered` (n, I), x (n, I) and weights (n,), dense or sparse.

    Both tables are floats, and 0 where there is no answer.
    """
    sums = np.zeros((len(wanted), n_items, n_items))
    for answered, x, weights in blocks:
        if isinstance(answered, np.ndarray) and answered.all():
            answered = answered[:, :1]  # one column stands for all
        parts, weighted = dict[Powers, np.ndarray](), bool((weights != 1).any())
        for total, (a, b, c) in zip(sums, wanted, strict=True):
            if (key := (a * weighted, b, c)) not in parts:
                left, right = (x**power if power > 1 else x if power else answered for power in (b, c))
                part = (left * weights[:, None] ** a if key[0] else left).T @ right
                parts[key] = part if isinstance(part, np.ndarray) else part.toarray()
            total += parts[key]
    return sums


def correlations(mass: np.ndarray, total: np.ndarray, squares: np.ndarray, products: np.ndarray) -> np.ndarray:
    """(I, I), from the sums of those names. NaN where either item is constant among the persons who answered both."""
    spread = mass * squares - total**2
    spread[spread <= 1e-12 * mass * squares] = np.nan
    return (mass * products - total * total.T) / np.sqrt(spread * spread.T)
