"""The fast routes against automatic differentiation of the plain formula."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from jaxirt.core.information import observed_information
from jaxirt.core.likelihood import by_item, conditional, expectation, expected_gradient
from jaxirt.core.model import Data
from jaxirt.families import FAMILIES
from jaxirt.numerics.quadrature import rules
from jaxirt.runtime import precise


def plain_conditional(family, items, nodes, codes):
    """(persons, nodes)."""
    linear = jnp.pad(items[..., :-1] @ nodes + items[..., -1:], ((0, 0), (1, 0), (0, 0)))
    curves = jax.nn.log_softmax(linear, axis=1)
    if family == FAMILIES["normal-ogive"]:
        curves = jax.scipy.special.log_ndtr(linear - linear[:, ::-1], series_order=8)
    return jnp.einsum("nic,icq->nq", jax.nn.one_hot(codes, linear.shape[1]), curves)


@jax.jit(static_argnums=0)
def both_routes(family, items, data, rule, codes, abilities):
    def marginal(items):
        return jax.nn.logsumexp(plain_conditional(family, items, rule.nodes, codes) + rule.log_weights, axis=1).sum()

    expected = expectation(family, items, data, rule)
    fast = (
        expected.log_likelihood,
        expected_gradient(family, items, rule.nodes, expected),
        observed_information(family, items, data, rule),
        jax.value_and_grad(conditional, (1, 2))(family, items, abilities, *by_item(data, items.shape)),
    )
    known = jax.value_and_grad(lambda *given: jnp.trace(plain_conditional(family, *given, codes)), (0, 1))
    hessian = jax.hessian(marginal)(items).reshape(items.size, -1)
    return fast, (*jax.value_and_grad(marginal)(items), -hessian, known(items, abilities))


@pytest.mark.parametrize("name", ["2pl", "normal-ogive", "nrm"])  # one for each route
@pytest.mark.parametrize(("n_factors", "complete"), [(1, True), (2, False)])
@settings(max_examples=5)
@given(seed=st.integers(0, 10**6))
def test_likelihoods_and_their_derivatives(name, n_factors, complete, seed):
    generator, n_logits = np.random.default_rng(seed), 1 if FAMILIES[name].binary else 2
    items = generator.normal(size=(4, n_logits, n_factors + 1))
    codes = generator.integers(0 if complete else -1, n_logits + 1, (256, 4))
    chosen = (codes[:, :, None] == 1 + np.arange(n_logits)).reshape(256, -1).astype(np.int8)
    data = Data(chosen, None if complete else (codes >= 0).astype(np.int8), np.ones(256))
    with precise():
        abilities = generator.normal(size=(n_factors, 256))
        routes = both_routes(FAMILIES[name], items, data, rules(n_factors, 1)[0], codes, abilities)
    for fast, plain in zip(*map(jax.tree.leaves, routes), strict=True):
        assert_allclose(fast, plain, atol=1e-3 if complete else 1e-7)  # complete data are interpolated
