"""What can be shown about GPUs and many cores without them: `jaxirt info`, records, memory, and safe float32."""

import logging
import shutil
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import jax
import numpy as np
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, log_expit, logsumexp, softmax

import jaxirt
from jaxirt import cores, encoding, installation, memory, sampling
from jaxirt.cli import main
from jaxirt.core import importance, integration
from jaxirt.core.likelihood import conditional
from jaxirt.core.model import Data
from jaxirt.families import FAMILIES
from jaxirt.numerics import blocks, devices
from jaxirt.numerics.quadrature import spherical_radial
from jaxirt.samplers import chains
from jaxirt.studies import batches

GB = 2**30
PLUGIN, DEVICE, BUS = {"jax-cuda12-plugin": "0.10.2"}, "dev/nvidia0", "sys/bus/pci/devices/0/vendor"


def gpu(free=12 * GB):
    statistics = {"bytes_limit": 12 * GB, "bytes_in_use": 12 * GB - free}
    return SimpleNamespace(id=0, platform="gpu", device_kind="NVIDIA L4", memory_stats=lambda: statistics)


@pytest.fixture
def info(tmp_path, monkeypatch):
    """Run the command on a Linux machine with these files, packages and settings."""

    def run(files=(DEVICE,), packages=PLUGIN, **settings):
        for name in files:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text("0x10de\n")
            (tmp_path / name).with_name("class").write_text("0x030200\n")
        monkeypatch.setattr(installation, "_ROOT", tmp_path)
        monkeypatch.setattr(installation, "_versions", lambda: {"jaxlib": "0.10.2"} | packages)
        monkeypatch.setattr(installation.platform, "system", lambda: "Linux")
        environment = dict.fromkeys(installation._SETTINGS) | settings
        return CliRunner().invoke(main, ["info"], env=environment, catch_exceptions=False)

    cpus = jax.local_devices(backend="cpu")
    monkeypatch.setattr(jax, "local_devices", lambda: cpus)
    return run


@pytest.mark.parametrize(
    ("machine", "reason"),
    [
        ({"files": [], "packages": {}}, "No NVIDIA GPU was found."),
        ({"files": [BUS]}, "load its driver"),
        ({"files": [BUS, ".dockerenv"]}, "this container was not given it"),
        ({"packages": {}}, "cuda extra"),
        ({"packages": {"jax-cuda13-plugin": "0.10.1"}}, "Install jax-cuda13-plugin==0.10.2."),
        ({"JAX_PLATFORMS": "cpu"}, "JAX_PLATFORMS=cpu puts"),
        ({"CUDA_VISIBLE_DEVICES": ""}, "hides every GPU"),
        ({"CUDA_VISIBLE_DEVICES": "-1"}, "hides every GPU"),
        ({"packages": {"jax-cuda12-pjrt": "0.10.2.post1"}, "CUDA_VISIBLE_DEVICES": "0"}, "JAX gives no reason"),
    ],
)
def test_info_gives_the_one_reason_why_no_gpu_is_in_use(info, machine, reason):
    result = info(**machine)
    assert result.exit_code == 0 and reason in result.stdout and result.stdout.count("No GPU in use") == 1


def test_info_shows_a_gpu_and_the_cache(info, monkeypatch):
    monkeypatch.setattr(jax, "local_devices", lambda: [gpu()])
    text = info().stdout
    assert "NVIDIA L4, 12.0 GB" in text and jax.config.jax_compilation_cache_dir in text and "No GPU" not in text


def test_info_repeats_the_errors_that_jax_logs_and_raises(info, monkeypatch):
    def start():
        logging.getLogger("jax._src.xla_bridge").error("Plugin", exc_info=RuntimeError("Unable to load cuDNN."))
        raise RuntimeError("Unable to initialize backend 'cuda':\nold driver")

    monkeypatch.setattr(jax, "local_devices", start)
    result = info()
    assert result.exit_code == 1 and "0.10.2" in result.stdout and "reason below" in result.stdout
    assert "load cuDNN." in result.stdout and "'cuda': old driver" in result.stdout
    monkeypatch.setitem(sys.modules, "jax", None)
    assert "import of jax halted" in info().stdout


