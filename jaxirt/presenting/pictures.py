"""Item curves, information, a Wright map and group contrasts, as matplotlib figures. They need the `plot` extra."""

from typing import Any

import numpy as np

import jaxirt

from ..data.labels import as_list, identity, text
from ..errors import DataError, extra, listing
from ..results.calibration import Calibration
from ..scales.ability import one_factor
from .view import GRID, Bands, View, changed_keys

_DEFAULT_PANELS, _MOST_PANELS = 20, 100
_MOST_LINES = 10  # options or groups in a panel, one for each colour
_MOST_NAMED, _MOST_MARKED = 60, 1000  # items on a Wright map; any more points would merge
_MOST_FAINT = 200  # lines of item information
_SHOWN = abs(GRID) < 3.5
_POINTS: dict[str, Any] = {"marker": "o", "markersize": 3.5, "linestyle": "none"}


def plot_items(calibration: Calibration, data: Any = None, *, items: Any = None) -> Any:
    """A panel for each item: its curves as lines, and the observed proportions as points.

    Args:
        calibration: a fit, a posterior or the result of `from_parameters`, with one factor.
        data: the responses, by default those that were fitted. With neither, only the curves are drawn.
        items: up to 100 names. By default the first 20.
    """
    view, places, design = _view(calibration, data), _places(calibration, items), calibration.design
    theta, curves, seen = view.theta, view.curves, None if view.responses is None else view.bands()
    changed = changed_keys(design, seen.responses) if seen else {}
    own_keys = dict(zip(seen.responses.items, seen.responses.key, strict=True)) if seen and seen.responses.key else {}
    figure, panels = _panels(view, [design.items[item] for item in places], "Probability")
    for axes, item in zip(panels, places, strict=True):
        axes.set(ylim=(-0.04, 1.04), yticks=[0, 0.5, 1])
        if not calibration.arrays.active[item]:
            axes.text(0.5, 0.5, "No estimates", ha="center", transform=axes.transAxes)
            continue
        title, binary = design.items[item], design.layout.binary[item]
        right = design.correct[item] if design.correct else ""
        if binary and title not in changed:
            right = own_keys.get(title) or right
        options = {1: right} if binary else dict(enumerate(design.labels[item]))
        lines, mark = [], "fitted key" if title in changed else "key"
        for number, (option, name) in enumerate(options.items()):
            keyed = bool(right) and identity(name) == identity(right)
            (line,) = axes.plot(theta, curves[item, option], color=f"C{number}", linewidth=2 if keyed else 1.2)
            lines.append((line, f"{_short(name, 10)} ({mark})" if keyed else _short(name, 14)))
        if seen and title in seen.responses.items:
            at, shares = seen.means(item, seen.chosen[:, [item]] == list(options))
            points = [axes.plot(at, own, color=f"C{number}", **_POINTS)[0] for number, own in enumerate(shares.T)]
            if binary and title in changed:  # the points follow the responses' key, and the line does not
                lines.append((points[0], f"{_short(own_keys[title], 10)} (new key)"))
            lines += _wrong_labels(axes, seen, item, title) if binary else []
        if 1 < len(lines) <= _MOST_LINES:
            _legend(axes, lines, loc="center left", bbox_to_anchor=(1, 0.5), borderaxespad=0.1, handlelength=0.9)
    return figure


def _wrong_labels(axes: Any, seen: Bands, item: int, name: str) -> list[tuple[Any, str]]:
    """Dotted lines for the commonest answers that a binary model lumps together, if there are several."""
    codes = seen.responses.codes[:, seen.responses.items.index(name)]
    wrong, counts = np.unique(codes[seen.chosen[:, item] == 0], return_counts=True)
    if len(wrong) < 2:
        return []
    wrong = np.sort(wrong[np.argsort(-counts)[:5]])
    at, shares = seen.means(item, codes[:, None] == wrong)
    lines = []
    for number, (code, own) in enumerate(zip(wrong, shares.T, strict=True), 1):
        (line,) = axes.plot(at, own, ".:", color=f"C{number}", markersize=3, linewidth=1)
        lines.append((line, _short(seen.responses.labels[code], 14)))
    return lines


