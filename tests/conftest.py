import os
from pathlib import Path

import jax
import pytest
from hypothesis import settings

import jaxirt
from jaxirt.runtime import precise

os.environ["MPLBACKEND"] = "agg"
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # for the workers, which fill the cores already
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # or the first worker takes most of a GPU
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


def pytest_collection_modifyitems(items):
    slow = set(Path(__file__).with_name("slow.txt").read_text().splitlines())
    for item in items:
        if {item.name, item.originalname} & slow:
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def compiled_code(tmp_path_factory, worker_id):
    """A folder in which this run's processes share what they compile, which is where most of their time goes."""
    base = tmp_path_factory.getbasetemp()
    folder = str((base if worker_id == "master" else base.parent) / "compiled")
    jax.config.update("jax_compilation_cache_dir", folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    return {"JAX_COMPILATION_CACHE_DIR": folder, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"}


@pytest.fixture
def float64():
    with precise():
        yield


@pytest.fixture(scope="session")
def lsat7():
    return jaxirt.fit("lsat7")


@pytest.fixture(scope="session")
def bock():
    return jaxirt.fit("bock1997", "nrm")
