"""The components of the default mixture: one kind for continuous labels, one for counts and one for trials.

A kernel's first output is its location and its second its dispersion. The pool moves components about, so a kernel also
says where a component's bulk lies, how wide it is, and which components lie far out in its tails.
"""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tailwise import distributions
from tailwise._data.observations import Observations
from tailwise._data.target.asinh import AsinhScale
from tailwise._data.target.stats import TargetStats
from tailwise._math import xp
from tailwise._math.glm import positive
from tailwise._math.xp import Array
from tailwise._methods.families import counts
from tailwise._methods.families.base import relative, soft_clip
from tailwise._methods.families.calibration import Recalibration
from tailwise._methods.families.censoring import BaseLikelihood, ContinuousLikelihood
from tailwise._methods.families.flexible_binomial import FlexibleBinomial
from tailwise.distributions._core import Core, Grid
from tailwise.distributions._johnson import JohnsonSU

_N_HARMONICS = 12
_WIDEST_SIGMA = 2.0
_TAIL_WIDTH = 0.6  # a tail component's deviation over its distance, at which neighbours join without a dip


@dataclass(frozen=True)
class Kernel(BaseLikelihood):
    n_outputs: ClassVar[int] = 2
    widening: ClassVar[float]
    """The step of the second output that multiplies the deviation by e."""
    further_widening: ClassVar[tuple[float, ...]] = ()
    """The steps of any further outputs that go with it."""

    @abstractmethod
    def nats(self, target: TargetStats) -> float:
        """The step on the link's scale for each 1 of the first output."""

    def is_signed(self, target: TargetStats) -> bool:
        return False

    def capped(self, second: Array, target: TargetStats) -> Array:
        """The pool's second output, limited where a wider component has a larger mean."""
        return second

    def summary(self, raw: Array, weights: Array, target: TargetStats) -> Array:
        """One component in place of those on the second axis, with the centre of its bulk as its first output."""
        return (raw * weights).sum(1)

    def centred_at(self, raw: Array, target: TargetStats) -> Array:
        """The outputs of a component that is given as `summary` gives one."""
        return raw

    def by_centre(self, raw: Array, target: TargetStats) -> Array:
        """The inverse of `centred_at`."""
        return raw

    def deviation(self, raw: Array, target: TargetStats) -> Array:
        """In steps of the first output."""
        return xp.ones_like(raw[0])

    def parameters(self, raw: Array, log_exposure: Array | None, target: TargetStats, factor: float) -> Array:
        """As much of the way to a distribution as is a formula, which prediction compiles."""
        return raw if log_exposure is None else xp.concat([raw, (log_exposure + xp.zeros_like(raw[0]))[None]])

    def with_parameters(self, parameters: Array, target: TargetStats, spread: Recalibration) -> Core:
        """The rest of the way."""
        log_exposure = parameters[-1] if len(parameters) > self.n_outputs else None
        return self.distribution(parameters[: self.n_outputs], log_exposure, target, spread)

    def mean(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        """Exactly."""
        return self.location(raw, log_exposure, target)


@dataclass(frozen=True)
class UnboundedKernel(Kernel):
    @abstractmethod
    def moments(self, raw: Array, target: TargetStats) -> tuple[Array, Array]:
        """The mean and about the standard deviation, at the mean exposure."""

    @abstractmethod
    def with_moments(self, mean: Array, deviation: Array, target: TargetStats) -> Array: ...

    @abstractmethod
    def locate(self, mean: Array, target: TargetStats) -> Array:
        """The first output for a linear model's mean, which may lie outside the support."""

    def tail_components(self, raw: Array, steps: Array, target: TargetStats) -> Array:
        """Components so many deviations from this one. With no negative values, those below mirror those above."""
        mean, deviation = self.moments(raw, target)
        distance = deviation * abs(steps)
        if self.is_signed(target):
            return self.with_moments(mean + deviation * steps, _TAIL_WIDTH * distance, target)
        ratio = 1 + distance / mean
        moved = mean * xp.where(steps > 0, ratio, 1 / ratio)
        return self.with_moments(moved, _TAIL_WIDTH * moved * (1 - 1 / ratio), target)

    def steps_to(self, raw: Array, rate: Array, target: TargetStats) -> Array:
        """The steps of the tail components whose means are these."""
        mean, deviation = self.moments(raw, target)
        if self.is_signed(target):
            return (rate - mean) / deviation
        least = 0.5 if self.support.discrete else 1e-300
        return xp.where(rate > mean, rate - mean, (mean - mean * mean / rate.clip(min=least)).clip(max=0)) / deviation


def _scale(target: TargetStats) -> AsinhScale:
    assert target.asinh is not None
    return target.asinh


def _log_variation(variance: Array) -> Array:
    """log √(exp(σ²) − 1): of a log-normal, the log of its deviation over its mean."""
    return (variance + xp.log(-xp.expm1(-variance))) / 2


@dataclass(frozen=True)
class Johnson(UnboundedKernel, ContinuousLikelihood):
    """Y = unit × exp(−σ²/2) × sinh(t + σZ), or with exp for sinh. So the first output alone, t, sets the mean."""

    widening = 1.0

    def nats(self, target: TargetStats) -> float:
        return _scale(target).deviation

    def is_signed(self, target: TargetStats) -> bool:
        return not _scale(target).is_log

    def capped(self, second: Array, target: TargetStats) -> Array:
        """A little over the labels' own deviation, unless that is huge: labels near 0 say nothing of the upper tail."""
        variance = min(1.2 * self.nats(target), _WIDEST_SIGMA) ** 2
        return second.clip(max=math.log(math.expm1(variance)) / 2 - math.log(self.nats(target)))

    def encode(self, observations: Observations, target: TargetStats) -> np.ndarray:
        return observations.y / _scale(target).unit

    def grid(self, target: TargetStats) -> Grid | None:
        return None if target.grid is None else Grid(*target.grid)

    def intercept(self, target: TargetStats) -> list[float]:
        variance = np.array((0.7 * self.nats(target)) ** 2)
        dispersion = _log_variation(variance) - math.log(self.nats(target))
        return [round(x, 6) for x in self.centred_at(xp.stack([0 * variance, dispersion]), target).tolist()]

    def _t(self, raw: Array, target: TargetStats) -> Array:
        return soft_clip(raw[0] * self.nats(target) + _scale(target).centre, -80, 80)

    def _first_output(self, t: Array, target: TargetStats) -> Array:
        return (t - _scale(target).centre) / self.nats(target)

    def _variance(self, raw: Array, target: TargetStats, log_factor: float = 0.0) -> Array:
        log_variation = soft_clip(soft_clip(raw[1], -14, 40) + math.log(self.nats(target)) + log_factor, -60, 5)
        return xp.softplus(2 * log_variation) + _scale(target).least_deviation ** 2

    def summary(self, raw: Array, weights: Array, target: TargetStats) -> Array:
        nats = self.nats(target)
        centres = self.by_centre(raw, target)[0]
        centre = (weights * centres).sum(0)
        variance = (weights * (self._variance(raw, target) + (nats * (centres - centre)) ** 2)).sum(0)
        return xp.stack([centre, _log_variation(variance) - math.log(nats)])

    def centred_at(self, raw: Array, target: TargetStats) -> Array:
        return self._stretched(raw, 0.5, target)

    def by_centre(self, raw: Array, target: TargetStats) -> Array:
        return self._stretched(raw, -0.5, target)

    def _stretched(self, raw: Array, power: float, target: TargetStats) -> Array:
        """With the mean multiplied by exp(power × σ²)."""
        scale = _scale(target)
        t = scale.forward(scale.inverse(self._t(raw, target)) * xp.exp(power * self._variance(raw, target)))
        return xp.stack([self._first_output(t, target), raw[1]])

    def deviation(self, raw: Array, target: TargetStats) -> Array:
        return xp.sqrt(self._variance(raw, target)) / self.nats(target)

    def moments(self, raw: Array, target: TargetStats) -> tuple[Array, Array]:
        scale = _scale(target)
        mean = scale.inverse(self._t(raw, target))
        return scale.unit * mean, scale.unit * scale.slope(mean) * xp.sqrt(self._variance(raw, target))

    def with_moments(self, mean: Array, deviation: Array, target: TargetStats) -> Array:
        scale = _scale(target)
        variation = deviation / scale.unit / scale.slope(mean / scale.unit)
        first = self._first_output(scale.forward(mean / scale.unit), target)
        return xp.stack([first, xp.log(variation.clip(1e-30, 1) / scale.deviation)])

    def locate(self, mean: Array, target: TargetStats) -> Array:
        scale = _scale(target)
        ratio = mean / scale.unit
        return self._first_output(scale.forward(positive(ratio) if scale.is_log else ratio), target)

    def tilted(
        self, raw: Array, values: list[float], tilt: Array, target: TargetStats, factor: float
    ) -> tuple[Array, Array]:
        """Esscher's transform, on their Gaussian scale, of components of one dispersion and of point masses.

        It gives the components' first outputs, and the logs of what multiplies their weights and then the masses.
        """
        scale = _scale(target)
        variance = self._variance(raw[:, 0], target, math.log(factor))
        places = [
            self._first_output(scale.forward(value / scale.unit * xp.exp(variance / 2)), target) for value in values
        ]
        step = tilt * variance / self.nats(target) ** 2
        return raw[0] + step, tilt * xp.concat([raw[0] + step / 2, xp.stack(places)])

    def _z(self, raw: Array, y: Array, log_exposure: Array | None, target: TargetStats) -> tuple[Array, Array]:
        """The standard Gaussian value at y, and its slope's log."""
        scale = _scale(target)
        variance = self._variance(raw, target)
        log_stretch = variance / 2 - relative(log_exposure)
        x = y * xp.exp(log_stretch)
        z = (scale.forward(x) - self._t(raw, target)) / xp.sqrt(variance)
        return z, log_stretch - xp.log(scale.slope(x) * xp.sqrt(variance))

    def log_density(self, raw: Array, y: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        if target.grid is not None:
            half = target.grid[1] / 2 / _scale(target).unit
            return self.log_between(raw, y - half, y + half, log_exposure, target)
        z, log_slope = self._z(raw, y, log_exposure, target)
        return distributions.Normal._standard_log_pdf(z) + log_slope

    def log_tail(self, raw: Array, x: Array, log_exposure: Array | None, target: TargetStats, upper: bool) -> Array:
        z = self._z(raw, x, log_exposure, target)[0].clip(-1e4, 1e4)  # further out, the slope is lost to rounding
        return distributions.Normal._standard_log_cdf(-z if upper else z)

    def location(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return _scale(target).unit * _scale(target).inverse(self._t(raw, target)) * xp.exp(relative(log_exposure))

    def mean(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        """On a grid the scale is linear, and rounding adds the mean of a sawtooth: its Fourier series, damped."""
        mean = self.location(raw, log_exposure, target)
        if target.grid is None:
            return mean
        origin, step = target.grid
        k = xp.array(range(1, _N_HARMONICS + 1), raw)
        phase = (2 * math.pi * (mean - origin) / step)[..., None] * k
        deviation = (self.moments(raw, target)[1] * xp.exp(relative(log_exposure)) / step)[..., None]
        terms = (-1) ** k * xp.sin(phase) * xp.exp(-2 * (math.pi * k * deviation) ** 2) / (math.pi * k)
        return mean + step * terms.sum(-1)

    def parameters(self, raw: Array, log_exposure: Array | None, target: TargetStats, factor: float) -> Array:
        t = self._t(raw, target)
        variance = self._variance(raw, target, math.log(factor))
        log_unit = relative(log_exposure) - variance / 2 + math.log(_scale(target).unit)
        if _scale(target).is_log:
            return xp.stack([t + log_unit, xp.sqrt(variance)])
        return xp.stack([t, xp.sqrt(variance), xp.exp(log_unit)])

    def with_parameters(self, parameters: Array, target: TargetStats, spread: Recalibration) -> Core:
        return (distributions.LogNormal if _scale(target).is_log else JohnsonSU)._of(*parameters[..., None])

    def distribution(self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration) -> Core:
        return self.with_parameters(self.parameters(raw, log_exposure, target, spread.factor), target, spread)


@dataclass(frozen=True)
class Count(UnboundedKernel, counts.DoublePoisson):
    widening = -2.0
    parameters = counts.DoublePoisson.parameters
    with_parameters = counts.DoublePoisson.with_parameters

    def nats(self, target: TargetStats) -> float:
        return counts.log_mean_unit(target)

    def moments(self, raw: Array, target: TargetStats) -> tuple[Array, Array]:
        mean = self.location(raw, None, target)
        return mean, xp.sqrt(mean * self._variance_ratio(raw, None, target))

    def with_moments(self, mean: Array, deviation: Array, target: TargetStats) -> Array:
        first = xp.log(mean / counts.usual_moments(target)[0]) / self.nats(target)
        return xp.stack([first, xp.log(mean / (deviation**2 + 1e-30))])

    def tail_components(self, raw: Array, steps: Array, target: TargetStats) -> Array:
        """None is narrower than the component that it starts from."""
        first, log_gamma = super().tail_components(raw, steps, target)
        return xp.stack([first, -xp.logaddexp(-log_gamma, -raw[1] + 0 * log_gamma)])

    def summary(self, raw: Array, weights: Array, target: TargetStats) -> Array:
        means, deviations = self.moments(raw, target)
        if not target.exposure_varies:  # a narrow component can lie on 1 though its first output says far less
            log_gamma = counts.limited_log_gamma(raw[1])
            log_odds = xp.exp(log_gamma) * (1 + self._log_mu(xp.log(means), log_gamma)) - 1  # of 1 against 0
            deviations = deviations * xp.sqrt((xp.sigmoid(log_odds) / means).clip(min=1))
            means = xp.maximum(means, xp.sigmoid(log_odds))
        mean = (weights * means).sum(0)
        return self.with_moments(mean, xp.sqrt((weights * (deviations**2 + (means - mean) ** 2)).sum(0)), target)

    def deviation(self, raw: Array, target: TargetStats) -> Array:
        mean, deviation = self.moments(raw, target)
        return xp.sqrt(xp.log1p((deviation / mean) ** 2)) / self.nats(target)

    def locate(self, mean: Array, target: TargetStats) -> Array:
        return xp.log(positive(mean / counts.usual_moments(target)[0])) / self.nats(target)

    def mean(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        near = self.location(raw, log_exposure, target)
        if target.exposure_varies:
            return near
        log_mean, log_gamma = self.parameters(xp.detach(raw), None, target, 1.0)
        true = self._true_log_mean(log_mean.ravel(), log_gamma.ravel()).reshape(near.shape)
        return near * xp.exp(true - log_mean)


@dataclass(frozen=True)
class Successes(Kernel, FlexibleBinomial):
    n_outputs = 4
    widening = 2.0
    further_widening = (-2.0, -4.0)

    def nats(self, target: TargetStats) -> float:
        return self.logit_unit(target)
