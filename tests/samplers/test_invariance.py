"""Each kernel leaves the joint distribution of parameters and data as it is (Geweke 2004; Gandy and Scott 2020).

Parameters drawn from the prior are an exact posterior draw for the data that they generate. So a few sweeps must
change the mean of no statistic. The replicates are independent, which gives each change an exact standard error.
"""

import inspect

import jax
import numpy as np
import pytest
from joint import CASES, N_PERSONS

from jaxirt.numerics import envelope
from jaxirt.numerics.random import fast_key
from jaxirt.samplers import SAMPLERS, albert, approximation, metropolis, population, target, tuning, uniform, whitened
from jaxirt.samplers.approximation import Approximation, Cells, standardised
from jaxirt.samplers.target import Position, unconstrained

LIMIT = 4.5  # standard errors; right kernels pass all of this file's comparisons 99 times in 100
SERVED = {
    "auto": ["lognormal", "fu and li", "nominal", "ogive", "rotated"],
    "uniform": ["lognormal", "pooled", "fu and li"],
    "metropolis": ["lognormal", "fu and li", "nominal", "ogive"],
    "joint-metropolis": ["lognormal"],
    "rejection": ["lognormal", "pooled"],
    "albert": ["ogive", "lognormal ogive"],
    "nuts": ["lognormal"],
}


def swept(name, case, x, abilities, codes, difficulties):
    sampler, n_logits = SAMPLERS[name], case.free.shape[1]
    free = unconstrained(case.target(None), x)

    def replicate(key, x, abilities, chosen, free, difficulties):
        own, position = case.target(chosen), Position(x, abilities)
        own = jax.tree.map(jax.numpy.asarray, own)
        # A poor approximation may slow a sampler, but must not change its target.
        weights = 0.2 * np.eye(n_logits, dtype="float32")[np.tril_indices(n_logits)][:, None] * own.answered[:, None]
        cells = Cells(weights.reshape(-1, N_PERSONS), (chosen - own.answered[:, None] / 2).reshape(-1, N_PERSONS))
        rough = Approximation(cells, np.full(len(free), 0.1), 0.8 * np.eye(len(free)))
        if sampler.whitened:
            place = (free - 0.1) / 0.8, standardised(own, cells, position)
            state = whitened.State(whitened.point_at(own, rough, place), tuning.first(0.5))
        else:
            state = sampler.init(own, rough, position)
            state = state._replace(memory=difficulties) if name == "uniform" else state

        def sweep(state, key):
            return sampler.sweep(key, own, rough, state, False)[0], None

        return jax.lax.scan(sweep, state, jax.random.split(key, 4))[0].position

    keys = jax.random.split(fast_key([0, 1]), len(x))
    given = keys, x, abilities.astype("float32"), case.chosen(codes), free, difficulties
    return jax.device_get(jax.jit(jax.vmap(replicate))(*given))


def statistics(case, x, abilities, codes):
    squashed = np.tanh(np.column_stack([x[:, case.target(None).estimated], abilities[:, :, 0], abilities.mean(axis=2)]))
    spread, overlap = np.tanh((abilities**2).mean(axis=2) / 2), np.tanh(abilities.prod(axis=1).mean(axis=1) * x[:, -1])
    return np.column_stack([squashed, squashed**2, spread, overlap, case.log_likelihood(x, abilities, codes)])


def largest_change(name, case_name):
    case = CASES[case_name]
    x, abilities, codes, difficulties = case.simulate(4000 if name == "nuts" else 20_000)
    change = statistics(case, *swept(name, case, x, abilities, codes, difficulties), codes)
    change -= statistics(case, x, abilities, codes)
    assert (np.abs(change) > 1e-4).mean(axis=0).min() > 0.25, "a kernel that stays put would pass"
    return np.abs(change.mean(axis=0) / change.std(axis=0) * np.sqrt(len(x))).max()


@pytest.mark.parametrize(("name", "case"), [(name, case) for name in SAMPLERS for case in SERVED[name]])
def test_the_joint_distribution_is_invariant(float64, name, case):
    assert largest_change(name, case) < LIMIT


FAULTS = {
    "no Jacobian for z": ("auto", "lognormal", approximation.log_density, "log_jacobian -= ", "log_jacobian -= 0 * "),
    "no Jacobian for a rotation": ("auto", "rotated", target.constrained, "(target.zeros *", "(0 *"),
    "no Jacobian for log slopes": ("joint-metropolis", "lognormal", target.constrained, "logs.sum() + ", ""),
    "no Hastings factor": ("metropolis", "lognormal", metropolis.step, "gains + hastings", "gains"),
    "no Jacobian for a scale move": ("metropolis", "nominal", population._scaled, " + log_jacobian", ""),
    "a wrong upper bound": ("uniform", "pooled", uniform._interval, "1 / jnp.minimum", "1.2 / jnp.minimum"),
    "a wrong truncation point": ("albert", "ogive", albert.draw_latent, "side * linear)", "side * linear + 0.2)"),
    "an envelope too low": ("rejection", "pooled", envelope.draw_log_concave, "jnp.log(bar) <", "jnp.log(bar) - 1 <"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_caught(float64, monkeypatch, fault):
    name, case, function, right, wrong = FAULTS[fault]
    source, namespace = inspect.getsource(function), dict(function.__globals__)
    assert source.count(right) == 1
    exec(source.replace(right, wrong), namespace)
    monkeypatch.setattr(function, "__code__", namespace[function.__name__].__code__)
    jax.clear_caches()
    try:
        assert largest_change(name, case) > 1.5 * LIMIT
    finally:
        jax.clear_caches()
