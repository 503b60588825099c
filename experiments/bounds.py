"""The main kernels' times, beside the least that their matrix products and exponentials could take on this machine."""

import timeit
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from reporting import header, row

import jaxirt
from jaxirt.core import likelihood
from jaxirt.core.model import Data
from jaxirt.estimators.integrals import grids
from jaxirt.runtime import precise


def seconds(function, *arguments):
    function, arguments = jax.jit(function), jax.device_put(arguments)
    return min(timeit.repeat(lambda: jax.block_until_ready(function(*arguments)), number=1, repeat=30))


def costs(dtype):
    """Of one multiplication and addition in a large product, and of one exponential."""
    square, line = np.ones((1024, 1024), dtype), np.zeros(2**20, dtype)
    return seconds(jnp.matmul, square, square) / 1024**3, seconds(jnp.exp, line) / line.size


def drawn(model, n_persons, n_items, missing):
    truth = jaxirt.random_items(n_items, model)(1)
    items, codes = truth.arrays.items, jaxirt.simulate(truth, n_persons, seed=1).codes
    answered = np.random.default_rng(1).random(codes.shape) >= missing
    chosen = (codes[:, :, None] == np.arange(1, truth.design.options.shape[1])) & answered[:, :, None]
    cells = chosen.reshape(n_persons, -1).astype(np.int8), answered.astype(np.int8) if missing else None
    return truth.design.family, items, Data(*cells, np.ones(n_persons))


def e_step(model, n_persons, n_items, missing=0.0):
    """One product takes each column of indicators to the nodes, and one brings it back."""
    family, items, data = drawn(model, n_persons, n_items, missing)
    rule = grids((n_items, data.chosen.shape[1] // n_items, 2), 0)[0]
    columns, cells = n_items if missing else data.chosen.shape[1], n_persons * len(rule.log_weights)
    return seconds(partial(likelihood.expectation, family), items, data, rule), 2 * cells * columns, cells, float


def gradient(n_persons, n_items):
    """Each cell has a logit, an exponential, and a term in each of three sums."""
    family, items, data = drawn("2pl", n_persons, n_items, 0)
    given = (
        items.astype("float32"),
        np.zeros((1, n_persons), "float32"),
        *likelihood.by_item(data, items.shape, "float32"),
    )
    taken = seconds(jax.grad(partial(likelihood.conditional, family), (0, 1)), *given)
    return taken, 4 * n_persons * n_items, n_persons * n_items, "float32"


KERNELS = {
    "E-step, 2PL 51,200 x 100, 20% missing": partial(e_step, "2pl", 51_200, 100, 0.2),
    "E-step, 3PL 5,120 x 40": partial(e_step, "3pl", 5120, 40),
    "E-step, GRM 5,120 x 40 x 4": partial(e_step, "grm", 5120, 40),
    "A sampler's gradient, 2PL 2,048 x 40": partial(gradient, 2048, 40),
}

with precise():
    header("Kernel", "ms", "Products, ms", "Exponentials, ms", "Times their sum")
    for name, kernel in KERNELS.items():
        taken, products, exponentials, dtype = kernel()
        least = np.multiply([products, exponentials], costs(dtype))
        row(name, *(f"{1e3 * each:.2g}" for each in (taken, *least)), f"{taken / least.sum():.1f}")
