"""Simulation-based calibration of every sampler (Talts and others 2018), as a Markdown table.

    python experiments/calibration.py [REPLICATIONS [SAMPLER ...]] [--first-seed SEED ...]

If the truth is drawn from the prior, its rank among a right sampler's draws is uniform. The log-likelihood is ranked
too, because parameters alone would pass a sampler that ignored some of the data. The last row is such a sampler.
"""

import argparse
import warnings

import numpy as np
from scipy import stats
from scipy.special import expit, logsumexp, ndtr

import jaxirt

THIN = {"auto": 2, "nuts": 2, "metropolis": 50, "joint-metropolis": 50, "rejection": 15, "albert": 25, "uniform": 300}
PRIORS = jaxirt.Priors(slope=jaxirt.LogNormal(0, 0.4), intercept=jaxirt.Normal(0, 1), correlation=jaxirt.LKJ(2))
N_PERSONS, FACTOR = 60, np.repeat([0, 1], 3)
GRID = np.stack(np.meshgrid(*[np.linspace(-4.5, 4.5, 19)] * 2)).reshape(2, -1)


def probabilities(curve, parameters, standard):
    """(items, points). The parameters are each item's slope and intercept, then the correlation."""
    r = parameters[-1]
    abilities = np.stack([standard[0], r * standard[0] + np.sqrt(1 - r**2) * standard[1]])
    return curve(parameters[:-1:2, None] * abilities[FACTOR] + parameters[1::2, None])


def log_likelihood(curve, parameters, responses):
    p = probabilities(curve, parameters, GRID).clip(1e-12, 1 - 1e-12)
    return logsumexp(responses @ np.log(p) + (1 - responses) @ np.log1p(-p) - (GRID**2).sum(axis=0) / 2, axis=1).sum()


def ranks(sampler, seed, persons_seen):
    generator = np.random.default_rng(seed)
    model, curve = ("normal-ogive", ndtr) if sampler == "albert" else ("2pl", expit)
    responses = np.zeros((N_PERSONS, 6))
    while np.ptp(responses[:persons_seen], axis=0).min() == 0:  # selecting on the data leaves the ranks uniform
        items = np.column_stack([generator.lognormal(0, 0.4, 6), generator.normal(0, 1, 6)])
        truth = np.append(items, 2 * generator.beta(2, 2) - 1)
        chances = probabilities(curve, truth, generator.normal(size=(2, N_PERSONS))).T
        responses = 1.0 * (generator.random(chances.shape) < chances)
    settings = {"sampler": sampler, "priors": PRIORS, "draws": 25, "warmup": 50, "thin": THIN[sampler], "seed": seed}
    posterior = jaxirt.sample(responses[:persons_seen], model, factors={"A": range(3), "B": range(3, 6)}, **settings)
    points = [truth, *posterior.draws.reshape(100, -1)[1:]]
    quantities = np.array([[*point, log_likelihood(curve, point, responses)] for point in points])
    return (quantities[1:] < quantities[0]).sum(axis=0)


if __name__ == "__main__":
    warnings.simplefilter("ignore", jaxirt.Notice)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("replications", nargs="?", type=int, default=500)
    parser.add_argument("samplers", nargs="*", help=f"any of {', '.join(THIN)}; by default all, and the wrong one")
    parser.add_argument("--first-seed", nargs="+", type=int, default=[0], help="several share the replications evenly")
    given = parser.parse_args()
    firsts = given.first_seed
    seeds = [firsts[number % len(firsts)] + number // len(firsts) for number in range(given.replications)]
    if len(set(seeds)) < len(seeds):
        parser.error("the runs of seeds overlap")
    print("| Sampler | `thin` | Parameters | Log-likelihood |\n| --- | --- | --- | --- |")
    runs = [(name, N_PERSONS) for name in given.samplers or THIN]
    for sampler, seen in runs if given.samplers else [*runs, ("auto", N_PERSONS // 2)]:
        found = np.array([ranks(sampler, seed, seen) for seed in seeds])
        p = [stats.chisquare(np.bincount(own // 10, minlength=10)).pvalue for own in found.T]
        name = f"`{sampler}`" + ", shown half of the persons" * (seen < N_PERSONS)
        print(f"| {name} | {THIN[sampler]} | {1 - (1 - min(p[:-1])) ** 13:.2f} | {p[-1]:.2g} |", flush=True)
