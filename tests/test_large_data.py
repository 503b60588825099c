"""Sparse and wide data take other routes, which must end where the plain ones do."""

from contextlib import contextmanager
from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from reference import binary, frame, nominal, of_models, values
from scipy.sparse import csr_array

import jaxirt
from jaxirt import encoding, fitting, memory, preparation, targeting
from jaxirt.core import tiles, tiling
from jaxirt.core.tiling import tiled
from jaxirt.data import reading, responses
from jaxirt.samplers import SAMPLERS, approximation, roots


def as_long(wide):
    return wide.rename_axis("id").melt(var_name="item", value_name="resp", ignore_index=False).dropna().reset_index()


@given(st.integers(0, 10**6), st.booleans())
def test_tiles_hold_every_answer_once_in_room_that_follows_their_number(seed, booklets):
    generator = np.random.default_rng(seed)
    n_forms, n_persons, n_items = (3, 3500, 60) if booklets else (400, 400, 3000)
    forms = generator.random((n_forms, n_items)) < generator.pareto(3, (n_forms, 1)) * 10 / n_items + booklets / 5
    codes = generator.integers(1, 4, (n_persons, n_items)) * forms[np.arange(n_persons) % n_forms]
    wanted = generator.permuted(np.tile([1, 2, 3], (n_items, 1)), axis=1)[:, :2]
    data, found = tiled(csr_array(codes), wanted), np.zeros((n_persons + 1, n_items + 1, 3))
    for columns, persons, own in data.parts:
        assert (own.answered is None) == booklets
        chosen = own.chosen.reshape(*persons.shape, -1, 2)
        answered = np.ones_like(chosen[..., 0]) if booklets else own.answered
        np.add.at(found, (persons[:, :, None], columns[:, None]), np.concatenate([chosen, answered[..., None]], 3))
    assert_array_equal(found[:-1, :-1], np.dstack([codes[:, :, None] == wanted, codes > 0]))
    assert sum(part.data.chosen.size for part in data.parts) < 2 * 40 * np.count_nonzero(codes)


@pytest.mark.parametrize("lanes", [2, 3, 5])
def test_tiles_abreast_count_each_answer_once(lanes, monkeypatch):
    answers = np.random.default_rng(0).choice(3, (100, 400), p=[0.98, 0.01, 0.01]).astype(np.int8)
    data = tiled(csr_array(answers), np.full((400, 1), 2, np.int8), grid=False)
    assert any(len(part.columns) % lanes for part in data.parts)
    monkeypatch.setattr(tiles, "_abreast", lambda *_: lanes)
    by_item = tiles.summed(lambda at, tile, sums: sums.at[at].add(tile.chosen.sum(axis=0)), data, jax.numpy.zeros(400))
    by_person = tiles.by_person(lambda _, __, tile: tile.chosen.sum(axis=1), data)
    assert_array_equal(by_item, (answers == 2).sum(axis=0))
    assert_array_equal(by_person, (answers == 2).sum(axis=1))


@pytest.mark.parametrize("omitted", [0, 0.1], ids=["booklets", "with omissions"])
def test_a_sparse_long_table_is_never_made_dense_and_gives_the_dense_results(omitted, monkeypatch):
    wide = frame(nominal(9000, [3, 2] * 15, missing=omitted)).assign(easy=1.0)
    wide = wide.mask((np.arange(31) - 4 * (np.arange(9000)[:, None] % 8)) % 31 >= 6)
    wide.iloc[:300, :-1] = np.nan
    dense = jaxirt.fit(wide, "nrm")
    expected = [dense.score(wide, method) for method in ("eap", "map")]
    monkeypatch.setattr(encoding, "LARGE", 0)
    monkeypatch.setattr(reading, "_SPARSE", (0, 1))
    monkeypatch.setattr(responses, "MAX_CELLS", 100_000)
    monkeypatch.setattr(preparation, "sample_size", lambda *_, **__: 1000)
    data = jaxirt.read(as_long(wide).sample(frac=1, random_state=0), items=list(wide))
    fit = jaxirt.fit(data, "nrm")
    assert fit.converged and fit.log_likelihood == pytest.approx(dense.log_likelihood, abs=1e-4)
    assert_allclose(fit.parameters[["estimate", "se"]], dense.parameters[["estimate", "se"]], atol=2e-4)
    order = data.persons.astype(int)
    for method, scores in zip(("eap", "map"), expected, strict=True):
        assert_allclose(fit.score(data, method), scores.loc[order], atol=1e-3)
    drawn = (fit.plausible_values(data, 1, seed=1)["pv1"].to_numpy() - expected[0]["theta"][order]) / expected[0]["se"][
        order
    ]
    assert drawn[drawn.index < 300].std() > 0.7  # they answered nothing that counts
    assert abs(drawn.mean()) < 0.06 and abs(drawn.std() - 1) < 0.05
    with pytest.raises(jaxirt.DataError, match="needs a cell for each pair"):
        jaxirt.sample(jaxirt.read(data, key=1), sampler="uniform")


