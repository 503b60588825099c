"""Data on which an estimator can go wrong without a word."""

import numpy as np
import pytest
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from reference import TWO_FACTORS, Brute, binary, frame, nominal, two_factor, values
from scipy.special import expit

import jaxirt
from jaxirt.cli import main


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_nominal_maximum_does_not_depend_on_labels(seed):
    responses, generator = nominal(500, [4] * 6, seed).astype(int), np.random.default_rng(seed)
    relabelled = np.column_stack([generator.permutation(list("ABCD"))[column] for column in responses.T])
    plain, shuffled = (jaxirt.fit(each, "nrm", se=False) for each in (responses, relabelled))
    assert plain.converged and shuffled.converged
    assert shuffled.log_likelihood == pytest.approx(plain.log_likelihood, abs=1e-3)


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_ability_rises_with_the_total_score(seed):
    responses = binary(500, 8, seed)[0]
    for coded in (responses, 1 - responses):
        assert np.corrcoef(jaxirt.fit(coded).score(coded)["theta"], coded.sum(axis=1))[0, 1] > 0.9


def test_every_factor_rises_with_its_score():
    responses = two_factor(500)
    responses[:, 4:] = 1 - responses[:, 4:]
    fit = jaxirt.fit(responses, factors=TWO_FACTORS, se=False)
    scores = fit.score(responses)
    assert values(fit, "correlation")[0] < -0.2
    for name, items in TWO_FACTORS.items():
        assert np.corrcoef(scores[f"theta_{name}"], responses[:, items].sum(axis=1))[0, 1] > 0.5


def test_nominal_direction_follows_the_key_then_numbers_then_popularity():
    responses = nominal(500, [4] * 6).astype(int)
    letters = np.array(list("ABCD"))[responses]
    popular = (responses == [np.bincount(column).argmax() for column in responses.T]).sum(axis=1)
    for data, score, rule in [
        (jaxirt.read(responses, key=0), (responses == 0).sum(axis=1), "keyed score"),
        (jaxirt.read(responses), responses.sum(axis=1), "numeric labels"),
        (jaxirt.read(letters), popular, "most popular"),
    ]:
        fit = jaxirt.fit(data, "nrm", se=False)
        assert np.corrcoef(fit.score(data)["theta"], score)[0, 1] > 0
        assert rule in str(fit)


def test_a_keyed_option_that_nobody_chose_is_named():
    with pytest.warns(jaxirt.Notice, match="keyed option, so check the key: '5'"):
        jaxirt.fit(jaxirt.read(nominal(500, [4] * 6), key=[3, 3, 3, 3, 3, 7]), "nrm", se=False)


def test_a_reversed_item_gets_a_negative_slope_and_a_notice():
    responses = frame(binary(500, 8)[0])
    plain = jaxirt.fit(responses)
    with pytest.warns(jaxirt.Notice, match="Negative slope.*'q3'"):
        fit = jaxirt.fit(responses.assign(q3=1 - responses["q3"]))
    assert_allclose(values(fit, "slope"), values(plain, "slope") * [1, 1, -1, 1, 1, 1, 1, 1], atol=1e-4)
    assert "'q3'" in str(fit)


def test_only_items_with_no_finite_maximum_are_regularised():
    responses = binary(500, 8)[0]
    responses[:, 1] = responses[:, 0]
    fit = jaxirt.fit(responses)
    assert fit.converged and np.isfinite(fit.parameters[["estimate", "se"]].to_numpy()).all()
    assert list(values(fit, "slope", "status")) == ["regularised"] * 2 + ["ok"] * 6
    brute = Brute(fit.parameters, responses, points=801)
    steps = 1e-4 * np.eye(16)[4:]
    rises = [
        brute.log_likelihood(brute.estimate + step) - brute.log_likelihood(brute.estimate - step) for step in steps
    ]
    assert np.abs(rises).max() / 2e-4 < 0.02  # the others are at the plain maximum
    assert not jaxirt.fit(responses, priors=None).converged


def test_a_heywood_case_is_not_reported_as_a_maximum():
    table = jaxirt.fit(two_factor(400), factors=2).parameters  # the likelihood is flat once item 5's slope passes 10
    assert set(table.loc[table["status"] == "regularised", "item"]) == {"5"} and table["se"].max() < 3


def test_small_samples_converge_to_finite_estimates():
    fits = [jaxirt.fit(binary(30, 8, seed)[0]) for seed in range(20)]
    assert all(fit.converged for fit in fits)
    assert max(np.nanmax(np.abs(values(fit, "slope"))) for fit in fits) < 15
    assert any("regularised" in values(fit, "slope", "status") for fit in fits)


def test_an_option_chosen_once_by_the_ablest_person_stays_finite():
    responses = nominal(500, [4] * 5 + [3])
    responses[responses.sum(axis=1).argmax(), 5] = 3
    fit = jaxirt.fit(responses, "nrm")
    assert fit.converged and np.abs(fit.parameters[["estimate", "se"]].to_numpy()).max() < 50
    assert set(fit.parameters.query("item != '5'")["status"]) == {"ok"}


