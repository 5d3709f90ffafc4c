"""What the Poisson, the negative binomial and the binomial share."""

import math
from abc import abstractmethod

import scipy
import torch
from torch import Tensor

from tailwise._math.special import on_host
from tailwise.distributions._count import Count


class Katz(Count):
    """A count for which (k + 1) P(k + 1) / P(k) is linear in k, so that sums over a tail telescope."""

    @abstractmethod
    def _extra_spread(self) -> Tensor:
        """The variance over the mean, less 1."""

    def _least_trusted(self, upper: bool) -> Tensor | float:
        return 1e-280

    def _origin(self) -> Tensor:
        return self._moments()[0]

    def _tail_moments(self, t: Tensor, mass: Tensor, upper: bool) -> tuple[Tensor, Tensor]:
        mean, var = self._moments()
        extra = self._extra_spread()
        first = self._log_mass(t).exp() * (mean + extra * t) * (1 if upper else -1)
        second = (t + 1 + extra - mean) * first + var * mass
        trusted = mass >= self._least_trusted(upper)
        return first.where(trusted, math.nan), second.where(trusted, math.nan)

    def _guess(self, q: Tensor) -> Tensor:
        """The quantile of the shifted gamma with the same three moments, which is within a count or so."""
        mean, var = self._moments()
        lean = 1 + 2 * self._extra_spread()  # the third central moment over the variance
        z = torch.special.ndtri(q)
        guess = mean + var.sqrt() * z + lean * (z * z - 1) / 6
        cells = (lean > 8).expand_as(q)
        if bool(cells.any()):
            shape, scale, centre = (part.expand_as(q)[cells] for part in (4 * var / lean.square(), lean / 2, mean))
            guess[cells] = centre + scale * (on_host(scipy.special.gammaincinv, shape, q[cells]) - shape)
        return guess
