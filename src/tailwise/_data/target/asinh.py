"""The scale on which a continuous target is nearest to a Gaussian: asinh(y / unit), or the log in its limit."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tailwise._data.observations import Observations
from tailwise._math import xp

_TRIMMED = 0.01  # at each end, so that a few labels cannot choose the scale
_LINEAR = 10.0  # a unit this many times the largest label makes the scale linear
_RESOLVED = 0.3  # of the gap between labels: the least deviation, which keeps the density finite on ties


@dataclass(frozen=True)
class AsinhScale:
    """It describes the labels that lie on no point mass, at the mean exposure."""

    unit: float
    is_log: bool
    """Then no value is negative, and the scale is log(y / unit)."""
    centre: float
    deviation: float
    least_deviation: float
    has_zero_mass: bool
    exposure_power: float
    """The labels that are not zero grow as this power of the exposure."""

    @classmethod
    def fit(
        cls, observations: Observations, relative: np.ndarray, spikes: list[float], gap: float, on_grid: bool
    ) -> Self:
        """`relative` is each exposure over the mean, and `gap` the usual one between labels."""
        y = observations.y
        is_log = bool(y.min() >= 0 and y.max() > 0 and not on_grid)
        has_zero_mass = bool((y == 0).any() and (is_log or 0 in spikes))
        is_smooth = ~np.isin(y, [*spikes, 0] if has_zero_mass else spikes)
        is_smooth = is_smooth if is_smooth.any() else y != 0
        power = _exposure_power(y[is_smooth], relative[is_smooth]) if has_zero_mass else 1.0
        rates = (y / relative**power)[is_smooth]
        rates = rates.clip(*np.quantile(rates, [_TRIMMED, 1 - _TRIMMED], method="nearest"))
        weight = observations.weight[is_smooth]
        sizes = np.abs(rates[rates != 0]) if rates.any() else np.array([gap])
        if is_log:
            unit = float(np.median(sizes))
        else:
            units = np.geomspace(_LINEAR * sizes.max(), np.quantile(sizes, 0.05), 40)
            unit = float(units[0] if on_grid else min(units, key=lambda unit: _misfit(rates / unit, weight)))
        values = np.log(rates / unit) if is_log else np.arcsinh(rates / unit)
        centre = float(np.average(values, weights=weight))
        least = _RESOLVED * gap / np.hypot(np.median(sizes), 0 if is_log else unit) * (0.2 if on_grid else 1)
        deviation = float(np.sqrt(np.average((values - centre) ** 2, weights=weight))) or 1e-6
        return cls(unit, is_log, centre, deviation, float(min(least, deviation / 10)), has_zero_mass, power)

    def forward(self, x: Any) -> Any:
        """Of values over the unit."""
        return xp.log(x.clip(min=1e-300)) if self.is_log else xp.asinh(x)

    def inverse(self, x: Any) -> Any:
        return xp.exp(x) if self.is_log else xp.sinh(x)

    def slope(self, x: Any) -> Any:
        """Of the inverse, where it gives x."""
        return x.clip(min=1e-300) if self.is_log else xp.sqrt(1 + x * x)


def _misfit(x: np.ndarray, weight: np.ndarray) -> float:
    """The negative log-likelihood of a Gaussian for asinh(x), up to a constant that no unit changes."""
    variance = np.cov(np.arcsinh(x), aweights=weight, ddof=0) / np.abs(x).max(initial=1e-150) ** 2
    return float(np.log(variance + 1e-300) + np.average(np.log1p(x * x), weights=weight))


def _exposure_power(y: np.ndarray, relative: np.ndarray) -> float:
    """Near 0 if a label is mostly one event, and 1 if it is a sum of many or a multiple of the exposure."""
    if len(y) < 3 or not np.ptp(relative):
        return 1.0
    return float(np.polyfit(np.log(relative), np.log(np.abs(y)), 1)[0].clip(0, 1))
