"""Trace and rank plots of chains, and recovery plots of studies. They need the `plot` extra."""

import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np
lazy from scipy.stats import rankdata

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


def recovery(panels: dict[str, dict[str, dict[str, tuple]]]) -> Any:
    """`panels[condition][kind][method]` holds true values and estimates, both (replications, parameters)."""
    kinds = list(dict.fromkeys(kind for row in panels.values() for kind in row))
    size = 3.4 * len(kinds), 3.3 * len(panels) + 0.7
    figure = extra("matplotlib.pyplot", "plot").figure(figsize=size, layout="constrained")
    handles = {}
    for line, (condition, row) in zip(
        figure.subplots(len(panels), len(kinds), squeeze=False), panels.items(), strict=True
    ):
        for axes, kind in zip(line, kinds, strict=True):
            title = "\n".join([*textwrap.wrap(condition, 40, max_lines=3), kind])
            axes.set_title(title, fontsize="medium", parse_math=False, usetex=False)
            for method, (truth, estimate) in row.get(kind, {}).items():
                handles[method] = _recovered(axes, truth, estimate, list(row[kind]).index(method), len(row[kind]))
            if not any(np.isfinite(truth).any() for truth, _ in row.get(kind, {}).values()):
                axes.text(0.5, 0.5, "No true values", ha="center", transform=axes.transAxes)
    figure.supxlabel("True value", fontsize="medium")
    figure.supylabel("Estimate", fontsize="medium")
    legend = figure.legend(
        handles.values(), handles, loc="outside upper center", ncols=min(len(handles), 4), frameon=False
    )
    for text in legend.get_texts():
        text.set(parse_math=False, usetex=False)
    return figure


def _recovered(axes: Any, truth: np.ndarray, estimate: np.ndarray, place: int, n_methods: int) -> Any:
    """The mean estimate and the range of the middle 95%, for each parameter or each band of redrawn true values."""
    usable = np.isfinite(truth) & np.isfinite(estimate)
    groups = np.nonzero(usable)[1]
    truth, estimate = truth[usable], estimate[usable]
    if len(np.unique(truth)) > 4 * usable.shape[1]:
        groups = truth.argsort().argsort() * _BINS // len(truth)
    order = groups.argsort(kind="stable")
    points = np.zeros((4, 0))
    if len(order):
        members = np.split(order, np.flatnonzero(np.diff(groups[order])) + 1)
        errors = [estimate[own] - truth[own] for own in members]
        centres = np.array([truth[own].mean() for own in members])
        points = centres + np.array([[0, each.mean(), *np.quantile(each, [0.025, 0.975])] for each in errors]).T
        axes.axline((centres[0], centres[0]), slope=1, color="black", linestyle="--", linewidth=0.7)
    nudge = extra("matplotlib.transforms", "plot").ScaledTranslation(
        (place - (n_methods - 1) / 2) * 0.03, 0, axes.figure.dpi_scale_trans
    )
    axes.update_datalim(np.column_stack([np.tile(points[0], 3), points[1:].ravel()]))
    style = {"color": f"C{place}", "transform": axes.transData + nudge}
    axes.plot(points[[0, 0]], points[2:], linewidth=0.8, alpha=0.6, **style)
    return axes.plot(points[0], points[1], "o", markersize=3, **style)[0]
