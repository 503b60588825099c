"""The examples in the README and the manual run as written."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import jaxirt
from jaxirt.cli import main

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


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target in re.findall(r"\]\(([^)#]+)", page.read_text(encoding="utf-8")):
        assert (page.parent / target).exists()
