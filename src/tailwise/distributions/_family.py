"""What the parametric families share: partial moments, by formula where that keeps its digits and else by summing."""

import math
from typing import ClassVar

import torch
from torch import Tensor

from tailwise._math import quadrature
from tailwise._math.moments import powers, recentre
from tailwise._utils.devices import cells_per_block
from tailwise.distributions._base import Distribution

_MOST_CANCELLED = 1e6
_NODES_PER_SUM = 48
_NEGLIGIBLE = 32.0
"""A sum ends where the log of its terms has fallen by this much."""


class Family(Distribution):
    """A distribution with a smooth density, or smooth masses on the integers."""

    _has_tail_moments: ClassVar[bool] = True

    def _origin(self) -> Tensor:
        """The point that `_tail_moments` are taken about."""
        return self._full(0.0)

    def _tail_mass(self, t: Tensor, upper: bool) -> Tensor:
        """P(Y > t) or P(Y ≤ t), to full relative precision. Here t may be infinite."""
        return self._sf(t) if upper else self._cdf(t)

    def _tail_moments(self, t: Tensor, mass: Tensor, upper: bool) -> tuple[Tensor, Tensor]:
        """E[X] and E[X²] over that tail, for X = Y − origin and t in the support. NaN asks for a sum in their place."""
        raise NotImplementedError

    def _tail(self, t: Tensor, order: int, upper: bool) -> Tensor:
        """The moments over one tail, or zeros where t is infinite."""
        finite = t.isfinite()
        if not bool(finite.any()):
            return t.new_zeros(order + 1, *t.shape)
        t = t.where(finite, self._origin().floor() if self._grid else self._origin()).clamp(*self._support())
        mass = self._tail_mass(t, upper)
        moments = torch.stack([mass, *self._tail_moments(t, mass, upper)][: order + 1]) if order else mass[None]
        return moments.where(finite & (mass > 0), 0.0)

    def _partial(self, low: Tensor, high: Tensor, centre: Tensor, order: int) -> Tensor:
        if order == 0 and bool((low == -math.inf).all()):
            return torch.broadcast_tensors(self._tail_mass(high, False), low)[0][None]
        if order == 0 and bool((high == math.inf).all()):
            return torch.broadcast_tensors(self._tail_mass(low, True), high)[0][None]
        if self._grid is not None:
            low = low.floor()
            high = high.floor()
        least, most = self._support()
        empty = (high <= low) | (low >= most) | (high < least)
        low = low.masked_fill(low < least if self._grid else low <= least, -math.inf)
        high = high.masked_fill(high >= most, math.inf)
        whole = (low == -math.inf) & (high == math.inf)

        if order == 0 or self._has_tail_moments:
            moments, doubtful = self._by_formula(low, high, centre, order)
        else:
            moments = powers(centre + torch.zeros_like(whole), order)
            doubtful = torch.ones_like(moments, dtype=torch.bool)
        if bool(whole.any()):
            mean, var = self._moments()
            gap = mean - centre
            complete = torch.stack([torch.ones_like(gap), gap, var + gap * gap][: order + 1])
            moments = torch.where(whole, complete, moments)
        cells = doubtful.any(0) & ~whole & ~empty
        if bool(cells.any()):
            low, high, centre = (part.expand_as(cells)[cells][:, None] for part in (low, high, centre))
            doubted = self._at_cells(cells)
            pieces = torch.arange(len(low), device=low.device).split(cells_per_block(low.device) // _NODES_PER_SUM)
            sums = [doubted._take(rows)._by_summing(low[rows], high[rows], centre[rows], order) for rows in pieces]
            summed = torch.cat(sums, 1)[..., 0]
            moments[:, cells] = torch.where(doubtful[:, cells], summed, moments[:, cells])
        return moments.masked_fill(empty, 0.0)

    def _by_formula(self, low: Tensor, high: Tensor, centre: Tensor, order: int) -> tuple[Tensor, Tensor]:
        """The difference of the two lower tails or of the two upper ones, and where it has lost too many digits."""
        differences = []
        sizes = []
        for outer, inner, upper in ((high, low, False), (low, high, True)):
            unused = (low == -math.inf) if upper else (high == math.inf)
            if bool(unused.all()):
                outer, inner = (torch.full_like(end, math.inf) for end in (outer, inner))
            larger = self._tail(outer, order, upper)
            smaller = self._tail(inner, order, upper)
            differences.append(larger - smaller)
            sizes.append(torch.maximum(larger.abs(), smaller.abs()).nan_to_num(math.inf, math.inf))
        from_above = (high == math.inf) | ((low > -math.inf) & (sizes[1] < sizes[0]))
        offset = self._origin() - centre
        moments = recentre(torch.where(from_above, differences[1], differences[0]), offset)
        size = recentre(torch.where(from_above, sizes[1], sizes[0]), offset.abs())
        sound = size <= _MOST_CANCELLED * moments.abs()
        if order:  # about a centre within the window, the first moment may truly be 0
            sound[1] |= (low < centre) & (centre < high) & moments[1].isfinite()
        underflows = size[0] < 1e-300
        return moments.masked_fill(underflows, 0.0), ~sound & ~underflows

    def _by_summing(self, low: Tensor, high: Tensor, centre: Tensor, order: int) -> Tensor:
        """The moments over a window that is not empty, from the density. The arguments are (n, 1)."""
        least, most = self._support()
        if self._grid is None:
            first = low.maximum(least)
            last = high.minimum(most)
            below, middle, above = self._ppf(self._full(0.25, 0.5, 0.75)).split(1, 1)
            stride = above - below
        else:
            first = (low + 1).maximum(least)
            last = high.minimum(most) + 1
            middle = self._moments()[0].round().minimum(last - 1)
            stride = self._full(8.0)
        middle = middle.clamp(first, last)
        peak = self._log_prob(middle).clamp(-1e300, 700)

        def terms(at: Tensor) -> Tensor:
            density = (self._log_prob(at) - peak).clamp(max=700).exp()
            return density * powers(at - middle, order)

        rule = quadrature.integrate if self._grid is None else quadrature.add_up
        total = middle.new_zeros(order + 1, *middle.shape)
        for sign, end in ((-1, first), (1, last)):
            if not torch.equal(end, middle):
                stops = self._stops(middle, end, sign * stride, peak)
                total = total + rule(terms, middle, stops[:, -1:] - middle, stops)
        return recentre(total * peak.exp(), middle - centre)

    def _stops(self, start: Tensor, end: Tensor, stride: Tensor, peak: Tensor) -> Tensor:
        """Ever further places on the way to `end`, up to one where the density no longer counts."""
        stops = [start]
        live = end != start
        for doubling in range(1000):
            stop = (start + stride * 2.0**doubling).clamp(start.minimum(end), start.maximum(end))
            stops.append(torch.where(live, stop, stops[-1]))
            growth = 3 * doubling * math.log(2) if self._heavy else 0.0  # of the square and of the stretch's length
            live = live & (stop != end) & (self._log_prob(stop) + growth > peak - _NEGLIGIBLE)
            if not bool(live.any()):
                break
        return torch.cat(stops, 1)
