"""Prior distributions. Each is a pytree, so new values run the same compiled code. Scales are standard deviations."""

import math
from dataclasses import dataclass, fields, replace
from numbers import Real
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from ..errors import DataError
from ..numerics import correlation
from ..numerics.truncated import truncated_normal
from .model import Model


class CutNormal(NamedTuple):
    """A normal cut to an interval, or with no precision a uniform. Given an auxiliary draw, every prior is one."""

    mean: Array | float
    precision: Array | float
    lower: Array | float = -math.inf
    upper: Array | float = math.inf


def _unchecked(kind: type, *values: Any) -> Any:
    instance: Any = object.__new__(kind)
    instance.__dict__.update(zip((field.name for field in fields(kind)), values, strict=True))
    return instance


class _Checked:
    """A dataclass that checks its fields when a user builds it, and not when JAX rebuilds it from traced values."""

    def __init_subclass__(cls) -> None:
        jax.tree_util.register_pytree_node(
            cls, lambda self: (tuple(vars(self).values()), None), lambda _, values: _unchecked(cls, *values)
        )

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if not isinstance(value, Real) or not math.isfinite(value) or (name != "mean" and value <= 0):
                kind = "finite" if name == "mean" else "positive"
                raise DataError(f"{type(self).__name__}: {name}={value!r} must be a {kind} number.")
            self.__dict__[name] = float(value)


@dataclass(frozen=True)
class Normal(_Checked):
    mean: float = 0.0
    sd: float = 1.0
    positive: ClassVar[bool] = False

    def log_density(self, values: Array, mask: Array) -> Array:
        """The joint log density of the values where `mask` is true, up to a constant."""
        return -jnp.sum(mask * ((values - self.mean) / self.sd) ** 2) / 2

    def precision(self, values: Array, mask: Array) -> Array:
        """A positive stand-in for the curvature at each value, which scales an optimiser's steps."""
        return mask / self.sd**2

    def draw_between(self, key: Array, lower: Array, upper: Array) -> Array:
        return truncated_normal(key, jnp.asarray(self.mean), jnp.asarray(self.sd), lower, upper)

    def as_cut_normal(self, key: Array, values: Array, mask: Array) -> CutNormal:
        return CutNormal(self.mean, self.sd**-2)


@dataclass(frozen=True)
class LogNormal(_Checked):
    """The logarithm is normal with this mean and standard deviation."""

    mean: float = 0.0
    sd: float = 1.0
    positive: ClassVar[bool] = True

    def log_density(self, values: Array, mask: Array) -> Array:
        logs = jnp.log(jnp.where(mask, values, 1))
        return -jnp.sum(mask * (((logs - self.mean) / self.sd) ** 2 / 2 + logs))

    def precision(self, values: Array, mask: Array) -> Array:
        return jnp.where(mask, 1 / (self.sd * values) ** 2, 0)

    def draw_between(self, key: Array, lower: Array, upper: Array) -> Array:
        bounds = jnp.log(jnp.maximum(lower, 0)), jnp.log(upper)
        return jnp.exp(truncated_normal(key, jnp.asarray(self.mean), jnp.asarray(self.sd), *bounds))

    def as_cut_normal(self, key: Array, values: Array, mask: Array) -> CutNormal:
        """Uniform on a slice: the interval where the density is above a uniform share of its present height."""
        peak = self.mean - self.sd**2
        drop = 2 * self.sd**2 * jax.random.exponential(key, values.shape)
        radius = jnp.sqrt((jnp.log(jnp.where(mask, values, 1)) - peak) ** 2 + drop)
        return CutNormal(0.0, 0.0, jnp.exp(peak - radius), jnp.exp(peak + radius))


@dataclass(frozen=True)
class HalfNormal(_Checked):
    sd: float = 1.0
    positive: ClassVar[bool] = True

    def log_density(self, values: Array, mask: Array) -> Array:
        return jnp.sum(jnp.where(mask & (values < 0), -jnp.inf, -(mask * (values / self.sd) ** 2) / 2))

    def precision(self, values: Array, mask: Array) -> Array:
        return mask / self.sd**2

    def draw_between(self, key: Array, lower: Array, upper: Array) -> Array:
        return truncated_normal(key, jnp.zeros(()), jnp.asarray(self.sd), jnp.maximum(lower, 0), upper)

    def as_cut_normal(self, key: Array, values: Array, mask: Array) -> CutNormal:
        return CutNormal(0.0, self.sd**-2, lower=0.0)


