"""What the count families share."""

import math
from abc import abstractmethod

import numpy as np

from tailwise._math import search, xp
from tailwise._math.search import searchsorted
from tailwise._math.xp import Array
from tailwise.distributions._core import Grid
from tailwise.distributions._family import Family

_UNDERFLOW = -650.0
_N_KNOTS = 48
_LARGEST = 1e150


class Count(Family):
    """A distribution on 0, 1, 2, …. A subclass is only ever asked about those values."""

    _grid = Grid()
    _is_tabulated = True

    @abstractmethod
    def _log_mass(self, k: Array) -> Array: ...

    @abstractmethod
    def _cumulative(self, k: Array) -> Array: ...

    def _support(self) -> tuple[Array, Array]:
        return self._full(0.0), self._full(math.inf)

    def _log_prob(self, y: Array) -> Array:
        k = xp.floor(y).clip(min=0)
        return xp.where(y == k, self._log_mass(k), -math.inf)

    def _cdf(self, y: Array) -> Array:
        return self._cumulative(np.floor(y).clip(min=0)) * (y >= 0)

    def _quick_tail(self, k: Array, upper: bool) -> Array:
        """P(Y > k) or P(Y ≤ k), with all its digits down to `_least_trusted`."""
        return 1 - self._cumulative(k) if upper else self._cumulative(k)

    def _least_trusted(self, upper: bool) -> Array | float:
        return 1e-4

    def _tail_mass(self, t: Array, upper: bool) -> Array:
        most = self._support()[1]
        k = np.minimum(np.floor(t).clip(0, _LARGEST), most)
        inside = (t >= 0) & (t < most)
        tail = self._quick_tail(k, upper)
        cells = inside & (tail < self._least_trusted(upper))
        if bool(cells.any()):
            nearest = self._log_mass(k + 1 if upper else k)
            tail = np.where(cells, np.exp(nearest), tail)
            cells &= nearest > _UNDERFLOW
        if bool(cells.any()):
            part = self._at_cells(cells)
            edge = k[cells][:, None]
            window = (edge, part._full(math.inf)) if upper else (part._full(-math.inf), edge)
            tail[cells] = part._by_summing(*window, edge, 0).ravel()
        return np.where(inside, tail, (t < 0) == upper)

    def _sf(self, y: Array) -> Array:
        return self._tail_mass(y, True)

    def _log_sf(self, y: Array) -> Array:
        log_tail = np.log(self._sf(y))
        far = (log_tail < _UNDERFLOW + 20) & (y < self._support()[1])
        if not bool(far.any()):
            return log_tail
        # So far out the masses fall almost geometrically, and one term allows for their bend.
        k = np.floor(y).clip(0, _LARGEST)
        first, second, third = (self._log_mass(k + step) for step in (1, 2, 3))
        slope = np.nan_to_num(second - first, nan=-math.inf).clip(max=-1e-300)
        bend = np.nan_to_num((third - second - slope) / np.expm1(-slope) ** 2, nan=0.0, posinf=0.0, neginf=0.0).clip(
            -0.1, 0.1
        )
        return np.where(far & (first <= _UNDERFLOW), first - np.log(-np.expm1(slope)) + bend, log_tail)

    def _guess(self, q: Array) -> Array:
        mean, var = self._moments()
        return mean + np.sqrt(var) * xp.ndtri(q)

    def _bulk_ppf(self, q: Array) -> Array:
        """The quantiles within the span, by the quick cdf."""
        return search.gallop(self._cumulative, q, self._guess(q), *self._span())

    def _ppf(self, q: Array) -> Array:
        quantiles = self._bulk_ppf(q)
        cells = q < 1e-6
        if bool(cells.any()):
            part = self._at_cells(cells)
            start = quantiles[cells][:, None]
            exact = search.gallop(lambda k: part._tail_mass(k, False), q[cells][:, None], start, *part._support())
            quantiles[cells] = exact.ravel()
        return quantiles

    def _isf(self, q: Array) -> Array:
        guess = self._bulk_ppf((1 - q).clip(1e-9, 1 - 1e-11))
        return search.gallop(lambda k: -self._sf(k), -q, guess, *self._support())

    def _draw(self, uniform: Array) -> Array:
        if uniform.shape[1] < _N_KNOTS:
            return self._bulk_ppf(uniform)
        # Many draws a row share one table of the cdf, unless the counts between them are many more.
        ends = np.column_stack([uniform.min(1), uniform.max(1)])
        low, high = xp.columns(self._bulk_ppf(ends))
        width = int((high - low).max()) + 1
        if width > max(8 * uniform.shape[1], 8 * _N_KNOTS):
            return self._draw_between_knots(uniform, ends)
        masses = np.exp(self._log_mass(low + np.arange(width, dtype=float)))
        masses[:, :1] = self._cumulative(low)
        return np.minimum(low + searchsorted(masses.cumsum(1), uniform), high)

    def _draw_between_knots(self, uniform: Array, ends: Array) -> Array:
        """A count's root is nearly linear in its normal score. The cdf is exact at the knots, and near between."""
        first, last = xp.columns(xp.ndtri(ends))
        shares = np.linspace(0, 1, _N_KNOTS)
        knots = self._bulk_ppf(xp.ndtr(xp.lerp(first, last, shares)).clip(1e-16, 1 - 1e-16))
        scores = xp.ndtri(self._cumulative(knots).clip(1e-17, 1 - 1e-16))
        z = xp.ndtri(uniform)
        above = searchsorted(scores, z).clip(1, _N_KNOTS - 1)
        start, end = np.take_along_axis(scores, above - 1, 1), np.take_along_axis(scores, above, 1)
        share = ((z - start) / (end - start).clip(min=1e-300)).clip(0, 1)
        roots = np.sqrt(knots + 1)
        return (
            np.ceil(
                xp.lerp(np.take_along_axis(roots, above - 1, 1), np.take_along_axis(roots, above, 1), share) ** 2
                * (1 - 1e-15)
                - 1
            )
            + 0.0
        )
