"""What the commands write: where it goes, and tables that are safe in a spreadsheet."""

import io
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import compress, count
from pathlib import Path
from typing import Any

import click
lazy import pandas as pd

import jaxirt

from .errors import DataError, extra
lazy from .data.labels import spreadsheet_safe
lazy from .results.saving import write_whole

_MOST_ESTIMATES = 2_000_000  # rows of a study that are written unasked


def paths_for(out: Path | None, names: list[str], *inputs: str | Path | None) -> list[Path]:
    """Where the results will go, checked before any work is done."""
    if out is None:
        return []
    one_file = out.suffix.lower() == Path(names[0]).suffix != ".json"
    if one_file and len(names) > 2:
        raise DataError(f"--out needs a folder for several files, not {out}.")
    paths = [out] if one_file else [out / name for name in names]
    for path in paths:
        if any(given and path.resolve() == Path(given).resolve() for given in inputs):
            raise DataError(f"--out would overwrite the input {path}. Choose another folder.")
    if not (nearest := next(parent for parent in paths[0].absolute().parents if parent.exists())).is_dir():
        raise DataError(f"--out needs a folder, but {nearest} is a file.")
    return paths


def paths_for_study(out: Path | None, plots: bool, estimates: bool | None, *inputs: Path | None) -> list[Path]:
    if out is None and (plots or estimates):
        raise DataError("--plots and --estimates need a folder to write into. Give one with --out.")
    if plots:
        extra("matplotlib", "plot")  # before the work, not after
    return paths_for(out, ["summary.csv", "overall.csv", "fits.csv", "estimates.csv", "recovery.png"], *inputs)


def report(result: jaxirt.Calibration, paths: list[Path], scores: Callable[[], pd.DataFrame]) -> None:
    if paths:
        result.save(paths[0])  # first, because the other two can be made from it
        write_table(result.parameters, paths[1])
        write_table(scores(), paths[2])
        click.echo(f"Wrote {', '.join(map(str, paths))}.", err=True)
    click.echo(result.summary(notices=False))


def report_posterior(result: jaxirt.Posterior, paths: list[Path]) -> None:
    report(result, paths, lambda: numbered(result.abilities, result.sampled_responses()))
    if result.interrupted:
        sys.exit(130)  # as a shell reports Ctrl-C


def report_checks(result: jaxirt.Posterior, data: jaxirt.Responses, paths: list[Path], plots: bool) -> None:
    result = replace(result, responses=_identified(data))  # so that notices name persons as the tables do
    figures = [result.plot_trace(), result.plot_rank()] if plots else []
    (loo, waic), checks = result.loo_and_waic(), result.predictive_checks()
    if paths:
        tables = loo.pointwise.reset_index(allow_duplicates=True), checks.scores, checks.pairs
        for table, path in zip(tables, paths, strict=False):
            write_table(table, path)
        for figure, path in zip(figures, paths[3:], strict=False):
            write_figure(figure, path)
        click.echo(f"Wrote {', '.join(map(str, paths[: 3 + len(figures)]))}.", err=True)
    click.echo(f"{loo.summary(notices=False)}\n{waic.summary(notices=False)}\n\n{checks}")


def report_simulated(data: jaxirt.Responses, truth: jaxirt.Calibration, paths: list[Path]) -> None:
    click.echo(f"Seed {data.seed}.", err=True)
    write_table(_with_background(data), paths[0] if paths else None)
    if len(paths) > 1:
        names = [f"theta{suffix}" for suffix in truth.design.suffixes]
        write_table(pd.DataFrame(data.abilities, columns=names), paths[1])


def report_study(study: jaxirt.Study, paths: list[Path], estimates: bool | None, plots: bool) -> None:
    if paths:
        for table, path in zip((study.summary, study.overall, study.fits), paths, strict=False):
            write_table(table, path)
        if estimates is None:
            estimates = sum(own.columns["truth"].size for own in study.outcomes) <= _MOST_ESTIMATES
        if estimates:
            _write_pieces(study.estimates_in_pieces(), paths[3])
        if plots:
            write_figure(study.plot_recovery(), paths[4])
        written = list(compress(paths, [True] * 3 + [estimates, plots]))
        click.echo(f"Wrote {', '.join(map(str, written))}.", err=True)
        for path in paths:
            if path not in written and path.exists():
                click.echo(f"Notice: {path} is from an earlier run. Pass --estimates or --plots to renew it.", err=True)
    click.echo(study.report(notices=False))


def numbered(scores: pd.DataFrame, data: jaxirt.Responses) -> pd.DataFrame:
    """Everyone's scores, with a first column of IDs."""
    return scores.set_axis(_identified(data).persons).reset_index(allow_duplicates=True)


def _identified(data: jaxirt.Responses) -> jaxirt.Responses:
    """Persons with no IDs get row numbers from 1."""
    return replace(data, ids=data.persons + 1) if data.ids is None else data


def _with_background(data: jaxirt.Responses) -> pd.DataFrame:
    """Simulated responses, after the columns that --group and --covariates read back."""
    table = data.to_frame().convert_dtypes()
    columns: dict[str, Any] = {}
    if data.groups:
        name = next(name for name in ("group" + "_" * n for n in count()) if name not in table)
        columns[name] = [data.groups.names[code] for code in data.groups.codes]
    for place, (name, values) in enumerate((columns | (data.covariates or {})).items()):
        table.insert(place, name, values, allow_duplicates=True)
    return table


def write_table(table: pd.DataFrame, path: Path | None) -> None:
    if path is None:
        click.echo(_as_csv(table), nl=False)
    else:
        _write_pieces([table], path)


def _write_pieces(tables: Iterable[pd.DataFrame], path: Path) -> None:
    write_whole(path, (_as_csv(table, header=not index) for index, table in enumerate(tables)))


def write_figure(figure: Any, path: Path) -> None:
    figure.savefig(picture := io.BytesIO(), format="png")
    write_whole(path, picture.getvalue())


def _as_csv(table: pd.DataFrame, header: bool = True) -> str:
    table = table.rename(columns=spreadsheet_safe)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind == "O":
            column = table.iloc[:, position]
            risky = {
                name: safe
                for name in column.unique()
                if isinstance(name, str) and (safe := spreadsheet_safe(name)) != name
            }
            if risky:
                table.isetitem(position, [risky.get(cell, cell) for cell in column])
    return table.to_csv(index=False, header=header, lineterminator="\n")
