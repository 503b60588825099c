"""Where a study's data come from: true items, abilities and missing cells.

A replication's random numbers depend on the seed, on the labels of its source and on its own number, and on nothing
else. Changing what is drawn here, or in what order, would stop saved studies from being extended.
"""

import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from ..core.simulation import seeded_responses
from ..data.responses import MAX_CELLS, MISSING, Responses
from ..design import Design, models_of
from ..errors import DataError, whole_number
from ..families import Logistic
from ..results.calibration import Calibration
from ..results.table import Scale
from ..simulating import checked_abilities, distributed, labelled, unanswered, varied

DISTRIBUTIONS: dict[str, Callable[[np.random.Generator, tuple[int, int]], np.ndarray]] = {
    "normal": lambda generator, shape: generator.normal(size=shape),
    "uniform": lambda generator, shape: generator.uniform(-(3**0.5), 3**0.5, shape),
    "skewed": lambda generator, shape: generator.gamma(4, size=shape) / 2 - 2,
    "bimodal": lambda generator, shape: generator.choice([-0.9, 0.9], shape) + generator.normal(0, 0.19**0.5, shape),
    "heavy-tailed": lambda generator, shape: generator.standard_t(5, shape) * 0.6**0.5,
}
"""Each has mean 0 and variance 1."""

_PROBES = 32
_MOMENT_DRAWS = 4_000_000  # for the mean and variance of a user's distribution


class Truth(NamedTuple):
    items: np.ndarray  # (I, K, m + 1) in the units of `scale`
    active: np.ndarray
    scale: Scale  # the distribution of the simulated abilities


class Replication(NamedTuple):
    responses: Responses
    truth: Truth
    seed: int  # for a sampler