def test_a_fit_and_an_extended_posterior_keep_their_devices(lsat7, tmp_path, monkeypatch):
    here, saved = jax.devices()[0].device_kind, Path(__file__).parent / "results/saved"
    replace(lsat7, device="NVIDIA L4").save(tmp_path / "fit.json")
    assert (lsat7.device, jaxirt.load(tmp_path / "fit.json").device) == (here, "NVIDIA L4")

    old = replace(jaxirt.load(saved / "v2-posterior.json"), responses=lsat7.responses)
    monkeypatch.setattr(sampling, "extend", lambda earlier, *_: replace(earlier, device="cpu"))
    replace(old, device="NVIDIA L4").extend().extend().save(tmp_path / "posterior.json")
    assert (old.device, jaxirt.load(tmp_path / "posterior.json").device) == ("", "NVIDIA L4, cpu")


def test_a_study_resumes_on_another_device_and_keeps_each_fit_s(tmp_path, monkeypatch):
    folder = shutil.copytree(Path(__file__).parent / "studies/saved/v3", tmp_path / "old")
    monkeypatch.setattr(batches._Recorder, "record", lambda *_: None)  # which needs no compilation
    for count, kind in [(3, "cpu"), (4, "NVIDIA L4")]:
        monkeypatch.setattr(batches, "device_kind", lambda kind=kind: kind)
        jaxirt.replicate(jaxirt.random_items(6), 200, count, distribution="skewed", out=folder)
    study = jaxirt.load(folder)
    assert list(study.fits["device"]) == ["", "", "cpu", "NVIDIA L4"] and study.device == "NVIDIA L4, cpu"


