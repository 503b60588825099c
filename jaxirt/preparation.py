"""What `fit` and `sample` share: checked arrays, starting values, and the direction of each factor."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from . import encoding
from .core.model import Data, Model
from .core.priors import Priors
from .core.starts import anchored, candidates, sample_size, sampled_rows
from .data.labels import identity, is_number
from .data.responses import Responses
from .design import Design
from .encoding import NEVER, encoded, option_codes
from .errors import DataError, listing
from .identification import check_identified
from .numerics import correlation
from .numerics.lockstep import fetched

_SMALLEST_START = 0.1  # for a slope that its prior keeps positive
_FEWEST_SAMPLED = 20  # answers to the average item, for their principal components to mean anything


@dataclass(frozen=True)
class Prepared:
    design: Design
    model: Model
    data: Any  # `Data`, or `Tiled` if that was allowed and is cheaper
    sample: Data  # from which to find starts: `data`, or some of its persons
    n_answers: int  # that the best-measured persons give
    n_persons: int  # who answered anything that can be estimated
    shares: np.ndarray  # (I, K) of each item's answers, in each option but the first
    guide: np.ndarray  # (I, K) the score of each option, less that of the first
    direction: str  # what that score is
    notices: list[str]

    @property
    def active(self) -> np.ndarray:
        """(I,) which items can be estimated."""
        return self.model.options[:, 1]

    def signs(self, moments: np.ndarray) -> np.ndarray:
        """(m,) 1 for each factor that rises with the score on its items, and -1 for each that falls."""
        return np.where(self._rises(moments).sum(axis=0) < 0, -1.0, 1.0)

    def _rises(self, moments: np.ndarray) -> np.ndarray:
        """(I, m) how much each item's score rises with each factor that it measures."""
        return (self.guide[:, :, None] * moments).sum(axis=1) * self.design.loads

    @property
    def _leading(self) -> slice:
        """The factors that every item's score should rise with: all if confirmatory, or else the first."""
        return slice(1 if self.model.exploratory else None)

    def starts(self, priors: Priors, oriented: bool = False) -> list[tuple[Model, np.ndarray]]:
        """One start for each maximum that the data suggest. It rises with the score if `oriented`, or if it must."""
        starts = []
        xs, all_moments, promising = fetched(candidates(self.model, self.sample, self.shares, self.guide))
        found = list(zip(xs[promising], all_moments[promising], strict=True))
        if (
            self.sample is not self.data
            and np.asarray(self.sample.answered_or_weight(len(self.active))).sum(dtype=int)
            < _FEWEST_SAMPLED * self.active.sum()
        ):
            found = [self._guided(*found[0])]
        elif self.sample.answered is not None and not self._follows_guide(found[0][1]):
            found.append(self._guided(*found[0]))
        for x, moments in found:
            model = self.model
            if not priors.positive:
                model, x, moments = anchored(model, x, moments)
            if oriented or not priors.symmetric:
                x = self._admissible(model, x, self.signs(moments), priors.positive)
            starts.append((model, x))
        return starts

    def _follows_guide(self, moments: np.ndarray) -> bool:
        """Whether every item's score rises with the rough abilities."""
        rises = (self._rises(moments) * self.signs(moments))[self.active, self._leading]
        return bool((rises.sum(axis=1) > 0).all())

    def _guided(self, x: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A start with every slope along the guide. Adaptive tests leave too little trace of ability for any other."""
        x, moments, shown = x.copy(), moments.copy(), self._leading
        items = x[: self.model.free.size].reshape(self.model.free.shape)
        moments[..., shown] = (self.guide / np.maximum(np.abs(self.guide).max(axis=1, keepdims=True), 1e-9))[..., None]
        items[..., :-1][..., shown] = moments[..., shown]
        items *= self.model.free
        x[items.size :] = 0.3
        return x, moments

    def _admissible(self, model: Model, x: np.ndarray, signs: np.ndarray, positive: bool) -> np.ndarray:
        """A start that points the right way, for a prior that cares which way that is."""
        x, m = x.copy(), model.n_factors
        slopes = x[: model.free.size].reshape(model.free.shape)[..., :-1]
        slopes *= signs
        x[model.free.size :] *= correlation.reversals(signs, model.n_correlations)
        if positive and model.exploratory:  # turn the first component into the middle of the orthant
            mirror = np.eye(m)[0] - m**-0.5
            slopes -= 2 * (slopes @ mirror)[..., None] * mirror / (mirror @ mirror)
        if positive:
            slopes[:] = np.maximum(slopes, _SMALLEST_START) * model.free[..., :-1]
        return x


def prepare(design: Design, responses: Responses, priors: Priors, tile: bool = False) -> Prepared:
    if priors.positive and not design.family.binary:
        raise DataError("priors=: nominal slopes sum to zero within an item, so their prior must be Normal.")
    codes = option_codes(design, responses, np.arange(len(design.items)))
    counts = responses.counts[np.arange(len(codes))[:, None], np.maximum(codes, 0)] * (codes != NEVER)
    counts[:, 0] = responses.counts.sum(axis=1) - counts[:, 1:].sum(axis=1)
    active = (counts > 0).sum(axis=1) > 1
    options = design.options & (active[:, None] | (np.arange(codes.shape[1]) == 0))
    wanted = np.where(options, codes, NEVER)[:, 1:]
    data, present, answered = encoded(responses, wanted, active, tile)
    notices = [] if design.own_scale else check_identified(design, active, answered)
    if not active.any():
        raise DataError(f"{responses.source}: no item has two different answers.")
    if not active.all():
        idle = listing(compress(design.items, ~active))
        notices.append(f"Not estimable, because everyone answered alike or nobody answered: {idle}.")
    scores, direction = option_scores(design, counts)
    if design.keyed and (unseen := list(compress(design.items, scores.sum(axis=1) == 0))):
        notices.append(f"Nobody chose the keyed option, so check the key: {listing(unseen)}.")

    free = options[:, 1:, None] & np.column_stack([design.loads, active])[:, None]
    model = Model(design.family, design.correlated and not design.own_scale, options, free, design.bifactor)
    sample, n_answers = data, len(active)
    if tile and answered is not None and len(responses) * len(active) >= encoding.LARGE:
        rows = np.flatnonzero(present)
        rows = rows[sampled_rows(min(sample_size(wanted.size, complete=False), len(rows)), len(rows))]
        sample = encoded(replace(responses, cells=responses.cells[rows]), wanted, active, tile=False).data
        n_answers = int(np.quantile(responses.lengths[present], 0.99))
    guide = (scores[:, 1:] - scores[:, :1]) * options[:, 1:]
    shares = (counts * options)[:, 1:] / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    return Prepared(design, model, data, sample, n_answers, int(present.sum()), shares, guide, direction, notices)


def option_scores(design: Design, counts: np.ndarray) -> tuple[np.ndarray, str]:
    """(I, C) scores whose total orients the scale, and the name of that total."""
    scores = np.zeros(counts.shape)
    if design.family.binary:
        scores[:, 1] = 1
        return scores, "the keyed score" if design.keyed else "the total score"
    if design.correct is not None:
        for row, own, correct in zip(scores, design.labels, design.correct, strict=True):
            row[: len(own)] = [identity(name) == identity(correct) for name in own]
        return scores, "the keyed score"
    if all(map(is_number, set().union(*design.labels))):
        for row, own in zip(scores, design.labels, strict=True):
            row[: len(own)] = [float(identity(name)) for name in own]
        return scores, "the total of the numeric labels"
    return 1.0 * (counts == counts.max(axis=1, keepdims=True)), "choosing the most popular options"


def reversed_items(prepared: Prepared, reported: np.ndarray) -> list[str]:
    """A notice that names the items on which the correct answer falls with ability."""
    design = prepared.design
    if not (design.family.binary or design.keyed) or (len(design.factors) > 1 and design.loads.all()):
        return []
    slopes = reported[..., :-1].sum(axis=2)
    if not design.family.binary:
        slopes = (slopes[:, 1:] * prepared.guide).sum(axis=1, keepdims=True)  # the keyed one, as they sum to zero
    falling = list(compress(design.items, slopes[:, 0] < 0))
    return [f"Negative slope, so check the key or the coding: {listing(falling, 40)}."] if falling else []
