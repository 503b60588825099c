"""Against R mirt 1.46.1 (experiments/agreement_fit.py), and against sums over every possible pattern of answers."""

from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import jaxirt
from jaxirt.checking import ability_grid, item_fit, model_fit, observed
from jaxirt.checking.merging import merged
from jaxirt.encoding import fingerprint
from jaxirt.results import table
from jaxirt.results.posterior import Posterior

ITEMS = list("abcdef")
SIZES = [2, 2, 3, 4, 3, 4]
MODELS = dict(zip(ITEMS, ["2pl", "2pl", "grm", "grm", "gpcm", "gpcm"], strict=True))
ESTIMATES = {
    "a": [1.727128, 1.65369],
    "b": [1.594589, 1.756376],
    "c": [1.570136, 1.571613, -0.136722],
    "d": [1.810582, 1.743133, -0.125514, -1.792877],
    "e": [1.221218, 0.635944, 1.204046],
    "f": [0.974405, 0.510154, 0.557148, -0.190852],
}
COLUMNS = ["parameter", "item", "category", "factor", "group", "estimate"]


@pytest.fixture(scope="module")
def scores():
    rng = np.random.default_rng(0)
    return np.digitize(rng.normal(size=(1000, 1)) + rng.normal(size=(1000, 6)), [-1, 0, 1]).clip(0, np.add(SIZES, -1))


@pytest.fixture(scope="module")
def mixed(scores):
    """What `fit` finds for the scores, without the time that it takes to compile."""
    rows = []
    for item, (slope, *intercepts) in ESTIMATES.items():
        options = [None] if MODELS[item] == "2pl" else range(1, len(intercepts) + 1)
        rows.append(("slope", item, None, None, None, slope))
        rows += [("intercept", item, option, None, None, at) for option, at in zip(options, intercepts, strict=True)]
    return replace(as_estimated(given(rows, MODELS), "item.notna()")[0], responses=read(scores))


def read(cells, **background):
    return jaxirt.read(cells, items=ITEMS[: cells.shape[1]], **background)


def with_gaps(scores, share=0.2):
    return np.where(np.random.default_rng(1).random(scores.shape) < share, np.nan, scores)


def given(rows, model):
    return jaxirt.from_parameters(pd.DataFrame(rows, columns=COLUMNS, dtype=object), model)


def binary_rows(slopes, factors=(None,) * 6):
    rows = [
        ("slope", item, None, factor, None, slope) for item, factor, slope in zip(ITEMS, factors, slopes, strict=True)
    ]
    return rows + [("intercept", item, None, None, None, 0.3 + 0.1 * k) for k, item in enumerate(ITEMS)]


def with_groups(calibration):
    rows = calibration.parameters[COLUMNS].values.tolist()
    moments = [("mean", "x", 0), ("variance", "x", 1), ("mean", "y", 0.2), ("variance", "y", 1.3)]
    return given(rows + [(name, None, None, None, group, value) for name, group, value in moments], MODELS)


def as_estimated(calibration, query):
    """The calibration, with the rows that match marked as estimates, and a unit direction for each of those."""
    rows = calibration.parameters.eval(f"parameter != 'difficulty' & ({query})", engine="python").to_numpy()
    columns = calibration.columns | {"status": np.where(rows, table.OK, table.FIXED)}
    return replace(calibration, columns=columns), np.eye(len(rows))[rows]


def every_pattern(calibration, group=0):
    """All patterns, and their probabilities by Gauss-Hermite quadrature."""
    scale, m = calibration.arrays.scale, len(calibration.design.factors)
    own, (x, w) = (scale.groups or [scale])[group], np.polynomial.hermite_e.hermegauss(81 if m == 1 else 41)
    nodes, weights = np.array(list(product(x, repeat=m))), np.prod(list(product(w / w.sum(), repeat=m)), axis=1)
    curves = calibration.curves(((own.mean + own.sd * (nodes @ own.root.T) - scale.mean) / scale.sd).T)
    patterns = np.array(list(product(*map(range, calibration.design.options.sum(axis=1)))))
    return patterns, curves[np.arange(len(curves)), patterns].prod(axis=1) @ weights


