import numpy as np
import pytest
from scipy import stats

from jaxirt.samplers.diagnostics import diagnose


def test_one_chain_has_the_r_hat_of_its_halves(float64):
    """blackjax documents R-hat only for two chains or more."""
    draws = np.random.default_rng(0).normal(size=(1, 200, 1)) + np.linspace(0, 2, 200)[:, None]
    halves = stats.norm.ppf((stats.rankdata(draws) - 3 / 8) / 200.25).reshape(2, 100)
    expected = np.sqrt(99 / 100 + halves.mean(axis=1).var(ddof=1) / halves.var(axis=1, ddof=1).mean())
    assert diagnose(draws)[2, 0] == pytest.approx(expected)
