"""What can be done with a posterior: summaries, export, comparison, checks, plots, and going on with the run."""

import json
from dataclasses import replace
from pathlib import Path

import arviz
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import TWO_FACTORS, Brute, binary, frame, nominal, two_factor, values
from scipy.signal import lfilter
from scipy.special import logsumexp

import jaxirt
from jaxirt import sampling
from jaxirt.core import integration
from jaxirt.results import comparison
from jaxirt.runtime import precise
from jaxirt.samplers.diagnostics import diagnose


@pytest.fixture(scope="module")
def messy():
    responses = frame(binary(500, 8)[0]).set_axis([f"p{n}" for n in range(500)])
    responses = responses.assign(q3=1 - responses["q3"], easy=1.0)
    responses.iloc[7] = np.nan
    return responses, jaxirt.sample(responses, seed=1)


def test_default_priors_allow_a_negative_slope_and_chains_agree(messy):
    _, posterior = messy
    assert posterior.converged and "Negative slope, so check the key or the coding: 'q3'" in str(posterior)
    assert (np.sign(posterior.draws[:, :, 0:24:3].mean(axis=1)) == [1, 1, -1, 1, 1, 1, 1, 1]).all()
    assert values(posterior, "slope", "status")[-1] == "not estimable"


@pytest.mark.parametrize("sampler", ["uniform", "metropolis", "rejection", "albert"])
def test_gibbs_samplers_pass_over_an_idle_item_and_an_absent_person(messy, sampler):
    model = "normal-ogive" if sampler == "albert" else "2pl"
    posterior = jaxirt.sample(messy[0], model, sampler=sampler, draws=200, seed=1)
    assert_allclose(values(posterior, "slope") * posterior.design.family.unit, values(messy[1], "slope"), atol=0.5)
    assert_allclose(posterior.abilities.loc["p7"], [0, 1], atol=0.25)


def test_running_ability_summaries_match_scores(messy):
    responses, posterior = messy
    assert list(posterior.abilities.index) == list(responses.index)
    assert_allclose(posterior.abilities, posterior.score(responses), atol=0.07)
    assert_allclose(posterior.abilities.loc["p7"], [0, 1], atol=0.07)


def test_scores_and_plausible_values_carry_the_uncertainty_about_the_items():
    responses = binary(25, 80)[0]
    posterior = jaxirt.sample(responses, seed=1)
    sampled, known = posterior.abilities["se"].mean(), jaxirt.from_parameters(posterior.parameters).score(responses)
    assert known["se"].mean() < 0.85 * sampled
    assert posterior.score(responses)["se"].mean() == pytest.approx(sampled, rel=0.04)
    assert posterior.plausible_values(responses, 200, seed=1).std(axis=1).mean() == pytest.approx(sampled, rel=0.04)


def test_arviz_sees_the_same_draws_and_diagnostics(messy):
    _, posterior = messy
    exported = posterior.to_arviz()
    slopes = exported.posterior["slope"].sel(item=[f"q{n}" for n in range(1, 9)]).to_dataset()
    assert_allclose(slopes["slope"].mean(["chain", "draw"]), values(posterior, "slope")[:8])
    with precise():
        diagnosed = diagnose(slopes["slope"].to_numpy())
    assert_allclose(diagnosed, [values(posterior, "slope", name)[:8] for name in ("ess_bulk", "ess_tail", "r_hat")])
    assert_allclose(arviz.rhat(slopes)["slope"], values(posterior, "slope", "r_hat")[:8], atol=1e-4)
    assert exported.sample_stats["diverging"].shape == (4, 1000)


def test_effective_sample_sizes_match_arviz(float64):
    """On fixed draws with no ties. A sampler's vary by CPU, and the libraries differ on ties and the last lag."""
    draws = lfilter([1], [1, -0.6], np.random.default_rng(0).normal(size=(4, 1000, 8)), axis=1)
    given = arviz.convert_to_dataset(draws)
    expected = arviz.ess(given, method="bulk"), arviz.ess(given, method="tail", prob=(0.05, 0.95))
    assert_allclose(diagnose(draws)[:2], [each["x"] for each in expected], rtol=0.02)


@pytest.mark.parametrize(
    ("responses", "arguments"),
    [
        (nominal(100, [2, 3, 4, 3], missing=0.1), {"model": "nrm"}),
        (two_factor(100, missing=0.1), {"factors": TWO_FACTORS}),
    ],
)
def test_marginal_log_likelihoods_match_brute_force(responses, arguments, monkeypatch):
    posterior = jaxirt.sample(responses, draws=10, seed=1, **arguments)
    brute = Brute(posterior.parameters, responses, points=101)
    expected = [logsumexp(brute.joint(draw), axis=1) for draw in posterior.draws[2, :3]]
    for dimensions, tolerance in [(3, 1e-3), (0, 0.03)]:  # on a grid, then by importance sampling
        monkeypatch.setattr(integration, "MAX_DIMENSIONS", dimensions)
        assert_allclose(
            posterior.to_arviz(log_likelihood=True).log_likelihood["responses"][2, :3], expected, atol=tolerance
        )


