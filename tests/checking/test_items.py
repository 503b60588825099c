"""Classical statistics, distractors and DIF. R mirt's figures come from experiments/agreement_items.py."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

import jaxirt
from jaxirt import DataError, Notice
from jaxirt.checking.corrections import adjusted
from jaxirt.checking.distractors import _likely_keys

MODELS = dict(zip("abcdefgh", ["2pl", "2pl", "2pl", "gpcm", "2pl", "gpcm", "gpcm", "gpcm"], strict=True))
FOCAL = np.arange(1500) % 2
MIRT = {
    "mean": [0.709333, 0.7, 0.693333, 1.312667, 0.558667, 1.13, 0.986, 1.116],
    "item_rest": [0.486966, 0.491499, 0.495274, 0.59696, 0.528579, 0.543543, 0.572905, 0.567681],
    "alpha_if_dropped": [0.781099, 0.78051, 0.780043, 0.761382, 0.775271, 0.765816, 0.766072, 0.761422],
    "alpha": [0.794938],
    "chi2": [105.358679, 1.275797, 138.591007, 2.752626],
    "df": [2, 3, 4, 3],
    "signed_effect": [-0.258686, 0.00158, -0.552128, 0.064929],
    "unsigned_effect": [0.258686, 0.039776, 0.552128, 0.065201],
}


@pytest.fixture
def frame():
    """Items e and g are harder for group 1."""
    rng = np.random.default_rng(0)
    latent = (rng.normal(size=1500) - 0.5 * FOCAL)[:, None] + rng.normal(size=(1500, 8))
    latent[:, [4, 6]] -= FOCAL[:, None]
    return pd.DataFrame(np.digitize(latent, [-1, 0, 1]).clip(0, [1, 1, 1, 3, 1, 2, 3, 2]), columns=list(MODELS))


def scan(frame, model=MODELS, **arguments):
    return jaxirt.dif(jaxirt.read(frame, group=FOCAL), model, **arguments)


@pytest.mark.parametrize("model", [None, MODELS])
def test_classical_statistics_agree_with_mirt(frame, model):
    table = jaxirt.item_statistics(frame, model)
    for name in ("mean", "item_rest", "alpha_if_dropped"):
        np.testing.assert_allclose(table[name], MIRT[name], atol=1e-6)
    assert table.attrs["alpha"] == pytest.approx(MIRT["alpha"][0], abs=1e-6)


@pytest.mark.parametrize("as_sparse", [False, True])
def test_missing_answers_and_weights_against_each_pair_alone(frame, as_sparse, monkeypatch):
    monkeypatch.setattr("jaxirt.checking.observed._BLOCK", 4000)
    rng = np.random.default_rng(1)
    frame, weights = frame.mask(rng.random(frame.shape) < 0.3), rng.integers(0, 9, len(frame)) * 100.0
    data = jaxirt.read(frame, weights=weights)
    table = jaxirt.item_statistics(replace(data, cells=sparse.csr_array(data.codes + 1)) if as_sparse else data)

    def covariance(first, second):
        both = frame[first].notna() & frame[second].notna()
        return np.cov(frame[first][both], frame[second][both], aweights=weights[both])[0, 1]

    c = np.array([[covariance(first, second) for first in frame] for second in frame])
    assert table.attrs["alpha"] == pytest.approx(8 / 7 * (1 - c.trace() / c.sum()))
    seen, rest = frame.a.notna(), c[1:, 1:]
    expected = {
        "n": seen.sum(),
        "missing": np.average(~seen, weights=weights),
        "mean": np.average(frame.a[seen], weights=weights[seen]),
        "item_rest": c[0, 1:].sum() / np.sqrt(c[0, 0] * rest.sum()),
        "alpha_if_dropped": 7 / 6 * (1 - rest.trace() / rest.sum()),
    }
    assert table.loc["a"].to_dict() == pytest.approx(expected)


def test_booklets_have_no_alpha_and_a_constant_item_no_correlation(frame):
    frame = frame.assign(a=frame.a.mask(FOCAL == 0), b=frame.b.mask(FOCAL == 1), c=1)
    with pytest.warns(Notice, match="no alpha"):
        table = jaxirt.item_statistics(frame)
    assert np.isnan(table.attrs["alpha"])
    assert list(table.index[table.item_rest.isna()]) == ["c"]
    assert table.alpha_if_dropped["a"] == pytest.approx(jaxirt.item_statistics(frame.drop(columns="a")).attrs["alpha"])


def test_scores_come_from_the_key_the_order_or_evenly_spaced_numbers(frame):
    words = frame.map(["never", "seldom", "often", "always"].__getitem__)
    ranked = jaxirt.read(words, order=["never", "seldom", "often", "always"])
    np.testing.assert_allclose(jaxirt.item_statistics(ranked)["mean"], frame.mean())
    np.testing.assert_allclose(jaxirt.item_statistics(frame + 1)["mean"], frame.mean() + 1)
    keyed = jaxirt.item_statistics(jaxirt.read(frame, key={"d": 2}))
    np.testing.assert_allclose(keyed["mean"], frame.assign(d=frame.d == 2).mean())
    for unclear in (words, frame.replace(3, 9)):
        with pytest.raises(DataError, match="missing="):
            jaxirt.item_statistics(unclear)
    with pytest.raises(DataError, match="key="):
        jaxirt.item_statistics(frame, "nrm")


def test_a_result_stands_for_its_responses(lsat7, bock):
    pd.testing.assert_frame_equal(jaxirt.item_statistics(lsat7), jaxirt.item_statistics("lsat7"))
    no_fit = replace(jaxirt.from_parameters(bock.parameters, "nrm"), responses=bock.responses)
    pd.testing.assert_frame_equal(jaxirt.distractors(no_fit), jaxirt.distractors(bock))
    for check, saved in product((jaxirt.item_statistics, jaxirt.distractors), (lsat7, bock)):
        with pytest.raises(DataError, match="in its place"):
            check(replace(saved, responses=None))


def test_distractors_against_scores_from_the_other_items(bock):
    table, answers = jaxirt.distractors(bock), bock.responses.to_frame()
    own = table[table["item"] == "Item.2"]
    by_option = bock.score(answers.drop(columns="Item.2")).theta.groupby(answers["Item.2"])
    np.testing.assert_allclose(own.mean_ability, by_option.mean(), atol=1e-5)
    np.testing.assert_array_equal(own.n, by_option.size())
    np.testing.assert_allclose(own.share, by_option.size() / len(answers))
    np.testing.assert_array_equal(table.slope, bock.parameters.query("parameter == 'slope'").estimate)
    assert not table.keyed.any() and not table.likely_key.any()


@pytest.mark.parametrize("key", ["444", "424", "434"])
def test_a_wrong_key_is_flagged(bock, key):
    table = jaxirt.distractors(jaxirt.read("bock1997", key=key))
    assert "".join(table.category[table.keyed]) == key
    assert table[table.likely_key][["item", "category"]].to_numpy().tolist() == [["Item.2", "4"]] * (key != "444")


def test_a_rare_option_never_looks_correct_but_a_rare_or_flat_key_is_no_shelter():
    counts = np.array([[300, 200, 3], [300, 200, 30], [2, 300, 200], [0, 300, 200], [90, 270, 240]], float)
    means = np.array([[0.3, -0.5, 3], [0.3, -0.5, 1], [-0.2, 0.3, -0.5], [0, 0.3, -0.5], [0.1, 0.2, -0.3]])
    likely = _likely_keys(np.tile([True, False, False], (5, 1)), counts, counts, means, np.ones((5, 1)))
    assert np.argwhere(likely).tolist() == [[1, 2], [2, 1], [3, 1], [4, 1]]


def test_dif_with_anchors_agrees_with_mirt(frame):
    table = scan(frame, anchors=list("abcd"))
    assert list(table.status) == ["anchor"] * 4 + ["ok"] * 4 and table.chi2[:4].isna().all()
    for name, tolerance in {"chi2": 0.02, "df": 0, "signed_effect": 1e-3, "unsigned_effect": 1e-3}.items():
        np.testing.assert_allclose(table[name][4:], MIRT[name], atol=tolerance)
    np.testing.assert_allclose(table.p_value[4:], stats.chi2.sf(table.chi2[4:], table.df[4:]))
    curves = table.attrs["curves"]
    gap, density = curves.of("g").diff(axis=1)["1"], stats.norm(curves.means[1], curves.variances[1] ** 0.5).pdf
    assert np.average(gap, weights=density(gap.index)) == pytest.approx(table.signed_effect["g"], abs=1e-6)
    assert (curves.of("a")["0"] == curves.of("a")["1"]).all()


def test_purification_clears_the_fair_items(frame):
    table = scan(frame)
    assert list(table.index[table.flagged]) == list(table.index[~table.anchor]) == ["e", "g"]
    assert list(table.favours[table.flagged]) == ["0", "0"]
    np.testing.assert_allclose(table.chi2[table.flagged], scan(frame, anchors=list("abcdfh")).chi2.dropna(), atol=0.02)


def test_options_and_items_that_a_group_never_has(frame):
    focal = FOCAL == 1
    frame = frame.assign(e=frame.e.mask(focal), f=frame.f.mask(focal, 2), g=frame.g.mask(focal & (frame.g == 1), 0))
    with pytest.warns(Notice, match="not testable: 'e'"):
        table = scan(frame.assign(h=frame.h.mask(focal & (frame.h == 0), 1)), anchors=list("abcd"))
    assert list(table.status[4:]) == ["not testable", "ok", "ok", "ok"]
    assert list(table.df[4:]) == [0, 3, 4, 3] and table.flagged[5:].all()
    curves = table.attrs["curves"]
    assert curves.of("e")["1"].isna().all() and (curves.of("f")["1"] == 2).all()
    assert curves.of("g")["1"].iloc[[0, -1]].tolist() == pytest.approx([0, 3], abs=0.05)
    assert curves.of("h")["1"].iloc[[0, -1]].tolist() == pytest.approx([1, 2], abs=0.05)


@pytest.mark.parametrize(("model", "df"), [("1pl", 2), ("3pl", 4), ("normal-ogive", 4), ("grm", 8), ("nrm", 12)])
def test_every_family_in_three_groups(model, df):
    rng, group = np.random.default_rng(2), np.arange(3000) % 3
    latent = (rng.normal(size=3000) + 0.4 * group)[:, None] + rng.normal(size=(3000, 10))
    latent[:, 0] += group == 2
    scores = np.digitize(latent, [-1, 0, 1] if model in ("grm", "nrm") else [0.5])
    table = jaxirt.dif(jaxirt.read(scores, group=group), model, level=0.01)
    assert list(table.flagged) == [True] + [False] * 9
    assert (table.df == df).all() and (table.status == "ok").all() and table.focal.iloc[0] == "2"
    assert table.favours.isna().all() if model == "nrm" else table.favours.iloc[0] == "2"


def test_corrections_agree_with_p_adjust():
    p = np.array([0.04, np.nan, 0.01, 0.03, 0.6])
    np.testing.assert_allclose(adjusted(p, "holm"), [0.09, np.nan, 0.04, 0.09, 0.6])
    np.testing.assert_allclose(adjusted(p, "benjamini-hochberg"), [0.16 / 3, np.nan, 0.04, 0.16 / 3, 0.6])
    np.testing.assert_array_equal(adjusted(p, "none"), p)


def test_dif_refuses_what_it_cannot_test(frame):
    for name, value in [("anchors", ["z"]), ("anchors", []), ("anchors", list(frame)), ("level", 5), ("correction", 1)]:
        with pytest.raises(DataError, match=f"{name}="):
            scan(frame, **{name: value})
    with pytest.raises(DataError, match="group="):
        jaxirt.dif(frame, MODELS)
    with pytest.raises(DataError, match="weights="):
        jaxirt.dif(jaxirt.read(frame, group=FOCAL, weights=FOCAL + 1), MODELS)
