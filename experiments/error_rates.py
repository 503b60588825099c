"""How often each significance test rejects a true model, with the Monte Carlo error of that rate."""

import argparse
import warnings
from collections import defaultdict

import numpy as np
import pandas as pd
from reporting import header, row

import jaxirt

LEVELS = (0.05, 0.01)
N_PERSONS = 1000


def truth(model, n_items, intercepts=(0,)):
    """With slopes from 0.8 to 2, shuffled against the difficulties. An ordered item has several `intercepts`."""
    rng, rows = np.random.default_rng(1), []
    slopes = np.full(n_items, 1.2) if model == "1pl" else rng.permutation(np.linspace(0.8, 2, n_items))
    for item, (slope, shift) in enumerate(zip(slopes, np.linspace(-1.5, 1.5, n_items), strict=True)):
        categories = range(1, len(intercepts) + 1) if len(intercepts) > 1 else [None]
        rows += [("slope", f"q{item}", None, slope), *[("guessing", f"q{item}", None, 0.2)] * (model == "3pl")]
        rows += [("intercept", f"q{item}", name, shift + at) for name, at in zip(categories, intercepts, strict=True)]
    table = pd.DataFrame(rows, columns=["parameter", "item", "category", "estimate"], dtype=object)
    return jaxirt.from_parameters(table, model)


def fit_tests(data, model):
    fit = jaxirt.fit(data, model, se=False)
    found = {"S-X2": jaxirt.item_fit(fit)["p_value"], "Person fit": jaxirt.person_fit(fit)["p_value"]}
    return found | ({"M2": jaxirt.model_fit(fit)["p_value"]} if data.weights is None and not data.covariates else {})


def likelihood_ratio(data, model):
    fits = [jaxirt.fit(data, each, se=False) for each in (model, "2pl")]
    return {"Likelihood ratio against 2PL": jaxirt.compare(*fits)["p_value"].iloc[-1]}


def dif(data, model):
    table = jaxirt.dif(data, model, progress=False)
    return {"DIF, each item": table["p_value"], "DIF, any item after correction": table["p_adjusted"].min()}


def two_groups(rng, n_persons):
    second = np.arange(n_persons) % 2
    return rng.normal(-0.5 * second, 1 + 0.2 * second)


SECOND = np.arange(N_PERSONS) % 2
GROUPS = {"distribution": two_groups}, {"group": SECOND}
# The truth, its model, the tests, what `replicate` is told, and what `read` is told.
CONDITIONS = {
    "2PL, 20 items": (truth("2pl", 20), "2pl", [fit_tests], {}, {}),
    "2PL, 20% missing": (truth("2pl", 20), "2pl", [fit_tests], {"missing": 0.2}, {}),
    "2PL, two groups": (truth("2pl", 20), "2pl", [fit_tests, dif], *GROUPS),
    "2PL, weights 1 and 4": (truth("2pl", 20), "2pl", [fit_tests], {}, {"weights": 1 + 3 * SECOND}),
    "1PL, 20 items": (truth("1pl", 20), "1pl", [fit_tests, likelihood_ratio], {}, {}),
    "3PL, 20 items": (truth("3pl", 20), "3pl", [fit_tests], {}, {}),
    "GRM, 10 items": (truth("grm", 10, (1.5, 0, -1.5)), "grm", [fit_tests], {}, {}),
    "GPCM, 10 items, 20% missing": (truth("gpcm", 10, (0.7, 0.7, 0)), "gpcm", [fit_tests], {"missing": 0.2}, {}),
    "NRM, 10 items": (jaxirt.random_items(10, "nrm")(1), "nrm", [fit_tests], {}, {}),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("replications", type=int, nargs="?", default=1000)
parser.add_argument("--only", default="", help="the conditions whose names hold this text")
arguments = parser.parse_args()
warnings.simplefilter("ignore", jaxirt.Notice)

header(f"{N_PERSONS:,} persons", "Test", *(f"Rejected at {level:.0%}" for level in LEVELS), "No p-value")
for name, (calibration, model, tests, drawing, reading) in CONDITIONS.items():
    if arguments.only not in name:
        continue
    # A study draws any replication's data on request, so it need not fit them all first.
    study, rates = jaxirt.replicate(calibration, N_PERSONS, 1, seed=1, se=False, **drawing), defaultdict(list)
    for replication in range(arguments.replications):
        data = jaxirt.read(study.responses(replication), **reading)
        for test in tests:
            for title, p_values in test(data, model).items():
                p = np.atleast_1d(p_values)
                rates[title].append([*((p < level).mean() for level in LEVELS), np.isnan(p).mean()])
    for title, shares in rates.items():  # tests within a replication are dependent, so the error is between them
        *means, absent = np.mean(shares, axis=0)
        errors = np.std(shares, axis=0, ddof=1)[:-1] / np.sqrt(len(shares))
        cells = [f"{mean:.4f} ({error:.4f})" for mean, error in zip(means / (1 - absent), errors, strict=True)]
        row(name, title, *cells, f"{absent:.4f}")
