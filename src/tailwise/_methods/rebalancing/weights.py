"""Weights from the labels' frequency."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import scipy

from tailwise._data.observations import Observations
from tailwise._data.target.histogram import Histogram
from tailwise._methods.part import Part, Priority, Recipe
from tailwise._methods.rebalancing.base import Weighting, WeightTable, gaussian_window
from tailwise._utils import InputError

_MAX_RATIO = 200


def limited(counts: np.ndarray, power: float) -> np.ndarray:
    """Bin counts that are safe to raise to minus `power`, which then gives weights within a ratio of 200.

    For a full inverse the papers limit counts to [5, 1000]. The same ratio, measured from the fullest bin, suits a
    table of any size.
    """
    return counts.clip(max(5 if power == 1 else 1, counts.max() / _MAX_RATIO ** (1 / power)))


def kernel_density(train: Observations, bandwidth: float | None) -> tuple[Histogram, np.ndarray]:
    """Fine bins, and a Gaussian KDE on them in rows per bin of the default histogram."""
    fine = Histogram.fit(train.y, train.weight, n_bins=1024)
    if bandwidth is None:
        bandwidth = 1.06 * float(train.y.clip(fine.start, fine.edges[-1]).std()) * len(train) ** -0.2
    smooth = scipy.ndimage.gaussian_filter1d(
        fine.counts, float(np.clip(bandwidth / fine.width, 0.1, 4096)), mode="constant"
    )
    return fine, smooth * (Histogram.fit(train.y).width / fine.width)


@dataclass(frozen=True)
class _Power(Weighting):
    power: ClassVar[float]

    def masses(self, histogram: Histogram) -> np.ndarray:
        return (limited(histogram.counts, self.power) * (histogram.counts > 0)) ** self.power

    def table(self, train: Observations) -> WeightTable:
        histogram = Histogram.fit(train.y, train.weight)
        return _inverted(histogram, self.masses(histogram))


def _inverted(histogram: Histogram, masses: np.ndarray) -> WeightTable:
    return WeightTable(histogram, 1 / masses.clip(masses[histogram.counts > 0].min()))


@dataclass(frozen=True)
class Inverse(_Power):
    power = 1.0


@dataclass(frozen=True)
class SquareRootInverse(_Power):
    power = 0.5


@dataclass(frozen=True)
class _Smoothed(Weighting):
    inner: _Power
    window: int
    sigma: float

    def table(self, train: Observations) -> WeightTable:
        histogram = Histogram.fit(train.y, train.weight)
        window = gaussian_window(len(histogram.counts), self.window, self.sigma)
        return _inverted(histogram, window @ self.inner.masses(histogram))


@dataclass(frozen=True)
class Window(Part):
    """A Gaussian window over the target's bins."""

    window: int = 5
    sigma: float = 2.0

    def __post_init__(self) -> None:
        self._require("window", self.window > 0 and self.window % 2 == 1, "a positive odd number")
        self._require("sigma", self.sigma > 0, "positive")


@dataclass(frozen=True)
class LDS(Window):
    """Label distribution smoothing (Yang, Zha, Chen, Wang and Katabi, 2021). Alone, it smooths sqinv."""

    priority = Priority.SMOOTHING

    def apply(self, recipe: Recipe) -> None:
        if recipe.weighting is None:
            SquareRootInverse().apply(recipe)
        if not isinstance(recipe.weighting, _Power):
            raise InputError("lds smooths the histogram of inv or sqinv, and these weights are smooth already.")
        recipe.weighting = _Smoothed(recipe.weighting, self.window, self.sigma)


@dataclass(frozen=True)
class DenseWeight(Weighting):
    """Steininger, Kobs, Davidson, Krause and Hotho, 2021."""

    alpha: float = 1.0

    def __post_init__(self) -> None:
        self._require("alpha", self.alpha >= 0, "zero or more")

    def table(self, train: Observations) -> WeightTable:
        histogram, density = kernel_density(train, None)
        seen = density[histogram.counts > 0]
        scaled = (density - seen.min()).clip(0) / (np.ptp(seen) or 1)
        return WeightTable(histogram, np.maximum(1 - self.alpha * scaled, 1e-6))
