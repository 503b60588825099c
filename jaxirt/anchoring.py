"""Items whose parameters are fixed at those of an earlier calibration, which then sets the scale."""

from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from .core.model import Model
from .data.labels import identity
from .data.responses import Responses
from .design import Design
from .encoding import check_labels
from .errors import DataError, listing
from .importing import calibration_from
from .numerics.correlation import reversals
from .results import table


class Anchors(NamedTuple):
    fixed: np.ndarray  # (I,)
    items: np.ndarray  # (I, K, m + 1) their coefficients, and 0 for the other items

    def start(self, model: Model, rough: np.ndarray) -> np.ndarray:
        """From `rough` coefficients and correlations on a standard scale, a whole `x` on the anchors'."""
        assert model.population
        items, m = rough[: model.free.size].reshape(model.free.shape).copy(), model.n_factors
        rows = self.fixed[:, None] & self.items[..., :-1].any(axis=2) & items[..., :-1].any(axis=2)
        ours, theirs = items[rows], self.items[rows]
        signs = np.where((ours * theirs)[:, :-1].sum(axis=0) < 0, -1, 1)
        sds = (np.linalg.norm(ours, axis=0) + 1e-3)[:-1] / (np.linalg.norm(theirs, axis=0) + 1e-3)[:-1]
        means = np.linalg.lstsq(theirs[:, :-1], ours[:, -1] - theirs[:, -1])[0].clip(-4 * sds, 4 * sds)
        items[..., :-1] *= signs / sds
        items[..., -1] -= items[..., :-1] @ means
        holds = True if model.ties is None else model.ties.source == np.arange(items.size).reshape(items.shape)
        n_groups, rest = len(model.population.sizes), np.zeros(len(model.population.free))
        rest[: n_groups * m] = np.tile(means, n_groups)
        rest[len(model.population.spread) * m :][: n_groups * m] = np.tile(np.log(sds), n_groups)
        free_form = rough[model.free.size :] * reversals(signs, model.n_correlations)
        return np.concatenate([np.where(model.free, items, self.items * holds).ravel(), free_form, rest])


def anchored(design: Design, responses: Responses, given: Any) -> tuple[Design, Anchors]:
    """The design with the anchors' own options, whether or not anyone here chose them."""
    bank = calibration_from("anchors", given, design, responses.order)
    theirs = {item: place for place, item in enumerate(bank.design.items) if bank.arrays.active[place]}
    fixed = np.array([item in theirs for item in design.items]) & responses.counts.any(axis=1)
    if not fixed.any():
        raise DataError(f"anchors= has none of the items in {responses.source}, only {listing(theirs)}.")
    if len(design.factors) > 1 and not design.correlated:
        raise DataError("anchors= needs one factor, or correlated factors whose items are named in factors=.")
    labels = list(design.labels)
    for own, item in compress(enumerate(design.items), fixed):
        if (model := bank.design.models[theirs[item]]) != design.models[own]:
            raise DataError(f"anchors=: {item!r} was calibrated with {model!r}. Give it the same in model=.")
        if not design.layout.binary[own]:
            labels[own] = bank.design.labels[theirs[item]]
        elif design.keyed and bank.design.keyed:
            _check_key(item, design.correct[own], bank.design.correct[theirs[item]])  # type: ignore[index]
    design = replace(design, labels=tuple(labels))
    check_labels(design, responses, np.arange(len(fixed)), fixed)

    kept = set(compress(design.items, fixed))
    rows = zip(table.row_labels(bank.design), bank.columns["estimate"], strict=True)
    values, wanted = {row: value for row, value in rows if row[1] in kept}, table.row_labels(design)
    if differing := {row for row in wanted if row[1] in kept} ^ set(values):
        names = listing(sorted(map(table.row_name, differing)))
        raise DataError(f"anchors= and factors= must put each anchor on the same factors, but differ in {names}.")
    reported = table.unpacked(design, np.array([values.get(row, 0.0) for row in wanted]))[0]
    if not (held := design.loads[fixed].any(axis=0)).all():
        raise DataError(f"anchors= has no item on {listing(compress(design.factors, ~held))}, so no scale for it.")
    return design, Anchors(fixed, design.layout.coefficients(reported) * fixed[:, None, None])


def _check_key(item: str, ours: str, theirs: str) -> None:
    if identity(ours) != identity(theirs):
        raise DataError(
            f"anchors=: {item!r} was calibrated with the key {theirs!r}, and key= gives {ours!r}. If its options were "
            "only moved, pass the calibration's .parameters."
        )
