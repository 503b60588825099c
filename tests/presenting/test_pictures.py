import io
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.special import expit

import jaxirt
from jaxirt.presenting.view import View

SLOPES, INTERCEPTS = np.array([1, 1.5, 2, 0.8, 1.2]), np.array([1, 0, -1, 0.5, -0.5])
NAMES = ["$\\frac$", "_b", "<i>\x07", "漢字", "e"]


def bank(*scale_rows):
    rows = [
        {"parameter": kind, "item": name, "estimate": value}
        for name, *values in zip(NAMES, SLOPES, INTERCEPTS, strict=True)
        for kind, value in zip(("slope", "intercept"), values, strict=True)
    ]
    return jaxirt.from_parameters(pd.DataFrame([*rows, *scale_rows]))


def answers(theta, rng):
    right = rng.random((len(theta), 5)) < expit(np.outer(theta, SLOPES) + INTERCEPTS)
    return pd.DataFrame(np.where(rng.random(right.shape) < 0.2, np.nan, right), columns=NAMES)


@pytest.fixture(autouse=True)
def closed():
    yield
    pyplot.close("all")


def test_points_follow_the_true_curve_on_a_short_test_with_groups_covariates_and_gaps():
    rng = np.random.default_rng(1)
    group, year = rng.choice(["a", "b"], 40_000), rng.normal(2000, 1, 40_000)
    theta = 0.5 * (year - 2000) + np.where(group == "a", rng.normal(0, 1, 40_000), rng.normal(-1, 0.7, 40_000))
    moments = [("mean", "a", -1000), ("variance", "a", 1), ("mean", "b", -1001), ("variance", "b", 0.49)]
    truth = bank(
        *({"parameter": kind, "group": name, "estimate": value} for kind, name, value in moments),
        {"parameter": "coefficient", "category": "year", "estimate": 0.5},
    )
    data = jaxirt.read(answers(theta, rng), group=group, covariates={"year": year})
    for item, axes in enumerate(jaxirt.plot_items(truth, data).axes):
        for (at, share), tolerance in zip((line.get_data() for line in axes.lines), (1e-9, 0.02), strict=True):
            near = abs(at) < 2
            assert near.sum() > 4
            assert_allclose(share[near], expit(SLOPES[item] * at[near] + INTERCEPTS[item]), atol=tolerance)


def test_a_weight_counts_as_copies_of_the_person():
    rng = np.random.default_rng(2)
    frame, weights = answers(rng.normal(size=300), rng), rng.integers(0, 3, 300)
    shares = []
    for data in (
        jaxirt.read(frame, weights=weights),
        jaxirt.read(frame.iloc[np.repeat(range(300), weights)].to_numpy(), items=NAMES),
    ):
        seen = View(bank(), data).bands()
        at, share = seen.means(0, seen.chosen[:, [0]])
        shares.append(share[abs(at) < 1])
    assert_allclose(*shares)


def test_thresholds_are_the_difficulties_and_a_falling_item_has_none():
    assert_allclose(View(bank(), None).thresholds()[:, 0], -INTERCEPTS / SLOPES, atol=1e-3)
    table = {"item": list("aabb"), "category": [1, 2, 1, 2], "slope": [2, 2, -1, -1], "intercept": [1, -3, 1, 0]}
    assert_allclose(
        View(jaxirt.from_parameters(table, "grm"), None).thresholds(), [[-0.5, 1.5], [np.nan] * 2], atol=1e-3
    )


def test_information_is_the_closed_form_and_labels_stay_text():
    figure = jaxirt.plot_information(bank())
    theta, total = figure.axes[0].lines[0].get_data()
    p = expit(np.outer(theta, SLOPES) + INTERCEPTS)
    assert_allclose(total, p * (1 - p) @ SLOPES**2)
    assert [label.get_text() for label in figure.axes[1].get_legend().get_texts()][:2] == NAMES[:2]
    jaxirt.plot_items(bank(), items=NAMES[:3]).savefig(io.BytesIO(), format="svg")  # mathtext would raise


def test_options_have_a_curve_each(bock):
    axes = jaxirt.plot_items(bock).axes[0]
    for lines in (axes.lines[:4], axes.lines[4:]):
        assert_allclose(sum(line.get_ydata() for line in lines), 1)


def test_labels_say_which_key_the_line_and_the_points_follow(lsat7):
    def legend(calibration, data):
        return [label.get_text() for label in jaxirt.plot_items(calibration, data).axes[0].get_legend().get_texts()]

    assert legend(lsat7, jaxirt.read("lsat7", key="01111")) == ["1 (fitted key)", "0 (new key)"]
    raw = lsat7.responses.to_frame() * 3 + np.arange(1000)[:, None] % 2 * (lsat7.responses.codes == 0)
    assert legend(lsat7, jaxirt.read(raw, key=3)) == ["3 (key)", "0", "1"]


def test_refusals(lsat7):
    two = jaxirt.from_parameters({"slope_a": [1, 1], "slope_b": [0.5, 1], "intercept": [0, 0]})
    for call, message in [
        (lambda: jaxirt.plot_items(two), "one factor"),
        (lambda: jaxirt.plot_items(lsat7, items=["q9"]), "items= lists 'q9'"),
        (lambda: jaxirt.plot_items("lsat7"), "must be a fit"),
        (lambda: jaxirt.plot_groups(lsat7), "group="),
        (lambda: jaxirt.plot_wright_map(replace(lsat7, responses=None)), "data="),
    ]:
        with pytest.raises(jaxirt.DataError, match=message):
            call()
