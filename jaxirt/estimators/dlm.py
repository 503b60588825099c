"""Discounted likelihood (Qu, Gu and Zhang 2017, after de la Torre 2015): block coordinate ascent, an item at a time.

With the other items fixed, and W_jq person j's current posterior weight on node q, item i's discounted likelihood is

    l_i(new) = sum_j log sum_q W_jq * P(y_ij | node q; new) / P(y_ij | node q; current) + constant.

BFGS maximises it, W takes in the new curve, and the next item follows. Two choices are ours: BFGS works in coordinates
whitened by the item's information, and each sweep opens with a joint step for the origin and unit of the scale, which
no single item can move, and for common slopes and the groups' distributions. With sparse responses, a visit touches
only the persons who answered that item.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.scipy.optimize import OptimizeResults, minimize

from ..core.likelihood import by_item, conditional, posterior
from ..core.model import logits
from ..core.tiles import Takers, Tiled, by_person, items_of, rows_of
from ..families.base import every_option
from ..numerics.ascent import Method, Point
from ..numerics.lockstep import batchable
from ..numerics.quadrature import Rule
from .objective import Problem, item_step, penalty, population_step

Gain = Callable[[Array], Array]


def method(problem: Problem) -> Method:
    model, n_persons = problem.model, problem.data.weight.sum()

    def propose(point: Point, memory: tuple) -> tuple[Array, tuple]:
        covariance = point.detail.covariance
        n_items, size, _ = covariance.shape
        free = model.alone.reshape(n_items, size)
        roots = jnp.linalg.cholesky(jnp.where(free[:, None] & free[:, :, None], covariance, jnp.eye(size)))
        roots *= free[:, None] * jnp.sqrt(n_persons)
        gtol = 0.05 * jnp.sqrt(point.decrement / (n_items * size * n_persons))

        def improve(item: Array, gain: Gain) -> tuple[Array, None]:
            result = _bfgs(lambda u: gain(roots[item] @ u) / n_persons, jnp.zeros(size), gtol)
            # jax.scipy applies the step of a failed line search, so look at the value before taking it.
            return jnp.where(result.fun < 0, roots[item] @ result.x, 0), None

        rescaled = point.x + population_step(problem, point.x, point.gradient)
        if model.common is not None:
            common = model.with_items(jnp.zeros(len(point.x), bool), jnp.asarray(model.common))
            rescaled += common * item_step(model, covariance, common * point.gradient)
        return _sweep(problem, rescaled, improve)[0] - point.x, memory

    return propose


@batchable()
def bfgs_covariance(problem: Problem, x: Array, start: Array) -> Array:
    """The paper's (I, D, D) covariances: the BFGS matrix left by maximising each item from `start`, the rest at `x`."""
    free = problem.model.free.reshape(len(problem.model.free), -1)
    offsets = problem.model.split(start - x)[0].reshape(free.shape)
    n_persons = problem.data.weight.sum()

    def measure(item: Array, gain: Gain) -> tuple[Array, Array]:
        result = _bfgs(lambda change: gain(free[item] * change) / n_persons, offsets[item], 1e-8)
        assert result.hess_inv is not None
        return jnp.zeros_like(result.x), result.hess_inv * jnp.outer(free[item], free[item]) / n_persons

    return problem.model.tied_blocks(_sweep(problem, x, measure)[1])


def _bfgs(gain: Gain, start: Array, gtol: Array | float) -> OptimizeResults:
    return minimize(lambda u: -gain(u), start, method="BFGS", options={"gtol": gtol, "maxiter": 100})


def _sweep(problem: Problem, x: Array, visit: Callable[[Array, Gain], tuple]) -> tuple[Array, Array]:
    """Visit the items in turn. `visit(item, gain)` returns the change to make to it, and anything to collect."""
    model, data, rule = problem[:3]
    assert isinstance(rule, Rule | None)
    items, root, rule = model.unpack(x)[0], model.grid_axes(x), rule and rule._replace(normals=model.normals(x))
    sparse, on_grid = isinstance(data, Tiled), model.standardised(x)

    def rows(columns: Any, _: Array, own: Any) -> Array:
        return own.abilities if rule is None else posterior(model.family, items_of(on_grid, columns), own, rule)[0]

    # Each person's posterior weights, or known abilities. Rows are quicker to gather, and columns to use all at once.
    beliefs = by_person(rows, data) if sparse else by_person(rows, data).T

    def one_item(state: tuple, takers: Takers) -> tuple[tuple, Array]:
        (x, beliefs), (item, persons, *cells) = state, takers
        current, (mine, seen) = items[item][None], (each.astype(float) for each in cells)
        weights, weight = (rows_of(each, persons).T if sparse else each for each in (beliefs, data.weight))
        picks = every_option(mine[None], seen[None])[0]  # (C, N)

        def moved(change: Array) -> Array:
            return model.with_items(x, model.split(x)[0].at[item].add(change.reshape(items.shape[1:])))

        def changed(change: Array) -> Array:
            return (
                current + change.reshape(current.shape)
                if model.ties is None
                else model.unpack(moved(change))[0][item][None]
            )

        def excess(change: Array) -> Array:
            """(C, Q): the new curves over the current ones, less 1."""
            assert isinstance(rule, Rule)
            new, old = (
                model.family.log_probabilities(logits(coefficients, root @ rule.nodes))[0]
                for coefficients in (changed(change), current)
            )
            return jnp.expm1(jnp.minimum(new - old, 300))

        def known(change: Array) -> Array:
            return conditional(model.family, changed(change), weights, mine[None], seen[None])

        base = penalty(problem, x) + (known(jnp.zeros(current.size)) if rule is None else 0)

        def gain(change: Array) -> Array:
            if rule is None:
                own = known(change)
            else:
                own = (weight * jnp.log1p((picks * (excess(change) @ weights)).sum(axis=0))).sum()
            return own + (penalty(problem, moved(change)) - base)

        change, collected = visit(item, gain)
        if rule is not None:
            update = excess(change)
            factor = 1 + sum(update[c][:, None] * picks[c] for c in range(len(picks)))
            weights = weights * factor / (1 + (picks * (update @ weights)).sum(axis=0))
            beliefs = beliefs.at[persons].set(weights.T, mode="drop") if sparse else weights
        return (moved(change), beliefs), collected

    parts = data.takers if sparse else [Takers(jnp.arange(len(items)), None, *by_item(data, items.shape))]
    state, collected = (x, beliefs), []
    for part in parts:
        state, own = jax.lax.scan(one_item, state, part)
        collected.append(own)
    order = jnp.argsort(jnp.concatenate([part.items for part in parts]))
    return state[0], jax.tree.map(lambda *each: jnp.concatenate(each)[order], *collected)
