"""The gamma and Weibull likelihoods, for positive amounts. The outputs set the logs of the mean and of the shape."""

import math
from abc import abstractmethod
from dataclasses import dataclass

import numpy as np
import scipy
import torch
from torch import Tensor

from tailwise import distributions
from tailwise._data.observations import Observations
from tailwise._data.target.stats import Standardiser, TargetStats
from tailwise._math.counts import log_base
from tailwise._math.gamma_tail import log_gamma_tail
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


def _tame_expm1(x: Tensor) -> Tensor:
    return x.clamp(max=_STEEPEST).expm1() + math.exp(_STEEPEST) * (x - _STEEPEST).relu()


@dataclass(frozen=True)
class _ShapeScale(ContinuousLikelihood):
    """The likelihoods are written in z = log(y / mean)."""

    support = POSITIVE

    @abstractmethod
    def _log_shape(self, raw: Tensor) -> Tensor: ...

    @abstractmethod
    def _start(self, deviation: float) -> tuple[float, float]:
        """The shape at which log Y has about this deviation, and log E[Y] − E[log Y] at that shape."""

    @abstractmethod
    def _log_density(self, log_shape: Tensor, z: Tensor) -> Tensor:
        """Of log Y."""

    @abstractmethod
    def _log_tail(self, log_shape: Tensor, z: Tensor, upper: bool) -> Tensor: ...

    @abstractmethod
    def _with_mean(self, mean: Tensor, shape: Tensor, factor: float) -> Core:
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

    def _log_mean(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        """Of the encoded label."""
        return soft_clip(raw[0] * _unit(target), -30, 30) + relative(log_exposure)

    def log_density(self, raw: Tensor, y: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        log_y = torch.where(y > 0, y, 1.0).log()
        z = log_y - self._log_mean(raw, log_exposure, target)
        return torch.where(y > 0, self._log_density(self._log_shape(raw), z) - log_y, IMPOSSIBLE)

    def log_tail(self, raw: Tensor, x: Tensor, log_exposure: Tensor | None, target: TargetStats, upper: bool) -> Tensor:
        return self._log_tail(self._log_shape(raw), x.log() - self._log_mean(raw, log_exposure, target), upper)

    def location(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        return (self._log_mean(raw, log_exposure, target) + _logs(target).centre).exp()

    def distribution(
        self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats, spread: Recalibration
    ) -> Core:
        mean = self.location(raw, log_exposure, target)
        return self._with_mean(mean[:, None], self._log_shape(raw).exp()[:, None], spread.factor)


@dataclass(frozen=True)
class Gamma(_ShapeScale):
    def _log_shape(self, raw: Tensor) -> Tensor:
        return soft_clip(raw[1], -5, 14)

    def log_scale(self, raw: Tensor) -> Tensor:
        return -raw[1] / 2

    def _start(self, deviation: float) -> tuple[float, float]:
        shape = (1 + math.sqrt(1 + 4 * deviation**2)) / (2 * deviation**2)  # Var log Y is about 1/k + 1/k²
        return shape, math.log(shape) - float(scipy.special.digamma(shape))

    def _log_density(self, log_shape: Tensor, z: Tensor) -> Tensor:
        shape = log_shape.exp()
        return log_base(shape) + log_shape - shape * (_tame_expm1(z) - z)

    def _log_tail(self, log_shape: Tensor, z: Tensor, upper: bool) -> Tensor:
        tail = log_gamma_tail(log_shape, z.clamp(max=_STEEPEST), upper)
        return tail - log_shape.exp() * math.exp(_STEEPEST) * (z - _STEEPEST).relu() if upper else tail

    def _with_mean(self, mean: Tensor, shape: Tensor, factor: float) -> Core:
        shape = shape / factor**2
        return distributions.Gamma._of(shape, mean / shape)


@dataclass(frozen=True)
class Weibull(_ShapeScale):
    def _log_shape(self, raw: Tensor) -> Tensor:
        return soft_clip(raw[1], -3, 7)

    def log_scale(self, raw: Tensor) -> Tensor:
        return -raw[1]

    def _start(self, deviation: float) -> tuple[float, float]:
        shape = math.pi / (math.sqrt(6) * deviation)
        return shape, math.lgamma(1 + 1 / shape) + np.euler_gamma / shape

    def _log_hazard(self, log_shape: Tensor, z: Tensor) -> Tensor:
        """log((y / scale) ** shape)."""
        shape = log_shape.exp()
        return shape * (z + torch.lgamma(1 + 1 / shape))

    def _log_density(self, log_shape: Tensor, z: Tensor) -> Tensor:
        log_hazard = self._log_hazard(log_shape, z)
        return log_shape + log_hazard - _tame_expm1(log_hazard) - 1

    def _log_tail(self, log_shape: Tensor, z: Tensor, upper: bool) -> Tensor:
        log_hazard = self._log_hazard(log_shape, z)
        if upper:
            return -1 - _tame_expm1(log_hazard)
        # Far down, the probability equals the hazard.
        return torch.where(log_hazard < -30, log_hazard, (-(-log_hazard.clamp(-30, 5).exp()).expm1()).log())

    def _with_mean(self, mean: Tensor, shape: Tensor, factor: float) -> Core:
        power = 1 / shape if factor == 1 else _rescaled_power(1 / shape, factor)
        return distributions.Weibull._of(1 / power, mean * (-torch.lgamma(1 + power)).exp())


def _log_second_moment(power: Tensor) -> Tensor:
    """log(E[Y²] / E[Y]²) for a Weibull whose shape is 1 / power."""
    return torch.lgamma(1 + 2 * power) - 2 * torch.lgamma(1 + power)


def _rescaled_power(power: Tensor, factor: float) -> Tensor:
    """The 1 / shape at which a Weibull of the same mean has `factor` times the deviation."""
    wanted = torch.log1p(factor**2 * _log_second_moment(power).expm1())
    for _ in range(5):  # Newton's steps on log axes, where the slope only falls from 2 to 1
        moment = _log_second_moment(power)
        slope = 2 * power * (torch.digamma(1 + 2 * power) - torch.digamma(1 + power)) / moment
        power = power * (wanted / moment) ** (1 / slope)
    return power
