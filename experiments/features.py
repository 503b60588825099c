"""Time every feature, through Python and the command line, beside the fastest peer. Linux only.

    python experiments/features.py --peers PYTHON --rscript RSCRIPT [--data 5000x40 ...] [--no-commands] [FEATURE ...]

Each tool runs at its defaults, in a process of its own, on fresh data for each call. benchmark.py names the peers.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
from reporting import header, row
from worker import peak_megabytes

DATA = ["730x18", "730x18,15", "13000x54", "13000x54,15"]
REPEATS, PATIENCE = 6, 3  # data sets, and the seconds after which a tool gets no more of them
FAMILIES = ["1pl", "2pl", "3pl", "normal-ogive", "grm", "gpcm", "nrm"]
SAMPLERS = ["auto", "nuts", "metropolis", "joint-metropolis", "rejection", "uniform", "albert"]
BINARY, ANY = ["python_mirt", "theta_irt", "r_tam", "r_mirt"], ["python_mirt", "r_mirt"]
FEATURES = {  # the peers that have each, and its command
    "read": ([], None),
    "1pl": (BINARY, "fit --no-se --model 1pl"),
    "2pl": (BINARY, "fit --no-se"),
    "3pl": (["theta_irt", *ANY], "fit --no-se --model 3pl"),
    "normal-ogive": ([], "fit --no-se --model normal-ogive"),
    "grm": (ANY, "fit --no-se --model grm"),
    "gpcm": (["python_mirt", "r_tam", "r_mirt"], "fit --no-se --model gpcm"),
    "nrm": (ANY, "fit --no-se --model nrm"),
    "mixed": (ANY, None),
    "groups": (["python_mirt", "r_tam", "r_mirt"], None),
    "factors": (ANY, "fit --no-se --factors 2"),
    "em": (BINARY, "fit --no-se --method em"),
    "dlm": ([], "fit --no-se --method dlm"),
    "se": (["python_mirt", "theta_irt", "r_mirt"], "fit"),
    "score": (["python_mirt", "theta_irt", "r_mirt"], "score bank.json"),
    "simulate": (ANY, None),
    "replicate": (["python_mirt"], None),
    "item_statistics": (ANY, None),
    "item_fit": (ANY, None),
    "model_fit": (ANY, None),
    "person_fit": (ANY, None),
    "q3": (ANY, None),
    "dif": (ANY, None),
    "report": ([], "report"),
    "save": ([], None),
} | {
    name: ([], f"sample --draws 200 --sampler {name}" + " --model normal-ogive" * (name == "albert"))
    for name in SAMPLERS
}
AFTER_A_FIT = ["score", "simulate", "replicate", "item_fit", "model_fit", "person_fit", "q3", "report", "save"]
REPLICATIONS = 100


def drawn(feature, n_persons, n_items, percent, seed):
    """With -1 for a missing cell. Every second person is in a group that is 0.5 lower and 1.2 times as wide."""
    import jaxirt

    if feature == "mixed":
        pair = (drawn(name, n_persons, n_items, percent, seed) for name in ("grm", "2pl"))
        return np.where(np.arange(n_items) % 2, *pair)
    generator, model = np.random.default_rng(seed), feature if feature in FAMILIES else "2pl"
    second = np.arange(n_persons) % 2 * (feature in ("groups", "dif"))
    truth = jaxirt.random_items(n_items, model, slope=1.0 if model == "1pl" else None)(seed)

    def answers():
        abilities = generator.normal(-0.5 * second, 1 + 0.2 * second)
        return jaxirt.simulate(truth, n_persons, abilities=abilities, seed=seed).codes.astype(int)

    cells = np.where(np.arange(n_items) % 2, answers(), answers()) if feature == "factors" else answers()
    return np.where(generator.random(cells.shape) < percent / 100, -1, cells)


def ours(feature, cells, file):
    """Each tool returns the call to time."""
    import jaxirt

    data, group = np.where(cells < 0, np.nan, cells), np.arange(len(cells)) % 2
    fit, missing = jaxirt.fit(data, se=feature == "report") if feature in AFTER_A_FIT else None, (cells < 0).mean()
    if feature in SAMPLERS:
        model = "normal-ogive" if feature == "albert" else "2pl"
        return lambda: jaxirt.sample(data, model, sampler=feature, draws=200, seed=1)
    if feature in FAMILIES:
        return lambda: jaxirt.fit(data, feature, se=False)
    return {
        "read": lambda: jaxirt.read(file),
        "mixed": lambda: jaxirt.fit(data, {item: ["2pl", "grm"][item % 2] for item in range(len(data.T))}, se=False),
        "groups": lambda: jaxirt.fit(jaxirt.read(data, group=group), se=False),
        "factors": lambda: jaxirt.fit(data, factors=2, se=False),
        "em": lambda: jaxirt.fit(data, method="em", se=False),
        "dlm": lambda: jaxirt.fit(data, method="dlm", se=False),
        "se": lambda: jaxirt.fit(data),
        "score": lambda: fit.score(data),
        "simulate": lambda: jaxirt.simulate(fit, len(data), seed=1),
        "replicate": lambda: jaxirt.replicate(fit, len(data), REPLICATIONS, seed=1, missing=float(missing)).summary,
        "item_statistics": lambda: jaxirt.item_statistics(data),
        "dif": lambda: jaxirt.dif(jaxirt.read(data, group=group)),
        "report": lambda: jaxirt.report(fit, out=f"{file}.html"),
        "save": lambda: (fit.save(f"{file}.json"), jaxirt.load(f"{file}.json")),
    }.get(feature, lambda: getattr(jaxirt, feature)(fit))


def theta_irt(feature, cells, file):
    import theta

    data = np.where(cells < 0, np.nan, cells)
    fit = theta.fit(data, "2PL") if feature in AFTER_A_FIT else None
    return {
        "se": lambda: theta.fit(data, "2PL").standard_errors(data),
        "score": lambda: [np.asarray(each) for each in fit.score(data)],
    }.get(feature, lambda: theta.fit(data, feature.upper() if feature in FAMILIES else "2PL"))


def python_mirt(feature, cells, file):
    import mirt

    def fitted(model="2PL", **more):
        return mirt.fit_mirt(cells, model=model, compute_standard_errors=False, **more)

    def simulated():
        new = mirt.simdata("2PL", *cells.shape, **fit.model.parameters)
        return np.where(cells < 0, -1, new) if feature == "replicate" else new

    fit, group = fitted() if feature in AFTER_A_FIT else None, np.arange(len(cells)) % 2
    return {
        "mixed": lambda: fitted(["2PL", "GRM"] * (len(cells.T) // 2)),
        "groups": lambda: mirt.fit_multigroup(cells, group, invariance="strict"),
        "factors": lambda: fitted(n_factors=2),
        "em": fitted,
        "se": lambda: mirt.fit_mirt(cells),
        "score": lambda: mirt.fscores(fit, cells),
        "simulate": simulated,
        "replicate": lambda: [mirt.fit_mirt(simulated()) for _ in range(REPLICATIONS)],
        "item_statistics": lambda: mirt.traditional(cells),
        "item_fit": lambda: mirt.itemfit(fit, cells, ["S_X2"]),
        "model_fit": lambda: mirt.compute_fit_indices(fit.model, cells),
        "person_fit": lambda: mirt.personfit(fit, cells),
        "q3": lambda: mirt.Q3(fit.model, cells, mirt.fscores(fit, cells).theta),
        "dif": lambda: mirt.dif(cells, group),
    }.get(feature, lambda: fitted(feature.upper()))


def work(tool, feature, *files):
    warnings.simplefilter("ignore")
    spent = 0
    for file in files:
        call = (ours if tool == "jaxirt" else globals()[tool])(feature, np.load(f"{file}.npy"), file)
        began, result = time.perf_counter(), call()
        seconds = time.perf_counter() - began
        value = getattr(result, "log_likelihood", getattr(result, "loglik", None))
        value = float(value) if np.isscalar(value) else None
        print(json.dumps({"seconds": seconds, "megabytes": peak_megabytes(), "value": value}), flush=True)
        if (spent := spent + seconds * (file != files[0])) > PATIENCE:
            break


def timed(tool, feature, files, limit, options):
    """The first run, with the median of the others as "warm". None if the tool failed or ran past the limit."""
    python = [sys.executable if tool == "jaxirt" else options.peers, __file__, "--worker"]
    program = [options.rscript, Path(__file__).with_suffix(".R")] if tool.startswith("r_") else python
    command = ["timeout", str(limit), *program, tool, feature, *files]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout
    runs = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return runs[0] | {"tool": tool, "warm": np.median([run["seconds"] for run in runs[1:] or runs])} if runs else None


def fastest_peer(tools, feature, files, options):
    """A peer gets no longer than it would need, with its start, to beat the best so far in a second call."""
    best = None
    for tool in tools:
        start = 0 if not best else 8 if tool == "theta_irt" or feature in AFTER_A_FIT else 3
        run = timed(
            tool, feature, files, min(options.limit, start + 2 * best["warm"]) if best else options.limit, options
        )
        best = run if run and (not best or run["warm"] < best["warm"]) else best
    return best


def command_seconds(command, folder, shape, feature):
    """From start to exit: with nothing compiled, and then on a file with 3% more persons."""
    import jaxirt

    with tempfile.TemporaryDirectory() as cache:
        for n_persons in (shape[0], round(1.03 * shape[0])):
            file = written(folder / "command.csv", drawn(feature, n_persons, *shape[1:], seed=0))
            if feature == "score":
                jaxirt.fit(file).save(folder / "bank.json")
            began, line = time.perf_counter(), [sys.executable, "-m", "jaxirt", *command.split(), file, "--out", "out"]
            subprocess.run(
                line, cwd=folder, env=os.environ | {"XDG_CACHE_HOME": cache}, capture_output=True, check=True
            )
            yield f"{time.perf_counter() - began:.1f}"


def written(file, cells):
    import pandas as pd

    np.save(f"{file}.npy", cells)
    pd.DataFrame(cells, dtype="Int8").mask(cells < 0).add_prefix("q").to_csv(file, index=False)
    return file


def compared(data, folder, options):
    size, _, percent = data.partition(",")
    shape = *map(int, size.split("x")), int(percent or 0)
    print(f"\n{shape[0]:,} x {shape[1]}, {shape[2]}% missing")
    ours_columns = "Warm s", "First s", "Peak MB", "Command s: first, next"
    header("Feature", *ours_columns, "Fastest peer", "Times ours", "The log-likelihood that it reports is short by")
    for feature in options.features or FEATURES:
        if feature in SAMPLERS[1:] and shape[0] * shape[1] > 10**5 and not options.features:
            continue
        files = [written(folder / f"{seed}.csv", drawn(feature, *shape, seed)) for seed in range(REPEATS)]
        own, command = timed("jaxirt", feature, files, 10 * options.limit, options), FEATURES[feature][1]
        cost = f"{own['warm']:.2g}", f"{own['seconds']:.1f}", f"{own['megabytes']:,.0f}"
        commands = ", ".join(command_seconds(command, folder, shape, feature)) if command and options.commands else ""
        partial = feature == "item_fit" and shape[2]  # the peers would drop every person with a missing answer
        tools = [tool for tool in FEATURES[feature][0] if options.peers and not partial and options.only in tool]
        if peer := fastest_peer(tools, feature, files, options):
            short = f"{round(own['value'] - peer['value'], 2) + 0.0:.2f}" if peer["value"] and own["value"] else ""
            row(feature, *cost, commands, peer["tool"], f"{peer['warm'] / own['warm']:.1f}", short)
        elif tools:
            row(feature, *cost, commands, f"none ended in {options.limit} s", "", "")
        else:
            row(feature, *cost, commands, "", "", "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("features", nargs="*", help=", ".join(FEATURES))
    parser.add_argument("--data", action="append", metavar="PERSONSxITEMS[,PERCENT MISSING]")
    parser.add_argument("--commands", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--peers", metavar="PYTHON", help="without it, only jaxirt runs")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--only", default="", choices=BINARY, help="time this peer alone")
    parser.add_argument("--limit", type=int, default=30, help="seconds for each peer on each feature")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        work(*options.features)
    else:
        with tempfile.TemporaryDirectory() as name:
            for data in options.data or DATA:
                compared(data, Path(name), options)
