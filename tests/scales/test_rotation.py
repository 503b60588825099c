"""`rotate`. R mirt's figures come from experiments/agreement_scales.py."""

import numpy as np
import pytest
from banks import WIDE
from numpy.testing import assert_allclose

import jaxirt

MIRT = {  # the loadings of the first and last items, and the first factor's correlations
    "oblimin": [[0.677484, 0.049582, -0.052931], [0.160409, -0.031642, 0.518553], [1, 0.347064, 0.31484]],
    "geomin": [[0.678911, 0.043501, -0.061934], [0.191192, -0.024075, 0.504644], [1, 0.358456, 0.27253]],
    "varimax": [[0.66296, 0.150554, 0.032478], [0.243374, 0.092466, 0.515556], [1, 0, 0]],
    "quartimax": [[0.665573, 0.141938, -0.010153], [0.272492, 0.110582, 0.497089], [1, 0, 0]],
}


def logit_covariance(calibration):
    """With the intercepts, this settles the likelihood of any responses."""
    items, _, scale = calibration.arrays
    slopes = items[..., :-1].reshape(-1, len(scale.correlations))
    return slopes @ scale.correlations @ slopes.T


@pytest.mark.parametrize("method", MIRT)
def test_it_matches_mirt_and_keeps_the_model(method, tmp_path):
    source = jaxirt.from_parameters(WIDE)
    rotated = jaxirt.rotate(source, method)
    assert_allclose([*rotated.loadings.iloc[[0, -1], :3].values, rotated.correlations["F1"]], MIRT[method], atol=1e-5)
    assert not rotated.notices and method in str(rotated)
    rotated.save(tmp_path / "rotated.json")
    loaded = jaxirt.load(tmp_path / "rotated.json")
    assert_allclose(logit_covariance(loaded), logit_covariance(source), atol=1e-12)
    assert_allclose(loaded.arrays.items[..., -1], source.arrays.items[..., -1])
    assert_allclose(loaded.arrays.scale.correlations, rotated.correlations, atol=1e-12)
    again = jaxirt.rotate(jaxirt.rotate(source, "geomin"), method)
    assert_allclose(again.loadings, rotated.loadings, atol=1e-5)


def test_simple_structure_is_recovered_in_nominal_items():
    slopes = np.kron([[2.0, 0], [1.5, 0], [0, 1], [0, 0.8]], [[-1], [0.25], [0.75]])
    mixed = slopes @ np.linalg.cholesky([[1, -0.4], [-0.4, 1]]) @ [[0.6, 0.8], [0.8, -0.6]]
    table = {"item": np.repeat(list("abcd"), 3), "category": list("xyz") * 4, "intercept": [-1, 0, 1] * 4}
    rotated = jaxirt.rotate(jaxirt.from_parameters(table | {"slope_F1": mixed[:, 0], "slope_F2": mixed[:, 1]}, "nrm"))
    assert rotated.correlations.loc["F1", "F2"] == pytest.approx(-0.4, abs=1e-5)
    assert rotated.loadings.loc[("a", "z"), "F1"] == pytest.approx(1.5 / np.hypot(1.702, 1.5), abs=1e-5)


def test_refusals(lsat7):
    for message, source in {
        "exploratory": lsat7,
        "free to turn": jaxirt.from_parameters(WIDE | {"slope_F3": [None] * 6 + [1, 1, 1]}),
        "span fewer": jaxirt.from_parameters(WIDE | {"slope_F3": WIDE["slope_F1"]}),
    }.items():
        with pytest.raises(jaxirt.DataError, match=message):
            jaxirt.rotate(source)
