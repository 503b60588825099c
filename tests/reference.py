"""Data and brute-force answers in plain NumPy. Nothing here uses jaxirt's mathematics."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, log_expit, log_ndtr, log_softmax, logsumexp

TWO_FACTORS = {"A": [0, 1, 2, 3], "B": [3, 4, 5, 6, 7]}


def binary(n_persons, n_items, seed=0, missing=0.0, slope=1.2, loads=None, correlation=0.5):
    """Responses, with the slopes, intercepts and abilities behind them."""
    generator = np.random.default_rng(seed)
    loads = np.ones((n_items, 1)) if loads is None else loads
    slopes = slope * generator.lognormal(0, 0.2, loads.shape) * loads
    intercepts = generator.normal(0, 0.8, n_items)
    between = correlation + (1 - correlation) * np.eye(loads.shape[1])
    abilities = generator.normal(size=(n_persons, loads.shape[1])) @ np.linalg.cholesky(between).T
    responses = 1.0 * (generator.random((n_persons, n_items)) < expit(abilities @ slopes.T + intercepts))
    responses[generator.random(responses.shape) < missing] = np.nan
    return responses, slopes, intercepts, abilities


def two_factor(n_persons, seed=0, missing=0.0):
    loads = np.array([np.isin(range(8), items) for items in TWO_FACTORS.values()]).T
    return binary(n_persons, 8, seed, missing, loads=loads)[0]


def nominal(n_persons, sizes, seed=0, missing=0.0):
    generator = np.random.default_rng(seed)
    abilities = generator.normal(size=(n_persons, 1))
    columns = [
        abilities * np.linspace(-1, 1, size) + generator.normal(0, 0.5, size) + generator.gumbel(size=(n_persons, size))
        for size in sizes
    ]
    responses = np.column_stack([1.0 * column.argmax(axis=1) for column in columns])
    responses[generator.random(responses.shape) < missing] = np.nan
    return responses


def of_models(n_persons, models, seed=0, missing=0.0, abilities=None):
    """Responses to items q1, q2, ..., with three options unless they are binary, or four on every fourth item."""
    generator, columns = np.random.default_rng(seed), []
    abilities = generator.normal(size=n_persons) if abilities is None else abilities
    for index, model in enumerate(models):
        slope, steps = generator.uniform(1, 1.8), np.linspace(1, -1, 2 + (index % 4 == 3)) + generator.normal(0, 0.3)
        own = abilities if abilities.ndim == 1 else abilities[:, index % abilities.shape[1]]
        terms = {None: (1.3 if model == "1pl" else slope) * own + generator.normal(0, 0.5)}
        terms |= {k: np.full(n_persons, step) for k, step in enumerate(steps)}
        curves = _log_curves("gpcm" if model == "nrm" else model, terms, 0.2)
        columns.append((curves + generator.gumbel(size=curves.shape)).argmax(axis=1))
    return frame(np.where(generator.random((n_persons, len(models))) < missing, np.nan, np.column_stack(columns)))


def assert_maximum(fit, brute, log_prior=lambda _: 0, weights=None):
    """The fit is where the brute-force gradient vanishes, and has the standard errors of the brute-force Hessian."""
    weights = np.ones(len(brute.responses)) if weights is None else weights / weights.mean()
    gradient, hessian = brute.derivatives(lambda at: weights @ brute.by_person(at) + log_prior(at))
    basis, covariance = brute.directions(), np.linalg.inv(-hessian)
    assert fit.converged and fit.n_parameters == len(gradient) and gradient @ covariance @ gradient < 1e-4
    assert abs(fit.log_likelihood - weights @ brute.by_person(brute.estimate)) < 2e-3
    if np.ptp(weights):
        sides = [[brute.by_person(brute.estimate + 1e-5 * sign * move) for sign in (1, -1)] for move in basis.T]
        scores = np.array([up - down for up, down in sides]) / 2e-5 * weights
        covariance = covariance @ scores @ scores.T @ covariance
    expected = np.sqrt(np.diag(basis @ covariance @ basis.T))
    np.testing.assert_allclose(brute.rows["se"].fillna(0), expected, rtol=5e-3)


def frame(responses):
    return pd.DataFrame(responses, columns=[f"q{index + 1}" for index in range(responses.shape[1])])


def values(result, parameter, column="estimate"):
    table = result.parameters
    return table.loc[table["parameter"] == parameter, column].to_numpy()


def _log_curves(model, terms, guessing):
    """(nodes, options), from each category's slopes and intercept. A term that has no category is under None."""
    if model == "nrm":
        return log_softmax(np.column_stack(list(terms.values())), axis=1)
    common, steps = terms[None][:, None], np.array([own[0] for name, own in terms.items() if name is not None])
    if model == "gpcm":
        return log_softmax(common * np.arange(len(steps) + 1) + np.append(0, steps), axis=1)
    if model == "grm":
        at_least = np.column_stack([np.ones(len(common)), expit(common + steps), np.zeros(len(common))])
        return np.log(np.maximum(-np.diff(at_least), 1e-300))
    if model == "3pl":
        return np.log(np.hstack([(1 - guessing) * expit(-common), guessing + (1 - guessing) * expit(common)]))
    return (log_ndtr if model == "normal-ogive" else log_expit)(np.hstack([-common, common]))


