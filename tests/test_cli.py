import io
import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import jaxirt
from jaxirt import options
from jaxirt.cli import main


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = jaxirt.read("lsat7").to_frame().rename(columns={"Item.1": "=1+1"})
    data.set_axis(pd.Index(["@me", *(f"{n:04}" for n in range(999))], name="student")).to_csv("data.csv")
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


def test_fit_writes_what_python_gives_and_labels_stay_text(run, lsat7):
    result = run("fit data.csv --id student --out out")
    parameters, scores = pd.read_csv("out/parameters.csv"), pd.read_csv("out/scores.csv")
    assert result.exit_code == 0 and "-2658.8051" in result.stdout
    assert_allclose(parameters[["estimate", "se"]], lsat7.parameters[["estimate", "se"]])
    assert_allclose(scores[["theta", "se"]], lsat7.score("lsat7"))
    assert (parameters["item"][0], *scores["student"][:2]) == ("'=1+1", "'@me", "0000")
    for calibration in ("out", "out/fit.json", "out/parameters.csv"):
        assert run(f"score {calibration} data.csv --id student").stdout == Path("out/scores.csv").read_text()


def test_simulated_files_fit_back(run, lsat7):
    lsat7.save("bank.json")
    assert run("simulate bank.json -n 1000 --seed 3 --out sim").exit_code == 0
    data = jaxirt.simulate(lsat7, 1000, seed=3)
    assert_allclose(pd.read_csv("sim/responses.csv"), data.to_frame())
    known = run("fit sim/responses.csv --abilities sim/abilities.csv --no-se")
    assert f"{jaxirt.fit(data, abilities=data.abilities, se=False).log_likelihood:.4f}" in known.stdout


def test_sample_writes_its_files_and_notices_go_to_standard_error(run):
    result = run("sample lsat7 --draws 20 --warmup 10 --seed 1 --priors slope=LogNormal(0,0.5) --out out")
    assert "NOT converged" in result.stdout and "not mixed" in result.stderr and "not mixed" not in result.stdout
    assert jaxirt.load("out/posterior.json").draws.shape == (4, 20, 15)
    assert len(pd.read_csv("out/scores.csv")) == 1000 and "r_hat" in pd.read_csv("out/parameters.csv")
    assert len(pd.read_csv(io.StringIO(run("simulate out -n 7").stdout))) == 7

    assert run("extend out lsat7 --draws 20 --out out").exit_code == 0
    posterior, checked = jaxirt.load("out/posterior.json"), run("check out lsat7 --plots --out out")
    assert posterior.draws.shape == (4, 40, 15) and f"{posterior.loo('lsat7').elpd:.1f}" in checked.stdout
    assert [len(pd.read_csv(f"out/{name}.csv")) for name in ("loo", "score-distribution", "item-pairs")] == [
        1000,
        6,
        10,
    ]
    assert Path("out/rank.png").read_bytes().startswith(b"\x89PNG")
    scores = pd.read_csv(io.StringIO(run("score out lsat7 --plausible-values 2 --seed 1").stdout))
    assert_allclose(scores[["pv1", "pv2"]], posterior.plausible_values("lsat7", 2, seed=1))
    assert run("sample data.csv --id student --draws 20 --out named").exit_code == 0
    assert run("extend named data.csv --items =1+1,Item.2,Item.3,Item.4,Item.5 --draws 20 --out named").exit_code == 0
    assert pd.read_csv("named/scores.csv")["student"][1] == "0000" and pd.read_csv("out/loo.csv")["person"][0] == 1
    assert run("extend out lsat6 --out out").exit_code == 2


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("fit nowhere.csv", "nowhere.csv cannot be read"),
        ("fit data.csv", "--id"),
        ("fit lsat7 --model 5pl", "--model"),
        ("fit lsat7 --priors slope=Cauchy(1)", "--priors"),
        ("fit lsat7 --factors two", "--factors"),
        ("fit lsat7 --out data.csv", "data.csv is a file"),
        ("fit scores.csv --out .", "overwrite the input"),
        ("sample lsat7 --warmup long", "--warmup"),
        ("sample lsat7 --covariance 1,2;3", "--covariance"),
        ("sample lsat7 --sampler albert", "sampler='auto'"),
        ("fit lsat7 --model 2pl --model 3pl", "for all items"),
        ("fit lsat7 --model 2pl=Item.1 --model 3pl=Item.1", "two models"),
        ("fit lsat7 --model 3pl=q9 --model 2pl", "q9"),
        ("fit lsat7 --model grm=", "lists no items"),
        ("fit lsat7 --group site", "--group"),
        ("fit lsat7 --sheet 2", "--sheet"),
        ("fit lsat7 --anchors old/parameters.csv --out old", "overwrite the input"),
        ("report lsat7 --calibration old --factors 2", "not fitted again"),
        ("score data.json lsat7", "data.json cannot be read"),
    ],
)
def test_bad_input_exits_2_with_a_message(run, line, message):
    result = run(line)
    assert result.exit_code == 2 and message in result.stderr and not result.stdout


