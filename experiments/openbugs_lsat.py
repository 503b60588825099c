"""The posterior of the LSAT example in OpenBUGS, beside its published summary.

Its model is logit = beta * theta - alpha_i, with flat priors. That is the 2PL under a prior that ties the slopes.
"""

from dataclasses import dataclass

import numpy as np

import jaxirt

PUBLISHED = {
    "a[1]": (-1.26, 0.105),
    "a[2]": (0.478, 0.070),
    "a[3]": (1.239, 0.069),
    "a[4]": (0.170, 0.073),
    "a[5]": (-0.626, 0.086),
    "beta": (0.758, 0.072),
}


@dataclass(frozen=True)
class Tied(jaxirt.Normal):
    """Flat on the mean slope, and normal around it. It links the items, so only the whitened samplers can take it."""

    def log_density(self, values, mask):
        return super().log_density(values - values.mean(), mask)


if __name__ == "__main__":
    priors = jaxirt.Priors(slope=Tied(0, 0.002), intercept=jaxirt.Normal(0, 100))
    posterior = jaxirt.sample("lsat6", priors=priors, draws=10_000, seed=1)
    draws = posterior.draws.reshape(-1, 5, 3)
    slopes, alphas = draws[..., 0], -draws[..., 1]
    ours = np.column_stack([alphas - alphas.mean(axis=1, keepdims=True), slopes.mean(axis=1)])
    print("| Parameter | OpenBUGS | jaxirt |\n| --- | --- | --- |")
    for (name, (mean, sd)), own in zip(PUBLISHED.items(), ours.T, strict=True):
        print(f"| {name} | {mean} ({sd:.3f}) | {own.mean():.3f} ({own.std():.3f}) |")
    gaps = np.abs(ours.mean(axis=0) - [mean for mean, _ in PUBLISHED.values()]) / ours.std(axis=0)
    raise SystemExit(0 if posterior.converged and gaps.max() < 0.1 else "The posteriors differ.")
