"""What one claim pays under a deductible and a limit."""

import math

import numpy as np

from tailwise._math.moments import powers
from tailwise._math.xp import Array
from tailwise._utils.caching import cached_property
from tailwise.distributions._core import LEAST_MASS, Core, Grid
from tailwise.distributions._wrapper import Wrapper


class Payment(Wrapper):
    """min(Y − deductible, limit), given that Y is over the deductible. Both are (n, 1), and the limit may be infinite.

    It is on the integers if `is_whole`, for which Y and both of those must be.
    """

    _per_row = ("_deductible", "_limit", "_base")

    def _set(self, base: Core, deductible: Array, limit: Array, is_whole: bool) -> None:
        self._wrap(base)
        self._grid = Grid() if is_whole else None
        self._has_atoms = not is_whole
        self._deductible = deductible
        self._limit = limit

    @cached_property
    def _kept(self) -> Array:
        return self._base._sf(self._deductible).clip(min=LEAST_MASS)

    def _paid(self, y: Array) -> Array:
        return (y - self._deductible).clip(0, self._limit)

    def _support(self) -> tuple[Array, Array]:
        return self._full(0.0), self._paid(self._base._support()[1])

    def _span(self) -> tuple[Array, Array]:
        return self._full(0.0), self._isf(self._full(1e-12))

    def _knots(self) -> Array:
        return np.concatenate([self._limit, self._paid(self._base._knots())], 1)

    def _sf(self, y: Array) -> Array:
        beyond = (self._base._sf(self._deductible + y.clip(min=0)) / self._kept).clip(max=1)
        return np.where(y >= self._limit, 0.0, beyond)

    def _log_sf(self, y: Array) -> Array:
        return np.log(self._sf(y))

    def _cdf(self, y: Array) -> Array:
        return 1 - self._sf(y)

    def _pdf(self, y: Array) -> Array:
        return np.where((y > 0) & (y < self._limit), self._base._pdf(self._deductible + y) / self._kept, 0.0)

    def _of_claim(self, log_of_base: Array, y: Array) -> Array:
        """With the mass at the limit."""
        top = self._deductible + self._limit
        at_limit = np.log(self._base._sf(np.where(np.isinf(top), 0.0, np.nextafter(top, -math.inf))))
        inside = np.where((y > 0) & (y < self._limit), log_of_base, -math.inf)
        return np.where(y == self._limit, at_limit, inside) - np.log(self._kept)

    def _log_prob(self, y: Array) -> Array:
        return self._of_claim(self._base._log_prob(self._deductible + y), y)

    def _log_atom(self, y: Array) -> Array:
        of_base = self._base._log_atom if self._base._grid is None else self._base._log_prob
        return self._of_claim(of_base(self._deductible + y), y)

    def _ppf(self, q: Array) -> Array:
        return self._isf(1 - q)

    def _isf(self, q: Array) -> Array:
        return self._paid(self._base._isf((q * self._kept).clip(1e-307, 1 - 1e-16)))

    def _partial(self, low: Array, high: Array, centre: Array, order: int) -> Array:
        start, end = (self._deductible + x.clip(0, self._limit) for x in (low, high))
        moments = self._base._partial(start, end, centre + self._deductible, order)
        if (is_capped := np.isfinite(self._limit)).any():
            limit = np.where(is_capped, self._limit, 0.0)
            beyond = self._base._sf(self._deductible + limit) * (is_capped & (low < limit) & (limit <= high))
            moments = moments + beyond * powers(limit - centre, order)
        return moments / self._kept

    def _moments(self) -> tuple[Array, Array]:
        _, first, second = self._partial(self._full(-math.inf), self._full(math.inf), self._full(0.0), 2)
        return first, np.nan_to_num(second - first * first, nan=math.inf, posinf=math.inf).clip(min=0)
