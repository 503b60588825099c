"""However a study is split, killed or spread out, it ends with the tables of an unbroken run."""

import json
import multiprocessing
import os
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from pathlib import Path

import cloudpickle
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose

import jaxirt
from jaxirt.cli import main
from jaxirt.estimators import ESTIMATORS
from jaxirt.studies import dispatch

BANK = jaxirt.random_items(6)(1)
DESIGN = "n_persons = 200\nreplications = 120\nseed = 1\n[truth]\nn_items = 6\nitems_seed = 1\n"
SAVED = Path(__file__).parent / "saved"
posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and SIGKILL")


@pytest.fixture(scope="module")
def unbroken():
    return jaxirt.replicate(BANK, 200, 120, seed=1)


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("design.toml").write_text(DESIGN)
    return lambda line: CliRunner().invoke(main, line.split(), catch_exceptions=False)


def assert_same(ours, theirs):
    for name in ("estimates", "fits", "summary"):
        pd.testing.assert_frame_equal(getattr(ours, name), getattr(theirs, name), check_exact=True)


def stored(folder):
    return sorted(Path(folder).glob("batches/[0-9]*.json"))


def test_running_again_does_only_what_is_left(unbroken, tmp_path, monkeypatch):
    jaxirt.replicate(BANK, 200, 50, seed=1, out=tmp_path, batch_size=20)
    stored(tmp_path)[1].unlink()
    ran, real = [], dispatch.run
    monkeypatch.setattr(dispatch, "run", lambda batch, *rest: ran.extend(batch.replications) or real(batch, *rest))
    assert_same(jaxirt.replicate(BANK, 200, 120, out=tmp_path), unbroken)
    assert len(jaxirt.replicate(BANK, 200, 7, out=tmp_path).fits) == 7
    assert sorted(ran) == [*range(20, 40), *range(50, 120)]
    assert_same(jaxirt.load(tmp_path), unbroken)
    unbroken.save(tmp_path / "whole.json")
    assert_same(jaxirt.load(tmp_path / "whole.json"), unbroken)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"seed": 2}, "seed=1"),
        ({"n_persons": 201}, r"n_persons=\[200\]"),
        ({"truth": jaxirt.random_items(6)(2)}, "other truth="),
        ({"truth": jaxirt.random_items(6, slope="LogNormal(0, 0.31)")}, "other truth="),
        ({"method": "em"}, "method="),
        ({"priors": jaxirt.Priors(jaxirt.Normal())}, "priors="),
        ({"missing": 0.1}, "missing="),
        ({"known": {"x": True}}, "known="),
        ({"truth": lambda generator: BANK if generator.random() < 0.8 else jaxirt.random_items(6)(2)}, "other truth="),
    ],
)
def test_a_folder_with_another_design_is_refused_and_left_alone(tmp_path, change, message):
    arguments = {"truth": BANK, "n_persons": 200, "replications": 2, "seed": 1, "out": tmp_path, "known": {"x": False}}
    jaxirt.replicate(**arguments)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.json")}
    with pytest.raises(jaxirt.DataError, match=f"holds another study, with .*{message}"):
        jaxirt.replicate(**arguments | change)
    assert before == {path: path.read_bytes() for path in tmp_path.rglob("*.json")}


def test_batches_that_ended_are_kept_when_another_fails(tmp_path):
    class Immediate(Executor):
        count = 0

        def submit(self, function, *arguments):
            self.count, future = self.count + 1, Future()
            future.set_exception(MemoryError()) if self.count == 3 else future.set_result(function(*arguments))
            return future

    with pytest.raises(MemoryError):
        jaxirt.replicate(BANK, 200, 20, seed=1, out=tmp_path, batch_size=1, executor=Immediate())
    assert len(stored(tmp_path)) == 19 and "1 fits of the 20 replications are absent" in str(jaxirt.load(tmp_path))


