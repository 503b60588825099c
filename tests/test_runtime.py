"""Compilation, precision and portability."""

import os
import subprocess
import sys

import jax
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_allclose
from reference import TWO_FACTORS, binary, nominal, two_factor

import jaxirt
from jaxirt import fitting, preparation, simulating
from jaxirt.cli import main
from jaxirt.core import integration, scoring
from jaxirt.estimators import search
from jaxirt.numerics import lockstep
from jaxirt.samplers import SAMPLERS, chains

KERNELS = [
    (preparation, "candidates"),
    (search, "climb"),
    (fitting, "covariance"),
    (integration, "eap"),
    (integration, "plausible_values"),
    (scoring, "modes"),
    (simulating, "draw_responses"),
    (chains, "stretch"),
    (lockstep, "batch"),
]


def everything(seed):
    responses = binary(300, 7, seed)[0]
    fit = jaxirt.fit(responses)
    jaxirt.fit(nominal(300, [3] * 5, seed, missing=0.1), "nrm", method="dlm")
    jaxirt.fit(two_factor(300, seed), factors=TWO_FACTORS, se=False)
    for method in ("eap", "wle"):
        fit.score(jaxirt.simulate(fit, 300, seed=seed), method)
    for name, sampler in SAMPLERS.items():
        priors, model = jaxirt.Priors(jaxirt.Normal(0, 1 + seed)), sampler.only_model or "2pl"
        jaxirt.sample(responses, model, sampler=name, priors=priors, draws=20, warmup=40, seed=seed)
    fit.plausible_values(responses, seed=seed)
    jaxirt.replicate(jaxirt.random_items(6)(1), 200, 3 + seed, seed=seed)


@pytest.fixture
def compiled():
    events = []
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, _, **details: events.append(details) if event.endswith("backend_compile_duration") else None
    )
    return events


def test_a_second_call_on_the_same_shape_compiles_nothing(compiled):
    jax.clear_caches()
    everything(0)
    assert compiled
    compiled.clear()
    everything(1)
    assert not compiled


def test_the_command_shares_its_code_among_files_of_a_similar_size_and_gives_python_s_fit(compiled, tmp_path):
    frame = pd.DataFrame(binary(2900, 11, 0)[0]).add_prefix("q")
    for n_persons in (1900, 2900):  # one is smaller than the sample from which starts are found
        compiled.clear()
        frame[:n_persons].to_csv(file := tmp_path / "responses.csv", index=False)
        assert CliRunner().invoke(main, ["fit", str(file), "--no-se", "--out", str(tmp_path)]).exit_code == 0
        assert bool(compiled) == (n_persons == 1900)
    assert_allclose(jaxirt.load(tmp_path / "fit.json").history, jaxirt.fit(file, se=False).history, rtol=1e-10)


def test_each_kernel_lowers_for_cuda(monkeypatch, float64):
    calls = {}
    for module, name in KERNELS:

        def spy(*arguments, name=name, kernel=getattr(module, name)):  # noqa: B008
            kind = getattr(arguments[0], "title", getattr(arguments[0], "__name__", ""))
            if name == "batch":  # as an accelerator would run it
                calls[name, kind] = kernel.jitted, (*arguments[:3], True, *arguments[4:])
            elif not lockstep.in_lockstep():
                calls[name, kind, jax.tree.structure(arguments[1])] = getattr(kernel, "jitted", kernel), arguments
            return kernel(*arguments)

        monkeypatch.setattr(module, name, spy)
    everything(0)
    assert {name for name, *_ in calls} == {name for _, name in KERNELS}
    for kernel, arguments in calls.values():
        text = kernel.trace(*arguments).lower(lowering_platforms=("cuda",)).as_text()
        assert "lapack" not in text and "callback" not in text


def test_jax_settings_are_left_alone(lsat7):
    assert lsat7.parameters["estimate"].dtype == "float64"
    assert jax.numpy.ones(1).dtype == "float32" and jax.config.jax_default_matmul_precision is None


@pytest.mark.parametrize("module", ["jaxirt", "jaxirt.cli"])
def test_importing_loads_nothing_heavy(module):
    code = f"import sys, {module}; print({{'jax', 'pandas'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_fit_to_an_array_loads_neither_pandas_nor_the_samplers(compiled_code):
    code = "import sys, numpy, jaxirt; jaxirt.fit(numpy.random.default_rng(0).integers(2, size=(54, 5)))"
    code += "; print({'pandas', 'scipy.sparse', 'scipy.stats', 'blackjax', 'jaxirt.samplers'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], env=os.environ | compiled_code).strip() == b"set()"