def brute_m2(calibration, directions, samples):
    """From each group's scores, with numerical derivatives along `directions` in the parameter table."""
    sizes, scoring = calibration.design.options.sum(axis=1), observed.Observed.of(calibration, read(samples[0])).values
    residuals, derivatives = [], []

    def moved(step, group):
        columns = calibration.columns | {"estimate": calibration.columns["estimate"] + step}
        return every_pattern(replace(calibration, columns=columns), group)[1]

    for group, sample in enumerate(samples):
        patterns, chances = every_pattern(calibration, group)
        centre = chances @ scoring[np.arange(6), patterns]

        def margins(cells, centre=centre):
            x = scoring[np.arange(6), np.nan_to_num(cells).astype(int)] - centre + 0 * cells
            shares = [(cells[:, i] == c) + 0 * cells[:, i] for i in range(6) for c in range(1, sizes[i])]
            return np.column_stack(shares + [x[:, i] * x[:, j] for i, j in combinations(range(6), 2)])

        every, seen = margins(patterns), margins(sample)
        inside = 1.0 * np.isfinite(seen)
        root = np.linalg.cholesky(np.cov(every.T, aweights=chances, ddof=0) * (inside.T @ inside))
        rises = [(moved(1e-5 * way, group) - moved(-1e-5 * way, group)) @ every / 2e-5 for way in directions]
        residuals.append(np.linalg.solve(root, np.nansum(seen - chances @ every, axis=0)))
        derivatives.append(np.linalg.solve(root, (np.reshape(rises, (-1, len(root))) * inside.sum(axis=0)).T))
    residuals, derivatives = np.concatenate(residuals), np.vstack(derivatives)
    step, _, rank, _ = np.linalg.lstsq(derivatives, residuals, rcond=1e-8)
    return [((residuals - derivatives @ step) ** 2).sum(), len(residuals) - rank]


def check_m2(calibration, directions, *samples, **background):
    found = jaxirt.model_fit(calibration, read(np.vstack(samples), **background))
    np.testing.assert_allclose(found[["m2", "df"]], brute_m2(calibration, directions, samples), rtol=1e-4)


def test_binary_items_agree_with_mirt(lsat7):
    items, whole, persons = jaxirt.item_fit(lsat7), jaxirt.model_fit(lsat7), jaxirt.person_fit(lsat7)
    np.testing.assert_allclose(items["s_x2"], [4.75054, 14.45345, 1.27266, 5.23648, 0.94094], atol=1e-3)
    assert list(items["df"]) == [2] * 5 and list(items.index) == list(lsat7.design.items)
    assert items["p_adjusted"].min() == pytest.approx(5 * np.exp(-14.45345 / 2), rel=1e-3)
    figures = whole[["m2", "df", "rmsea", "rmsea_upper", "srmsr"]]
    np.testing.assert_allclose(figures, [11.93841, 5, 0.03727, 0.06497, 0.03196], rtol=1e-3)
    assert stats.ncx2.cdf(whole["m2"], 5, whole["rmsea_lower"] ** 2 * 5 * 999) == pytest.approx(0.95, abs=1e-4)
    np.testing.assert_allclose(jaxirt.q3(lsat7)["q3"][:4], [-0.13448, -0.21374, -0.01211, 0.0087], atol=1e-4)
    first = persons.iloc[0][["lz_uncorrected", "infit", "outfit"]]
    np.testing.assert_allclose(first, [0.52715, 0.81291, 0.74734], atol=1e-4)