@pytest.mark.parametrize("text", ["item,key\na,X\nb,Y\nc,Z\n", "a,X\nb,Y\nc,Z\n", "a,b,c\nX,Y,Z\n"])
def test_forms_of_a_key(tmp_path, text):
    (tmp_path / "key.csv").write_text(text)
    data = pd.DataFrame({"a": ["X"], "b": ["X"], "c": ["Z"]})
    for given in (str(tmp_path / "key.csv"), "X,Y,Z", "c=Z,a=X,b=Y"):
        assert jaxirt.read(data, key=options.key(given)).key == ("X", "Y", "Z")


def test_forms_of_a_model(tmp_path):
    (file := tmp_path / "models.json").write_text('{"a": "grm", "b": "grm"}')
    assert [options.model(given, list) for given in [(), ("3pl",)]] == ["2pl", "3pl"]
    for given in [("grm=a,b", "2pl"), ("2pl=c", "grm=a", "grm=b"), (str(file), "2pl")]:
        assert options.model(given, lambda: "abc") == {"a": "grm", "b": "grm", "c": "2pl"}
    assert options.priors("guessing=Beta(5,17)") == jaxirt.Priors(guessing=jaxirt.Beta(5, 17))


def test_a_mixed_table_with_groups_and_covariates_simulates_and_scores(run):
    Path("bank.csv").write_text(
        "parameter,item,category,group,estimate\nslope,a,,,1\nintercept,a,mid,,1\nintercept,a,high,,-1\n"
        "slope,group,,,1\nintercept,group,,,0\nmean,,,x,0\nvariance,,,x,1\nmean,,,w,1\nvariance,,,w,2\n"
        "coefficient,,age,,0.1\n"
    )
    pd.DataFrame({"age": range(20)}).to_csv("ages.csv", index=False)
    table = "--model grm=a --model 2pl --order low,mid,high"
    assert run(f"simulate bank.csv -n 20 --seed 1 --covariates ages.csv {table} --out sim.csv").exit_code == 0
    assert list(pd.read_csv("sim.csv")) == ["group_", "age", "a", "group"]
    scores = run(f"score bank.csv sim.csv --group group_ --covariates age {table}").stdout
    bank = jaxirt.from_parameters("bank.csv", {"a": "grm", "group": "2pl"}, order=["low", "mid", "high"])
    data = jaxirt.simulate(bank, 20, covariates={"age": list(range(20))}, seed=1)
    assert_allclose(pd.read_csv(io.StringIO(scores))[["theta", "se"]], bank.score(data))


def test_reading_and_anchoring_options_reach_fit(run, lsat7, monkeypatch):
    calls = []
    monkeypatch.setattr(jaxirt, "fit", lambda data, **given: calls.append((data, given)) or lsat7)
    pd.DataFrame({"g": ["a", "b"], "w": [1, 2], "q": [0, 1], "r": [1, 0]}).to_excel("data.xlsx", index=False)
    lsat7.save("old/fit.json")
    for anchors in ("old", "old/fit.json", "table.csv"):
        run(f"fit data.xlsx --sheet 1 --group g --reference b --weights w --anchors {anchors}")
    data = calls[0][0]
    assert (data.items, data.groups.names, list(data.weights)) == (("q", "r"), ("b", "a"), [1, 2])
    assert [str(given["anchors"]) for _, given in calls] == [str(lsat7), str(lsat7), "table.csv"]


def test_help_loads_nothing_heavy():
    code = "import sys, jaxirt.cli; sys.exit(bool({'jax', 'numpy', 'pandas', 'matplotlib'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_forms_of_factors():
    assert [options.factors(given) for given in [(), ("2",), ("A=x,y", "B=z")]] == [1, 2, {"A": ["x", "y"], "B": ["z"]}]


@pytest.mark.skipif(os.name != "posix", reason="the cache needs POSIX permissions")
def test_compiled_code_is_kept_only_in_a_private_folder(lsat7, tmp_path):
    lsat7.save(tmp_path / "bank.json")
    (tmp_path / "open/jaxirt").mkdir(parents=True)
    (tmp_path / "open/jaxirt").chmod(0o777)
    for home, used in [("open", False), ("new", True)]:
        command = [sys.executable, "-m", "jaxirt", "simulate", tmp_path / "bank.json", "-n", "2"]
        subprocess.run(command, env=os.environ | {"XDG_CACHE_HOME": str(tmp_path / home)}, check=True)
        assert any((tmp_path / home / "jaxirt").iterdir()) == used
