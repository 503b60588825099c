import os

import pytest
from hypothesis import settings

import jaxirt
from jaxirt.runtime import precise

os.environ["MPLBACKEND"] = "agg"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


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
