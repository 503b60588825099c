"""Each full conditional against the joint density, which `joint` writes out on its own."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from joint import CASES
from numpy.testing import assert_allclose
from scipy import integrate, interpolate, stats
from scipy.special import expit

from jaxirt import LogNormal, PooledNormal
from jaxirt.core.priors import cut_normals
from jaxirt.numerics.random import fast_key
from jaxirt.samplers import albert, metropolis, population, rejection, uniform
from jaxirt.samplers.layouts import Pairs
from jaxirt.samplers.target import Position, log_posterior

pytestmark = pytest.mark.usefixtures("float64")
LINE = np.linspace(-7, 7, 561)
SLOPE, INTERCEPT = 3, 5  # the places in x of the second item's first slope, and of its intercept


class Point:
    """One draw from a case, and its joint density along any one coordinate."""

    def __init__(self, name):
        self.case = CASES[name]
        (self.x, self.other_x), abilities, (self.codes, _), _ = self.case.simulate(2)
        self.abilities, self.other_abilities = abilities.astype("float32")
        self.target = jax.tree.map(jnp.asarray, self.case.target(self.case.chosen(self.codes)))
        self.position = Position(jnp.asarray(self.x), jnp.asarray(self.abilities))
        self.prior = cut_normals(fast_key([0, 0]), self.case.priors, self.x[:9].reshape(3, 3), self.case.free[:, 0])

    def joint(self, x, abilities):
        return self.case.log_likelihood(x, abilities, self.codes) + self.case.log_population(x, abilities)

    def along_x(self, place, density):
        return lambda value: density(np.where(np.arange(len(self.x)) == place, value, self.x), self.abilities)

    def along_ability(self, density, person=4):
        mask = np.outer([True, False], np.arange(self.abilities.shape[1]) == person)
        return lambda value: density(self.x, np.where(mask, value, self.abilities))


def many(draw):
    return jax.device_get(jax.jit(jax.vmap(draw))(jax.random.split(fast_key([0, 1]), 20_000)))


def assert_follows(draws, log_density, line=LINE):
    heights = np.array([log_density(value) for value in line])
    cdf = integrate.cumulative_trapezoid(np.exp(heights - heights.max()), line, initial=0)
    assert stats.kstest(draws, lambda value: np.interp(value, line, cdf / cdf[-1])).pvalue > 1e-3


@pytest.mark.parametrize("name", ["lognormal", "ogive"])
def test_the_density_of_the_whitened_samplers(name):
    at = Point(name)
    here, there = (at.x, at.abilities), (at.other_x, at.other_abilities)
    density = jax.jit(log_posterior)
    assert density(at.target, *here) - density(at.target, *there) == pytest.approx(
        at.joint(*here) - at.joint(*there), abs=1e-4
    )


def test_metropolis_ratios():
    at = Point("lognormal")
    state = metropolis.State(at.position, None, metropolis._cells(at.target, at.position), None, None)
    persons = jax.jit(metropolis.person_gains)(at.target, state, at.other_abilities)[0]
    items = jax.jit(metropolis.item_gains)(at.target, at.case.priors, state, at.other_x[:9].reshape(3, 1, 3))[0]
    moved_persons = [at.joint(at.x, np.where(np.arange(6) == j, at.other_abilities, at.abilities)) for j in range(6)]
    moved_items = [at.joint(np.where(np.arange(10) // 3 == i, at.other_x, at.x), at.abilities) for i in range(3)]
    assert_allclose([*persons, *items], np.array(moved_persons + moved_items) - at.joint(at.x, at.abilities), atol=1e-4)


def test_rejection_draws():
    at = Point("half-normal")
    abilities = many(lambda key: rejection.draw_abilities(key, at.target, at.position, 0)[0])
    assert_follows(abilities[:, 4], at.along_ability(at.joint))
    slopes, intercepts = many(
        lambda key: jax.lax.map(
            lambda k: rejection.draw_coefficients(key, at.target, at.position, at.prior, k)[0], np.array([0, 2])
        )
    ).swapaxes(0, 1)
    assert_follows(slopes[:, 1], at.along_x(SLOPE, at.joint), LINE[LINE >= 0])
    assert_follows(intercepts[:, 1], at.along_x(INTERCEPT, at.joint))


def test_albert_draws():
    at = Point("ogive")
    latents = many(lambda key: albert.draw_latent(key, at.target, at.position))
    latent, items = latents[0], at.x[:9].reshape(3, 3)
    for item, person in np.argwhere(at.case.answered)[::3]:
        mean, side = items[item] @ [*at.abilities[:, person], 1], 2 * at.codes[item, person] - 1
        assert (
            stats.kstest(side * latents[:, item, person], stats.truncnorm(-side * mean, np.inf, side * mean).cdf).pvalue
            > 1e-3
        )

    def augmented(x, abilities):
        errors = latent - x[:9].reshape(3, 3) @ np.vstack([abilities, np.ones(6)])
        return at.case.log_population(x, abilities) - (at.case.answered * errors**2).sum() / 2

    def assert_pair_follows(draws, density, lines):
        """Two parameters that are drawn together: the first's margin, and the second's."""
        heights = np.exp([[density(first, second) for second in lines[1]] for first in lines[0]])
        for own, line, margin in zip(
            draws.T, lines, (integrate.simpson(heights, axis=1), integrate.simpson(heights, axis=0)), strict=True
        ):
            fine = np.linspace(line[0], line[-1], 400)
            assert_follows(own, interpolate.CubicSpline(line, np.log(margin)), fine)

    coarse, mine = np.linspace(-4, 4, 25), np.arange(6) == 4
    abilities = many(lambda key: albert.draw_abilities(key, at.target, at.x, latent))[:, :, 4]
    assert_pair_follows(
        abilities, lambda a, b: augmented(at.x, np.where(mine, [[a], [b]], at.abilities)), (coarse,) * 2
    )
    first_item = many(lambda key: albert.draw_items(key, at.target, at.position, latent, at.prior))[:, 0, ::2]
    lines = np.linspace(0, 4, 25), coarse
    assert_pair_follows(first_item, lambda a, d: augmented(np.r_[a, 0, d, at.x[3:]], at.abilities), lines)


def test_uniform_draws_and_their_intervals():
    at = Point("half-normal")
    margins = many(lambda key: uniform.draw_margins(key, at.target, at.position))

    def linear(x, abilities):
        return x[:9].reshape(3, 3) @ np.vstack([abilities, np.ones(6)])

    p, uniforms = expit(linear(at.x, at.abilities)), expit(linear(at.x, at.abilities) - margins)
    shares = np.where(at.codes == 1, uniforms / p, (uniforms - p) / (1 - p))
    assert stats.kstest(shares[:, at.case.answered].ravel(), "uniform").pvalue > 1e-3

    def agrees(x, abilities):
        return ((uniforms[0] < expit(linear(x, abilities))) == at.codes)[at.case.answered].all()

    slopes, own = at.x[:9:3], margins[0]
    for ends, allowed in [
        (np.array(uniform.by_item(slopes, np.tile(at.abilities[0], (3, 1)), own))[:, 1], at.along_x(SLOPE, agrees)),
        (np.array(uniform.by_item(at.x[2:9:3], np.ones((3, 1)), own))[:, 1], at.along_x(INTERCEPT, agrees)),
        (np.array(uniform.by_person(at.abilities[0], slopes, own))[:, 4], at.along_ability(agrees)),
    ]:
        inside = [allowed(value) for value in LINE]
        assert 0 < sum(inside) < len(LINE) and inside == list((ends[0] < LINE) & (ends[1] > LINE))
    mean, precision = population.ability_given_others(at.target, at.position.x, at.position.abilities, 0)
    prior = np.array([at.along_ability(at.case.log_population)(value) for value in (-1, 0, 2)])
    assert np.ptp(prior + precision * (np.array([-1, 0, 2]) - mean[4]) ** 2 / 2) < 1e-4


def test_a_pooled_variance():
    values, mask = np.array([0.3, -2, 1.1, 50]), np.array([True, True, True, False])

    def joint(sd):
        return stats.invgamma(3, scale=2).logpdf(sd**2) + np.log(sd) + stats.norm(0, sd).logpdf(values[mask]).sum()

    assert_follows(many(lambda key: PooledNormal(3, 2).given(key, values, mask).sd), joint, np.linspace(0.2, 6, 300))


def test_a_slice_of_a_lognormal():
    cut, density = (
        many(lambda key: LogNormal(0.2, 0.6).as_cut_normal(key, jnp.array(1.7), True)),
        stats.lognorm(0.6, scale=np.exp(0.2)).pdf,
    )
    assert_allclose(density(cut.lower), density(cut.upper))
    assert stats.kstest(density(cut.lower) / density(1.7), "uniform").pvalue > 1e-3


def test_a_list_sums_millions_of_answers_to_one_item_without_bias(float64):
    squares = np.random.default_rng(0).standard_normal((1, count := 2_000_000), np.float32) ** 2
    layout = Pairs(np.zeros(count, np.int32), np.arange(count, dtype=np.int32), np.array([count]), np.ones(count))
    assert_allclose(layout.item_sums(np.ones_like(squares), squares), squares.sum(dtype=float), rtol=1e-6)