def test_a_mixed_test_agrees_with_mirt(mixed, scores, monkeypatch):
    items = jaxirt.item_fit(mixed)
    np.testing.assert_allclose(items["s_x2"], [13.19192, 6.18659, 27.95104, 13.99653, 20.76622, 14.79339], atol=1e-3)
    assert list(items["df"]) == [9, 9, 15, 16, 15, 15]
    assert jaxirt.model_fit(mixed)["srmsr"] == pytest.approx(0.01524, abs=1e-5)
    z = np.linspace(-7, 7, 1401)  # scores from a grid, since compiling the scorer for a mixed test takes seconds
    posterior = mixed.curves(z[None])[np.arange(6), scores].prod(axis=1) * stats.norm.pdf(z)
    peaks = posterior.argmax(axis=1)
    below, at, above = np.log([posterior[np.arange(1000), peaks + step] for step in (-1, 0, 1)])
    found = {
        "eap": posterior @ z / posterior.sum(axis=1),
        "map": z[peaks] + 0.005 * (below - above) / (below + above - 2 * at),
    }
    monkeypatch.setattr(observed.Observed, "abilities", lambda _, method: found[method][:, None])
    np.testing.assert_allclose(jaxirt.q3(mixed)["q3"][:3], [-0.15763, -0.11551, -0.14326], atol=1e-4)
    persons = jaxirt.person_fit(mixed)[:3]
    theirs = [[0.29026, 0.62056, 0.37755], [0.92715, 0.16723, 0.91609], [0.86564, 0.42041, 0.59184]]
    np.testing.assert_allclose(persons[["lz_uncorrected", "infit", "outfit"]].T, theirs, atol=1e-4)


@pytest.mark.parametrize("share", [0, 0.2])
def test_m2_of_a_mixed_test(mixed, scores, share):
    check_m2(*as_estimated(mixed, "item.notna()"), with_gaps(scores, share))


@pytest.mark.parametrize("query", ["item.notna() | group == 'y'", "item > 'b' | group.notna()", "item == 'none'"])
def test_m2_with_groups_anchors_and_given_parameters(mixed, scores, query):
    cells, group = with_gaps(scores), np.repeat(["x", "y"], 500)
    check_m2(*as_estimated(with_groups(mixed), query), cells[:500], cells[500:], group=group)


def test_a_common_slope_counts_once(scores):
    calibration, directions = as_estimated(given(binary_rows([1.5] * 6), "1pl"), "item.notna()")
    right, slopes = 1.0 * (scores > 0), (calibration.parameters["parameter"] == "slope").to_numpy()
    check_m2(calibration, [1.0 * slopes, *directions[directions @ slopes == 0]], right)
    data = read(right)
    assert list(jaxirt.item_fit(replace(calibration, responses=data))["df"]) == [5 - 1] * 6
    assert list(jaxirt.item_fit(given(binary_rows([1.5] * 6), "1pl"), data)["df"]) == [5] * 6


def test_m2_with_correlated_factors_guessing_and_nominal_options(scores):
    rows = binary_rows(np.linspace(1, 2, 6), "FFFGGG")[:-1]
    rows = [row for row in rows if row[1] != "f"] + [("guessing", "a", None, None, None, 0.2)]
    for option, slope, intercept in [("0", -0.2, 0.3), ("1", -0.9, 0), ("2", 1.1, -0.3)]:
        rows += [("slope", "f", option, "G", None, slope), ("intercept", "f", option, None, None, intercept)]
    rows.append(("correlation", None, None, "F:G", None, 0.6))
    calibration = given(rows, dict.fromkeys(ITEMS, "2pl") | {"a": "3pl", "b": "normal-ogive", "f": "nrm"})
    assert list(observed.Observed.of(calibration, read(scores[:, :1])).values[-1]) == [1, 0, 2]
    check_m2(*as_estimated(calibration, "item != 'c'"), 1.0 * scores.clip(0, [1, 1, 1, 1, 1, 2]))


