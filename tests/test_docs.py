"""The manual's examples run as written, its links resolve, and its reference and limits match the code."""

import inspect
import re
import shlex
from importlib import import_module
from pathlib import Path

import pytest
from click.testing import CliRunner

import jaxirt
from jaxirt.cli import main
from jaxirt.presenting.report import Report
from jaxirt.results.comparison import Criterion
from jaxirt.scales.linking import Linked
from jaxirt.scales.rotation import Rotated

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def examples(page):
    return re.findall(r"```(python|sh|toml)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


RUN = [page for page in PAGES if examples(page) and page.name != "tutorial.md"]  # which presenting/test_report.py runs


@pytest.mark.parametrize("page", RUN, ids=lambda page: page.name)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    jaxirt.read("lsat7").to_frame().rename_axis("student").to_csv("responses.csv")
    for language, code in examples(page):
        if language == "python":
            exec(code, {})
            continue
        if language == "toml":
            Path("design.toml").write_text(code)
            continue
        for arguments in re.findall(r"(?:^|/)jaxirt (.*)", code, re.MULTILINE):
            result = CliRunner().invoke(main, shlex.split(arguments), catch_exceptions=False)
            assert result.exit_code == 0, result.output


def test_the_readme_shows_real_output_and_ci_runs_its_test_command(lsat7):
    readme = PAGES[0].read_text(encoding="utf-8")
    assert str(lsat7) in readme
    assert (ROOT / ".ci/run").read_text().splitlines()[-1] in readme.splitlines()


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", re.sub(r"\]\([^)]*\)", "", prose(page)), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in prose(PAGES[0])] == []


CALLS, *SECTIONS = prose(ROOT / "docs/reference.md").split("\n### ")
RESULTS = [jaxirt.Responses, jaxirt.Calibration, jaxirt.Fit, jaxirt.Posterior, jaxirt.Study]
RESULTS += [Criterion, Linked, Rotated, Report]  # returned, but not exported
INTERNAL = {
    "Responses": "answers cells codes counts first_place ids is_sparse lengths lines locate place select source take "
    "with_labels",
    "Calibration": "arrays columns curves design facts given option_values responses_for",
    "Fit": "digest fingerprint",
    "Posterior": "ability_moments persons run sampled_responses",
    "Study": "conditions design outcomes requested",
    "Criterion": "outcomes",
}


def listed(text):
    """The code in each table row's first cell."""
    return {code for cell in re.findall(r"^\| (`.*?) \|", text, re.MULTILINE) for code in re.findall("`(.*?)`", cell)}


def arguments_of(function):
    """Its signature with no annotations and no `self`."""
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return str(inspect.Signature(bare)).replace("'", '"')


def members(kind):
    return {name for name in [*dir(kind), *getattr(kind, "__dataclass_fields__", ())] if name[0] != "_"}


def test_the_reference_has_every_public_name_with_its_arguments():
    public = {name: getattr(jaxirt, name) for name in jaxirt.__all__} | {"Priors.fu_li": jaxirt.Priors.fu_li}
    errors = {name for name, each in public.items() if inspect.isclass(each) and issubclass(each, Exception)}
    calls = {name + arguments_of(each) for name, each in public.items() if each not in RESULTS and name not in errors}
    assert listed(CALLS) == calls | errors
    assert {section.split("`")[1] for section in SECTIONS} == {kind.__name__ for kind in RESULTS}


@pytest.mark.parametrize("kind", RESULTS, ids=lambda kind: kind.__name__)
def test_the_reference_has_every_member_of_a_result(kind):
    (section,) = (each for each in SECTIONS if each.startswith(f"`{kind.__name__}`"))
    own = members(kind) - members(kind.__base__) - set(INTERNAL.get(kind.__name__, "").split())
    found = {name: getattr(kind, name, None) for name in own}
    assert listed(section) == {
        f".{name}{arguments_of(each) if inspect.isfunction(each) else ''}" for name, each in found.items()
    }


LIMITS = {
    "Persons x items x (options": "data.responses.MAX_CELLS",
    "Items x distinct labels": "data.reading._MAX_COUNTS",
    "Options on an item": "design.MAX_OPTIONS",
    "Factors": "design.MAX_FACTORS",
    "Groups |": "data.background.MAX_GROUPS",
    "Levels of a text": "data.background.MAX_LEVELS",
    "Columns of covariates": "populating.MAX_TERMS",
    "Items x (options": "fitting.MAX_DENSE",
    "Chains x draws": "sampling.MAX_STORED",
    "Stored numbers": "sampling._MOST_UNASKED",
    "Persons x draws": "results.posterior._MOST_EXPORTED",
    "Items for `item_statistics`": "checking.classical.MAX_ITEMS",
    "Items for `q3`": "checking.residuals.MAX_ITEMS",
    "Margins": "checking.model_fit.MAX_MARGINS",
    "Distinct persons": "checking.item_fit.MAX_WORK",
    "Items named": "presenting.pictures._MOST_PANELS",
    "Parameters in a trace": "results.posterior._MOST_PANELS",
    "Replications": "replicating.MAX_REPLICATIONS",
    "Estimates": "replicating.MAX_ESTIMATES",
    "Combinations": "studies.plan.MAX_CELLS",
    "Items from": "studies.random_items._MOST_ITEMS",
    "Groups for DIF": "presenting.screening._MOST_GROUPS",
    "Persons x items, for": "presenting.evidence._MOST_CELLS",
    "Rows in a table": "presenting.markup.MOST_ROWS",
    "Item curves": "presenting.page._PANELS",
}


def test_the_limits_are_those_of_the_code():
    rows = prose(ROOT / "docs/limits.md").splitlines()
    for start, constant in LIMITS.items():
        (stated,) = (row.split("|")[-2] for row in rows if row.startswith(f"| {start}"))
        number = stated.strip().replace(",", "").replace(" million", "e6").replace(" billion", "e9")
        module, name = constant.rsplit(".", 1)
        assert float(number) == getattr(import_module(f"jaxirt.{module}"), name), start