def test_a_worker_s_estimators_equal_ours_so_it_compiles_once():
    assert cloudpickle.loads(cloudpickle.dumps(ESTIMATORS)) == ESTIMATORS


def test_a_damaged_or_foreign_batch_is_named(tmp_path):
    for seed in (1, 2):
        jaxirt.replicate(BANK, 200, 2, seed=seed, out=tmp_path / str(seed))
    batch = stored(tmp_path / "1")[0]
    for content, message in [(batch.read_text()[:-99], "cut off"), (stored(tmp_path / "2")[0].read_text(), "belongs")]:
        batch.write_text(content)
        with pytest.raises(jaxirt.DataError, match=f"{batch.name}.* {message}"):
            jaxirt.load(tmp_path / "1")
    with pytest.raises(jaxirt.DataError, match="another study"):
        jaxirt.merge(tmp_path / "2", jaxirt.replicate(BANK, 200, 2, seed=3))


def test_a_folder_in_the_released_format_opens_and_extends_with_the_same_data(tmp_path):
    arguments = {"truth": jaxirt.random_items(6), "n_persons": 200, "distribution": "skewed", "seed": 1}
    old = jaxirt.load(shutil.copytree(SAVED / "v3", tmp_path / "old"))
    longer = jaxirt.replicate(replications=3, out=tmp_path / "old", **arguments)
    assert len(old.fits) == 2 and longer.estimates[:36].equals(old.estimates)
    pd.testing.assert_frame_equal(longer.estimates, jaxirt.replicate(replications=3, **arguments).estimates, rtol=1e-3)


def test_shards_merge_from_the_command_line(run, unbroken):
    for shard, folder in [(1, "a"), (2, "b")]:
        assert run(f"replicate design.toml --shard {shard}/3 --out {folder}").exit_code == 0
    assert "40 fits of the 120 replications are absent" in run("merge a b").stderr
    run("replicate design.toml --shard 3/3 --out a")
    result = run("merge a b --out all --plots")
    assert result.stdout.strip() == unbroken.report(notices=False) and Path("all/recovery.png").stat().st_size
    assert_same(jaxirt.load("all"), unbroken)
    for name, columns in [("summary", ["bias", "coverage_mcse"]), ("estimates", ["truth", "estimate"])]:
        assert_allclose(pd.read_csv(f"all/{name}.csv")[columns], getattr(unbroken, name)[columns])


def test_a_table_and_flags_give_what_python_does_and_labels_stay_text(run, unbroken):
    BANK.parameters.replace({"q1": "=1+1"}).to_csv("bank.csv")
    assert run("replicate bank.csv -n 200,210 -r 3 --seed 1 --out out").exit_code == 0
    table = pd.read_csv("out/estimates.csv")
    assert table["item"][0] == "'=1+1" and list(table["n_persons"].unique()) == [200, 210]
    assert_allclose(table["estimate"][:54], unbroken.estimates["estimate"][:54], rtol=1e-6)


@pytest.mark.parametrize(
    ("design", "flags", "message"),
    [
        (DESIGN + "seed = 2", "", "above the first [table]"),
        ("persons = 5\n" + DESIGN, "", "'persons' is not a key"),
        ("n_persons = ", "", "design.toml: Invalid value"),
        ("truth = 'nowhere.json'", "", "nowhere.json cannot be read"),
        ("[truth]\nn_items = 6", "-r 5", "--n-persons"),
        (DESIGN, "-n 2,500", "thousands separator"),
        (DESIGN, "--shard 1/2", "--out"),
        (DESIGN, "--out summary.csv", "needs a folder"),
    ],
)
def test_a_bad_design_is_explained(run, design, flags, message):
    Path("design.toml").write_text(design)
    result = run(f"replicate design.toml {flags}")
    assert result.exit_code == 2 and message in result.stderr


