"""What the families with a location and a scale share. They work on the standardised target."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._methods.families.base import Family, Labels, Point, soft_clip
from tailwise._methods.families.calibration import Recalibration
from tailwise._methods.families.censoring import ContinuousLikelihood
from tailwise.distributions import Mixture, Normal
from tailwise.distributions._core import Core
from tailwise.distributions._location_scale import LocationScale


@dataclass(frozen=True)
class LocationScaleFamily(Family):
    point: ClassVar[Point] = "vote"
    standard: ClassVar[type[LocationScale]] = Normal

    def encode(self, observations: Observations, target: TargetStats) -> np.ndarray:
        if observations.exposure is None:
            return target.plain(observations.y)
        return ((observations.y - target.plain.centre) / target.plain.scale).astype(np.float32)

    def intercept(self, target: TargetStats) -> list[float]:
        return [0.0, -0.5]

    def _link(self, raw: Array, target: TargetStats) -> tuple[Array, Array]:
        """The location and the log scale."""
        return raw[0], soft_clip(raw[1], -10, 5)

    def _fitted(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> LocationScale:
        loc, log_scale = self._link(raw, target)
        if log_exposure is not None:  # as for a sum: the mean and the variance both grow with exposure
            origin = -target.plain.centre / target.plain.scale
            loc = origin + (loc - origin) * xp.exp(log_exposure)
            log_scale = log_scale + log_exposure / 2
        return self.standard._bare(loc, xp.exp(log_scale) + resolution(target) / 20)

    def residuals(self, raw: Array, labels: Labels, target: TargetStats) -> Array | None:
        return self._fitted(raw, labels.log_exposure, target)._z(labels.y)

    def location(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return target.plain.centre + target.plain.scale * self._fitted(raw, log_exposure, target)._loc

    def cell(self, target: TargetStats) -> float:
        return target.resolution

    def log_scale(self, raw: Array) -> Array | None:
        return raw[1]

    def distribution(self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration) -> Core:
        fitted = self._fitted(raw, log_exposure, target)
        loc = (target.plain.centre + target.plain.scale * fitted._loc)[:, None]
        scale = (target.plain.scale * fitted._scale)[:, None]
        if spread.stretched is None:
            return self.standard._of(loc, scale * spread.factor)
        weights, means, deviations = xp.array(spread.stretched, raw)
        parts = Normal._of((loc + scale * means).reshape(-1, 1), (scale * deviations).reshape(-1, 1))
        return Mixture._of([parts], xp.broadcast_to(weights, (loc.shape[0], len(weights))))


@dataclass(frozen=True)
class LocationScaleLikelihood(LocationScaleFamily, ContinuousLikelihood):
    def log_density(self, raw: Array, y: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return self._fitted(raw, log_exposure, target)._log_prob(y)

    def log_tail(self, raw: Array, x: Array, log_exposure: Array | None, target: TargetStats, upper: bool) -> Array:
        z = self._fitted(raw, log_exposure, target)._z(x)
        return self.standard._standard_log_cdf(-z if upper else z)


def resolution(target: TargetStats) -> float:
    """The gap between labels on the standard scale, rounded so that the target's unit leaves no trace in it."""
    return float(f"{min(max(target.resolution / target.plain.scale, 1e-6), 1e3):.4g}")


def log_error(mean_error: float) -> float:
    return math.log(max(mean_error, 1e-12))
