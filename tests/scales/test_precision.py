"""Information, reliability and sum scores. R mirt's figures come from experiments/agreement_scales.py."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from banks import MIXED, bank
from numpy.testing import assert_allclose

import jaxirt
from jaxirt.scales.sum_scores import _raw_sums, lord_wingersky


def population(mean, variance, group=None):
    pairs = {"mean": mean, "variance": variance}.items()
    return [{"parameter": name, "estimate": value, "group": group} for name, value in pairs]


def test_the_recursion_matches_a_sum_over_all_patterns():
    chances = np.random.default_rng(0).dirichlet(np.ones(3), (4, 5)).swapaxes(1, 2)
    values, expected = np.array([[0, 1, 2], [0, 1, 0], [3, 0, 0], [0, 0, 0]]), np.zeros((7, 5))
    for pattern in product(range(3), repeat=4):
        expected[values[range(4), pattern].sum()] += chances[range(4), pattern].prod(axis=0)
    assert_allclose(lord_wingersky(chances, values), expected)


def test_a_mixed_test_matches_mirt():
    mixed, at_zero = bank(MIXED), [0.338405, 0.409681, 0.60529, 0.300388, 0.09634]
    assert_allclose(jaxirt.information(mixed).loc[0], at_zero, atol=1e-6)
    assert_allclose(jaxirt.test_information(mixed, 0), [[sum(at_zero), sum(at_zero) ** -0.5]], atol=3e-6)
    assert dict(jaxirt.reliability(mixed)) == pytest.approx({"marginal": 0.585538}, abs=1e-6)
    table, expected = jaxirt.sum_scores(mixed), [[-1.448844, 0.700188], [0.033549, 0.636782], [1.5676, 0.69889]]
    assert_allclose(table.loc[[0, 4, 8], ["theta", "se"]], expected, atol=1e-6)
    assert table["probability"].sum() == pytest.approx(1)


@pytest.mark.parametrize(
    ("labels", "raw"), [("123", [2, 3, 4, 5, 6]), ("321", [6, 5, 4, 3, 2]), ("012", []), ("124", [])]
)
def test_consecutive_labels_have_a_raw_sum(labels, raw):
    table = {"item": list("aabb"), "category": list(labels[1:]) * 2, "slope": 1, "intercept": [1, -1] * 2}
    design = jaxirt.from_parameters(table, "grm", order=list(labels)).design
    assert list(_raw_sums(design, np.ones(2, bool), np.arange(5)).get("raw_sum", [])) == raw


def test_a_group_on_a_reporting_scale():
    """Group y is the standard population, in other units and beside another reference."""
    plain = bank(MIXED)
    scaled = bank(MIXED, 0.01, -5, population(450, 80**2, "x") + population(500, 100**2, "y"))
    assert_allclose(jaxirt.information(scaled, [400, 650]), jaxirt.information(plain, [-1, 1.5]) / 100**2)
    assert_allclose(jaxirt.reliability(scaled, group="y"), jaxirt.reliability(plain))
    assert_allclose(jaxirt.sum_scores(scaled, group="y"), jaxirt.sum_scores(plain) * [100, 100, 1] + [500, 0, 0])


def test_empirical_reliability_uses_weights_and_skips_blank_rows(lsat7):
    data, scores = lsat7.responses, lsat7.score("lsat7")[::2]
    expected = scores["theta"].var() / (scores["theta"].var() + (scores["se"] ** 2).mean())
    blanked = data.to_frame().astype(float)
    blanked[1::2] = np.nan
    for half in (blanked, replace(data, weights=np.tile([2.0, 0.0], 500))):
        assert jaxirt.reliability(lsat7, half)["empirical"] == pytest.approx(expected)


def test_several_factors():
    table = {"item": list("abc"), "slope_x": [1, 0, 2], "slope_y": [0, 1, 2], "intercept": 0}
    both = jaxirt.from_parameters(table)
    assert_allclose(jaxirt.test_information(both, 0, factor="y"), [[1.25, (1.25 - 1 / 1.25) ** -0.5]])
    apart = jaxirt.from_parameters(table | {"slope_y": [0, 1, 0]})
    alone = jaxirt.from_parameters({"item": list("abc"), "slope": [1, 0, 2], "intercept": 0})
    assert jaxirt.reliability(apart)["marginal_x"] == pytest.approx(jaxirt.reliability(alone)["marginal"], abs=1e-3)
    for call, message in [(jaxirt.information, "factor="), (jaxirt.sum_scores, "one factor")]:
        with pytest.raises(jaxirt.DataError, match=message):
            call(both)


def test_refusals(lsat7, bock):
    for message, call in {
        "no key": lambda: jaxirt.sum_scores(bock),
        "no groups": lambda: jaxirt.reliability(lsat7, group="x"),
        "theta=": lambda: jaxirt.information(lsat7, [0, np.nan]),
        "calibration=": lambda: jaxirt.test_information("lsat7"),
    }.items():
        with pytest.raises(jaxirt.DataError, match=message):
            call()
