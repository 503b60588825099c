"""What every estimator maximises: the log-likelihood, plus any prior.

Convergence is judged on the gradient g, as g' B g, where B g is the step of parameter-expanded EM (Liu, Rubin and Wu
1998) to first order. B is each item's inverse complete-data information, plus a term for moving all items together as
the mean and covariance of ability would. Those are the directions in which plain EM crawls.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from ..core import bifactor, importance, likelihood
from ..core.bifactor import Bifactor
from ..core.importance import Particles
from ..core.likelihood import Terms
from ..core.model import Data, Model, join, with_constant
from ..core.priors import HalfNormal, Normal, Priors, log_prior, prior_precision, reported
from ..core.tiles import Tiled, added
from ..numerics import correlation
from ..numerics.ascent import ROUNDING, Point
from ..numerics.blocks import sum_blocks
from ..numerics.linalg import inverse
from ..numerics.quadrature import Rule

WEAK = Priors(slope=Normal(0, 2.5), intercept=Normal(0, 5))
"""Holds items that have no finite maximum. Correlations that reach the boundary are held by LKJ(2)."""

_STEEP = 12.0
_STEP_FUNCTION = {1: 60.0, 2: 25.0, 3: 15.0}
_BOUNDARY = float(np.arctanh(0.998))
_BARRIER = 1e-4  # keeps a half-normal mode just inside its boundary, where the gradient can vanish


class Problem(NamedTuple):
    model: Model
    data: Any  # `Data` or `Tiled`
    rule: Rule | Bifactor | Particles | None  # None when abilities are known
    priors: Priors
    held: np.ndarray  # (I + 1,) which items, and last whether the distribution of ability, have the weak prior
    watched: np.ndarray  # (I + 1,) which of them to check for running away
    reference: np.ndarray | None = None  # on a long test, the `x` in whose origin and unit the weak prior is stated

    @property
    def tolerance(self) -> float:
        """On g' B g. Particles leave far more Monte Carlo error than theirs."""
        return 1e-5 if isinstance(self.rule, Particles) else 1e-9

    @property
    def rounding(self) -> float:
        """The relative noise in the objective. Particles work in float32."""
        return 3e-8 if isinstance(self.rule, Particles) else ROUNDING


class Detail(NamedTuple):
    log_likelihood: Array
    covariance: Array  # (I, D, D) inverse complete-data information, prior included
    moments: (
        Array  # (I, C - 1, m) sum over the persons who chose each option of their ability less its mean on the item
    )
    scale: Array  # from `Model.scale`
    expected: likelihood.Expectation | None  # on a grid
    steepness: Array  # (I,) the range of each item's slopes, in logits
    runaway: Array  # (I + 1,)


def penalty(problem: Problem, x: Array) -> Array:
    model = problem.model
    total = log_prior(problem.priors, model, x) + log_prior(
        WEAK, model, _on_reference_scale(problem, x), jnp.asarray(problem.held[:-1])
    )
    if isinstance(problem.priors.slope, HalfNormal):
        values, mask = reported(model, x)
        total += _BARRIER * jnp.log(jnp.where(mask, values, 1)[..., :-1]).sum()
    if model.population:
        total += problem.held[-1] * model.population.weak_prior(model.rest(x), model.n_factors)
    return total + problem.held[-1] * correlation.log_determinant(model.split(x)[1])


def _on_reference_scale(problem: Problem, x: Array) -> Array:
    """`x`, less any change of origin and unit since the reference. A prior on that cannot pull on either.

    Only the persons hold the scale, so hundreds of held items would otherwise stretch it.
    """
    if problem.reference is None:
        return x
    model, m = problem.model, problem.model.n_factors
    items, old = model.tied(x), model.tied(jnp.asarray(problem.reference))
    weighted = (
        old[..., :-1] * (model.free[..., -1:] & ~problem.held[:-1, None, None]) / (1 + old**2).sum(2)[..., None] ** 2
    )
    seen, expected = (jnp.einsum("ikr,iks->rs", weighted, each) + 1e-9 * jnp.eye(m, m + 1) for each in (items, old))
    back = jnp.linalg.solve(seen[:, :-1], expected.at[:, -1].add(-seen[:, -1]))
    return model.with_items(x, model.free * (items[..., :-1] @ back).at[..., -1].add(items[..., -1]))


