"""`from_parameters` and `simulate`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from reference import Brute, nominal, values
from scipy import stats

import jaxirt

WIDE = pd.DataFrame({"item": ["a", "b", "c"], "slope": [0.5, 1, -2], "intercept": [1, 0, -1]})
OPTIONS = pd.DataFrame(
    {"item": list("aaabb"), "category": [0, 1, 2, 0, 1], "slope": [0, 1, 2, 0, -1], "intercept": [0, 1, -1, 0, 0.5]}
)
CORRELATED = pd.DataFrame(
    [
        *[("slope", "a", "X", 1.5), ("intercept", "a", None, 0.5), ("slope", "b", "X", 0.5), ("slope", "b", "Y", 1)],
        *[("intercept", "b", None, 0), ("slope", "c", "Y", 2), ("intercept", "c", None, -1)],
        ("correlation", None, "Y:X", -0.6),
    ],
    columns=["parameter", "item", "factor", "estimate"],
)


@pytest.mark.parametrize(("table", "model"), [(WIDE, "2pl"), (OPTIONS, "nrm"), (CORRELATED, "2pl")])
def test_simulated_patterns_have_their_exact_probabilities(table, model):
    truth = jaxirt.from_parameters(table, model)
    patterns, counts = np.unique(jaxirt.simulate(truth, 100_000, seed=1).to_frame(), axis=0, return_counts=True)
    brute = Brute(truth.parameters, patterns)
    assert stats.chisquare(counts, 100_000 * np.exp(brute.joint(brute.estimate)).sum(axis=1)).pvalue > 1e-3


def test_simulation_takes_abilities_and_records_its_seed():
    truth = jaxirt.from_parameters(WIDE)
    assert jaxirt.simulate(truth, 2, abilities=[-90, 90]).to_frame().to_numpy().tolist() == [[0, 0, 1], [1, 1, 0]]
    first = jaxirt.simulate(truth, 50)
    assert first.to_frame().equals(jaxirt.simulate(truth, 50, seed=first.seed).to_frame())
    assert not first.to_frame().equals(jaxirt.simulate(truth, 50, seed=first.seed + 1).to_frame())


@pytest.mark.parametrize("model", ["2pl", "nrm"])
def test_simulation_keeps_the_labels_and_direction_of_a_key(model):
    fit = jaxirt.fit(jaxirt.read(nominal(500, [3] * 6), key=0), model, se=False)
    data = jaxirt.simulate(fit, 500, seed=1)
    for scores in (fit.score(data.to_frame()), jaxirt.fit(data, model, se=False).score(data)):
        assert np.corrcoef(scores["theta"], data.abilities)[0, 1] > 0.6


def test_a_fit_s_own_table_gives_the_same_scores(bock, lsat7, tmp_path):
    for fit, model, data in [(bock, "nrm", "bock1997"), (lsat7, "2pl", "lsat7")]:
        fit.parameters.to_csv(tmp_path / "table.csv", index=False)
        for table in (fit.parameters.sample(frac=1, random_state=0), tmp_path / "table.csv"):
            assert_allclose(jaxirt.from_parameters(table, model).score(data), fit.score(data), atol=1e-12)


def test_other_forms_of_a_table():
    by_difficulty = WIDE.assign(difficulty=-WIDE["intercept"] / WIDE["slope"]).drop(columns="intercept")
    assert_allclose(values(jaxirt.from_parameters(by_difficulty), "intercept"), WIDE["intercept"])
    assert_allclose(values(jaxirt.from_parameters(OPTIONS, "nrm"), "slope"), [-1, 0, 1, 0.5, -0.5], atol=1e-12)
    assert values(jaxirt.from_parameters(CORRELATED), "correlation").tolist() == [-0.6]
    assert jaxirt.from_parameters(WIDE.rename(columns=str.title)).design.items == ("a", "b", "c")
    by_factor = jaxirt.from_parameters({"slope_X": [1, None], "slope_Y": [2, 3], "intercept": [0, 0]})
    assert values(by_factor, "slope", "factor").tolist() == ["X", "Y", "Y"]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        (WIDE.drop(columns="intercept"), r"no intercept\[a\]"),
        (WIDE.drop(columns="slope"), r"no slope\[a\]"),
        (WIDE.assign(item="a"), "twice"),
        (WIDE.assign(slope=[1, "x", 1]), r"slope\[b\] is 'x'"),
        (WIDE.assign(slope=[1, np.nan, 1]), r"slope\[b\] has no finite value"),
        (WIDE.assign(guessing=0.2), r"guessing\[a\] is not a parameter"),
        (WIDE.assign(c=0.2), r"guessing\[a\] is not a parameter"),
        (WIDE.drop(columns="intercept").assign(difficulty=[0, np.nan, 0]), r"no intercept\[b\]"),
        (WIDE[["item"]], "needs the columns"),
        (OPTIONS, "model='2pl'"),
        (CORRELATED.replace(-0.6, 1.2), "positive definite"),
    ],
)
def test_a_bad_table_is_explained(table, message):
    with pytest.raises(jaxirt.DataError, match=message):
        jaxirt.from_parameters(table)