@dataclass(frozen=True)
class PooledNormal(_Checked):
    """Normal around 0 with one unknown variance for all items. That variance is inverse gamma(shape, scale)."""

    shape: float = 2.0
    scale: float = 2.0
    positive: ClassVar[bool] = False

    def update(self, values: Array, mask: Array) -> tuple[Array, Array]:
        """The shape and scale of the variance's full conditional."""
        return self.shape + mask.sum() / 2, self.scale + jnp.sum(mask * values**2) / 2

    def given(self, key: Array, values: Array, mask: Array) -> Normal:
        """Draw the variance from its full conditional, and return the normal prior that has it."""
        shape, scale = self.update(values, mask)
        return _unchecked(Normal, 0.0, jnp.sqrt(scale / jax.random.gamma(key, shape)))

    def as_cut_normal(self, key: Array, values: Array, mask: Array) -> CutNormal:
        return self.given(key, values, mask).as_cut_normal(key, values, mask)

    def log_density(self, values: Array, mask: Array) -> Array:
        """With the variance integrated out, which leaves a multivariate t."""
        shape, scale = self.update(values, mask)
        return -shape * jnp.log(scale)

    def precision(self, values: Array, mask: Array) -> Array:
        shape, scale = self.update(values, mask)
        return mask * shape / scale


@dataclass(frozen=True)
class Beta(_Checked):
    """For guessing: density proportional to g^(alpha - 1) (1 - g)^(beta - 1). Its methods take the logit of g."""

    alpha: float = 5.0
    beta: float = 17.0

    def log_density(self, values: Array, mask: Array) -> Array:
        logs = (self.alpha - 1) * jax.nn.log_sigmoid(values) + (self.beta - 1) * jax.nn.log_sigmoid(-values)
        return jnp.sum(mask * logs)

    def precision(self, values: Array, mask: Array) -> Array:
        return mask * jnp.maximum(jnp.minimum(self.alpha, self.beta) - 1, 0)

    def plus(self, count: float) -> Beta:
        """With 1, it is the same distribution as a density in the logit."""
        return Beta(self.alpha + count, self.beta + count)


@dataclass(frozen=True)
class LKJ(_Checked):
    """Density proportional to det(correlations)^(concentration - 1). At 1 it is uniform."""

    concentration: float = 1.0

    def log_density(self, free_form: Array) -> Array:
        return (self.concentration - 1) * correlation.log_determinant(free_form)


@dataclass(frozen=True)
class Priors(_Checked):
    """Priors on the reported parameters. One left out is the default in `sample`, and but for guessing flat in `fit`.

    `difficulty` takes the place of `intercept`. It is the prior on each b in sum_k slope_k (theta_k - b_k).
    """

    slope: Normal | LogNormal | HalfNormal | PooledNormal | None = None
    intercept: Normal | None = None
    correlation: LKJ | None = None
    difficulty: PooledNormal | None = None
    guessing: Beta | None = None

    def __post_init__(self) -> None:
        allowed: dict[str, tuple[type, ...]] = {
            "slope": (Normal, LogNormal, HalfNormal, PooledNormal),
            "intercept": (Normal,),
            "correlation": (LKJ,),
            "difficulty": (PooledNormal,),
            "guessing": (Beta,),
        }
        for name, value in vars(self).items():
            if value is not None and not isinstance(value, allowed[name]):
                kinds = " or ".join(kind.__name__ for kind in allowed[name])
                raise DataError(f"Priors({name}={value!r}): the {name} prior must be {kinds}.")
        if self.difficulty and self.intercept:
            raise DataError("Priors: give intercept= or difficulty=, not both; they describe the same parameter.")
        if self.difficulty and not self.positive:
            raise DataError("Priors: difficulty= needs positive slopes; add slope=HalfNormal(2) or a LogNormal.")

    @classmethod
    def fu_li(cls) -> Priors:
        """The model of Fu and Li (2014): positive slopes, and normal difficulties whose variance is estimated."""
        return cls(slope=HalfNormal(2), difficulty=PooledNormal(2, 2))

    def as_plain(self) -> dict[str, list]:
        """Each prior as its name and its numbers."""
        return {name: [type(prior).__name__, *vars(prior).values()] for name, prior in vars(self).items() if prior}

    @classmethod
    def from_plain(cls, plain: dict[str, list]) -> Priors:
        kinds: dict[str, Any] = {kind.__name__: kind for kind in _Checked.__subclasses__() if kind is not cls}
        return cls(**{name: kinds[kind](*numbers) for name, (kind, *numbers) in plain.items()})

    def described(self) -> str:
        return ", ".join(f"{name} {prior}" for name, prior in vars(self).items() if prior)

    @property
    def positive(self) -> bool:
        """Whether slopes must be above zero."""
        return self.slope is not None and self.slope.positive

    @property
    def symmetric(self) -> bool:
        """Whether reversing a factor leaves the density unchanged."""
        return not self.positive and float(getattr(self.slope, "mean", 0)) == 0


