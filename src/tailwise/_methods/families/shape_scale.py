"""The gamma and Weibull likelihoods, for positive amounts. The outputs set the logs of the mean and of the shape."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import scipy

from tailwise import distributions
from tailwise._data.observations import Observations
from tailwise._data.target.stats import Standardiser, TargetStats
from tailwise._math import xp
from tailwise._math.counts import log_base
from tailwise._math.xp import Array
from tailwise._methods.families.base import POSITIVE, Link, Recalibration, relative, soft_clip
from tailwise._methods.families.censoring import IMPOSSIBLE, ContinuousLikelihood
from tailwise.distributions._core import Core

_STEEPEST = 12.0
"""Past this exponent a loss follows its tangent, so that neither it nor its gradient overflows."""


def _logs(target: TargetStats) -> Standardiser:
    assert target.positive is not None
    return target.positive


def _unit(target: TargetStats) -> float:
    """The log mean's step for each 1 of the first output, rounded so that the target's unit leaves no trace in it."""
    return float(f"{min(_logs(target).scale, 1.0):.6g}")


def _tame_expm1(x: Array) -> Array:
    return xp.expm1(x.clip(max=_STEEPEST)) + math.exp(_STEEPEST) * (x - _STEEPEST).clip(min=0)


@dataclass(frozen=True)
class _ShapeScale(ContinuousLikelihood):
    """The likelihoods are written in z = log(y / mean)."""

    support = POSITIVE

    @abstractmethod
    def _log_shape(self, raw: Array) -> Array: ...

    @abstractmethod
    def _start(self, deviation: float) -> tuple[float, float]:
        """The shape at which log Y has about this deviation, and log E[Y] − E[log Y] at that shape."""

    @abstractmethod
    def _log_density(self, log_shape: Array, z: Array) -> Array:
        """Of log Y."""

    @abstractmethod
    def _log_tail(self, log_shape: Array, z: Array, upper: bool) -> Array: ...

    @abstractmethod
    def _with_mean(self, mean: Array, shape: Array, factor: float) -> Core:
        """With `factor` times the deviation that this shape gives."""

    def encode(self, observations: Observations, target: TargetStats) -> np.ndarray:
        # Under a small shape, labels span more than float32 does. None may round to zero, which has its own meaning.
        ratio = (observations.y / math.exp(_logs(target).centre)).clip(1e-37, 1e37)
        return np.where(observations.y > 0, ratio, 0).astype(np.float32)

    def intercept(self, target: TargetStats) -> list[float]:
        shape, gap = self._start(min(max(_logs(target).scale, 1e-3), 10.0))
        return [round(gap / max(_unit(target), 1e-3), 4), round(math.log(shape), 4)]

    def link(self, target: TargetStats) -> Link:
        return Link("log_mean", 2, _logs(target).centre, _unit(target))

    def _log_mean(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        """Of the encoded label."""
        return soft_clip(raw[0] * _unit(target), -30, 30) + relative(log_exposure)

    def log_density(self, raw: Array, y: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        log_y = xp.log(xp.where(y > 0, y, 1.0))
        z = log_y - self._log_mean(raw, log_exposure, target)
        return xp.where(y > 0, self._log_density(self._log_shape(raw), z) - log_y, IMPOSSIBLE)

    def log_tail(self, raw: Array, x: Array, log_exposure: Array | None, target: TargetStats, upper: bool) -> Array:
        return self._log_tail(self._log_shape(raw), xp.log(x) - self._log_mean(raw, log_exposure, target), upper)

    def location(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return xp.exp(self._log_mean(raw, log_exposure, target) + _logs(target).centre)

    def distribution(self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration) -> Core:
        mean = self.location(raw, log_exposure, target)
        return self._with_mean(mean[:, None], xp.exp(self._log_shape(raw))[:, None], spread.factor)


@dataclass(frozen=True)
class Gamma(_ShapeScale):
    def _log_shape(self, raw: Array) -> Array:
        return soft_clip(raw[1], -5, 14)

    def log_scale(self, raw: Array) -> Array:
        return -raw[1] / 2

    def _start(self, deviation: float) -> tuple[float, float]:
        shape = (1 + math.sqrt(1 + 4 * deviation**2)) / (2 * deviation**2)  # Var log Y is about 1/k + 1/k²
        return shape, math.log(shape) - float(scipy.special.digamma(shape))

    def _log_density(self, log_shape: Array, z: Array) -> Array:
        shape = xp.exp(log_shape)
        return log_base(shape) + log_shape - shape * (_tame_expm1(z) - z)

    def _log_tail(self, log_shape: Array, z: Array, upper: bool) -> Array:
        from tailwise._math.gamma_tail import log_gamma_tail  # it imports PyTorch, which prediction must not

        tail = log_gamma_tail(log_shape, z.clip(max=_STEEPEST), upper)
        return tail - xp.exp(log_shape) * math.exp(_STEEPEST) * (z - _STEEPEST).clip(min=0) if upper else tail

    def _with_mean(self, mean: Array, shape: Array, factor: float) -> Core:
        shape = shape / factor**2
        return distributions.Gamma._of(shape, mean / shape)


@dataclass(frozen=True)
class Weibull(_ShapeScale):
    def _log_shape(self, raw: Array) -> Array:
        return soft_clip(raw[1], -3, 7)

    def log_scale(self, raw: Array) -> Array:
        return -raw[1]

    def _start(self, deviation: float) -> tuple[float, float]:
        shape = math.pi / (math.sqrt(6) * deviation)
        return shape, math.lgamma(1 + 1 / shape) + np.euler_gamma / shape

    def _log_hazard(self, log_shape: Array, z: Array) -> Array:
        """log((y / scale) ** shape)."""
        shape = xp.exp(log_shape)
        return shape * (z + xp.lgamma(1 + 1 / shape))

    def _log_density(self, log_shape: Array, z: Array) -> Array:
        log_hazard = self._log_hazard(log_shape, z)
        return log_shape + log_hazard - _tame_expm1(log_hazard) - 1

    def _log_tail(self, log_shape: Array, z: Array, upper: bool) -> Array:
        log_hazard = self._log_hazard(log_shape, z)
        if upper:
            return -1 - _tame_expm1(log_hazard)
        # Far down, the probability equals the hazard.
        return xp.where(log_hazard < -30, log_hazard, xp.log(-xp.expm1(-xp.exp(log_hazard.clip(-30, 5)))))

    def _with_mean(self, mean: Array, shape: Array, factor: float) -> Core:
        power = 1 / shape if factor == 1 else _rescaled_power(1 / shape, factor)
        return distributions.Weibull._of(1 / power, mean * xp.exp(-xp.lgamma(1 + power)))


def _log_second_moment(power: Array) -> Array:
    """log(E[Y²] / E[Y]²) for a Weibull whose shape is 1 / power."""
    return xp.lgamma(1 + 2 * power) - 2 * xp.lgamma(1 + power)


def _rescaled_power(power: Array, factor: float) -> Array:
    """The 1 / shape at which a Weibull of the same mean has `factor` times the deviation."""
    wanted = xp.log1p(factor**2 * xp.expm1(_log_second_moment(power)))
    for _ in range(5):  # Newton's steps on log axes, where the slope only falls from 2 to 1
        moment = _log_second_moment(power)
        slope = 2 * power * (xp.digamma(1 + 2 * power) - xp.digamma(1 + power)) / moment
        power = power * (wanted / moment) ** (1 / slope)
    return power
