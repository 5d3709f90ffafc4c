"""What labels that are not exact say about the target as a whole, before any feature is read."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import scipy

from tailwise._data.observations import Observations
from tailwise._math.special import truncated_normal

_N_TIMES = 40
_NOTABLE_SHARE = 0.005
_FOLLOWED_FROM_START = 0.1
_FEW_ROWS = 10
_ENOUGH_SEEN = 0.1  # of the values over the last censored label


class SurvivalCurve(NamedTuple):
    times: np.ndarray
    survival: np.ndarray
    """P(Y > each time)."""

    @classmethod
    def fit(cls, y: np.ndarray, is_censored: np.ndarray, weight: np.ndarray, entry: np.ndarray | None = None) -> Self:
        """Kaplan–Meier. SciPy's takes no weights or entries, so with those the product is worked out here."""
        if entry is None and not np.ptp(weight):
            found = scipy.stats.ecdf(scipy.stats.CensoredData.right_censored(y, is_censored)).sf
            return cls(found.quantiles, found.probabilities)
        times, place = np.unique(y, return_inverse=True)
        at_risk = np.bincount(place, weight)[::-1].cumsum()[::-1]
        if entry is not None:
            first = np.minimum(times.searchsorted(entry, "right"), place)
            at_risk -= weight.sum() - np.bincount(first, weight, len(times)).cumsum()
        hazard = np.bincount(place, weight * ~is_censored) / at_risk.clip(1e-12)
        return cls(times, np.cumprod((1 - hazard).clip(0)))

    @classmethod
    def of(cls, observations: Observations, with_entry: bool = False) -> Self:
        """A label that has an upper end stands at its midpoint."""
        low, high = observations.ends
        is_censored = np.isinf(high)
        y = np.where(is_censored, low, _midpoints(observations))
        return cls.fit(y, is_censored, observations.weight, observations.entry if with_entry else None)

    def __call__(self, at: np.ndarray) -> np.ndarray:
        return np.append(1.0, self.survival)[self.times.searchsorted(at, "right")]


@dataclass(frozen=True)
class FollowUp:
    inexact_share: float
    end: float | None
    """The last value that any row was followed to, if the target goes on beyond it."""
    share_beyond: float
    earliest_entry: float | None
    """If rows had to pass an entry, the value under which too few were watched to show the target's shape, or −inf."""
    times: list[float]
    """Where survival is scored: quantiles of the values that were seen."""

    @classmethod
    def fit(cls, observations: Observations) -> Self:
        end, beyond = _unresolved(observations)
        seen = _midpoints(observations)[np.isfinite(observations.ends[1])]
        times = np.unique(np.quantile(seen, np.arange(1, _N_TIMES + 1) / _N_TIMES, method="lower"))
        earliest = None
        if observations.entry is not None and observations.has_entries:
            earliest = float(np.quantile(observations.entry, _FOLLOWED_FROM_START, method="lower"))
        return cls(float(1 - observations.is_exact.mean()), end, beyond, earliest, times.tolist())

    @property
    def is_left_truncated(self) -> bool:
        return self.earliest_entry is not None and self.earliest_entry > -np.inf


def _unresolved(observations: Observations) -> tuple[float | None, float]:
    """The greatest censored label, and the share of values over it, if too few later rows show where those lie."""
    low, high = observations.ends
    is_censored = np.isinf(high)
    if not is_censored.any():
        return None, 0.0
    last = low[is_censored].max()
    over = float(SurvivalCurve.of(observations, with_entry=True)(last))
    is_later = ~is_censored & (high > last)
    seen = float(np.average(is_later, weights=observations.weight))
    if over - seen <= _NOTABLE_SHARE or (is_later.sum() > _FEW_ROWS and seen > _ENOUGH_SEEN * over):
        return None, 0.0
    return float(observations.y[is_censored].max()), over


def _midpoints(observations: Observations) -> np.ndarray:
    low, high = observations.ends
    return np.where(np.isfinite(low) & np.isfinite(high), (observations.y + high) / 2, observations.y)


def completed(observations: Observations) -> np.ndarray:
    """Labels that are spread as the real values are, as far as the last follow-up. They are good for scales alone."""
    curve = SurvivalCurve.of(observations)
    low, high = observations.ends
    levels = curve(low) * (np.arange(1, len(low) + 1) * (np.sqrt(5) - 1) / 2 % 1)
    later = curve.times[(-curve.survival).searchsorted(-levels).clip(max=len(curve.times) - 1)]
    return np.where(np.isinf(high), np.maximum(later, observations.y), _midpoints(observations))


def as_normal_scores(observations: Observations) -> Observations:
    """On the scale where the rate is a standard normal. A label that is not exact has the mean of what it allows."""
    exposure = 1.0 if observations.exposure is None else observations.exposure
    y = observations.y / exposure
    low, high = observations.ends
    low = np.where(np.nextafter(low, np.inf) == observations.y, np.nextafter(y, -np.inf), low / exposure)
    rates = replace(observations, y=y, low=low, high=high / exposure)
    curve = SurvivalCurve.of(rates)
    least = 0.5 / len(y)
    low, high = (np.where(np.isinf(x), x, -scipy.special.ndtri(curve(x).clip(least, 1 - least))) for x in rates.ends)
    scores = truncated_normal(low, high)[0]
    is_exact = observations.is_exact | (high <= low)
    return replace(observations, y=scores, low=np.where(is_exact, scores, low), high=np.where(is_exact, scores, high))
