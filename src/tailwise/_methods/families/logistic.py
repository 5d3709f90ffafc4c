"""The logistic likelihood, made for mixtures on awkward targets: skewed, tied or on a coarse grid."""

import math
from dataclasses import dataclass

from tailwise import distributions
from tailwise._data.target.stats import TargetStats
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._methods.families.base import Link, soft_clip
from tailwise._methods.families.location_scale import LocationScaleLikelihood, resolution
from tailwise.distributions._core import Grid


@dataclass(frozen=True)
class Logistic(LocationScaleLikelihood):
    standard = distributions.Logistic

    def intercept(self, target: TargetStats) -> list[float]:
        return [0.0, -1.0]

    def _link(self, raw: Array, target: TargetStats) -> tuple[Array, Array]:
        plain = target.plain
        warped = target.warped
        if warped.floor is None or target.is_constrained:  # a spread that grew would let low quantiles fall
            return super()._link(raw, target)
        # The network works on the log scale, where a long tail is even. The distribution stays on the target's.
        constants = (warped.scale, warped.centre - math.log(plain.scale), (warped.floor - plain.centre) / plain.scale)
        stretch, offset, floor = (float(f"{constant:.9g}") for constant in constants)
        highest = round((warped.high - warped.centre) / warped.scale, 3)
        log_height = soft_clip(raw[0], -20, highest + 4) * stretch + offset
        return floor + xp.exp(log_height), soft_clip(raw[1], -10, 4) + log_height + math.log(stretch)

    def link(self, target: TargetStats) -> Link | None:
        return Link("mean", 0, target.plain.centre, target.plain.scale) if target.warped.floor is None else None

    def log_density(self, raw: Array, y: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        # The mass of the label's own cell. A density would be unbounded on tied labels.
        fitted = self._fitted(raw, log_exposure, target)
        z = fitted._z(y)
        half = resolution(target) / 2 / fitted._scale
        return xp.logsigmoid(z + half) + xp.logsigmoid(half - z) + xp.log(-xp.expm1(-2 * half))

    def grid(self, target: TargetStats) -> Grid | None:
        return super().grid(target) or (None if target.grid is None else Grid(*target.grid))
