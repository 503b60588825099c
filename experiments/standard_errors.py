"""How often 95% intervals for nominal slopes cover the truth, with the full information and with the BFGS matrix."""

import numpy as np
import pandas as pd

import jaxirt

N_PERSONS, N_ITEMS, REPLICATIONS = 7000, 10, 200

generator = np.random.default_rng(1)
table = pd.MultiIndex.from_product([range(N_ITEMS), range(3)], names=["item", "category"]).to_frame(index=False)
table["slope"] = np.sort(generator.uniform(-1.5, 1.5, (N_ITEMS, 3))).ravel()
table["intercept"] = generator.uniform(-1.5, 1.5, len(table))
truth = jaxirt.from_parameters(table, "nrm")

for se in (True, "bfgs"):
    fits = [jaxirt.fit(jaxirt.simulate(truth, N_PERSONS, seed=seed), "nrm", se=se) for seed in range(REPLICATIONS)]
    rows = pd.concat(fit.parameters.assign(truth=truth.parameters["estimate"]) for fit in fits)
    rows["covered"] = (rows["estimate"] - rows["truth"]).abs() < 1.96 * rows["se"]
    print(f"se={se!r}", rows.groupby("parameter")[["se", "covered"]].mean().round(4), sep="\n")