class Brute:
    """The model that a parameter table describes, for responses coded 0, 1, 2, ... in the table's item order.

    `groups` are each person's label, and `covariates` a dict from each term to its values.
    """

    def __init__(self, table, responses, points=61, reach=7, model=None, groups=None, covariates=None):
        self.rows = table[table["parameter"] != "difficulty"].reset_index(drop=True)
        self.estimate, self.responses = self.rows["estimate"].to_numpy(), np.asarray(responses, float)
        self.items = list(self.rows["item"].dropna().unique())
        model = model or ("nrm" if self.rows["category"][self.rows["item"].notna()].notna().any() else "2pl")
        self.models = model if isinstance(model, dict) else dict.fromkeys(self.items, model)
        self.factors = list(self.rows.loc[self.rows["parameter"] == "slope", "factor"].unique())
        self.nodes = np.array(list(product(np.linspace(-reach, reach, points), repeat=len(self.factors))))
        self.labels = list(self.rows[["parameter", "item", "category", "factor", "group"]].itertuples(index=False))
        self.groups, self.covariates = groups, covariates

    def log_curves(self, estimate, nodes):
        """For each item, (nodes, options)."""
        terms, guessing = {item: {} for item in self.items}, {}
        for (parameter, item, category, factor, _), value in zip(self.labels, estimate, strict=True):
            if parameter == "guessing":
                guessing[item] = value
            elif item is not None:
                term = value * (nodes[:, self.factors.index(factor)] if parameter == "slope" else np.ones(len(nodes)))
                terms[item][category] = terms[item].get(category, 0) + term
        return [_log_curves(self.models[item], terms[item], guessing.get(item)) for item in self.items]

    def conditional(self, estimate, nodes):
        """(persons, nodes)."""
        curves = self.log_curves(estimate, nodes)
        picks = [
            answers[:, None] == np.arange(own.shape[1]) for answers, own in zip(self.responses.T, curves, strict=True)
        ]
        return np.hstack(picks, dtype=float) @ np.hstack(curves).T

    def prior(self, estimate, own):
        """(persons or 1, nodes), as if all were in one group."""
        m, centres = len(self.factors), dict(self.rows.query("parameter == 'centre'")[["category", "estimate"]].values)
        between, mean, sd = np.eye(m), np.zeros((len(self.responses) if self.covariates else 1, m)), np.ones(m)
        for (parameter, item, term, factor, group), value in zip(self.labels, estimate, strict=True):
            if item is not None or group not in (None, own) or parameter == "centre":
                continue
            if parameter == "correlation":
                k, j = map(self.factors.index, factor.split(":"))
                between[k, j] = between[j, k] = value
            elif parameter == "variance":
                sd[self.factors.index(factor)] = value**0.5
            else:
                mean[:, self.factors.index(factor)] += value * (self.covariates[term] - centres[term] if term else 1)
        z = (self.nodes - mean[:, None]) / sd
        return log_softmax(-(z @ np.linalg.inv(between) * z).sum(axis=2) / 2, axis=1)

    def joint(self, estimate):
        if self.groups is None:
            return self.conditional(estimate, self.nodes) + self.prior(estimate, None)
        joint = self.conditional(estimate, self.nodes)
        for own in np.unique(self.groups):
            prior = self.prior(estimate, own)
            joint[self.groups == own] += prior[self.groups == own] if self.covariates else prior
        return joint

    def by_person(self, estimate):
        return np.log(np.exp(self.joint(estimate)).sum(axis=1))

    def log_likelihood(self, estimate):
        return logsumexp(self.joint(estimate), axis=1).sum()

    def eap(self):
        weights = np.exp(log_softmax(self.joint(self.estimate), axis=1))
        mean = weights @ self.nodes
        return mean, np.sqrt(weights @ self.nodes**2 - mean**2)

    def directions(self):
        """(rows, free parameters): a basis of the moves that keep fixed rows, zero sums and common slopes."""
        moving, columns = self.rows[self.rows["status"] != "fixed"], []
        models = moving["item"].map(self.models)
        common = (models == "1pl") & (moving["parameter"] == "slope")
        for _, rows in moving[models == "nrm"].groupby(["parameter", "item", "factor"], dropna=False):
            unit = np.eye(len(self.rows))[rows.index]
            columns += list(unit[1:] - unit[0])
        for _, rows in moving[common].groupby("factor", dropna=False):
            columns.append(np.eye(len(self.rows))[rows.index].sum(axis=0))
        columns += list(np.eye(len(self.rows))[moving.index[(models != "nrm") & ~common]])
        return np.array(sorted(columns, key=lambda column: column.argmax())).T

    def derivatives(self, function, step=1e-3):
        """The gradient and Hessian of `function` along `directions`, by central differences."""
        moves, at = step * self.directions().T, self.estimate
        up, down = (np.array([function(at + sign * move) for move in moves]) for sign in (1, -1))
        middle, hessian = function(at), np.zeros((len(moves), len(moves)))
        alone = up + down - 2 * middle
        for k, j in zip(*np.tril_indices(len(moves)), strict=True):
            both = function(at + moves[k] + moves[j]) + function(at - moves[k] - moves[j]) - 2 * middle
            hessian[k, j] = hessian[j, k] = (both - alone[k] - alone[j]) / (2 * step**2)
        return (up - down) / (2 * step), hessian
