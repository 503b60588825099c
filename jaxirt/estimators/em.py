"""Plain EM (Bock and Aitkin 1981), the baseline: Newton's method on each item's expected counts."""

import jax
import jax.numpy as jnp
from jax import Array

from ..core.likelihood import expected_gradient, item_information
from ..numerics.ascent import Method, Point
from ..numerics.quadrature import Rule
from .objective import Problem, item_covariance, item_step, penalty, population_step

_NEWTON_STEPS = 3


def method(problem: Problem) -> Method:
    model, rule = problem.model, problem.rule

    def propose(point: Point, memory: tuple) -> tuple[Array, tuple]:
        if not isinstance(rule, Rule):  # with no expected counts, the M-step is one Newton step
            return point.step, memory
        nodes, expected = model.grid_axes(point.x) @ rule.nodes, point.detail.expected

        def pull(x: Array) -> Array:
            """The M-step's gradient, up to a constant when the distribution of ability is estimated."""
            by_items = expected_gradient(model.family, model.unpack(x)[0], nodes, expected)
            return jax.grad(penalty, 1)(problem, x) + model.with_items(jnp.zeros_like(x), model.folded(by_items))

        constant = point.gradient - pull(point.x)

        def newton(_: int, x: Array) -> Array:
            information = item_information(model.family, model.unpack(x)[0], nodes, expected.mass)
            step = item_step(model, item_covariance(problem, x, information), constant + pull(x))
            return x + step / jnp.maximum(1, jnp.abs(step).max())

        direction = jax.lax.fori_loop(0, _NEWTON_STEPS, newton, point.x) - point.x
        return direction + population_step(problem, point.x, point.gradient, move_items=False), memory

    return propose
