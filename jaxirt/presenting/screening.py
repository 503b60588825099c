"""DIF on a long test, where a refit for every item would take minutes: only the suspects get one.

With r a person's residual score at their posterior mean theta, an item's suspicion is the sum over groups of

    (sum r)^2 / sum r^2 + (sum r t)^2 / sum (r t)^2,    t = theta less the group's mean

which grows with a shift of the curve and with a change of its slope. It only chooses whom to test.
"""

from typing import Any

import numpy as np
lazy import pandas as pd
lazy from scipy.special import chdtrc

import jaxirt

from ..data.responses import MISSING, Responses
from ..errors import DataError, announce
from ..results.calibration import Calibration
from .view import View

_LONG = 60  # items
_FEWEST, _MOST = 10, 60  # suspects
_MOST_GROUPS = 20


def differences(fit: Calibration, data: Responses, models: Any) -> pd.DataFrame:
    """The table of `dif`. After a screen it holds the suspects, with Bonferroni's correction for all the items."""
    assert data.groups
    if len(fit.design.factors) > 1:
        raise DataError("It assumes one factor. Call jaxirt.dif on each factor's items.")
    if len(data.groups.names) > _MOST_GROUPS:
        raise DataError(f"A report compares up to {_MOST_GROUPS} groups. Call jaxirt.dif itself.")
    if (n_items := len(data.items)) <= _LONG:
        return jaxirt.dif(data, models)
    tested = suspects(fit, data)
    anchors = [item for item in data.items if item not in tested]
    table = jaxirt.dif(data, models, anchors=anchors, correction="none", level=0.05 / n_items).loc[tested]
    notice = (
        f"Of {n_items:,} items, the {len(tested)} whose residuals differ most between groups were tested, against the "
        "rest as anchors. Adjusted p-values allow for all the items. jaxirt.dif tests every one."
    )
    announce([notice])
    return table.assign(p_adjusted=(table["p_value"] * n_items).clip(upper=1))


def suspects(fit: Calibration, data: Responses) -> list[str]:
    """Those with p < 0.01 on the screen, worst first, within the limits and up to a third of the items."""
    view = View(fit, data)
    seen, chi2, df = view.bands(), dict.fromkeys(data.items, 0.0), dict.fromkeys(data.items, 1)
    assert seen.responses.groups
    theta = seen.moment.sum(axis=1)
    for item, name in enumerate(fit.design.items):
        if (rows := seen.chosen[:, item] != MISSING).any():
            own, groups = theta[rows], np.unique(seen.responses.groups.codes[rows], return_inverse=True)[1]
            expected = np.interp(own, view.theta, view.values[item] @ view.curves[item])
            residuals = view.values[item, seen.chosen[rows, item]] - expected
            residuals -= residuals.mean()
            for terms in (residuals, residuals * (own - (np.bincount(groups, own) / np.bincount(groups))[groups])):
                chi2[name] += (np.bincount(groups, terms) ** 2 / (np.bincount(groups, terms**2) + 1e-12)).sum()
            df[name] = max(2 * groups.max(), 1)
    p_values = chdtrc(list(df.values()), list(chi2.values()))
    count = np.clip((p_values < 0.01).sum(), _FEWEST, min(_MOST, len(p_values) // 3))
    return [data.items[item] for item in np.argsort(p_values, kind="stable")[:count]]
