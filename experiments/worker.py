"""Time one Python tool, in a process of its own, on the files that benchmark.py wrote.

Prints a line of JSON for each file. The first line's time includes importing the tool.
"""

import json
import os
import sys
import time
import warnings

import numpy as np
from jobs import RUNS, Job


def jaxirt_fit(job, responses, se, method="auto"):
    import jaxirt

    fit = jaxirt.fit(responses, job.model, se=se, method=method)

    def report():
        by_kind = fit.parameters.groupby("parameter")["estimate"]
        return coefficients(by_kind.get_group("slope"), by_kind.get_group("intercept"))()

    return report


def jaxirt_dlm(job, responses, se):
    return jaxirt_fit(job, responses, se, "dlm")


def theta_irt(job, responses, se):
    import theta

    fit = theta.fit(responses, "2PL")
    if se:
        fit.standard_errors(responses)
    return coefficients(fit.a, -fit.a * fit.b)


def python_mirt(job, responses, se):
    import mirt

    fit = mirt.fit_mirt(responses, model=job.model.upper(), compute_standard_errors=se)
    found = fit.model.parameters
    if job.model == "nrm":
        return coefficients(found["slopes"], found["intercepts"])
    return coefficients(found["discrimination"], -found["discrimination"] * found["difficulty"])


def coefficients(slopes, intercepts):
    return lambda: {"slopes": np.asarray(slopes).tolist(), "intercepts": np.asarray(intercepts).tolist()}


def jaxirt_sample(job, responses, name, first, chains=4, draws=1000):
    """The first call is there to compile, so it is not thinned."""
    import jaxirt

    warnings.simplefilter("ignore", jaxirt.Notice)  # the table shows R-hat
    settings = {"model": job.model, "thin": 1} | RUNS[name] | ({"thin": 1} if first else {})
    factors = {f"F{k}": np.flatnonzero(job.factor_of_item == k) for k in range(job.n_factors)}
    slope = jaxirt.LogNormal(0, 0.5) if settings["model"] == "2pl" else jaxirt.Normal(0, 2)
    priors = jaxirt.Priors(slope=slope, intercept=jaxirt.Normal(0, 2), correlation=jaxirt.LKJ(1))
    posterior = jaxirt.sample(responses, factors=factors, priors=priors, chains=chains, draws=draws, seed=1, **settings)
    order = [posterior.parameters["parameter"] == name for name in ("slope", "intercept", "correlation")]
    kept = np.concatenate([posterior.draws[:, :, rows] for rows in order], axis=2)
    return lambda: summarised(kept) | {"sweeps": chains * draws * settings["thin"]}


def numpyro_nuts(job, responses, name, first, chains=None, draws=1000):
    """By default, one chain on each core. A given number of `chains` are vectorised, as suits a GPU."""
    chains, method = (chains, "vectorized") if chains else (os.cpu_count(), "parallel")
    if job.model == "nrm":  # with XLA's default fusions this model leaks gigabytes, and is slower
        os.environ["XLA_FLAGS"] = "--xla_cpu_experimental_ynn_fusion_type="
    import numpyro

    numpyro.set_host_device_count(os.cpu_count())
    import jax
    from numpyro import distributions as dist
    from numpyro.infer import MCMC, NUTS

    def nominal(responses):
        prior = dist.ZeroSumNormal(2.0, (job.n_options,)).expand([job.n_items])
        slope, intercept = numpyro.sample("slope", prior), numpyro.sample("intercept", prior)
        ability = numpyro.sample("z", dist.Normal().expand([job.n_persons]))
        # Persons on the last axis, and indicators, make this twice as fast as dist.Categorical.
        curves = jax.nn.log_softmax(slope[:, :, None] * ability + intercept[:, :, None], axis=1)
        numpyro.factor("y", (curves * (responses.T[:, None] == np.arange(job.n_options)[:, None])).sum())

    def binary(responses):
        slope = numpyro.sample("slope", dist.LogNormal(0, 0.5).expand([job.n_items]))
        intercept = numpyro.sample("intercept", dist.Normal(0, 2).expand([job.n_items]))
        ability = numpyro.sample("z", dist.Normal().expand([job.n_persons, job.n_factors]))
        if job.n_factors > 1:
            root = numpyro.sample("root", dist.LKJCholesky(job.n_factors, 1))
            numpyro.deterministic("correlation", (root @ root.T)[np.triu_indices(job.n_factors, 1)])
            ability = ability @ root.T
        loads = np.eye(job.n_factors)[:, job.factor_of_item]
        numpyro.sample("y", dist.Bernoulli(logits=ability @ (loads * slope) + intercept), obs=responses)

    model = nominal if job.model == "nrm" else binary
    run = MCMC(
        NUTS(model), num_warmup=500, num_samples=draws, num_chains=chains, chain_method=method, progress_bar=False
    )
    run.run(jax.random.key(1), responses)
    made = run.get_samples(group_by_chain=True)
    kept = [
        np.asarray(made[name]).reshape(chains, draws, -1)
        for name in ("slope", "intercept", "correlation")
        if name in made
    ]
    if job.model == "nrm":  # nothing fixes the sign of ability, so turn each chain to face the first
        kept[0] = kept[0] * np.sign(kept[0].mean(axis=1) @ kept[0][0].mean(axis=0))[:, None, None]
    return lambda: summarised(np.concatenate(kept, axis=2)) | {"sweeps": chains * draws}


def summarised(draws):
    """One ESS routine judges every sampler."""
    from blackjax.diagnostics import ess_bulk, ess_tail, rhat

    return {
        "ess": float(ess_bulk(draws).min()),
        "tail_ess": float(ess_tail(draws).min()),
        "r_hat": float(rhat(draws).max()),
        "mean": draws.mean(axis=(0, 1)).tolist(),
        "sd": draws.std(axis=(0, 1)).tolist(),
    }


def peak_megabytes():
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) / 1024


if __name__ == "__main__":
    tool, job, option, *files = sys.argv[1:]
    for file in files:
        responses = np.load(file)
        if tool == "python_mirt":  # it takes integers, with -1 for a missing cell
            responses = np.nan_to_num(responses, nan=-1).astype(int)
        began = time.perf_counter()
        given = (option, file == files[0]) if tool in ("jaxirt_sample", "numpyro_nuts") else (option == "True",)
        report = globals()[tool](Job(*json.loads(job)), responses, *given)
        measured = {"seconds": time.perf_counter() - began, "megabytes": peak_megabytes()}
        print(json.dumps(measured | report()), flush=True)
