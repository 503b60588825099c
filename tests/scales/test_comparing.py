"""`compare`. R mirt's figures come from experiments/agreement_scales.py."""

from dataclasses import replace

import numpy as np
import pytest
from banks import MIXED, bank
from numpy.testing import assert_allclose

import jaxirt
from jaxirt.results.table import FIXED, OK

MIX, ALL = bank(MIXED), "abcdefghi"


def posing(calibration, n_parameters, fixed=(), **changes):
    """A fit with this model, made without fitting. Each parameter adds 1 to its log-likelihood."""
    status = np.where(calibration.parameters["item"].isin(fixed), FIXED, OK)
    facts = {"n_persons": 100, "method": "", "converged": True, "history": np.zeros(0), "digest": "same"}
    facts |= {"log_likelihood": n_parameters - 100.0, "n_parameters": n_parameters} | changes
    return jaxirt.Fit(design=calibration.design, columns=calibration.columns | {"status": status}, **facts)


def with_model(**models):
    return replace(MIX, design=replace(MIX.design, model=tuple(models.get(item, MIXED[item][0]) for item in MIXED)))


def pattern(*factors):
    slopes = {f"slope_{k}": [1 if item in own else None for item in ALL] for k, own in enumerate(factors)}
    return jaxirt.from_parameters({"item": list(ALL), "intercept": 0} | slopes)


def test_it_matches_mirt_and_survives_saving(lsat7, tmp_path):
    jaxirt.fit("lsat7", "1pl", se=False).save(tmp_path / "rasch.json")
    table = jaxirt.compare(lsat7, rasch=jaxirt.load(tmp_path / "rasch.json"))
    assert list(table.index) == ["rasch", "2pl"] and table.loc["2pl", "against"] == "rasch"
    figures = table.loc["2pl", ["aic", "bic", "chi2", "df", "p_value"]].astype(float)
    assert_allclose(figures, [5337.610227, 5386.68778, 12.191555, 4, 0.015982], atol=1e-4)


@pytest.mark.parametrize(
    ("small", "large", "note"),
    [
        (posing(with_model(a="1pl", e="1pl"), 1), posing(MIX, 3), ""),
        (posing(pattern("abcd", "efghi"), 1), posing(pattern("defghi", "abcd"), 3), ""),
        (posing(pattern("abcd", "efghi"), 1), posing(pattern(ALL, ALL), 3), ""),
        (posing(MIX, 1, ["a", "c"]), posing(MIX, 3, ["a"]), ""),
        (posing(MIX, 1, ["a", "c"]), posing(MIX, 3, ["e"]), "anchors"),
        (posing(MIX, 1, ["a", "c"]), posing(bank(MIXED, 2), 3, ["a"]), "anchors"),
        (posing(pattern("abcd", "efghi"), 1), posing(pattern("abcef", "defghi"), 3), "Not nested"),
        (posing(with_model(a="normal-ogive"), 1), posing(MIX, 3), "Not nested"),
        (posing(with_model(c="gpcm"), 1), posing(MIX, 3), "Not nested"),
        (posing(MIX, 3), posing(MIX, 3), "equally many"),
        (posing(bank(MIXED | {"b": MIXED["a"]}), 1), posing(MIX, 3), "No guessing"),
        (posing(pattern(ALL), 1), posing(pattern(ALL, ALL), 3), "Fewer factors"),
        (posing(MIX, 1, weighted=True), posing(MIX, 3, weighted=True), "weights"),
        (posing(MIX, 1, priors="some"), posing(MIX, 3), "prior"),
        (posing(MIX, 1), posing(MIX, 3, converged=False), "converged"),
        (posing(MIX, 1), posing(MIX, 3, log_likelihood=-101.0), "local maximum"),
        (posing(MIX, 1), posing(MIX, 3, log_likelihood_mcse=1.0), "Monte Carlo"),
    ],
)
def test_a_p_value_is_given_only_where_it_holds(small, large, note):
    row = jaxirt.compare(small, large).iloc[1]
    assert note in row["note"] and bool(note) == bool(row["note"])
    assert_allclose(row["p_value"], np.nan if note else np.exp(-2))  # chi2 is 4, on 2 degrees of freedom


def test_each_fit_is_tested_against_the_largest_within_it():
    fits = {"a": posing(with_model(a="1pl"), 1), "b": posing(with_model(c="gpcm"), 2), "c": posing(MIX, 3)}
    assert jaxirt.compare(**fits).loc["c", "against"] == "a"


def test_refusals(lsat7, bock):
    for message, fits in {
        "two or more": [lsat7, MIX],
        "different data": [lsat7, bock],
        "Fit it again": [lsat7, replace(lsat7, responses=None)],
        "abilities=": [lsat7, replace(lsat7, direction="the abilities given")],
    }.items():
        with pytest.raises(jaxirt.DataError, match=message):
            jaxirt.compare(*fits)
