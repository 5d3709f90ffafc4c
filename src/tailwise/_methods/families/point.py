"""Losses that fit a point alone. Their intervals come from held-out residuals."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tailwise._data.target.stats import TargetStats
from tailwise._methods.families.base import Labels
from tailwise._methods.families.location_scale import LocationScaleFamily, log_error


@dataclass(frozen=True)
class PointFamily(LocationScaleFamily):
    needs_calibration = True

    def intercept(self, target: TargetStats) -> list[float]:
        return [0.0]

    def _link(self, raw: Tensor, target: TargetStats) -> tuple[Tensor, Tensor]:
        return raw[0], torch.zeros_like(raw[0])

    def _error(self, raw: Tensor, labels: Labels, target: TargetStats) -> Tensor:
        return self._fitted(raw, labels.log_exposure, target)._loc - labels.y

    def log_scale(self, raw: Tensor) -> Tensor | None:
        return None

    def in_nats(self, mean_score: float) -> float:
        return log_error(mean_score)


@dataclass(frozen=True)
class L1(PointFamily):
    def loss(self, raw: Tensor, labels: Labels, target: TargetStats) -> Tensor:
        return self._error(raw, labels, target).abs()


@dataclass(frozen=True)
class L2(PointFamily):
    def loss(self, raw: Tensor, labels: Labels, target: TargetStats) -> Tensor:
        return self._error(raw, labels, target).square()

    def in_nats(self, mean_score: float) -> float:
        return log_error(mean_score) / 2
