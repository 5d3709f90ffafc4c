"""The log-normal, for positive amounts."""

import math

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tailwise._compiled import continuous_mixture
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
        self.shape, tensors = columns(checked("mu", mu, "finite"), checked("sigma", sigma, "positive"))
        self._set(*tensors)

    def _set(self, mu: Tensor, sigma: Tensor) -> None:
        self._logs = Normal._of(mu, sigma)

    def _flattened(self) -> FlatMixture:
        return FlatMixture.of(continuous_mixture.LOG_NORMAL, self._logs._loc, self._logs._scale)

    def _support(self) -> tuple[Tensor, Tensor]:
        return self._full(0.0), self._full(math.inf)

    def _log_prob(self, y: Tensor) -> Tensor:
        log_y = y.clamp(min=0).log()
        return torch.where(y > 0, self._logs._log_prob(log_y) - log_y, -math.inf)

    def _pdf(self, y: Tensor) -> Tensor:
        y = y.clamp(min=1e-300)
        return self._logs._pdf(y.log()).div_(y)

    def _cdf(self, y: Tensor) -> Tensor:
        return self._logs._cdf(y.clamp(min=0).log())

    def _log_sf(self, y: Tensor) -> Tensor:
        return self._logs._log_sf(y.clamp(min=0).log())

    def _ppf(self, q: Tensor) -> Tensor:
        return self._logs._ppf(q).exp()

    def _isf(self, q: Tensor) -> Tensor:
        return self._logs._isf(q).exp()

    def _tail_mass(self, t: Tensor, upper: bool) -> Tensor:
        return self._logs._tail_mass(t.clamp(min=0).log(), upper)

    def _tail_moments(self, t: Tensor, mass: Tensor, upper: bool) -> tuple[Tensor, Tensor]:
        mu, var = self._logs._moments()
        sign = -1 if upper else 1
        first, second = (
            (j * mu + j * j * var / 2 + torch.special.log_ndtr(sign * self._logs._z(t.log() - j * var))).exp()
            for j in (1, 2)
        )
        return first, second

    def _moments(self) -> tuple[Tensor, Tensor]:
        mu, var = self._logs._moments()
        mean = (mu + var / 2).exp()
        return mean, mean.square() * var.expm1()

    def _mode(self) -> Tensor:
        mu, var = self._logs._moments()
        return (mu - var).exp()
