"""Declared bounds."""

import math

import torch
from torch import Tensor

from tailwise._math.moments import powers
from tailwise._utils.errors import InputError
from tailwise.distributions._areas import short_moments
from tailwise.distributions._base import Distribution
from tailwise.distributions._core import Core
from tailwise.distributions._wrapper import Wrapper


class Clipped(Wrapper):
    """A distribution with the probability beyond a bound moved onto it.

    Parameters
    ----------
    base : Distribution
        The distribution before clipping.
    low, high : float, optional
        The bounds, shared by all rows. None leaves a side open.

    Examples
    --------
    >>> from tailwise.distributions import Clipped, Normal
    >>> float(Clipped(Normal(), low=0).cdf(0))
    0.5
    """

    _per_row = ("_base",)
    _shared = ("_low", "_high")

    def __init__(self, base: Distribution, low: float | None = None, high: float | None = None) -> None:
        self.shape = base.shape
        self._set(base, low, high)
        if not self._low <= self._high:
            raise InputError(f"the bounds must leave room for a value, but they are {low} and {high}.")

    def _set(self, base: Core, low: float | None, high: float | None) -> None:
        self._wrap(base, adds_atoms=True)
        ends = torch.tensor(
            [-math.inf if low is None else low, math.inf if high is None else high], dtype=torch.float64
        )
        if base._grid is not None:
            first, last = base._grid.index(ends)
            ends = base._grid.value(torch.stack([first.ceil(), last.floor()]))
        self._low, self._high = ends.tolist()

    def _clip(self, y: Tensor) -> Tensor:
        return y.clamp(self._low, self._high)

    def _support(self) -> tuple[Tensor, Tensor]:
        low, high = self._base._support()
        return self._clip(low), self._clip(high)

    def _span(self) -> tuple[Tensor, Tensor]:
        low, high = self._base._span()
        return self._clip(low), self._clip(high)

    def _log_prob(self, y: Tensor) -> Tensor:
        log_prob = self._base._log_prob(y)
        if bool(((y == self._low) | (y == self._high)).any()):
            on_top = self._base._log_sf(y)
            on_top = torch.logaddexp(on_top, self._base._log_atom(y) if self._grid is None else log_prob)
            log_prob = torch.where(y == self._high, on_top, log_prob)
            log_prob = torch.where(y == self._low, self._cdf(y).log(), log_prob)
        return log_prob.masked_fill(y != self._clip(y), -math.inf)

    def _log_atom(self, y: Tensor) -> Tensor:
        log_atom = self._base._log_atom(y).masked_fill(y != self._clip(y), -math.inf)
        on_bound = (y == self._low) | (y == self._high)
        return torch.where(on_bound, self._log_prob(y), log_atom) if bool(on_bound.any()) else log_atom

    def _pdf(self, y: Tensor) -> Tensor:
        return self._base._pdf(y).masked_fill(y != self._clip(y), 0.0)

    def _knots(self) -> Tensor:
        return torch.cat([self._full(self._low, self._high), self._clip(self._base._knots())], 1)

    def _cdf(self, y: Tensor) -> Tensor:
        return torch.where(y >= self._high, 1.0, self._base._cdf(y) * (y >= self._low))

    def _log_sf(self, y: Tensor) -> Tensor:
        return torch.where(y >= self._high, -math.inf, torch.where(y < self._low, 0.0, self._base._log_sf(y)))

    def _ppf(self, q: Tensor) -> Tensor:
        return self._clip(self._base._ppf(q))

    def _isf(self, q: Tensor) -> Tensor:
        return self._clip(self._base._isf(q))

    def _bracket(self, q: Tensor, upper: bool = False) -> Tensor:
        return self._clip(self._base._bracket(q, upper))

    def _partial(self, low: Tensor, high: Tensor, centre: Tensor, order: int) -> Tensor:
        low = self._snap(low)
        high = self._snap(high)
        moments = self._base._partial(low.clamp(min=self._low), high.clamp(max=self._high), centre, order)
        for bound, beyond in ((self._low, (-math.inf, self._low)), (self._high, (self._high, math.inf))):
            if math.isfinite(bound):
                moved = self._base._mass(*self._full(*beyond).split(1, 1)) * ((low < bound) & (bound <= high))
                moments = moments + moved * powers(bound - centre, order)
        return moments

    def _draw(self, uniform: Tensor) -> Tensor:
        return self._clip(self._base._draw(uniform))

    def _moments(self) -> tuple[Tensor, Tensor]:
        return short_moments(self) or super()._moments()

    def _peaks(self) -> Tensor:
        return self._clip(self._base._peaks())

    def _mode(self) -> Tensor:
        return self._clip(self._base._mode()) if self._grid is None else super()._mode()
