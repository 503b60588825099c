"""How precisely a test measures: Fisher information, and reliability (Green, Bock, Humphreys, Linn and Reckase 1984).

information  I(theta) = sum over items and options of P'(theta)^2 / P(theta)
marginal     the population mean of I / (I + 1 / variance); with several factors, of
             1 - diagonal((I + covariance^-1)^-1) / variance
empirical    var(EAP) / (var(EAP) + mean(se^2)), over the persons
"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
lazy import pandas as pd

from ..core.scoring import information_at
from ..data.labels import text
from ..data.responses import Responses
from ..errors import DataError, announce, listing
from ..families import Family
from ..numerics.quadrature import heavy_tailed_points
from ..results.calibration import Calibration
from ..runtime import precise
from .ability import checked, normal_grid, standard_normal_of, usual_range

_MOST_POINTS, _CELLS = 256, 2**22  # in one block


@partial(jax.jit, static_argnums=0)
def _by_item(family: Family, items: jax.Array, z: jax.Array) -> jax.Array:
    return jax.vmap(lambda item: information_at(family, item[None], z, jnp.ones(1)))(items)


def _blocks(calibration: Calibration, z: np.ndarray) -> Iterator[np.ndarray]:
    """Each item's information (points, I, m, m) in standard units, for one block after another of z (m, points)."""
    items = calibration.arrays.items
    size = int(np.clip(_CELLS // (len(items) * (items.shape[1] ** 3 + len(z) ** 2)), 1, _MOST_POINTS))
    for block in np.split(z, range(size, z.shape[1], size), axis=1):
        full = np.pad(block, ((0, 0), (0, size - block.shape[1])))  # one shape, so one compilation
        with precise():
            matrices = np.asarray(_by_item(calibration.design.family, items, full))
        yield np.moveaxis(matrices, -1, 0)[: block.shape[1]]


def _along(calibration: Calibration, theta: Any, factor: object) -> tuple[pd.Index, np.ndarray, int, float]:
    """The abilities as an index and as z (m, points), with the factor's position and standard deviation."""
    names, scale = checked(calibration).design.factors, calibration.arrays.scale
    name = names[0] if factor is None and len(names) == 1 else text(factor)
    if name not in names:
        raise DataError(f"factor= must name the factor along which information is wanted: one of {listing(names)}.")
    k = names.index(name)
    mean, sd = usual_range(calibration, k)
    try:
        points = mean + sd * np.arange(-40, 41) / 10 if theta is None else np.array(theta, float, ndmin=1)
        if points.ndim != 1 or not points.size or not np.isfinite(points).all():
            raise ValueError
    except TypeError, ValueError:
        raise DataError("theta= must be a finite number, or a list of them.") from None
    abilities = np.tile([usual_range(calibration, other)[0] for other in range(len(names))], (len(points), 1))
    abilities[:, k] = points
    return pd.Index(points, name="theta"), ((abilities - scale.mean) / scale.sd).T, k, sd


def information(calibration: Calibration, theta: Any = None, *, factor: str | None = None) -> pd.DataFrame:
    """Each item's information, in a column of its own. That of an item with no estimates is NaN.

    Args:
        calibration: a fit, a posterior, or the result of `from_parameters`.
        theta: abilities. By default, 81 within four standard deviations of the mean.
        factor: with several factors, the one that varies. The others stay at their means.
    """
    index, z, k, sd = _along(calibration, theta, factor)
    values = np.concatenate([block[..., k, k] / sd**2 for block in _blocks(calibration, z)])
    columns = pd.Index(calibration.design.items, name="item")
    return pd.DataFrame(np.where(calibration.arrays.active, values, np.nan), index, columns)


def test_information(calibration: Calibration, theta: Any = None, *, factor: str | None = None) -> pd.DataFrame:
    """The whole test's `information`, and the `se` of an ML score, which allows for any other factors being unknown.

    The arguments are those of `information`.
    """
    index, z, k, sd = _along(calibration, theta, factor)
    total = _total(calibration, z) / sd**2
    others = np.delete(np.arange(len(z)), k)
    shared = total[:, others, k, None]
    lost = (shared * (np.linalg.pinv(total[:, others[:, None], others]) @ shared)).sum(axis=(1, 2))
    with np.errstate(divide="ignore"):
        se = np.maximum(total[:, k, k] - lost, 0) ** -0.5
    return pd.DataFrame({"information": total[:, k, k], "se": se}, index)


test_information.__test__ = False  # type: ignore[attr-defined]  # or pytest runs it wherever a user imports it


def _total(calibration: Calibration, z: np.ndarray) -> np.ndarray:
    return np.concatenate([block.sum(axis=1) for block in _blocks(calibration, z)])


def reliability(calibration: Calibration, data: Any = None, *, group: str | None = None) -> pd.Series:
    """`marginal` reliability, for persons who answer every item, and `empirical`, if there are responses.

    With several factors each name ends in the factor's, as in `marginal_F1`.

    Args:
        calibration: a fit, a posterior, or the result of `from_parameters`.
        data: responses. By default, those that a fit holds.
        group: the group that both describe. By default, marginal is the reference group's and empirical is everyone's.
    """
    kinds = {"marginal": _marginal(checked(calibration), group)}
    if calibration.design.covariates:
        kinds["marginal"] *= np.nan
        announce(["With covariates the calibration holds no overall spread of ability: marginal reliability is NaN."])
    if data is not None or calibration.responses is not None:
        kinds["empirical"] = _empirical(calibration, calibration.responses_for(data), group)
    names = [kind + suffix for kind in kinds for suffix in calibration.design.suffixes]
    return pd.Series(np.concatenate(list(kinds.values())), names, name="reliability")


def _marginal(calibration: Calibration, group: object) -> np.ndarray:
    mean, root = standard_normal_of(calibration, group)
    if len(mean) == 1:
        nodes, weights = normal_grid(8, 1024)
    else:
        nodes, log_weights = heavy_tailed_points(len(mean), 8192)
        weights = np.exp(log_weights - (nodes**2).sum(axis=0) / 2)
    covariance = root @ root.T
    errors = np.linalg.inv(_total(calibration, mean[:, None] + root @ np.atleast_2d(nodes)) + np.linalg.inv(covariance))
    return 1 - weights @ np.diagonal(errors, axis1=1, axis2=2) / np.diag(covariance)


def _empirical(calibration: Calibration, responses: Responses, group: object) -> np.ndarray:
    weights = (responses.lengths > 0) * (1.0 if responses.weights is None else responses.weights)
    if group is not None:
        if responses.groups is None:
            raise DataError("data= has no groups. Read it with group=.")
        weights = weights * (np.array(responses.groups.names) == text(group))[responses.groups.codes]
    if np.count_nonzero(weights) < 2:
        raise DataError("data= needs at least two persons with answers" + (" in group=." if group else "."))
    scores = calibration.score(responses).to_numpy()
    explained = np.diag(np.atleast_2d(np.cov(scores[:, ::2].T, aweights=weights)))
    return explained / (explained + np.average(scores[:, 1::2] ** 2, axis=0, weights=weights))
