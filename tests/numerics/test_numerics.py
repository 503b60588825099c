import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import stats

from jaxirt.numerics import correlation, linalg, normal
from jaxirt.numerics.blocks import padded_size
from jaxirt.numerics.envelope import draw_log_concave
from jaxirt.numerics.quadrature import rules
from jaxirt.numerics.random import fast_key, open_uniform
from jaxirt.numerics.truncated import positive_normal, truncated_normal
from jaxirt.runtime import precise


@pytest.mark.parametrize(
    ("lower", "upper", "dtype"),
    [(0, 1e-7, "float64"), (-np.inf, -40, "float64")]
    + [
        (*ends, dtype)
        for dtype in ("float32", "float64")
        for ends in [(-1, 2), (-np.inf, np.inf), (9.9, np.inf), (10.1, 19), (12, 12.01)]
    ],
)
def test_truncated_draws_follow_their_distribution(float64, lower, upper, dtype):
    bounds = (jnp.full(20_000, 3 + 2.0 * bound, dtype) for bound in (lower, upper))
    draws = jax.jit(truncated_normal)(jax.random.key(0), 3.0, 2.0, *bounds)
    assert draws.dtype == dtype
    assert stats.kstest(np.asarray(draws), stats.truncnorm(lower, upper, 3, 2).cdf).pvalue > 1e-3


@pytest.mark.parametrize("mean", [8, 0.5, -3, -9, -30])
def test_positive_draws_follow_their_distribution(float64, mean):
    draws = jax.jit(positive_normal)(fast_key([0, 0]), jnp.full(20_000, mean, "float32"))
    assert stats.kstest(np.asarray(draws), stats.truncnorm(-mean, np.inf, mean).cdf).pvalue > 1e-3


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 2e-5), ("float64", 1e-10)])
def test_the_normal_tail(float64, dtype, tolerance):
    z = np.r_[-1000, -60:8:0.25]
    assert_allclose(jax.jit(normal.log_cdf)(z.astype(dtype)), stats.norm.logcdf(z), tolerance, tolerance)
    expected = np.exp(stats.norm.logpdf(z) - stats.norm.logcdf(z))
    assert_allclose(jax.jit(normal.hazard)(z.astype(dtype)), expected, tolerance)


def test_the_fast_generator_is_splitmix64_and_its_streams_are_unrelated(float64):
    published = [6457827717110365317, 3203168211198807973, 9817491932198370423]  # for the seed 1234567
    assert jax.random.bits(fast_key([0, 1234567]), (3,), "uint64").tolist() == published
    keys = jax.vmap(lambda n: jax.random.split(jax.random.fold_in(fast_key([0, 0]), n), 4))(jnp.arange(8)).ravel()
    streams = np.asarray(jax.vmap(lambda key: open_uniform(key, (20_000,), "float32"))(keys))
    assert stats.kstest(streams.ravel(), "uniform").pvalue > 1e-3
    assert np.abs(np.corrcoef(streams[:, 1:], streams[:, :-1]) - np.eye(64)).max() < 5 / np.sqrt(20_000)


@pytest.mark.parametrize(("centre", "sd"), [(1, 1), (30, 0.01), (-5, 50)])
def test_rejection_is_exact_however_poor_the_guess(float64, centre, sd):
    def log_gamma(x):
        return 3 * x - jnp.exp(x), 3 - jnp.exp(x)

    guess = jnp.full(20_000, float(centre)), jnp.full(20_000, float(sd))
    draws, rounds = jax.jit(draw_log_concave, static_argnums=1)(fast_key([0, 0]), log_gamma, *guess, -np.inf, np.inf)
    assert stats.kstest(np.asarray(draws), stats.loggamma(3).cdf).pvalue > 1e-3 and rounds < 150


@given(arrays(float, 6, elements=st.floats(-2, 2)))
def test_free_form_of_correlations(free):
    def entries(free):
        root = correlation.to_root(free, 4)
        return (root @ root.T)[np.tril_indices(4, -1)]

    with precise():
        root = correlation.to_root(jnp.asarray(free), 4)
        assert_allclose(np.diag(root @ root.T), 1)
        assert_allclose(correlation.from_root(root), free, atol=1e-9)
        assert_allclose(correlation.log_determinant(free), np.linalg.slogdet(root @ root.T)[1], atol=1e-8)
        assert_allclose(correlation.log_jacobian(free, 4), np.linalg.slogdet(jax.jacfwd(entries)(free))[1], atol=1e-8)


@given(arrays(float, (3, 4), elements=st.floats(-3, 3)))
def test_small_linear_algebra_matches_lapack(entries):
    matrix, right = entries @ entries.T + np.eye(3), entries[:, 0]
    with precise():
        root = linalg.cholesky([list(row[: r + 1]) for r, row in enumerate(matrix)])
        solved = linalg.solve_upper(root, linalg.solve_lower(root, list(right)))
        assert_allclose(solved, np.linalg.solve(matrix, right), atol=1e-10)
        assert_allclose(jax.jit(linalg.inverse)(matrix), np.linalg.inv(matrix), atol=1e-10)


@pytest.mark.parametrize("dimensions", [1, 2, 3])
def test_rules_integrate_a_peak_of_their_width(dimensions):
    for rule in rules(dimensions, 0.3):
        integral = np.exp(rule.log_weights) @ stats.norm(0.5, 0.4).pdf(rule.nodes).prod(axis=0)
        assert integral == pytest.approx(stats.norm(0, np.hypot(1, 0.4)).pdf(0.5) ** dimensions, rel=1e-3)


@given(st.integers(1, 10**8))
def test_padding_is_small(n_rows):
    assert 0 <= padded_size(n_rows) - n_rows < max(64, n_rows / 16)