def reported(model: Model, x: Array) -> tuple[Array, Array]:
    """The coefficients as they are reported (I, rows, m + 1), with guessing as a logit, and which are estimated."""
    contrasts = jnp.asarray(model.contrasts, x.dtype)
    return contrasts @ model.split(x)[0], jnp.abs(contrasts) @ model.free > 0


def scaled_difficulties(values: Array, mask: Array) -> tuple[Array, Array]:
    """intercept / |slopes|, which is distributed as each difficulty is, and |slopes|. Both (I, rows)."""
    length = jnp.sqrt(jnp.where(mask[..., -1], jnp.sum(values[..., :-1] ** 2, axis=-1), 1))
    return values[..., -1] / length, length


def _slope_prior(priors: Priors, model: Model, mask: Array) -> Any:
    """Slopes that sum to zero say less about a pooled variance than their number suggests."""
    if not isinstance(priors.slope, PooledNormal):
        return priors.slope
    surplus = mask[..., :-1].sum() - model.free[..., :-1].sum()
    return _unchecked(PooledNormal, priors.slope.shape - surplus / 2, priors.slope.scale)


def _on_constants(priors: Priors, model: Model, mask: Array) -> list[tuple[Any, Array]]:
    """Each prior on the last coefficient, and the rows (I, rows) that have it."""
    guesses = jnp.asarray(False if model.guessing is None else model.guessing)
    parts = (priors.intercept, mask[..., -1] & ~guesses), (priors.guessing, mask[..., -1] & guesses)
    return [part for part in parts if part[0]]


def log_prior(priors: Priors, model: Model, x: Array, where: Array | bool = True) -> Array:
    """The log density of the item parameters (of the items `where`) and of the correlations, up to a constant."""
    values, mask = reported(model, x)
    mask &= jnp.reshape(where, (-1, 1, 1))
    total = jnp.zeros((), x.dtype)
    if priors.slope:
        total += _slope_prior(priors, model, mask).log_density(values[..., :-1], mask[..., :-1])
    for prior, rows in _on_constants(priors, model, mask):
        total += prior.log_density(values[..., -1], rows)
    if priors.difficulty:
        scaled, length = scaled_difficulties(values, mask)
        total += priors.difficulty.log_density(scaled, mask[..., -1]) - jnp.log(length).sum()
    if priors.correlation and model.correlated:
        total += priors.correlation.log_density(model.split(x)[1])
    return total


def unpooled(key: Array, priors: Priors, model: Model, x: Array) -> Priors:
    """Draw each shared variance from its full conditional. Under the priors that result, items are independent."""
    (values, mask), keys = reported(model, x), jax.random.split(key)
    slope, difficulty = _slope_prior(priors, model, mask), None
    if isinstance(slope, PooledNormal):
        slope = slope.given(keys[0], values[..., :-1], mask[..., :-1])
    if priors.difficulty:
        difficulty = priors.difficulty.given(keys[1], scaled_difficulties(values, mask)[0], mask[..., -1])
    return _unchecked(Priors, slope, priors.intercept, None, difficulty, priors.guessing)


def log_prior_by_item(priors: Priors, model: Model, items: Array) -> Array:
    """(I,), under `unpooled` priors."""

    def alone(own: Model, item: Array) -> Array:
        return log_prior(priors, jax.tree.map(lambda array: array[None], own), item.ravel())

    return jax.vmap(alone)(replace(model, ties=None, correlated=False), items)


def cut_normals(key: Array, priors: Priors, items: Array, free: Array) -> CutNormal:
    """The priors on binary items' slopes and intercept (I, m + 1), with every field in that shape."""
    assert priors.slope and priors.intercept
    slope = priors.slope.as_cut_normal(key, items[:, :-1], free[:, :-1])
    intercept = priors.intercept.as_cut_normal(key, items[:, -1], free[:, -1])
    return jax.tree.map(lambda a, b: jnp.zeros_like(items).at[:, :-1].set(a).at[:, -1].set(b), slope, intercept)


def prior_precision(priors: Priors, model: Model, x: Array, where: Array | bool = True) -> Array:
    """(I, rows, m + 1): roughly the curvature of `log_prior` in each reported coefficient."""
    values, mask = reported(model, x)
    mask &= jnp.reshape(where, (-1, 1, 1))
    precision = jnp.zeros_like(values)
    if priors.slope:
        precision = precision.at[..., :-1].set(
            _slope_prior(priors, model, mask).precision(values[..., :-1], mask[..., :-1])
        )
    for prior, rows in _on_constants(priors, model, mask):
        precision = precision.at[..., -1].add(prior.precision(values[..., -1], rows))
    return precision
