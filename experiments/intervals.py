"""How often the 95% intervals of `fit` hold the truth."""

from jobs import nominal_of_the_paper
from reporting import header, is_quick, row, shown, timed_study, troubled

import jaxirt

replications = 20 if is_quick(__doc__) else 2000
binary = jaxirt.random_items(20)(1)
designs = {
    "2PL 500 x 20": (binary, 500),
    "2PL 5,000 x 20": (binary, 5000),
    "NRM 7,000 x 10 x 3": (nominal_of_the_paper(), 7000),
}

header("Data", "Slopes", "Intercepts", "Difficulties", "Troubled")
for name, design in designs.items():
    study = timed_study(*design, replications)[0]
    cells = [shown(own, "coverage", 4) for _, own in study.overall.iterrows()]
    row(name, *[*cells, ""][:3], troubled(study))