def test_a_file_names_several_truths_and_priors(tmp_path):
    BANK.save(tmp_path / "bank.json")
    content = "priors = ['none', 'slope=Normal(0, 2)']\n[truth.saved]\nfile = 'bank.json'\n"
    (tmp_path / "study.toml").write_text(content + "[truth.drawn]\nn_items = 4\nslope = 2\nredraw = true")
    arguments = jaxirt.read_study(tmp_path / "study.toml")
    assert arguments["priors"] == [None, jaxirt.Priors(jaxirt.Normal(0, 2))]
    assert arguments["truth"]["saved"].parameters.equals(BANK.parameters)
    assert list(arguments["truth"]["drawn"](0).parameters["estimate"][::3]) == [2] * 4


@posix
def test_a_killed_run_resumes(run, unbroken, compiled_code):
    command = [sys.executable, "-m", "jaxirt", "replicate", "design.toml", "-r", "9999", "--batch-size", "3"]
    with subprocess.Popen([*command, "--out", "out"], env=os.environ | compiled_code) as process:
        while len(stored("out")) < 3 and process.poll() is None:
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert_same(jaxirt.replicate(BANK, 200, 120, seed=1, out="out"), unbroken)


@posix
def test_a_dask_worker_can_be_killed(unbroken, tmp_path, compiled_code):
    from distributed import Client, LocalCluster

    def dies_once(generator, n_persons, parent=os.getpid(), mark=tmp_path / "killed"):  # noqa: B008
        if os.getpid() != parent and stored(mark.parent) and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return generator.normal(size=n_persons)

    options = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": None, "env": compiled_code}
    with LocalCluster(**options) as cluster, Client(cluster) as client:
        arguments = {"distribution": dies_once, "seed": 1, "batch_size": 4}
        spread = jaxirt.replicate(BANK, 200, 120, out=tmp_path, executor=client.get_executor(), **arguments)
    assert (tmp_path / "killed").exists()
    assert_same(spread, jaxirt.replicate(BANK, 200, 120, **arguments))


@posix
@pytest.mark.filterwarnings("ignore:.*fork")
def test_forked_workers_are_refused_before_they_can_hang():
    with (
        ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as pool,
        pytest.raises(jaxirt.DataError, match="spawn"),
    ):
        jaxirt.replicate(BANK, 200, 2, executor=pool)


SEVERAL_DEVICES = """
import jax, json, jaxirt
from jaxirt.numerics import lockstep
from jaxirt.samplers import chains

used = {}
for module, name in (lockstep, "batch"), (chains, "sharded_stretch"):
    def spy(*arguments, name=name, kernel=getattr(module, name)):
        result = kernel(*arguments)
        leaf = jax.tree.leaves(result)[0]
        used[name] = len({shard.index[0].start for shard in leaf.addressable_shards})
        return result
    setattr(module, name, spy)
jaxirt.replicate(jaxirt.random_items(6)(1), 200, 120, seed=1).save("study.json")
jaxirt.sample("lsat7", sampler="uniform", chains=4, draws=8, warmup=0, seed=1).save("posterior.json")
print(json.dumps(used))
"""


def test_replications_and_chains_are_dealt_out_among_devices(unbroken, tmp_path):
    environment = os.environ | {"JAX_NUM_CPU_DEVICES": "3", "JAX_PLATFORMS": "cpu"}
    used = json.loads(subprocess.check_output([sys.executable, "-c", SEVERAL_DEVICES], env=environment, cwd=tmp_path))
    assert used == {"batch": 3, "sharded_stretch": 3}
    pd.testing.assert_frame_equal(jaxirt.load(tmp_path / "study.json").estimates, unbroken.estimates, rtol=1e-4)
    alone = jaxirt.sample("lsat7", sampler="uniform", chains=4, draws=8, warmup=0, seed=1)
    assert_allclose(jaxirt.load(tmp_path / "posterior.json").draws, alone.draws, rtol=1e-3)
