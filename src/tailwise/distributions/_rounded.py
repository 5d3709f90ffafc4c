"""A continuous distribution on a grid."""

import math

import torch
from torch import Tensor

from tailwise._math.moments import powers, recentre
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

    def _round(self, y: Tensor) -> Tensor:
        return self._grid.value((self._grid.index(y) - 0.5).ceil()) + 0.0  # adding 0 turns −0 into 0

    def _upper_edge(self, y: Tensor) -> Tensor:
        return self._grid.origin + self._grid.step * (self._grid.index(y).floor() + 0.5)

    def _support(self) -> tuple[Tensor, Tensor]:
        low, high = self._base._support()
        return self._round(low), self._round(high)

    def _span(self) -> tuple[Tensor, Tensor]:
        low, high = self._base._span()
        return self._round(low), self._round(high)

    def _log_prob(self, y: Tensor) -> Tensor:
        high = self._upper_edge(y)
        low = high - self._grid.step
        under = self._base._cdf(low)
        beyond = self._base._log_sf(low)
        # Take the difference in whichever tail keeps its digits.
        left = (self._base._cdf(high) - under).clamp(min=0).log()
        right = beyond + (-(self._base._log_sf(high) - beyond).nan_to_num(nan=0.0).clamp(max=0).expm1()).log()
        log_mass = torch.where(under < 0.5, left, right)
        log_mass = torch.where(log_mass > -math.inf, log_mass, self._base._log_prob(y) + math.log(self._grid.step))
        return log_mass.masked_fill(self._grid.index(y).frac() != 0, -math.inf)

    def _cdf(self, y: Tensor) -> Tensor:
        return self._base._cdf(self._upper_edge(y))

    def _log_sf(self, y: Tensor) -> Tensor:
        return self._base._log_sf(self._upper_edge(y))

    def _ppf(self, q: Tensor) -> Tensor:
        return self._round(self._base._ppf(q))

    def _isf(self, q: Tensor) -> Tensor:
        return settle(self, q, self._round(self._base._isf(q)))

    def _bracket(self, q: Tensor, upper: bool = False) -> Tensor:
        return self._round(self._base._bracket(q, upper))

    def _knots(self) -> Tensor:
        return self._round(self._base._knots())

    def _partial(self, low: Tensor, high: Tensor, centre: Tensor, order: int) -> Tensor:
        mass = self._base._mass(self._upper_edge(low), self._upper_edge(high))
        if order == 0:
            return mass[None]
        low, high, centre, mass = torch.broadcast_tensors(low, high, centre, mass)
        moments = mass.new_zeros(order + 1, *mass.shape)
        common = mass > (0.1 if self._heavy else 1e-4)
        for cells, rough in ((common, True), (~common & (mass > 0), False)):
            if bool(cells.any()):
                window = (part[cells][:, None] for part in (low, high, centre, mass))
                moments[:, cells] = self._at_cells(cells)._summed(order, rough, *window)[..., 0]
        return moments

    def _summed(self, order: int, rough: bool, low: Tensor, high: Tensor, centre: Tensor, mass: Tensor) -> Tensor:
        """`_partial` for (n, 1) windows of this mass. With `rough`, differences of the cdf have digits enough.

        Tail probabilities are summed over the grid as far as rounding matters. Beyond, the base's moments stand in.
        """
        grid = self._grid
        base = self._base

        def edge(index: Tensor) -> Tensor:
            return grid.origin + grid.step * (index + 0.5)

        start = grid.index(low).floor()
        stop = grid.index(high).floor()
        level = (mass * (_HEAVY_TAIL if self._heavy else TAIL)).clamp(min=1e-307)
        least, most = (grid.index(end) for end in self._support())
        first = (grid.index(self._bracket(level)[:, :1]) - 1).maximum(least).clamp(start + 1, stop)
        last = (grid.index(self._bracket(level, True)[:, 2:]) + 1).minimum(most).clamp(first, stop)
        middle = grid.index(self._bracket(self._full(0.5))[:, 1:2]).clamp(first, last)
        bottom = edge(first - 1)
        top = edge(last)
        under, within = base._cdf(torch.cat([bottom, top], 1)).split(1, 1)

        def terms(at: Tensor, upper: bool) -> Tensor:
            if rough:
                tail = (within - base._cdf(edge(at)) if upper else base._cdf(edge(at)) - under).clamp_(min=0)
            else:
                tail = base._mass(edge(at), top) if upper else base._mass(bottom, edge(at))
            tail = tail * (at < last if upper else at >= first)
            return torch.stack([tail, tail * (2 * (at - middle) + 1).abs()][:order])

        areas = Areas(self, vanishing=False)
        left = areas.between(lambda at: terms(at, False), middle, first, False)
        right = areas.between(lambda at: terms(at, True), middle, last, True)
        about = grid.value(middle)
        moments = torch.cat([mass[None], right[:1] - left[:1], right[1:] + left[1:]]) * powers(
            self._full(grid.step), order
        )
        moments[1:] += base._partial(edge(start), bottom, about, order)[1:]
        moments[1:] += base._partial(top, edge(stop), about, order)[1:]
        return recentre(moments, about - centre)

    def _draw_between(self, uniform: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return self._round(self._base._draw_between(uniform, self._upper_edge(low), self._upper_edge(high)))

    def _draw(self, uniform: Tensor) -> Tensor:
        return self._round(self._base._draw(uniform))

    def _moments(self) -> tuple[Tensor, Tensor]:
        return short_moments(self) or super()._moments()

    def _peaks(self) -> Tensor:
        return self._round(self._base._peaks())
