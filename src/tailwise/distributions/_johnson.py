"""Johnson's SU distribution, which runs from a Gaussian to a log-normal and takes either sign."""

import math

from tailwise._compiled import continuous_mixture
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise.distributions._family import Family
from tailwise.distributions._flat import FlatMixture
from tailwise.distributions._location_scale import Normal


class JohnsonSU(Family):
    """unit × sinh(X), for a Gaussian X."""

    _per_row = ("_logs", "_unit")

    def _set(self, mu: Array, sigma: Array, unit: Array) -> None:
        self._logs = Normal._bare(mu, sigma)
        self._unit = unit

    def _flattened(self) -> FlatMixture:
        return FlatMixture.of(continuous_mixture.JOHNSON, self._logs._loc, self._logs._scale, self._unit)

    def _inner(self, y: Array) -> Array:
        return xp.asinh(y / self._unit)

    def _log_prob(self, y: Array) -> Array:
        return self._logs._log_prob(self._inner(y)) - xp.log(xp.hypot(y, self._unit))

    def _pdf(self, y: Array) -> Array:
        return self._logs._pdf(self._inner(y)) / xp.hypot(y, self._unit)

    def _cdf(self, y: Array) -> Array:
        return self._logs._cdf(self._inner(y))

    def _log_sf(self, y: Array) -> Array:
        return self._logs._log_sf(self._inner(y))

    def _ppf(self, q: Array) -> Array:
        return self._unit * xp.sinh(self._logs._ppf(q))

    def _isf(self, q: Array) -> Array:
        return self._unit * xp.sinh(self._logs._isf(q))

    def _tail_mass(self, t: Array, upper: bool) -> Array:
        return self._logs._tail_mass(self._inner(t), upper)

    def _tail_moments(self, t: Array, mass: Array, upper: bool) -> tuple[Array, Array]:
        mu, var = self._logs._moments()
        sign = -1 if upper else 1
        x = self._inner(t)

        def exponential(j: int) -> Array:
            """E[exp(jX)] over the tail."""
            return xp.exp(j * mu + j * j * var / 2 + xp.log_ndtr(sign * self._logs._z(x - j * var)))

        first = (exponential(1) - exponential(-1)) / 2
        second = (exponential(2) + exponential(-2) - 2 * mass) / 4
        # Near 0 these are small differences of terms near the mass, and a narrow distribution needs more digits.
        is_sound = var > 1e-8
        return (xp.where(is_sound, self._unit * first, math.nan), xp.where(is_sound, self._unit**2 * second, math.nan))

    def _moments(self) -> tuple[Array, Array]:
        mu, var = self._logs._moments()
        growth = xp.exp(var)
        variance = xp.expm1(var) * (growth * (1 + 2 * xp.sinh(mu) ** 2) + 1) / 2
        return self._unit * xp.sqrt(growth) * xp.sinh(mu), self._unit**2 * variance

    def _mode(self) -> Array:
        """X solves X + σ² tanh(X) = μ there, which Newton's method finds from the side of 0."""
        mu, var = self._logs._moments()
        x = mu / (1 + var)
        for _ in range(12):
            slope = xp.tanh(x)
            x = x - (x + var * slope - mu) / (1 + var * (1 - slope**2))
        return self._unit * xp.sinh(x)
