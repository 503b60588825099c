"""Trace and rank plots of chains. They need the `plot` extra."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..errors import extra

_BINS = 20
_MOST_CHAINS = 8
_MOST_POINTS = 4000  # in one chain's trace


def _panels(draws: dict[str, np.ndarray], across: str, draw: Callable[[Any, np.ndarray], None]) -> Any:
    columns = min(len(draws), 2)
    rows = -(-len(draws) // columns)
    figure = extra("matplotlib.pyplot", "plot").figure(figsize=(5 * columns, 2.2 * rows + 0.4), layout="constrained")
    for place, (name, chains) in enumerate(draws.items(), 1):
        axes = figure.add_subplot(rows, columns, place)
        draw(axes, chains)
        axes.set_title(name, fontsize="medium", parse_math=False, usetex=False)
    figure.supxlabel(across, fontsize="medium")
    return figure


def trace(draws: dict[str, np.ndarray]) -> Any:
    """A panel for each named array (chains, draws), and a line for each of its first chains."""

    def draw(axes: Any, chains: np.ndarray) -> None:
        shown = np.arange(0, chains.shape[1], -(-chains.shape[1] // _MOST_POINTS))
        axes.plot(shown + 1, chains[:_MOST_CHAINS, shown].T, linewidth=0.5, alpha=0.7)

    return _panels(draws, "Draw", draw)


def rank(draws: dict[str, np.ndarray]) -> Any:
    """Each chain's histogram of its draws' ranks among all chains. Chains that have mixed give level ones."""
    from scipy.stats import rankdata

    def draw(axes: Any, chains: np.ndarray) -> None:
        ranks = (rankdata(chains).reshape(chains.shape)[:_MOST_CHAINS] - 0.5) / chains.size
        edges = np.linspace(0, 1, _BINS + 1)
        counts = np.array([np.histogram(own, edges)[0] for own in ranks])
        unit = 0.9 / counts.max()
        for number, own in enumerate(counts, 1):
            axes.stairs(number + unit * own, edges, baseline=number, fill=True, alpha=0.7)
            axes.axhline(number + unit * chains.shape[1] / _BINS, color="black", linestyle="--", linewidth=0.7)
        axes.set(yticks=range(1, len(counts) + 1), ylabel="Chain", xlim=(0, 1))

    return _panels(draws, "Rank among all draws, as a share", draw)