@dataclass(frozen=True, eq=False)
class Source:
    labels: dict[str, Any]  # of its level of each argument
    truth: Calibration | Callable[[np.random.Generator], Calibration]
    n_persons: int
    n_items: int | None
    abilities: Any  # a name in DISTRIBUTIONS, a function, or the values themselves
    missing: float | Callable[[np.random.Generator, np.ndarray, int], Any]

    @cached_property
    def _example(self) -> Calibration:
        return self._calibration(np.random.default_rng(0))

    @cached_property
    def design(self) -> Design:
        """The true one."""
        whole = self._example.design
        n = len(whole.items) if self.n_items is None else whole_number("n_items", self.n_items, 1, len(whole.items))
        cut = {"items": whole.items[:n], "labels": whole.labels[:n], "correct": whole.correct and whole.correct[:n]}
        model = models_of(whole.model_argument, whole.items[:n])
        design = replace(whole, model=model, loads=whole.loads[:n], **cut)  # type: ignore[arg-type]
        if design.covariates or (design.groups and not isinstance(self.abilities, str)):
            raise DataError(
                "truth= cannot have covariates, nor groups beside abilities= or a function as distribution=."
            )
        if design.family != whole.family and not isinstance(whole.family, Logistic):
            raise DataError(f"n_items={n} must keep an item of each model, and one with the most options.")
        whole_number("n_persons", self.n_persons, 2, MAX_CELLS // design.options[:, 1:].size)
        return design

    @cached_property
    def _number(self) -> int:
        named = json.dumps(self.labels | {"n_items": len(self.design.items)}, sort_keys=True)
        return int(hashlib.sha256(named.encode()).hexdigest()[:16], 16)

    def digests(self) -> dict[str, str]:
        """By which a saved study recognises each argument. A function is known by its results for fixed seeds."""
        count = _PROBES if any(map(callable, (self.truth, self.abilities, self.missing))) else 1
        again, *probes = (self._probed(seed) for seed in (0, *range(count)))
        for name in again:
            if again[name] != probes[0][name]:
                raise DataError(f"{name}= must take all its random numbers from the generator that it is given.")
        return {name: _digest("".join(probe[name] for probe in probes).encode()) for name in again}

    def _probed(self, seed: int) -> dict[str, str]:
        generator, design = np.random.default_rng(seed), self.design
        calibration = self._calibration(generator)
        truth = self._truth(calibration)
        abilities = self._abilities(generator, truth.scale)
        gaps = self._gaps(generator, abilities)
        names = json.dumps([design.model, design.items, design.labels, design.correct, design.factors]).encode()
        own = calibration.arrays.scale
        return {
            "truth": _digest(
                names,
                design.loads,
                truth.items,
                own.correlations,
                own.mean,
                own.variance,
                *chain(*(each[:3] for each in own.others)),
            ),
            "abilities" if self._fixed is not None else "distribution": _digest(b"", abilities),
            "missing": _digest(b"", 0 if gaps is None else gaps),
        }

    def replication(self, seed: int, number: int) -> Replication:
        generator = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(self._number, number)))
        words = generator.integers(2**32, size=3, dtype=np.uint32)
        truth = self._truth(self._calibration(generator)) if callable(self.truth) else self.typical
        abilities = self._abilities(generator, truth.scale)
        gaps = self._gaps(generator, abilities)
        chosen = np.asarray(seeded_responses(self.design.family, words[:2], truth.items, abilities))
        responses = labelled(self.design, chosen, truth.active, abilities, f"replication {number}")
        if gaps is not None:
            responses = replace(responses, cells=np.where(gaps, MISSING, responses.codes))
        return Replication(responses, truth, int(words[2]))

    @cached_property
    def typical(self) -> Truth:
        """The truth, or one example of it."""
        return self._truth(self._example)

    def complete(self) -> Responses:
        """A few persons who between them choose every option, for checks that need no real data."""
        sizes = self.design.options.sum(axis=1)
        chosen = (np.arange(max(sizes.max(), len(self.design.groups)))[:, None] % sizes).astype(np.int8)
        return labelled(self.design, chosen, self.typical.active, np.zeros((len(chosen), 1)), "the simulated data")

    def _calibration(self, generator: np.random.Generator) -> Calibration:
        calibration = _called("truth", self.truth, generator=generator) if callable(self.truth) else self.truth
        if not isinstance(calibration, Calibration):
            raise DataError(
                "truth= must be a calibration, or a function from a NumPy generator to one. Make one with "
                "jaxirt.from_parameters or jaxirt.random_items."
            )
        return calibration

    def _truth(self, calibration: Calibration) -> Truth:
        own, first = calibration.design, self._example.design
        if own is not first and not (
            all(
                getattr(own, name) == getattr(first, name)
                for name in ("model", "items", "labels", "correct", "factors", "groups")
            )
            and np.array_equal(own.loads, first.loads)
        ):
            raise DataError("truth= must give the same model, items, options and factors each time it is called.")
        (n_items, n_predictors), (items, active, scale) = self.design.layout.preset.shape, calibration.arrays
        items = items[:n_items, :n_predictors].copy()
        items[..., :-1] /= scale.sd
        items[..., -1] -= (items[..., :-1] * scale.mean).sum(axis=2)
        return Truth(items, active[:n_items], self._population or scale)

    @cached_property
    def _fixed(self) -> np.ndarray | None:
        if isinstance(self.abilities, str) or callable(self.abilities):
            return None
        return varied(checked_abilities(self.abilities, self.n_persons, self.design.factors))

    @cached_property
    def _population(self) -> Scale | None:
        """The moments of abilities that the user supplies. A marginal fit takes them as its origin and unit."""
        if callable(self.abilities):
            generator = np.random.default_rng(0)
            calls = min(-(-_MOMENT_DRAWS // self.n_persons), 20_000)
            return Scale.of(varied(np.concatenate([self._supplied(generator) for _ in range(calls)]), "distribution"))
        return None if self._fixed is None else Scale.of(self._fixed)

    def _supplied(self, generator: np.random.Generator) -> np.ndarray:
        values = _called("distribution", self.abilities, generator=generator, n_persons=self.n_persons)
        return checked_abilities(values, self.n_persons, self.design.factors, "distribution")

    def _abilities(self, generator: np.random.Generator, scale: Scale) -> np.ndarray:
        if isinstance(self.abilities, str):
            standard = DISTRIBUTIONS[self.abilities](generator, (self.n_persons, len(self.design.factors)))
            if self.design.groups:
                return distributed(self.design, scale, standard, unanswered(self.design, self.n_persons))
            return scale.mean + (standard if standard.shape[1] == 1 else standard @ scale.root.T) * scale.sd
        return self._supplied(generator) if self._fixed is None else self._fixed

    def _gaps(self, generator: np.random.Generator, abilities: np.ndarray) -> np.ndarray | None:
        shape = self.n_persons, len(self.design.items)
        if not callable(self.missing):
            return generator.random(shape, np.float32) < self.missing if self.missing else None
        gaps = np.asarray(
            _called("missing", self.missing, generator=generator, abilities=abilities.copy(), n_items=shape[1])
        )
        if gaps.dtype != bool or gaps.shape != shape:
            raise DataError(
                f"missing= must give true or false for {shape[0]:,} persons by {shape[1]:,} items, not {gaps.dtype} "
                f"in the shape {gaps.shape}."
            )
        return gaps


def _called(argument: str, function: Callable, **given: Any) -> Any:
    try:
        return function(*given.values())
    except TypeError as error:
        raise DataError(f"{argument}= is called as function({', '.join(given)}), which failed: {error}") from error


def _digest(names: bytes, *arrays: Any) -> str:
    """Rounded, so that machines which differ in their last digits agree."""
    numbers = (np.round(np.asarray(array, "<f8"), 6) + 0.0 for array in arrays)
    return hashlib.sha256(names + b"".join(array.tobytes() for array in numbers)).hexdigest()[:16]
