"""The `jaxirt` command. JAX and pandas load only once a subcommand runs."""

import atexit
import gc
import os
import sys
import warnings
from collections.abc import Callable
from concurrent.futures import BrokenExecutor
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click

import jaxirt

from . import options, output
from .errors import DataError
lazy from .encoding import sharing_code
lazy from .installation import described
lazy from .runtime import keep_compiled_code

_POSTERIOR_FILES = ["posterior.json", "parameters.csv", "scores.csv"]


class _BadInput(click.ClickException):
    exit_code = 2


class _Commands(click.Group):
    def invoke(self, context: click.Context) -> Any:
        with warnings.catch_warnings():
            warnings.simplefilter("always", jaxirt.Notice)
            warnings.showwarning = lambda message, *_, **__: click.echo(f"Notice: {message}", err=True)
            try:
                return super().invoke(context)
            except DataError as error:
                raise _BadInput(options.as_flags(str(error))) from None
            except ModuleNotFoundError as error:
                raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(jaxirt.__version__)
def main() -> None:
    """Estimate and check item response theory models, score persons, and run simulation studies.

    FILE has a row for each person and a column for each item, or is a built-in data set: lsat6, lsat7 or bock1997.
    """


def run() -> None:
    """The program's entry point."""
    gc.set_threshold(100_000)  # imports and tracing make many lasting objects; scanning them took a fifth of a run
    atexit.register(gc.freeze)
    if len(sys.argv) > 2 and not {"-h", "--help"} & set(sys.argv):
        os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")  # some XLAs log false alarms on loading their own code
        keep_compiled_code()
    main(prog_name="jaxirt")


def _all_of(*decorators: Callable) -> Callable:
    def apply(command: Callable) -> Callable:
        for decorator in reversed(decorators):
            command = decorator(command)
        return command

    return apply


_order = click.option("--order", multiple=True, metavar="LOW,...,HIGH", help="The labels of ordered items.")
_reading = _all_of(
    click.argument("file"),
    click.option("--items", multiple=True, metavar="A,B,...", help="The item columns. By default, all but the ID."),
    click.option("--id", metavar="COLUMN", help="The column that identifies persons."),
    click.option("--missing", multiple=True, metavar="9,99,...", help="Codes that mean no answer."),
    click.option(
        "--key", metavar="FILE|LABELS", help="Correct labels: a CSV or JSON file, A,C,B,..., ACB... or q1=A,q2=C,..."
    ),
    _order,
    click.option("--group", metavar="COLUMN", help="The column that holds each person's group."),
    click.option("--reference", metavar="GROUP", help="The group that sets the scale. By default the first, sorted."),
    click.option("--weights", metavar="COLUMN", help="The column of sampling weights."),
    click.option("--covariates", multiple=True, metavar="A,B,...", help="Columns on which to regress ability."),
    click.option("--long", multiple=True, metavar="PERSON,ITEM,RESPONSE", help="The columns of a long table."),
    click.option("--sheet", metavar="NAME|N", help="A workbook's sheet, or its number from 1."),
)


def _model(help: str, flag: str = "--model") -> Callable:
    return click.option(flag, multiple=True, metavar="NAME[=A,B,...]|FILE", help=help)


_modelling = _all_of(
    _model(
        "1pl, 2pl (the default), 3pl, normal-ogive, nrm, grm or gpcm. Repeat it to mix them: --model grm=q1,q2 "
        "--model 2pl. Or a JSON file from item to model."
    ),
    click.option("--factors", multiple=True, metavar="N|NAME=A,B,...|FILE", help="A number, or once for each factor."),
    click.option("--priors", default="auto", help="auto, none, fu-li, or as in 'slope=LogNormal(0,0.5)'."),
)
_result_out = click.option("--out", type=Path, metavar="DIR", help="For parameters.csv, scores.csv and the result.")
_anchors = click.option(
    "--anchors", type=Path, metavar="FILE", help="Items to fix: a saved result, its folder, or a CSV."
)
_seed = click.option("--seed", type=int, help="By default one is drawn and shown.")
_ess = click.option("--ess", type=int, help="Go on until every bulk and tail ESS reaches this.")
_table_out = click.option("--out", type=Path, metavar="DIR|FILE.csv", help="By default, standard output.")