def item_covariance(problem: Problem, x: Array, information: Array) -> Array:
    """Invert each item's information (I, D, D) plus its prior's. Coefficients that are not estimated get zeros."""
    model, information = problem.model, problem.model.folded_blocks(information)
    precision = prior_precision(problem.priors, model, x)
    precision += prior_precision(WEAK, model, x, jnp.asarray(problem.held[:-1]))
    if isinstance(problem.priors.slope, HalfNormal):
        values, mask = reported(model, x)
        precision = precision.at[..., :-1].add(jnp.where(mask, _BARRIER / values**2, 0)[..., :-1])
    contrasts = model.contrasts
    prior = jnp.einsum("ick,icl,icr,rs->ikrls", contrasts, contrasts, precision, jnp.eye(precision.shape[2]))
    free = model.free.reshape(len(information), -1)
    both = free[:, :, None] & free[:, None]
    ridge = jnp.where(free, 1e-10, 1)[:, None] * jnp.eye(free.shape[1])
    return both * inverse(both * (information + prior.reshape(information.shape)) + ridge)


def population_step(problem: Problem, x: Array, vector: Array, move_items: bool = True) -> Array:
    """The part of B @ vector that comes from letting the ability distribution move."""
    model, m = problem.model, problem.model.n_factors
    if problem.rule is None:
        return jnp.zeros_like(x)
    items, root, rest = model.tied(x), model.unpack(x)[1], model.rest(x)

    def absorbed(shift: Array, stretch: Array) -> Array:
        """The parameters that have the effect of replacing z by shift + (1 + stretch) z."""
        slopes, moved = items[..., :-1], root + root @ jnp.tril(stretch)
        intercepts = items[..., -1:] + slopes @ root @ shift[:, None]
        if not model.correlated:
            return join(jnp.concatenate([slopes @ moved, intercepts], axis=2), rest)
        sd = jnp.linalg.norm(moved, axis=1)
        return join(jnp.concatenate([slopes * sd, intercepts], 2), correlation.from_root(moved / sd[:, None]), rest)

    origin = jnp.zeros(m), jnp.zeros((m, m))
    mask = model.mask() & (move_items | (jnp.arange(len(x)) >= items.size))
    forward = jax.linearize(absorbed, *origin)[1]
    by_shift, by_stretch = jax.linear_transpose(forward, *origin)(mask * vector)
    n_persons = problem.data.weight.sum()
    step = mask * forward(by_shift / n_persons, by_stretch / (n_persons * (1 + jnp.eye(m))))
    if model.population:
        step = step.at[-len(rest) :].set(
            model.population.step(model.population.normals(root, rest), model.rest(vector))
        )
    return step


def item_step(model: Model, covariance: Array, vector: Array) -> Array:
    """The part of B @ vector that comes from each item alone."""
    by_item = model.split(vector)[0].reshape(len(covariance), 1, -1)
    return model.with_items(jnp.zeros_like(vector), (covariance * by_item).sum(axis=2))


def precondition(problem: Problem, x: Array, covariance: Array, vector: Array) -> Array:
    """B @ vector."""
    return item_step(problem.model, covariance, vector) + population_step(problem, x, vector)


def known_terms(model: Model, items: Array, data: Data | Tiled) -> tuple[Array, Array, Array]:
    """The log-likelihood, its gradient and the items' information when abilities are known."""

    def terms(items: Array, block: Data) -> tuple[tuple[Array, Array], Array]:
        assert block.abilities is not None
        abilities, (chosen, answered) = block.abilities.T, likelihood.by_item(block, items.shape)
        value, gradient = jax.value_and_grad(likelihood.conditional, 1)(
            model.family, items, abilities, chosen, answered
        )
        return (gradient, likelihood.item_information(model.family, items, abilities, answered, chosen)), value

    by_item, value = added(
        lambda own, tile: sum_blocks(partial(terms, own), tile, len(own) * own.shape[1] ** 2), items, data
    )
    return value, *by_item


