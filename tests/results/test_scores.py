import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import TWO_FACTORS, Brute, binary, nominal, two_factor, values
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit, softmax

import jaxirt
from jaxirt.core import integration
from jaxirt.results import scores

PATTERNS = jaxirt.read("lsat7").to_frame().drop_duplicates()


@pytest.mark.parametrize(
    ("responses", "arguments"),
    [
        (binary(200, 6, missing=0.3)[0], {}),
        (nominal(200, [2, 3, 4, 3], missing=0.1), {"model": "nrm"}),
        (two_factor(200, missing=0.1), {"factors": TWO_FACTORS}),
    ],
)
def test_eap_matches_brute_force_on_a_grid_and_by_importance_sampling(responses, arguments, monkeypatch):
    fit = jaxirt.fit(responses, se=False, **arguments)
    expected = np.stack(Brute(fit.parameters, responses, points=101).eap(), axis=2).reshape(200, -1)
    assert_allclose(fit.score(responses), expected, atol=1e-4)
    monkeypatch.setattr(integration, "MAX_DIMENSIONS", 0)
    assert_allclose(fit.score(responses), expected, atol=1e-2)


@pytest.mark.parametrize("method", ["map", "ml", "wle"])
def test_modes_solve_their_textbook_equations(lsat7, method):
    slope, intercept = values(lsat7, "slope"), values(lsat7, "intercept")

    def information(theta):
        p = expit(slope * theta + intercept)
        return slope**2 * p * (1 - p)

    def equation(theta, answers):
        p = expit(slope * theta + intercept)
        warm = information(theta) @ (slope * (1 - 2 * p)) / (2 * information(theta).sum())
        return slope @ (answers - p) + {"map": -theta, "ml": 0, "wle": warm}[method]

    patterns = PATTERNS.iloc[1:-1] if method == "ml" else PATTERNS
    roots = [brentq(equation, -15, 15, (answers,)) for answers in patterns.to_numpy()]
    scored = lsat7.score(patterns, method)
    assert_allclose(scored["theta"], roots, atol=1e-5)
    assert_allclose(scored["se"], [(information(root).sum() + (method == "map")) ** -0.5 for root in roots], atol=1e-5)


@pytest.mark.parametrize("method", ["map", "wle"])
def test_normal_ogive_modes_solve_their_textbook_equations(method):
    slope, intercept = np.array([0.6, 0.7, 1.0, 0.5, 0.4]), np.array([1.1, 0.5, 1.1, -0.3, 1.1])

    def equation(theta, answers):
        linear = slope * theta + intercept
        rate, variance = slope * stats.norm.pdf(linear), stats.norm.cdf(linear) * stats.norm.sf(linear)
        warm = (rate * -slope * linear * rate / variance).sum() / (2 * (rate**2 / variance).sum())
        return rate / variance @ (answers - stats.norm.cdf(linear)) + (warm if method == "wle" else -theta)

    bank = jaxirt.from_parameters({"slope": slope, "intercept": intercept}, "normal-ogive")
    roots = [brentq(equation, -7, 6, (answers,)) for answers in PATTERNS.to_numpy()]
    assert_allclose(bank.score(PATTERNS.to_numpy(), method)["theta"], roots, atol=1e-5)


def test_plausible_values_follow_each_posterior():
    table = {"slope": [3, 4, 3, 2, 4], "intercept": [2, 3, 1, 2, 4]}  # steep and easy, so the posteriors are skewed
    bank, patterns = jaxirt.from_parameters(table), np.array([[1] * 5, [1, 0, 0, 1, 1], [np.nan] * 5])
    drawn = bank.plausible_values(np.repeat(patterns, 2000, axis=0), n_values=3, seed=1)
    brute = Brute(bank.parameters, patterns, points=2001)
    cdfs = softmax(brute.joint(brute.estimate), axis=1).cumsum(axis=1)
    assert list(drawn.columns) == ["pv1", "pv2", "pv3"] and drawn.attrs["seed"] == 1
    for own, cdf in zip(drawn.to_numpy().reshape(3, -1), cdfs, strict=True):
        assert stats.kstest(np.interp(own, brute.nodes[:, 0], cdf), "uniform").pvalue > 1e-3


