"""Which items run against the scale, as a wrong key or coding would make them."""

from itertools import compress

import numpy as np

from ..errors import listing
from ..preparation import Prepared


def reversed_items(prepared: Prepared, reported: np.ndarray) -> list[str]:
    """A notice that names the items on which the score falls with ability."""
    design, nominal = prepared.design, prepared.design.layout.nominal
    if len(design.factors) > 1 and design.loads.all():
        return []
    slopes = reported[..., :-1].sum(axis=2)
    own = slopes[:, 0]
    if nominal.any():  # the keyed option's, as they sum to zero
        guide = prepared.guide[:, : slopes.shape[1] - 1]
        own = np.where(nominal, design.keyed * (slopes[:, 1 : 1 + guide.shape[1]] * guide).sum(axis=1), own)
    if design.layout.shared.any():  # a common slope cannot turn for one item
        own = np.where(design.layout.shared, _rest_covariances(prepared), own)
    falling = list(compress(design.items, own < 0))
    return [f"Negative slope, so check the key or the coding: {listing(falling, 40)}."] if falling else []


def _rest_covariances(prepared: Prepared) -> np.ndarray:
    """(I,) of each item's score with that on the other items of its factors, in a sample of the persons."""
    data, guide, loads = prepared.sample, prepared.guide, 1.0 * prepared.design.loads
    rows = slice(None) if prepared.rows is None else prepared.rows
    answered = np.asarray(data.weight)[rows, None] if data.answered is None else np.asarray(data.answered)[rows]
    scores = np.einsum("nik,ik->ni", np.asarray(data.chosen)[rows].reshape(-1, *guide.shape), guide)
    centred = scores - answered * (prepared.shares[:, 1:] * guide).sum(axis=1)
    return ((centred.T @ (centred @ loads) - np.einsum("ni,ni->i", centred, centred)[:, None]) * loads).sum(axis=1)
