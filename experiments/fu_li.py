"""Fu and Li (2014): recovery of the two-factor 2PL by the uniform Gibbs sampler, and its mixing as persons are added.

The default sampler draws from the same posterior, on the same data sets. Of ten items, four measure each factor and two
measure both. Their difficulties on each factor are standard normal.
"""

import numpy as np
import pandas as pd
from reporting import header, is_quick, row, shown, timed_study

import jaxirt

quick, generator = is_quick(__doc__), np.random.default_rng(1)
loads = np.array([[1, 0]] * 4 + [[0, 1]] * 4 + [[1, 1]] * 2, bool)
slopes = np.where(loads, generator.uniform(0.8, 1.8, loads.shape), np.nan)
intercepts = -np.nansum(slopes * generator.normal(size=loads.shape), axis=1)
truth = jaxirt.from_parameters(pd.DataFrame(slopes, columns=["slope_A", "slope_B"]).assign(intercept=intercepts))

header(
    "Persons",
    "Sampler",
    "Slope bias",
    "Slope RMSE",
    "Intercept RMSE",
    "Slope coverage",
    "Sweeps/ESS",
    "R-hat",
    "Seconds",
)
for n_persons in (125, 250) if quick else (125, 250, 500):
    for method, thin in (("uniform", n_persons // (10 if quick else 2)), ("mcmc", 1)):
        sampling = {"chains": 2, "draws": 400, "warmup": 100, "thin": thin}
        settings = {"method": method, "priors": jaxirt.Priors.fu_li(), "sampling": sampling}
        study, seconds = timed_study(truth, n_persons, 2 if quick else 18, **settings)
        kinds = study.overall.set_index("parameter")
        slope, intercept, fits = kinds.loc["slope"], kinds.loc["intercept"], study.estimates.groupby("replication")
        accuracy = shown(slope, "bias"), shown(slope, "rmse"), shown(intercept, "rmse"), shown(slope, "coverage")
        mixing = f"{800 * thin / fits['ess_bulk'].median().median():,.1f}", f"{fits['r_hat'].max().median():.2f}"
        row(n_persons, method, *accuracy, *mixing, f"{seconds:.0f}")
print("\nSweeps/ESS is for the median parameter, and R-hat for the worst, each in the median replication.")