def test_chances_given_the_total_are_those_of_every_pattern(mixed):
    (patterns, chances), own = every_pattern(mixed), observed.Observed.of(mixed, None)
    grid = ability_grid.grid_for(own, 6)
    taken, totals = np.array([[1] * 6, [1] * 6, [0, 1, 1, 0, 0, 1], [1, 0, 0, 1, 0, 0]], bool), np.array([7, 1, 5, 2])
    found, _ = item_fit.given_totals(mixed.curves(grid.nodes), own.values, taken, totals, grid.weights(0 * totals))
    for row, items, total in zip(found, taken, totals, strict=True):
        alike = chances * (patterns @ items == total)
        expected = np.tensordot(alike / alike.sum(), patterns[..., None] == np.arange(4), 1) * items[:, None]
        np.testing.assert_allclose(row, expected, atol=1e-7)


def test_s_x2_has_its_mean_with_gaps_weights_and_groups(mixed):
    truth, rng, sums = with_groups(mixed), np.random.default_rng(2), []
    (patterns, first), (_, second) = every_pattern(truth), every_pattern(truth, 1)
    for _ in range(25):
        cells = np.vstack([rng.choice(patterns, 500, p=chances / chances.sum()) for chances in (first, second)])
        cells = np.where(rng.random(cells.shape) < 0.3, np.nan, cells)
        data = read(cells, group=np.repeat(["x", "y"], 500), weights=rng.uniform(1, 9, 1000))
        sums.append(jaxirt.item_fit(truth, data)[["s_x2", "df"]].sum())
    statistic, df = np.sum(sums, axis=0)
    assert abs(statistic - df) < 4 * np.sqrt(2 * df)


def test_merging_keeps_every_count_and_leaves_no_sparse_cell():
    rng = np.random.default_rng(0)
    sizes = rng.poisson(np.linspace(0.5, 30, 12))[:, None]
    counts = np.stack([rng.multinomial(sizes[:, 0], [0.25] * 4), sizes * rng.dirichlet([1] * 4, 12)], axis=2)
    cells = merged(counts)
    np.testing.assert_allclose(cells.sum(axis=(0, 1)), sizes.sum())
    assert cells[cells[..., 1] > 0, 1].min() >= 1
    assert not len(merged(np.array([[[1, 0.4], [0, 0.6]]])))


def test_lz_is_snijders_statistic_and_ignores_gaps(lsat7):
    data = jaxirt.read("lsat7").to_frame().astype(float)
    data.iloc[::2, 0], data.iloc[1, 1:], data.iloc[3] = np.nan, np.nan, np.nan
    found, theta = jaxirt.person_fit(lsat7, data), lsat7.score(data, "map")["theta"].to_numpy()
    slope, intercept = lsat7.arrays.items[:, 0].T
    for person in (500, 701):
        y = data.iloc[person].to_numpy()
        logit = slope * theta[person] + intercept + 0 * y
        p = 1 / (1 + np.exp(-logit))
        c = np.nansum(p * (1 - p) * slope * logit) / np.nansum(p * (1 - p) * slope**2)
        lz = (np.nansum((y - p) * logit) - c * theta[person]) / np.nansum(p * (1 - p) * (logit - c * slope) ** 2) ** 0.5
        assert found["lz"][person] == pytest.approx(lz, abs=1e-5)
    assert found["lz"][[1, 3]].isna().all() and list(found["n"][:4]) == [4, 1, 4, 0]


def test_person_fit_holds_its_level_and_finds_reversed_answers():
    rng, slope, intercept = np.random.default_rng(3), np.tile([1.0, 1.5, 2], 10), np.linspace(-3, 3, 30)
    names = [f"q{k}" for k in range(30)]
    truth = jaxirt.from_parameters({"item": names, "slope": slope, "intercept": intercept})
    cells = 1 * (rng.logistic(size=(4000, 30)) < slope * rng.normal(size=(4000, 1)) + intercept)
    cells[0] = intercept < 0
    p_values = jaxirt.person_fit(truth, jaxirt.read(cells, items=names))["p_value"]
    assert p_values[0] < 1e-6 and 0.03 < (p_values < 0.05).mean() < 0.06 and (p_values < 0.01).mean() < 0.015


