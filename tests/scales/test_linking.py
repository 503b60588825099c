"""`link`. The figures from R minimise each criterion on mirt's curves, in experiments/agreement_scales.py."""

import numpy as np
import pytest
from banks import DRIFTED, MIXED, bank
from numpy.testing import assert_allclose

import jaxirt

IN_R = {"stocking-lord": [1.229318, 0.555138], "haebara": [1.224254, 0.552174]}


def rescaled(fit, slope, intercept, model="2pl"):
    """On the scale slope * theta + intercept."""
    rows = fit.parameters.query("parameter != 'difficulty'").copy()
    slopes, values = (rows["parameter"] == "slope").to_numpy(), rows["estimate"].to_numpy(copy=True)
    values[slopes] /= slope
    values[~slopes] -= values[slopes] * intercept
    return jaxirt.from_parameters(rows.assign(estimate=values), model)


@pytest.mark.parametrize("method", IN_R)
def test_constants(method):
    linked = jaxirt.link(bank(DRIFTED), bank(MIXED), method)
    assert_allclose([linked.slope, linked.intercept], IN_R[method], atol=1e-6)
    there, back = (
        jaxirt.link(*map(bank, pair), method, symmetric=True) for pair in [(DRIFTED, MIXED), (MIXED, DRIFTED)]
    )
    assert_allclose([there.slope * back.slope, there.slope * back.intercept + there.intercept], [1, 0], atol=1e-6)


@pytest.mark.parametrize("method", IN_R)
def test_an_exact_line_is_undone_in_every_family(method):
    base = bank(MIXED)
    linked = jaxirt.link(bank(dict(reversed(MIXED.items())), 1.3, -0.8), base, method)
    moved = linked.parameters.merge(base.parameters, "left", ["parameter", "item", "category"])
    assert_allclose(moved["estimate_x"], [*moved["estimate_y"][:-2], -0.8, 1.3**2], atol=1e-7)
    assert_allclose(linked.drift, 0, atol=1e-7)


def test_drift_finds_the_item_that_changed():
    new = bank(MIXED | {"e": ("2pl", 0.7, [0.0], None)}, 0.9, 0.4)
    drift = jaxirt.link(new, bank(MIXED), "haebara").drift
    assert drift["rmsd"].idxmax() == "e" and drift.loc["e", "signed"] > 0.15
    linked = jaxirt.link(new, bank(MIXED), items=list("abcd"))
    assert_allclose([linked.slope, linked.intercept], [0.9, 0.4])


def test_a_nominal_scale_may_be_reversed(bock):
    with pytest.warns(jaxirt.Notice, match="opposite"):
        linked = jaxirt.link(bock, rescaled(bock, -0.7, 0.3, "nrm"), "haebara")
    assert_allclose([linked.slope, linked.intercept], [-0.7, 0.3])
    assert linked.parameters.query("parameter == 'intercept'")["se"].isna().all()


def test_scores_and_standard_errors_move_with_the_scale(lsat7, tmp_path):
    linked = jaxirt.link(lsat7, rescaled(lsat7, 2, 1))
    linked.save(tmp_path / "linked.json")
    assert_allclose(jaxirt.load(tmp_path / "linked.json").score("lsat7"), lsat7.score("lsat7") * 2 + [1, 0], atol=1e-7)
    assert "2.0000 * new ability + 1.0000" in str(linked)

    # The observed information on the new scale, by differences of a likelihood written out here.
    rows = linked.parameters.query("parameter in ('slope', 'intercept')")
    nodes, weights = np.polynomial.hermite_e.hermegauss(41)
    patterns, counts = np.unique(lsat7.responses.codes, axis=0, return_counts=True)

    def value(x):
        logits = x[::2, None] * (2 * nodes + 1) + x[1::2, None]
        return counts @ np.log(np.exp(patterns @ logits - np.logaddexp(0, logits).sum(axis=0)) @ weights)

    x, steps = rows["estimate"].to_numpy(), np.eye(10) * 3e-4
    bend = [[value(x + a - b) + value(x - a + b) - value(x + a + b) - value(x - a - b) for a in steps] for b in steps]
    assert_allclose(rows["se"], np.diag(np.linalg.inv(bend)) ** 0.5 * 6e-4, rtol=1e-3)


def test_refusals(lsat7, bock):
    flat = bank({item: ("2pl", 0.0, [0.0], None) for item in "ae"})
    for message, call in {
        "at least 2": lambda: jaxirt.link(lsat7, bank(MIXED)),
        "items=: 'z'": lambda: jaxirt.link(bank(MIXED), bank(MIXED), items=["a", "z"]),
        "options or the key": lambda: jaxirt.link(lsat7, bock),
        "haebara": lambda: jaxirt.link(bock, bock),
        "No line.*'mean' and 'variance' rows": lambda: jaxirt.link(flat, flat),
        "base=": lambda: jaxirt.link(lsat7, lsat7.parameters),
    }.items():
        with pytest.raises(jaxirt.DataError, match=message):
            call()
