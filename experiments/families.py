"""Time each family, two groups, and the checks of fit on 5,000 x 40, beside the peers. Linux only.

    python experiments/families.py --peers PYTHON --rscript RSCRIPT [JOB ...]

Each tool runs at its defaults, without standard errors, in a process of its own. benchmark.py names the peers.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from reporting import header, row
from worker import peak_megabytes

N_PERSONS, N_ITEMS, REPEATS = 5000, 40, 6
GROUP = np.arange(N_PERSONS) % 2
MIXED = ["2pl", "grm"] * (N_ITEMS // 2)
PEERS = {
    "1pl": ["theta_irt", "python_mirt", "r_mirt", "r_tam"],
    "3pl": ["theta_irt", "python_mirt", "r_mirt"],
    "grm": ["python_mirt", "r_mirt"],
    "gpcm": ["python_mirt", "r_mirt", "r_tam"],
    "mixed": ["python_mirt", "r_mirt"],
    "groups": ["python_mirt", "r_mirt", "r_tam"],
    "item_fit": ["r_mirt"],
    "model_fit": ["r_mirt"],
    "dif": ["r_mirt"],
}


def drawn(job, seed):
    """Ordered items have four options. The second group is half a standard deviation lower, and wider."""
    import jaxirt

    if job == "mixed":
        return np.where(np.array(MIXED) == "2pl", drawn("2pl", seed), drawn("grm", seed))
    grouped, generator = GROUP * (job in ("groups", "dif")), np.random.default_rng(seed)
    model = job if job in ("1pl", "3pl", "grm", "gpcm") else "2pl"
    truth = jaxirt.random_items(N_ITEMS, model, slope=1.0 if job == "1pl" else None)(seed)
    abilities = generator.normal(-0.5 * grouped, 1 + 0.2 * grouped)
    return jaxirt.simulate(truth, N_PERSONS, abilities=abilities, seed=seed).codes.astype(int)


def ours(job, responses):
    """Each tool is a generator. It yields once before the timed call, and then its log-likelihood."""
    import jaxirt

    fit = jaxirt.fit(responses, se=False) if job.endswith("_fit") else None
    yield
    if fit:
        getattr(jaxirt, job)(fit)
    elif job == "dif":
        jaxirt.dif(jaxirt.read(responses, group=GROUP), progress=False)
    else:
        model = {"mixed": dict(enumerate(MIXED)), "groups": "2pl"}.get(job, job)
        fit = jaxirt.fit(jaxirt.read(responses, group=GROUP if job == "groups" else None), model, se=False)
        assert fit.converged
        yield fit.log_likelihood
    yield None


def theta_irt(job, responses):
    import theta

    yield
    yield theta.fit(1.0 * responses, job.upper()).loglik


def python_mirt(job, responses):
    import mirt

    yield
    if job == "groups":
        yield mirt.fit_multigroup(responses, GROUP, invariance="strict").log_likelihood
    model = [name.upper() for name in MIXED] if job == "mixed" else job.upper()
    yield mirt.fit_mirt(responses, model=model, compute_standard_errors=False).log_likelihood


def work(tool, job, *files):
    for file in files:
        steps = {"jaxirt": ours, "theta_irt": theta_irt, "python_mirt": python_mirt}[tool](job, np.loadtxt(file, int))
        next(steps)
        began, value = time.perf_counter(), next(steps)
        measured = {"seconds": time.perf_counter() - began, "megabytes": peak_megabytes()}
        print(json.dumps(measured | {"value": value and float(value)}), flush=True)


def timed(tool, job, files, options):
    """A slow tool stops after one warm run or, if its first took 10 s, after that."""
    python = [sys.executable if tool == "jaxirt" else options.peers, __file__, "--worker"]
    program = [options.rscript, Path(__file__).with_suffix(".R")] if tool.startswith("r_") else python
    runs = []
    with subprocess.Popen([*program, tool, job, *files], stdout=subprocess.PIPE) as worker:
        for line in worker.stdout:
            runs += [json.loads(line)] if line.startswith(b"{") else []
            if tool != "jaxirt" and sum(run["seconds"] for run in runs) > (10 if len(runs) == 1 else 4):
                worker.terminate()
                break
    return runs


def compared(folder, options):
    header("Job", "Tool", "Warm s", "Times ours", "First s", "Peak MB", "Log-likelihood, as it reports")
    for job in options.jobs or PEERS:
        files = [folder / f"{seed}.txt" for seed in range(3 if job == "dif" else REPEATS)]
        for seed, file in enumerate(files):
            np.savetxt(file, drawn(job, seed), "%d")
        for tool in ["jaxirt", *PEERS[job] * bool(options.peers)]:
            runs = timed(tool, job, files, options)
            warm, first = np.median([run["seconds"] for run in runs[1:] or runs]), runs[0]
            if tool == "jaxirt":
                unit = warm
            cost = f"{warm:.3g}" + " (first)" * (len(runs) == 1), f"{warm / unit:.1f}", f"{first['seconds']:.2f}"
            row(job, tool, *cost, f"{runs[-1]['megabytes']:,.0f}", f"{first['value']:,.2f}" if first["value"] else "")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("jobs", nargs="*", help=", ".join(PEERS))
    parser.add_argument("--peers", metavar="PYTHON", help="without it, only jaxirt runs")
    parser.add_argument("--rscript", default="Rscript")
    parser.add_argument("--worker", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        work(*options.jobs)
    else:
        with tempfile.TemporaryDirectory() as name:
            compared(Path(name), options)
