"""The log-normal likelihood, for positive amounts. With `zero_inflated` it is the hurdle model."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tailwise import distributions
from tailwise._data.observations import Observations
from tailwise._data.target.stats import Standardiser, TargetStats
from tailwise._methods.families.base import POSITIVE, Labels, Likelihood, Link, relative, soft_clip
from tailwise._methods.families.calibration import SpreadCalibration
from tailwise.distributions._core import Core


def _logs(target: TargetStats) -> Standardiser:
    assert target.positive is not None
    return target.positive


@dataclass(frozen=True)
class LogNormal(Likelihood):
    support = POSITIVE

    def encode(self, observations: Observations, target: TargetStats) -> np.ndarray:
        return (observations.y / math.exp(_logs(target).centre)).astype(np.float32)

    def intercept(self, target: TargetStats) -> list[float]:
        return [0.0, -0.2]

    def _fitted(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> distributions.Normal:
        """Of the log of the encoded label."""
        scale = float(f"{_logs(target).scale:.6g}")
        log_sigma = soft_clip(soft_clip(raw[1], -5, 5) + math.log(scale), -30, 1.5)
        return distributions.Normal._bare(soft_clip(raw[0], -12, 12) * scale + relative(log_exposure), log_sigma.exp())

    def log_likelihood(self, raw: Tensor, labels: Labels, target: TargetStats) -> Tensor:
        fitted = self._fitted(raw, labels.log_exposure, target)
        log_y = torch.where(labels.y > 0, labels.y, 1.0).log()
        density = fitted._log_prob(log_y) - log_y
        if labels.at_bound is not None:
            beyond = fitted._standard_log_cdf(-labels.at_bound * fitted._z(log_y))
            density = torch.where(labels.at_bound == 0, density, beyond)
        return torch.where(labels.y > 0, density, -1e4)

    def location(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        fitted = self._fitted(raw, log_exposure, target)
        return (fitted._loc + _logs(target).centre + fitted._scale.square() / 2).exp()

    def distribution(
        self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats, spread: SpreadCalibration
    ) -> Core:
        fitted = self._fitted(raw, log_exposure, target)
        before = fitted._scale.square()
        after = torch.log1p(spread.factor**2 * before.expm1())  # the same mean, with the deviation rescaled
        mu = fitted._loc + _logs(target).centre + (before - after) / 2
        return distributions.LogNormal._of(mu[:, None], after.sqrt()[:, None])

    def link(self, target: TargetStats) -> Link:
        return Link("mean_log", 0, _logs(target).centre, _logs(target).scale)

    def log_scale(self, raw: Tensor) -> Tensor:
        return raw[1]