def test_wle_finds_the_highest_of_its_peaks():
    difficulty, answers, grid = np.array([-2, -1.5, 1, 3, 3.2]), np.array([0, 1, 0, 0, 1]), np.linspace(-5, 5, 10001)
    p = expit(2 * (grid[:, None] - difficulty))
    weighted = np.where(answers, p, 1 - p).prod(axis=1) * np.sqrt((p * (1 - p)).sum(axis=1))
    bank = jaxirt.from_parameters({"slope": 2, "difficulty": difficulty})
    assert bank.score([answers], "wle")["theta"][0] == pytest.approx(grid[weighted.argmax()], abs=1e-3)


def test_nominal_ml_is_the_peak_of_the_likelihood(bock):
    patterns = jaxirt.read("bock1997").to_frame().drop_duplicates().iloc[1:-1]
    brute = Brute(bock.parameters, patterns - 1, points=8001, reach=8)
    peaks = brute.nodes[brute.conditional(brute.estimate, brute.nodes).argmax(axis=1), 0]
    assert_allclose(bock.score(patterns, "ml")["theta"], peaks, atol=2e-3)


def test_extreme_patterns_are_infinite_only_by_ml(lsat7):
    extremes = PATTERNS.iloc[[0, -1]]
    with pytest.warns(jaxirt.Notice, match="infinite"):
        assert lsat7.score(extremes, "ml").to_numpy().tolist() == [[-np.inf, np.inf], [np.inf, np.inf]]
    for method in ("eap", "map", "wle"):
        assert np.isfinite(lsat7.score(extremes, method).to_numpy()).all()


@pytest.mark.parametrize("method", scores.METHODS)
def test_a_score_depends_on_neither_column_order_nor_the_batch(bock, method):
    data = jaxirt.read("bock1997").to_frame().drop_duplicates()
    everyone = bock.score(data, method)
    assert_allclose(bock.score(data[data.columns[::-1]], method), everyone, atol=1e-6)
    assert_allclose(bock.score(data.iloc[[27]], method), everyone.iloc[[27]], atol=1e-6)


def test_some_of_the_items_score_as_if_the_rest_were_missing(lsat7):
    blanked = PATTERNS.assign(**{"Item.1": np.nan, "Item.4": np.nan})
    assert_allclose(lsat7.score(PATTERNS[["Item.5", "Item.2", "Item.3"]]), lsat7.score(blanked), atol=1e-6)


def test_a_keyed_calibration_scores_raw_answers():
    raw = pd.DataFrame(np.array(list("ABC"))[nominal(200, [3] * 6).astype(int)])
    fit = jaxirt.fit(jaxirt.read(raw, key="C"), se=False)
    assert_allclose(fit.score(raw), jaxirt.fit(raw == "C", se=False).score(raw == "C"))
    assert_allclose(fit.score(raw.iloc[:1].map(str.lower)), fit.score(raw).iloc[:1])
    with pytest.raises(jaxirt.DataError, match="never saw the option"):
        fit.score(1 * (raw == "C"))


def test_what_the_calibration_never_saw_is_named(lsat7, bock):
    with pytest.raises(jaxirt.DataError, match="no item 'extra'"):
        lsat7.score(PATTERNS.assign(extra=1))
    with pytest.raises(jaxirt.DataError, match=r"column 'Item\.2': the calibration never saw the option '7'"):
        bock.score(pd.DataFrame({"Item.1": [1], "Item.2": [7]}))
    with pytest.raises(jaxirt.DataError, match="never saw the option '2'"):
        lsat7.score(PATTERNS + 1)
    with pytest.raises(jaxirt.DataError, match="items="):
        lsat7.score(PATTERNS.to_numpy())