@main.command()
@_reading
@_modelling
@_anchors
@_result_out
@click.option("--method", default="auto", help="auto, em or dlm.")
@click.option("--se/--no-se", default=True, help="Whether to compute standard errors.")
@click.option("--abilities", type=Path, metavar="FILE", help="Known abilities, in a theta or theta_<factor> column.")
def fit(anchors: Path | None, abilities: Path | None, out: Path | None, **given: Any) -> None:
    """Fit a model to FILE by marginal maximum likelihood."""
    inputs = given["file"], given["key"], abilities, anchors and options.saved(anchors)
    paths = output.paths_for(out, ["fit.json", "parameters.csv", "scores.csv"], *inputs)
    data = options.responses(given)
    known = None if abilities is None else options.abilities(abilities, data)
    with nullcontext() if given["factors"] else sharing_code():  # with several factors, padding takes seconds
        result = jaxirt.fit(data, abilities=known, anchors=options.anchors(anchors), **options.modelled(given, data))
        output.report(result, paths, lambda: output.numbered(result.score(data), data))


@main.command()
@_reading
@_modelling
@_result_out
@click.option(
    "--sampler", default="auto", help="auto, uniform, metropolis, joint-metropolis, rejection, albert or nuts."
)
@click.option("--covariance", metavar="estimated|ROW;ROW;...", help="Of ability, as in '1,0.5;0.5,1'.")
@click.option("--chains", default=4)
@click.option("--draws", default=1000, help="Kept from each chain.")
@click.option("--warmup", default="auto", help="Draws to discard first.")
@click.option("--thin", default=1, help="Sweeps for each draw.")
@_ess
@click.option("--joint-moves/--no-joint-moves", default=True, help="Shift and scale moves in the Gibbs samplers.")
@_seed
def sample(warmup: str, out: Path | None, **given: Any) -> None:
    """Draw from the posterior of a model for FILE. Ctrl-C keeps the draws made so far."""
    paths = output.paths_for(out, _POSTERIOR_FILES, given["file"], given["key"])
    data = options.responses(given)
    given = options.modelled(given, data) | {"covariance": options.covariance(given["covariance"])}
    output.report_posterior(jaxirt.sample(data, warmup=int(warmup) if warmup.isdecimal() else warmup, **given), paths)


@main.command()
@click.argument("posterior", type=Path)
@_reading
@click.option("--draws", type=int, help="To add to each chain. By default 1000, or as many as --ess needs.")
@_ess
@click.option("--out", type=Path, required=True, metavar="DIR", help="It may be POSTERIOR's own folder.")
def extend(posterior: Path, out: Path, **given: Any) -> None:
    """Add draws to a saved POSTERIOR. FILE holds the responses that were sampled."""
    paths = output.paths_for(out, _POSTERIOR_FILES, given["file"], given["key"])
    earlier, data = options.posterior(posterior), options.responses(given)
    output.report_posterior(earlier.extend(data, **given), paths)


@main.command()
@click.argument("posterior", type=Path)
@_reading
@click.option("--plots", is_flag=True, help="Also write trace.png and rank.png. Needs the plot extra.")
@click.option(
    "--out", type=Path, metavar="DIR", help="Where to write loo.csv, score-distribution.csv and item-pairs.csv."
)
def check(posterior: Path, plots: bool, out: Path | None, **given: Any) -> None:
    """Give LOO, WAIC and predictive checks for a saved POSTERIOR. FILE holds the responses that were sampled."""
    if plots and out is None:
        raise DataError("--plots needs a folder to write into. Give one with --out.")
    names = ["loo.csv", "score-distribution.csv", "item-pairs.csv", "trace.png", "rank.png"]
    paths = output.paths_for(out, names, given["file"], given["key"])
    result = options.posterior(posterior)
    output.report_checks(result, result.sampled_responses(options.responses(given)), paths, plots)