def test_refusals_follow_each_accelerator_s_free_memory(lsat7, monkeypatch):
    def check(*gpus):
        monkeypatch.setattr(jax, "local_devices", lambda backend=None: gpus)
        responses = SimpleNamespace(counts=np.array(3 * GB // 20))
        memory.check_sample(lsat7.design, responses, chains=1024, as_list=True)

    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    monkeypatch.setattr(memory, "host_bytes", lambda: 64 * GB)
    check(gpu(4 * GB), gpu())
    for free in (2, 0):
        with pytest.raises(jaxirt.DataError, match=rf"3.0 GB .* {free}.0 GB free on the NVIDIA L4.*JAX_PLATFORMS=cpu"):
            check(gpu(free * GB))
    monkeypatch.setattr(jax, "local_devices", lambda: [SimpleNamespace(platform="gpu", memory_stats=lambda: {"x": 1})])
    assert devices.accelerator_bytes() is None


def test_dlm_is_refused_if_everyone_s_weights_would_not_fit(monkeypatch):
    monkeypatch.setattr(memory, "host_bytes", lambda: GB)
    monkeypatch.setattr(memory, "accelerator_bytes", lambda: None)
    with pytest.raises(jaxirt.DataError, match="Leave method= and se= at their defaults"):
        jaxirt.fit(np.random.default_rng(0).integers(2, size=(20_000, 30)), factors=3, method="dlm")


def test_blocks_follow_an_accelerator_s_memory(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "cpu")
    on_a_cpu = blocks.block_size(2**20, 64)
    monkeypatch.setattr(jax, "default_backend", lambda: "gpu")
    for limit, factor in {GB // 2: 1, 8 * GB: 8, 1024 * GB: 128}.items():
        device = SimpleNamespace(memory_stats=lambda limit=limit: {"bytes_limit": limit})
        monkeypatch.setattr(jax, "local_devices", lambda device=device: [device])
        assert blocks.block_size(2**20, 64) == factor * on_a_cpu


def test_chains_that_would_not_fit_together_take_turns(monkeypatch):
    def sampled(free):
        monkeypatch.setattr(chains, "accelerator_bytes", lambda: free)
        sizes.clear()
        return jaxirt.sample("lsat7", chains=3, draws=10, warmup=0, seed=1).draws

    sizes, stretch = set(), chains.stretch
    monkeypatch.setattr(chains, "host_threads", lambda: 1)
    monkeypatch.setattr(chains, "stretch", lambda *given: sizes.add(len(given[-1][1])) or stretch(*given))
    in_turn = sampled(2 * 64 * 5 * 1024)
    assert sizes == {2}
    assert_allclose(in_turn[:, 0], sampled(GB)[:, 0], atol=1e-3)
    assert sizes == {3}
    monkeypatch.setattr(chains, "_FEWEST_VMAPPED", 3)  # and so do their starts
    assert_allclose(in_turn[:, 0], sampled(2 * 64 * 5 * 1024)[:, 0], atol=1e-3)


def test_threads_over_a_large_table_miss_no_row(monkeypatch):
    cells = np.random.default_rng(0).choice([0, 1, 2, np.nan], (1001, 7))
    monkeypatch.setattr(cores, "_FEWEST_CELLS", 100)
    monkeypatch.setattr(cores, "n_cores", lambda: 3)
    data = jaxirt.read(cells)
    assert_array_equal(data.codes, np.nan_to_num(cells, nan=-1))
    assert_array_equal(data.counts, (cells[:, :, None] == np.arange(3)).sum(axis=0))
    chosen = encoding.encoded(data, np.tile([1, 2], (7, 1)), np.ones(7, bool), None).data.chosen
    assert_array_equal(np.asarray(chosen)[:1001], (cells[:, :, None] == [1, 2]).reshape(1001, -1))
    cells[-1, -1] = 0.5
    assert "0.5" in jaxirt.read(cells).labels


def test_the_gpu_check_sees_what_differs(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parent.parent / "experiments")
    from gpu import gaps

    def beyond(run, **changes):
        return [name for name, (gap, tolerance) in gaps(run, run | changes).items() if not gap <= tolerance]

    fit = {"estimate": [1, np.nan], "se": [0.1, np.nan], "status": ["ok", "fixed"], "log-likelihood": -9, "mcse": 0}
    assert not beyond(fit, estimate=[1.0005, np.nan])
    for name, wrong in [("estimate", [1.002, np.nan]), ("se", [np.nan] * 2), ("status", ["ok"] * 2)]:
        assert beyond(fit, **{name: wrong}) == [name]
    posterior = {"mean": [0.0], "sd": [1.0], "ess": 2000, "tail_ess": 2000}
    assert not beyond(posterior, mean=[0.1]) and beyond(posterior, mean=[1.0], ess=2) == ["mean"]


def drawn(n_persons, n_items, m):
    """2PL coefficients (I, 1, m + 1), abilities (m, N) and responses (I, N)."""
    generator = np.random.default_rng(0)
    slopes = generator.lognormal(0, 0.3, (n_items, 1)) * np.eye(m)[np.arange(n_items) % m]
    items, abilities = np.column_stack([slopes, generator.normal(size=n_items)]), generator.normal(size=(m, n_persons))
    return items[:, None], abilities, slopes @ abilities + items[:, -1:] > generator.logistic(size=(n_items, n_persons))


@pytest.mark.parametrize("name", ["2pl", "normal-ogive"])
def test_float32_cells_give_a_sampler_s_acceptance_ratio(name, float64):
    items, abilities, chosen = drawn(50_000, 40, 1)
    places = [(items, abilities.astype("float32")), (items + 0.01, (0.9 * abilities).astype("float32"))]
    total, cells = jax.jit(conditional, static_argnums=0), (chosen[:, None], np.ones_like(chosen))
    single, double = (
        np.diff([total(FAMILIES[name], *(each.astype(dtype) for each in (*place, *cells))) for place in places])
        for dtype in ("float32", "float64")
    )
    assert 0 < abs(single - double) < 0.01


def test_float32_importance_samples_give_the_gradient_in_an_accelerator_s_block(float64, monkeypatch):
    monkeypatch.setattr(importance, "_CELLS", importance._CELLS * devices.MOST_ROOMINESS)
    (items, abilities, chosen), cloud, n = drawn(4096, 12, 4), spherical_radial(4, 8, 4, 0), 4096
    design, every = jaxirt.random_items(12, factors=4)(1).design, np.ones(12, bool)
    model = design.layout.model(np.ones((12, 4), bool), every, ~every, correlated=False)
    places = importance.Places(abilities.T / 2, np.tile(np.eye(4), (n, 1, 1)), np.zeros(n))
    data = Data(chosen.T.astype(np.int8), None, np.ones(n))
    ours = jax.jit(importance.terms)(model, items.ravel(), data, importance.Particles(places, cloud))

    theta = np.concatenate([places.centres[:, :, None] + cloud.points, np.ones((n, 1, cloud.points.shape[1]))], axis=1)
    linear, right = items[:, 0] @ theta, chosen.T[:, :, None]
    joint = log_expit((2 * right - 1) * linear).sum(axis=1) - (theta[:, :-1] ** 2).sum(axis=1) / 2 + cloud.log_weights
    gradient = ((right - expit(linear)) * softmax(joint, axis=1)[:, None] @ theta.swapaxes(1, 2)).sum(axis=0)
    assert_allclose(ours.gradient, gradient.ravel(), rtol=0, atol=1e-3 * np.sqrt(n / 20))
    assert_allclose(ours.log_likelihood, logsumexp(joint, axis=1).sum(), rtol=3e-8)


def test_float32_importance_samples_give_the_same_information_in_any_block(float64, monkeypatch):
    (items, abilities, chosen), cloud, n = drawn(2048, 8, 4), spherical_radial(4, 12, 4, 0), 2048
    design, every = jaxirt.random_items(8, factors=4)(1).design, np.ones(8, bool)
    model = design.layout.model(design.loads, every, ~every, correlated=True)
    places = importance.Places(abilities.T / 2, np.tile(np.eye(4), (n, 1, 1)), np.zeros(n))
    data, x = Data(chosen.T.astype(np.int8), None, np.ones(n)), np.append(items, np.full(6, 0.5))
    given = model, x, data, importance.Particles(places, cloud), importance.estimated_places(model, data)
    small = jax.jit(lambda *given: importance.observed_information(*given))(*given)
    monkeypatch.setattr(importance, "_CELLS", importance._CELLS * devices.MOST_ROOMINESS)
    large = jax.jit(lambda *given: importance.observed_information(*given))(*given)
    assert_allclose(large, small, rtol=0, atol=2e-5 * n)


def test_float32_points_give_the_scores_of_a_float64_grid_on_a_long_test(float64):
    (items, _, chosen), family = drawn(64, 2000, 1), FAMILIES["2pl"]
    banks, data = integration.Banks(items[None], np.ones((1, 1, 1))), Data(chosen.T.astype(np.int8), None, np.ones(64))
    theta, se = integration.eap(family, banks, data, integration.adaptive_rule(1))

    nodes = np.linspace(-5, 5, 1001)
    linear = items[:, 0, :1] * nodes + items[:, 0, 1:]
    weights = softmax(chosen.T @ linear + log_expit(-linear).sum(axis=0) - nodes**2 / 2, axis=1)
    mean = weights @ nodes
    assert (np.abs(theta[:, 0] - mean) < 1e-3 * se[:, 0]).all()
    assert_allclose(se[:, 0], np.sqrt(weights @ nodes**2 - mean**2), rtol=1e-3)
