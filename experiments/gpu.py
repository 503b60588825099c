"""Check the default device's results against the CPU's, then time both, and print Markdown tables. Needs no network.

    python experiments/gpu.py [--peers PYTHON]

PYTHON has theta-irt, numpyro, blackjax and JAX for the same GPU. Each job runs in a process of its own, whose time
limit keeps the whole within --minutes. Exits with 1 if results disagree, a job of ours fails, or a check is stopped.
"""

import argparse
import json
import os
import subprocess
import sys
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import worker
from jobs import Job, truth_of
from reporting import header, row

TOLERANCES = {  # on the largest gap of each kind
    "estimate": (0.01, "standard errors"),
    "se": (0.005, "of itself"),
    "log-likelihood": (0.01, "points, beyond five Monte Carlo errors"),
    "score": (0.01, "standard errors"),
    "score se": (0.005, "of itself"),
    "mean": (5, "Monte Carlo errors"),
    "sd": (5, "Monte Carlo errors"),
    "status": (0, "parameters or fits"),
}
SAMPLED = 20  # times those of estimates and scores, for a fit that integrates by importance sampling
FEWEST_EFFECTIVE = 100  # draws, so that chains which do not mix cannot widen their own tolerance
PEER_FITS = 50  # from which a peer's loop over the replications is projected
CHECKING_SHARE = 0.5  # of the time, at most


class Task(NamedTuple):
    kind: str  # "fit", "sample" or "study"
    job: Job
    detail: str = ""  # a way to fit, or one of jobs.RUNS
    count: int = 4  # chains or replications
    draws: int = 1000

    def __str__(self):
        sizes = {"sample": f"{self.count:,} x {self.draws:,} draws", "study": f"{self.count:,} replications"}
        return ", ".join(filter(None, [f"{self.kind} {self.job}", self.detail, sizes.get(self.kind)]))


def checks(quick):
    n, draws = (500, 100) if quick else (2000, 1000)
    return [  # the slowest first
        Task("fit", Job("2pl", n, 20, n_factors=5)),
        Task("sample", Job("2pl", n, 12, missing=0.1, n_factors=2), "auto", draws=draws),
        Task("fit", Job("2pl", n, 12, n_factors=2)),
        Task("fit", Job("2pl", n, 18, n_factors=3), "bifactor"),
        Task("fit", Job("2pl", 12_000, 200, missing=0.95), "sparse"),
        Task("sample", Job("2pl", n, 12), "metropolis", draws=draws),
        Task("study", Job("2pl", 500, 20), count=16 if quick else 200),
        Task("fit", Job("2pl", n, 12, missing=0.2), "groups and weights"),
        *(Task("fit", Job(model, n, 12)) for model in ("1pl", "2pl", "3pl", "normal-ogive")),
        *(Task("fit", Job(model, n, 12, 4, missing=0.1)) for model in ("nrm", "grm", "gpcm")),
    ]


def timings(quick):
    if quick:
        return [
            Task("fit", Job("2pl", 2000, 20)),
            *(Task("sample", Job("2pl", 200, 8), "auto", chains, 100) for chains in (1, 8)),
            Task("study", Job("2pl", 500, 20), count=100),
        ]
    return [
        Task("fit", Job("2pl", 50_000, 100, missing=0.2)),
        Task("fit", Job("2pl", 500_000, 50)),
        Task("fit", Job("nrm", 100_000, 40, 4)),
        Task("study", Job("2pl", 500, 20), count=10_000),
        *(Task("sample", Job("2pl", 2000, 40), "auto", *size) for size in [(1, 1000), (32, 1000), (1024, 100)]),
    ]


# In a job's process. Each function does what is timed, and returns one that reports it.


def responses_for(job, seed):
    """Drawn by NumPy, so that both devices get the same. An ordered item is the sum of several binary ones."""
    if job.model in ("grm", "gpcm"):
        steps = job._replace(n_items=job.n_items * (job.n_options - 1), missing=job.missing / (job.n_options - 1))
        return steps.responses(seed).reshape(job.n_persons, job.n_items, -1).sum(axis=2)
    responses = job.responses(seed)
    guessed = job.model == "3pl" and np.random.default_rng([seed, 1]).random(responses.shape) < 0.2
    return np.maximum(responses, guessed)


def listed(parameters):
    return {name: parameters[name].tolist() for name in ("estimate", "se", "status")}


def fit(task, responses):
    import pandas as pd

    import jaxirt

    job, persons = task.job, np.arange(task.job.n_persons)
    factors = {f"F{k}": np.flatnonzero(job.factor_of_item == k) for k in range(job.n_factors)}
    if task.detail == "bifactor":
        factors["general"] = range(job.n_items)
    if task.detail == "groups and weights":
        table = pd.DataFrame(responses).assign(group=persons % 2, weight=1 + persons % 3)
        responses = jaxirt.read(table, group="group", weights="weight")
    result = jaxirt.fit(responses, job.model, factors=factors)

    def report():
        some = responses if task.detail == "groups and weights" else responses[:12_000]
        scores = np.hstack([result.score(some, method) for method in ("eap", "wle" if len(factors) == 1 else "map")])
        found = listed(result.parameters) | {"score": scores[:, ::2].tolist(), "score se": scores[:, 1::2].tolist()}
        found["status"].append(str(result.converged))
        return found | {"log-likelihood": result.log_likelihood, "mcse": result.log_likelihood_mcse}

    return report


