"""How well a model would predict a new person: PSIS-LOO and WAIC (Vehtari, Gelman and Gabry 2017).

Both use each person's marginal likelihood. With ability held at its draws they would measure something else, the
prediction of new answers from the same persons, and would be unstable (Merkle, Furr and Rabe-Hesketh 2019).
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
lazy import pandas as pd
lazy from blackjax.diagnostics import psis_weights

from ..core.integration import Banks, marginal_log_likelihoods, rule_for
from ..data.responses import Responses
from ..design import Design
from ..encoding import matched, unlabelled_fingerprint
from ..errors import DataError, listing
from ..numerics.blocks import block_size

_AT_ONCE = 2**22  # persons times draws
_LIMITS = {"LOO": ("pareto_k", 0.7), "WAIC": ("p", 0.4)}


@dataclass(frozen=True, eq=False, repr=False)
class Criterion:
    """An estimate of the expected log predictive density, `elpd`. Higher is better."""

    name: str
    pointwise: pd.DataFrame  # a row for each person who answered: elpd, p and, for LOO, pareto_k
    outcomes: str  # a digest of what was predicted

    @property
    def elpd(self) -> float:
        return float(self.pointwise["elpd"].sum())

    @property
    def se(self) -> float:
        return _se(self.pointwise["elpd"].to_numpy())

    @property
    def p(self) -> float:
        """The effective number of parameters."""
        return float(self.pointwise["p"].sum())

    @property
    def notices(self) -> list[str]:
        column, limit = _LIMITS[self.name]
        doubtful = self.pointwise.index[~(self.pointwise[column] <= limit)]
        notice = f"{self.name} is unreliable: {column} is over {limit} for persons {listing(doubtful)}."
        return [notice] if len(doubtful) else []

    def difference(self, other: Criterion) -> tuple[float, float]:
        """This `elpd` less the other's, and the standard error of that."""
        if not isinstance(other, Criterion) or other.name != self.name:
            raise DataError(f"other= must be another model's {self.name}.")
        if other.outcomes != self.outcomes:
            raise DataError(
                "other= predicts other responses. Both models need the same persons in the same order, and the same "
                "outcomes: one of right and wrong cannot be compared with one of the options."
            )
        gaps = self.pointwise["elpd"].to_numpy() - other.pointwise["elpd"].to_numpy()
        return float(gaps.sum()), _se(gaps)

    def summary(self, notices: bool = True) -> str:
        figures = f"elpd {self.elpd:.1f} (SE {self.se:.1f}), effective parameters {self.p:.1f}"
        return "\n".join(
            [f"{self.name} on {len(self.pointwise):,} persons: {figures}", *(self.notices if notices else ())]
        )

    def __repr__(self) -> str:
        return self.summary()


def _se(terms: np.ndarray) -> float:
    return float(np.sqrt(len(terms) * terms.var(ddof=1)))


def by_person(
    design: Design, banks: Banks, active: np.ndarray, responses: Responses, summary: Callable[[Array], Array]
) -> tuple[np.ndarray, pd.Index]:
    """`summary` of the log-likelihoods (persons, draws) of those who answered, and who they are."""
    codes = np.ascontiguousarray(responses.codes)
    _, first, pattern = np.unique(codes.view(f"V{codes[0].nbytes}")[:, 0], return_index=True, return_inverse=True)
    _, data, present = matched(design, replace(responses, cells=codes[first], ids=None, lines=None), active)
    rule, banks = jax.device_put((rule_for(design.family, banks), banks))
    size = block_size(len(data.weight), len(banks.items), _AT_ONCE)
    blocks = (
        jax.tree.map(lambda rows, at=at: np.asarray(rows)[at : at + size], data) for at in range(0, len(first), size)
    )
    values = np.concatenate([summary(marginal_log_likelihoods(design.family, banks, each, rule)) for each in blocks])
    return values[pattern[present[pattern]]], responses.persons[present[pattern]]


def _predictive(log_likelihoods: Array) -> Array:
    return jax.nn.logsumexp(log_likelihoods, axis=1) - np.log(log_likelihoods.shape[1])


@jax.jit
def _loo(log_likelihoods: Array) -> Array:
    log_weights, pareto_k = jax.vmap(psis_weights)(-log_likelihoods)
    elpd = jax.nn.logsumexp(log_weights + log_likelihoods, axis=1)
    return jnp.column_stack([elpd, _predictive(log_likelihoods) - elpd, pareto_k])


@jax.jit
def _waic(log_likelihoods: Array) -> Array:
    penalty = log_likelihoods.var(axis=1, ddof=1)
    return jnp.column_stack([_predictive(log_likelihoods) - penalty, penalty])


_POINTWISE = {"LOO": (_loo, ["elpd", "p", "pareto_k"]), "WAIC": (_waic, ["elpd", "p"])}


def criteria(
    names: list[str], design: Design, banks: Banks, active: np.ndarray, responses: Responses
) -> list[Criterion]:
    """From one pass over the marginal likelihoods."""

    def terms(log_likelihoods: Array) -> Array:
        return jnp.hstack([_POINTWISE[name][0](log_likelihoods) for name in names])

    values, persons = by_person(design, banks, active, responses, terms)
    columns = pd.MultiIndex.from_tuples([(name, column) for name in names for column in _POINTWISE[name][1]])
    pointwise, outcomes = pd.DataFrame(values, persons, columns), unlabelled_fingerprint(design, responses)
    return [Criterion(name, pointwise.loc[:, name], outcomes) for name in names]  # type: ignore[arg-type]
