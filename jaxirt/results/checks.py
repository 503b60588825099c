"""Posterior predictive checks: the responses beside others simulated from the draws, for new persons.

Each replicate has the same missing cells as the responses.
"""

from collections import Counter
from dataclasses import dataclass

import numpy as np
lazy import pandas as pd

from ..core.integration import Banks
from ..core.simulation import draw_responses
from ..data.pairs import correlations
from ..data.responses import MISSING, Responses
from ..design import Design
from ..encoding import chosen_options
from ..numerics.random import fast_key
from ..preparation import option_scores

_EXTREME = 0.025


@dataclass(frozen=True, eq=False, repr=False)
class Checks:
    """Both tables have `observed`, the replicates' mean (`expected`) and `sd`, and `p_value`: the share above it."""

    scores: pd.DataFrame  # the persons with each total score
    pairs: pd.DataFrame  # the correlation of each two items' scores

    def __repr__(self) -> str:
        parts = []
        for name, rows in (("total scores", self.scores), ("item pairs", self.pairs)):
            extreme = rows[(rows["p_value"] - 0.5).abs() > 0.5 - _EXTREME]
            worst = ((extreme["observed"] - extreme["expected"]).abs() / extreme["sd"]).nlargest(8).index
            parts.append(f"{len(extreme):,} of {len(rows):,} {name} are outside the central 95% of the replicates.")
            if len(worst):
                parts.append(rows.loc[worst].round(3).to_string(index=False))
        return "\n".join(parts)


def _correlations(scores: np.ndarray, answered: np.ndarray, common: np.ndarray) -> np.ndarray:
    """Of each pair of items, among the `common` persons who answered both. `scores` is 0 where not `answered`."""
    matrix = correlations(common, scores.T @ answered, (scores**2).T @ answered, scores.T @ scores)
    return matrix[np.triu_indices(len(matrix), 1)]


def _terms(observed: np.ndarray, replicate: np.ndarray) -> np.ndarray:
    """What one replicate adds to the count, the sum, the sum of squares, and the number above, with ties as half."""
    above = (1 + np.sign(np.round(replicate - observed, 12))) / 2
    return np.nan_to_num([np.isfinite(replicate), replicate, replicate**2, above])


def _table(labels: dict, observed: np.ndarray, totals: np.ndarray) -> pd.DataFrame:
    mean, square, above = totals[1:] / np.where(totals[0] > 0, totals[0], np.nan)
    columns = {"observed": observed, "expected": mean, "sd": np.sqrt(np.maximum(square - mean**2, 0)), "p_value": above}
    return pd.DataFrame(labels | columns).dropna(subset="observed").reset_index(drop=True)


def predictive_checks(design: Design, banks: Banks, active: np.ndarray, responses: Responses, seed: int) -> Checks:
    """For responses whose items are in the design's order."""
    chosen, rows, n_options = chosen_options(design, responses), np.arange(active.sum()), design.options.shape[1]
    answered, counts = (
        chosen != MISSING,
        np.column_stack([(chosen == option).sum(axis=0) for option in range(n_options)]),
    )
    present = answered[:, active].any(axis=1)
    worth, answered = option_scores(design, counts)[0][active], 1.0 * answered[present][:, active]
    common = answered.T @ answered

    def statistics(options: np.ndarray) -> tuple[Counter, np.ndarray]:
        scores = worth[rows, options] * answered
        totals, persons = np.unique(scores.sum(axis=1).round(6), return_counts=True)
        return Counter(dict(zip(totals, persons, strict=True))), _correlations(scores, answered, common)

    seen, pairs = statistics(chosen[present][:, active])
    generator, histograms, pair_totals = np.random.default_rng([seed, 6]), [], np.zeros((4, len(pairs)))
    for items, root in zip(*banks, strict=True):
        abilities, key = (
            generator.normal(size=(len(answered), len(root))) @ root.T,
            fast_key(generator.integers(2**32, size=2)),
        )
        histogram, replicate = statistics(np.asarray(draw_responses(design.family, key, items[active], abilities)))
        histograms.append(histogram)
        pair_totals += _terms(pairs, replicate)

    scores = sorted(set(seen).union(*histograms))
    observed, *replicates = (np.array([each[score] for score in scores]) for each in (seen, *histograms))
    first, second = np.array(design.items, object)[active][np.array(np.triu_indices(len(rows), 1))]
    return Checks(
        _table({"score": scores}, observed, np.sum([_terms(observed, each) for each in replicates], axis=0)),
        _table({"item": first, "other": second}, pairs, pair_totals),
    )
