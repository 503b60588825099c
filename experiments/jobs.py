"""The data sets of the benchmark. Each seed gives fresh data of the same shape."""

from typing import NamedTuple

import numpy as np


class Job(NamedTuple):
    model: str
    n_persons: int
    n_items: int
    n_options: int = 2
    missing: float = 0.0
    n_factors: int = 1

    def __str__(self) -> str:
        shape = f"{self.model.upper()} {self.n_persons:,} x {self.n_items}"
        extras = [(self.model == "nrm", f" x {self.n_options}"), (self.missing, f", {self.missing:.0%} missing")]
        extras.append((self.n_factors > 1, f", {self.n_factors} factors"))
        return shape + "".join(text for applies, text in extras if applies)

    @property
    def factor_of_item(self) -> np.ndarray:
        return np.arange(self.n_items) * self.n_factors // self.n_items

    def responses(self, seed: int) -> np.ndarray:
        """Options numbered from 0, with NaN for missing cells."""
        generator, cells = np.random.default_rng(seed), (self.n_persons, self.n_items)
        between = 0.5 + 0.5 * np.eye(self.n_factors)
        ability = generator.multivariate_normal(np.zeros(self.n_factors), between, self.n_persons)[
            :, self.factor_of_item
        ]
        if self.model == "nrm":
            slopes, intercepts = generator.uniform(-1.5, 1.5, (2, self.n_items, self.n_options))
            noise = generator.gumbel(size=(*cells, self.n_options))
            chosen = (ability[:, :, None] * slopes + intercepts + noise).argmax(axis=2)
        else:
            logits = ability * generator.lognormal(0, 0.3, self.n_items) + generator.normal(size=self.n_items)
            chosen = logits + generator.logistic(size=cells) > 0
        return np.where(generator.random(cells) < self.missing, np.nan, chosen)


def nominal_of_the_paper():
    """As Qu, Gu and Zhang drew theirs: two options' parameters are uniform, and the third's minus their sum."""
    import pandas as pd

    import jaxirt

    drawn = np.random.default_rng(1).uniform(-1.5, 1.5, (2, 10, 2))
    slopes, intercepts = np.concatenate([drawn, -drawn.sum(axis=2, keepdims=True)], axis=2).reshape(2, -1)
    table = pd.MultiIndex.from_product([range(10), range(3)], names=["item", "category"]).to_frame(index=False)
    return jaxirt.from_parameters(table.assign(slope=slopes, intercept=intercepts), "nrm")


def truth_of(job):
    import jaxirt

    return nominal_of_the_paper() if job.model == "nrm" else jaxirt.random_items(job.n_items)(1)


STUDIES = {Job("nrm", 7000, 10, 3): 2000, Job("2pl", 500, 20): 20_000}
FITS = [
    Job("2pl", 1000, 20),
    Job("2pl", 5000, 50),
    Job("2pl", 50_000, 100),
    Job("2pl", 50_000, 100, missing=0.2),
    Job("nrm", 7000, 10, 3),
    Job("nrm", 20_000, 40, 4),
]
SAMPLES = [Job("2pl", 2000, 30, n_factors=3), Job("nrm", 2000, 20, 4)]
SIZES = [Job("2pl", 500, 40), Job("2pl", 2000, 40), Job("2pl", 8000, 40)]

RUNS = {  # of `sample`, each with the thinning that lets 1,000 draws in each chain measure its ESS
    "auto": {},
    "nuts": {"sampler": "nuts"},
    "metropolis": {"sampler": "metropolis", "thin": 8},
    "metropolis, published": {"sampler": "metropolis", "thin": 16, "joint_moves": False},
    "joint-metropolis": {"sampler": "joint-metropolis", "thin": 20},
    "rejection": {"sampler": "rejection"},
    "uniform": {"sampler": "uniform", "thin": 50},
    "auto, probit": {"model": "normal-ogive"},
    "albert": {"model": "normal-ogive", "sampler": "albert", "thin": 4},
    "albert, published": {"model": "normal-ogive", "sampler": "albert", "thin": 8, "joint_moves": False},
}
