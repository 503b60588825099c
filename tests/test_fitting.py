"""Every estimator against published numbers and brute force."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import TWO_FACTORS, Brute, binary, nominal, two_factor, values
from scipy import stats
from scipy.special import expit

import jaxirt
from jaxirt.estimators import ESTIMATORS

CASES = {
    "2pl": (binary(1000, 5)[0], {}),
    "2pl with missing cells": (binary(400, 6, missing=0.3)[0], {}),
    "normal-ogive": (binary(400, 6, missing=0.3)[0], {"model": "normal-ogive"}),
    "two normal-ogive factors": (two_factor(300), {"model": "normal-ogive", "factors": TWO_FACTORS}),
    "nrm with uneven options": (nominal(400, [2, 3, 4, 3], missing=0.1), {"model": "nrm"}),
    "confirmatory": (two_factor(300, missing=0.1), {"factors": TWO_FACTORS}),
    "exploratory": (binary(400, 8, slope=1.5, loads=np.repeat(np.eye(2), 4, axis=0))[0], {"factors": 2}),
}


@pytest.mark.parametrize("method", ESTIMATORS)
@pytest.mark.parametrize(
    ("name", "model", "maximum", "n_parameters"),
    [("lsat6", "2pl", -2466.6534, 10), ("lsat7", "2pl", -2658.8051, 10), ("bock1997", "nrm", -7786.9711, 18)],
)
def test_reaches_the_published_maximum_and_never_falls(method, name, model, maximum, n_parameters):
    fit = jaxirt.fit(name, model, method=method, se=False)
    assert fit.converged
    assert fit.log_likelihood == pytest.approx(maximum, abs=1e-4)
    assert fit.aic == pytest.approx(2 * n_parameters - 2 * maximum, abs=1e-3)
    assert fit.bic == pytest.approx(np.log(len(jaxirt.read(name))) * n_parameters - 2 * maximum, abs=1e-3)
    assert len(fit.history) > 2 and np.diff(fit.history).min() > -1e-8


def test_exploratory_nominal_factors_fix_only_their_rotation():
    responses = np.hstack([nominal(400, [3] * 4, seed) for seed in (1, 2)])
    fit, relabelled = (jaxirt.fit(each, "nrm", factors=2, se=False) for each in (responses, (responses + 1) % 3))
    assert fit.n_parameters == 8 * 2 * 3 - 1
    assert fit.log_likelihood == pytest.approx(relabelled.log_likelihood, abs=1e-3)


def test_reaches_the_published_two_factor_maximum():
    fit = jaxirt.fit("lsat7", factors=2, se=False)
    assert (fit.log_likelihood, fit.n_parameters) == (pytest.approx(-2653.5180, abs=1e-3), 14)


@pytest.mark.parametrize("case", CASES)
def test_maximum_and_standard_errors_match_brute_force(case):
    responses, arguments = CASES[case]
    fit = jaxirt.fit(responses, **arguments)
    brute = Brute(fit.parameters, responses, *((49, 6) if "factors" in arguments else (81, 8)), arguments.get("model"))
    gradient, hessian = brute.derivatives(brute.log_likelihood)
    covariance = np.linalg.inv(-hessian)
    assert fit.converged and fit.n_parameters == len(gradient)
    assert fit.log_likelihood == pytest.approx(brute.log_likelihood(brute.estimate), abs=1e-3)
    assert gradient @ covariance @ gradient < 1e-4
    expected = np.sqrt(np.diag(brute.directions() @ covariance @ brute.directions().T))
    assert_allclose(brute.rows["se"].fillna(0), expected, rtol=5e-3)
    if "factors" not in arguments and "model" not in arguments:
        slope, intercept = values(fit, "slope"), values(fit, "intercept")
        by_slope, by_intercept = (
            brute.directions()[brute.rows["parameter"] == name] for name in ("slope", "intercept")
        )
        jacobian = (intercept / slope**2)[:, None] * by_slope - by_intercept / slope[:, None]
        assert_allclose(values(fit, "difficulty"), -intercept / slope)
        assert_allclose(values(fit, "difficulty", "se"), np.sqrt(np.diag(jacobian @ covariance @ jacobian.T)), 5e-3)


@pytest.mark.parametrize("method", ["em", "dlm"])
@pytest.mark.parametrize("case", ["nrm with uneven options", "confirmatory", "normal-ogive"])
def test_methods_agree(method, case):
    responses, arguments = CASES[case]
    default, other = (jaxirt.fit(responses, method=each, se=False, **arguments) for each in ("auto", method))
    assert_allclose(other.parameters["estimate"], default.parameters["estimate"], atol=2e-3)


@pytest.mark.parametrize("method", ESTIMATORS)
def test_known_abilities_give_logistic_regression(method):
    responses, _, _, abilities = binary(400, 6, missing=0.3)
    scaled = 500 + 100 * abilities[:, 0]
    fit = jaxirt.fit(responses, abilities=scaled, method=method)
    for item, answers in enumerate(responses.T):
        seen = ~np.isnan(answers)
        design, coefficients = np.column_stack([scaled, np.ones(400)])[seen], np.zeros(2)
        for _ in range(20):
            p = expit(design @ coefficients)
            covariance = np.linalg.inv(design.T * (p * (1 - p)) @ design)
            coefficients += covariance @ design.T @ (answers[seen] - p)
        rows = fit.parameters.iloc[3 * item : 3 * item + 2]
        assert_allclose(rows["estimate"], coefficients, rtol=1e-4)
        assert_allclose(rows["se"], np.sqrt(np.diag(covariance)), rtol=1e-4)
    assert fit.score(responses)["theta"].mean() == pytest.approx(scaled.mean(), abs=3)


def test_known_abilities_with_the_nominal_model():
    responses, abilities = nominal(400, [2, 3, 4, 3], missing=0.1), np.random.default_rng(0).normal(size=(400, 1))
    fit = jaxirt.fit(responses, "nrm", abilities=abilities, method="dlm")
    brute = Brute(fit.parameters.dropna(subset="item"), responses)
    gradient, _ = brute.derivatives(lambda estimate: np.trace(brute.conditional(estimate, abilities)))
    assert fit.log_likelihood == pytest.approx(np.trace(brute.conditional(brute.estimate, abilities)))
    assert np.abs(gradient).max() < 1e-3


def test_known_abilities_are_matched_by_person():
    responses, _, _, abilities = binary(400, 6, missing=0.3)
    data = pd.DataFrame(responses, index=[f"p{n}" for n in range(400)])
    shuffled = pd.Series(abilities[:, 0], data.index).sample(frac=1, random_state=0)
    assert jaxirt.fit(data, abilities=shuffled).log_likelihood == jaxirt.fit(data, abilities=abilities).log_likelihood


def test_known_abilities_are_matched_by_row_number_and_factor():
    responses, _, _, abilities = binary(400, 6, missing=0.3)
    shuffled = pd.Series(abilities[:, 0]).sample(frac=1, random_state=0)
    assert jaxirt.fit(responses, abilities=shuffled).aic == jaxirt.fit(responses, abilities=abilities).aic
    with pytest.raises(jaxirt.DataError, match="a column for each of 'A', 'B'"):
        jaxirt.fit(two_factor(400), factors=TWO_FACTORS, abilities=pd.DataFrame({"B": shuffled, "a": shuffled**2}))


def test_priors_give_the_posterior_mode():
    responses = CASES["2pl"][0]
    fit = jaxirt.fit(responses, priors=jaxirt.Priors(slope=jaxirt.LogNormal(0, 0.2), intercept=jaxirt.Normal(1, 0.5)))
    brute = Brute(fit.parameters, responses)

    def log_posterior(estimate):
        prior = stats.lognorm(0.2).logpdf(estimate[::2]) + stats.norm(1, 0.5).logpdf(estimate[1::2])
        return brute.log_likelihood(estimate) + prior.sum()

    assert np.abs(brute.derivatives(log_posterior)[0]).max() < 5e-3
    assert fit.log_likelihood == pytest.approx(brute.log_likelihood(brute.estimate), abs=1e-3)


def test_bfgs_standard_errors_ignore_the_other_items(lsat7):
    ratio = values(jaxirt.fit("lsat7", se="bfgs"), "slope", "se") / values(lsat7, "slope", "se")
    assert ratio.min() > 0.5 and ratio.mean() < 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"model": "4pl"}, "model='4pl'"),
        ({"method": "newton"}, "method='newton'"),
        ({"factors": 0}, "factors=0"),
        ({"factors": {"A": ["Item.1", "x"]}}, "'x'"),
        ({"factors": {"A": ["Item.1", "Item.2", "Item.3"]}}, "'Item.4', 'Item.5' on no factor"),
        ({"priors": "flat"}, "priors='flat'"),
        ({"priors": jaxirt.Priors.fu_li()}, "no mode"),
        ({"se": "yes"}, "se='yes'"),
        ({"abilities": np.zeros(3)}, "1,000 persons"),
        ({"abilities": np.zeros(1000)}, "must vary"),
        ({"abilities": np.append(np.arange(999), np.nan)}, "row 999"),
        ({"model": "nrm", "priors": jaxirt.Priors(slope=jaxirt.LogNormal())}, "sum to zero"),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(jaxirt.DataError, match=message):
        jaxirt.fit("lsat7", **arguments)