def test_q3_is_pairwise_and_weighted(scores, monkeypatch):
    calibration = given(binary_rows([1.5] * 6), "2pl")
    monkeypatch.setattr(observed, "_BLOCK", 12 * 500)
    cells, weights = with_gaps(scores > 0), np.arange(1000) % 3 + 1
    cells[:500, 0], cells[500:, 1] = np.nan, np.nan
    expected = calibration.curves(calibration.score(read(cells))[["theta"]].T)[:, 1].T
    correlations = pd.DataFrame((cells - expected).repeat(weights, axis=0)).corr().to_numpy()
    pairs = jaxirt.q3(calibration, read(cells, weights=weights))
    np.testing.assert_allclose(pairs["q3"], correlations[np.triu_indices(6, 1)], atol=1e-9)
    assert list(pairs.iloc[0][["item", "other", "n"]]) == ["a", "b", 0]


def test_only_the_fitted_responses_cost_degrees_of_freedom(lsat7, tmp_path):
    data = lsat7.responses.to_frame()
    lsat7.save(tmp_path / "fit.json")
    again = jaxirt.item_fit(jaxirt.load(tmp_path / "fit.json"), data.iloc[::-1, ::-1])
    pd.testing.assert_frame_equal(again, jaxirt.item_fit(lsat7))
    assert list(jaxirt.item_fit(lsat7, data.iloc[:, 1:])["df"]) == [0, 1, 1, 1, 1]
    with pytest.warns(jaxirt.Notice, match="not the responses that were fitted"):
        part = jaxirt.item_fit(lsat7, data.iloc[1:, 1:])
    assert list(part["df"]) == [0, 3, 3, 3, 3] and np.isnan(part["p_value"].iloc[0])


def test_a_saved_posterior_knows_its_responses_by_more_than_their_number(lsat7):
    data, columns = lsat7.responses.to_frame(), lsat7.columns
    saved = Posterior(
        design=lsat7.design,
        columns=columns,
        draws=columns["estimate"][None, None],
        ability_moments=np.ones((2, 1000, 1)),
        persons=data.index,
        statistics={},
        **{"n_persons": 1000, "sampler": "", "priors": "", "seed": 0, "warmup": 0, "thin": 1},
    )
    saved.run["responses"] = fingerprint(lsat7.design, lsat7.responses)
    assert list(jaxirt.item_fit(saved, data)["df"]) == [2] * 5
    data.iloc[0, 0] = 1 - data.iloc[0, 0]
    with pytest.warns(jaxirt.Notice, match="not the responses that were fitted"):
        assert list(jaxirt.item_fit(saved, data)["df"]) == [4] * 5


def test_refusals(mixed, scores, bock, monkeypatch):
    routed = scores.astype(float)
    routed[scores[:, :4].sum(axis=1) < 4, 4:] = np.nan
    for check in (jaxirt.item_fit, jaxirt.model_fit):
        with pytest.raises(jaxirt.DataError, match="missing whatever the ability"):
            check(mixed, read(routed))
        with pytest.raises(jaxirt.DataError, match="group="):
            check(with_groups(mixed), read(scores))
    with pytest.raises(jaxirt.DataError, match="sampling weights"):
        jaxirt.model_fit(mixed, read(scores, weights=np.arange(1000) + 1))
    with pytest.raises(jaxirt.DataError, match="no degrees of freedom"):
        jaxirt.model_fit(bock)
    with pytest.raises(jaxirt.DataError, match="fit= must"):
        jaxirt.q3("lsat7")
    monkeypatch.setattr(model_fit, "MAX_MARGINS", 20)
    with pytest.raises(jaxirt.DataError, match="some of the items"):
        jaxirt.model_fit(mixed)
