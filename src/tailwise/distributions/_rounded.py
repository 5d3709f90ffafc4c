"""A continuous distribution on a grid."""

import math

import numpy as np

from tailwise._math import xp
from tailwise._math.moments import powers, recentre
from tailwise._math.xp import Array
from tailwise._utils.errors import InputError
from tailwise.distributions._areas import Areas, short_moments
from tailwise.distributions._base import Distribution
from tailwise.distributions._core import TAIL, Core, Grid
from tailwise.distributions._parameters import checked
from tailwise.distributions._quantiles import settle
from tailwise.distributions._wrapper import Wrapper

_HEAVY_TAIL = 1e-7
"""The share of a window, at either end of a power law, whose rounding is ignored."""


class Rounded(Wrapper):
    """A continuous distribution, rounded to the nearest origin + step × k: by default, to the integers.

    Parameters
    ----------
    base : Distribution
        The continuous distribution before rounding.
    step : float, default=1.0
        The gap between neighbouring values, positive.
    origin : float, default=0.0
        Any one value of the grid.

    Examples
    --------
    >>> from tailwise.distributions import Normal, Rounded
    >>> Rounded(Normal(), step=0.5).ppf([0.1, 0.5, 0.99]).tolist()
    [-1.5, 0.0, 2.5]
    """

    _per_row = ("_base",)
    _grid: Grid

    def __init__(self, base: Distribution, step: float = 1.0, origin: float = 0.0) -> None:
        if base.discrete:
            raise InputError(f"base must be continuous, but it is {base!r}.")
        self.shape = base.shape
        self._set(base, Grid(float(checked("origin", origin, "finite")), float(checked("step", step, "positive"))))

    def _set(self, base: Core, grid: Grid) -> None:
        self._wrap(base)
        self._grid = grid
        self._has_atoms = False

    def _round(self, y: Array) -> Array:
        return self._grid.value(np.ceil(self._grid.index(y) - 0.5)) + 0.0  # adding 0 turns −0 into 0

    def _upper_edge(self, y: Array) -> Array:
        return self._grid.origin + self._grid.step * (np.floor(self._grid.index(y)) + 0.5)

    def _support(self) -> tuple[Array, Array]:
        low, high = self._base._support()
        return self._round(low), self._round(high)

    def _span(self) -> tuple[Array, Array]:
        low, high = self._base._span()
        return self._round(low), self._round(high)

    def _log_prob(self, y: Array) -> Array:
        high = self._upper_edge(y)
        low = high - self._grid.step
        under = self._base._cdf(low)
        beyond = self._base._log_sf(low)
        # Take the difference in whichever tail keeps its digits.
        left = np.log((self._base._cdf(high) - under).clip(min=0))
        right = beyond + np.log(-np.expm1(np.nan_to_num(self._base._log_sf(high) - beyond, nan=0.0).clip(max=0)))
        log_mass = np.where(under < 0.5, left, right)
        log_mass = np.where(log_mass > -math.inf, log_mass, self._base._log_prob(y) + math.log(self._grid.step))
        return np.where(self._grid.index(y) % 1 != 0, -math.inf, log_mass)

    def _cdf(self, y: Array) -> Array:
        return self._base._cdf(self._upper_edge(y))

    def _log_sf(self, y: Array) -> Array:
        return self._base._log_sf(self._upper_edge(y))

    def _ppf(self, q: Array) -> Array:
        return self._round(self._base._ppf(q))

    def _isf(self, q: Array) -> Array:
        return settle(self, q, self._round(self._base._isf(q)))

    def _bracket(self, q: Array, upper: bool = False) -> Array:
        return self._round(self._base._bracket(q, upper))

    def _knots(self) -> Array:
        return self._round(self._base._knots())

    def _partial(self, low: Array, high: Array, centre: Array, order: int) -> Array:
        mass = self._base._mass(self._upper_edge(low), self._upper_edge(high))
        if order == 0:
            return mass[None]
        low, high, centre, mass = np.broadcast_arrays(low, high, centre, mass)
        moments = np.zeros((order + 1, *mass.shape))
        common = mass > (0.1 if self._heavy else 1e-4)
        for cells, rough in ((common, True), (~common & (mass > 0), False)):
            if bool(cells.any()):
                window = (part[cells][:, None] for part in (low, high, centre, mass))
                moments[:, cells] = self._at_cells(cells)._summed(order, rough, *window)[..., 0]
        return moments

    def _summed(self, order: int, rough: bool, low: Array, high: Array, centre: Array, mass: Array) -> Array:
        """`_partial` for (n, 1) windows of this mass. With `rough`, differences of the cdf have digits enough.

        Tail probabilities are summed over the grid as far as rounding matters. Beyond, the base's moments stand in.
        """
        grid = self._grid
        base = self._base

        def edge(index: Array) -> Array:
            return grid.origin + grid.step * (index + 0.5)

        start = np.floor(grid.index(low))
        stop = np.floor(grid.index(high))
        level = (mass * (_HEAVY_TAIL if self._heavy else TAIL)).clip(min=1e-307)
        least, most = (grid.index(end) for end in self._support())
        first = np.maximum(grid.index(self._bracket(level)[:, :1]) - 1, least).clip(start + 1, stop)
        last = np.minimum(grid.index(self._bracket(level, True)[:, 2:]) + 1, most).clip(first, stop)
        middle = grid.index(self._bracket(self._full(0.5))[:, 1:2]).clip(first, last)
        bottom = edge(first - 1)
        top = edge(last)
        under, within = xp.columns(base._cdf(np.concat([bottom, top], 1)))

        def terms(at: Array, upper: bool) -> Array:
            if rough:
                tail = (within - base._cdf(edge(at)) if upper else base._cdf(edge(at)) - under).clip(min=0)
            else:
                tail = base._mass(edge(at), top) if upper else base._mass(bottom, edge(at))
            tail = tail * (at < last if upper else at >= first)
            return np.stack([tail, tail * abs(2 * (at - middle) + 1)][:order])

        areas = Areas(self, vanishing=False)
        left = areas.between(lambda at: terms(at, False), middle, first, False)
        right = areas.between(lambda at: terms(at, True), middle, last, True)
        about = grid.value(middle)
        moments = np.concat([mass[None], right[:1] - left[:1], right[1:] + left[1:]]) * powers(
            self._full(grid.step), order
        )
        moments[1:] += base._partial(edge(start), bottom, about, order)[1:]
        moments[1:] += base._partial(top, edge(stop), about, order)[1:]
        return recentre(moments, about - centre)

    def _draw_between(self, uniform: Array, low: Array, high: Array) -> Array:
        return self._round(self._base._draw_between(uniform, self._upper_edge(low), self._upper_edge(high)))

    def _draw(self, uniform: Array) -> Array:
        return self._round(self._base._draw(uniform))

    def _moments(self) -> tuple[Array, Array]:
        return short_moments(self) or super()._moments()

    def _peaks(self) -> Array:
        return self._round(self._base._peaks())