def _terms(problem: Problem, x: Array, tabulate: bool) -> tuple[Terms, Array | float]:
    """Also the spacing of the nodes, where there is one."""
    model, data, rule = problem[:3]
    if isinstance(rule, Rule):
        return _on_a_grid(model, x, data, rule, tabulate), rule.spacing
    if isinstance(rule, Particles):
        return importance.terms(model, x, data, rule), 0.0
    if isinstance(rule, Bifactor):
        return bifactor.terms(model, x, data, rule), jnp.maximum(rule.general.spacing, rule.specific.spacing)
    items = model.unpack(x)[0]
    value, gradient, information = known_terms(model, items, data)
    return Terms(value, model.folded(gradient).ravel(), information, jnp.zeros_like(items[..., :-1])), 0.0


def _on_a_grid(model: Model, x: Array, data: Data | Tiled, rule: Rule, tabulate: bool) -> Terms:
    items, root = model.unpack(x)[0], model.grid_axes(x)
    (standardised, normals), pull_back = jax.vjp(lambda at: (model.standardised(at), model.normals(at)), x)
    expected = likelihood.expectation(model.family, standardised, data, rule._replace(normals=normals), tabulate)
    gradient = likelihood.expected_gradient(model.family, standardised, jnp.asarray(rule.nodes), expected)
    information = likelihood.item_information(model.family, items, root @ rule.nodes, expected.mass)
    moments = likelihood.centred_moments(expected.observed, expected.mass @ with_constant(rule.nodes).T) @ root.T
    return Terms(expected.log_likelihood, pull_back((gradient, expected.by_normals))[0], information, moments, expected)


def evaluate(problem: Problem, x: Array, tabulate: bool = True) -> Point:
    model = problem.model
    (value, gradient, information, moments, expected), spacing = _terms(problem, x, tabulate)
    prior, prior_gradient = jax.value_and_grad(penalty, 1)(problem, x)
    gradient = model.mask() * (gradient + prior_gradient)
    covariance = item_covariance(problem, x, information)

    slopes = model.family.unit * model.standardised(x)[..., :-1]
    steepness = jnp.linalg.norm(slopes.max(axis=1, initial=0) - slopes.min(axis=1, initial=0), axis=1)
    unbounded, narrow = _state_of_ability(model, x, spacing)
    runaway = problem.watched & jnp.append(_running_away(model, steepness, covariance), unbounded)
    # On a rule too coarse for an item or a group, the likelihood is jagged. Stop and ask for a finer one.
    halt = runaway.any() | jnp.any(problem.watched & jnp.append(steepness * spacing > 5, narrow))
    step = precondition(problem, x, covariance, gradient)
    return Point(
        x,
        value + prior,
        gradient,
        step,
        halt,
        Detail(value, covariance, moments, model.scale(x), expected, steepness, runaway),
    )


def _state_of_ability(model: Model, x: Array, spacing: Array | float) -> tuple[Array, Array | bool]:
    """Whether its distribution is running away, and whether it is too narrow for the grid."""
    at_boundary = jnp.any(jnp.abs(model.split(x)[1]) > _BOUNDARY)
    if not model.population or not (normals := model.normals(x)):
        return at_boundary, False
    at_boundary |= jnp.any(jnp.abs(model.population.split(model.rest(x), model.n_factors)[2]) > _BOUNDARY)
    return at_boundary | model.population.running_away(normals), normals.sds.min() < 0.6 * spacing


def _running_away(model: Model, steepness: Array, covariance: Array) -> Array:
    """Items that the data could not tell from a step function even if abilities were known."""
    sd = jnp.sqrt(jnp.diagonal(covariance, axis1=1, axis2=2)).reshape(model.free.shape)
    undetermined = (steepness > _STEEP) & (sd[..., :-1].max(axis=(1, 2)) > steepness / 4)
    separated = ~(sd.max(axis=(1, 2)) < 100)
    return undetermined | separated | (steepness > _STEP_FUNCTION[2 if model.bifactor else min(model.n_factors, 3)])
