"""The generalised Pareto distribution, which the excesses over a high threshold tend to."""

import math

from numpy.typing import ArrayLike

from tailwise._math import xp
from tailwise._math.moments import remainder
from tailwise._math.special import log1p_ratio
from tailwise._math.xp import Array
from tailwise.distributions._family import Family
from tailwise.distributions._parameters import checked, columns

_LARGEST = 1e300


def _off_zero(x: Array) -> Array:
    """So that log1p(x z) / x and expm1(x z) / x take their limits at 0."""
    return xp.where(abs(x) > 1e-100, x, 1e-100)


class GeneralizedPareto(Family):
    """Values from `loc` up, with P(Y > y) = (1 + shape × (y − loc) / scale) ** (−1 / shape).

    The variance is infinite from a shape of 0.5, the mean from 1, and the CRPS from 2.

    Parameters
    ----------
    shape : array_like
        ξ, any real number. Over 0 the tail is a power law, at 0 it is exponential, and under 0 it ends at
        loc − scale / shape.
    scale : array_like, default=1
        Positive, in the unit of the value.
    loc : array_like, default=0
        The least value.

    Examples
    --------
    >>> from tailwise.distributions import GeneralizedPareto
    >>> GeneralizedPareto([0, 0.5, 1]).mean().tolist()
    [1.0, 2.0, inf]
    """

    _per_row = ("_xi", "_scale", "_loc")
    _heavy = True

    def __init__(self, shape: ArrayLike, scale: ArrayLike = 1, loc: ArrayLike = 0) -> None:
        self.shape, arrays = columns(
            checked("shape", shape, "finite"), checked("scale", scale, "positive"), checked("loc", loc, "finite")
        )
        self._set(*arrays)

    def _set(self, xi: Array, scale: Array, loc: Array) -> None:
        self._xi = xi
        self._scale = scale
        self._loc = loc

    def _support(self) -> tuple[Array, Array]:
        return self._loc, xp.where(self._xi < 0, self._loc - self._scale / self._xi, math.inf)

    def _knots(self) -> Array:
        return xp.concat(self._support(), 1)

    def _tail_shapes(self) -> Array:
        return xp.concat([self._full(0.0), self._xi.clip(min=0)], 1)

    def _z(self, y: Array) -> Array:
        return (y - self._loc) / self._scale

    def _log_prob(self, y: Array) -> Array:
        z = self._z(y)
        inside = (z >= 0) & (self._xi * z > -1)
        z = xp.where(inside, z, 0.0)
        log_density = -(1 + self._xi) * z * log1p_ratio(self._xi * z) - xp.log(self._scale)
        return xp.where(inside, log_density, -math.inf)

    def _log_sf(self, y: Array) -> Array:
        xi = _off_zero(self._xi)
        return xp.log1p((self._z(y).clip(min=0) * xi).clip(min=-1)) / -xi

    def _cdf(self, y: Array) -> Array:
        return -xp.expm1(self._log_sf(y))

    def _pdf(self, y: Array) -> Array:
        log_sf = self._log_sf(y)
        return xp.where((y >= self._loc) & (log_sf > -math.inf), xp.exp((1 + self._xi) * log_sf) / self._scale, 0.0)

    def _at_log_sf(self, log_sf: Array) -> Array:
        xi = _off_zero(self._xi)
        return (self._loc + self._scale * (xp.expm1(-xi * log_sf) / xi)).clip(max=_LARGEST)

    def _ppf(self, q: Array) -> Array:
        return self._at_log_sf(xp.log1p(-q))

    def _isf(self, q: Array) -> Array:
        return self._at_log_sf(xp.log(q))

    def _origin(self) -> Array:
        return self._loc

    def _tail_moments(self, t: Array, mass: Array, upper: bool) -> tuple[Array, Array]:
        # The excess over t is generalised Pareto again. Where its moments are infinite their formulas go on, and the
        # difference of two of them is still the moment between.
        xi = self._xi
        x = t - self._loc
        beyond = mass if upper else self._sf(t)
        excess = (self._scale + xi * x) / (1 - xi)
        spread = 2 * (1 - xi) / (1 - 2 * xi)  # the mean square of an excess over its squared mean
        first = beyond * (x + excess)
        second = beyond * x * (x + 2 * excess) + beyond * excess * excess * spread
        if upper:
            return xp.where(xi < 1, first, math.inf), xp.where(xi < 0.5, second, math.inf)
        mean = self._scale / (1 - xi)
        return remainder(mean, first), remainder(mean * mean * spread, second)

    def _moments(self) -> tuple[Array, Array]:
        excess = self._scale / (1 - self._xi)
        var = excess**2 / (1 - 2 * self._xi)
        return (xp.where(self._xi < 1, self._loc + excess, math.inf), xp.where(self._xi < 0.5, var, math.inf))

    def _distance(self, y: Array, power: int) -> Array:
        slack = _off_zero(1 - self._xi)
        capped = -xp.expm1(slack * self._log_sf(y)) / slack  # E[min(Z, z)]
        standard = abs(self._z(y)) - 2 * capped + 1 / (power - self._xi)
        return xp.where(self._xi < power, self._scale * standard, math.inf)

    def _mode(self) -> Array:
        return xp.where(self._xi < -1, self._support()[1], self._loc)
