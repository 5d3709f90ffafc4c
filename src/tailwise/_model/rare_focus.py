"""A median that gives rare values more weight, with no refit."""

from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np
import scipy

from tailwise._data.observations import Observations
from tailwise._data.target.histogram import Histogram
from tailwise._utils import InputError
from tailwise.distributions import Distribution

_FLOOR = 1e-2  # of the fullest bin
_RARE_SHARE = 0.05
_MAX_ROWS = 4000
_PRIOR_ROWS = 5
_USUAL_RATIO = 1 / 3
_PRICE = (
    9.0  # at a focus of 0.5, 1% off the rare rows' error is worth 0.45% (this times their share) on the overall one
)
CHUNK_SIZE = 20_000


def check_rare_focus(power: object) -> None:
    if not isinstance(power, Real) or not 0 <= float(power) <= 1:
        raise InputError(f"rare_focus must be a number from 0 to 1, but it is {power!r}.")


@dataclass(frozen=True)
class FocusRule:
    """How much each value counts at a focus of 1. It is saved, so that a model keeps its predictions.

    The least error on the rare rows, for a given error overall, comes from a constant weight with a step up on
    the rare values. A slope alone spends much of its cost on values that are only a little less common than the most.
    """

    smoothing: float = 0.015
    """As a share of the range. Labels that heap on round numbers do not make their neighbours rare."""
    slope: float = 0.1
    """The power of the frequency that divides the weight."""
    step: float = 16.0
    """The further weight of the emptiest bins that together hold about 5% of the rows."""

    @classmethod
    def fit(cls, distribution: Distribution, observations: Observations, histogram: Histogram) -> Self:
        """Choose the step from validation rows, so that a focus trades the two errors at one rate in percent.

        Where rare rows have far larger errors than the rest, one fixed step would give up much of the overall accuracy.
        """
        if not observations.is_fully_observed:
            return cls()
        some = observations[:_MAX_ROWS]
        errors = np.abs(some.y - distribution[:_MAX_ROWS].median())
        weight = some.weight / some.weight.mean()
        overall = float(np.average(errors, weights=weight))
        if not 0 < overall < np.inf:
            return cls()
        rare = weight * (histogram.regions()[histogram.bin(some.y)] == "few")
        ratio = (rare.sum() + _PRIOR_ROWS) / (rare @ errors / overall + _PRIOR_ROWS / _USUAL_RATIO)
        return cls(step=round((1 + _PRICE * min(float(ratio), 1.0)) ** 2, 1))

    def weights(self, counts: np.ndarray, power: float) -> np.ndarray:
        sigma = max(0.5, self.smoothing * len(counts))
        smooth = scipy.ndimage.gaussian_filter1d(counts, sigma, mode="nearest") if len(counts) > 20 else counts
        frequency = np.maximum(smooth, max(1.0, _FLOOR * smooth.max())) / max(smooth.max(), 1.0)
        as_rare = (smooth <= smooth[:, None]) @ counts / counts.sum()
        return frequency ** (-self.slope * power) * (1 + (self.step**power - 1) / (1 + (as_rare / _RARE_SHARE) ** 6))


def focused_median(distribution: Distribution, histogram: Histogram, rule: FocusRule, power: float) -> np.ndarray:
    """The median after reweighting towards the rare values."""
    weights = rule.weights(histogram.counts, power)
    boost = np.pad(weights, 1, constant_values=1)[:, None]  # nothing outside the training range is boosted
    edges = histogram.edges + np.pad(np.zeros(len(weights) - 1), 1, constant_values=(-1e-6, 1e-6)) * histogram.width
    medians = []
    for start in range(0, len(distribution), CHUNK_SIZE):
        part = distribution[start : start + CHUNK_SIZE]
        cdf = np.pad(part.cdf(edges[:, None]), ((1, 1), (0, 0)), constant_values=(0, 1))
        cdf[0] = 0
        cdf[-1] = 1
        boosted = np.cumsum(np.diff(cdf, axis=0) * boost, axis=0)
        half = boosted[-1] / 2
        rows = np.arange(len(part))
        where = (boosted >= half).argmax(0)
        # Within one bin the boost is constant, so the median there is a quantile of the distribution as it was.
        probability = cdf[where + 1, rows] - (boosted[where, rows] - half) / boost[where, 0]
        medians.append(part.ppf(probability.clip(1e-12, 1 - 1e-12)))
    return np.concatenate(medians)
