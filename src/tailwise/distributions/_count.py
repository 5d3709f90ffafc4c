"""What the count families share."""

import math
from abc import abstractmethod

import torch
from torch import Tensor

from tailwise._math import search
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
    def _log_mass(self, k: Tensor) -> Tensor: ...

    @abstractmethod
    def _cumulative(self, k: Tensor) -> Tensor: ...

    def _support(self) -> tuple[Tensor, Tensor]:
        return self._full(0.0), self._full(math.inf)

    def _log_prob(self, y: Tensor) -> Tensor:
        k = y.floor().clamp(min=0)
        return torch.where(y == k, self._log_mass(k), -math.inf)

    def _cdf(self, y: Tensor) -> Tensor:
        return self._cumulative(y.floor().clamp_(min=0)) * (y >= 0)

    def _quick_tail(self, k: Tensor, upper: bool) -> Tensor:
        """P(Y > k) or P(Y ≤ k), with all its digits down to `_least_trusted`."""
        return 1 - self._cumulative(k) if upper else self._cumulative(k)

    def _least_trusted(self, upper: bool) -> Tensor | float:
        return 1e-4

    def _tail_mass(self, t: Tensor, upper: bool) -> Tensor:
        most = self._support()[1]
        k = t.floor().clamp(0, _LARGEST).minimum(most)
        inside = (t >= 0) & (t < most)
        tail = self._quick_tail(k, upper)
        cells = inside & (tail < self._least_trusted(upper))
        if bool(cells.any()):
            nearest = self._log_mass(k + 1 if upper else k)
            tail = torch.where(cells, nearest.exp(), tail)
            cells &= nearest > _UNDERFLOW
        if bool(cells.any()):
            part = self._at_cells(cells)
            edge = k[cells][:, None]
            window = (edge, part._full(math.inf)) if upper else (part._full(-math.inf), edge)
            tail[cells] = part._by_summing(*window, edge, 0).ravel()
        return torch.where(inside, tail, ((t < 0) == upper).to(tail.dtype))

    def _sf(self, y: Tensor) -> Tensor:
        return self._tail_mass(y, True)

    def _log_sf(self, y: Tensor) -> Tensor:
        log_tail = self._sf(y).log()
        far = (log_tail < _UNDERFLOW + 20) & (y < self._support()[1])
        if not bool(far.any()):
            return log_tail
        # So far out the masses fall almost geometrically, and one term allows for their bend.
        k = y.floor().clamp(0, _LARGEST)
        first, second, third = (self._log_mass(k + step) for step in (1, 2, 3))
        slope = (second - first).nan_to_num(nan=-math.inf).clamp(max=-1e-300)
        bend = ((third - second - slope) / (-slope).expm1().square()).nan_to_num(0.0, 0.0, 0.0).clamp(-0.1, 0.1)
        return torch.where(far & (first <= _UNDERFLOW), first - (-slope.expm1()).log() + bend, log_tail)

    def _guess(self, q: Tensor) -> Tensor:
        mean, var = self._moments()
        return mean + var.sqrt() * torch.special.ndtri(q)

    def _bulk_ppf(self, q: Tensor) -> Tensor:
        """The quantiles within the span, by the quick cdf."""
        return search.gallop(self._cumulative, q, self._guess(q), *self._span())

    def _ppf(self, q: Tensor) -> Tensor:
        quantiles = self._bulk_ppf(q)
        cells = q < 1e-6
        if bool(cells.any()):
            part = self._at_cells(cells)
            start = quantiles[cells][:, None]
            exact = search.gallop(lambda k: part._tail_mass(k, False), q[cells][:, None], start, *part._support())
            quantiles[cells] = exact.ravel()
        return quantiles

    def _isf(self, q: Tensor) -> Tensor:
        guess = self._bulk_ppf((1 - q).clamp(1e-9, 1 - 1e-11))
        return search.gallop(lambda k: -self._sf(k), -q, guess, *self._support())

    def _draw(self, uniform: Tensor) -> Tensor:
        if uniform.shape[1] < _N_KNOTS:
            return self._bulk_ppf(uniform)
        # Many draws a row share one table of the cdf, unless the counts between them are many more.
        ends = torch.cat(uniform.aminmax(dim=1, keepdim=True), 1)
        low, high = self._bulk_ppf(ends).split(1, 1)
        width = int((high - low).max()) + 1
        if width > max(8 * uniform.shape[1], 8 * _N_KNOTS):
            return self._draw_between_knots(uniform, ends)
        masses = self._log_mass(low + torch.arange(width, dtype=low.dtype, device=low.device)).exp()
        masses[:, :1] = self._cumulative(low)
        return (low + torch.searchsorted(masses.cumsum(1), uniform.contiguous())).minimum(high)

    def _draw_between_knots(self, uniform: Tensor, ends: Tensor) -> Tensor:
        """A count's root is nearly linear in its normal score. The cdf is exact at the knots, and near between."""
        first, last = torch.special.ndtri(ends).split(1, 1)
        shares = torch.linspace(0, 1, _N_KNOTS, dtype=ends.dtype, device=ends.device)
        knots = self._bulk_ppf(torch.special.ndtr(first.lerp(last, shares)).clamp(1e-16, 1 - 1e-16))
        scores = torch.special.ndtri(self._cumulative(knots).clamp(1e-17, 1 - 1e-16))
        z = torch.special.ndtri(uniform).contiguous()
        above = torch.searchsorted(scores, z).clamp_(1, _N_KNOTS - 1)
        start, end = scores.gather(1, above - 1), scores.gather(1, above)
        share = ((z - start) / (end - start).clamp_(min=1e-300)).clamp_(0, 1)
        roots = (knots + 1).sqrt()
        return (
            roots.gather(1, above - 1).lerp_(roots.gather(1, above), share).square_() * (1 - 1e-15) - 1
        ).ceil_() + 0.0
