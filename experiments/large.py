"""Large, long, wide, sparse and many-factor data: time, memory and recovery, beside the peers. Linux only.

    python experiments/large.py --peers PYTHON --rscript RSCRIPT [NAME ...]
    python experiments/large.py --tenfold

Each tool makes one first call, in a process of its own, so compilation and imports count. benchmark.py names the peers.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
from reporting import header, row
from worker import peak_megabytes

HERE = Path(__file__).parent


class Case(NamedTuple):
    n_persons: int
    n_items: int
    slope: float = 1.2
    n_answers: int = 0  # that each person gives, if not all
    booklets: int = 0  # or else each person's items are random
    n_factors: int = 1
    long: bool = False  # given to jaxirt as a long table, which no peer takes

    def truth(self):
        generator = np.random.default_rng(1)
        slopes, between = self.slope * generator.lognormal(0, 0.2, self.n_items), 0.5 + 0.5 * np.eye(self.n_factors)
        difficulties = generator.normal(0, 0.8, self.n_items)
        abilities = generator.multivariate_normal(np.zeros(self.n_factors), between, self.n_persons)
        return slopes, -slopes * difficulties, (abilities - abilities.mean(axis=0)) / abilities.std(axis=0)

    def blocks(self):
        """Persons, their items and their answers, a few million at a time."""
        (slopes, intercepts, abilities), generator = self.truth(), np.random.default_rng(2)
        width = self.n_answers or self.n_items
        for persons in np.array_split(np.arange(self.n_persons), -(-self.n_persons * width // 2**21)):
            items = np.tile(np.arange(width), (len(persons), 1))
            if self.booklets:
                items += generator.integers(self.booklets, size=(len(persons), 1)) * self.n_items // self.booklets
            elif self.n_answers:  # one from each stratum, counted from a random first item
                step = self.n_items // width
                items = items * step + generator.integers(step, size=items.shape)
                items += generator.integers(self.n_items, size=(len(persons), 1))
            items %= self.n_items
            logits = slopes[items] * abilities[persons[:, None], items * self.n_factors // self.n_items]
            yield persons[:, None] + 0 * items, items, logits + intercepts[items] > generator.logistic(size=items.shape)

    def cells(self, dtype, missing):
        cells = np.full((self.n_persons, self.n_items), missing, dtype)
        for persons, items, answers in self.blocks():
            cells[persons, items] = answers
        return cells

    def table(self):
        import pandas as pd

        columns = (
            np.concatenate([own.ravel().astype(np.int32) for own in each]) for each in zip(*self.blocks(), strict=True)
        )
        return pd.DataFrame(dict(zip(("id", "item", "resp"), columns, strict=True)))


CASES = {
    "million": Case(1_000_000, 60),
    "booklets": Case(600_000, 200, n_answers=30, booklets=20),
    "scattered": Case(600_000, 200, n_answers=30),
    "benchmark": Case(5000, 28_000),
    "steep": Case(1000, 300, slope=2),
    "wide": Case(300, 3000, slope=2),
    "six": Case(3000, 48, n_factors=6),
    "long": Case(100_000, 10_000, n_answers=20, long=True),
}
USUAL = [Case(50_000, 100), Case(60_000, 200, n_answers=30, booklets=20), Case(1000, 300), Case(3000, 48, n_factors=6)]


def ours(case, se, repeat):
    data = (
        case.table()
        if case.long
        else case.cells(np.float32 if case.n_answers else np.int8, np.nan if case.n_answers else 0)
    )
    held, began = data.memory_usage().sum() if case.long else data.nbytes, time.perf_counter()
    import jaxirt

    warnings.simplefilter("ignore", jaxirt.Notice)
    factors = {f"F{k}": own for k, own in enumerate(np.array_split(np.arange(case.n_items), case.n_factors))}
    for _ in range(2):
        fit = jaxirt.fit(responses := jaxirt.read(data), factors=factors, se=se)
        yield {"seconds": time.perf_counter() - began, "megabytes": peak_megabytes() - held / 2**20} | found(
            fit, responses, case
        )
        if not repeat:
            break
        began = time.perf_counter()


def found(fit, responses, case):
    assert fit.converged
    slopes = fit.parameters.query("parameter == 'slope'")
    slopes = slopes.set_index(slopes["item"].astype(int)).sort_index()
    truth, _, abilities = case.truth()
    measured = {"slopes": slopes["estimate"].tolist()}
    if slopes["se"].notna().all():
        scores = fit.score(responses).to_numpy()
        measured["slope_coverage"] = float(np.mean(np.abs(slopes["estimate"] - truth) < 1.96 * slopes["se"]))
        measured["coverage"] = float(np.mean(np.abs(scores[:, ::2] - abilities) < 1.96 * scores[:, 1::2]))
    return measured


def peer(case, tool):
    import jobs
    import worker

    data = case.cells(np.float32, np.nan) if tool == "theta_irt" else case.cells(np.int32, -1)
    began = time.perf_counter()
    report = getattr(worker, tool)(jobs.Job("2pl", *case[:2]), data, False)
    yield {"seconds": time.perf_counter() - began, "megabytes": peak_megabytes() - data.nbytes / 2**20} | report()


def runs(command, options):
    limits = ["timeout", str(options.limit), "prlimit", f"--data={16 * 2**30}"]
    output = subprocess.run([*limits, *command], stdout=subprocess.PIPE, text=True).stdout
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def measured(tool, case, options, repeat):
    if tool != "r_mirt":
        python = sys.executable if tool.startswith("jaxirt") else options.peers
        return runs([python, __file__, "--worker", json.dumps([tool, case, repeat])], options)
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cells").write_bytes(case.cells(np.int8, -1).tobytes("F"))
        return runs(
            [options.rscript, HERE / "mhrm.R", f"{folder}/cells", str(case.n_persons), str(case.n_factors)], options
        )


def compared(options):
    header(
        "Data", "Tool", "First s", "Warm s", "MB above data", "Slope ratio", "Slope RMSE", "Coverage: slopes, abilities"
    )
    for name in options.names or CASES:
        case, truth = CASES[name], CASES[name].truth()[0]
        peers = [] if case.long else ["r_mirt"] if case.n_factors > 1 else ["theta_irt", "python_mirt"]
        for tool in ["jaxirt", "jaxirt, se=False", *peers * bool(options.peers)]:
            if not (
                done := measured(
                    tool, case, options, repeat=name != "benchmark" and (tool != "jaxirt" or case.n_persons < 10**5)
                )
            ):
                row(name, tool, f"over {options.limit} s or 16 GB", *[""] * 5)
                continue
            first, slopes = done[0], np.ravel(done[0]["slopes"])
            cost = (
                f"{first['seconds']:.1f}",
                "".join(f"{run['seconds']:.2f}" for run in done[1:]),
                f"{first['megabytes']:,.0f}",
            )
            accuracy = f"{np.median(slopes / truth):.3f}", f"{np.mean((slopes - truth) ** 2) ** 0.5:.4f}"
            row(
                name,
                tool,
                *cost,
                *accuracy,
                ", ".join(f"{first[key]:.3f}" for key in ("slope_coverage", "coverage") if key in first),
            )


def tenfold(options):
    header("From", "Ten times the", "Times the warm time", "Times the memory")
    for case in USUAL:
        base = measured("jaxirt", case, options, True)[1]
        for axis in ("n_persons", "n_items")[: 1 + (case.n_items == 300)]:
            larger = measured("jaxirt", case._replace(**{axis: 10 * getattr(case, axis)}), options, True)[1]
            name = (
                f"{case.n_persons:,} x {case.n_items}"
                + ", booklets" * bool(case.booklets)
                + ", six factors" * (case.n_factors > 1)
            )
            row(name, axis[2:], *(f"{larger[key] / base[key]:.1f}" for key in ("seconds", "megabytes")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="*", help=", ".join(CASES))
    parser.add_argument("--peers", metavar="PYTHON", help="without it, only jaxirt runs")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--limit", type=int, default=300, help="seconds for each tool on each data set")
    parser.add_argument("--tenfold", action="store_true", help="how time and memory grow")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        tool, case, repeat = json.loads(options.worker)
        for run in (
            ours(Case(*case), tool == "jaxirt", repeat) if tool.startswith("jaxirt") else peer(Case(*case), tool)
        ):
            print(json.dumps(run), flush=True)
    else:
        (tenfold if options.tenfold else compared)(options)
