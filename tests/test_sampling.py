"""Whole runs of every sampler, against importance sampling of the brute-force posterior."""

import arviz
import numpy as np
import pytest
import xarray
from numpy.testing import assert_allclose
from reference import binary, nominal, values
from scipy import stats
from scipy.linalg import orthogonal_procrustes
from scipy.special import log_expit, log_ndtr, log_softmax, logsumexp, softmax

import jaxirt
from jaxirt import LKJ, HalfNormal, LogNormal, Normal, PooledNormal, Priors
from jaxirt.samplers import SAMPLERS

THIN = {"auto": 2, "uniform": 100, "metropolis": 15, "joint-metropolis": 100, "rejection": 4, "albert": 10, "nuts": 1}


def assert_matches_importance_sampling(posterior, rows, log_posterior):
    """The draws only place the proposal. The weights come from `log_posterior` alone."""
    draws = posterior.draws[:, :, rows].reshape(-1, len(rows))
    proposal = stats.multivariate_t(draws.mean(axis=0), 1.2 * np.cov(draws.T), df=6, seed=0)
    points = proposal.rvs(60_000)
    with np.errstate(all="ignore"):
        heights = np.concatenate([log_posterior(part) for part in np.split(points, 30)])
    weights = softmax(np.nan_to_num(heights, nan=-np.inf) - proposal.logpdf(points))
    mean = weights @ points
    sd, table = np.sqrt(weights @ (points - mean) ** 2), posterior.parameters.iloc[rows]
    error = sd * np.sqrt(1 / table["ess_bulk"] + (weights**2).sum())
    assert (error < 0.07 * sd).all()
    assert (np.abs(table["estimate"] - mean) < 4 * error).all()
    # A standard deviation's error depends on the tails, which are heavy here.
    own = arviz.mcse(xarray.Dataset({"x": (("chain", "draw", "row"), posterior.draws[:, :, rows])}), method="sd")["x"]
    importance = np.sqrt(weights**2 @ ((points - mean) ** 2 - sd**2) ** 2) / (2 * sd)
    assert (np.abs(table["se"] - sd) < 4 * np.hypot(own.to_numpy(), importance)).all()


def binary_marginal(responses, logits, log_weights, curve=log_expit):
    """For logits (draws, nodes, items), and log weights that broadcast to (draws, nodes)."""
    patterns, counts = np.unique(np.nan_to_num(responses, nan=-1), axis=0, return_counts=True)
    joint = curve(logits) @ (patterns == 1).T + curve(-logits) @ (patterns == 0).T
    return logsumexp(joint + log_weights[..., None], axis=1) @ counts


def pooled(x):
    return stats.multivariate_t(np.zeros(x.shape[1]), df=4).logpdf(x)


PRIORS = {
    "lognormal": (
        Priors(slope=LogNormal(0, 0.5), intercept=Normal(0.5, 1)),
        lambda a, d: (stats.lognorm(0.5).logpdf(a) + stats.norm(0.5, 1).logpdf(d)).sum(axis=1),
    ),
    "default": ("auto", lambda a, d: pooled(a) + stats.norm(0, 4).logpdf(d).sum(axis=1)),
    "fu and li": (
        Priors.fu_li(),
        lambda a, d: (stats.halfnorm(0, 2).logpdf(a) - np.log(a)).sum(axis=1) + pooled(d / a),
    ),
}


@pytest.mark.parametrize(
    ("sampler", "prior"),
    [(sampler, "default") for sampler in SAMPLERS]
    + [(sampler, "fu and li") for sampler in ("auto", "uniform", "metropolis")]
    + [("auto", "lognormal")],
)
def test_one_factor_posterior(sampler, prior):
    responses, (priors, log_prior) = binary(120, 4, missing=0.1, slope=1.5)[0], PRIORS[prior]
    model, curve = ("normal-ogive", log_ndtr) if sampler == "albert" else ("2pl", log_expit)
    posterior = jaxirt.sample(responses, model, sampler=sampler, priors=priors, thin=THIN[sampler], seed=1)
    nodes = np.linspace(-5, 5, 41)

    def log_posterior(x):
        slopes, intercepts = x[:, :4], x[:, 4:]
        logits = slopes[:, None] * nodes[:, None] + intercepts[:, None]
        return binary_marginal(responses, logits, -(nodes**2) / 2, curve) + log_prior(slopes, intercepts)

    assert_matches_importance_sampling(posterior, [0, 3, 6, 9, 1, 4, 7, 10], log_posterior)


