"""Every sampler against importance sampling of the brute-force posterior, and the chain driver."""

import arviz
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from reference import binary, frame, nominal, values
from scipy import stats
from scipy.special import log_expit, log_softmax, logsumexp, softmax

import jaxirt
from jaxirt import LKJ, HalfNormal, LogNormal, Normal, Priors
from jaxirt.samplers import SAMPLERS

THIN = {"auto": 2, "uniform": 100}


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
    assert (np.abs(table["se"] - sd) < 4 * error).all()


def binary_marginal(responses, logits, log_weights):
    """For logits (draws, nodes, items), and log weights that broadcast to (draws, nodes)."""
    patterns, counts = np.unique(np.nan_to_num(responses, nan=-1), axis=0, return_counts=True)
    joint = log_expit(logits) @ (patterns == 1).T + log_expit(-logits) @ (patterns == 0).T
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


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("prior", PRIORS)
def test_one_factor_posterior(sampler, prior):
    responses, (priors, log_prior) = binary(120, 4, missing=0.1, slope=1.5)[0], PRIORS[prior]
    posterior = jaxirt.sample(responses, sampler=sampler, priors=priors, thin=THIN[sampler], seed=1)
    nodes = np.linspace(-5, 5, 41)

    def log_posterior(x):
        slopes, intercepts = x[:, :4], x[:, 4:]
        logits = slopes[:, None] * nodes[:, None] + intercepts[:, None]
        return binary_marginal(responses, logits, -(nodes**2) / 2) + log_prior(slopes, intercepts)

    assert_matches_importance_sampling(posterior, [0, 3, 6, 9, 1, 4, 7, 10], log_posterior)


@pytest.mark.parametrize("sampler", SAMPLERS)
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


@pytest.fixture(scope="module")
def messy():
    responses = frame(binary(500, 8)[0]).set_axis([f"p{n}" for n in range(500)])
    responses = responses.assign(q3=1 - responses["q3"], easy=1.0)
    responses.iloc[7] = np.nan
    return responses, jaxirt.sample(responses, seed=1)


def test_default_priors_allow_a_negative_slope_and_chains_agree(messy):
    _, posterior = messy
    assert posterior.converged and "Negative slope, so check the key or the coding: 'q3'" in str(posterior)
    assert (np.sign(posterior.draws[:, :, 0:24:3].mean(axis=1)) == [1, 1, -1, 1, 1, 1, 1, 1]).all()
    assert values(posterior, "slope", "status")[-1] == "not estimable"


def test_running_ability_summaries_match_scores(messy):
    responses, posterior = messy
    assert list(posterior.abilities.index) == list(responses.index)
    assert_allclose(posterior.abilities, posterior.score(responses), atol=0.07)
    assert_allclose(posterior.abilities.loc["p7"], [0, 1], atol=0.07)


def test_arviz_sees_the_same_draws_and_diagnostics(messy):
    _, posterior = messy
    exported = posterior.to_arviz()
    slopes = exported.posterior["slope"].sel(item=[f"q{n}" for n in range(1, 9)]).to_dataset()
    tails = arviz.ess(slopes, method="tail", prob=(0.05, 0.95))
    assert_allclose(slopes["slope"].mean(["chain", "draw"]), values(posterior, "slope")[:8])
    assert_allclose(arviz.ess(slopes, method="bulk")["slope"], values(posterior, "slope", "ess_bulk")[:8], rtol=0.02)
    assert_allclose(tails["slope"], values(posterior, "slope", "ess_tail")[:8], rtol=0.02)
    assert_allclose(arviz.rhat(slopes)["slope"], values(posterior, "slope", "r_hat")[:8], atol=1e-4)
    assert exported.sample_stats["diverging"].shape == (4, 1000)


def test_a_saved_posterior_opens_whole(messy, tmp_path):
    _, posterior = messy
    posterior.save(tmp_path / "posterior.json")
    loaded = jaxirt.load(tmp_path / "posterior.json")
    assert str(loaded) == str(posterior) and loaded.parameters.equals(posterior.parameters)
    assert loaded.abilities.equals(posterior.abilities)
    assert_array_equal(loaded.draws, posterior.draws)
    assert_array_equal(loaded.statistics["energy"], posterior.statistics["energy"])


def test_a_drawn_seed_is_recorded_and_repeats_the_run(messy, capsys):
    first = jaxirt.sample(messy[0], draws=50)
    assert_array_equal(jaxirt.sample(messy[0], draws=50, seed=first.seed, progress=True).draws, first.draws)
    assert not np.array_equal(first.draws[0, :, 0], first.draws[1, :, 0])
    assert "/1000" in capsys.readouterr().err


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