def study(task, seed):
    import jaxirt

    result = jaxirt.replicate(truth_of(task.job), task.job.n_persons, task.count, seed=seed)

    def report():
        found = listed(result.estimates.query("parameter != 'difficulty'"))
        found["status"] += result.fits["converged"].astype(str).tolist()
        return found | {"log-likelihood": result.fits["log_likelihood"].tolist(), "mcse": 0}

    return report


def work(tool, task, repeats):
    """Print a line of JSON for each run, on fresh data. The first one's time includes imports and compilation."""
    warnings.simplefilter("ignore")
    for seed in range(repeats):
        looped = tool == "theta-irt" and task.kind == "study" and seed > 0
        data = [responses_for(task.job, seed + n) for n in range(PEER_FITS if looped else 1)]
        began = time.perf_counter()
        if task.kind == "sample":
            sampler = worker.jaxirt_sample if tool == "jaxirt" else worker.numpyro_nuts
            report = sampler(task.job, data[0], task.detail, False, task.count, task.draws)
        elif tool == "jaxirt":
            report = fit(task, data[0]) if task.kind == "fit" else study(task, seed)
        else:
            for responses in data:
                worker.theta_irt(task.job, responses, True)
            report = dict
        seconds = (time.perf_counter() - began) * (task.count / PEER_FITS if looped else 1)
        import jax

        devices = jax.local_devices()
        peak = sum((device.memory_stats() or {}).get("peak_bytes_in_use", 0) for device in devices)
        measured = {"seconds": seconds, "device": devices[0].device_kind, "megabytes": peak / 2**20}
        print(json.dumps(measured | (report() if seed == 0 or task.kind == "sample" else {})), flush=True)


# In the first process, which never loads JAX and so leaves the GPU to the others.


class Outcome(NamedTuple):
    runs: list  # those that ended
    trouble: str  # why the rest did not
    failed: bool  # other than for lack of time


