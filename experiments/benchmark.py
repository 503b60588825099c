"""Time jaxirt and its peers on the same data, each in its own process, and print Markdown tables. Linux only.

    python experiments/benchmark.py fit se sample samplers replicate scaling --peers PYTHON --rscript RSCRIPT

PYTHON has theta-irt, mirt, numpyro and blackjax installed; RSCRIPT has mirt, TAM and MCMCpack. Every tool's estimates
are scored by one likelihood routine, here, and the run fails if a peer's are better than ours.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
from jobs import FITS, RUNS, SAMPLES, SIZES, STUDIES, Job, truth_of
from reporting import header, row
from scipy.special import log_softmax, logsumexp
from worker import summarised

HERE = Path(__file__).parent
PEERS = {"theta_irt": ["2pl"], "python_mirt": ["2pl", "nrm"], "r_mirt": ["2pl", "nrm"], "r_tam": ["2pl"]}
REPEATS = 8


def log_likelihood(job, responses, run):
    slopes, intercepts = (np.reshape(run[name], (job.n_items, -1)) for name in ("slopes", "intercepts"))
    nodes = np.linspace(-8, 8, 321)
    logits = slopes[:, :, None] * nodes + intercepts[:, :, None]
    curves = log_softmax(np.pad(logits, ((0, 0), (job.n_options - logits.shape[1], 0), (0, 0))), axis=1)
    chosen = (responses[:, :, None] == np.arange(job.n_options)).reshape(len(responses), -1)
    return logsumexp(chosen @ curves.reshape(-1, len(nodes)) + log_softmax(-(nodes**2) / 2), axis=1).sum()


def written(job, folder, count, draw=None):
    files = [folder / f"{seed}.npy" for seed in range(count)]
    for seed, file in enumerate(files):
        np.save(file, responses := (draw or job.responses)(seed))
        Path(f"{file}.bytes").write_bytes(np.nan_to_num(responses, nan=-1).astype(np.int8).tobytes("F"))
    return files


def timed(tool, job, option, files, options):
    """The tool's runs. A slow tool stops after one warm run, and any tool at the time or memory limit."""
    python = sys.executable if tool.startswith("jaxirt") else options.peers
    script = HERE / ("mcmcpack.R" if tool == "r_mcmcpack" else "worker.R")
    program = [options.rscript, script] if tool.startswith("r_") else [python, HERE / "worker.py"]
    limits = [
        "timeout",
        str(options.limit * (1 if isinstance(option, bool) else 4)),
        "prlimit",
        f"--data={options.gigabytes * 2**30}",
    ]
    runs, began = [], time.monotonic()
    with subprocess.Popen(
        [*limits, *program, tool, json.dumps(job), str(option), *files], stdout=subprocess.PIPE
    ) as worker:
        for line in worker.stdout:
            runs += [json.loads(line)] if line.startswith(b"{") else []
            if len(runs) > 1 and time.monotonic() - began > 15 and tool != "jaxirt_sample":
                worker.terminate()
                break
    return runs


def warm(runs):
    """The median of the warm runs, or the first run if no other ended."""
    return float(np.median([run["seconds"] for run in runs[1:] or runs]))


def fits(se, folder, options):
    print(f"\nMaximum likelihood, {'with' if se else 'without'} standard errors")
    header("Data", "Tool", "Warm s", "Times ours", "First s", "Peak MB", "Log-likelihood short by")
    beaten = False
    for job in FITS:
        files = written(job, folder, REPEATS)
        tools = ["jaxirt_fit", *["jaxirt_dlm"] * (job == FITS[4] and not se)]
        tools += [peer for peer, models in PEERS.items() if job.model in models and not (se and peer == "r_tam")]
        for tool in tools:
            if not (runs := timed(tool, job, se, files, options)):
                row(job, tool, f"over {options.limit} s or {options.gigabytes} GB", *[""] * 4)
                continue
            value = log_likelihood(job, np.load(files[0]), runs[0])
            if tool == "jaxirt_fit":
                ours, our_value = warm(runs), value
            beaten |= value > our_value + 1e-3
            first, peak = runs[0]["seconds"], runs[-1]["megabytes"]
            ratio, short = warm(runs) / ours, round(our_value - value, 2) + 0.0
            row(
                job,
                tool,
                f"{warm(runs):.3g}" + " (first)" * (len(runs) == 1),
                f"{ratio:.1f}",
                f"{first:.2f}",
                f"{peak:,.0f}",
                f"{short:.2f}",
            )
    return beaten


def sampled(name, job, files, options):
    """The first run and the last."""
    runs = timed(
        {"NumPyro": "numpyro_nuts", "MCMCpack": "r_mcmcpack"}.get(name, "jaxirt_sample"), job, name, files, options
    )
    if name != "MCMCpack":
        return runs
    return {}, runs[0] | summarised(np.fromfile(runs[0]["draws"]).reshape(runs[0]["chains"], -1, 2 * job.n_items))


