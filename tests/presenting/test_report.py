"""The notebook is run once, and its planted faults test the report."""

import base64
import json
import re
import shlex
import sys
from contextlib import chdir
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from matplotlib import pyplot

import jaxirt
from jaxirt.cli import main
from jaxirt.presenting import evidence, markup, screening
from jaxirt.presenting.findings import findings

DOCS = Path(__file__).parents[2] / "docs"
PAGE = (DOCS / "tutorial.md").read_text(encoding="utf-8")
CELLS = [
    "".join(cell["source"])
    for cell in json.loads((DOCS / "tutorial.ipynb").read_text(encoding="utf-8"))["cells"]
    if cell["cell_type"] == "code"
]


def blocks(language):
    return re.findall(rf"```{language}\n(.*?)\n```", PAGE, re.DOTALL)


class Parsed(HTMLParser):
    def __init__(self, page):
        super().__init__()
        self.tags, self.attributes, self.text = set(), [], ""
        self.feed(page)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data

    def values(self, name):
        return [value for key, value in self.attributes if key == name]


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    names = {"folder": tmp_path_factory.mktemp("notebook")}
    with chdir(names["folder"]):
        for cell in CELLS:
            exec(cell, names)
    pyplot.close("all")
    return names


@pytest.fixture
def no_pictures(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.pyplot", None)


def test_the_notebook_has_the_code_of_the_tutorial_which_shows_real_output(notebook):
    assert CELLS[1:] == blocks("python")
    assert blocks("text")[0].split() == str(notebook["draft"]).split()


def test_a_wrong_key_and_a_biased_item_come_first(notebook):
    top = notebook["draft"].attention.head(2)
    assert top[["item", "kind"]].to_numpy().tolist() == [["q4", "likely wrong key"], ["q9", "differs between groups"]]
    assert "chose 'C'" in top["detail"][0] and "'north'" in top["detail"][1]
    page = Parsed((notebook["folder"] / "draft.html").read_text(encoding="utf-8"))
    assert re.search(r"Needs attention\W*serious\W*q4: likely wrong key", page.text) and len(page.values("src")) == 4
    assert notebook["final"].attention["item"].tolist() == ["q9"]


def test_the_tutorials_commands_agree(notebook, no_pictures):
    with chdir(notebook["folder"]):
        for line in blocks("sh")[0].splitlines():
            result = CliRunner().invoke(main, shlex.split(line)[1:], catch_exceptions=False)
        assert result.stdout.strip() == str(notebook["final"])
        assert "'plot' extra" in Parsed(Path("results/report.html").read_text(encoding="utf-8")).text


def test_a_clean_test_shows_little(notebook):
    data = jaxirt.simulate(notebook["fit"], 2000, seed=1)
    found = findings(evidence.gathered(jaxirt.fit(data), data))
    assert len(found) <= 1 and set(found["severity"]) <= {"minor"}  # each check has its 5% of false alarms


def test_the_screen_of_a_long_test_finds_a_shift_and_a_change_of_slope():
    rng = np.random.default_rng(1)
    group, slope, intercept = rng.integers(0, 2, 3000), rng.uniform(1, 2, 100), rng.normal(size=100)
    theta = rng.normal(-0.5 * group)
    logits = np.outer(theta, slope) + intercept
    logits[:, 17] -= 0.8 * group
    logits[:, 71] += slope[71] * (theta + 0.5) * group
    data = jaxirt.read(logits > rng.logistic(size=logits.shape), group=group)
    found = screening.suspects(jaxirt.from_parameters({"slope": slope, "intercept": intercept}), data)
    assert set(found[:2]) == {"17", "71"} and len(found) == 10


def test_after_a_screen_p_values_allow_for_every_item(notebook, monkeypatch):
    monkeypatch.setattr(screening, "_LONG", 10)
    table = screening.differences(notebook["fit"], notebook["data"], "2pl")
    assert len(table) == 4 and table.index[table["flagged"]].tolist() == ["q9"]
    assert table["p_adjusted"]["q9"] == 12 * table["p_value"]["q9"]


def test_labels_stay_text_and_the_page_stands_alone(lsat7):
    names = ["<script>alert(1)</script>", '"><img src=x>', "$\\frac$ &amp;", "a\x07b", "漢字"]
    table = lsat7.parameters.replace({"item": dict(zip(lsat7.design.items, names, strict=True))})
    table.loc[(table["item"] == names[0]) & (table["parameter"] == "slope"), "estimate"] = -1
    data = jaxirt.read("lsat7").to_frame().set_axis(names, axis=1).rename(index="student-{}".format)
    figures = pyplot.get_fignums()
    report = jaxirt.report(jaxirt.from_parameters(table), data, title="</title><u>")
    page = Parsed(report.html)
    assert report.attention.loc[0, ["item", "kind"]].tolist() == [names[0], "runs backwards"]
    assert all(name in page.text for name in names) and "student-" not in report.html
    assert not page.tags & {"script", "u", "link"} and "<script" not in report._repr_html_()
    assert {link.removeprefix("#") for link in page.values("href")} <= set(page.values("id"))
    drawn = [base64.b64decode(source.removeprefix("data:image/svg+xml;base64,")) for source in page.values("src")]
    assert all(names[2] in "".join(ElementTree.fromstring(svg).itertext()) for svg in drawn) and len(drawn) == 3
    assert pyplot.get_fignums() == figures


def test_refused_checks_give_their_reasons(lsat7, monkeypatch, no_pictures):
    monkeypatch.setattr(evidence, "_MOST_CELLS", 100)
    report = jaxirt.report(replace(lsat7, converged=False))
    assert report.attention["kind"].tolist() == ["not converged"]
    assert "Call jaxirt.q3 itself" in report.refused["q3"] and report.refused["q3"] in Parsed(report.html).text


def unchecked(calibration, data, **results):
    """The findings, from these results alone."""
    outcomes = {name: evidence.Outcome(value) for name, value in results.items()}
    return findings(evidence.Evidence(calibration, jaxirt.read(data), outcomes))


@pytest.mark.parametrize("order", [["3", "2", "1"], ["never", "at times", "often"], ["1", "2", "9"]])
def test_options_count_in_the_order_of_the_calibration(order):
    table = {"item": list("aabb"), "category": order[1:] * 2, "slope": 1, "intercept": [1, -1] * 2}
    design = jaxirt.from_parameters(table, "grm", order=order).design
    data = jaxirt.read(pd.DataFrame({"a": [*order, order[2]], "b": [*order, order[0]]}))
    assert jaxirt.item_statistics(evidence._as_calibrated(design, data), "grm")["mean"].tolist() == [1.25, 0.75]


def test_a_refusal_holds_no_id(lsat7, monkeypatch, no_pictures):
    def refuse(data, _):
        raise jaxirt.DataError(data.locate(0, 0))

    monkeypatch.setattr(jaxirt, "item_statistics", refuse)
    report = jaxirt.report(lsat7, lsat7.responses.to_frame().rename(index="student-{}".format))
    assert "row 0" in report.refused["item_statistics"] and "student-" not in report.html


def test_the_page_says_how_answers_count_and_for_which_group(notebook):
    text = Parsed(notebook["final"].html).text
    assert text.count("A right answer counts 1") == 2 and text.count("for the reference group, 'north'") == 2


def test_a_changed_key_is_serious(notebook):
    found = unchecked(notebook["first"], notebook["data"])
    assert found.loc[0, ["severity", "kind", "item"]].tolist() == ["serious", "key has changed", "q4"]
    assert "Fit again" in found["detail"][0] and (found["kind"] == "key has changed").sum() == 1


def test_not_converged_outlasts_linking_and_saving(lsat7, tmp_path):
    linked = jaxirt.link(replace(lsat7, converged=False, notices=("Not converged: the search stopped.",)), lsat7)
    linked.save(tmp_path / "linked.json")
    for calibration in (linked, jaxirt.load(tmp_path / "linked.json")):
        assert unchecked(calibration, "lsat7")["kind"].tolist() == ["not converged"]


def test_a_flat_item_tells_little_and_a_steep_one_out_of_reach_does_not(lsat7):
    """The first two are Item.11 and Item.12 of SAT12."""
    table = {"item": lsat7.design.items, "slope": [1.73, 0.16, 2, 1, 0.5], "intercept": [5.25, -0.35, -7, 0, 0]}
    found = unchecked(jaxirt.from_parameters(table), "lsat7").set_index("item")
    extreme = "very easy or very hard"
    assert found["kind"].to_dict() == {"Item.1": extreme, "Item.2": "tells little", "Item.3": extreme}
    assert "very easy" in found["detail"]["Item.1"] and "very hard" in found["detail"]["Item.3"]
    assert f"{0.16**2 / 4:.3f}" in found["detail"]["Item.2"]


def test_findings_leave_out_what_has_no_value(lsat7):
    whole = pd.Series({"m2": 200, "df": 1, "p_value": 0, "rmsea": 0.4, "srmsr": np.nan})
    scan = pd.DataFrame({"flagged": True, "unsigned_effect": 0.2, "favours": None, "p_adjusted": 0}, ["Item.1"])
    groups, misfit = unchecked(lsat7, "lsat7", model_fit=whole, dif=scan)["detail"]
    assert "20% of answers" in groups and "None" not in groups and "RMSEA 0.400. " in misfit


def test_a_long_table_keeps_its_marked_rows():
    text = Parsed(markup.table(pd.DataFrame({"item": [f"<{n}>" for n in range(3000)]}), np.arange(3000) == 2999)).text
    assert "<2999>" in text and "<999>" not in text and "1,000 of 3,000" in text


def test_bad_input(lsat7):
    for arguments, message in [
        ({"fit": "lsat7"}, "fit="),
        ({"fit": lsat7, "out": "responses.csv"}, "out="),
        ({"fit": lsat7, "data": pd.DataFrame({"other": [0, 1]})}, "no item 'other'"),
        ({"fit": replace(lsat7, responses=None)}, "data="),
    ]:
        with pytest.raises(jaxirt.DataError, match=message):
            jaxirt.report(**arguments)
