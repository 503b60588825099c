"""The claims of docs/design.md: which way imports point, and that a new family or sampler needs no other edit."""

import ast
import inspect
import re
from dataclasses import dataclass
from graphlib import TopologicalSorter
from pathlib import Path

import blackjax
import jax
import jax.numpy as jnp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from reference import values
from scipy import optimize, stats
from scipy.special import expit, softmax

import jaxirt
from jaxirt.families import FAMILIES, Family
from jaxirt.samplers import SAMPLERS, Position, Sampler, State, constrained, log_posterior, unconstrained

PACKAGE = Path(jaxirt.__file__).parent
PAGE = (Path(__file__).parent.parent / "docs/design.md").read_text(encoding="utf-8")
ROWS = [line.split("|")[1] for line in PAGE.split("\n## ")[0].splitlines() if line.startswith("| `")]
DEPTHS = {place: depth for depth, row in enumerate(ROWS) for place in re.findall("`(.+?)`", row)}
EXCEPTIONS = {
    ("results/posterior.py", "sampling.py"),
    ("core/tiling.py", "pandas"),
}


def imported_by(path):
    """Files of the package and names of libraries, wherever in the file they are imported."""
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if not isinstance(node, ast.Import | ast.ImportFrom):
            continue
        level = getattr(node, "level", 0)
        start = path.relative_to(PACKAGE.parent).parts[:-level] if level else ()
        for alias in node.names:
            library, *parts = ".".join(filter(None, [*start, getattr(node, "module", None), alias.name])).split(".")
            if library != "jaxirt":
                yield library
                continue
            stems = (PACKAGE.joinpath(*parts[:count]) for count in range(len(parts), -1, -1))
            files = (file for stem in stems for file in (stem / "__init__.py", stem.with_suffix(".py")))
            yield next(filter(Path.exists, files)).relative_to(PACKAGE).as_posix()


def depth(file):
    return DEPTHS[file if file in DEPTHS else file.split("/")[0] + "/"]


@pytest.fixture(scope="module")
def imports():
    every = {
        (path.relative_to(PACKAGE).as_posix(), used) for path in PACKAGE.rglob("*.py") for used in imported_by(path)
    }
    return sorted(every - EXCEPTIONS)


def test_imports_point_down_and_never_in_a_circle(imports):
    own = [(file, used) for file, used in imports if used.endswith(".py")]
    assert all((PACKAGE / place).exists() for place in DEPTHS) and ("fitting.py", "core/priors.py") in own
    assert not [(file, used) for file, used in own if depth(used) < depth(file)]
    order = TopologicalSorter()
    for file, used in own:
        if file != "__init__.py":  # its imports are lazy
            order.add(file, used)
    order.prepare()


def test_the_array_layers_import_no_pandas(imports):
    users = [file for file, used in imports if used == "pandas"]
    assert users and not [file for file in users if depth(file) >= DEPTHS["estimators/"]]


@dataclass(frozen=True)
class Sequential(Family):
    binary, ordered, title = False, True, "Sequential model"

    def log_probabilities(self, linear):  # (items, steps, points) to (items, options, points)
        reached = jnp.pad(jax.nn.log_sigmoid(linear).cumsum(axis=1), ((0, 0), (1, 0), (0, 0)))
        return reached + jnp.pad(jax.nn.log_sigmoid(-linear), ((0, 0), (0, 1), (0, 0)))

    def slope_ratios(self, n_options):  # one slope for all the steps
        return np.ones(n_options - 1)


def plain_hmc(key, target, approximation, state, tuning):
    def log_density(place):
        x, log_jacobian = constrained(target, place[0])
        return log_posterior(target, x, place[1]) + log_jacobian

    place = unconstrained(target, state.position.x), state.position.abilities.astype(float)
    hmc = blackjax.hmc(log_density, 0.06, jnp.ones(place[0].size + place[1].size), 25)
    new, about = hmc.step(key, hmc.init(place))
    position = Position(constrained(target, new.position[0])[0], new.position[1].astype("float32"))
    return State(position), {"acceptance_rate": about.acceptance_rate}


