"""One contract over all the item families, alone and mixed."""

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import Brute, assert_maximum, of_models, values
from scipy import stats
from scipy.special import expit

import jaxirt
from jaxirt.design import design_for
from jaxirt.families import Family

EVERY = ["1pl", "2pl", "3pl", "grm", "gpcm", "nrm", "normal-ogive", "1pl"]
TESTS = {"mixed": EVERY, "logistic mix": ["1pl", "2pl", "nrm", "gpcm", "1pl"]} | {
    name: [name] * 5 for name in ("1pl", "3pl", "grm", "gpcm")
}


def made(name, n_persons=600):
    responses = of_models(n_persons, TESTS[name], missing=0.1 * (name != "gpcm"))
    return responses, dict(zip(responses, TESTS[name], strict=True))


@pytest.fixture(scope="module")
def mixed():
    responses, model = made("mixed")
    return responses, model, jaxirt.fit(responses, model)


def guessing_prior(brute):
    return lambda at: stats.beta(5, 17).logpdf(at[brute.rows["parameter"] == "guessing"]).sum()


@pytest.mark.parametrize("name", TESTS)
def test_each_family_has_the_brute_force_maximum_errors_and_scores(name):
    responses, model = made(name)
    fit = jaxirt.fit(responses, model)
    brute = Brute(fit.parameters, responses, model=model)
    assert_maximum(fit, brute, guessing_prior(brute))
    assert_allclose(fit.score(responses), np.hstack(brute.eap()), atol=1e-4)
    assert ("Beta(alpha=5.0, beta=17.0)" in str(fit)) == ("3pl" in TESTS[name])


@pytest.mark.parametrize("name", ["mixed", "3pl", "grm"])
def test_the_fast_routes_on_cells_match_the_general_ones(name, float64):
    responses, model = made(name, 40)
    design = design_for(data := jaxirt.read(responses), model, 1)
    start = design.layout.start(np.ones((len(model), design.options.shape[1] - 1, 2)), design.options / 5 + 1e-3)
    items = design.layout.coefficients(design.layout.reported(start))
    linear = items[..., :1] * np.linspace(-3, 3, 40) + items[..., 1:] + design.layout.preset[..., None]
    cells = 1.0 * (data.codes.T[:, None] == np.arange(1, design.options.shape[1])[:, None]), 1.0 * (data.codes.T >= 0)
    general = jax.jit(jax.value_and_grad(lambda at: Family.log_likelihood(design.family, at, *cells).sum()))(linear)
    assert np.isfinite(general[0])
    assert_allclose(jax.jit(design.family.total)(linear, *cells), general[0])
    assert_allclose(jax.jit(design.family.residuals)(linear, *cells), general[1], atol=1e-12)


@pytest.mark.parametrize("method", ["dlm", "em"])
def test_every_estimator_fits_a_mixed_test(mixed, method):
    responses, model, fit = mixed
    other = jaxirt.fit(responses, model, method=method, se=False)
    assert other.converged
    assert_allclose(other.parameters["estimate"], fit.parameters["estimate"], atol=2e-3)


@pytest.mark.parametrize("sampler", ["auto", "metropolis"])
def test_a_mixed_posterior_matches_importance_sampling(sampler):
    models = ["1pl", "3pl", "grm", "gpcm", "1pl"]
    model = dict(zip(responses := of_models(600, models, missing=0.1), models, strict=True))
    priors = jaxirt.Priors(jaxirt.Normal(1, 0.5), jaxirt.Normal(0, 2))
    posterior = jaxirt.sample(
        responses, model, sampler=sampler, priors=priors, thin=1 + 4 * (sampler != "auto"), seed=1
    )
    brute, rows = (
        Brute(posterior.parameters, responses, 31, 5, model),
        posterior.parameters["parameter"] != "difficulty",
    )
    basis, kinds = brute.directions(), brute.rows["parameter"]
    free = (posterior.draws[..., rows].reshape(4000, -1) - brute.estimate) @ np.linalg.pinv(basis).T
    proposal = stats.multivariate_t(shape=np.cov(free.T), df=30, seed=0)
    points = brute.estimate + (offsets := proposal.rvs(3000)) @ basis.T
    slopes = (kinds == "slope") & (brute.rows["item"] != "q5")  # the common slope counts once
    logs = stats.norm(1, 0.5).logpdf(points[:, slopes]).sum(axis=1) - proposal.logpdf(offsets)
    logs += stats.norm(0, 2).logpdf(points[:, kinds == "intercept"]).sum(axis=1) + list(
        map(guessing_prior(brute), points)
    )
    logs[np.isfinite(logs)] += list(map(brute.log_likelihood, points[np.isfinite(logs)]))
    weights = np.exp(logs - logs.max()) / np.exp(logs - logs.max()).sum()
    error = brute.rows["se"] * np.sqrt((weights**2).sum() + 1 / brute.rows["ess_bulk"])
    assert (weights**2).sum() < 1 / 200 and (np.abs(weights @ points - brute.estimate) < 4.5 * error).all()