@pytest.mark.parametrize("sampler", ["auto", "uniform"])
def test_correlated_posterior(sampler):
    responses = binary(120, 4, loads=np.repeat(np.eye(2), 2, axis=0))[0]
    priors = Priors(slope=HalfNormal(1), intercept=Normal(0, 1), correlation=LKJ(2))
    factors = {"A": [0, 1], "B": [2, 3]}
    posterior = jaxirt.sample(responses, factors=factors, sampler=sampler, priors=priors, thin=THIN[sampler], seed=1)
    first, second = (axis.ravel() for axis in np.meshgrid(*[np.linspace(-4.5, 4.5, 13)] * 2))

    def log_posterior(x):
        slopes, intercepts, r = x[:, :8:2], x[:, 1:8:2], x[:, 8:]
        other = r * first + np.sqrt(1 - r**2) * second
        logits = np.stack([first + 0 * r] * 2 + [other] * 2, axis=2) * slopes[:, None] + intercepts[:, None]
        prior = (stats.halfnorm.logpdf(slopes) + stats.norm.logpdf(intercepts)).sum(axis=1) + np.log(1 - r[:, 0] ** 2)
        return binary_marginal(responses, logits, -(first**2 + second**2) / 2) + prior

    assert_matches_importance_sampling(posterior, list(range(9)), log_posterior)


def test_nominal_posterior():
    responses = nominal(500, [3, 2, 3]).astype(int)
    posterior = jaxirt.sample(responses, "nrm", priors=Priors(slope=Normal(0, 1), intercept=Normal(0, 2)), seed=1)
    nodes, (patterns, counts) = np.linspace(-5, 5, 41), np.unique(responses, axis=0, return_counts=True)

    def log_posterior(x):
        joint, prior = -(nodes[:, None] ** 2) / 2, 0
        for item, own in enumerate(np.split(x, [4, 6], axis=1)):
            slopes, intercepts = (np.column_stack([-part.sum(axis=1), part]) for part in np.split(own, 2, axis=1))
            curves = log_softmax(slopes[:, None] * nodes[:, None] + intercepts[:, None], axis=2)
            joint, prior = (
                joint + curves[..., patterns[:, item]],
                prior - (slopes**2 / 2 + intercepts**2 / 8).sum(axis=1),
            )
        return logsumexp(joint, axis=1) @ counts + prior

    assert_matches_importance_sampling(posterior, [1, 2, 4, 5, 7, 9, 11, 12, 14, 15], log_posterior)


def test_a_given_covariance():
    responses, covariance = binary(120, 4, loads=np.repeat(np.eye(2), 2, axis=0))[0], [[2, 0.6], [0.6, 0.5]]
    factors, priors = {"A": [0, 1], "B": [2, 3]}, Priors(slope=HalfNormal(1), difficulty=PooledNormal(2, 2))
    posterior = jaxirt.sample(responses, factors=factors, priors=priors, covariance=covariance, thin=2, seed=1)
    standard = np.stack(np.meshgrid(*[np.linspace(-4.5, 4.5, 17)] * 2)).reshape(2, -1)
    nodes = np.repeat(np.linalg.cholesky(covariance) @ standard, 2, axis=0).T

    def log_posterior(x):
        slopes, intercepts = x[:, :8:2], x[:, 1:8:2]
        marginal = binary_marginal(responses, nodes * slopes[:, None] + intercepts[:, None], -(standard**2).sum(0) / 2)
        return marginal + (stats.halfnorm.logpdf(slopes) - np.log(slopes)).sum(axis=1) + pooled(intercepts / slopes)

    assert_matches_importance_sampling(posterior, list(range(8)), log_posterior)
    scale = posterior.parameters.iloc[8:]
    assert_allclose(scale["estimate"], [0.6, 0, 0, 2, 0.5])
    assert set(scale["status"]) == {"fixed"}
    assert np.abs(posterior.score(responses) - posterior.abilities).to_numpy().mean() < 0.03


def test_a_given_covariance_settles_the_direction_of_each_factor():
    responses = binary(120, 4, loads=np.repeat(np.eye(2), 2, axis=0), slope=2.5, correlation=0.8)[0]
    with pytest.warns(jaxirt.Notice, match="'B' falls with the total score"):
        posterior = jaxirt.sample(
            responses, factors={"A": [0, 1], "B": [2, 3]}, covariance=[[1, -0.8], [-0.8, 1]], seed=1
        )
    assert list(np.sign(values(posterior, "slope"))) == [1, 1, -1, -1]