def in_booklets(wide, n_forms, width):
    """Each person keeps `width` items. The first three persons keep none, and no one errs on the item `easy`."""
    (n_persons, n_items), wide = wide.shape, wide.assign(easy=1.0)
    firsts = np.arange(n_persons)[:, None] % n_forms * n_items // n_forms
    wide.iloc[:, :-1] = wide.iloc[:, :-1].mask((np.arange(n_items) - firsts) % n_items >= width)
    wide.iloc[:3, :-1] = np.nan
    return jaxirt.read(wide)


@contextmanager
def kept_sparse(data):
    """The responses as a list of answers, which the sparse routes take however few they are. No table may be built."""
    answers = replace(data, cells=data.answers())
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(encoding, "LARGE", 0)
        patch.setattr(targeting, "_MOST_LISTED", 0.5)
        yield answers
    assert "codes" not in vars(answers)


def test_sparse_responses_are_sampled_without_a_table():
    data = in_booklets(frame(binary(400, 9)[0]), 3, 4)
    with kept_sparse(data) as answers:
        sparse = jaxirt.sample(answers, chains=1, draws=300, seed=1)
        backwards = answers.select(list(range(10))[::-1])
        assert sparse.sampled_responses(backwards).is_sparse and "codes" not in vars(backwards)
    assert sparse.run["responses"] == encoding.fingerprint(sparse.design, data)
    assert (
        np.corrcoef(sparse.ability_moments[0, 3:, 0], jaxirt.fit(data, se=False).score(data)["theta"][3:])[0, 1] > 0.98
    )


def test_a_saved_sparse_posterior_knows_its_responses_and_goes_on(tmp_path, monkeypatch):
    data = in_booklets(frame(binary(400, 9)[0]), 3, 4)
    monkeypatch.setattr(encoding, "MAX_CELLS", 3999)
    monkeypatch.setattr(preparation, "sample_size", lambda *_, **__: 300)
    with kept_sparse(data) as answers:
        whole = jaxirt.sample(answers, chains=1, draws=60, seed=1)
        jaxirt.sample(answers, chains=1, draws=40, seed=1).save(tmp_path / "posterior.npz")
        saved = jaxirt.load(tmp_path / "posterior.npz")
        assert_allclose(saved.extend(answers, draws=20).draws, whole.draws, atol=1e-3)
        saved.sampled_responses(data)
        with pytest.raises(jaxirt.DataError, match="does not hold the responses"):
            saved.sampled_responses(answers.take(np.arange(400)[::-1]))


@pytest.mark.parametrize(
    ("sampler", "models", "factors"),
    [
        ("auto", ["2pl"], 2),
        ("metropolis", ["1pl", "3pl", "grm", "nrm"], 1),
        ("rejection", ["2pl"], 1),
        ("albert", ["normal-ogive"], 2),
    ],
)
def test_a_sweep_over_a_list_of_answers_is_that_over_the_table(sampler, models, factors, float64, monkeypatch):
    models = (models * 12)[:12]
    data, kernel = in_booklets(of_models(300, models), 4, 4), SAMPLERS[sampler]
    design = jaxirt.design.design_for(data, dict(zip(data.items, [*models, models[0]], strict=True)), factors)
    table = targeting.set_up(design, data, jaxirt.Priors(), None, False)
    with kept_sparse(data) as answers:
        listed = targeting.set_up(design, answers, jaxirt.Priors(), None, True)
    # Albert's sampler draws a number for each cell, so give it the same one for all.
    monkeypatch.setattr("jaxirt.samplers.albert.positive_normal", lambda _, mean: abs(mean) + 0.5)
    (target, x), results = table.starts()[0], []
    anchored = np.isin(np.arange(x.size), target.estimated).reshape(target.model.free.shape)
    for each in (target, listed.target(anchored)):
        centre = approximation.unconstrained(each, x)
        cells = approximation._settled(each, approximation._no_cells(each), centre, 3)
        near = approximation.Approximation(cells, centre, 0.05 * np.eye(len(centre)))
        z = np.random.default_rng(0).standard_normal((each.model.n_factors, each.n_persons), np.float32)
        state = kernel.init(each, near, approximation.density_and_gradient(each, cells, centre, z)[0][1])
        moved = jax.jit(kernel.sweep)(jax.random.key(0), each, near, state, True)[0].position
        assert np.abs(moved.abilities - state.position.abilities).mean() > 0.2
        results.append((*moved, approximation.item_roots(each, cells, centre, each.model.alone)))
    assert each.answered.shape == (1, 1216)
    for dense, sparse in zip(*results, strict=True):
        assert_allclose(sparse, dense, atol=1e-3)


