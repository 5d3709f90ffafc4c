"""What the Poisson, the negative binomial and the binomial share."""

import math
from abc import abstractmethod

import numpy as np
import scipy

from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise.distributions._count import Count


class Katz(Count):
    """A count for which (k + 1) P(k + 1) / P(k) is linear in k, so that sums over a tail telescope."""

    @abstractmethod
    def _extra_spread(self) -> Array:
        """The variance over the mean, less 1."""

    def _least_trusted(self, upper: bool) -> Array | float:
        return 1e-280

    def _origin(self) -> Array:
        return self._moments()[0]

    def _tail_moments(self, t: Array, mass: Array, upper: bool) -> tuple[Array, Array]:
        mean, var = self._moments()
        extra = self._extra_spread()
        first = np.exp(self._log_mass(t)) * (mean + extra * t) * (1 if upper else -1)
        second = (t + 1 + extra - mean) * first + var * mass
        trusted = mass >= self._least_trusted(upper)
        return np.where(trusted, first, math.nan), np.where(trusted, second, math.nan)

    def _guess(self, q: Array) -> Array:
        """The quantile of the shifted gamma with the same three moments, which is within a count or so."""
        mean, var = self._moments()
        lean = 1 + 2 * self._extra_spread()  # the third central moment over the variance
        z = xp.ndtri(q)
        guess = mean + np.sqrt(var) * z + lean * (z * z - 1) / 6
        cells = np.broadcast_to(lean > 8, q.shape)
        if bool(cells.any()):
            shape, scale, centre = (
                np.broadcast_to(part, q.shape)[cells] for part in (4 * var / lean**2, lean / 2, mean)
            )
            guess[cells] = centre + scale * (scipy.special.gammaincinv(shape, q[cells]) - shape)
        return guess
