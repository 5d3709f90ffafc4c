"""Declared bounds."""

import math

import numpy as np

from tailwise._math import xp
from tailwise._math.moments import powers
from tailwise._math.xp import Array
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
        ends = np.array([-math.inf if low is None else low, math.inf if high is None else high])
        if base._grid is not None:
            first, last = base._grid.index(ends)
            ends = base._grid.value(np.stack([np.ceil(first), np.floor(last)]))
        self._low, self._high = ends.tolist()

    def _clip(self, y: Array) -> Array:
        return y.clip(self._low, self._high)

    def _support(self) -> tuple[Array, Array]:
        low, high = self._base._support()
        return self._clip(low), self._clip(high)

    def _span(self) -> tuple[Array, Array]:
        low, high = self._base._span()
        return self._clip(low), self._clip(high)

    def _log_prob(self, y: Array) -> Array:
        log_prob = self._base._log_prob(y)
        if bool(((y == self._low) | (y == self._high)).any()):
            on_top = self._base._log_sf(y)
            on_top = np.logaddexp(on_top, self._base._log_atom(y) if self._grid is None else log_prob)
            log_prob = np.where(y == self._high, on_top, log_prob)
            log_prob = np.where(y == self._low, np.log(self._cdf(y)), log_prob)
        return np.where(y != self._clip(y), -math.inf, log_prob)

    def _log_atom(self, y: Array) -> Array:
        log_atom = np.where(y != self._clip(y), -math.inf, self._base._log_atom(y))
        on_bound = (y == self._low) | (y == self._high)
        return np.where(on_bound, self._log_prob(y), log_atom) if bool(on_bound.any()) else log_atom

    def _pdf(self, y: Array) -> Array:
        return np.where(y != self._clip(y), 0.0, self._base._pdf(y))

    def _knots(self) -> Array:
        return np.concat([self._full(self._low, self._high), self._clip(self._base._knots())], 1)

    def _cdf(self, y: Array) -> Array:
        return np.where(y >= self._high, 1.0, self._base._cdf(y) * (y >= self._low))

    def _log_sf(self, y: Array) -> Array:
        return np.where(y >= self._high, -math.inf, np.where(y < self._low, 0.0, self._base._log_sf(y)))

    def _ppf(self, q: Array) -> Array:
        return self._clip(self._base._ppf(q))

    def _isf(self, q: Array) -> Array:
        return self._clip(self._base._isf(q))

    def _bracket(self, q: Array, upper: bool = False) -> Array:
        return self._clip(self._base._bracket(q, upper))

    def _partial(self, low: Array, high: Array, centre: Array, order: int) -> Array:
        low = self._snap(low)
        high = self._snap(high)
        moments = self._base._partial(low.clip(min=self._low), high.clip(max=self._high), centre, order)
        for bound, beyond in ((self._low, (-math.inf, self._low)), (self._high, (self._high, math.inf))):
            if math.isfinite(bound):
                moved = self._base._mass(*xp.columns(self._full(*beyond))) * ((low < bound) & (bound <= high))
                moments = moments + moved * powers(bound - centre, order)
        return moments

    def _draw(self, uniform: Array) -> Array:
        return self._clip(self._base._draw(uniform))

    def _moments(self) -> tuple[Array, Array]:
        return short_moments(self) or super()._moments()

    def _peaks(self) -> Array:
        return self._clip(self._base._peaks())

    def _mode(self) -> Array:
        return self._clip(self._base._mode()) if self._grid is None else super()._mode()