FOUR = {name: list(range(first, 24, 4)) for first, name in enumerate("ABCD")}
TESTLETS = {"general": [*range(24), "easy"], "a": list(range(7)), "b": list(range(7, 13)), "c": list(range(13, 21))}


def both_ways(data, monkeypatch, *arguments, **settings):
    dense = jaxirt.fit(data, *arguments, **settings)
    monkeypatch.setattr(preparation, "sample_size", lambda *_, **__: 500)
    monkeypatch.setattr(responses, "MAX_CELLS", 500 * len(data.items))
    monkeypatch.setattr(tiling, "_MOST_DENSE", 0)
    with kept_sparse(data) as answers:
        sparse = jaxirt.fit(answers, *arguments, **settings)
    assert dense.converged and sparse.converged
    return dense, sparse


@pytest.mark.parametrize("case", ["known", "known dlm", "dlm", "bfgs", "bifactor"])
def test_every_exact_fit_of_sparse_responses_is_the_dense_one(case, monkeypatch):
    generator = np.random.default_rng(0)
    abilities = generator.normal(size=(3200, 1))
    if case == "bifactor":
        loads = np.array([np.isin(range(24), items) for items in TESTLETS.values()]).T
        wide = pd.DataFrame(binary(3200, 24, missing=0.05, loads=loads, correlation=0)[0])
    else:
        wide = of_models(3200, ["2pl", "grm"] * 12, abilities=abilities, missing=0.05 * (case != "known"))
        wide.iloc[200:, :8] = wide.iloc[200:, :8].mask(np.arange(3000)[:, None] % 12 * np.ones(8) > 2)
    data = in_booklets(wide, 6, 11)
    settings = {
        "known": {"abilities": abilities},
        "known dlm": {"abilities": abilities, "method": "dlm"},
        "dlm": {"method": "dlm"},
        "bfgs": {"se": "bfgs"},
        "bifactor": {"factors": TESTLETS},
    }[case]
    dense, sparse = both_ways(data, monkeypatch, "2pl" if case == "bifactor" else "nrm", **settings)
    assert sparse.log_likelihood == pytest.approx(dense.log_likelihood, abs=1e-4)
    assert_allclose(sparse.parameters["estimate"], dense.parameters["estimate"], atol=1e-3)
    if case == "bfgs":  # which depends on the start
        assert (sparse.parameters["se"] / dense.parameters["se"]).median() == pytest.approx(1, abs=0.05)
    else:
        assert_allclose(sparse.parameters["se"], dense.parameters["se"], rtol=1e-3)


def test_a_sparse_fit_of_many_factors_is_the_dense_one_within_its_monte_carlo_error(monkeypatch):
    loads = np.array([np.isin(range(24), items) for items in FOUR.values()]).T
    data = in_booklets(pd.DataFrame(binary(3000, 24, missing=0.05, loads=loads, slope=1.5)[0]), 6, 12)
    dense, sparse = both_ways(data, monkeypatch, factors=FOUR | {"D": [*FOUR["D"], "easy"]})
    error = np.hypot(dense.log_likelihood_mcse, sparse.log_likelihood_mcse)
    assert abs(sparse.log_likelihood - dense.log_likelihood) < 4 * error
    ours, theirs = (each.parameters.dropna(subset="se") for each in (sparse, dense))
    assert ((ours["estimate"] - theirs["estimate"]).abs() <= 0.25 * theirs["se"]).all()
    assert_allclose(ours["se"], theirs["se"], rtol=0.05)


