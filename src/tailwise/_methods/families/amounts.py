"""The log-normal likelihood, for positive amounts. With `zero_inflated` it is the hurdle model."""

import math
from dataclasses import dataclass

import numpy as np

from tailwise import distributions
from tailwise._data.observations import Observations
from tailwise._data.target.stats import Standardiser, TargetStats
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._methods.families.base import POSITIVE, Link, relative, soft_clip
from tailwise._methods.families.calibration import Recalibration
from tailwise._methods.families.censoring import IMPOSSIBLE, ContinuousLikelihood
from tailwise.distributions._core import Core


def _logs(target: TargetStats) -> Standardiser:
    assert target.positive is not None
    return target.positive


@dataclass(frozen=True)
class LogNormal(ContinuousLikelihood):
    support = POSITIVE

    def encode(self, observations: Observations, target: TargetStats) -> np.ndarray:
        return (observations.y / math.exp(_logs(target).centre)).astype(np.float32)

    def intercept(self, target: TargetStats) -> list[float]:
        return [0.0, -0.2]

    def _fitted(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> distributions.Normal:
        """Of the log of the encoded label."""
        scale = float(f"{_logs(target).scale:.6g}")
        log_sigma = soft_clip(soft_clip(raw[1], -5, 5) + math.log(scale), -30, 1.5)
        return distributions.Normal._bare(
            soft_clip(raw[0], -12, 12) * scale + relative(log_exposure), xp.exp(log_sigma)
        )

    def log_density(self, raw: Array, y: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        log_y = xp.log(xp.where(y > 0, y, 1.0))
        return xp.where(y > 0, self._fitted(raw, log_exposure, target)._log_prob(log_y) - log_y, IMPOSSIBLE)

    def log_tail(self, raw: Array, x: Array, log_exposure: Array | None, target: TargetStats, upper: bool) -> Array:
        z = self._fitted(raw, log_exposure, target)._z(xp.log(x))
        return distributions.Normal._standard_log_cdf(-z if upper else z)

    def location(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        fitted = self._fitted(raw, log_exposure, target)
        return xp.exp(fitted._loc + _logs(target).centre + fitted._scale**2 / 2)

    def distribution(self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration) -> Core:
        fitted = self._fitted(raw, log_exposure, target)
        before = fitted._scale**2
        after = xp.log1p(spread.factor**2 * xp.expm1(before))  # the same mean, with the deviation rescaled
        mu = fitted._loc + _logs(target).centre + (before - after) / 2
        return distributions.LogNormal._of(mu[:, None], xp.sqrt(after)[:, None])

    def link(self, target: TargetStats) -> Link:
        return Link("mean_log", 0, _logs(target).centre, _logs(target).scale)

    def log_scale(self, raw: Array) -> Array:
        return raw[1]
