"""A continuous distribution known by a table of its quantiles."""

import math

import numpy as np

from tailwise._math import xp
from tailwise._math.search import searchsorted
from tailwise._math.xp import Array
from tailwise.distributions._base import Distribution

LEVELS = np.r_[0.0, xp.sigmoid(np.linspace(-16, 16, 321)), 1.0]
"""Even in their logits, from 1e-7 to 1 − 1e-7, and then the two ends."""
_MASSES = np.diff(LEVELS)


class Tabulated(Distribution):
    """`values` is (n, `LEVELS`), and rises along each row. Between two of them the density is even."""

    _per_row = ("_values",)
    _n_components = len(LEVELS) // 4

    def _set(self, values: Array) -> None:
        self._values = values

    def _support(self) -> tuple[Array, Array]:
        return self._values[:, :1], self._values[:, -1:]

    _span = _support

    def _cell(self, y: Array) -> tuple[Array, Array, Array]:
        """Its number, its start and its width."""
        cell = (searchsorted(self._values, y, right=True) - 1).clip(0, len(_MASSES) - 1)
        start, end = (np.take_along_axis(self._values, cell + k, 1) for k in (0, 1))
        return cell, start, (end - start).clip(min=1e-300)

    def _log_prob(self, y: Array) -> Array:
        cell, start, width = self._cell(y)
        return np.where((y >= start) & (y <= start + width), np.log(_MASSES[cell] / width), -math.inf)

    def _cdf(self, y: Array) -> Array:
        cell, start, width = self._cell(y)
        return np.where(y >= self._values[:, -1:], 1.0, LEVELS[cell] + _MASSES[cell] * ((y - start) / width).clip(0, 1))

    def _ppf(self, q: Array) -> Array:
        cell = (LEVELS.searchsorted(q) - 1).clip(0, len(_MASSES) - 1)
        start, end = (np.take_along_axis(self._values, cell + k, 1) for k in (0, 1))
        return xp.lerp(start, end, (q - LEVELS[cell]) / _MASSES[cell])

    def _isf(self, q: Array) -> Array:
        return self._ppf(1 - q)

    def _partial(self, low: Array, high: Array, centre: Array, order: int) -> Array:
        start, end = self._values[:, None, :-1], self._values[:, None, 1:]
        low, high, centre = (x[..., None] for x in np.broadcast_arrays(low, high, centre))
        first, last = low.clip(start, end), high.clip(start, end)
        share = np.where(end > start, (last - first).clip(min=0) / (end - start), (low < start) & (start <= high))
        gap = (first + last) / 2 - centre
        terms = [1.0, gap, gap * gap + (last - first) ** 2 / 12][: order + 1]
        return np.stack([(share * term * _MASSES).sum(-1) for term in terms])

    def _distance(self, y: Array, power: int) -> Array:
        deviation = super()._distance(y, 1)
        if power == 1:
            return deviation
        spread = (LEVELS[1:] + LEVELS[:-1]) / 2 - (LEVELS[1:] ** 2 + LEVELS[1:] * LEVELS[:-1] + LEVELS[:-1] ** 2) / 3
        return deviation - (np.diff(self._values) * spread).sum(1, keepdims=True)  # the integral of F (1 − F)


def with_error(values: np.ndarray, deviation: float, is_relative: bool) -> np.ndarray:
    """One row of a table, plus a Gaussian error or times a log-normal one whose mean is 1."""
    if not deviation > 0 or not values[-1] > values[0]:
        return values

    def moved(x: np.ndarray, z: np.ndarray, sign: int = 1) -> np.ndarray:
        return x * np.exp(sign * deviation * (z - deviation / 2)) if is_relative else x + sign * deviation * z

    z = np.linspace(-6, 6, 161)
    weights = np.exp(-z * z / 2) / np.exp(-z * z / 2).sum()
    scores = np.linspace(-6, 6, len(values))
    places = np.unique([values, moved(values, scores), moved(values[len(values) // 2], scores)])
    below = weights @ np.interp(moved(places, z[:, None], -1), values, LEVELS)
    found = np.interp(xp.logit(LEVELS[1:-1]), xp.logit(np.maximum.accumulate(below).clip(1e-15, 1 - 1e-15)), places)
    first = found[0] - (values[1] - values[0])
    return np.r_[max(first, 0) if is_relative else first, found, found[-1] + (values[-1] - values[-2])]
