"""From the arguments of `sample` to the density that it samples: default priors, the covariance, and symmetries."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import numpy as np

from .core.likelihood import by_item
from .core.model import Model
from .core.priors import LKJ, Beta, Normal, PooledNormal, Priors
from .data.responses import Responses
from .design import Design
from .encoding import is_sparse
from .errors import DataError
from .numerics import correlation
from .numerics.lockstep import placed
from .preparation import Prepared, prepare
from .samplers.alignment import Symmetry
from .samplers.layouts import Listed, Table, listed
from .samplers.target import Target

_MOST_LISTED = 0.1  # the share of cells with answers, below which a list of them is faster than a table

_by_item = jax.jit(by_item, static_argnums=(1, 2))


@dataclass(frozen=True)
class Setup:
    prepared: Prepared
    priors: Priors  # with the defaults filled in
    correlated: bool  # whether correlations are estimated
    covariance: np.ndarray | None  # of ability, when it is given

    @property
    def design(self) -> Design:
        """As it is reported."""
        design, given = self.prepared.design, self.covariance is not None
        return replace(design, own_scale=given, correlated=self.correlated or (given and len(design.factors) > 1))

    @property
    def model(self) -> Model:
        return replace(self.prepared.model, correlated=self.correlated)

    @property
    def symmetry(self) -> Symmetry:
        """What can be done to the factors without changing the posterior."""
        exploratory = self.prepared.model.exploratory
        if self.priors.symmetric:
            return "rotation" if exploratory else "signs"
        given = self.covariance
        alike = given is None or (np.ptp(np.diag(given)) == 0 and len(np.unique(given)) <= 2)
        return "order" if exploratory and self.priors.positive and alike else "none"

    @cached_property
    def _cells(self) -> tuple[Any, ...]:
        data = self.prepared.data
        return data if isinstance(data, Listed) else (*_by_item(data, self.model.free.shape, "float32"), Table())

    def target(self, anchored: np.ndarray) -> Target:
        """`anchored` (I, K, m + 1) is which coefficients are free once any anchors have their zeros."""
        model, m = self.model, self.model.n_factors
        zeros, counts = np.zeros(anchored.shape), (model.free & ~anchored).sum(axis=2, keepdims=True)
        if self.symmetry == "rotation":
            np.put_along_axis(zeros, m - 1 - counts, counts, axis=2)
        else:
            model = replace(model, free=anchored)
        estimated = np.flatnonzero(np.append(anchored, np.ones(model.n_correlations)))
        logged = (estimated < anchored.size) & (estimated % (m + 1) < m) & self.priors.positive
        zeros = np.append(zeros, np.zeros(model.n_correlations))[estimated]
        priors = replace(self.priors, guessing=self.priors.guessing and self.priors.guessing.plus(1))
        chosen, answered, layout = self._cells
        return placed(Target(model, priors, chosen, answered, self.covariance, estimated, logged, zeros, layout))

    def starts(self) -> list[tuple[Target, np.ndarray]]:
        starts = []
        for model, x in self.prepared.starts(self.priors, oriented=self.covariance is not None):
            items, free_form = model.split(x)
            if self.covariance is not None:
                signs = self._agreeing(free_form) if self.priors.symmetric and model.correlated else 1
                items = items * np.append(signs / np.sqrt(np.diag(self.covariance)), 1)
            if self.correlated != model.correlated:
                free_form = np.zeros(self.model.n_correlations)
            starts.append((self.target(model.free), np.append(items, free_form)))
        return starts

    def _agreeing(self, free_form: Any) -> np.ndarray:
        """The directions in which factors with these correlations best fit the given covariance.

        No chain can reverse a factor by itself. Among equally good directions, most items keep theirs.
        """
        assert self.covariance is not None
        m, sd = len(self.covariance), np.sqrt(np.diag(self.covariance))
        root = np.asarray(correlation.to_root(free_form, m))
        cost = np.linalg.inv(self.covariance / np.outer(sd, sd)) * (root @ root.T)
        patterns = 1.0 - 2 * (np.arange(2**m)[:, None] >> np.arange(m)[::-1] & 1).astype(np.int8)
        misfit = np.einsum("pk,pk->p", patterns @ cost, patterns)
        best = patterns[misfit < misfit.min() + 1e-9]
        return best[np.argmax(best @ self.prepared.design.loads.sum(axis=0))]


def suits_a_list(responses: Responses) -> bool:
    return is_sparse(responses, responses.counts.sum(), _MOST_LISTED)


def set_up(design: Design, responses: Responses, priors: Priors, covariance: Any, as_list: bool) -> Setup:
    m, estimated = len(design.factors), isinstance(covariance, str) and covariance.lower() == "estimated"
    matrix = None if covariance is None or estimated else _checked_covariance(covariance, design.factors)
    if covariance is not None and design.bifactor:
        raise DataError("covariance= has no meaning for a bifactor pattern, whose factors are uncorrelated.")
    if covariance is not None and m > 1 and not design.correlated and not priors.positive:
        raise DataError(
            f"covariance= has no meaning for factors={m}, which can be rotated freely. Name each factor's items in "
            "factors=, or keep slopes positive with priors=Priors.fu_li()."
        )
    if design.populated or responses.weights is not None:
        raise DataError("sample takes one population, with no group=, covariates= or weights=. Use fit, or omit them.")
    prepared = prepare(design, responses, priors, listed if as_list else None)
    correlated = matrix is None and m > 1 and (estimated or design.correlated)
    # With many items and few persons, fixed priors on items would set the ability scale. Slopes share an estimated
    # variance, so they do not pull on its unit, and intercepts are wide enough to pull little on its origin.
    sd = max(4.0, round(10 * float(np.sqrt(prepared.active.sum() / prepared.n_persons)), 1))
    completed = replace(
        priors,
        slope=priors.slope or PooledNormal(),
        intercept=None if priors.difficulty else priors.intercept or Normal(0, sd),
        correlation=(priors.correlation or LKJ(1)) if correlated else None,
        guessing=None if design.layout.guessing is None else priors.guessing or Beta(),
    )
    return Setup(prepared, completed, correlated, matrix)


def _checked_covariance(covariance: Any, factors: tuple[str, ...]) -> np.ndarray:
    """A table with the factors' names is matched by name."""
    names, m = list(factors), len(factors)
    try:
        if any(isinstance(name, str) for name in getattr(covariance, "columns", ())):
            covariance = covariance.loc[names, names]
        matrix = np.atleast_2d(np.array(covariance, float))
        usable = matrix.shape == (m, m) and np.isfinite(matrix).all() and np.allclose(matrix, matrix.T, atol=0)
        if usable and (np.diag(matrix) > 0).all():
            sd = np.sqrt(np.diag(matrix))
            if np.linalg.eigvalsh(matrix / np.outer(sd, sd)).min() > 1e-4:
                if not ((sd >= 0.1) & (sd <= 10)).all():
                    raise DataError("covariance=: variances must be from 0.01 to 100, since priors are in these units.")
                return (matrix + matrix.T) / 2
    except DataError:
        raise
    except TypeError, ValueError, KeyError:
        pass
    raise DataError(
        f"covariance= must be 'estimated', or a symmetric positive definite {m} x {m} matrix for {', '.join(names)}."
    )
