"""Tiny models whose joint distribution is simulated and evaluated in plain NumPy, apart from jaxirt's mathematics."""

from dataclasses import dataclass

import numpy as np
from scipy import stats
from scipy.special import log_softmax

from jaxirt import LKJ, HalfNormal, LogNormal, Normal, PooledNormal, Priors
from jaxirt.core.layout import layout_of
from jaxirt.families import FAMILIES
from jaxirt.samplers.target import Target

N_PERSONS = 6


@dataclass(frozen=True)
class Case:
    model: str
    loads: tuple  # (items, factors)
    priors: Priors
    sizes: tuple = (2, 2, 2)  # the options on each item
    covariance: tuple | None = None
    anchored: bool = False  # the factors are turned so that the first item has no slope on the second

    @property
    def options(self):
        return np.arange(max(self.sizes)) < np.array(self.sizes)[:, None]

    @property
    def free(self):
        return self.options[:, 1:, None] & np.column_stack([self.loads, np.ones(3)]).astype(bool)[:, None]

    @property
    def answered(self):
        return np.arange(3)[:, None] != np.arange(N_PERSONS)

    def between(self, r):
        """The covariance of ability (..., m, m), given any correlation (..., 0 or 1)."""
        if self.covariance:
            return np.array(self.covariance)
        identity = np.eye(len(self.loads[0]))
        return identity + r[..., None] * (1 - identity) if self.priors.correlation else identity

    def log_curves(self, x, abilities):
        """(..., items, options, persons)."""
        items = x[..., : self.free.size].reshape(*x.shape[:-1], *self.free.shape)
        linear = items[..., :-1] @ abilities[..., None, :, :] + items[..., -1:]
        if self.model == "normal-ogive":
            return stats.norm.logcdf(np.concatenate([-linear, linear], axis=-2))
        logits = np.concatenate([0 * linear[..., :1, :], linear], axis=-2)
        return log_softmax(np.where(self.options[:, :, None], logits, -np.inf), axis=-2)

    def log_likelihood(self, x, abilities, codes):
        picked = codes[..., None, :] == np.arange(max(self.sizes))[:, None]
        return np.where(picked & self.answered[:, None], self.log_curves(x, abilities), 0).sum(axis=(-3, -2, -1))

    def log_population(self, x, abilities):
        """For one point of a binary model whose priors are not pooled."""
        items, r = x[: self.free.size].reshape(3, -1), np.tanh(x[self.free.size :])
        total = stats.multivariate_normal(cov=self.between(r)).logpdf(abilities.T).sum()
        total += _distribution(self.priors.slope).logpdf(items[:, :-1][np.array(self.loads, bool)]).sum()
        total += _distribution(self.priors.intercept).logpdf(items[:, -1]).sum()
        return total + (self.priors.correlation.concentration * np.log(1 - r[0] ** 2) if len(r) else 0)

    def simulate(self, count, seed=0):
        """Draws of x, abilities, the chosen options, and the difficulties."""
        generator, loads, priors = np.random.default_rng(seed), np.array(self.loads), self.priors

        def drawn(prior, width):
            """(count, items, options, width)."""
            shape = (count, *self.options.shape, width)
            if not isinstance(prior, PooledNormal):
                return _distribution(prior).rvs(shape, generator)
            variance = stats.invgamma(prior.shape, scale=prior.scale).rvs((count, 1, 1, 1), generator)
            return generator.normal(size=shape) * np.sqrt(variance)

        m = loads.shape[1]
        slopes, difficulties = drawn(priors.slope, m) * loads[:, None], np.zeros((count, 3, 2, m))
        if priors.difficulty:
            difficulties = drawn(priors.difficulty, m) * loads[:, None]
            intercepts = -(slopes * difficulties).sum(axis=3, keepdims=True)
        else:
            intercepts = drawn(priors.intercept, 1)
        items = np.concatenate([slopes, intercepts], axis=3)
        items = (items[:, :, 1:] - (self.model == "nrm") * items[:, :, :1]) * self.free
        if self.anchored:
            items[..., :-1] = items[..., :-1] @ np.linalg.qr(items[:, 0, 0, :-1, None], "complete")[0][:, None]
            items[:, 0, 0, 1] = 0
        r = np.zeros((count, 0))
        if priors.correlation:
            r = 2 * generator.beta(*[priors.correlation.concentration] * 2, (count, 1)) - 1
        x = np.column_stack([items.reshape(count, -1), np.arctanh(r)])
        abilities = np.linalg.cholesky(self.between(r)) @ generator.normal(size=(count, m, N_PERSONS))
        curves = self.log_curves(x, abilities)
        return x, abilities, (curves + generator.gumbel(size=curves.shape)).argmax(axis=2), difficulties[:, :, 1]

    def chosen(self, codes):
        picked = codes[..., None, :] == np.arange(1, max(self.sizes))[:, None]
        return (picked & self.answered[:, None]).astype("float32")

    def target(self, chosen):
        layout, every = layout_of((FAMILIES[self.model],), tuple(self.sizes)), np.ones(3, bool)
        model = layout.model(self.free[:, 0, :-1], every, ~every, correlated=bool(self.priors.correlation))
        varies = np.append(self.free, np.ones(model.n_correlations, bool))
        varies[1] &= not self.anchored
        estimated, m = np.flatnonzero(varies), model.n_factors
        logged = (estimated < self.free.size) & (estimated % (m + 1) < m) & self.priors.positive
        covariance, zeros = self.covariance and np.array(self.covariance), 1.0 * (estimated == 0) * self.anchored
        return Target(model, self.priors, chosen, self.answered.astype("float32"), covariance, estimated, logged, zeros)


def _distribution(prior):
    if isinstance(prior, LogNormal):
        return stats.lognorm(prior.sd, scale=np.exp(prior.mean))
    return stats.halfnorm(0, prior.sd) if isinstance(prior, HalfNormal) else stats.norm(prior.mean, prior.sd)


ONE, CROSSED, FULL = ((1,),) * 3, ((1, 0), (1, 1), (0, 1)), ((1, 1),) * 3
CASES = {
    "lognormal": Case("2pl", CROSSED, Priors(LogNormal(0.2, 0.6), Normal(0.5, 1), LKJ(2))),
    "half-normal": Case("2pl", CROSSED, Priors(HalfNormal(1.5), Normal(0.5, 1), LKJ(2))),
    "pooled": Case("2pl", ONE, Priors(PooledNormal(3, 3), Normal(0, 1.5))),
    "fu and li": Case(
        "2pl", FULL, Priors(HalfNormal(1), None, None, PooledNormal(3, 2)), covariance=((2, 0.6), (0.6, 1))
    ),
    "nominal": Case("nrm", ONE, Priors(PooledNormal(3, 2), Normal(0, 1)), sizes=(3, 2, 3)),
    "ogive": Case("normal-ogive", CROSSED, Priors(HalfNormal(1), Normal(0.5, 1), LKJ(2))),
    "lognormal ogive": Case("normal-ogive", ONE, Priors(LogNormal(0, 0.5), Normal(0, 1))),
    "rotated": Case("2pl", FULL, Priors(Normal(0, 1), Normal(0, 1)), anchored=True),
}
