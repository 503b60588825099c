"""Curves on a grid, and observed proportions to draw beside them: the E-step's expected counts, in bands of ability.

With h_n(b) the posterior probability that person n is in band b, the share of option c on item i is

    sum_n w_n h_n(b) [y_ni = c] / sum_n w_n h_n(b) [n answered i]

(Bock and Aitkin 1981). It tends to the curve if the model is true. Sorting persons by a point estimate of ability
does not, since that estimate depends on the very answer that is counted.
"""

from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import NamedTuple

import numpy as np

from ..checking.observed import Observed, blocks, posteriors, whole_scores
from ..data.labels import identity
from ..data.responses import MISSING, Responses
from ..design import Design
from ..populating import person_priors
from ..results.calibration import Calibration

GRID = np.linspace(-5.975, 5.975, 240)
"""In standard deviations from the persons' mean, ten points to a band."""
_BAND = 10
_FEWEST = 10  # persons in a band that is drawn
_MOST_PERSONS, _MOST_CELLS = 50_000, 20_000_000


def changed_keys(design: Design, responses: Responses) -> dict[str, tuple[str, str]]:
    """The fitted key and the responses' own, for each item on which they differ.

    Raw answers with a key do not contradict a calibration of answers that were already scored.
    """
    if not (design.correct and responses.key):
        return {}
    places, changed = {item: place for place, item in enumerate(design.items)}, {}
    for item, own, counts in zip(responses.items, responses.key, responses.counts, strict=True):
        fitted, known = design.correct[places[item]], set(map(identity, design.labels[places[item]]))
        same_labels = design.keyed or known.issuperset(map(identity, compress(responses.labels, counts)))
        if own and fitted and same_labels and identity(own) != identity(fitted):
            changed[item] = fitted, own
    return changed


class Bands(NamedTuple):
    responses: Responses
    chosen: np.ndarray  # (N, I) options, in the design's order
    mass: np.ndarray  # (N, bands) h
    moment: np.ndarray  # (N, bands) the part of the posterior mean that each band gives

    def means(self, item: int, values: np.ndarray, among: np.ndarray | bool = True) -> tuple[np.ndarray, np.ndarray]:
        """Each band's mean ability (B,), and its mean of `values` (N, k) as (B, k), among those who answered."""
        weights = (self.chosen[:, item] != MISSING) & among
        weights = weights * (1.0 if self.responses.weights is None else self.responses.weights)
        total = weights @ self.mass
        kept = (total > 0) & (total**2 >= _FEWEST * (weights**2 @ self.mass))  # Kish's effective number
        sums = self.mass[:, kept].T @ (weights[:, None] * values)
        return (weights @ self.moment)[kept] / total[kept], sums / total[kept, None]


@dataclass(frozen=True)
class View:
    """A calibration with one factor, over the range where the persons are. Groups and covariates can move that far."""

    calibration: Calibration
    responses: Responses | None

    def _priors(self, responses: Responses | None) -> np.ndarray:
        """(2, N): the mean and the standard deviation of each person's ability before any answer."""
        design, scale = self.calibration.design, self.calibration.arrays.scale
        if responses is None:
            return np.reshape([(each.mean, each.sd) for each in scale.groups], (-1, 2)).T
        parts = person_priors(design, scale, responses) or (np.zeros(len(responses)), np.ones(len(responses)))
        return np.array([scale.mean + scale.sd * parts[0].ravel(), scale.sd * parts[1].ravel()])

    def spread(self, among: np.ndarray | slice = slice(None)) -> tuple[float, float]:
        """The mean and the standard deviation of ability, in the model."""
        means, sds = self._priors(self.responses)[:, among]
        return means.mean(), np.sqrt(means.var() + np.mean(sds**2))

    @cached_property
    def theta(self) -> np.ndarray:
        mean, sd = self.spread()
        return mean + sd * GRID

    @cached_property
    def curves(self) -> np.ndarray:
        """(I, C, points)"""
        scale = self.calibration.arrays.scale
        return self.calibration.curves((self.theta[None] - scale.mean) / scale.sd)

    @cached_property
    def values(self) -> np.ndarray:
        return whole_scores(self.calibration)

    def peak_information(self) -> np.ndarray:
        """(I,) the most that each item has on the grid, with ability in standard deviations."""
        return (np.gradient(self.curves, GRID, axis=2) ** 2 / np.maximum(self.curves, 1e-12)).sum(axis=1).max(axis=1)

    def thresholds(self) -> np.ndarray:
        """(I, C - 1): where P(score >= k) rises through a half, or else the grid's end. NaN if it does not rise."""
        found = np.full((len(self.values), self.values.shape[1] - 1), np.nan)
        for item in np.flatnonzero(self.calibration.arrays.active):
            for step in range(int(self.values[item].max())):
                reached = (self.values[item] > step) @ self.curves[item]
                if reached[-1] > reached[0]:
                    found[item, step] = np.interp(0.5, np.maximum.accumulate(reached), self.theta)
        return found

    def bands(self) -> Bands:
        """Of very many persons, a random sample is taken, always the same."""
        design, responses = self.calibration.design, self.responses
        assert responses is not None
        if len(responses) > (most := min(_MOST_PERSONS, _MOST_CELLS // len(design.items))):
            responses = responses.take(np.sort(np.random.default_rng(0).choice(len(responses), most, replace=False)))
        chosen, (means, sds) = Observed.of(self.calibration, responses).chosen, self._priors(responses)
        log_curves = np.log(np.maximum(self.curves, 1e-300))

        sums = np.zeros((2, len(chosen), len(GRID) // _BAND))
        for rows in blocks(len(chosen), max(len(GRID), chosen.shape[1])):
            log_priors = -0.5 * ((self.theta - means[rows, None]) / sds[rows, None]) ** 2
            posterior = posteriors(chosen[rows], log_curves, log_priors)
            sums[:, rows] = np.reshape([posterior, posterior * self.theta], (2, len(posterior), -1, _BAND)).sum(axis=-1)
        return Bands(responses, chosen, *sums)
