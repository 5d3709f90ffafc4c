"""The log-normal likelihood, for positive amounts. With `zero_inflated` it is the hurdle model."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tailwise import distributions
from tailwise._data.observations import Observations
from tailwise._data.target.stats import Standardiser, TargetStats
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

    def _fitted(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> distributions.Normal:
        """Of the log of the encoded label."""
        scale = float(f"{_logs(target).scale:.6g}")
        log_sigma = soft_clip(soft_clip(raw[1], -5, 5) + math.log(scale), -30, 1.5)
        return distributions.Normal._bare(soft_clip(raw[0], -12, 12) * scale + relative(log_exposure), log_sigma.exp())

    def log_density(self, raw: Tensor, y: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        log_y = torch.where(y > 0, y, 1.0).log()
        return torch.where(y > 0, self._fitted(raw, log_exposure, target)._log_prob(log_y) - log_y, IMPOSSIBLE)

    def log_tail(self, raw: Tensor, x: Tensor, log_exposure: Tensor | None, target: TargetStats, upper: bool) -> Tensor:
        z = self._fitted(raw, log_exposure, target)._z(x.log())
        return distributions.Normal._standard_log_cdf(-z if upper else z)

    def location(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        fitted = self._fitted(raw, log_exposure, target)
        return (fitted._loc + _logs(target).centre + fitted._scale.square() / 2).exp()

    def distribution(
        self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats, spread: Recalibration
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
