"""The Weibull distribution, for positive amounts."""

import math

from tailwise._math import xp
from tailwise._math.special import incomplete_gamma
from tailwise._math.xp import Array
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

    def _log_density(self, y: Array) -> Array:
        log_hazard = self._concentration * xp.log(y / self._scale)
        return xp.log(self._concentration) - xp.log(y) + log_hazard - xp.exp(log_hazard)

    def _log_sf(self, y: Array) -> Array:
        return -((y.clip(min=0) / self._scale) ** self._concentration)

    def _cdf(self, y: Array) -> Array:
        return -xp.expm1(self._log_sf(y))

    def _ppf(self, q: Array) -> Array:
        return self._scale * (-xp.log1p(-q)) ** (1 / self._concentration)

    def _isf(self, q: Array) -> Array:
        return self._scale * (-xp.log(q)) ** (1 / self._concentration)

    def _log_moment(self, order: int) -> Array:
        """log E[(Y / scale) ** order]."""
        return xp.lgamma(1 + order / self._concentration)

    def _tail_moments(self, t: Array, mass: Array, upper: bool) -> tuple[Array, Array]:
        hazard = -self._log_sf(t)
        first, second = (
            self._scale**j * xp.exp(self._log_moment(j)) * incomplete_gamma(1 + j / self._concentration, hazard, upper)
            for j in (1, 2)
        )
        return first, second

    def _moments(self) -> tuple[Array, Array]:
        mean = self._scale * xp.exp(self._log_moment(1))
        return mean, mean**2 * xp.expm1(self._log_moment(2) - 2 * self._log_moment(1))

    def _half_gap(self) -> Array:
        return -self._moments()[0] * xp.expm1(-math.log(2) / self._concentration)

    def _mode(self) -> Array:
        return self._scale * (1 - 1 / self._concentration).clip(min=0) ** (1 / self._concentration)
