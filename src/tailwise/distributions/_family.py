"""What the parametric families share: partial moments, by formula where that keeps its digits and else by summing."""

import math
from typing import ClassVar

import numpy as np

from tailwise._math import quadrature, xp
from tailwise._math.moments import powers, recentre
from tailwise._math.xp import Array
from tailwise._utils.limits import CELLS_PER_BLOCK
from tailwise.distributions._base import Distribution

_MOST_CANCELLED = 1e6
_NODES_PER_SUM = 48
_NEGLIGIBLE = 32.0
"""A sum ends where the log of its terms has fallen by this much."""


class Family(Distribution):
    """A distribution with a smooth density, or smooth masses on the integers."""

    _has_tail_moments: ClassVar[bool] = True

    def _origin(self) -> Array:
        """The point that `_tail_moments` are taken about."""
        return self._full(0.0)

    def _tail_mass(self, t: Array, upper: bool) -> Array:
        """P(Y > t) or P(Y ≤ t), to full relative precision. Here t may be infinite."""
        return self._sf(t) if upper else self._cdf(t)

    def _tail_moments(self, t: Array, mass: Array, upper: bool) -> tuple[Array, Array]:
        """E[X] and E[X²] over that tail, for X = Y − origin and t in the support. NaN asks for a sum in their place."""
        raise NotImplementedError

    def _tail(self, t: Array, order: int, upper: bool) -> Array:
        """The moments over one tail, or zeros where t is infinite."""
        finite = np.isfinite(t)
        if not bool(finite.any()):
            return np.zeros((order + 1, *t.shape))
        t = np.clip(np.where(finite, t, np.floor(self._origin()) if self._grid else self._origin()), *self._support())
        mass = self._tail_mass(t, upper)
        moments = np.stack([mass, *self._tail_moments(t, mass, upper)][: order + 1]) if order else mass[None]
        return np.where(finite & (mass > 0), moments, 0.0)

    def _partial(self, low: Array, high: Array, centre: Array, order: int) -> Array:
        if order == 0 and bool((low == -math.inf).all()):
            return np.broadcast_arrays(self._tail_mass(high, False), low)[0][None]
        if order == 0 and bool((high == math.inf).all()):
            return np.broadcast_arrays(self._tail_mass(low, True), high)[0][None]
        if self._grid is not None:
            low = np.floor(low)
            high = np.floor(high)
        least, most = self._support()
        empty = (high <= low) | (low >= most) | (high < least)
        low = np.where(low < least if self._grid else low <= least, -math.inf, low)
        high = np.where(high >= most, math.inf, high)
        whole = (low == -math.inf) & (high == math.inf)

        if order == 0 or self._has_tail_moments:
            moments, doubtful = self._by_formula(low, high, centre, order)
        else:
            moments = powers(centre + np.zeros_like(whole), order)
            doubtful = np.ones_like(moments, dtype=bool)
        if bool(whole.any()):
            mean, var = self._moments()
            gap = mean - centre
            complete = np.stack([np.ones_like(gap), gap, var + gap * gap][: order + 1])
            moments = np.where(whole, complete, moments)
        cells = doubtful.any(0) & ~whole & ~empty
        if bool(cells.any()):
            low, high, centre = (np.broadcast_to(part, cells.shape)[cells][:, None] for part in (low, high, centre))
            doubted = self._at_cells(cells)
            pieces = xp.runs(np.arange(len(low)), CELLS_PER_BLOCK // _NODES_PER_SUM)
            sums = [doubted._take(rows)._by_summing(low[rows], high[rows], centre[rows], order) for rows in pieces]
            summed = np.concat(sums, 1)[..., 0]
            moments[:, cells] = np.where(doubtful[:, cells], summed, moments[:, cells])
        return np.where(empty, 0.0, moments)

    def _by_formula(self, low: Array, high: Array, centre: Array, order: int) -> tuple[Array, Array]:
        """The difference of the two lower tails or of the two upper ones, and where it has lost too many digits."""
        differences = []
        sizes = []
        for outer, inner, upper in ((high, low, False), (low, high, True)):
            unused = (low == -math.inf) if upper else (high == math.inf)
            if bool(unused.all()):
                outer, inner = (np.full_like(end, math.inf) for end in (outer, inner))
            larger = self._tail(outer, order, upper)
            smaller = self._tail(inner, order, upper)
            differences.append(larger - smaller)
            sizes.append(np.nan_to_num(np.maximum(abs(larger), abs(smaller)), nan=math.inf, posinf=math.inf))
        from_above = (high == math.inf) | ((low > -math.inf) & (sizes[1] < sizes[0]))
        offset = self._origin() - centre
        moments = recentre(np.where(from_above, differences[1], differences[0]), offset)
        size = recentre(np.where(from_above, sizes[1], sizes[0]), abs(offset))
        sound = size <= _MOST_CANCELLED * abs(moments)
        if order:  # about a centre within the window, the first moment may truly be 0
            sound[1] |= (low < centre) & (centre < high) & np.isfinite(moments[1])
        underflows = size[0] < 1e-300
        return np.where(underflows, 0.0, moments), ~sound & ~underflows

    def _by_summing(self, low: Array, high: Array, centre: Array, order: int) -> Array:
        """The moments over a window that is not empty, from the density. The arguments are (n, 1)."""
        least, most = self._support()
        if self._grid is None:
            first = np.maximum(low, least)
            last = np.minimum(high, most)
            below, middle, above = xp.columns(self._ppf(self._full(0.25, 0.5, 0.75)))
            stride = above - below
        else:
            first = np.maximum(low + 1, least)
            last = np.minimum(high, most) + 1
            middle = np.minimum(self._moments()[0].round(), last - 1)
            stride = self._full(8.0)
        middle = middle.clip(first, last)
        peak = self._log_prob(middle).clip(-1e300, 700)

        def terms(at: Array) -> Array:
            density = np.exp((self._log_prob(at) - peak).clip(max=700))
            return density * powers(at - middle, order)

        rule = quadrature.integrate if self._grid is None else quadrature.add_up
        total = np.zeros((order + 1, *middle.shape))
        for sign, end in ((-1, first), (1, last)):
            if not np.array_equal(end, middle):
                stops = self._stops(middle, end, sign * stride, peak)
                total = total + rule(terms, middle, stops[:, -1:] - middle, stops)
        return recentre(total * np.exp(peak), middle - centre)

    def _stops(self, start: Array, end: Array, stride: Array, peak: Array) -> Array:
        """Ever further places on the way to `end`, up to one where the density no longer counts."""
        stops = [start]
        live = end != start
        for doubling in range(1000):
            stop = (start + stride * 2.0**doubling).clip(np.minimum(start, end), np.maximum(start, end))
            stops.append(np.where(live, stop, stops[-1]))
            growth = 3 * doubling * math.log(2) if self._heavy else 0.0  # of the square and of the stretch's length
            live = live & (stop != end) & (self._log_prob(stop) + growth > peak - _NEGLIGIBLE)
            if not bool(live.any()):
                break
        return np.concat(stops, 1)
