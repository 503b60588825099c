"""From a sampler's draws to rows of the parameter table, and their summaries."""

from functools import partial

import jax
import numpy as np
from jax import Array

from ..core.priors import PooledNormal
from ..design import Design
from ..numerics import correlation
from ..samplers.diagnostics import diagnose
from ..samplers.target import Target
from . import table

DIAGNOSTICS = ("ess_bulk", "ess_tail", "r_hat")


@partial(jax.jit, static_argnums=1)
def _roots(free_forms: Array, size: int) -> Array:
    return jax.vmap(jax.vmap(lambda one: correlation.to_root(one, size)))(free_forms)


def rows_of(
    design: Design, target: Target, active: np.ndarray, x: np.ndarray, signs: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The draws (chains, draws, rows) of each row of the table, and its status."""
    (model, covariance), m = jax.device_get((target.model, target.covariance)), len(signs)
    items = x[..., : model.free.size].reshape(*x.shape[:2], *model.free.shape)
    if model.ties is not None:
        items = model.ties.ratio * x[..., model.ties.source]
    reported = design.layout.reported(items * np.append(signs, 1))
    reported[:, :, ~active] = np.nan
    scale = table.Scale(np.eye(m))
    if model.correlated:
        roots = np.asarray(_roots(x[..., model.free.size :], m)) * signs[:, None]
        scale = table.Scale(roots @ roots.swapaxes(2, 3))
    elif covariance is not None:
        variance = np.diag(covariance)
        scale = table.Scale(covariance / np.sqrt(np.outer(variance, variance)), np.zeros(m), variance)
    between = np.broadcast_to(scale.values(design), (*x.shape[:2], table.n_scale_rows(design)))
    status, of_scale = table.item_status(model, active), table.OK if model.correlated else table.FIXED
    status = table.rows(design, status, status[:, 0, -1], np.full(between.shape[2], of_scale))
    return table.rows(design, reported, table.difficulties(reported), between), status


def summarised(design: Design, draws: np.ndarray, status: np.ndarray) -> dict[str, np.ndarray]:
    """The columns of the parameter table."""
    pooled = draws.reshape(-1, len(status))
    lower, first, median, third, upper = np.quantile(pooled, [0.025, 0.25, 0.5, 0.75, 0.975], axis=0)
    # A ratio has no mean when its denominator can be zero, so such a difficulty is summarised by its quartiles.
    labels, crosses = table.row_labels(design), (pooled.min(axis=0) < 0) & (pooled.max(axis=0) > 0)
    unsure = {row[1] for row, both in zip(labels, crosses, strict=True) if both and row[0] == "slope"}
    ratio = np.array([row[0] == "difficulty" and row[1] in unsure for row in labels])
    se = np.where(ratio, (third - first) / 1.349, pooled.std(axis=0, ddof=1))
    spread = {"se": se, "lower": lower, "upper": upper, **dict(zip(DIAGNOSTICS, diagnose(draws), strict=True))}
    spread = {name: np.where(status == table.OK, values, np.nan) for name, values in spread.items()}
    estimate = np.where(ratio | (status == table.FIXED), median, pooled.mean(axis=0))
    return {"estimate": estimate, "se": spread["se"], "status": status} | spread


def difficulty_draws(prior: PooledNormal, reported: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The variance (chains, draws) and the difficulties by factor (chains, draws, I, m) of Fu and Li's model.

    The responses say nothing about them beyond the slopes and intercept (chains, draws, I, m + 1), so they are drawn
    afterwards, exactly, from their distribution given those.
    """
    generator, slopes = np.random.default_rng([seed, 5]), reported[..., :-1]
    length = np.linalg.norm(slopes, axis=-1, keepdims=True)
    along, axis = -reported[..., -1:] / length, slopes / length
    shape = prior.shape + np.isfinite(along[0, 0]).sum() / 2
    variance = (prior.scale + np.nansum(along**2, axis=(2, 3)) / 2) / generator.gamma(shape, size=along.shape[:2])
    free = generator.normal(size=slopes.shape) * np.sqrt(variance)[:, :, None, None]
    return variance, np.where(slopes == 0, np.nan, free + axis * (along - (axis * free).sum(axis=-1, keepdims=True)))
