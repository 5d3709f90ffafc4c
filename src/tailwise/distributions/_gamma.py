"""The gamma distribution, for positive amounts."""

import math

import scipy
import torch
from torch import Tensor

from tailwise._math.counts import poisson_log_mass
from tailwise._math.special import incomplete_gamma, log_rising, on_host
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

    def _log_density(self, y: Tensor) -> Tensor:
        # As a Poisson mass it does not cancel at large shapes.
        log_y = y.log()
        return poisson_log_mass(self._concentration, log_y - self._scale.log()) + self._concentration.log() - log_y

    def _cdf(self, y: Tensor) -> Tensor:
        return incomplete_gamma(self._concentration, y.clamp(min=0) / self._scale, False)

    def _sf(self, y: Tensor) -> Tensor:
        return incomplete_gamma(self._concentration, y.clamp(min=0) / self._scale, True)

    def _log_sf(self, y: Tensor) -> Tensor:
        tail = self._sf(y)
        far = (tail < 1e-290) & y.isfinite()
        if not bool(far.any()):
            return tail.log()
        a = self._concentration
        gap = y / self._scale - a
        fraction = gap + 1 - (1 - a) / (gap + 3 - 2 * (2 - a) / (gap + 5))  # Legendre's continued fraction
        return torch.where(far, self._log_density(y) + (y / fraction).log(), tail.log())

    def _ppf(self, q: Tensor) -> Tensor:
        return self._scale * on_host(scipy.special.gammaincinv, self._concentration, q)

    def _isf(self, q: Tensor) -> Tensor:
        return self._scale * on_host(scipy.special.gammainccinv, self._concentration, q)

    def _tail_moments(self, t: Tensor, mass: Tensor, upper: bool) -> tuple[Tensor, Tensor]:
        a = self._concentration
        first, second = (incomplete_gamma(a + j, t / self._scale, upper) for j in (1, 2))
        return a * self._scale * first, a * (a + 1) * self._scale.square() * second

    def _moments(self) -> tuple[Tensor, Tensor]:
        mean = self._concentration * self._scale
        return mean, mean * self._scale

    def _half_gap(self) -> Tensor:
        return self._scale * log_rising(self._concentration, self._full(0.5)).exp() / math.sqrt(math.pi)

    def _mode(self) -> Tensor:
        return self._scale * (self._concentration - 1).clamp(min=0)