def test_loo_and_waic_agree_with_arviz_and_with_their_formulas(messy, monkeypatch):
    _, posterior = messy
    exported, loo, waic = posterior.to_arviz(), posterior.loo(), posterior.waic()
    theirs = arviz.loo(exported, pointwise=True, reff=1.0)
    pointwise = np.asarray(theirs.elpd_i)
    assert_allclose(loo.pointwise["elpd"], pointwise, atol=2e-3)
    assert loo.se == pytest.approx(np.sqrt(len(pointwise)) * pointwise.std(ddof=1), rel=1e-3)
    assert loo.p == pytest.approx(16, abs=1.5) and not loo.notices
    terms = exported.log_likelihood["responses"].to_numpy().reshape(4000, -1)
    assert_allclose(waic.pointwise["elpd"], np.log(np.exp(terms).mean(axis=0)) - terms.var(axis=0, ddof=1))
    assert "p7" not in loo.pointwise.index
    passes, one_pass = [], comparison.by_person
    monkeypatch.setattr(comparison, "by_person", lambda *given: passes.append(given) or one_pass(*given))
    both = posterior.loo_and_waic()
    assert len(passes) == 1 and both[0].pointwise.equals(loo.pointwise) and both[1].pointwise.equals(waic.pointwise)


def test_only_criteria_for_the_same_outcomes_are_compared(messy):
    responses, posterior = messy
    ours = posterior.waic(draws=50)
    recoded, other = (
        jaxirt.sample(data, draws=20, seed=1).waic() for data in (1 - responses.iloc[:, ::-1], responses[::-1])
    )
    assert ours.difference(recoded)[0] == pytest.approx(ours.elpd - recoded.elpd)
    for refused, message in [(other, "other responses"), (posterior.loo(draws=50), "another model's WAIC")]:
        with pytest.raises(jaxirt.DataError, match=message):
            ours.difference(refused)


def test_loo_and_predictive_checks_find_a_second_factor():
    responses = binary(500, 9, slope=1.8, loads=np.repeat(np.eye(2), [6, 3], axis=0), correlation=0.2)[0]
    one, two = (jaxirt.sample(responses, factors=each, seed=1) for each in (1, {"A": range(6), "B": range(6, 9)}))
    gain, se = two.loo().difference(one.loo())
    assert gain > 3 * se
    misfit, fit = (each.predictive_checks().pairs.set_index(["item", "other"])["p_value"] for each in (one, two))
    assert set(misfit.nsmallest(3).index) == {("6", "7"), ("6", "8"), ("7", "8")} and misfit.nsmallest(3).max() < 0.01
    assert fit.between(0.005, 0.995).all()


def test_predictive_checks_count_and_correlate_as_pandas_does():
    responses = frame(nominal(100, [2, 3, 4, 3], missing=0.1))
    checks = jaxirt.sample(responses, "nrm", draws=10, seed=1).predictive_checks(draws=40)
    seen = checks.scores.set_index("score")["observed"]
    assert seen[seen > 0].to_dict() == responses.sum(axis=1).value_counts().to_dict()
    assert checks.scores["expected"].sum() == pytest.approx(100) and "of 6 item pairs" in str(checks)
    assert_allclose(checks.pairs["observed"], responses.corr().to_numpy()[np.triu_indices(4, 1)])


def test_plots_show_the_draws_and_labels_stay_text(messy):
    posterior = messy[1]
    posterior = replace(posterior, design=replace(posterior.design, items=("$\\oops$", *posterior.design.items[1:])))
    trace, rank = posterior.plot_trace("slope[$\\oops$]"), posterior.plot_rank()
    trace.canvas.draw()
    assert_array_equal([line.get_ydata() for line in trace.axes[0].lines], posterior.draws[:, :, 0])
    assert len(rank.axes) == 6 and all(len(axes.patches) == 4 for axes in rank.axes)
    with pytest.raises(jaxirt.DataError, match=r"'slope\[easy\]' was not sampled"):
        posterior.plot_rank(["slope[easy]"])


