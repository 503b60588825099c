"""The first- and second-order margins of a test: their means, covariance and derivatives under a model.

The margins are the share of each option but an item's first, then the mean product of each pair of items' scores.
Given ability, items are independent, so by the law of total covariance

    Cov(x_a, x_b) = Cov(E[x_a | theta], E[x_b | theta]) + E[Cov(x_a, x_b | theta)]

and the second term is 0 unless the two margins share an item. Shapes: M margins, Q nodes.
"""

from typing import NamedTuple

import numpy as np

from .observed import blocks


class Margins(NamedTuple):
    first: np.ndarray  # (M,) an item
    second: np.ndarray  # (M,) a later item, or the same for the share of an option
    option: np.ndarray  # (M,) that option, or 0 for a pair

    @classmethod
    def among(cls, pairs: np.ndarray, options: np.ndarray) -> Margins:
        """For the `pairs` (I, I) that are wanted, with single items on the diagonal, and their `options` (I, C)."""
        items, later = np.nonzero(options[:, 1:] & pairs.diagonal()[:, None])
        first, second = np.nonzero(np.triu(pairs, 1))
        return cls(np.append(items, first), np.append(items, second), np.append(later + 1, 0 * first))

    def of_item(self, item: int, values: np.ndarray, means: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The margins that hold an item. Each is a function (C,) of its option times a curve (Q,) of the other item."""
        own = np.flatnonzero((self.first == item) | (self.second == item))
        option, other = self.option[own, None], self.first[own] + self.second[own] - item
        functions = np.where(option > 0, option == np.arange(values.shape[1]), values[item])
        return own, functions, np.where(option > 0, 1, means[other])


def moments(
    margins: Margins, curves: np.ndarray, values: np.ndarray, weights: np.ndarray, tilts: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """One person's means (M,) and covariance (M, M), and derivatives (M, R) along `tilts` (R, Q) of log `weights`."""
    (first, second, option), means = margins, np.einsum("ic,icq->iq", values, curves)
    expected, covariance, derivatives = (
        np.zeros(len(first)),
        np.zeros((len(first),) * 2),
        np.zeros((len(first), len(tilts))),
    )
    for part in blocks(len(weights), len(first) // 8 + 1):
        given = np.where(option[:, None] > 0, curves[first, option, part], means[first, part] * means[second, part])
        expected += given @ weights[part]
        derivatives += given @ (tilts * weights)[:, part].T
        given *= np.sqrt(weights[part])
        covariance += given @ given.T
    covariance -= np.outer(expected, expected)
    for item in np.unique(first[option > 0]):
        own, functions, others = margins.of_item(item, values, means)
        centre = functions @ curves[item]
        for function, curve in zip(functions.T, curves[item], strict=True):
            deviations = (function[:, None] - centre) * others * np.sqrt(curve * weights)
            covariance[np.ix_(own, own)] += deviations @ deviations.T
    variances = np.einsum("ic,icq->iq", values**2, curves) - means**2
    covariance[np.diag_indices(len(first))] += (variances * weights @ variances.T)[first, second] * (option == 0)
    return expected, covariance, derivatives


def item_derivatives(
    margins: Margins, curves: np.ndarray, scores: np.ndarray, values: np.ndarray, terms: np.ndarray
) -> np.ndarray:
    """(M, I, K, m + 1), from log-probability gradients `scores` (I, C, K, Q) and weighted nodes `terms` (m + 1, Q)."""
    means = np.einsum("ic,icq->iq", values, curves)
    derivatives = np.zeros((len(margins.first), len(curves), scores.shape[2], len(terms)))
    for item in np.unique(margins.first[margins.option > 0]):
        own, functions, others = margins.of_item(item, values, means)
        rises = np.tensordot(functions, curves[item, :, None] * scores[item], 1)
        derivatives[own, item] = (rises * others[:, None]) @ terms.T
    return derivatives
