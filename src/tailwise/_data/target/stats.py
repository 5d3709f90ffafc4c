"""The target's unit, shape and limits, which let every family work on numbers near 1."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

from tailwise._data.observations import Observations
from tailwise._data.target.asinh import AsinhScale
from tailwise._data.target.follow_up import FollowUp, completed
from tailwise._data.target.histogram import Histogram, common_step, fences
from tailwise._data.target.irregular import find_spikes

Kind = Literal["count", "continuous"]
Bounds = tuple[float | None, float | None]
_COARSE_STEPS = 40
_ENOUGH_EXACT = 10


@dataclass(frozen=True)
class Standardiser:
    """(y − centre) / scale or, given a floor, the same of log(y − floor). Outliers are pulled in to [low, high]."""

    centre: float
    scale: float
    low: float
    high: float
    floor: float | None = None

    @classmethod
    def fit(cls, y: np.ndarray, weight: np.ndarray, floor: float | None = None) -> Self:
        values = y if floor is None else np.log(y - floor)
        low, high = fences(values)
        centre = np.average(values.clip(low, high), weights=weight) if high > low else low
        scale = np.sqrt(np.average((values.clip(low, high) - centre) ** 2, weights=weight))
        return cls(float(centre), float(scale or _token_scale(centre)), low, high, floor)

    def __call__(self, y: np.ndarray) -> np.ndarray:
        """In float32, whose rounding leaves the same bits whatever the unit of y."""
        values = y if self.floor is None else np.log(np.maximum(y - self.floor, 1e-300))
        margin = self.high - self.low
        return ((values.clip(self.low - margin, self.high + margin) - self.centre) / self.scale).astype(np.float32)


@dataclass(frozen=True)
class TargetStats:
    kind: Kind
    bounds: list[float | None]
    exposure_unit: float | None
    """The mean exposure, if there is one. The standardisers then describe the label at that exposure."""
    exposure_varies: bool
    """If it does not, the model trains exactly as with none, and exposure only scales its predictions."""
    plain: Standardiser
    warped: Standardiser
    """On a log scale if the right tail is long, and otherwise the same as `plain`."""
    positive: Standardiser | None
    """Of the logs of the positive labels, if none is negative."""
    zero_share: float
    resolution: float
    """The usual gap between neighbouring labels."""
    whole: bool
    """Whether every label is a whole number."""
    grid: list[float] | None
    """The origin and step of a coarse grid that holds every label, as with ratings."""
    histogram: Histogram
    quantiles: np.ndarray
    """The labels' 199 quantiles: the forecast of a model that ignores the features."""
    spikes: list[float]
    """The values that have far more probability than their neighbours. Bounds and exposed counts have none."""
    spike_shares: list[float]
    follow_up: FollowUp | None = None
    """None if every label is exact. Otherwise the rest describes labels that were completed from the others."""
    has_trials: bool = False
    """Whether the exposure is a number of trials."""
    is_constrained: bool = False
    asinh: AsinhScale | None = None
    """Of a continuous target."""

    @classmethod
    def fit(cls, observations: Observations, kind: Kind, bounds: Bounds = (None, None)) -> Self:
        if not observations.is_fully_observed:
            return cls._of_inexact(observations, kind, bounds)
        y = observations.y
        weight = observations.weight
        exposure = observations.exposure
        unit = None if exposure is None else float(np.average(exposure, weights=weight))
        if exposure is not None and not np.ptp(exposure):
            unit = float(exposure[0])
            exposure = None
        rate, share = (y, weight) if exposure is None else (y * (unit / exposure), weight * exposure)
        plain = Standardiser.fit(rate, share)
        floor = _floor(rate, kind)
        gaps = np.sort(np.diff(np.unique(y)))
        step = common_step(y)
        above = rate > 0
        gap = gaps[(len(gaps) - 1) // 2] if len(gaps) else _token_scale(y[0])
        coarse = step and np.ptp(y) / step <= min(_COARSE_STEPS, len(y) / 20)
        may_spike = exposure is None if kind == "count" else not coarse
        spikes = [float(x) for x in find_spikes(y, kind == "count") if may_spike and x not in bounds]
        relative = np.ones(len(y)) if exposure is None else exposure / unit
        masses = [x for x in spikes if unit is None or x == 0]
        return cls(
            asinh=None if kind == "count" else AsinhScale.fit(observations, relative, masses, float(gap), bool(coarse)),
            kind=kind,
            bounds=list(bounds),
            exposure_unit=unit,
            exposure_varies=exposure is not None,
            plain=plain,
            warped=plain if floor is None else Standardiser.fit(rate, share, floor),
            positive=Standardiser.fit(rate[above], share[above], 0.0) if above.any() and y.min() >= 0 else None,
            zero_share=float(np.average(y == 0, weights=weight)),
            resolution=1.0 if kind == "count" else float(gap),
            whole=not (y % 1).any(),
            grid=[float(y.min()), step] if coarse else None,
            histogram=Histogram.fit(y, weight),
            quantiles=np.quantile(y, np.arange(1, 200) / 200, weights=weight, method="inverted_cdf"),
            spikes=spikes,
            spike_shares=[float(np.average(y == x, weights=weight)) for x in spikes],
        )

    @property
    def scoring_times(self) -> np.ndarray:
        return np.unique(self.quantiles[4::5] if self.follow_up is None else self.follow_up.times)

    @classmethod
    def _of_inexact(cls, observations: Observations, kind: Kind, bounds: Bounds) -> Self:
        """Steps and spikes come from the exact labels, since the end of a study is no heap of real values."""
        plain = replace(observations, low=None, high=None, entry=None)
        whole = cls.fit(replace(plain, y=completed(observations)), kind, bounds)
        is_exact = observations.is_exact
        if is_exact.sum() < _ENOUGH_EXACT:
            step = 1.0 if kind == "count" else whole.plain.scale / 1000
            steps = replace(whole, resolution=step, grid=None, spikes=[], spike_shares=[])
        else:
            steps = cls.fit(plain[is_exact], kind, bounds)
        return replace(
            whole,
            zero_share=float(np.average(is_exact & (observations.y == 0), weights=observations.weight)),
            resolution=steps.resolution,
            whole=not (observations.y % 1).any(),
            grid=steps.grid,
            spikes=steps.spikes,
            spike_shares=[share * float(is_exact.mean()) for share in steps.spike_shares],
            follow_up=FollowUp.fit(observations),
        )


def _token_scale(constant: float) -> float:
    """Stands in for the spread of a target that has none."""
    return 1e-6 * (abs(constant) or 1)


def _floor(y: np.ndarray, kind: Kind) -> float | None:
    """Where log(y − floor) evens out a long right tail."""
    if kind == "count":
        return -1.0
    lowest, low, middle, high = fences(y)[0], *np.quantile(y, [0.05, 0.5, 0.95])
    if high - middle <= 2 * (middle - low) or middle <= lowest or y.min() < lowest:
        return None
    return float(lowest - max(low - lowest, (middle - lowest) / 10) * 2)
