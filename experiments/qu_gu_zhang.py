"""Qu, Gu and Zhang (2017): discounted likelihood against ordinary maximum likelihood, on 7,000 x 10 x 3.

The paper's abilities are the midpoints of seven equal groups. It can be read as knowing them or as integrating them
out, which wrongly takes them as normal. A third reading draws them from the normal, so that the marginal model is true.
"""

import numpy as np
from jobs import nominal_of_the_paper
from reporting import header, is_quick, row, shown, timed_study, troubled

replications = 10 if is_quick(__doc__) else 1000
groups = np.repeat(np.arange(-3.0, 4), 1000)
readings = {"known": {"abilities": groups}, "marginal": {"abilities": groups, "known": False}, "marginal, normal": {}}
methods = {
    "DLM, BFGS errors": {"method": "dlm", "se": "bfgs"},
    "Ordinary": {"method": "em"},
    "Default": {"method": "auto"},
}

header("Ability", "Method", "Largest bias", "Within 0.005", "MSE", "SE / SD", "Coverage", "Troubled", "Seconds")
for reading, given in readings.items():
    for name, method in methods.items():
        study, seconds = timed_study(nominal_of_the_paper(), 7000, replications, **given, **method)
        bias, kinds = study.summary["bias"].abs(), [own for _, own in study.overall.iterrows()]
        accuracy = shown(study.summary.iloc[bias.argmax()], "bias", 4), f"{(bias <= 0.005).sum()} of {len(bias)}"
        by_kind = (
            ", ".join(f"{own[measure]:.{digits}f}" for own in kinds)
            for measure, digits in (("mse", 4), ("se_ratio", 2), ("coverage", 3))
        )
        row(reading, name, *accuracy, *by_kind, troubled(study), f"{seconds:.1f}")
print("\nPairs are for slopes, then intercepts.")
