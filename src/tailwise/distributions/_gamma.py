"""The gamma distribution, for positive amounts."""

import math

import scipy

from tailwise._math import xp
from tailwise._math.counts import poisson_log_mass
from tailwise._math.special import incomplete_gamma, log_rising
from tailwise._math.xp import Array
from tailwise.distributions._shape_scale import ShapeScale


class Gamma(ShapeScale):
    """Positive amounts with mean shape × scale and variance shape × scale².

    Parameters
    ----------
    shape : array_like
        Positive. At 1 it is the exponential, and under 1 the density is infinite at 0.
    scale : array_like
        Positive, in the unit of the value.

    Examples
    --------
    >>> from tailwise.distributions import Gamma
    >>> Gamma([1, 4], 10).isf(0.01).round(2).tolist()
    [46.05, 100.45]
    """

    def _log_density(self, y: Array) -> Array:
        # As a Poisson mass it does not cancel at large shapes.
        log_y = xp.log(y)
        return poisson_log_mass(self._concentration, log_y - xp.log(self._scale)) + xp.log(self._concentration) - log_y

    def _cdf(self, y: Array) -> Array:
        return incomplete_gamma(self._concentration, y.clip(min=0) / self._scale, False)

    def _sf(self, y: Array) -> Array:
        return incomplete_gamma(self._concentration, y.clip(min=0) / self._scale, True)

    def _log_sf(self, y: Array) -> Array:
        tail = self._sf(y)
        far = (tail < 1e-290) & xp.isfinite(y)
        if not bool(far.any()):
            return xp.log(tail)
        a = self._concentration
        gap = y / self._scale - a
        fraction = gap + 1 - (1 - a) / (gap + 3 - 2 * (2 - a) / (gap + 5))  # Legendre's continued fraction
        return xp.where(far, self._log_density(y) + xp.log(y / fraction), xp.log(tail))

    def _ppf(self, q: Array) -> Array:
        return self._scale * scipy.special.gammaincinv(self._concentration, q)

    def _isf(self, q: Array) -> Array:
        return self._scale * scipy.special.gammainccinv(self._concentration, q)

    def _tail_moments(self, t: Array, mass: Array, upper: bool) -> tuple[Array, Array]:
        a = self._concentration
        first, second = (incomplete_gamma(a + j, t / self._scale, upper) for j in (1, 2))
        return a * self._scale * first, a * (a + 1) * self._scale**2 * second

    def _moments(self) -> tuple[Array, Array]:
        mean = self._concentration * self._scale
        return mean, mean * self._scale

    def _half_gap(self) -> Array:
        return self._scale * xp.exp(log_rising(self._concentration, self._full(0.5))) / math.sqrt(math.pi)

    def _mode(self) -> Array:
        return self._scale * (self._concentration - 1).clip(min=0)
