"""Data and brute-force answers in plain NumPy. Nothing here uses jaxirt's mathematics."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit, log_ndtr, log_softmax, logsumexp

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


def frame(responses):
    return pd.DataFrame(responses, columns=[f"q{index + 1}" for index in range(responses.shape[1])])


def values(result, parameter, column="estimate"):
    table = result.parameters
    return table.loc[table["parameter"] == parameter, column].to_numpy()


class Brute:
    """The model that a parameter table describes, for responses coded 0, 1, 2, ... in the table's item order."""

    def __init__(self, table, responses, points=61, reach=7, model=None):
        self.ogive = model == "normal-ogive"
        self.rows = table[table["parameter"] != "difficulty"].reset_index(drop=True)
        self.estimate, self.responses = self.rows["estimate"].to_numpy(), np.asarray(responses, float)
        self.items = list(self.rows["item"].dropna().unique())
        self.factors = list(self.rows.loc[self.rows["parameter"] == "slope", "factor"].unique())
        self.nodes = np.array(list(product(np.linspace(-reach, reach, points), repeat=len(self.factors))))
        self.labels = list(self.rows[["parameter", "item", "category", "factor"]].itertuples(index=False))

    def log_curves(self, estimate, nodes):
        """For each item, (nodes, options)."""
        logits = {item: {} for item in self.items}
        for (parameter, item, category, factor), value in zip(self.labels, estimate, strict=True):
            if parameter != "correlation":
                term = value * (nodes[:, self.factors.index(factor)] if parameter == "slope" else np.ones(len(nodes)))
                logits[item][category] = logits[item].get(category, 0) + term
        if self.ogive:
            return [log_ndtr(np.column_stack([-own[None], own[None]])) for own in logits.values()]
        columns = [[0 * own[None], own[None]] if None in own else list(own.values()) for own in logits.values()]
        return [log_softmax(np.column_stack(own), axis=1) for own in columns]

    def conditional(self, estimate, nodes):
        """(persons, nodes)."""
        total = np.zeros((len(self.responses), len(nodes)))
        for curves, answers in zip(self.log_curves(estimate, nodes), self.responses.T, strict=True):
            total[~np.isnan(answers)] += curves.T[answers[~np.isnan(answers)].astype(int)]
        return total

    def joint(self, estimate):
        between = np.eye(len(self.factors))
        for (parameter, _, _, factor), value in zip(self.labels, estimate, strict=True):
            if parameter == "correlation":
                k, j = map(self.factors.index, factor.split(":"))
                between[k, j] = between[j, k] = value
        prior = log_softmax(-(self.nodes @ np.linalg.inv(between) * self.nodes).sum(axis=1) / 2)
        return self.conditional(estimate, self.nodes) + prior

    def log_likelihood(self, estimate):
        return logsumexp(self.joint(estimate), axis=1).sum()

    def eap(self):
        weights = np.exp(log_softmax(self.joint(self.estimate), axis=1))
        mean = weights @ self.nodes
        return mean, np.sqrt(weights @ self.nodes**2 - mean**2)

    def directions(self):
        """(rows, free parameters): a basis of the moves that keep fixed rows and zero sums."""
        moving, columns = self.rows[self.rows["status"] != "fixed"], []
        for _, rows in moving.groupby(["parameter", "item", "factor"], dropna=False):
            unit = np.eye(len(self.rows))[rows.index]
            columns += list(unit[1:] - unit[0] if len(unit) > 1 else unit)
        return np.array(columns).T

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
