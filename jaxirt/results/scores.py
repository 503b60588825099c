"""A table of abilities for labelled responses."""

from typing import TYPE_CHECKING

import jax
import numpy as np

from ..core import scoring
from ..core.likelihood import typical_width
from ..core.model import Data
from ..data.responses import Responses
from ..design import Design
from ..encoding import NEVER, answered_cells, check_labels, columns_in, encoded, option_codes
from ..errors import choice
from ..numerics.quadrature import MAX_DIMENSIONS, heavy_tailed_points, rules
from .table import Scale

if TYPE_CHECKING:
    import pandas as pd

METHODS = ("eap", "map", "ml", "wle")
_MOST_NODES = 20_000  # beyond which importance sampling is the cheaper way to the same accuracy


def score(
    design: Design, items: np.ndarray, active: np.ndarray, scale: Scale, responses: Responses, method: str
) -> tuple["pd.DataFrame", list[str]]:
    """The scores, and notices about those that are not finite."""
    method = choice("method", method, METHODS)
    columns = columns_in(design, responses)
    items, active = items[columns], active[columns]
    check_labels(design, responses, columns, active)
    wanted = np.where(active[:, None], option_codes(design, responses, columns)[:, 1:], NEVER)
    present, answered = answered_cells(responses, active)
    data = encoded(responses.codes, wanted, present, answered)
    if method == "eap":
        estimates = _eap(design, items, scale.root, data)
    else:
        estimates = scoring.modes(design.family, method, items, scale.root, data)
    theta, se = (
        np.where(present[:, None], np.asarray(part)[: len(present)], prior) for prior, part in enumerate(estimates)
    )

    notices = []
    if (unbounded := np.flatnonzero(~np.isfinite(theta).all(axis=1))).size:
        why = "infinite, as every answer points the same way" if method == "ml" else "undefined, for lack of answers"
        notices.append(
            f"The {method.upper()} score is {why}, for {len(unbounded):,} of {len(theta):,} persons. "
            "EAP scores are always finite."
        )
    return score_table(design, scale.mean + scale.sd * theta, scale.sd * se, responses.persons), notices


def _eap(design: Design, items: np.ndarray, root: np.ndarray, data: Data) -> tuple[jax.Array, jax.Array]:
    """On a grid fine enough for the best-measured person possible, so that no score depends on who else is scored."""
    m = len(root)
    if m <= MAX_DIMENSIONS and (coarse := rules(m, 1.0)):
        width = float(scoring.narrowest_posterior(design.family, items, root, coarse[0]))
        width = min(width, typical_width(items.shape), 2 / np.abs(items[..., :-1]).max(initial=1))
        fine = rules(m, width, level=int(m == 1))
        if fine and len(fine[0].log_weights) <= _MOST_NODES:
            return scoring.eap_on_grid(design.family, items, root, data, fine[0])
    return scoring.eap_by_importance(design.family, items, root, data, *heavy_tailed_points(m))


def score_table(design: Design, theta: np.ndarray, se: np.ndarray, persons: "pd.Index") -> "pd.DataFrame":
    import pandas as pd

    names = [kind + suffix for suffix in design.suffixes for kind in ("theta", "se")]
    return pd.DataFrame(np.stack([theta, se], axis=2).reshape(len(theta), -1), index=persons, columns=names)
