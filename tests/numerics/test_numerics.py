import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose
from scipy import stats

from jaxirt.numerics import correlation, linalg
from jaxirt.numerics.blocks import padded_size
from jaxirt.numerics.quadrature import rules
from jaxirt.numerics.truncated import truncated_normal
from jaxirt.runtime import precise


@pytest.mark.parametrize(
    ("lower", "upper"), [(-1, 2), (-np.inf, np.inf), (4.9, np.inf), (5.1, 9), (-np.inf, -40), (12, 12.01), (0, 1e-7)]
)
def test_truncated_draws_follow_their_distribution(float64, lower, upper):
    bounds = (jnp.full(20_000, 3 + 2.0 * bound) for bound in (lower, upper))
    draws = jax.jit(truncated_normal)(jax.random.key(0), 3.0, 2.0, *bounds)
    assert stats.kstest(np.asarray(draws), stats.truncnorm(lower, upper, 3, 2).cdf).pvalue > 1e-3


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
