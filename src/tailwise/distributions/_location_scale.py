"""The symmetric continuous families."""

import math
from abc import abstractmethod
from typing import ClassVar

from numpy.typing import ArrayLike

from tailwise._compiled import continuous_mixture
from tailwise._math import xp
from tailwise._math.counts import LOG_TWO_PI
from tailwise._math.xp import Array
from tailwise.distributions._family import Family
from tailwise.distributions._flat import FlatMixture
from tailwise.distributions._parameters import checked, columns


class LocationScale(Family):
    """A standard shape, moved to `loc` and stretched by `scale`."""

    _per_row = ("_loc", "_scale")
    _kind: ClassVar[int]
    _standard_var: ClassVar[float]
    _standard_half_gap: ClassVar[float]

    def __init__(self, loc: ArrayLike = 0.0, scale: ArrayLike = 1.0) -> None:
        self.shape, arrays = columns(checked("loc", loc, "finite"), checked("scale", scale, "positive"))
        self._set(*arrays)

    def _set(self, loc: Array, scale: Array) -> None:
        self._loc = loc
        self._scale = scale

    @staticmethod
    @abstractmethod
    def _standard_log_pdf(z: Array) -> Array: ...

    @staticmethod
    @abstractmethod
    def _standard_log_cdf(z: Array) -> Array: ...

    @staticmethod
    @abstractmethod
    def _standard_ppf(q: Array) -> Array: ...

    @staticmethod
    @abstractmethod
    def _standard_crps(z: Array) -> Array: ...

    @staticmethod
    @abstractmethod
    def _standard_tail(z: Array) -> tuple[Array, Array]:
        """E[Z; Z > z] and E[Z²; Z > z], for z ≥ 0."""

    def _flattened(self) -> FlatMixture:
        return FlatMixture.of(self._kind, self._loc, self._scale)

    def _z(self, y: Array) -> Array:
        return (y - self._loc) / self._scale

    def _log_prob(self, y: Array) -> Array:
        return self._standard_log_pdf(self._z(y)) - xp.log(self._scale)

    def _cdf(self, y: Array) -> Array:
        return xp.exp(self._standard_log_cdf(self._z(y)))

    def _log_sf(self, y: Array) -> Array:
        return self._standard_log_cdf(-self._z(y))

    def _ppf(self, q: Array) -> Array:
        return self._loc + self._scale * self._standard_ppf(q)

    def _isf(self, q: Array) -> Array:
        return self._loc - self._scale * self._standard_ppf(q)

    def _origin(self) -> Array:
        return self._loc

    def _tail_moments(self, t: Array, mass: Array, upper: bool) -> tuple[Array, Array]:
        sign = 1 if upper else -1
        z = sign * self._z(t)
        first, second = self._standard_tail(abs(z).clip(max=1e3))
        return sign * self._scale * first, self._scale**2 * xp.where(z < 0, self._standard_var - second, second)

    def _distance(self, y: Array, power: int) -> Array:
        # The CRPS is E|Y − y| less half the mean gap between two draws.
        return self._scale * (self._standard_crps(self._z(y)) + (power == 1) * self._standard_half_gap)

    def _moments(self) -> tuple[Array, Array]:
        return self._loc, self._standard_var * self._scale**2

    def _mode(self) -> Array:
        return self._loc


