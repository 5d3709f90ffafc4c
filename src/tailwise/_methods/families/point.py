"""Losses that fit a point alone. Their intervals come from held-out residuals."""

from dataclasses import dataclass

from tailwise._data.target.stats import TargetStats
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._methods.families.base import Labels
from tailwise._methods.families.location_scale import LocationScaleFamily, log_error


@dataclass(frozen=True)
class PointFamily(LocationScaleFamily):
    needs_calibration = True

    def intercept(self, target: TargetStats) -> list[float]:
        return [0.0]

    def _link(self, raw: Array, target: TargetStats) -> tuple[Array, Array]:
        return raw[0], xp.zeros_like(raw[0])

    def _error(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        return self._fitted(raw, labels.log_exposure, target)._loc - labels.y

    def log_scale(self, raw: Array) -> Array | None:
        return None

    def in_nats(self, mean_score: float) -> float:
        return log_error(mean_score)


@dataclass(frozen=True)
class L1(PointFamily):
    def loss(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        return abs(self._error(raw, labels, target))


@dataclass(frozen=True)
class L2(PointFamily):
    def loss(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        return self._error(raw, labels, target) ** 2

    def in_nats(self, mean_score: float) -> float:
        return log_error(mean_score) / 2