def samples(jobs, groups, folder, options):
    """The tools in each group sample one posterior. Their means are compared with those of its first."""
    print("\nSampling")
    header(
        "Data", "Sampler", "Warm s", "ESS", "ESS/s", "Tail ESS/s", "Sweeps/ESS", "R-hat", "Gap", "First s", "Peak MB"
    )
    for job in jobs:
        files = written(job, folder, 2)
        for group in groups:
            results = {name: sampled(name, job, files, options) for name in group}
            ours = np.array(results[group[0]][1]["mean"])
            for name, (first, last) in results.items():
                mean, slopes = np.array(last["mean"]), slice(len(ours) // 2 * (job.model == "nrm"))
                mean[slopes] *= np.sign(mean[slopes] @ ours[slopes])
                rates = (f"{last[kind] / last['seconds']:,.1f}" for kind in ("ess", "tail_ess"))
                mixing = f"{last['sweeps'] / last['ess']:,.1f}", f"{last['r_hat']:.3f}"
                gap = f"{np.abs((mean - ours) / last['sd']).max():.2f}"
                cost = (f"{first['seconds']:.1f}", f"{first['megabytes']:,.0f}") if first else ("", "")
                row(job, name, f"{last['seconds']:.3g}", f"{last['ess']:,.0f}", *rates, *mixing, gap, *cost)


def our_study(job, replications):
    return json.loads(
        subprocess.check_output([sys.executable, HERE / "study_worker.py", json.dumps(job), str(replications)])
    )


def studies(folder, options):
    """A peer fits the first data sets for 15 s. Its loop is projected from those, with no time to simulate."""
    import jaxirt

    print("\nStudies, with standard errors")
    header("Data", "Replications", "Tool", "Fits timed", "Seconds", "Times ours", "Peak MB", "Log-likelihood short by")
    beaten = False
    for job, count in STUDIES.items():
        study = jaxirt.replicate(truth_of(job), job.n_persons, 1, seed=1)
        files = written(
            job, folder, 1000 if job.model == "2pl" else 50, lambda n, own=study: 1.0 * own.responses(n).codes
        )
        ours = our_study(job, count)
        row(job, f"{count:,}", "jaxirt", f"{count:,}", f"{ours['seconds']:.1f}", 1, f"{ours['megabytes']:,.0f}", "0.00")
        for tool in (peer for peer, models in PEERS.items() if job.model in models):
            runs = timed(tool, job, True, files, options)
            seconds = runs[0]["seconds"] + (count - 1) * np.mean([run["seconds"] for run in runs[1:]])
            short = study.fits["log_likelihood"][0] - log_likelihood(job, np.load(files[0]), runs[0])
            beaten |= short < -1e-3
            cost = f"{seconds:,.0f}", f"{seconds / ours['seconds']:.1f}", f"{runs[-1]['megabytes']:,.0f}"
            row(job, f"{count:,}", tool, f"{len(runs):,}", *cost, f"{round(short, 2) + 0.0:.2f}")
    return beaten


def scaling(folder, options):
    header("Replications", "Seconds", "Of them, first fit", "Each other, ms", "Peak MB", "With `.estimates`")
    for count in (10_000, 100_000):
        ours = our_study(Job("2pl", 500, 20), count)
        times = (
            f"{ours['seconds']:.1f}",
            f"{ours['first']:.1f}",
            f"{(ours['seconds'] - ours['first']) / count * 1e3:.2f}",
        )
        row(f"{count:,}", *times, f"{ours['megabytes']:,.0f}", f"{ours['with_table']:,.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="+", choices=["fit", "se", "sample", "samplers", "replicate", "scaling"])
    parser.add_argument("--peers", default=sys.executable, metavar="PYTHON")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument(
        "--limit", type=int, default=150, help="seconds for each tool on each data set; four times it to sample"
    )
    parser.add_argument("--gigabytes", type=int, default=16, help="memory for each tool")
    options = parser.parse_args()
    logit, probit = ([name for name, run in RUNS.items() if ("model" in run) == own] for own in (False, True))
    parts = {
        "fit": partial(fits, False),
        "se": partial(fits, True),
        "sample": partial(samples, SAMPLES, [["auto", "NumPyro"]]),
        "samplers": partial(samples, SIZES, [[*logit, "NumPyro"], [*probit, "MCMCpack"]]),
        "replicate": studies,
        "scaling": scaling,
    }
    with tempfile.TemporaryDirectory() as name:
        outcomes = [parts[part](Path(name), options) for part in options.parts]
    sys.exit("A peer reached a higher likelihood." if any(outcomes) else 0)
