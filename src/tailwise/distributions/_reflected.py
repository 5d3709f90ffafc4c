"""A distribution, mirrored about zero."""

import math

import numpy as np

from tailwise._math.xp import Array
from tailwise.distributions._core import Core, Grid
from tailwise.distributions._wrapper import Wrapper


class Reflected(Wrapper):
    """−Y, for Y from `base`."""

    _per_row = ("_base",)

    def _set(self, base: Core) -> None:
        self._wrap(base)
        self._grid = base._grid and Grid(0.0 - base._grid.origin, base._grid.step)

    def _mirror(self, y: Array) -> Array:
        """The t at which −Y ≤ y is the event Y > t."""
        if (grid := self._base._grid) is not None:
            return grid.value(np.ceil(grid.index(-y)) - 1)
        if not self._has_atoms:
            return -y
        return np.where(np.isfinite(y), np.nextafter(-y, -math.inf), -y)

    def _support(self) -> tuple[Array, Array]:
        low, high = self._base._support()
        return -high, -low

    def _span(self) -> tuple[Array, Array]:
        low, high = self._base._span()
        return -high, -low

    def _knots(self) -> Array:
        return -self._base._knots()

    def _tail_shapes(self) -> Array:
        return np.flip(self._base._tail_shapes(), 1)

    def _log_prob(self, y: Array) -> Array:
        return self._base._log_prob(-y)

    def _log_atom(self, y: Array) -> Array:
        return self._base._log_atom(-y)

    def _pdf(self, y: Array) -> Array:
        return self._base._pdf(-y)

    def _cdf(self, y: Array) -> Array:
        return self._base._sf(self._mirror(y))

    def _log_sf(self, y: Array) -> Array:
        return np.log(self._base._cdf(self._mirror(y)))

    def _bracket(self, q: Array, upper: bool = False) -> Array:
        return -np.concat(np.split(self._base._bracket(q, not upper), 3, 1)[::-1], 1)

    def _ppf(self, q: Array) -> Array:
        return -self._base._isf(q)

    def _isf(self, q: Array) -> Array:
        return -self._base._ppf(q)

    def _draw(self, uniform: Array) -> Array:
        return -self._base._draw(uniform)

    def _partial(self, low: Array, high: Array, centre: Array, order: int) -> Array:
        moments = self._base._partial(self._mirror(high), self._mirror(low), -centre, order)
        return moments * np.array([1, -1, 1][: order + 1])[:, None, None]

    def _moments(self) -> tuple[Array, Array]:
        mean, var = self._base._moments()
        return -mean, var

    def _distance(self, y: Array, power: int) -> Array:
        return self._base._distance(-y, power)

    def _peaks(self) -> Array:
        return -self._base._peaks()

    def _mode(self) -> Array:
        return -self._base._mode()
