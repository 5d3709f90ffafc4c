"""Johnson's SU distribution, which runs from a Gaussian to a log-normal and takes either sign."""

import math

import torch
from torch import Tensor

from tailwise._compiled import continuous_mixture
from tailwise.distributions._family import Family
from tailwise.distributions._flat import FlatMixture
from tailwise.distributions._location_scale import Normal


class JohnsonSU(Family):
    """unit × sinh(X), for a Gaussian X."""

    _per_row = ("_logs", "_unit")

    def _set(self, mu: Tensor, sigma: Tensor, unit: Tensor) -> None:
        self._logs = Normal._bare(mu, sigma)
        self._unit = unit

    def _flattened(self) -> FlatMixture:
        return FlatMixture.of(continuous_mixture.JOHNSON, self._logs._loc, self._logs._scale, self._unit)

    def _inner(self, y: Tensor) -> Tensor:
        return (y / self._unit).asinh()

    def _log_prob(self, y: Tensor) -> Tensor:
        return self._logs._log_prob(self._inner(y)) - torch.hypot(y, self._unit).log()

    def _pdf(self, y: Tensor) -> Tensor:
        return self._logs._pdf(self._inner(y)).div_(torch.hypot(y, self._unit))

    def _cdf(self, y: Tensor) -> Tensor:
        return self._logs._cdf(self._inner(y))

    def _log_sf(self, y: Tensor) -> Tensor:
        return self._logs._log_sf(self._inner(y))

    def _ppf(self, q: Tensor) -> Tensor:
        return self._unit * self._logs._ppf(q).sinh()

    def _isf(self, q: Tensor) -> Tensor:
        return self._unit * self._logs._isf(q).sinh()

    def _tail_mass(self, t: Tensor, upper: bool) -> Tensor:
        return self._logs._tail_mass(self._inner(t), upper)

    def _tail_moments(self, t: Tensor, mass: Tensor, upper: bool) -> tuple[Tensor, Tensor]:
        mu, var = self._logs._moments()
        sign = -1 if upper else 1
        x = self._inner(t)

        def exponential(j: int) -> Tensor:
            """E[exp(jX)] over the tail."""
            return (j * mu + j * j * var / 2 + torch.special.log_ndtr(sign * self._logs._z(x - j * var))).exp()

        first = (exponential(1) - exponential(-1)) / 2
        second = (exponential(2) + exponential(-2) - 2 * mass) / 4
        # Near 0 these are small differences of terms near the mass, and a narrow distribution needs more digits.
        is_sound = var > 1e-8
        return (self._unit * first).where(is_sound, math.nan), (self._unit.square() * second).where(is_sound, math.nan)

    def _moments(self) -> tuple[Tensor, Tensor]:
        mu, var = self._logs._moments()
        growth = var.exp()
        variance = var.expm1() * (growth * (1 + 2 * mu.sinh().square()) + 1) / 2
        return self._unit * growth.sqrt() * mu.sinh(), self._unit.square() * variance

    def _mode(self) -> Tensor:
        """X solves X + σ² tanh(X) = μ there, which Newton's method finds from the side of 0."""
        mu, var = self._logs._moments()
        x = mu / (1 + var)
        for _ in range(12):
            slope = x.tanh()
            x = x - (x + var * slope - mu) / (1 + var * (1 - slope.square()))
        return self._unit * x.sinh()
