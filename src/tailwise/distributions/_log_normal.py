"""The log-normal, for positive amounts."""

import math

from numpy.typing import ArrayLike

from tailwise._compiled import continuous_mixture
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise.distributions._family import Family
from tailwise.distributions._flat import FlatMixture
from tailwise.distributions._location_scale import Normal
from tailwise.distributions._parameters import checked, columns


class LogNormal(Family):
    """A positive value whose log is Gaussian.

    Parameters
    ----------
    mu : array_like, default=0.0
        The mean of the log.
    sigma : array_like, default=1.0
        The standard deviation of the log, positive.

    Examples
    --------
    >>> from tailwise.distributions import LogNormal
    >>> LogNormal(0, [0.5, 2]).mean().round(3).tolist()
    [1.133, 7.389]
    """

    _per_row = ("_logs",)

    def __init__(self, mu: ArrayLike = 0.0, sigma: ArrayLike = 1.0) -> None:
        self.shape, arrays = columns(checked("mu", mu, "finite"), checked("sigma", sigma, "positive"))
        self._set(*arrays)

    def _set(self, mu: Array, sigma: Array) -> None:
        self._logs = Normal._of(mu, sigma)

    def _flattened(self) -> FlatMixture:
        return FlatMixture.of(continuous_mixture.LOG_NORMAL, self._logs._loc, self._logs._scale)

    def _support(self) -> tuple[Array, Array]:
        return self._full(0.0), self._full(math.inf)

    def _log_prob(self, y: Array) -> Array:
        log_y = xp.log(y.clip(min=0))
        return xp.where(y > 0, self._logs._log_prob(log_y) - log_y, -math.inf)

    def _pdf(self, y: Array) -> Array:
        y = y.clip(min=1e-300)
        return self._logs._pdf(xp.log(y)) / y

    def _cdf(self, y: Array) -> Array:
        return self._logs._cdf(xp.log(y.clip(min=0)))

    def _log_sf(self, y: Array) -> Array:
        return self._logs._log_sf(xp.log(y.clip(min=0)))

    def _ppf(self, q: Array) -> Array:
        return xp.exp(self._logs._ppf(q))

    def _isf(self, q: Array) -> Array:
        return xp.exp(self._logs._isf(q))

    def _tail_mass(self, t: Array, upper: bool) -> Array:
        return self._logs._tail_mass(xp.log(t.clip(min=0)), upper)

    def _tail_moments(self, t: Array, mass: Array, upper: bool) -> tuple[Array, Array]:
        mu, var = self._logs._moments()
        sign = -1 if upper else 1
        first, second = (
            xp.exp(j * mu + j * j * var / 2 + xp.log_ndtr(sign * self._logs._z(xp.log(t) - j * var))) for j in (1, 2)
        )
        return first, second

    def _means(self) -> Array:
        mu, var = self._logs._moments()
        return xp.exp(mu + var / 2)

    def _moments(self) -> tuple[Array, Array]:
        mean = self._means()
        return mean, mean**2 * xp.expm1(self._logs._moments()[1])

    def _mode(self) -> Array:
        mu, var = self._logs._moments()
        return xp.exp(mu - var)
