"""What `fit` and `sample` share: checked arrays, starting values, and the direction of each factor."""

from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np

from . import encoding
from .core.model import Data, Model
from .core.priors import Priors
from .core.starts import anchored, candidates, sample_size, sampled_rows
from .core.tiles import attached
from .data.labels import identity, is_number
from .data.responses import Responses
from .design import Design
from .encoding import NEVER, Arrangement, encoded, option_codes
from .errors import DataError, listing
from .families import Logistic
from .identification import check_identified, check_linked
from .numerics import correlation
from .numerics.blocks import padded_size
from .numerics.lockstep import fetched, placed
from .populating import population_for

_SMALLEST_START = 0.1  # for a slope that its prior keeps positive
_FEWEST_SAMPLED = 20  # answers to the average item, for their principal components to mean anything


@dataclass(frozen=True)
class Prepared:
    design: Design
    model: Model
    data: Any  # `Data`, or what the `Arrangement` made
    sample: Data  # from which to find starts: `data`, or some of its persons
    rows: np.ndarray | None  # those of `sample` to use, if it has too many
    n_answers: int  # that the best-measured persons give
    n_persons: int  # who answered anything that can be estimated
    shares: np.ndarray  # (I, C) of each item's answers, in each option
    guide: np.ndarray  # (I, C - 1) the score of each option, less that of the first
    direction: str  # what that score is
    notices: list[str]
    fixed: np.ndarray  # (I,) the anchors
    weights: np.ndarray | None  # (N,) with a mean of 1

    @property
    def weighted_data(self) -> Any:
        """`data`, with any weights, groups and covariates."""
        population = self.model.population
        if self.weights is None and not population:
            return self.data
        return placed(attached(self.data, self.weights, background=population.persons if population else None))

    @property
    def active(self) -> np.ndarray:
        """(I,) which items can be estimated."""
        return self.model.active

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
        starts, model, loads = [], self.model, self.design.loads & self.active[:, None]
        *rough, promising = fetched(
            candidates(model.correlated, model.bifactor, loads, self.sample, self.rows, self.shares[:, 1:], self.guide)
        )
        found = list(zip(*(each[promising] for each in rough), strict=True))
        if (
            self.sample is not self.data
            and np.asarray(self.sample.answered_cells(len(self.active))).sum(dtype=int)
            < _FEWEST_SAMPLED * self.active.sum()
        ):
            found = [self._guided(*found[0])]
        elif self.sample.answered is not None and not self._follows_guide(found[0][2]):
            found.append(self._guided(*found[0]))
        for logits, free_form, moments in found:
            items, model = self.design.layout.start(logits, self.shares), self.model
            x = np.append(np.where(model.free | self.fixed[:, None, None], items, 0), free_form)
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

    def _guided(self, logits: np.ndarray, free_form: np.ndarray, moments: np.ndarray) -> tuple[np.ndarray, ...]:
        """A start with every slope along the guide. Adaptive tests leave too little trace of ability for any other."""
        logits, moments, shown = logits.copy(), moments.copy(), self._leading
        moments[..., shown] = (self.guide / np.maximum(np.abs(self.guide).max(axis=1, keepdims=True), 1e-9))[..., None]
        logits[..., :-1][..., shown] = (moments * self.design.loads[:, None])[..., shown]
        return logits, np.full_like(free_form, 0.3), moments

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


