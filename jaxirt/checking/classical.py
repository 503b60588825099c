"""Classical item statistics, from the covariances c of the k item scores (Cronbach 1951).

    alpha = k / (k - 1) * (1 - sum_i c_ii / sum_il c_il)
    item_rest_i = sum_(l != i) c_il / sqrt(c_ii * sum_(l, n != i) c_ln)

Each covariance comes from the persons who answered both items, so a missing answer is never scored as wrong.
"""

from itertools import compress
from typing import Any, NamedTuple

import numpy as np
lazy import pandas as pd

from ..data import pairs
from ..data.labels import identity, is_number
from ..data.responses import Responses
from ..design import design_for
from ..encoding import option_codes
from ..errors import DataError, announce, listing
from ..results.calibration import Calibration
from .observed import blocks, responses_in

MAX_ITEMS = 4000


class _Moments(NamedTuple):
    missing: np.ndarray  # (I,) a share of the weight
    means: np.ndarray  # (I,)
    covariances: np.ndarray  # (I, I); NaN where fewer than two persons answered both


def item_statistics(data: Any, model: Any = None) -> pd.DataFrame:
    """Each item's mean score, its correlation with the rest, and alpha without it. Alpha is in `.attrs["alpha"]`.

    Args:
        data: responses, or anything that `read` takes; or a fit or posterior, for its responses under its model.
            Sampling weights are used.
        model: score the answers as `fit` would under this model. By default keyed and binary items score 0 or 1,
            labels in `order=` score their rank from 0, and other numbers score their value.
    """
    responses = responses_in(data)
    if model is None and isinstance(data, Calibration):
        model = data.design.model_argument
    if len(responses.items) > MAX_ITEMS:
        raise DataError(
            f"{responses.source} has {len(responses.items):,} items, and item_statistics takes {MAX_ITEMS:,}. "
            "Choose some with items=."
        )
    scores = _plain_scores(responses) if model is None else _model_scores(responses, model)
    scored = ~np.isnan(scores).any(axis=1)
    if not scored.any():
        raise DataError(f"{responses.source}: no item has a score. Give the correct labels with key=.")
    missing, means, covariances = _moments(responses, np.nan_to_num(scores))
    kept = scored & np.isfinite(np.diag(covariances))
    covariances = covariances[np.ix_(kept, kept)]
    item_rest, if_dropped = np.full((2, len(kept)), np.nan)
    item_rest[kept], if_dropped[kept], alpha = _consistency(covariances)

    notices = []
    if not kept.all():
        left_out = listing(compress(responses.items, ~kept))
        notices.append(f"Left out of the total, for want of a key or of two answers: {left_out}.")
    if np.isnan(covariances).any():
        notices.append("Some pairs of items were not answered together, so there is no alpha. Use reliability.")
    announce(notices)
    columns = {
        "n": responses.counts.sum(axis=1),
        "missing": missing,
        "mean": np.where(scored, means, np.nan),
        "item_rest": item_rest,
        "alpha_if_dropped": if_dropped,
    }
    table = pd.DataFrame(columns, index=pd.Index(responses.items, name="item"))
    table.attrs["alpha"] = alpha
    return table


def _model_scores(responses: Responses, model: Any) -> np.ndarray:
    """(I, labels): each label's score under the model."""
    design = design_for(responses, model, 1)
    values = design.option_values
    codes = option_codes(design, responses, np.arange(len(values)))
    scores = np.zeros(responses.counts.shape)
    scores[np.nonzero(codes >= 0)[0], codes[codes >= 0]] = values[codes >= 0]
    return scores


def _plain_scores(responses: Responses) -> np.ndarray:
    """(I, labels): each label's score by the key, or else at face value."""
    key, names = responses.key or ("",) * len(responses.items), [identity(name) for name in responses.labels]
    scores = 1.0 * (np.array([identity(correct) for correct in key])[:, None] == np.array(names, str))
    if unkeyed := [item for item, correct in enumerate(key) if not correct]:
        scores[unkeyed] = _face_values(responses.select(unkeyed))
    return scores


def _face_values(responses: Responses) -> np.ndarray:
    used = responses.counts.sum(axis=0) > 0
    if responses.order:
        ranks = {identity(name): rank for rank, name in enumerate(responses.order)}
        values = np.array([ranks.get(identity(name), np.nan) for name in responses.labels])
    elif used.sum() <= 2:
        return _model_scores(responses, "2pl")
    else:
        values = np.array([float(identity(name)) if is_number(name) else np.nan for name in responses.labels])
    steps = np.diff(values[used])
    if np.isnan(values[used]).any() or not (responses.order or np.allclose(steps, steps[0])):
        raise DataError(
            f"{responses.source} holds {listing(compress(responses.labels, used))}, and their scores are not clear. "
            "Give the correct labels with key=, rank them with order=, declare missing codes with missing=, "
            "or name the model."
        )
    return np.where(used, values, 0)


def _moments(responses: Responses, scores: np.ndarray) -> _Moments:
    """Weighted, with each pair's covariance about its own means and corrected for their estimation."""
    weights = np.ones(len(responses)) if responses.weights is None else responses.weights / responses.weights.mean()
    n_items = len(scores)
    origins = scores[np.arange(n_items), responses.counts.argmax(axis=1)]  # so that a constant item is exactly 0
    shifted = np.pad(scores - origins[:, None], ((0, 0), (1, 0)))
    firsts = np.arange(1, shifted.size, shifted.shape[1])

    def block(rows: slice) -> tuple[Any, Any, np.ndarray]:
        cells: Any = responses.cells[rows]
        if not responses.is_sparse:
            return 1.0 * (cells >= 0), shifted.take(cells + firsts), weights[rows]
        x = cells.astype(float)
        x.data = shifted[cells.indices, cells.data]
        return cells.astype(bool).astype(float), x, weights[rows]

    width = max(responses.lengths.max(), 1) if responses.is_sparse else n_items
    wanted = pairs.MASS, pairs.SQUARED_WEIGHTS, pairs.TOTAL, pairs.PRODUCTS
    parts = map(block, blocks(len(responses), width))
    weight, squares, sums, products = pairs.pair_sums(parts, n_items, wanted)
    with np.errstate(divide="ignore", invalid="ignore"):
        means, freedom = sums / weight, weight - squares / weight
        covariances = np.where(freedom > 1e-9 * weight, (products - means * sums.T) / freedom, np.nan)
    return _Moments(np.maximum(1 - np.diag(weight) / weights.sum(), 0), np.diag(means) + origins, covariances)


def _consistency(covariances: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
    """Item-rest correlations, alpha without each item, and alpha. In the first, unseen pairs count as average ones."""
    k, variances = np.float64(len(covariances)), np.diag(covariances)
    counts = np.isfinite(covariances).sum(axis=1) - 1
    sums, others = np.nansum(covariances, axis=1) - variances, variances.sum() - variances
    with np.errstate(divide="ignore", invalid="ignore"):
        among = (sums.sum() - 2 * sums) / np.maximum(counts.sum() - 2 * counts, 1) * (k - 1) * (k - 2)
        item_rest = np.clip((k - 1) * sums / counts / np.sqrt(variances * (others + among)), -1, 1)
        if_dropped = (k - 1) / (k - 2) * among / (others + among)
        alpha = k / (k - 1) * sums.sum() / covariances.sum()
    if_dropped[(counts.sum() - 2 * counts < (k - 1) * (k - 2)) | (k < 3)] = np.nan
    return item_rest, if_dropped, float(alpha)