def plot_information(calibration: Calibration, data: Any = None, *, items: Any = None) -> Any:
    """The information of the test and of its items, and the standard error that follows.

    `items` names those to draw in the second panel. By default it has all of them, or the 200 most informative.
    `data` only sets the range of ability, which matters with covariates.
    """
    view = _view(calibration, data)
    theta = view.theta[_SHOWN]
    places = None if items is None else _places(calibration, items)
    each = jaxirt.information(calibration, theta)
    total = each.sum(axis=1).to_numpy()
    if places is None:
        each = each.iloc[:, np.sort(np.argsort(-each.max().fillna(0).to_numpy())[:_MOST_FAINT])]
    else:
        each = each[[calibration.design.items[item] for item in places]]  # type: ignore[assignment]
    titles = ["Test information", "Item information", "Standard error"]
    figure, (test, parts, error) = _panels(view, titles, "", height=2.9)
    test.plot(theta, total)
    if each.shape[1] <= _MOST_LINES:
        names = [_short(name, 18) for name in each.columns]
        _legend(parts, list(zip(parts.plot(theta, each.to_numpy()), names, strict=True)))
    else:
        parts.plot(theta[::4], each.to_numpy()[::4], color="C0", linewidth=0.6, alpha=0.4)
    se = np.maximum(total, 1e-12) ** -0.5
    error.plot(theta, se, color="C3")
    test.set_ylim(bottom=0), parts.set_ylim(bottom=0), error.set_ylim(0, 1.05 * min(se.max(), 4 * se.min()))
    return figure


