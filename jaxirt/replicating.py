"""`replicate` and `merge`: simulation studies."""

import os
from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from .errors import DataError, announce, whole_number
from .numerics.lockstep import on_the_host
from .runtime import progress_bar, settled_seed
from .studies import folder
from .studies.dispatch import run_all
from .studies.outcomes import Outcomes, joined
from .studies.plan import Condition, planned
from .studies.study import Study

MAX_REPLICATIONS = 10_000_000
MAX_ESTIMATES = 200_000_000  # replications times parameters, over all conditions and methods


def replicate(
    truth: Any,
    n_persons: Any,
    replications: int | Sequence[int],
    *,
    method: Any = "auto",
    abilities: Any = None,
    seed: int | None = None,
    out: str | os.PathLike | None = None,
    executor: Executor | None = None,
    n_items: Any = None,
    distribution: Any = None,
    missing: Any = 0.0,
    model: Any = None,
    factors: Any = None,
    known: Any = None,
    priors: Any = "auto",
    se: Any = True,
    sampling: dict[str, Any] | None = None,
    shard: tuple[int, int] | None = None,
    batch_size: int | None = None,
    progress: bool | None = None,
) -> Study:
    """Simulate many data sets, estimate from each, and compare with the truth.

    A list in place of `truth`, `n_persons`, `method`, or any argument from `n_items` to `se`, is crossed with the
    other lists. So is a dict from labels to values, except as `model` or `factors`.

    Args:
        truth: a calibration, or a function from a NumPy generator to one, which is called for each replication.
        n_persons: in each data set.
        replications: how many, numbered from 0; or a list of the numbers to run.
        method: one of `fit`, a sampler's name, or "mcmc" for the default sampler. All get the same data sets.
        abilities: the true ones, a row for each person, the same in every replication.
        seed: with the condition and the replication's number, it settles the data. By default that of `out`, or new.
        out: a folder for finished batches. Running again resumes the study, or extends it.
        executor: runs the batches, as Dask's `client.get_executor()` does. By default this process does.
        n_items: use only the truth's first items.
        distribution: of ability: "normal", "uniform", "skewed", "bimodal", "heavy-tailed", or a function of a
            generator and `n_persons`.
        missing: the chance that a cell is missing, or a function of a generator, the abilities (N, m) and the number
            of items that is true for each missing cell.
        model: to fit. By default the true one.
        factors: to fit. By default the true ones.
        known: whether the estimator is given the true abilities. By default, only if `abilities` is.
        priors: as in `fit` and `sample`.
        se: as in `fit`.
        sampling: any of `chains`, `draws`, `warmup`, `thin`, `ess` and `joint_moves`, as in `sample`.
        shard: (index, count) runs only the replications whose number is `index` modulo `count`.
        batch_size: replications in each unit of work, and each file. By default about a second's worth.
        progress: whether to show a progress bar. By default, only in a terminal or notebook.
    """
    numbers = _numbers(replications, shard)
    batch_size = None if batch_size is None else whole_number("batch_size", batch_size, 1)
    if executor is not None and not isinstance(executor, Executor):
        raise DataError("executor= must be a concurrent.futures.Executor. For Dask, pass client.get_executor().")
    place = None if out is None else _path("out", out)
    if seed is None and shard is not None:
        raise DataError("shard= needs seed=, so that every shard runs the same study.")
    if seed is None and place is not None and place.is_dir() and (earlier := folder.head(place)):
        seed = earlier.seed
    crossed = {"truth": truth, "n_persons": n_persons, "n_items": n_items, "distribution": distribution}
    crossed |= {"missing": missing, "model": model, "factors": factors, "known": known, "priors": priors, "se": se}
    conditions, design = on_the_host(lambda: planned(crossed | {"method": method}, abilities, sampling))
    if (size := len(numbers) * sum(len(cell["rows"]) for cell in design["cells"])) > MAX_ESTIMATES:
        raise DataError(
            f"The study would hold {size:,} estimates, and the limit is {MAX_ESTIMATES:,}. Lower replications=, or run "
            "fewer conditions at a time: under the same seed and labels, they get the same data."
        )

    requested = int(replications) if isinstance(replications, Integral) else 0
    study = Study(settled_seed(seed), design, [], requested, conditions)
    parts = [] if place is None else [_among(own, numbers) for own in folder.claimed(place, study).outcomes]
    writer, work = place and folder.Writer(place, study), _left(conditions, numbers, parts)
    with progress_bar(sum(len(left) for _, left in work), "replication", progress) as bar:

        def finished(outcomes: list[Outcomes]) -> None:
            if writer:
                writer.add(outcomes)
            parts.extend(outcomes)
            bar.update(len(outcomes[0].replications))

        run_all(work, study.seed, batch_size, executor, finished)
    study = replace(study, outcomes=joined(parts))
    announce(study.notices)
    return study


