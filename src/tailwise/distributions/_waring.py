"""Counts with a power-law tail."""

import math

from tailwise._math import xp
from tailwise._math.moments import remainder
from tailwise._math.special import log_rising
from tailwise._math.xp import Array
from tailwise.distributions._core import TAIL
from tailwise.distributions._count import Count
from tailwise.distributions._quantiles import solve


class Waring(Count):
    """The beta-geometric: P(Y > k) = B(a, b + k + 1) / B(a, b), with a = `index` > 1 and b = `mean` × (a − 1).

    The tail falls as k to the power −a. Given Y > k, what is left over k + 1 is the same with b + k + 1 for b.
    """

    _per_row = ("_mean", "_index")
    _heavy = True

    def _set(self, mean: Array, index: Array) -> None:
        self._mean = mean.clip(min=1e-30)
        self._index = index

    @property
    def _b(self) -> Array:
        return self._mean * (self._index - 1)

    def _log_reaching(self, k: Array) -> Array:
        """log P(Y ≥ k)."""
        return (log_rising(self._b, self._index) - log_rising(self._b + k, self._index)).clip(max=0)

    def _span(self) -> tuple[Array, Array]:
        return self._full(0.0), self._bracket(self._full(TAIL), True)[:, 2:].clip(max=2.0**53)

    def _tail_shapes(self) -> Array:
        return xp.concat([self._full(0.0), 1 / self._index], 1)

    def _log_mass(self, k: Array) -> Array:
        return self._log_reaching(k) - xp.log1p((self._b + k) / self._index)

    def _cumulative(self, k: Array) -> Array:
        return -xp.expm1(self._log_reaching(k + 1))

    def _log_sf(self, y: Array) -> Array:
        return self._log_reaching((xp.floor(y) + 1).clip(min=0))

    def _quick_tail(self, k: Array, upper: bool) -> Array:
        return xp.exp(self._log_reaching(k + 1)) if upper else self._cumulative(k)

    def _least_trusted(self, upper: bool) -> Array | float:
        return 0.0 if upper else 1e-6

    def _bracket(self, q: Array, upper: bool = False) -> Array:
        # Γ(x + a) / Γ(x) lies between the powers a of x and of x + (a − 1) / 2.
        log_tail = xp.log(q) if upper else xp.log1p(-q)
        x = xp.exp((log_rising(self._b, self._index) - log_tail) / self._index)
        low = xp.ceil(x * (1 - 1e-12) - (self._index - 1) / 2 - self._b - 1)
        high = xp.ceil(x * (1 + 1e-12) - self._b - 1)
        return xp.concat([low, low, high], 1).clip(0, 1e300) + 0.0  # adding 0 turns −0 into 0

    def _ppf(self, q: Array) -> Array:
        return solve(self, q, False)

    def _isf(self, q: Array) -> Array:
        return solve(self, q, True)

    def _draw(self, uniform: Array) -> Array:
        return self._ppf(uniform)

    def _beyond(self, k: Array) -> tuple[Array, Array]:
        """The mean and the variance given Y > k. At an index under 2 the variance's formula goes on, negative."""
        a = self._index
        left = (self._b + k + 1) / (a - 1)
        return k + 1 + left, a * left * (left + 1) / (a - 2)

    def _moments(self) -> tuple[Array, Array]:
        a = self._index
        return self._mean, xp.where(a > 2, a * self._mean * (self._mean + 1) / (a - 2), math.inf)

    def _tail_moments(self, t: Array, mass: Array, upper: bool) -> tuple[Array, Array]:
        a = self._index
        beyond = mass if upper else self._quick_tail(t, True)
        mean, var = self._beyond(t)
        first = beyond * mean
        second = beyond * (var + mean * mean)
        if upper:
            return first, xp.where(a > 2, second, math.inf)
        square = self._mean * (self._mean + a * (self._mean + 1) / (a - 2))
        return remainder(self._mean, first), remainder(square, second)

    def _mode(self) -> Array:
        return self._full(0.0)

    _peaks = _mode
