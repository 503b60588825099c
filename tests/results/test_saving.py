import json
import os
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import jaxirt

SAVED = Path(__file__).parent / "saved"
STUDY = SAVED.parent.parent / "studies/saved/v3/study.json"


def test_a_fit_opens_whole(bock, tmp_path):
    bock.save(tmp_path / "bank.json")
    loaded = jaxirt.load(tmp_path / "bank.json")
    assert isinstance(loaded, jaxirt.Fit) and str(loaded) == str(bock)
    assert loaded.parameters.equals(bock.parameters) and loaded.score("bock1997").equals(bock.score("bock1997"))
    assert (loaded.log_likelihood, loaded.bic, list(loaded.history)) == (
        bock.log_likelihood,
        bock.bic,
        list(bock.history),
    )


@pytest.mark.parametrize("path", sorted(SAVED.glob("*.json")), ids=lambda path: path.stem)
def test_files_in_every_released_format_open(path, tmp_path):
    document, loaded = json.loads(path.read_text()), jaxirt.load(path)
    assert type(loaded).__name__.lower() == document["kind"]
    assert_allclose(loaded.parameters["estimate"], np.array([row["estimate"] for row in document["parameters"]], float))
    loaded.save(tmp_path / "again.json")
    assert json.loads((tmp_path / "again.json").read_text())["details"].items() >= document["details"].items()
    covariates = {name: list(range(5)) for name, _ in loaded.design.covariates} or None
    assert np.isfinite(loaded.score(jaxirt.simulate(loaded, 5, covariates=covariates, seed=0)).to_numpy()).all()


def test_an_interrupted_save_leaves_the_old_file(lsat7, tmp_path, monkeypatch):
    path = tmp_path / "bank.json"
    path.write_text("old")

    def interrupt(_):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        lsat7.save(path)
    assert path.read_text() == "old" and list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[:-200], "cut off"),
        (lambda text: "[1, 2]", "not a file that jaxirt saved"),
        (lambda text: text.replace('"version": 4', '"version": 99'), "later jaxirt"),
    ],
)
def test_a_file_that_cannot_be_opened_says_why(lsat7, tmp_path, change, message):
    path = tmp_path / "bank.json"
    lsat7.save(path)
    path.write_text(change(path.read_text()))
    with pytest.raises(jaxirt.DataError, match=message):
        jaxirt.load(path)


def test_labels_stay_text_in_a_notebook():
    page = jaxirt.from_parameters(pd.DataFrame({"item": ["<script>"], "slope": 1, "intercept": 0}))._repr_html_()
    assert "&lt;script&gt;" in page and "<script>" not in page


def places(value, path=()):
    inner = value.items() if isinstance(value, dict) else enumerate(value[:2]) if isinstance(value, list) else ()
    return [path, *(place for key, each in inner for place in places(each, (*path, key)))]


@pytest.mark.parametrize("path", [*sorted(SAVED.glob("*.json")), STUDY], ids=lambda path: path.stem)
@settings(max_examples=100)
@given(data=st.data())
def test_a_damaged_file_opens_or_says_so(path, data, tmp_path_factory):
    document = json.loads(path.read_text())
    *parents, last = data.draw(st.sampled_from(places(document)[1:]))
    parent, new = (
        reduce(getitem, parents, document),
        data.draw(st.sampled_from([..., None, -1, 1e999, "x", [], {}, [[]]])),
    )
    parent.pop(last) if new is ... else parent.__setitem__(last, new)
    (damaged := tmp_path_factory.getbasetemp() / "damaged.json").write_text(json.dumps(document))
    try:
        result = jaxirt.load(damaged)
    except jaxirt.DataError as error:
        assert str(damaged) in str(error)
    else:
        assert str(result)