class Normal(LocationScale):
    """The Gaussian distribution.

    Parameters
    ----------
    loc : array_like, default=0.0
        The mean.
    scale : array_like, default=1.0
        The standard deviation, positive.

    Examples
    --------
    >>> from tailwise.distributions import Normal
    >>> Normal([0, 10], 2).ppf(0.975).round(2).tolist()
    [3.92, 13.92]
    """

    _kind = continuous_mixture.NORMAL
    _standard_var = 1.0
    _standard_half_gap = 1 / math.sqrt(math.pi)

    @staticmethod
    def _standard_log_pdf(z: Array) -> Array:
        return -0.5 * (z * z + LOG_TWO_PI)

    @staticmethod
    def _standard_log_cdf(z: Array) -> Array:
        return xp.log_ndtr(z)

    @staticmethod
    def _standard_ppf(q: Array) -> Array:
        return xp.ndtri(q)

    @staticmethod
    def _standard_crps(z: Array) -> Array:
        return z * xp.erf(z / math.sqrt(2)) + 2 * xp.exp(Normal._standard_log_pdf(z)) - 1 / math.sqrt(math.pi)

    @staticmethod
    def _standard_tail(z: Array) -> tuple[Array, Array]:
        density = xp.exp(Normal._standard_log_pdf(z))
        return density, z * density + xp.erfc(z / math.sqrt(2)) / 2

    def _cdf(self, y: Array) -> Array:
        return xp.erfc(self._z(y) * -math.sqrt(0.5)) * 0.5

    def _pdf(self, y: Array) -> Array:
        return xp.exp(self._standard_log_pdf(self._z(y))) / self._scale

    def _tail_mass(self, t: Array, upper: bool) -> Array:
        return xp.erfc(self._z(t) / math.sqrt(2)) / 2 if upper else self._cdf(t)


class Laplace(LocationScale):
    """The Laplace distribution.

    Parameters
    ----------
    loc : array_like, default=0.0
        The median.
    scale : array_like, default=1.0
        The mean absolute deviation, positive.

    Examples
    --------
    >>> from tailwise.distributions import Laplace
    >>> Laplace([0, 10], 2).ppf(0.975).round(2).tolist()
    [5.99, 15.99]
    """

    _kind = continuous_mixture.LAPLACE
    _standard_var = 2.0
    _standard_half_gap = 0.75

    @staticmethod
    def _standard_log_pdf(z: Array) -> Array:
        return -abs(z) - math.log(2)

    @staticmethod
    def _standard_log_cdf(z: Array) -> Array:
        return xp.where(z < 0, z - math.log(2), xp.log1p(-xp.exp(-z.clip(min=0)) / 2))

    @staticmethod
    def _standard_ppf(q: Array) -> Array:
        return xp.where(q < 0.5, xp.log(2 * q), -xp.log(2 - 2 * q))

    @staticmethod
    def _standard_crps(z: Array) -> Array:
        return abs(z) + xp.exp(-abs(z)) - 0.75

    @staticmethod
    def _standard_tail(z: Array) -> tuple[Array, Array]:
        mass = xp.exp(-z) / 2
        return mass * (z + 1), mass * ((z + 1) ** 2 + 1)


class Logistic(LocationScale):
    """The logistic distribution.

    Parameters
    ----------
    loc : array_like, default=0.0
        The mean.
    scale : array_like, default=1.0
        The scale, positive. The standard deviation is scale × π/√3.

    Examples
    --------
    >>> from tailwise.distributions import Logistic
    >>> Logistic([0, 10], 2).ppf(0.975).round(2).tolist()
    [7.33, 17.33]
    """

    _kind = continuous_mixture.LOGISTIC
    _standard_var = math.pi**2 / 3
    _standard_half_gap = 1.0

    @staticmethod
    def _standard_log_pdf(z: Array) -> Array:
        return 2 * xp.logsigmoid(z) - z

    @staticmethod
    def _standard_log_cdf(z: Array) -> Array:
        return xp.logsigmoid(z)

    @staticmethod
    def _standard_ppf(q: Array) -> Array:
        return xp.logit(q)

    @staticmethod
    def _standard_crps(z: Array) -> Array:
        return z - 2 * xp.logsigmoid(z) - 1

    @staticmethod
    def _standard_tail(z: Array) -> tuple[Array, Array]:
        mass = xp.sigmoid(-z)
        w = xp.log1p(xp.exp(-z))
        series = xp.zeros_like(z)
        for coefficient in (-691 / 16999766784000, 1 / 526901760, -1 / 10886400, 1 / 211680, -1 / 3600, 1 / 36, 1):
            series = coefficient + w * w * series
        dilogarithm = w * series + w * w / 4  # −Li₂(−exp(−z)), by its series in the Bernoulli numbers
        return z * mass + w, z * z * mass + 2 * z * w + 2 * dilogarithm

    def _cdf(self, y: Array) -> Array:
        return xp.sigmoid(self._z(y))

    def _pdf(self, y: Array) -> Array:
        p = xp.sigmoid(-abs(self._z(y)))
        return p * (1 - p) / self._scale