def launched(tool, task, on_cpu, repeats, limit, python=sys.executable, **settings):
    settings |= {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"} | ({"JAX_PLATFORMS": "cpu"} if on_cpu else {})
    command, limit = [python, __file__, "--worker", json.dumps([tool, task, repeats])], max(limit, 0)
    try:
        ended = subprocess.run(command, env=os.environ | settings, capture_output=True, timeout=limit)
        output, failed = ended.stdout, ended.returncode != 0
        trouble = f"failed with status {ended.returncode}" * failed
        if failed:
            print(f"{tool}, {task}:\n{ended.stderr.decode(errors='replace')[-2000:]}", file=sys.stderr)
    except subprocess.TimeoutExpired as late:
        output, trouble, failed = late.stdout or b"", f"stopped at {limit:.0f} s", False
    return Outcome([json.loads(line) for line in output.split(b"\n")[:-1] if line.startswith(b"{")], trouble, failed)


def largest(ours, theirs, unit=1.0):
    """The largest gap in these units. A value that only one side has is infinitely far off."""
    ours, theirs = np.array(ours, float), np.array(theirs, float)
    if ours.shape != theirs.shape:
        return np.inf
    with np.errstate(all="ignore"):
        apart = np.abs(ours - theirs) / np.where(np.isfinite(unit), unit, 1)
    apart = np.where((ours == theirs) | (np.isnan(ours) & np.isnan(theirs)), 0, apart)
    return float(np.where(np.isnan(apart), np.inf, apart).max())


def gaps(cpu, other):
    """Each kind of gap, with its tolerance."""
    if "mean" in cpu:
        error = sum(1 / np.fmax(min(run["ess"], run["tail_ess"]), FEWEST_EFFECTIVE) for run in (cpu, other)) ** 0.5
        found = {name: largest(other[name], cpu[name], error * np.array(cpu["sd"])) for name in ("mean", "sd")}
        return {name: (gap, TOLERANCES[name][0]) for name, gap in found.items()}
    units = {"estimate": "se", "se": "se", "score": "score se", "score se": "score se"}
    found = {
        name: (
            largest(other[name], cpu[name], np.array(cpu[unit])),
            TOLERANCES[name][0] * (SAMPLED if cpu["mcse"] else 1),
        )
        for name, unit in units.items()
        if name in cpu
    }
    name, changed = "log-likelihood", sum(a != b for a, b in zip(cpu["status"], other["status"], strict=True))
    found[name] = largest(other[name], cpu[name]), TOLERANCES[name][0] + 5 * 2**0.5 * cpu["mcse"]
    return found | {"status": (changed, TOLERANCES["status"][0])}


def agrees(task, cpu, other):
    """Print a row that compares the first run of each."""
    if not (cpu.runs and other.runs):
        troubles = [f"{name} {own.trouble}" for name, own in [("CPU", cpu), ("default", other)] if not own.runs]
        row(task, "NOT CHECKED", ", ".join(troubles))
        return False
    found = gaps(cpu.runs[0], other.runs[0])
    beyond = [name for name, (gap, tolerance) in found.items() if not gap <= tolerance]
    sizes = ", ".join(f"{name} {gap:.1g}" for name, (gap, _) in found.items())
    row(task, f"DISAGREE: {', '.join(beyond)}" if beyond else "agree", sizes)
    return not beyond


def checked(options, deadline):
    """Whether all agree, and the devices that were used. Nothing is timed here, so processes run side by side."""

    def one(task, on_cpu):
        return launched("jaxirt", task, on_cpu, 1, deadline - time.monotonic())

    print("\nTolerances:", "; ".join(f"{name} {size} {unit}" for name, (size, unit) in TOLERANCES.items()), end=". ")
    print(f"Past three factors, estimates, scores and their standard errors get {SAMPLED} times that.")
    header("Job", "Default device and CPU", "Largest gaps")
    with ThreadPoolExecutor(options.processes) as pool:
        tasks = checks(options.quick)
        sides = [[pool.submit(one, task, on_cpu) for task in tasks] for on_cpu in (False, True)]
        results = [agrees(task, cpu.result(), own.result()) for task, own, cpu in zip(tasks, *sides, strict=True)]
    return all(results), {run["device"] for own in sides[0] for run in own.result().runs}


def timed(options, deadline):
    """Whether none of ours failed or disagreed. The CPU goes last, with whatever time is left."""
    tasks, peers = timings(options.quick), {"fit": "theta-irt", "study": "theta-irt", "sample": "NumPyro"}
    plan = [("jaxirt", task, False) for task in tasks]
    plan += [(peers[task.kind], task, False) for task in tasks if options.peers and task.job.model == "2pl"]
    plan += [("jaxirt", task, True) for task in tasks]
    cold, outcomes = {} if options.quick else {"JAX_ENABLE_COMPILATION_CACHE": "false"}, {}
    for place, (tool, task, on_cpu) in enumerate(plan):  # most end early, so each may take over an equal share
        limit = (deadline - time.monotonic()) * (2 if on_cpu else 3) / (len(plan) - place + (1 if on_cpu else 2))
        python = sys.executable if tool == "jaxirt" else options.peers
        outcomes[tool, task, on_cpu] = launched(tool, task, on_cpu, 2, limit, python, **cold)

    header("Job", "Tool", "Device", "First s", "Warm s", "ESS/s", "Device MB", "Note")
    for tool, task, on_cpu in sorted(plan, key=lambda each: tasks.index(each[1])):
        runs, trouble, _ = outcomes[tool, task, on_cpu]
        first, warm = (f"{runs[n]['seconds']:,.2f}" if len(runs) > n else "" for n in (0, 1))
        note = f"first is one fit; warm is projected from {PEER_FITS}" * (tool != "jaxirt" and task.kind == "study")
        rate = f"{runs[-1]['ess'] / runs[-1]['seconds']:,.0f}" if runs and task.kind == "sample" else ""
        memory = f"{runs[0]['megabytes']:,.0f}" if runs and runs[0]["megabytes"] else ""
        device = runs[0]["device"] if runs else "cpu" if on_cpu else "default"
        row(task, tool, device, first, warm, rate, memory, trouble or note)

    header("Timed job", "Default device and CPU", "Largest gaps")
    sound = True
    for task in tasks:
        cpu, own = (outcomes["jaxirt", task, on_cpu] for on_cpu in (True, False))
        excused = not (cpu.runs and own.runs)  # a large job may run out of time
        sound &= (agrees(task, cpu, own) or excused) and not (cpu.failed or own.failed)
    return sound


def main(options):
    began, seconds = time.monotonic(), 60 * options.minutes
    if subprocess.run([sys.executable, "-m", "jaxirt", "info"], timeout=60).returncode:
        sys.exit(1)
    agreed, devices = checked(options, began + CHECKING_SHARE * seconds)
    agreed &= timed(options, began + seconds)
    print(
        f"\nIt took {(time.monotonic() - began) / 60:.1f} minutes."
        + " With --quick, times mean nothing." * options.quick
    )
    if devices == {"cpu"}:
        print(
            "NO GPU WAS IN USE. The CPU was compared with itself, which shows nothing about a GPU's results or speed."
        )
    elif agreed:
        print(f"Results on the {', '.join(devices)} agree with the CPU's.")
    sys.exit(0 if agreed else "Some results disagree, or jobs failed. If checks were stopped, raise --minutes.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--peers", metavar="PYTHON", help="without it, only jaxirt runs")
    parser.add_argument("--quick", action="store_true", help="small jobs, to see that it runs")
    parser.add_argument("--minutes", type=float, default=9.5, help="for everything")
    parser.add_argument("--processes", type=int, default=min(os.cpu_count(), 6), help="checks that run at once")
    parser.add_argument("--worker", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.worker:
        tool, (kind, job, *rest), repeats = json.loads(options.worker)
        work(tool, Task(kind, Job(*job), *rest), repeats)
    else:
        main(options)