def plot_wright_map(calibration: Calibration, data: Any = None) -> Any:
    """Persons' EAP scores beside the abilities at which each score on an item has an even chance of being reached."""
    view, responses = _view(calibration, data), calibration.responses_for(data)
    scores = calibration.score(responses)["theta"].to_numpy()[responses.lengths > 0]
    weights = None if responses.weights is None else responses.weights[responses.lengths > 0]
    steps = view.thresholds()
    order = np.flatnonzero(np.isfinite(steps).any(axis=1))
    order = order[np.argsort(np.nanmean(steps[order], axis=1), kind="stable")]
    low, high = np.percentile(np.append(scores, view.theta[_SHOWN]), [0, 100])

    figure = _figure(10, 4.6)
    persons, items = figure.subplots(1, 2, sharey=True, width_ratios=[1, 4])
    persons.hist(
        scores, np.linspace(low, high, 36), weights=weights, orientation="horizontal", histtype="stepfilled", alpha=0.7
    )
    persons.invert_xaxis()
    persons.set(xlabel="Persons" if weights is None else "Persons, weighted", ylabel="Ability")
    drawn = np.arange(0, len(order), len(order) // _MOST_MARKED + 1)
    across, steps = np.broadcast_arrays(drawn[:, None], steps[order[drawn]])
    named = len(order) <= _MOST_NAMED
    for marker, shown in (("o", (low <= steps) & (steps <= high)), ("v", steps < low), ("^", steps > high)):
        at = np.clip(steps[shown], low, high)
        items.plot(across[shown], at, marker, color="C1", markersize=6 if named else 3)
    names = [_short(calibration.design.items[item], 18) for item in order] if named else []
    items.set_xticks(range(len(names)), names, rotation=90 * (len(names) > 6), parse_math=False, usetex=False)
    left_out = len(calibration.design.items) - len(order)
    items.set_xlabel(
        f"{len(order):,} items, from easiest to hardest"
        + (f" ({left_out:,} more have no rising curve)" if left_out else "")
    )
    items.set(xlim=(-1, len(order)), ylim=(low - 0.03 * (high - low), high + 0.03 * (high - low)))
    for axes in (persons, items):
        _plain(axes)
    return figure


def plot_groups(calibration: Calibration, data: Any = None, *, items: Any = None) -> Any:
    """Each group's abilities, and for each item its mean scores beside the curve that all groups share.

    Where groups part at the same ability, the item works differently in them. The ten largest groups are drawn.
    """
    view, places, design = _view(calibration, data, needed=True), _places(calibration, items), calibration.design
    if not design.groups:
        raise DataError("This calibration has one group. Fit responses that were read with group=.")
    theta, values, seen = view.theta, view.values, view.bands()
    if not (view.responses and view.responses.groups and seen.responses.groups):
        raise DataError("data= has no groups. Read it with group=.")
    names, codes = seen.responses.groups
    sizes = np.bincount(codes)
    groups = [group for group in np.sort(np.argsort(-sizes, kind="stable")[:_MOST_LINES]) if sizes[group]]
    titles = ["", *(design.items[item] for item in places)]
    figure, (first, *panels) = _panels(view, titles, "Mean score")
    lines = []
    for colour, group in enumerate(groups):
        mean, sd = view.spread(view.responses.groups.codes == group)
        density = np.exp(-0.5 * ((theta - mean) / sd) ** 2) / sd
        lines.append((first.plot(theta, density, color=f"C{colour}")[0], _short(names[group], 18)))
    first.set(yticks=[], ylim=(0, None))
    first.set_title("Each group's abilities", fontsize="medium", style="italic")
    _legend(figure, lines, loc="outside upper center", ncols=5)
    for axes, item in zip(panels, places, strict=True):
        if calibration.arrays.active[item]:
            axes.plot(theta, values[item] @ view.curves[item], color="0.4", linewidth=1)
        for colour, group in enumerate(groups):
            at, means = seen.means(item, values[item, seen.chosen[:, [item]]], codes == group)
            axes.plot(at, means, "o-", color=f"C{colour}", markersize=3.5, linewidth=0.7)
        axes.set_ylim(max(values[item].max(), 1) * np.array([-0.04, 1.04]))
    return figure


def _view(calibration: Calibration, data: Any, needed: bool = False) -> View:
    held = one_factor(calibration, "This picture").responses is not None
    return View(calibration, calibration.responses_for(data) if needed or held or data is not None else None)


def _places(calibration: Calibration, items: Any) -> list[int]:
    """The positions of the items to draw."""
    where = {item: place for place, item in enumerate(calibration.design.items)}
    names = list(where)[:_DEFAULT_PANELS] if items is None else [text(item) for item in as_list(items)]
    if unknown := [name for name in names if name not in where]:
        raise DataError(f"items= lists {listing(unknown)}, but the items are {listing(where)}.")
    if not 0 < len(names) <= _MOST_PANELS:
        raise DataError(f"items= must list from 1 to {_MOST_PANELS} items. Draw the rest in another figure.")
    return [where[name] for name in names]


def _figure(width: float, height: float) -> Any:
    return extra("matplotlib.pyplot", "plot").figure(figsize=(width, height), layout="constrained")


def _panels(view: View, titles: list[str], up: str, height: float = 2.2) -> tuple[Any, list]:
    columns = min(len(titles), 3 if len(titles) < 10 else 4)
    rows = -(-len(titles) // columns)
    figure = _figure(min(3.4 * columns + 0.4, 11.5), height * rows + 0.5)
    for place, title in enumerate(titles, 1):
        axes = figure.add_subplot(rows, columns, place, xlim=view.theta[_SHOWN][[0, -1]])
        axes.set_title(_short(title, 28), fontsize="medium", parse_math=False, usetex=False, y=1)
        _plain(axes)
    figure.supxlabel("Ability", fontsize="medium")
    figure.supylabel(up, fontsize="medium")
    return figure, figure.axes


def _plain(axes: Any) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    axes.tick_params(labelsize="small")


def _legend(holder: Any, lines: list[tuple[Any, str]], **style: Any) -> None:
    handles = [line for line, _ in lines]
    legend = holder.legend(handles, ["-"] * len(lines), frameon=False, fontsize="small", handletextpad=0.4, **style)
    for label, (_, name) in zip(legend.get_texts(), lines, strict=True):  # afterwards, or "_a" would be dropped
        label.set(text=name, parse_math=False, usetex=False)


def _short(name: object, most: int) -> str:
    """On one line, with no character that SVG forbids. A long name loses its middle, since endings tell items apart."""
    name = "".join(letter if letter.isprintable() else " " for letter in str(name))
    return name if len(name) <= most else f"{name[: most // 2 - 1]}…{name[-most // 2 :]}"
