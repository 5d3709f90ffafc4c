"""What the families with a location and a scale share. They work on the standardised target."""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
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

    def _link(self, raw: Tensor, target: TargetStats) -> tuple[Tensor, Tensor]:
        """The location and the log scale."""
        return raw[0], soft_clip(raw[1], -10, 5)

    def _fitted(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> LocationScale:
        loc, log_scale = self._link(raw, target)
        if log_exposure is not None:  # as for a sum: the mean and the variance both grow with exposure
            origin = -target.plain.centre / target.plain.scale
            loc = origin + (loc - origin) * log_exposure.exp()
            log_scale = log_scale + log_exposure / 2
        return self.standard._bare(loc, log_scale.exp() + resolution(target) / 20)

    def residuals(self, raw: Tensor, labels: Labels, target: TargetStats) -> Tensor | None:
        return self._fitted(raw, labels.log_exposure, target)._z(labels.y)

    def location(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        return target.plain.centre + target.plain.scale * self._fitted(raw, log_exposure, target)._loc

    def cell(self, target: TargetStats) -> float:
        return target.resolution

    def log_scale(self, raw: Tensor) -> Tensor | None:
        return raw[1]

    def distribution(
        self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats, spread: Recalibration
    ) -> Core:
        fitted = self._fitted(raw, log_exposure, target)
        loc = (target.plain.centre + target.plain.scale * fitted._loc)[:, None]
        scale = (target.plain.scale * fitted._scale)[:, None]
        if spread.stretched is None:
            return self.standard._of(loc, scale * spread.factor)
        weights, means, deviations = torch.tensor(spread.stretched, device=raw.device)
        parts = Normal._of((loc + scale * means).view(-1, 1), (scale * deviations).view(-1, 1))
        return Mixture._of([parts], weights.expand(loc.shape[0], -1))


@dataclass(frozen=True)
class LocationScaleLikelihood(LocationScaleFamily, ContinuousLikelihood):
    def log_density(self, raw: Tensor, y: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        return self._fitted(raw, log_exposure, target)._log_prob(y)

    def log_tail(self, raw: Tensor, x: Tensor, log_exposure: Tensor | None, target: TargetStats, upper: bool) -> Tensor:
        z = self._fitted(raw, log_exposure, target)._z(x)
        return self.standard._standard_log_cdf(-z if upper else z)


def resolution(target: TargetStats) -> float:
    """The gap between labels on the standard scale, rounded so that the target's unit leaves no trace in it."""
    return float(f"{min(max(target.resolution / target.plain.scale, 1e-6), 1e3):.4g}")


def log_error(mean_error: float) -> float:
    return math.log(max(mean_error, 1e-12))