def test_a_mixed_test_is_simulated_saved_and_imported(mixed, tmp_path):
    responses, model, fit = mixed
    drawn, brute = jaxirt.simulate(fit, 20_000, seed=1), Brute(fit.parameters, responses, model=model)
    for curves, (_, column) in zip(
        brute.log_curves(brute.estimate, drawn.abilities[:, None]), drawn.to_frame().items(), strict=True
    ):
        assert_allclose(np.bincount(column) / len(column), np.exp(curves).mean(axis=0), atol=4.5 * 0.5 / 20_000**0.5)
    fit.save(tmp_path / "fit.json")
    for again in (jaxirt.load(tmp_path / "fit.json"), jaxirt.from_parameters(fit.parameters, model)):
        assert_allclose(again.score(responses), fit.score(responses), atol=1e-9)
    some = responses[["q6", "q3", "q4"]]
    assert_allclose(
        fit.score(some), fit.score(responses.where(responses.columns.isin(some) & responses.notna())), atol=1e-6
    )


@pytest.mark.parametrize("name", ["mixed", "grm"])
def test_a_study_recovers_each_family(name):
    responses, model = made(name)
    study = jaxirt.replicate(jaxirt.fit(responses, model), 4000, 40, seed=1)
    summary = study.summary[study.summary["parameter"] != "difficulty"]
    assert study.fits["converged"].all() and summary["truth"].notna().all()
    assert summary["coverage"].mean() > 0.92 and summary["bias"].abs().max() < 0.15


def test_known_abilities_give_the_conditional_maximum(mixed):
    responses, model, fit = mixed
    abilities = fit.plausible_values(responses, 1, seed=1).to_numpy()
    known = jaxirt.fit(responses, model, abilities=abilities)
    brute = Brute(known.parameters, responses, model=model)
    gradient, hessian = brute.derivatives(
        lambda at: np.trace(brute.conditional(at, abilities)) + guessing_prior(brute)(at)
    )
    assert known.converged and gradient @ np.linalg.solve(-hessian, gradient) < 1e-4


def test_tied_slopes_on_two_correlated_factors():
    models, abilities = ["grm", "1pl", "grm", "1pl", "gpcm", "2pl"], np.random.default_rng(1).normal(size=(400, 2))
    responses = of_models(400, models, abilities=abilities @ [[1, 0.5], [0, 0.75**0.5]])
    model, factors = (
        dict(zip(responses, models, strict=True)),
        {"A": responses.columns[::2], "B": responses.columns[1::2]},
    )
    fit = jaxirt.fit(responses, model, factors=factors)
    assert_maximum(fit, Brute(fit.parameters, responses, 31, 6, model))


def test_the_common_slope_matches_the_published_rasch_fit():
    fit = jaxirt.fit("lsat6", "1pl")  # Bock and Aitkin (1981), as Rizopoulos (2006) prints it
    assert fit.n_parameters == 6 and fit.log_likelihood == pytest.approx(-2466.938, abs=1e-3)
    assert_allclose(values(fit, "slope"), 0.7551, atol=1e-4)
    assert_allclose(values(fit, "slope", "se"), 0.0694, atol=1e-4)


def test_a_reversed_item_is_named_although_its_slope_is_common():
    responses = made("1pl")[0]
    assert jaxirt.fit(responses.assign(q2=1 - responses["q2"]), "1pl").notices[-1].endswith("coding: 'q2'.")


def test_an_item_below_chance_is_held_under_a_slope_prior():
    responses = made("3pl")[0].assign(q5=1.0 * (np.random.default_rng(9).random(600) < 0.1))
    fit = jaxirt.fit(responses, "3pl", priors=jaxirt.Priors(slope=jaxirt.LogNormal(0, 0.5)))
    assert fit.converged and list(values(fit, "intercept", "status")) == ["ok"] * 4 + ["regularised"]
    with pytest.raises(jaxirt.DataError, match="Too few items"):
        jaxirt.fit(responses.iloc[:, :3], "3pl")


def test_weighted_likelihood_scores_with_guessing_solve_warms_equation():
    slopes, intercepts = 1.5 * np.array([1, 1.5, 2, 1.2, 1.8, 1.4]), 3 * np.array([0, 0.5, -0.5, 1, -1, 0])
    answers = np.arange(64)[:, None] >> np.arange(6) & 1
    bank = jaxirt.from_parameters({"slope": slopes, "intercept": intercepts, "guessing": 0.2}, "3pl")
    known = expit(bank.score(answers, "wle")[["theta"]].to_numpy() * slopes + intercepts)
    right, rate = 0.2 + 0.8 * known, 0.8 * slopes * known * (1 - known)
    weight = rate / right / (1 - right)
    correction = (weight * rate * slopes * (1 - 2 * known)).sum(axis=1) / (2 * (weight * rate).sum(axis=1))
    assert_allclose(((answers - right) * weight).sum(axis=1) + correction, 0, atol=1e-6)