def prepare(
    design: Design,
    responses: Responses,
    priors: Priors,
    arrange: Arrangement | None = None,
    fixed: np.ndarray | None = None,
) -> Prepared:
    """`arrange` is for sparse responses, and `fixed` (I,) which items are anchors."""
    layout, fixed = design.layout, np.zeros(len(design.items), bool) if fixed is None else fixed
    if priors.positive and layout.nominal.any():
        raise DataError("priors=: nominal slopes sum to zero within an item, so their prior must be Normal.")
    if priors.difficulty and (layout.shared.any() or layout.preset.shape[1] > 1):
        raise DataError("priors=: a difficulty prior is for '2pl' and 'normal-ogive' items. Give intercept=.")
    codes = option_codes(design, responses, np.arange(len(design.items)))
    counts = responses.counts[np.arange(len(codes))[:, None], np.maximum(codes, 0)] * (codes != NEVER)
    counts[:, 0] = responses.counts.sum(axis=1) - counts[:, 1:].sum(axis=1)
    active = ((counts > 0).sum(axis=1) > 1) | fixed
    options = design.options & (active[:, None] | (np.arange(codes.shape[1]) == 0))
    wanted = np.where(options, codes, NEVER)[:, 1:]
    data, present, answered = encoded(responses, wanted, active, arrange)
    notices = [] if design.own_scale else check_identified(design, active, answered)
    if not active.any():
        raise DataError(f"{responses.source}: no item has two different answers.")
    if not active.all():
        idle = listing(compress(design.items, ~active))
        notices.append(f"Not estimable, because everyone answered alike or nobody answered: {idle}.")
    scores, direction = option_scores(design, counts)
    if design.keyed and (unseen := list(compress(design.items, ~layout.ordered & (scores.sum(axis=1) == 0)))):
        notices.append(f"Nobody chose the keyed option, so check the key: {listing(unseen)}.")

    correlated = design.correlated and not design.own_scale
    model = layout.model(design.loads, active, fixed, correlated=correlated, bifactor=design.bifactor)
    if active.sum() < 5 and not design.own_scale and model.free.sum() >= options[active].sum(axis=1).prod():
        raise DataError(
            f"Too few items to identify the model: {model.free.sum()} parameters need more answer patterns."
        )
    notices += _skipped(design, responses, codes)
    if design.populated or fixed.any():
        population = population_for(design, responses, present, bool(fixed.any()))
        check_linked(design, np.asarray(population.persons.groups), active, answered, fixed)
        model = replace(model, population=population)
    sample, n_answers, n_sampled = data, len(active), len(responses)
    if arrange and answered is not None and len(responses) * len(active) >= encoding.LARGE:
        n_sampled = min(sample_size(wanted.size, complete=False), int(present.sum()))
        some = np.flatnonzero(present)[sampled_rows(n_sampled, int(present.sum()))]
        sample = encoded(replace(responses, cells=responses.cells[some]), wanted, active, None).data
        n_answers = int(np.quantile(responses.lengths[present], 0.99))
    size = sample_size(wanted.size, sample.answered is None)
    rows = sampled_rows(size, padded_size(n_sampled)) if len(sample.weight) > size else None  # whatever the padding
    guide = (scores[:, 1:] - scores[:, :1]) * options[:, 1:]
    counts = np.maximum(counts * options, 1e-9 * design.options)  # an anchor may have options that nobody chose
    weights = None if responses.weights is None else responses.weights / responses.weights[present].mean()
    shares, n_persons = counts / counts.sum(axis=1, keepdims=True) * options, int(present.sum())
    shares[~active] = 1e-9
    return Prepared(
        design, model, data, sample, rows, n_answers, n_persons, shares, guide, direction, notices, fixed, weights
    )


def _skipped(design: Design, responses: Responses, codes: np.ndarray) -> list[str]:
    """A notice that names the partial credit items on which nobody chose an inner option that other items have."""
    counted = [own for family, _, own in design.layout.kinds if family.ordered and isinstance(family, Logistic)]
    if not counted:
        return []
    items, places = np.concatenate(counted), responses.counts[design.layout.ordered].any(axis=0).cumsum()
    gaps = (np.abs(np.diff(places[np.maximum(codes[items], 0)])) > 1) & (codes[items, 1:] >= 0)
    names = [design.items[item] for item in np.sort(items[gaps.any(axis=1)])]
    return [f"Nobody chose an inner option, so those above it score one less: {listing(names)}."] if names else []


def option_scores(design: Design, counts: np.ndarray) -> tuple[np.ndarray, str]:
    """(I, C) scores whose total orients the scale, and the name of that total."""
    scores, nominal = design.option_values, design.layout.nominal
    direction = "the keyed score" if design.keyed else "the total score"
    if design.keyed or not nominal.any():
        return scores, direction
    if not nominal.all() or not all(map(is_number, set().union(*design.labels))):
        popular = counts == counts.max(axis=1, keepdims=True)
        return np.where(
            nominal[:, None], popular, scores
        ), "choosing the most popular options" if nominal.all() else direction
    scores = np.zeros(counts.shape)
    for row, own in zip(scores, design.labels, strict=True):
        row[: len(own)] = [float(identity(name)) for name in own]
    return scores, "the total of the numeric labels"
