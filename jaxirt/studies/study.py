"""What `replicate` returns."""

import html
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from ..data.responses import Responses
from ..errors import DataError, listing, whole_number
from ..results import plots, saving, table
from ..runtime import precise
from .measures import measures
from .outcomes import Outcomes
from .plan import COLUMNS, Condition

_AT_ONCE = 2**20  # estimates in one piece of a table
_SHOWN = ["parameter", "largest_bias", "rmse", "coverage", "se_ratio"]
_COUNTS = ["failed", "not_estimable", "regularised", "unconverged"]
_MOST_PLOTTED = 100  # conditions

Columns = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class Study:
    """Every table starts with a column for each argument that was given as a list or dict, and one for `method`."""

    seed: int
    design: dict[str, Any]  # docs/formats.md describes it
    outcomes: list[Outcomes]  # of each cell that has any
    requested: int = 0  # replications 0 to this, less 1, were asked for, though a shard or a killed run has fewer
    conditions: list[Condition] = field(default_factory=list)  # they may hold functions, so they are not saved

    @cached_property
    def estimates(self) -> pd.DataFrame:
        """A row for each parameter in each replication, with its `truth` on the scale of the estimate."""
        return self._table(self._estimates(own) for own in self.outcomes)

    def estimates_in_pieces(self) -> Iterator[pd.DataFrame]:
        """The rows of `estimates`, a million or so at a time."""
        names = list(dict.fromkeys(name for own in self.outcomes for name in self._estimates(own.only(np.arange(1)))))
        for own in self.outcomes:
            for rows in np.array_split(np.arange(len(own.replications)), -(-own.columns["truth"].size // _AT_ONCE)):
                yield self._table([self._estimates(own.only(rows))]).reindex(columns=names)

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each parameter: bias, MSE, coverage and the rest, with their Monte Carlo errors, and counts."""

        def by_row(own: Outcomes) -> Columns:
            n_rows = own.columns["truth"].shape[1]
            pieces = np.array_split(np.arange(n_rows), min(n_rows, -(-own.columns["truth"].size // _AT_ONCE)))
            return self._labels(own, n_rows) | self._rows(own) | _stacked([measures(own, at, False) for at in pieces])

        return self._table(map(by_row, self.outcomes))

    @cached_property
    def overall(self) -> pd.DataFrame:
        """The measures of `summary`, pooled over each kind of parameter, and the largest bias among them."""

        def by_kind(own: Outcomes, each: pd.DataFrame) -> Iterator[Columns]:
            for kind in each["parameter"].unique():
                rows = np.flatnonzero(each["parameter"] == kind)
                worst = each.iloc[[rows[each["bias"].iloc[rows].abs().fillna(-1).argmax()]]]
                pooled = {
                    name: values for name, values in measures(own, rows, True).items() if name not in ("truth", "mean")
                }
                if (
                    each["category"][each["parameter"] == "slope"].notna().any()
                    and each["category"].iloc[rows].notna().any()
                ):
                    # Nominal options sum to zero, so their mean bias says nothing.
                    pooled |= dict.fromkeys(("bias", "bias_mcse"), np.full(1, np.nan))
                largest = {f"largest_{name}": worst[name].to_numpy() for name in ("bias", "bias_mcse")}
                yield self._labels(own, 1) | {"parameter": np.array([kind], object)} | largest | pooled

        return self._table(part for own, each in self._with_summaries() for part in by_kind(own, each))

    @cached_property
    def fits(self) -> pd.DataFrame:
        """A row for each fit: whether it converged, failed or was regularised, its notices and its device."""

        def by_fit(own: Outcomes) -> Columns:
            status, fits = own.columns["status"], own.fits
            flags = {"regularised": (status == table.REGULARISED).any(axis=1)}
            flags["not_estimable"] = (status == table.NOT_ESTIMABLE).any(axis=1) & ~fits["failed"]
            first = self._labels(own, len(status)) | {"replication": own.replications}
            last = {"notices": own.notices, "device": own.devices}
            return first | {name: fits[name] for name in ("converged", "failed")} | flags | fits | last

        return self._table(map(by_fit, self.outcomes)).astype({"steps": "Int64", "seed": "Int64"})

    @property
    def device(self) -> str:
        """Each kind that ran any replication, between commas."""
        return ", ".join(sorted({kind for own in self.outcomes for kind in own.devices} - {""}))

    @property
    def notices(self) -> list[str]:
        fits = self.fits
        counts = {
            "failed": fits["failed"].sum(),
            "did not converge": (~fits["converged"] & ~fits["failed"]).sum(),
            "had an item regularised": fits["regularised"].sum(),
            "had an item or option that could not be estimated": fits["not_estimable"].sum(),
        }
        notices = []
        if troubles := [f"{count:,} {what}" for what, count in counts.items() if count]:
            notices.append(f"Of {len(fits):,} fits, {', '.join(troubles)}. The summaries keep all their estimates.")
        if counts["failed"]:
            notices.append(f"The first that failed said: {fits['notices'][fits['failed']].iloc[0]}")
        if unknown := sum(int(np.isnan(own.columns["truth"]).all(axis=0).sum()) for own in self.outcomes):
            notices.append(f"{unknown:,} rows of the summary have no true value, so no part in bias, MSE or coverage.")
        if absent := self.requested * len(self.design["cells"]) - int((fits["replication"] < self.requested).sum()):
            notices.append(f"Not finished: {absent:,} fits of the {self.requested:,} replications are absent.")
        return notices

    def responses(self, replication: int, **condition: Any) -> Responses:
        """One replication's data, drawn again. Name its level of each crossed argument, as in `n_persons=500`."""
        if not self.conditions:
            raise DataError(
                "A saved study holds no true model. Call replicate again, with the same arguments and out=."
            )
        cells = self._selected(condition)
        sources = [each.source for each in self.conditions if any(cell.number in cells for cell in each.cells)]
        if len(sources) > 1:
            raise DataError(f"Several conditions match. Choose one by {listing(self.design['cells'][0]['labels'])}.")
        with precise():
            return sources[0].replication(self.seed, whole_number("replication", replication, 0)).responses

    def plot_recovery(self, **condition: Any) -> Any:
        """Estimates against true values, as a matplotlib figure. Name levels as in `responses` to plot only those."""
        panels: dict[str, dict[str, dict[str, tuple]]] = {}
        cells = self._selected(condition)
        for own in (own for own in self.outcomes if own.cell in cells):
            labels, kinds = dict(self.design["cells"][own.cell]["labels"]), self._rows(own)["parameter"]
            method, title = labels.pop("method"), ", ".join(f"{name} {label}" for name, label in labels.items())
            for kind in dict.fromkeys(kinds):
                pair = tuple(own.columns[name][:, kinds == kind] for name in ("truth", "estimate"))
                panels.setdefault(title, {}).setdefault(kind, {})[method] = pair
        if len(panels) > _MOST_PLOTTED:
            raise DataError(f"A figure holds {_MOST_PLOTTED} conditions, not {len(panels)}. Name the levels to plot.")
        return plots.recovery(panels)

    def save(self, path: str | os.PathLike) -> None:
        """Write one JSON file that `jaxirt.load` opens. An existing file is replaced only once the new one is whole."""
        body = {"seed": self.seed, "design": self.design, "requested": self.requested}
        body["outcomes"] = [own.as_saved() for own in self.outcomes]
        saving.write(Path(path), "study", body)

    def report(self, notices: bool = True) -> str:
        """What printing shows."""
        return self._shown(
            lambda line: line + "\n\n", lambda frame: frame.to_string(index=False) + "\n\n", notices
        ).strip()

    def __repr__(self) -> str:
        return self.report()

    def _repr_html_(self) -> str:
        return self._shown(lambda line: f"<p>{html.escape(line)}</p>", lambda frame: frame.to_html(index=False), True)

    def _shown(self, line: Callable[[str], str], frame: Callable[[pd.DataFrame], str], notices: bool) -> str:
        counts = sorted({len(own.replications) for own in self.outcomes} or {0})
        span = f"{counts[0]:,}" + f" to {counts[-1]:,}" * (len(counts) > 1)
        heading = line(f"Simulation study: {span} replications, seed {self.seed}. Monte Carlo errors are in brackets.")
        if not self.outcomes:
            return heading
        overall = self.overall
        shown = overall[
            [*self.design["cells"][0]["labels"], *_SHOWN, *(name for name in _COUNTS if overall[name].any())]
        ]
        for name in _SHOWN[1:]:
            pairs = zip(overall[name], overall[f"{name}_mcse"], strict=True)
            shown = shown.assign(**{name: [_with_error(*pair) for pair in pairs]})
        return heading + frame(shown) + "".join(map(line, self.notices if notices else ()))

    def _with_summaries(self) -> Iterator[tuple[Outcomes, pd.DataFrame]]:
        start = 0
        for own in self.outcomes:
            yield own, self.summary.iloc[start : (start := start + own.columns["truth"].shape[1])]

    def _selected(self, condition: dict[str, Any]) -> set[int]:
        cells = [cell["labels"] for cell in self.design["cells"]]
        condition = {COLUMNS.get(name, name): level for name, level in condition.items()}
        for name, wanted in condition.items():
            if name not in cells[0]:
                raise DataError(f"{name}= was not crossed in this study. Its columns are {listing(cells[0])}.")
            if wanted not in (levels := [labels[name] for labels in cells]):
                raise DataError(f"{name}={wanted!r} is not in this study, which has {listing(dict.fromkeys(levels))}.")
        return {number for number, labels in enumerate(cells) if condition.items() <= labels.items()}

    def _labels(self, own: Outcomes, count: int) -> Columns:
        cells = self.design["cells"]
        return {
            name: np.full(
                count, label, object if any(isinstance(cell["labels"][name], str) for cell in cells) else None
            )
            for name, label in cells[own.cell]["labels"].items()
        }

    def _rows(self, own: Outcomes) -> Columns:
        return dict(zip(table.LABELS, np.array(self.design["cells"][own.cell]["rows"], object).T, strict=True))

    def _estimates(self, own: Outcomes) -> Columns:
        count, n_rows = own.columns["truth"].shape
        columns = self._labels(own, count * n_rows) | {"replication": own.replications.repeat(n_rows)}
        columns |= {name: np.tile(labels, count) for name, labels in self._rows(own).items()}
        columns |= {name: values.flatten() for name, values in own.columns.items()}
        return columns | {"status": np.array(table.STATUSES, object)[columns["status"]]}

    def _table(self, parts: Iterable[Columns]) -> pd.DataFrame:
        if not (columns := _stacked(list(parts))):
            raise DataError("This study has no finished replications. Run replicate with the same arguments and out=.")
        return pd.DataFrame(
            {name: pd.Series(own, dtype=own.dtype, copy=False) for name, own in columns.items()}, copy=False
        )


def _stacked(parts: list[Columns]) -> Columns:
    """A column that a part lacks is NaN there. The parts are emptied as it goes, to save memory."""
    if len(parts) == 1:
        return parts[0]
    sizes = [len(next(iter(part.values()))) for part in parts]
    return {
        name: np.concatenate(
            [part.pop(name) if name in part else np.full(n, np.nan) for part, n in zip(parts, sizes, strict=True)]
        )
        for name in list(dict.fromkeys(name for part in parts for name in part))
    }


def _with_error(value: float, error: float) -> str:
    return (f"{value:.4f}" if np.isfinite(value) else "") + (f" ({error:.4f})" if np.isfinite(error) else "")