@pytest.mark.parametrize("model", ["2pl", "nrm"])
def test_exploratory_factors_are_aligned_and_the_anchors_leave_no_trace(model):
    """The default sampler is held to one rotation, and Metropolis wanders through them all."""
    responses, slopes = binary(400, 10, slope=1.6, loads=np.repeat(np.eye(2), 5, axis=0), correlation=0)[:2]
    if model == "nrm":
        responses = np.hstack([nominal(400, [3] * 5, seed) for seed in (1, 2)])
    held = jaxirt.sample(responses, model, factors=2, thin=2, seed=1)
    free = jaxirt.sample(responses, model, factors=2, sampler="metropolis", thin=50, seed=1)
    assert held.converged and free.converged and set(held.parameters["status"]) == {"ok"}
    # Each faces a reference of its own, so compare what no rotation changes: each draw's squared lengths.
    lengths = [(each.to_arviz().posterior["slope"] ** 2).sum("factor").to_dataset() for each in (held, free)]
    gaps = (lengths[0] - lengths[1]).mean(["chain", "draw"]) / np.hypot(*map(arviz.mcse, lengths))
    assert np.abs(gaps["slope"]).max() < 4
    if model == "2pl":
        found = values(held, "slope").reshape(10, 2)
        assert np.abs(found @ orthogonal_procrustes(found, slopes)[0] - slopes).mean() < 0.25


def test_fu_and_li_with_estimated_correlations_keeps_its_factors_in_order():
    responses = binary(300, 10, slope=1.8, loads=np.repeat(np.eye(2), 5, axis=0), correlation=0.2)[0]
    posterior = jaxirt.sample(responses, factors=2, priors=Priors.fu_li(), covariance="estimated", thin=3, seed=1)
    draws = posterior.to_arviz().posterior
    leading = draws["slope"].mean("draw").argmax("factor").to_numpy()
    assert posterior.converged and (leading == leading[0]).all() and sorted(leading[0]) == [0] * 5 + [1] * 5
    assert_allclose(-(draws["slope"] * draws["difficulty"]).sum("factor"), draws["intercept"], atol=1e-9)
    # Given the difficulties, their variance is inverse gamma.
    given = stats.invgamma(2 + 20 / 2, scale=2 + (draws["difficulty"] ** 2).sum(["item", "factor"]) / 2)
    assert stats.kstest(given.cdf(draws["difficulty_variance"]).ravel(), "uniform").pvalue > 1e-3
    assert draws["correlation"].shape == (4, 1000, 1) and "Variance of the difficulties" in str(posterior)


def test_joint_moves_cure_the_crawl_along_the_scale():
    responses = binary(300, 40)[0]
    with_moves, published = (
        jaxirt.sample(responses, "normal-ogive", sampler="albert", joint_moves=moves, seed=1) for moves in (True, False)
    )
    totals = [
        each.to_arviz(log_likelihood=False).posterior["intercept"].sum("item") for each in (with_moves, published)
    ]
    assert arviz.ess(totals[0].to_dataset())["intercept"] > 5 * arviz.ess(totals[1].to_dataset())["intercept"]


def test_chains_that_have_not_mixed_say_so():
    with pytest.warns(jaxirt.Notice, match=r"not mixed for .*(slope|intercept|difficulty)\[Item"):
        posterior = jaxirt.sample("lsat7", sampler="uniform", draws=100, seed=1)
    assert not posterior.converged and "NOT converged" in str(posterior)


def test_four_factors_recover_their_correlations_and_score():
    responses, _, _, abilities = binary(600, 20, slope=1.6, loads=np.repeat(np.eye(4), 5, axis=0))
    posterior = jaxirt.sample(
        responses, factors={name: range(5 * k, 5 * k + 5) for k, name in enumerate("ABCD")}, seed=1
    )
    truth = np.corrcoef(abilities.T)[np.triu_indices(4, 1)]
    assert posterior.converged
    assert (np.abs(values(posterior, "correlation") - truth) < 3.5 * values(posterior, "correlation", "se")).all()
    assert np.abs(posterior.score(responses) - posterior.abilities).to_numpy().mean() < 0.02
    assert posterior.to_arviz().posterior["slope"].shape == (4, 1000, 20, 4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sampler": "gibbs"}, "sampler='gibbs'"),
        ({"sampler": "uniform", "model": "nrm"}, "sampler='auto'"),
        ({"sampler": "albert"}, "only for model='normal-ogive'.*sampler='rejection'"),
        ({"sampler": "rejection", "model": "normal-ogive"}, "sampler='albert'"),
        ({"sampler": "rejection", "priors": Priors.fu_li()}, "sampler='metropolis'"),
        ({"covariance": [[1, 2], [2, 1]], "factors": 2, "priors": Priors.fu_li()}, "positive definite 2 x 2"),
        ({"covariance": "unknown"}, "'estimated'"),
        ({"covariance": "estimated", "factors": 2}, "rotated freely"),
        ({"ess": 0}, "ess=0"),
        ({"joint_moves": "no"}, "joint_moves='no'"),
        ({"priors": None}, "proper priors"),
        ({"chains": 0}, "chains=0"),
        ({"thin": 1.5}, "thin=1.5"),
        ({"seed": -1}, "seed=-1"),
        ({"draws": 10**9}, "raise thin="),
    ],
)
def test_bad_arguments_are_named(arguments, message):
    with pytest.raises(jaxirt.DataError, match=message):
        jaxirt.sample("lsat7", **arguments)
