"""A continuous distribution on a grid."""

import math

import torch
from torch import Tensor

from tailwise._utils.errors import InputError
from tailwise.distributions._base import Distribution
from tailwise.distributions._core import Core, Grid
from tailwise.distributions._parameters import checked


class Rounded(Distribution):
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
        self._base = base
        self._grid = grid
        self._n_components = base._n_components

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

    def _draw(self, uniform: Tensor) -> Tensor:
        return self._round(self._base._draw(uniform))

    def _peaks(self) -> Tensor:
        return self._round(self._base._peaks())
