"""A study's fits are those of `fit` and `sample`, and are compared with the right truth."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import values
from scipy import stats

import jaxirt
from jaxirt.numerics.lockstep import Batching
from jaxirt.studies import batches

BANK = jaxirt.random_items(6)(1)
NOMINAL = jaxirt.random_items(6, "nrm", n_options=3, intercept="Normal(0, 0.5)")(2)
SHORT = {"chains": 2, "draws": 150, "warmup": 60}


def rows(study, replication, **levels):
    table = study.estimates
    return table[(table[["replication", *levels]] == [replication, *levels.values()]).all(axis=1)]


def covers(study):
    """Pooled coverage is within three Monte Carlo errors of 95%."""
    overall = study.overall.dropna(subset="coverage")
    return len(overall) and ((overall["coverage"] - 0.95).abs() < 3 * overall["coverage_mcse"]).all()


@pytest.fixture(scope="module")
def study():
    return jaxirt.replicate(BANK, 200, 150, seed=1)


def test_each_replication_is_the_fit_of_its_data_even_when_items_run_away():
    steep = jaxirt.random_items(6, slope="Uniform(0.5, 5)")(1)
    study = jaxirt.replicate(steep, 200, 150, seed=1)
    troubled = study.fits.query("regularised")["replication"]
    assert len(troubled) and f"{len(troubled)} had an item regularised" in str(study)
    for number in [0, 149, *troubled]:
        fit, own = jaxirt.fit(study.responses(number)), rows(study, number)
        assert_allclose(own[["estimate", "se"]], fit.parameters[["estimate", "se"]], rtol=1e-4)
        assert list(own["status"]) == list(fit.parameters["status"])
        assert_allclose(study.fits["log_likelihood"][number], fit.log_likelihood)
        assert_allclose(own["truth"], steep.parameters["estimate"])
    assert (study.summary["n"] == 150).all() and study.overall["regularised"].eq(len(troubled)).all()


@settings(max_examples=8)
@given(st.lists(st.integers(0, 149), min_size=1, max_size=9), st.integers(1, 5))
def test_a_replication_does_not_depend_on_the_others_or_the_batches(study, numbers, batch_size):
    alone = jaxirt.replicate(BANK, 200, numbers, seed=1, batch_size=batch_size)
    expected = study.estimates[study.estimates["replication"].isin(numbers)].reset_index(drop=True)
    pd.testing.assert_frame_equal(alone.estimates, expected, check_exact=True)


def test_crossing_keeps_a_condition_s_data_and_methods_share_them(study):
    crossed = jaxirt.replicate(BANK, [210, 200], 4, method=["auto", "em"], se=[True, False], seed=1)
    assert list(crossed.summary.columns[:4]) == ["n_persons", "se_method", "method", "parameter"]
    assert len(crossed.fits) == 32 and crossed.estimates.query("not se_method")["se"].isna().all()
    assert crossed.summary.query("not se_method")["coverage"].isna().all()
    for method in ("auto", "em"):
        own = rows(crossed, 3, n_persons=200, method=method, se_method=True)
        assert_allclose(own["estimate"], rows(study, 3)["estimate"], atol=2e-3)
    assert not np.array_equal(*(crossed.responses(0, n_persons=n).abilities[:9] for n in (200, 210)))
    assert not jaxirt.replicate(BANK, 200, 1, seed=2).estimates.equals(rows(study, 0))
    with pytest.raises(jaxirt.DataError, match="Several conditions"):
        crossed.responses(0)


def test_a_sampler_gives_the_posterior_of_its_data_and_vmap_changes_no_result(study, monkeypatch):
    arguments = {"method": "mcmc", "sampling": SHORT, "seed": 1, "priors": jaxirt.Priors(jaxirt.LogNormal(0, 0.5))}
    looped = jaxirt.replicate(BANK, 200, 3, **arguments)
    alone = jaxirt.sample(study.responses(2), priors=arguments["priors"], seed=int(looped.fits["seed"][2]), **SHORT)
    monkeypatch.setattr(batches, "batching", lambda *_: Batching(4, vectorised=True))
    mapped = jaxirt.replicate(BANK, 200, 3, **arguments).estimates
    for ours, theirs in [(rows(looped, 2), alone.parameters), (mapped, looped.estimates)]:
        ours, theirs = (each.reset_index(drop=True) for each in (ours, theirs))  # rounding can part two chains
        error = np.hypot(*(each["se"] / each["ess_bulk"] ** 0.5 for each in (ours, theirs)))
        assert ((ours["estimate"] - theirs["estimate"]).abs() < 4 * error).all()
    inside = looped.estimates.eval("lower <= truth <= upper").to_numpy().reshape(3, -1)
    assert_allclose(looped.summary["coverage"], inside.mean(axis=0))
    pd.testing.assert_frame_equal(jaxirt.replicate(BANK, 200, 150, seed=1).estimates, study.estimates, rtol=1e-3)


def test_intervals_cover_for_the_2pl_with_redrawn_items():
    study = jaxirt.replicate(jaxirt.random_items(10, slope="LogNormal(0.2, 0.2)"), 4000, 400, seed=1)
    slopes = study.estimates.query("parameter == 'slope'")["truth"]
    assert covers(study) and stats.kstest(np.log(slopes), stats.norm(0.2, 0.2).cdf).pvalue > 0.001


def test_intervals_cover_for_nominal_items_whichever_way_the_truth_faces():
    table = NOMINAL.parameters
    mirrored = table.assign(estimate=np.where(table["parameter"] == "slope", -1, 1) * table["estimate"])
    study = jaxirt.replicate({"a": NOMINAL, "b": jaxirt.from_parameters(mirrored, "nrm")}, 4000, 1500, seed=1)
    assert covers(study) and ((study.overall["se_ratio"] - 1).abs() < 3 * study.overall["se_ratio_mcse"]).all()


def test_known_abilities_keep_their_units_and_a_marginal_fit_standardises_them():
    abilities = 1 + 1.5 * stats.norm.ppf((np.arange(4000) + 0.5) / 4000)
    bank = jaxirt.random_items(10)(3)
    study = jaxirt.replicate(bank, 4000, 60, abilities=abilities, known=[True, False], seed=1)
    slopes, intercepts = values(bank, "slope"), values(bank, "intercept")
    for known, expected in [(True, [slopes, intercepts]), (False, [slopes * abilities.std(), intercepts + slopes])]:
        own = rows(study, 0, known=known)
        assert_allclose([own[own["parameter"] == name]["truth"] for name in ("slope", "intercept")], expected)
    assert (study.summary["bias"].abs() < 0.6 * study.summary["empirical_sd"]).all()
    direct = jaxirt.fit(study.responses(5), abilities=abilities).parameters[:30]
    assert_allclose(rows(study, 5, known=True)[["estimate", "se"]], direct[["estimate", "se"]], rtol=1e-6)
    drawn = jaxirt.replicate(bank, 4000, 1, distribution=lambda generator, n: generator.normal(1, 1.5, n), seed=1)
    assert_allclose(drawn.estimates["truth"], rows(study, 0, known=False)["truth"], atol=0.01)


def test_an_option_that_nobody_chose_is_counted_and_the_truth_is_centred_without_it():
    table = NOMINAL.parameters.copy()
    table.loc[
        (table["item"] == "q1") & (table["category"] == "0") & (table["parameter"] == "intercept"), "estimate"
    ] = -9
    study = jaxirt.replicate(jaxirt.from_parameters(table, "nrm"), 4000, 30, seed=1)
    lost = study.fits.query("not_estimable")
    assert 0 < len(lost) < 30 and not study.fits["failed"].any() and lost["notices"].str.contains("'q1: 0'").all()
    assert list(study.summary["not_estimable"][:6]) == [len(lost), 0, 0] * 2
    own = rows(study, lost["replication"].iloc[0])[:6]
    assert list(own["status"]) == ["not estimable", "ok", "ok"] * 2
    kept, true = own.query("status == 'ok'"), table["estimate"][[1, 2, 4, 5]].to_numpy().reshape(2, 2)
    assert_allclose(kept["truth"], (true - true.mean(axis=1, keepdims=True)).ravel())
    assert ((kept["estimate"] - kept["truth"]).abs() < 4 * kept["se"]).all()


def test_failed_fits_are_kept_and_explained():
    def sometimes_two_items(generator, abilities, n_items):
        return np.tile(np.arange(n_items) >= generator.choice([2, n_items]), (len(abilities), 1))

    with pytest.warns(jaxirt.Notice, match="failed.*Too few items"):
        study = jaxirt.replicate(BANK, 200, 20, missing=sometimes_two_items, seed=1)
    failed = study.fits["failed"]
    assert list(failed) == [study.responses(number).to_frame().isna().any(axis=None) for number in range(20)]
    assert (study.summary["failed"] == failed.sum()).all() and (study.summary["n"] == 20 - failed.sum()).all()
    assert len(study.estimates) == 20 * 18 and study.estimates["truth"].notna().all()
    assert "Too few items" in study.fits["notices"][failed].iloc[0] and study.summary["bias"].notna().all()


def test_distributions_and_missing_cells_are_as_named():
    shapes = {"normal": (0, 0), "uniform": (0, -1.2), "skewed": (1, 1.5), "bimodal": (0, -2 * 0.9**4)}
    study = jaxirt.replicate(BANK, 200, 1, distribution=[*shapes, "heavy-tailed"], seed=1)
    for name in [*shapes, "heavy-tailed"]:
        drawn = np.concatenate([study.responses(number, distribution=name).abilities for number in range(300)])
        assert abs(drawn.mean()) < 0.02 and abs(drawn.var() - 1) < 0.05
        if name in shapes:
            assert_allclose([stats.skew(drawn), stats.kurtosis(drawn)], shapes[name], atol=0.3)
        else:
            assert stats.kstest(drawn, stats.t(5, scale=0.6**0.5).cdf).pvalue > 0.001
    cells = jaxirt.replicate(BANK, 200, 1, n_items=5, missing=0.3, known=True, seed=1).responses(0).to_frame()
    assert list(cells) == ["q1", "q2", "q3", "q4", "q5"] and abs(cells.isna().mean(axis=None) - 0.3) < 0.05


def test_other_fitted_models_meet_the_truth_that_they_imply(study):
    other = jaxirt.replicate(BANK, 200, 1, model=["nrm", "normal-ogive"], known=True, seed=1)
    slopes = values(BANK, "slope")
    nominal, ogive = (rows(other, 0, model=name).query("parameter == 'slope'") for name in ("nrm", "normal-ogive"))
    assert_allclose(nominal["truth"], np.outer(slopes, [-0.5, 0.5]).ravel())
    assert_allclose(ogive["truth"], slopes / 1.7)
    assert_allclose(ogive["estimate"], 2 * nominal["estimate"][1::2] / 1.7, rtol=0.1)
    assert_array_equal(other.responses(0).codes, study.responses(0).codes)


def test_factors_are_matched_by_their_items_or_rotated_onto_the_truth():
    bank = jaxirt.random_items(10, factors=2, correlation=-0.5, slope="Uniform(1, 2)")(1)
    swapped = {"x": bank.design.items[1::2], "y": bank.design.items[::2]}
    study = jaxirt.replicate(bank, 4000, 6, factors=[swapped, 2, 1], se=False, seed=1)
    named, rotated, single = (own for _, own in study.summary.groupby("factors", sort=False))
    assert named["rmse"].max() < 0.25 and rotated["rmse"].max() < 0.25 and named["truth"].iloc[-1] == -0.5
    slopes, true = rotated.query("parameter == 'slope'")["truth"].to_numpy().reshape(10, 2), bank.arrays.items[:, 0, :2]
    assert_allclose(slopes @ slopes.T, true @ [[1, -0.5], [-0.5, 1]] @ true.T)
    assert single.query("parameter == 'slope'")[["truth", "bias"]].isna().all(axis=None)
    assert "20 rows of the summary have no true value" in str(study)
    assert single["empirical_sd"].notna().all() and "fixed" not in set(study.estimates["status"])


def test_summaries_match_textbook_formulas_and_the_jackknife(study):
    table = study.estimates.assign(error=lambda t: t["estimate"] - t["truth"])
    table["covered"] = table["error"].abs() <= stats.norm.ppf(0.975) * table["se"]
    error, se, covered = (table[name].to_numpy(float).reshape(150, -1) for name in ("error", "se", "covered"))
    expected = {"bias": error, "mse": error**2, "coverage": covered, "mean_se": se}
    for name, terms in expected.items():
        assert_allclose(study.summary[[name, f"{name}_mcse"]].T, [terms.mean(axis=0), stats.sem(terms)])
        pooled = terms[:, ::3].mean(axis=1)
        assert_allclose(study.overall.loc[0, [name, f"{name}_mcse"]].astype(float), [pooled.mean(), stats.sem(pooled)])
    smooth = {
        "rmse": lambda e, s: (e**2).mean(axis=0) ** 0.5,
        "empirical_sd": lambda e, s: e.std(axis=0, ddof=1),
        "se_ratio": lambda e, s: s.mean(axis=0) / e.std(axis=0, ddof=1),
    }
    calm = stats.kurtosis(error) < 3  # where one replication does not decide the value
    assert calm.any()
    for name, measure in smooth.items():
        left_out = np.array([measure(np.delete(error, r, 0), np.delete(se, r, 0)) for r in range(150)])
        assert_allclose(study.summary[name], measure(error, se))
        assert_allclose(study.summary[f"{name}_mcse"][calm], (left_out.std(axis=0) * 149**0.5)[calm], rtol=0.06)


def test_labels_stay_text_and_the_plot_shows_mean_estimates():
    bank = jaxirt.from_parameters(BANK.parameters.replace({"q1": "$\\bad$"}))
    study = jaxirt.replicate({"<script>$\\bad$": bank}, 200, 5, seed=1)
    assert "<script>" not in study._repr_html_() and "&lt;script&gt;" in study._repr_html_()
    figure = study.plot_recovery()
    figure.canvas.draw()
    assert_allclose(figure.axes[0].lines[-1].get_xydata(), study.summary[["truth", "mean"]][::3])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"truth": "bank.csv"}, "truth= must be a calibration"),
        ({"truth": lambda generator: jaxirt.random_items(6)(None)}, "truth= must take all its random numbers"),
        ({"truth": lambda generator: jaxirt.random_items(int(generator.integers(5, 50)))(0)}, "the same model, items"),
        ({"truth": lambda: BANK}, r"truth= is called as function\(generator\)"),
        ({"truth": NOMINAL, "model": "2pl"}, "data with a key"),
        ({"n_persons": [200, 200]}, "n_persons= has 200 twice"),
        ({"n_persons": 10**9}, "n_persons="),
        ({"n_items": 7}, "n_items=7"),
        ({"n_items": 2}, "Too few items"),
        ({"replications": 0}, "replications=0"),
        ({"replications": 10**7, "n_persons": [200, 300]}, "the limit is"),
        ({"method": []}, "method= must have"),
        ({"method": "gibbs"}, "method='gibbs'"),
        ({"method": "albert"}, "only for model='normal-ogive'"),
        ({"method": "nuts", "known": True}, "known=False"),
        ({"sampling": {"iterations": 5}}, "sampling="),
        ({"missing": 20}, "missing=20"),
        ({"missing": lambda generator, abilities, n_items: abilities}, "missing= must give true or false"),
        ({"abilities": np.ones(200)}, "abilities= must vary"),
        ({"abilities": "normal"}, "distribution="),
        ({"distribution": lambda generator, n: [0, 1]}, "distribution= has shape"),
        ({"factors": 2, "known": True}, "factors= must match"),
        ({"shard": (1, 2), "seed": None}, "shard= needs seed="),
        ({"shard": (3, 2)}, "shard=3"),
        ({"executor": 4}, "executor="),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(jaxirt.DataError, match=message):
        jaxirt.replicate(**{"truth": BANK, "n_persons": 200, "replications": 4, "seed": 1} | arguments)


@pytest.mark.parametrize(
    "arguments", [{"slope": "Gamma(1, 1)"}, {"n_options": 3}, {"correlation": 0.5}, {"intercept": 0, "difficulty": 0}]
)
def test_bad_random_items_are_named(arguments):
    with pytest.raises(jaxirt.DataError, match=f"{list(arguments)[-1]}="):
        jaxirt.random_items(5, **arguments)
