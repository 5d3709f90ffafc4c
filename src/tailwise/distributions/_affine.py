"""A distribution, moved and stretched row by row."""

import math
from typing import ClassVar

import numpy as np

from tailwise._math.xp import Array
from tailwise.distributions._core import Core, Grid
from tailwise.distributions._wrapper import Wrapper

_LEAST_ATOM = 1e-9


class Affine(Wrapper):
    """shift + stretch × Y, for Y from `base`. Both are (n, 1), and the stretch is positive.

    Its values are on the `grid`, if one is given. Otherwise those of a discrete base are atoms.
    """

    _per_row: ClassVar[tuple[str, ...]] = ("_shift", "_stretch", "_base")

    def _set(self, base: Core, shift: Array, stretch: Array, grid: Grid | None = None) -> None:
        self._wrap(base)
        self._grid = grid
        self._has_atoms = grid is None and (base._has_atoms or base._grid is not None)
        self._shift = shift
        self._stretch = stretch

    def _inner(self, y: Array, side: int = 1) -> Array:
        """Rounding must not take an atom's own value to the wrong side of it."""
        x = (y - self._shift) / self._stretch
        slack = 1e-15 * (abs(y) + abs(self._shift)) / self._stretch
        return np.where(np.isfinite(x), x + side * slack, x) if self._has_atoms or self._grid else x

    def _outer(self, x: Array) -> Array:
        return self._snap(self._shift + self._stretch * x)

    def _support(self) -> tuple[Array, Array]:
        low, high = self._base._support()
        return self._outer(low), self._outer(high)

    def _span(self) -> tuple[Array, Array]:
        low, high = self._base._span()
        return self._outer(low), self._outer(high)

    def _knots(self) -> Array:
        return self._outer(self._base._knots())

    def _log_prob(self, y: Array) -> Array:
        if self._base._grid is not None:
            return self._log_atom(y)
        density = self._base._log_prob(self._inner(y)) - np.log(self._stretch)
        if not self._has_atoms:
            return density
        atom = self._log_atom(y)
        return np.where(atom > -math.inf, atom, density)

    def _log_atom(self, y: Array) -> Array:
        under, over = self._inner(y, -1), self._inner(y)
        if (grid := self._base._grid) is not None:
            nearest = grid.value(np.floor(grid.index(over)))
            return np.where(nearest >= self._base._snap(under), self._base._log_prob(nearest), -math.inf)
        mass = self._base._cdf(over) - self._base._below(under)
        return np.log(mass * (mass > _LEAST_ATOM))

    def _below(self, y: Array) -> Array:
        return self._base._below(self._inner(y, -1))

    def _pdf(self, y: Array) -> Array:
        return self._base._pdf(self._inner(y)) / self._stretch

    def _cdf(self, y: Array) -> Array:
        return self._base._cdf(self._inner(y))

    def _log_sf(self, y: Array) -> Array:
        return self._base._log_sf(self._inner(y))

    def _bracket(self, q: Array, upper: bool = False) -> Array:
        return self._outer(self._base._bracket(q, upper))

    def _ppf(self, q: Array) -> Array:
        return self._outer(self._base._ppf(q))

    def _isf(self, q: Array) -> Array:
        return self._outer(self._base._isf(q))

    def _draw(self, uniform: Array) -> Array:
        return self._outer(self._base._draw(uniform))

    def _draw_between(self, uniform: Array, low: Array, high: Array) -> Array:
        return self._outer(self._base._draw_between(uniform, self._inner(low), self._inner(high)))

    def _partial(self, low: Array, high: Array, centre: Array, order: int) -> Array:
        moments = self._base._partial(self._inner(low), self._inner(high), self._inner(centre, 0), order)
        return np.stack([moment * self._stretch**power for power, moment in enumerate(moments)])

    def _moments(self) -> tuple[Array, Array]:
        mean, var = self._base._moments()
        return self._shift + self._stretch * mean, var * self._stretch**2

    def _means(self) -> Array:
        return self._shift + self._stretch * self._base._means()

    def _distance(self, y: Array, power: int) -> Array:
        return self._stretch * self._base._distance(self._inner(y, 0), power)

    def _peaks(self) -> Array:
        return self._outer(self._base._peaks())

    def _mode(self) -> Array:
        return self._outer(self._base._mode())
