"""Past three factors, and bifactor patterns, against grids and brute force."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import TWO_FACTORS, Brute, binary, nominal, two_factor, values

import jaxirt
from jaxirt.estimators import integrals

BIFACTOR = {"A": [0, 1, 2], "G": range(8), "B": [3, 4, 5]}


@pytest.mark.parametrize(
    ("responses", "arguments"),
    [
        (
            binary(400, 8, 0, 0.1, 1.5, np.repeat(np.eye(2), 4, axis=0))[0],
            {"factors": {"A": range(4), "B": range(4, 8)}},
        ),
        (np.hstack([nominal(400, [3] * 4, seed) for seed in (1, 2)]), {"model": "nrm", "factors": 2}),
    ],
    ids=["confirmatory", "exploratory nominal"],
)
def test_particles_find_what_the_grid_does(responses, arguments, monkeypatch):
    exact = jaxirt.fit(responses, **arguments)
    monkeypatch.setattr(integrals, "MAX_DIMENSIONS", 1)
    sampled = jaxirt.fit(responses, **arguments)
    ours, theirs = (fit.parameters.dropna(subset="se") for fit in (sampled, exact))
    assert sampled.converged and 0 < sampled.log_likelihood_mcse < 0.1 and exact.log_likelihood_mcse == 0
    assert abs(sampled.log_likelihood - exact.log_likelihood) < 4 * sampled.log_likelihood_mcse + 0.02
    assert (((ours["estimate"] - theirs["estimate"]) / theirs["se"]).abs() < 0.2).all()
    assert_allclose(ours["se"], theirs["se"], rtol=0.1)


def test_particles_do_not_stop_part_way_along_a_flat_ridge(monkeypatch):
    responses = two_factor(300, missing=0.1)  # one item's slopes have standard errors of 3 and 5
    exact = jaxirt.fit(responses, factors=TWO_FACTORS, se=False)
    monkeypatch.setattr(integrals, "MAX_DIMENSIONS", 1)
    sampled = jaxirt.fit(responses, factors=TWO_FACTORS, se=False)
    assert abs(sampled.log_likelihood - exact.log_likelihood) < 4 * sampled.log_likelihood_mcse + 0.02


def test_four_factors_match_brute_force_and_recover_the_truth(tmp_path):
    loads = np.repeat(np.eye(4), 4, axis=0)
    responses, slopes, *_ = binary(500, 16, loads=loads, correlation=0.3)
    fit = jaxirt.fit(responses, factors={name: np.flatnonzero(on) for name, on in zip("ABCD", loads.T, strict=True)})
    brute = Brute(fit.parameters, responses, points=13, reach=4.8)
    assert fit.converged and fit.n_parameters == 38 and "Monte Carlo error" in str(fit)
    assert abs(fit.log_likelihood - brute.log_likelihood(brute.estimate)) < 4 * fit.log_likelihood_mcse + 0.02
    for name, truth in [("slope", slopes.sum(axis=1)), ("correlation", 0.3)]:
        assert (np.abs(values(fit, name) - truth) < 3.5 * values(fit, name, "se")).all()
    fit.save(tmp_path / "fit.json")
    assert jaxirt.load(tmp_path / "fit.json").log_likelihood_mcse == fit.log_likelihood_mcse


@pytest.fixture(scope="module")
def bifactor():
    loads = np.array([np.isin(range(8), items) for items in BIFACTOR.values()]).T
    responses = binary(3000, 8, loads=loads, correlation=0)[0]
    responses[(responses[:, :3] == 1).all(axis=1), 7] = np.nan
    return responses, jaxirt.fit(responses, factors=BIFACTOR)


def test_a_bifactor_fit_is_the_maximum_in_three_dimensions(bifactor):
    responses, fit = bifactor
    patterns, counts = np.unique(np.nan_to_num(responses, nan=-1), axis=0, return_counts=True)
    brute = Brute(fit.parameters, np.where(patterns < 0, np.nan, patterns), points=15, reach=5.2)

    def by_pattern(estimate):
        return np.log(np.exp(brute.joint(estimate)).sum(axis=1))

    assert fit.converged and fit.n_parameters == 22 and "correlation" not in set(fit.parameters["parameter"])
    assert fit.log_likelihood == pytest.approx(counts @ by_pattern(brute.estimate), abs=0.01)
    gradient, hessian = brute.derivatives(lambda estimate: counts @ by_pattern(estimate))
    covariance = np.linalg.inv(-hessian)
    assert gradient @ covariance @ gradient < 1e-3
    assert_allclose(
        brute.rows["se"], np.sqrt(np.diag(brute.directions() @ covariance @ brute.directions().T)), rtol=0.01
    )


def test_the_sampler_agrees_with_a_bifactor_fit(bifactor):
    responses, fit = bifactor
    posterior = jaxirt.sample(responses, factors=BIFACTOR, chains=2, draws=200, seed=1)
    assert ((posterior.parameters["estimate"] - fit.parameters["estimate"]).abs() < fit.parameters["se"]).all()


@pytest.mark.parametrize("arguments", [{"factors": 4, "method": "dlm"}, {"factors": BIFACTOR, "se": "bfgs"}])
def test_what_needs_a_grid_says_so(arguments):
    with pytest.raises(jaxirt.DataError, match="at most 3 factors, and no bifactor"):
        jaxirt.fit(binary(100, 8)[0], **arguments)