@pytest.mark.parametrize("model", ["2pl", "nrm"])
def test_uninformative_items_and_persons_change_nothing(model):
    responses = frame(binary(500, 8)[0])
    plain = jaxirt.fit(responses, model)
    padded = responses.reindex([0, -1, *range(1, 500)]).assign(easy=1.0, unseen=np.nan)
    fit = jaxirt.fit(padded, model)
    table, scores = fit.parameters, fit.score(padded)
    idle = table["item"].isin(["easy", "unseen"])
    assert set(table.loc[idle, "status"]) == {"not estimable"} and table.loc[idle, "estimate"].isna().all()
    assert_allclose(table.loc[~idle, ["estimate", "se"]], plain.parameters[["estimate", "se"]], atol=1e-4)
    assert (fit.n_parameters, fit.bic) == (plain.n_parameters, pytest.approx(plain.bic, abs=1e-3))
    assert scores.loc[-1].tolist() == [0, 1]
    assert_allclose(scores.drop(-1), plain.score(responses), atol=1e-4)


@pytest.mark.parametrize(
    ("n_items", "factors"),
    [
        (2, 1),
        (4, 2),
        (5, {"A": [0], "B": [1, 2, 3, 4]}),
        (6, {"G": range(6), "S": [0, 1]}),
        (6, {"G": range(6), "H": range(6)}),
    ],
)
def test_a_model_that_is_not_identified_is_refused(n_items, factors):
    with pytest.raises(jaxirt.DataError, match="identify the model"):
        jaxirt.fit(binary(100, n_items)[0], factors=factors)


def test_an_adaptive_test_reaches_the_maximum_near_the_truth():
    generator, nodes = np.random.default_rng(0), np.linspace(-4, 4, 41)
    difficulty, ability = np.linspace(-2.5, 2.5, 60), generator.normal(size=2000)
    responses, belief = np.full((2000, 60), np.nan), np.tile(np.exp(-(nodes**2) / 2), (2000, 1))
    for _ in range(15):
        distance = np.abs(difficulty - (belief @ nodes / belief.sum(axis=1))[:, None]) + generator.random((2000, 60))
        item = np.where(np.isnan(responses), distance, np.inf).argmin(axis=1)
        right = generator.random(2000) < expit(1.3 * (ability - difficulty[item]))
        responses[np.arange(2000), item] = right
        belief *= expit(1.3 * (2 * right[:, None] - 1) * (nodes - difficulty[item, None]))
    fit = jaxirt.fit(responses, se=False)
    assert np.corrcoef(fit.score(responses)["theta"], ability)[0, 1] > 0.88


def test_a_correlation_that_nobody_informs_is_refused():
    responses = binary(500, 8)[0]
    responses[:250, :4] = responses[250:, 4:] = np.nan
    with pytest.raises(jaxirt.DataError, match="both 'A' and 'B'"):
        jaxirt.fit(responses, factors={"A": range(4), "B": range(4, 8)})


def test_booklets_with_no_link_are_said_to_have_no_common_scale():
    responses = binary(500, 8)[0]
    responses[:250, :4] = responses[250:, 4:] = np.nan
    with pytest.warns(jaxirt.Notice, match="no common scale"):
        fit = jaxirt.fit(responses, se=False)
    assert (values(fit, "slope") > 0).all()


def test_a_long_steep_test_keeps_its_slopes_and_its_coverage():
    responses, slopes, _, abilities = binary(1000, 300, slope=2)
    fit = jaxirt.fit(responses, se=False)
    scores, standard = fit.score(responses), (abilities[:, 0] - abilities.mean()) / abilities.std()
    assert fit.converged
    assert np.mean(values(fit, "slope") / (slopes[:, 0] * abilities.std())) == pytest.approx(1, abs=0.025)
    assert np.mean(np.abs(scores["theta"] - standard) < 1.96 * scores["se"]) == pytest.approx(0.95, abs=0.025)


@pytest.mark.parametrize(("n_persons", "n_items"), [(1000, 300), (300, 3000)])
def test_sampling_a_long_steep_test_keeps_its_slopes_and_its_coverage(n_persons, n_items):
    responses, slopes, _, abilities = binary(n_persons, n_items, slope=2)
    posterior = jaxirt.sample(responses, chains=2, draws=200, seed=1)
    mean, sd = posterior.abilities.to_numpy().T
    assert np.median(values(posterior, "slope") / slopes[:, 0] / abilities.std()) == pytest.approx(1, abs=0.05)
    assert np.mean(np.abs(mean - (abilities[:, 0] - abilities.mean()) / abilities.std()) < 1.96 * sd) > 0.9


def test_the_sampler_and_the_command_line_refuse_and_warn_as_fit_does(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    responses = frame(binary(500, 8)[0])
    responses.where(np.equal.outer(responses.index < 250, np.arange(8) < 4)).to_csv("unlinked.csv", index=False)
    responses.assign(q3=1 - responses["q3"], q8=1).to_csv("reversed.csv", index=False)
    responses.iloc[:, :2].to_csv("short.csv", index=False)
    responses.mask(np.outer(responses.index == 4, np.arange(8) == 1), 99).to_csv("coded.csv", index=False)
    for command in ("fit", "sample --draws 50 --warmup 20 --seed 1"):
        for file, code, message in [
            ("unlinked", 0, "no common scale"),
            ("reversed", 0, "the coding: 'q3'"),
            ("reversed", 0, "nobody answered: 'q8'"),
            ("short", 2, "Too few items"),
            ("coded", 2, "line 6, column 'q2'"),
        ]:
            result = CliRunner().invoke(main, [*command.split(), f"{file}.csv"], catch_exceptions=False)
            assert result.exit_code == code and message in result.stderr
