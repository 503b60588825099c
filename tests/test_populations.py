"""Groups, covariates, sampling weights and anchors, against brute force."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import Brute, assert_maximum, of_models, values

import jaxirt
from jaxirt import encoding
from jaxirt.core import tiling

N = 600
GROUPS = np.array(["a", "b", "c"])[np.arange(N) % 3]


def survey(models, missing=0.1, m=1):
    generator = np.random.default_rng(1)
    age, weights = generator.normal(15, 0.5, N), generator.lognormal(0, 0.5, N)
    mean, sd = np.array([[0, 1, -0.5], [1, 1.4, 0.8]])[:, np.arange(N) % 3, None]
    noise = generator.normal(size=(N, m)) @ np.linalg.cholesky(0.4 + 0.6 * np.eye(m)).T
    return of_models(N, models, missing=missing, abilities=mean + sd * noise + 0.8 * (age[:, None] - 15)), age, weights


@pytest.fixture(scope="module")
def grouped():
    responses = survey(["2pl"] * 6)[0]
    return responses, jaxirt.fit(jaxirt.read(responses, group=GROUPS))


def test_groups_match_brute_force(grouped):
    responses, fit = grouped
    brute = Brute(fit.parameters, responses, 121, 14, groups=GROUPS)
    assert_maximum(fit, brute)
    assert list(values(fit, "mean", "group")) == ["a", "b", "c"] and values(fit, "variance", "status")[0] == "fixed"
    assert_allclose(fit.score(jaxirt.read(responses, group=GROUPS)), np.hstack(brute.eap()), atol=1e-4)
    other = jaxirt.fit(jaxirt.read(responses, group=GROUPS, reference="b"))
    assert other.log_likelihood == pytest.approx(fit.log_likelihood, abs=1e-3)
    assert values(other, "mean")[1] == pytest.approx(
        -values(fit, "mean")[1] / values(fit, "variance")[1] ** 0.5, abs=1e-3
    )


@pytest.mark.parametrize(("model", "method"), [("2pl", "auto"), ("grm", "auto"), ("2pl", "dlm"), ("2pl", "em")])
def test_groups_covariates_and_weights_together_match_brute_force(model, method):
    responses, age, weights = survey([model] * 5)
    data = jaxirt.read(responses, group=GROUPS, covariates={"age": age}, weights=weights)
    fit = jaxirt.fit(data, model, method=method)
    brute = Brute(fit.parameters, responses, 81, 12, model, GROUPS, {"age": age})
    assert_maximum(fit, brute, weights=weights)
    assert values(fit, "centre") == pytest.approx(np.average(age, weights=weights * (GROUPS == "a")))
    assert_allclose(fit.score(data), np.hstack(brute.eap()), atol=1e-4)
    assert_allclose(jaxirt.from_parameters(fit.parameters, model).score(data), fit.score(data), atol=1e-5)


def test_whole_weights_are_repeated_rows_with_sandwich_errors():
    responses, counts = survey(["2pl"] * 6, missing=0)[0], np.arange(N) % 4
    fit = jaxirt.fit(jaxirt.read(responses, weights=100 * counts))
    repeated = jaxirt.fit(responses.loc[responses.index.repeat(counts)].to_numpy(), se=False)
    assert_allclose(fit.parameters["estimate"], repeated.parameters["estimate"], atol=1e-4)
    assert_maximum(fit, Brute(fit.parameters, responses[counts > 0]), weights=counts[counts > 0])


def test_two_factors_in_groups_match_brute_force():
    responses, groups = survey(["2pl"] * 8, m=2)[0], np.where(GROUPS == "b", "b", "a")
    factors = {"A": responses.columns[::2], "B": responses.columns[1::2]}
    fit = jaxirt.fit(jaxirt.read(responses, group=groups), factors=factors)
    assert_maximum(fit, Brute(fit.parameters, responses, 41, 9, groups=groups))


def test_anchors_put_a_new_form_on_the_old_scale(grouped):
    responses, old = grouped
    bank = old.parameters.query("item in ['q1', 'q2', 'q3']")
    fit = jaxirt.fit(responses, anchors=bank)
    assert_maximum(fit, Brute(fit.parameters, responses, 121, 14))
    assert_allclose(fit.parameters["estimate"][:9], bank["estimate"])
    assert list(fit.parameters["status"]) == ["fixed"] * 9 + ["ok"] * 11
    reversed_bank = bank.assign(estimate=np.where(bank["parameter"] == "slope", -0.1, 1) * bank["estimate"])
    turned = jaxirt.fit(responses, anchors=reversed_bank)
    assert values(turned, "mean") == pytest.approx(-10 * values(fit, "mean"), abs=1e-3)
    with pytest.raises(jaxirt.DataError, match="'q1' was calibrated with '2pl'"):
        jaxirt.fit(responses, "1pl", anchors=old)
    with pytest.raises(jaxirt.DataError, match="anchors= has none of the items"):
        jaxirt.fit(responses.add_prefix("new"), anchors=old)


def test_an_anchor_keeps_an_option_that_nobody_chose():
    responses = of_models(N, ["grm"] * 5)
    old = jaxirt.fit(responses, "grm", se=False)
    responses["q4"] = responses["q4"].clip(upper=2)
    fit = jaxirt.fit(responses, "grm", anchors=old.parameters.query("item in ['q1', 'q4']"))
    assert_maximum(fit, Brute(fit.parameters, responses, 81, 9, "grm"))


def test_far_groups_are_found_and_one_with_no_finite_maximum_is_held(grouped):
    abilities = np.random.default_rng(2).normal(size=N) * np.tile([1, 0.5, 2], N // 3) + np.tile([0, 2, -4], N // 3)
    responses = of_models(N, ["2pl"] * 6, missing=0.1, abilities=abilities)
    fit = jaxirt.fit(jaxirt.read(responses, group=GROUPS))
    brute = Brute(fit.parameters, responses, 801, 40, groups=GROUPS)
    assert fit.converged and fit.log_likelihood == pytest.approx(brute.log_likelihood(brute.estimate), abs=5e-3)
    perfect = jaxirt.fit(jaxirt.read(grouped[0].mask(np.outer(GROUPS == "c", [True] * 6), 1), group=GROUPS))
    assert perfect.converged and values(perfect, "mean", "status")[2] == "regularised"
    assert np.isfinite(values(perfect, "mean", "se")[1:]).all() and "the distribution of ability" in str(perfect)


def test_a_level_of_a_covariate_with_no_finite_maximum_is_held():
    responses, _, weights = survey(["2pl"] * 5)
    responses.iloc[:30], school = 1, np.where(np.arange(N) < 30, "z", "a")
    fit = jaxirt.fit(jaxirt.read(responses, group=GROUPS, covariates={"school": school}, weights=weights))
    assert fit.converged and values(fit, "coefficient", "status") == "regularised" and values(fit, "coefficient") < 8


def test_plausible_values_and_simulation_follow_each_group(grouped):
    responses, fit = grouped
    data = jaxirt.read(responses.mask(np.outer(np.arange(N) < 3, [True] * 6)), group=GROUPS)
    scores, drawn = fit.score(data), fit.plausible_values(data, 60, seed=1)
    assert_allclose(scores[:3], np.column_stack([values(fit, "mean"), values(fit, "variance") ** 0.5]))
    standard = drawn.sub(scores["theta"], axis=0).div(scores["se"], axis=0).to_numpy().reshape(-1, 3, 60)
    assert_allclose([standard.mean(axis=(0, 2)), standard.std(axis=(0, 2)) - 1], 0, atol=4.5 / (N * 20) ** 0.5)
    simulated = jaxirt.simulate(fit, 30_000, seed=1)
    by_group = pd.Series(simulated.abilities).groupby(simulated.groups.codes)
    assert_allclose([by_group.mean(), by_group.std()], scores[:3].T, atol=0.07)
    with pytest.raises(jaxirt.DataError, match="no group 'z'"):
        fit.score(jaxirt.read(responses, group=np.where(GROUPS == "a", "z", GROUPS)))


def test_a_study_recovers_group_differences(grouped):
    summary = jaxirt.replicate(grouped[1], 3000, 60, seed=1).summary.query("group in ['b', 'c']")
    assert_allclose(summary["truth"], grouped[1].parameters["estimate"][-4:])
    assert (summary["bias"].abs() < 4.5 * summary["bias_mcse"]).all() and summary["coverage"].mean() > 0.9


def test_sparse_tiles_give_the_dense_population(monkeypatch):
    responses, age, weights = survey(["2pl"] * 60, missing=0)
    responses = responses.where((np.arange(60) - np.arange(N)[:, None] // 100 * 10) % 60 < 12)
    data = jaxirt.read(responses, group=GROUPS, covariates={"age": age}, weights=weights)
    dense = jaxirt.fit(data)
    monkeypatch.setattr(encoding, "LARGE", 1)
    monkeypatch.setattr(tiling, "_CURVES", 0)
    assert hasattr(encoding.matched(dense.design, data, dense.arrays.active, tile=True)[1], "parts")
    tiled = jaxirt.fit(data)
    assert_allclose(tiled.parameters[["estimate", "se"]], dense.parameters[["estimate", "se"]], atol=2e-3, rtol=2e-3)


def test_what_cannot_be_estimated_is_refused(grouped):
    responses, age = grouped[0], survey(["2pl"] * 6)[1]
    apart = responses.where(np.equal.outer(GROUPS == "c", np.arange(6) < 3))
    for arguments, message in [
        ({"source": apart, "group": GROUPS}, "no common item links 'c'"),
        ({"source": responses.mask(np.outer(GROUPS == "b", [True] * 6)), "group": GROUPS}, "nobody in 'b'"),
        ({"source": responses, "covariates": {"x": 0 * age}}, "'x' never varies"),
        ({"source": responses, "covariates": {"x": age, "y": age**2, "z": 2 * age}}, "'x', 'z' follow"),
        (
            {"source": responses, "covariates": {"x": GROUPS}, "group": GROUPS},
            "follow from each other or from the groups",
        ),
    ]:
        with pytest.raises(jaxirt.DataError, match=message):
            jaxirt.fit(jaxirt.read(**arguments))
    with pytest.raises(jaxirt.DataError, match="sample takes one population"):
        jaxirt.sample(jaxirt.read(responses, group=GROUPS))


def test_a_version_4_file_opens_whole():
    fit = jaxirt.load(Path(__file__).parent / "results/saved/v4-population-fit.json")
    responses, age, _ = survey(["grm", "3pl", "1pl", "nrm", "1pl"])
    brute = Brute(fit.parameters, responses, 81, 12, fit.design.model_argument, GROUPS, {"age": age})
    assert fit.log_likelihood == pytest.approx(brute.log_likelihood(brute.estimate), abs=2e-3)
    data = jaxirt.read(responses, group=GROUPS, covariates={"age": age})
    assert fit.fingerprint == encoding.unordered_fingerprint(fit.design, data.take(np.arange(N)[::-1]))
    assert fit.design.groups == ("a", "b", "c") and "Beta" in fit.priors and not fit.weighted