def test_sparse_booklets_with_no_link_are_said_to_have_no_common_scale(monkeypatch):
    wide = frame(binary(4000, 12)[0]).mask(np.arange(12) // 4 != np.arange(4000)[:, None] % 3)
    monkeypatch.setattr(encoding, "LARGE", 0)
    design = jaxirt.design.design_for(data := jaxirt.read(wide), "2pl", 1)
    assert "3 sets that no person links" in preparation.prepare(design, data, jaxirt.Priors(), tiled).notices[0]


@pytest.fixture(scope="module")
def benchmark():
    """Few persons and many items, of which a tenth are step functions."""
    cells, _, _, abilities = binary(128, 600, slope=1.5)
    cells[:, :60] = abilities > np.linspace(-1, 1, 60)
    return cells, (abilities[:, 0] - abilities.mean()) / abilities.std()


def test_many_held_items_do_not_stretch_the_scale(benchmark):
    cells, abilities = benchmark
    fit = jaxirt.fit(cells, se=False)
    scores = fit.score(cells)
    assert fit.converged and (values(fit, "slope", "status")[:60] == "regularised").mean() > 0.5
    assert abs(scores["theta"].mean()) < 0.01 and abs(scores["theta"].std(ddof=0) - 1) < 0.01
    assert np.corrcoef(scores["theta"], abilities)[0, 1] > 0.99


def test_standard_errors_without_the_whole_matrix_match_those_with_it(monkeypatch):
    cells = binary(128, 600, slope=1.0)[0]
    exact = jaxirt.fit(cells).parameters["se"]
    monkeypatch.setattr(fitting, "_WIDE", 0)
    ratio = jaxirt.fit(cells).parameters["se"] / exact
    assert ratio.between(0.97, 1.03).all() and 0 < abs(ratio.mean() - 1) < 0.003


def test_the_sampler_for_many_items_draws_from_the_same_posterior(monkeypatch):
    cells = binary(128, 40)[0]
    dense = jaxirt.sample(cells, chains=2, seed=1).parameters.query("parameter != 'difficulty'")
    monkeypatch.setattr(roots, "MOST_DENSE", 0)
    other = jaxirt.sample(cells, chains=2, seed=2).parameters.query("parameter != 'difficulty'")
    error = np.hypot(*(each["se"] / each["ess_bulk"] ** 0.5 for each in (dense, other)))
    assert other["ess_bulk"].min() > 400 and ((dense["estimate"] - other["estimate"]).abs() < 4 * error).all()
    assert (other["se"] / dense["se"]).mean() == pytest.approx(1, abs=0.02)


def test_a_job_too_large_for_memory_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr(memory, "host_bytes", lambda: 2**30)
    monkeypatch.setattr(memory, "accelerator_bytes", lambda: None)
    cells = np.resize([[0], [1]], (20, 1)) + np.zeros((20, 5000), np.int8)
    with pytest.raises(
        jaxirt.DataError, match=r"needs at least [\d.]+ GB of memory, and there is 1\.0 GB\. Lower chains="
    ):
        jaxirt.sample(cells, chains=4000, draws=8)
    with pytest.raises(jaxirt.DataError, match="Use fewer items or factors"):
        jaxirt.fit(cells, factors=3)


def test_two_hundred_small_samples_all_end_converged_and_finite():
    study = jaxirt.replicate(jaxirt.random_items(10), 50, 200, seed=1)
    table = study.estimates.query("status != 'not estimable' and parameter != 'difficulty'")
    assert study.fits["converged"].all() and np.isfinite(table[["estimate", "se"]]).all(axis=None)
    held = table.query("status == 'regularised'")
    assert len(held) and all(
        f"'{item}'" in study.fits["notices"][n] for n, item in held[["replication", "item"]].values
    )


@settings(max_examples=10)
@given(st.integers(0, 10**6))
def test_order_labels_and_layout_never_change_the_fit(seed):
    generator, wide = np.random.default_rng(seed), frame(nominal(400, [2, 3, 4, 3], missing=0.1))
    names = generator.permutation(list("ABCD"))
    keyed = jaxirt.fit(jaxirt.read(wide, key=1), "nrm").parameters
    moved = wide.map(lambda code: names[int(code)], na_action="ignore").sample(frac=1, random_state=generator)
    moved = moved.sample(frac=1, axis=1, random_state=generator)
    keyed["category"] = names[keyed["category"].astype(int)]
    for table in (moved, as_long(moved).sample(frac=1, random_state=generator)):
        both = pd.merge(keyed, jaxirt.fit(jaxirt.read(table, key=names[1]), "nrm").parameters, on=list(keyed)[:3])
        assert len(both) == 24
        assert_allclose(both[["estimate_x", "se_x"]], both[["estimate_y", "se_y"]], atol=1e-3)