@pytest.mark.parametrize(
    ("labels", "stray"),
    [
        *[([*range(11), 99], 99), ([1, 2, 3, 4, 5, 8, 9], 9), ([-2, -1, 1, 2, 3, 4, 5], -1), ([1, 2, 4, 5, 99], 99)],
        *[(range(11), None), ([-2, -1, 1, 2], None), ([-1, 0, 1], None), (range(-3, 4), None), ([0, 50, 99], None)],
    ],
)
def test_only_a_likely_missing_code_is_refused_among_ordered_options(labels, stray):
    data = jaxirt.read(np.tile(labels, (3, 9)).T)
    if stray is None:
        assert design_for(data, "grm", 1).labels[0] == tuple(map(str, labels))
    else:
        with pytest.raises(jaxirt.DataError, match=rf"missing=\['{stray}'\]"):
            design_for(data, "grm", 1)


def test_idle_ordered_items_and_skipped_options_are_named_and_imported():
    responses = made("gpcm")[0].replace({"q1": {1: 0}})
    fit = jaxirt.fit(responses, "gpcm")
    assert fit.notices == ("Nobody chose an inner option, so those above it score one less: 'q1'.",)
    table = {"parameter": ["slope", "intercept"] * 2, "item": list("aabb"), "category": [None, "1", None, None]}
    table |= {"estimate": [1, 0, np.nan, np.nan], "status": ["ok"] * 2 + ["not estimable"] * 2}
    assert list(jaxirt.from_parameters(table, "grm").arrays.active) == [True, False]


def test_ordered_labels_may_be_words_or_skip_values():
    responses = made("gpcm")[0]
    fit, words = jaxirt.fit(responses, "gpcm"), ["never", "seldom", "often", "always"]
    worded = responses.replace(dict(enumerate(words)))
    for same in (responses.replace({0: 1, 1: 3, 2: 5, 3: 9}), jaxirt.read(worded, order=words)):
        other = jaxirt.fit(same, "gpcm")
        assert_allclose(other.parameters["estimate"], fit.parameters["estimate"], atol=1e-9)
    assert jaxirt.fit(jaxirt.simulate(other, 600, seed=1), "gpcm").design.labels == other.design.labels
    imported = jaxirt.from_parameters(other.parameters, "gpcm", order=words)
    assert_allclose(imported.score(worded), fit.score(responses), atol=1e-9)
    with pytest.raises(jaxirt.DataError, match=r"'always'.*order="):
        jaxirt.fit(worded, "gpcm")
    for code in (9, 99, -1):
        with pytest.raises(jaxirt.DataError, match=rf"row '2', column 'q2'.*missing=\['{code}'\]"):
            jaxirt.fit(responses.mask(np.outer(responses.index == 2, responses.columns == "q2"), code), "grm")


@pytest.mark.parametrize(
    ("model", "table", "message"),
    [
        ("1pl", {"slope": [1, 2], "intercept": 0}, "must be equal"),
        ("3pl", {"slope": [1, 2], "intercept": 0, "guessing": [0, 1]}, "guessing must be.*'1'"),
        ("3pl", {"slope": [1, 2], "intercept": 0}, r"no guessing\[0\]"),
        ("grm", {"item": "a", "category": [1, 2], "slope": 1, "intercept": [-1, 1]}, "'a' must fall"),
        ("grm", {"item": "a", "category": [1, 2], "slope": [1, 2], "intercept": [1, -1]}, "twice"),
        ({"0": "2pl"}, {"slope": [1, 2], "intercept": 0}, "no model for '1'"),
    ],
)
def test_impossible_tables_are_refused(model, table, message):
    with pytest.raises(jaxirt.DataError, match=message):
        jaxirt.from_parameters(pd.DataFrame(table), model)


def test_a_rasch_table_and_no_guessing_are_the_2pl():
    table, z = {"difficulty": [-1.0, 0.5]}, np.linspace(-3, 3, 5)[None]
    expected = jaxirt.from_parameters(table | {"slope": 1}).curves(z)
    assert_allclose(jaxirt.from_parameters(table, "1pl").curves(z), expected)
    assert_allclose(jaxirt.from_parameters(table | {"slope": 1, "guessing": 0}, "3pl").curves(z), expected)


def test_two_items_identify_a_common_slope():
    counts = np.array([150, 90, 110, 250])
    responses = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], counts, axis=0)
    fit = jaxirt.fit(responses, "1pl")  # three parameters for three free shares, so the fit is exact
    assert fit.converged and fit.log_likelihood == pytest.approx(counts @ np.log(counts / 600), abs=1e-4)
    for data, model, needed in [(responses[:, :1], "1pl", 2), (responses, {0: "1pl", 1: "2pl"}, 3)]:
        with pytest.raises(jaxirt.DataError, match=f"Too few items.*needs {needed}"):
            jaxirt.fit(data, model)