@main.command()
@_reading
@_modelling
@_anchors
@click.option("--calibration", type=Path, metavar="SAVED", help="Check these parameters, and fit nothing.")
@click.option("--title", help="The page's heading.")
@click.option("--out", type=Path, default="report.html", metavar="FILE.html|DIR")
def report(anchors: Path | None, calibration: Path | None, title: str | None, out: Path, **given: Any) -> None:
    """Fit and check a model for FILE, and write one HTML page that starts with what needs attention."""
    if calibration and (anchors or given["factors"] or given["priors"] != "auto"):
        raise DataError("--calibration is not fitted again. Leave out --factors, --priors and --anchors.")
    (path,) = output.paths_for(out, ["report.html"], given["file"], given["key"], anchors, calibration)
    bank = calibration and options.calibration(calibration, given["model"], given["order"])
    data = options.responses(given)
    bank = bank or jaxirt.fit(data, anchors=options.anchors(anchors), **options.modelled(given, data))
    click.echo(jaxirt.report(bank, data, out=path, title=title))
    click.echo(f"Wrote {path}.", err=True)


@main.command()
@click.argument("calibration", type=Path)
@_reading
@click.option("--method", default="eap", help="eap, map, ml or wle.")
@_model("As in fit, when CALIBRATION is a table.")
@click.option("--plausible-values", type=click.IntRange(1, 1000), metavar="N", help="Add N draws for each person.")
@_seed
@_table_out
def score(
    calibration: Path,
    method: str,
    model: tuple[str, ...],
    plausible_values: int | None,
    seed: int | None,
    out: Path | None,
    **given: Any,
) -> None:
    """Score the persons in FILE. CALIBRATION is a saved result, its folder, or a CSV table of parameters."""
    paths = output.paths_for(out, ["scores.csv"], given["file"], given["key"], calibration)
    bank, data = options.calibration(calibration, model, given["order"]), options.responses(given)
    scores = bank.score(data, method)
    if plausible_values:
        values = bank.plausible_values(data, plausible_values, seed)
        click.echo(f"Seed {values.attrs['seed']}.", err=True)
        scores[values.columns] = values.to_numpy()
    output.write_table(output.numbered(scores, data), paths[0] if paths else None)


@main.command()
@click.argument("truth", type=Path)
@click.option("--n-persons", "-n", type=int, required=True)
@_model("As in fit, when TRUTH is a table.")
@_order
@click.option("--abilities", type=Path, metavar="FILE", help="Abilities to use, in a theta or theta_<factor> column.")
@click.option("--covariates", type=Path, metavar="FILE", help="A row for each person, if TRUTH has covariates.")
@_seed
@_table_out
def simulate(
    truth: Path, n_persons: int, abilities: Path | None, seed: int | None, out: Path | None, **given: Any
) -> None:
    """Draw responses. TRUTH is a saved result, its folder, or a CSV table of parameters."""
    paths = output.paths_for(out, ["responses.csv", "abilities.csv"], truth, abilities, given["covariates"])
    bank = options.calibration(truth, given["model"], given["order"])
    covariates = given["covariates"] and options.text_table(given["covariates"])
    known = abilities and options.abilities(abilities)
    data = jaxirt.simulate(bank, n_persons, abilities=known, covariates=covariates, seed=seed)
    output.report_simulated(data, bank, paths)


_study_files = _all_of(
    click.option(
        "--estimates/--no-estimates", default=None, help="Write estimates.csv. By default, up to 2 million rows."
    ),
    click.option("--plots", is_flag=True, help="Also write recovery.png. Needs the plot extra."),
)


