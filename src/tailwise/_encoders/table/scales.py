"""Numbers of any size and shape, as a scaled value and as a position among the training quantiles."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from tailwise._compiled import scaling

N_BINS = 40


@dataclass(frozen=True)
class NumericScaler:
    knots: np.ndarray
    """Distinct quantiles, from the least training value to the greatest."""
    shares: np.ndarray
    """The share of training values under each knot."""
    median: float
    width: float
    centre: float
    deviation: float
    has_gaps: bool

    @classmethod
    def fit(cls, values: np.ndarray) -> Self:
        known = np.sort(values[~np.isnan(values)])
        known = known if len(known) else np.zeros(1)
        n_bins = int(np.clip(len(known) // 40, 1, N_BINS))
        knots = np.unique(known[np.linspace(0, len(known) - 1, n_bins + 1).round().astype(int)])
        shares = (np.searchsorted(known, knots) + np.searchsorted(known, knots, side="right")) / (2 * len(known))
        low, median, high = np.quantile(known, [0.25, 0.5, 0.75])
        width = 1.5 * (high - low) or 2 * known.std() or 1.0
        scaled = np.arcsinh((known - median) / width)
        return cls(knots, shares, median, width, scaled.mean(), scaled.std() or 1.0, bool(np.isnan(values).any()))

    @classmethod
    def linear(cls, values: np.ndarray) -> Self:
        """One whose transform is a linear standardisation, to a thousand times the values' range."""
        known = values[~np.isnan(values)]
        known = known if len(known) else np.zeros(1)
        ends = np.array([known.min(), known.max()])
        width = 1e4 * (np.ptp(ends) or 1.0)
        deviation = known.std() / width if np.ptp(ends) else 1e100  # a constant column has no effect
        return cls(ends, np.array([0.0, 1.0]), known.mean(), width, 0.0, deviation, len(known) < len(values))

    @classmethod
    def logarithmic(cls, values: np.ndarray) -> Self:
        """One whose transform is the standardised log of values that are never negative, and is finite at 0."""
        known = values[~np.isnan(values)]
        width = float(np.quantile(known[known > 0], 0.02, method="lower"))
        scaled = np.arcsinh(known / width)
        ends = np.array([known.min(), known.max()])
        return cls(ends, np.array([0.0, 1.0]), 0.0, width, scaled.mean(), scaled.std(), len(known) < len(values))

    def _filled(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(values), self.median, values)

    def excess(self, values: np.ndarray) -> np.ndarray:
        """How far beyond the training range, in widths. It is negative below."""
        filled = self._filled(values)
        return (filled - filled.clip(self.knots[0], self.knots[-1])) / self.width

    def normal_score(self, values: np.ndarray) -> np.ndarray:
        """About standard normal on training rows. Beyond their range it goes on growing."""
        scores = list(map(NormalDist().inv_cdf, self.shares.clip(0.003, 0.997)))
        return np.interp(self._filled(values), self.knots, scores) + np.arcsinh(self.excess(values))


class Scalers:
    """Of the columns of a matrix."""

    def __init__(self, each: list[NumericScaler]) -> None:
        self.each = each
        self.constants = np.array([[s.median, s.width, s.centre, s.deviation] for s in each], float).reshape(-1, 4)
        self._knots = scaling.padded([scale.knots for scale in each])

    def _columns(self, x: np.ndarray) -> np.ndarray:
        if x.shape[1] != len(self.each):  # the compiled code checks no index
            raise ValueError("its scales do not fit its columns")
        return np.ascontiguousarray(x.T, float)

    def transform(self, x: np.ndarray) -> np.ndarray:
        """Linear among ordinary values, and logarithmic far from them."""
        return scaling.transform(self._columns(x), self.constants).T

    def positions(self, x: np.ndarray) -> np.ndarray:
        return scaling.positions(self._columns(x), *self._knots, self.constants).T