def merge(*studies: Any, out: str | os.PathLike | None = None) -> Study:
    """Join the shards of one study: folders, saved files or results. `out` is a folder to gather them in."""
    given = studies[0] if len(studies) == 1 and isinstance(studies[0], list | tuple) else studies
    if not given:
        raise DataError("merge needs at least one study.")
    shards = [each if isinstance(each, Study) else folder.opened(_path("studies", each)) for each in given]
    first, names = shards[0], [f"study {n}" if isinstance(each, Study) else each for n, each in enumerate(given, 1)]
    for shard, name in zip(shards, names, strict=True):
        folder.check_same(shard, first, f"{name} is another study than {names[0]}", "Only shards of one can be merged.")
    study = folder.united(shards)
    if out is not None:
        held, writer = folder.claimed(place := _path("out", out), study), folder.Writer(place, study)
        done = {own.cell: own.replications for own in held.outcomes}
        for own in study.outcomes:
            if len((new := own.only(~np.isin(own.replications, done.get(own.cell, [])))).replications):
                writer.add([new])
        study = folder.united([study, held])
    announce(study.notices)
    return study


def _path(argument: str, value: object) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise DataError(f"{argument}={value!r} must be a path.")
    return Path(value).expanduser()


def _numbers(replications: Any, shard: Any) -> np.ndarray:
    if isinstance(replications, list | tuple | range | np.ndarray) and np.ndim(replications[:1]) and len(replications):
        numbers = np.unique([whole_number("replications", each, 0, MAX_REPLICATIONS - 1) for each in replications])
    else:
        numbers = np.arange(whole_number("replications", replications, 1, MAX_REPLICATIONS))
    if shard is None:
        return numbers
    if not isinstance(shard, tuple | list) or len(shard) != 2:
        raise DataError(f"shard={shard!r} must be an index and a count, as in (3, 10).")
    count = whole_number("shard", shard[1], 1, len(numbers))
    own = numbers[numbers % count == whole_number("shard", shard[0], 0, count) % count]  # arrays count from 0 or 1
    if not len(own):
        raise DataError(f"shard={shard!r} has none of the numbers in replications=.")
    return own


def _among(outcomes: Outcomes, numbers: np.ndarray) -> Outcomes:
    return outcomes.only(np.isin(outcomes.replications, numbers))


def _left(conditions: list[Condition], numbers: np.ndarray, done: list[Outcomes]) -> list[tuple[Condition, np.ndarray]]:
    """The replications of each condition that any of its cells lacks."""
    by_cell: dict[int, list[np.ndarray]] = {}
    for own in done:
        by_cell.setdefault(own.cell, []).append(own.replications)
    work = []
    for condition in conditions:
        held = [np.isin(numbers, np.concatenate(by_cell.get(cell.number, [[]]))) for cell in condition.cells]
        work.append((condition, numbers[~np.all(held, axis=0)]))
    return [each for each in work if len(each[1])]
