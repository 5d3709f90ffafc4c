"""The Weibull distribution, for positive amounts."""

import math

import torch
from torch import Tensor

from tailwise._math.special import incomplete_gamma
from tailwise.distributions._shape_scale import ShapeScale


class Weibull(ShapeScale):
    """Positive amounts with P(Y > y) = exp(−(y / scale) ** shape).

    Parameters
    ----------
    shape : array_like
        Positive. At 1 it is the exponential, and under 1 its tail is longer.
    scale : array_like
        Positive, in the unit of the value.

    Examples
    --------
    >>> from tailwise.distributions import Weibull
    >>> Weibull([0.5, 1], 10).mean().round(3).tolist()
    [20.0, 10.0]
    """

    def _log_density(self, y: Tensor) -> Tensor:
        log_hazard = self._concentration * (y / self._scale).log()
        return self._concentration.log() - y.log() + log_hazard - log_hazard.exp()

    def _log_sf(self, y: Tensor) -> Tensor:
        return -((y.clamp(min=0) / self._scale) ** self._concentration)

    def _cdf(self, y: Tensor) -> Tensor:
        return -self._log_sf(y).expm1()

    def _ppf(self, q: Tensor) -> Tensor:
        return self._scale * (-torch.log1p(-q)) ** (1 / self._concentration)

    def _isf(self, q: Tensor) -> Tensor:
        return self._scale * (-q.log()) ** (1 / self._concentration)

    def _log_moment(self, order: int) -> Tensor:
        """log E[(Y / scale) ** order]."""
        return torch.lgamma(1 + order / self._concentration)

    def _tail_moments(self, t: Tensor, mass: Tensor, upper: bool) -> tuple[Tensor, Tensor]:
        hazard = -self._log_sf(t)
        first, second = (
            self._scale**j * self._log_moment(j).exp() * incomplete_gamma(1 + j / self._concentration, hazard, upper)
            for j in (1, 2)
        )
        return first, second

    def _moments(self) -> tuple[Tensor, Tensor]:
        mean = self._scale * self._log_moment(1).exp()
        return mean, mean.square() * (self._log_moment(2) - 2 * self._log_moment(1)).expm1()

    def _half_gap(self) -> Tensor:
        return -self._moments()[0] * (-math.log(2) / self._concentration).expm1()

    def _mode(self) -> Tensor:
        return self._scale * (1 - 1 / self._concentration).clamp(min=0) ** (1 / self._concentration)