@main.command()
@click.argument("truth", type=Path)
@click.option("--n-persons", "-n", metavar="N,N,...")
@click.option("--replications", "-r", type=int)
@click.option("--method", metavar="A,B,...", help="auto, em, dlm, mcmc or a sampler. By default auto.")
@click.option("--n-items", metavar="N,N,...", help="Use only the first items.")
@click.option("--distribution", metavar="A,B,...", help="normal, uniform, skewed, bimodal or heavy-tailed.")
@click.option("--missing", metavar="0,0.2,...", help="The chance that a cell is missing.")
@click.option("--model", metavar="A,B,...", help="To fit. By default the true one.")
@_model("The model of a TRUTH that is a table. By default the first --model, or 2pl.", "--truth-model")
@_order
@click.option("--factors", multiple=True, metavar="N|NAME=A,B,...|FILE", help="To fit. By default the true ones.")
@click.option("--abilities", type=Path, metavar="FILE", help="True abilities, in a theta or theta_<factor> column.")
@click.option(
    "--known/--no-known", default=None, help="Give the estimator the true abilities. Default with --abilities."
)
@click.option("--priors", help="As in fit and sample.")
@click.option("--se/--no-se", default=None, help="Whether to compute standard errors. By default they are.")
@click.option("--sampling", metavar="draws=500,thin=2,...", help="Settings of sample.")
@_seed
@click.option("--out", type=Path, metavar="DIR", help="Keeps finished batches. Run again to resume or extend.")
@click.option("--shard", metavar="INDEX/COUNT", help="Run one share of the replications, as in a job array.")
@click.option("--workers", type=click.IntRange(1, 1024), help="Run in this many processes.")
@click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster. Needs the dask extra.")
@click.option("--batch-size", type=int, help="Replications in each unit of work.")
@_study_files
def replicate(
    truth: Path, workers: int | None, scheduler: str | None, estimates: bool | None, plots: bool, **given: Any
) -> None:
    """Run a simulation study. TRUTH is a TOML design, a saved result, its folder, or a CSV table of parameters.

    Lists of values are crossed. Options take the place of the design's own keys.
    """
    arguments = options.study(truth, given)
    if "shard" in arguments and "out" not in arguments:
        raise DataError("--shard needs a folder to write into. Give one with --out.")
    paths = output.paths_for_study(arguments.get("out"), plots, estimates, truth, given["abilities"])
    try:
        with options.executor(workers, scheduler) as executor:
            study = jaxirt.replicate(**arguments, executor=executor)
    except (KeyboardInterrupt, BrokenExecutor) as stop:
        died = isinstance(stop, BrokenExecutor)
        kept = "Run the same command to resume." if paths else "With --out, finished batches are kept."
        click.echo(f"{'A worker died, perhaps for lack of memory' if died else 'Interrupted'}. {kept}", err=True)
        sys.exit(1 if died else 130)
    if "shard" in arguments:
        click.echo("When every shard has ended, jaxirt merge DIR --out DIR writes the tables.", err=True)
    else:
        output.report_study(study, paths, estimates, plots)


@main.command()
@click.argument("studies", nargs=-1, required=True, type=Path)
@click.option(
    "--out", type=Path, metavar="DIR", help="Where to gather them and write the tables. It may be one of them."
)
@_study_files
def merge(studies: tuple[Path, ...], out: Path | None, estimates: bool | None, plots: bool) -> None:
    """Join the shards of one study, from the folder they share or from several."""
    paths = output.paths_for_study(out, plots, estimates)
    output.report_study(jaxirt.merge(*studies, out=out), paths, estimates, plots)


@main.command()
def info() -> None:
    """Show the versions and devices in use, and why a GPU is not. Exits with 1 if JAX cannot start."""
    text, started = described()
    click.echo(text)
    sys.exit(0 if started else 1)