def test_a_saved_posterior_opens_whole_and_holds_no_responses(messy, tmp_path):
    responses, posterior = messy
    posterior.save(tmp_path / "posterior.json")
    loaded = jaxirt.load(tmp_path / "posterior.json")
    assert str(loaded) == str(posterior) and loaded.parameters.equals(posterior.parameters)
    assert loaded.abilities.equals(posterior.abilities) and loaded.device == posterior.device != ""
    assert_array_equal(loaded.draws, posterior.draws)
    assert_array_equal(loaded.statistics["energy"], posterior.statistics["energy"])
    assert "responses" not in json.loads((tmp_path / "posterior.json").read_text())["details"]
    assert loaded.waic(responses[responses.columns[::-1]]).elpd == pytest.approx(posterior.waic().elpd)
    for data, message in [(None, "data="), (responses[::-1], "same order"), (responses.iloc[:, 1:], "no column 'q1'")]:
        with pytest.raises(jaxirt.DataError, match=message):
            loaded.extend(data)
    with pytest.raises(jaxirt.DataError, match="other IDs"):
        loaded.loo(responses.set_axis(responses.index[::-1]))
    assert list(loaded.extend(responses.reset_index(drop=True), draws=1).abilities.index) == list(responses.index)


@pytest.mark.parametrize("damage", [{"run": None}, {"thin": 0}, {"run": {"sampler": "auto"}}, {"draws": []}])
def test_a_damaged_posterior_is_refused(tmp_path, damage):
    document = json.loads((Path(__file__).parent / "saved/v2-posterior.json").read_text())
    (tmp_path / "damaged.json").write_text(json.dumps(document | {"details": document["details"] | damage}))
    with pytest.raises(jaxirt.DataError, match="damaged"):
        jaxirt.load(tmp_path / "damaged.json")


@pytest.mark.parametrize("sampler", ["auto", "uniform", "metropolis", "albert"])
def test_an_extended_run_is_the_unbroken_one(messy, sampler, tmp_path):
    arguments = {"model": "normal-ogive" if sampler == "albert" else "2pl", "sampler": sampler, "thin": 2, "seed": 1}
    jaxirt.sample(messy[0], draws=30, **arguments).save(tmp_path / "posterior.json")
    extended, whole = (
        jaxirt.load(tmp_path / "posterior.json").extend(messy[0], draws=20),
        jaxirt.sample(messy[0], draws=50, **arguments),
    )
    assert_allclose(extended.draws, whole.draws, rtol=1e-3, atol=1e-4)
    assert_allclose(extended.abilities, whole.abilities, atol=1e-4)


def test_saved_chains_go_on_or_say_why_not():
    saved = Path(__file__).parent / "saved"
    assert jaxirt.load(saved / "v2-posterior.json").extend(binary(30, 4)[0], draws=10).draws.shape[1] == 20
    old = jaxirt.load(saved / "v1-posterior.json")
    with pytest.raises(jaxirt.DataError, match="Sample it again"):
        old.extend(jaxirt.simulate(old, len(old.persons), seed=0))


def test_running_until_an_ess(messy, monkeypatch):
    posterior = jaxirt.sample(messy[0], draws=50, ess=1500, seed=1)
    assert posterior.converged and posterior.parameters[["ess_bulk", "ess_tail"]].min().min() >= 1500
    assert_array_equal(posterior.draws[:, :300], messy[1].draws[:, :300])
    assert posterior.extend(ess=1000).draws.shape == posterior.draws.shape
    monkeypatch.setattr(sampling, "_MOST_UNASKED", 50 * 4 * 27)
    assert "short of ess=1500" in str(jaxirt.sample(messy[0], draws=50, ess=1500, seed=1))


def test_ctrl_c_keeps_the_draws_made_so_far(messy, monkeypatch):
    def update(bar, count):
        bar.n += count
        if bar.n > 4 * 210:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(sampling.tqdm, "update", update)
        with pytest.warns(jaxirt.Notice, match="Interrupted after"):
            posterior = jaxirt.sample(messy[0], seed=1)
        with pytest.raises(KeyboardInterrupt):
            jaxirt.sample(messy[0], warmup=300)
    made = posterior.draws.shape[1]
    assert posterior.interrupted and 10 < made < 1000
    assert_array_equal(posterior.draws, messy[1].draws[:, :made])
    assert_allclose(posterior.extend(draws=10).draws, messy[1].draws[:, : made + 10], rtol=1e-3, atol=1e-4)


def test_ctrl_c_while_summarising_loses_nothing(messy, monkeypatch):
    def interrupted(*_):
        monkeypatch.undo()
        raise KeyboardInterrupt

    monkeypatch.setattr(sampling.reporting, "summarised", interrupted)
    assert_array_equal(jaxirt.sample(messy[0], draws=50, seed=1).draws, messy[1].draws[:, :50])


def test_a_drawn_seed_is_recorded_and_repeats_the_run(messy, capsys):
    first = jaxirt.sample(messy[0], draws=50)
    assert_array_equal(jaxirt.sample(messy[0], draws=50, seed=first.seed, progress=True).draws, first.draws)
    assert not np.array_equal(first.draws[0, :, 0], first.draws[1, :, 0])
    assert "/1000" in capsys.readouterr().err
