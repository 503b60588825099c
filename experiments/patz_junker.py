"""Patz and Junker (1999): Metropolis within Gibbs, as published, against maximum likelihood on the same 2PL data."""

from reporting import header, is_quick, row, shown, timed_study, troubled

import jaxirt

replications, truth = 3 if is_quick(__doc__) else 60, jaxirt.random_items(12)(1)
priors = jaxirt.Priors(slope=jaxirt.LogNormal(0, 0.5), intercept=jaxirt.Normal(0, 2))
sampling = {"chains": 2, "draws": 1000, "thin": 20, "joint_moves": False}
methods = {"Maximum likelihood": {}, "Metropolis": {"method": "metropolis", "priors": priors, "sampling": sampling}}

header(
    "Persons", "Method", "Slope bias", "Slope RMSE", "Intercept RMSE", "Slope coverage", "Gap", "Troubled", "Seconds"
)
for n_persons in (250, 1000):
    studies = {name: timed_study(truth, n_persons, replications, **given) for name, given in methods.items()}
    likeliest = studies["Maximum likelihood"][0].estimates.query("parameter != 'difficulty'")
    for name, (study, seconds) in studies.items():
        slope, intercept = study.overall.iloc[0], study.overall.iloc[1]
        gap = ((study.estimates["estimate"] - likeliest["estimate"]) / likeliest["se"]).abs().mean()
        accuracy = shown(slope, "bias"), shown(slope, "rmse"), shown(intercept, "rmse"), shown(slope, "coverage")
        row(f"{n_persons:,}", name, *accuracy, f"{gap:.2f}", troubled(study), f"{seconds:.1f}")
print("\nGap is the mean distance from the maximum likelihood estimate, in its standard errors.")