STEPS = [[4, 5], [6], [7, 8, 9], [10, 11]]  # where each item's intercepts are, after the four slopes
TRUTH = np.array([1.2, 1.5, 1.0, 1.4, 1.0, 0.0, 0.3, 1.5, 0.5, -0.5, 0.5, -0.5])
NODES = np.linspace(-6, 6, 49)


def chances(x, item, theta):
    """(options, points) in plain NumPy."""
    reached, stopped = 1, []
    for intercept in x[STEPS[item]]:
        passed = reached * expit(x[item] * theta + intercept)
        stopped.append(reached - passed)
        reached = passed
    return np.array([*stopped, reached])


def joint(x, responses):
    """(persons, nodes)."""
    given = [chances(x, item, NODES)[column] for item, column in enumerate(responses.T)]
    return np.prod(given, axis=0) * softmax(-(NODES**2) / 2)


def log_likelihood(x, responses):
    return np.log(joint(x, responses).sum(axis=1)).sum()


def column(result, name="estimate"):
    return np.append(values(result, "slope", name), values(result, "intercept", name))


@pytest.fixture
def responses(monkeypatch):
    monkeypatch.setitem(FAMILIES, "sequential", Sequential())
    monkeypatch.setitem(SAMPLERS, "hmc", Sampler("plain HMC", lambda _, __, position: State(position), plain_hmc))
    generator = np.random.default_rng(0)
    theta = generator.normal(size=250)
    return np.column_stack([(chances(TRUTH, n, theta).cumsum(axis=0) < generator.random(250)).sum(0) for n in range(4)])


def test_a_new_family_fits_scores_and_simulates(responses):
    assert inspect.getsource(Sequential) in PAGE
    fit = jaxirt.fit(responses, "sequential")
    best = optimize.minimize(lambda x: -log_likelihood(x, responses), TRUTH)
    assert fit.converged and fit.log_likelihood == pytest.approx(-best.fun, abs=1e-3)
    assert_allclose(column(fit), best.x, atol=2e-3)
    weights = joint(column(fit), responses)
    assert_allclose(fit.score(responses)["theta"], weights @ NODES / weights.sum(axis=1), atol=1e-4)
    drawn = jaxirt.simulate(fit, 20_000, seed=1)
    for item, answers in enumerate(drawn.to_frame().to_numpy().T):
        expected = chances(column(fit), item, drawn.abilities).mean(axis=1)
        assert_allclose(np.bincount(answers) / 20_000, expected, atol=4.5 * 0.5 / 20_000**0.5)


def test_a_new_sampler_draws_from_the_posterior_of_a_new_family(responses):
    priors = jaxirt.Priors(jaxirt.Normal(1, 0.5), jaxirt.Normal(0, 2))
    posterior = jaxirt.sample(responses, "sequential", sampler="hmc", priors=priors, chains=2, draws=600, seed=1)
    mean, sd = column(posterior), column(posterior, "se")
    proposal = stats.multivariate_t(mean, np.diag(sd**2) * 1.2, df=20, seed=0)  # the draws only place it
    points = proposal.rvs(4000)
    prior = stats.norm.logpdf(points, [1] * 4 + [0] * 8, [0.5] * 4 + [2] * 8).sum(axis=1)
    weights = softmax([log_likelihood(x, responses) for x in points] + prior - proposal.logpdf(points))
    error = np.sqrt((weights**2).sum() + 1 / column(posterior, "ess_bulk"))
    assert posterior.sampler == "plain HMC" and error.max() < 0.12
    assert (np.abs(weights @ points - mean) < 4.5 * error * sd).all()
    assert (np.abs(np.sqrt(weights @ (points - mean) ** 2) - sd) < 4.5 * error * sd).all()
