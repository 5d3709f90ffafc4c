"""The symmetric continuous families."""

import math
from abc import abstractmethod
from typing import ClassVar

import torch
from numpy.typing import ArrayLike
from torch import Tensor
from torch.nn.functional import logsigmoid

from tailwise._compiled import continuous_mixture
from tailwise._math.counts import LOG_TWO_PI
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
        self.shape, tensors = columns(checked("loc", loc, "finite"), checked("scale", scale, "positive"))
        self._set(*tensors)

    def _set(self, loc: Tensor, scale: Tensor) -> None:
        self._loc = loc
        self._scale = scale

    @staticmethod
    @abstractmethod
    def _standard_log_pdf(z: Tensor) -> Tensor: ...

    @staticmethod
    @abstractmethod
    def _standard_log_cdf(z: Tensor) -> Tensor: ...

    @staticmethod
    @abstractmethod
    def _standard_ppf(q: Tensor) -> Tensor: ...

    @staticmethod
    @abstractmethod
    def _standard_crps(z: Tensor) -> Tensor: ...

    @staticmethod
    @abstractmethod
    def _standard_tail(z: Tensor) -> tuple[Tensor, Tensor]:
        """E[Z; Z > z] and E[Z²; Z > z], for z ≥ 0."""

    def _flattened(self) -> FlatMixture:
        return FlatMixture.of(self._kind, self._loc, self._scale)

    def _z(self, y: Tensor) -> Tensor:
        return (y - self._loc) / self._scale

    def _log_prob(self, y: Tensor) -> Tensor:
        return self._standard_log_pdf(self._z(y)) - self._scale.log()

    def _cdf(self, y: Tensor) -> Tensor:
        return self._standard_log_cdf(self._z(y)).exp()

    def _log_sf(self, y: Tensor) -> Tensor:
        return self._standard_log_cdf(-self._z(y))

    def _ppf(self, q: Tensor) -> Tensor:
        return self._loc + self._scale * self._standard_ppf(q)

    def _isf(self, q: Tensor) -> Tensor:
        return self._loc - self._scale * self._standard_ppf(q)

    def _origin(self) -> Tensor:
        return self._loc

    def _tail_moments(self, t: Tensor, mass: Tensor, upper: bool) -> tuple[Tensor, Tensor]:
        sign = 1 if upper else -1
        z = sign * self._z(t)
        first, second = self._standard_tail(z.abs().clamp(max=1e3))
        return sign * self._scale * first, self._scale.square() * torch.where(
            z < 0, self._standard_var - second, second
        )

    def _distance(self, y: Tensor, power: int) -> Tensor:
        # The CRPS is E|Y − y| less half the mean gap between two draws.
        return self._scale * (self._standard_crps(self._z(y)) + (power == 1) * self._standard_half_gap)

    def _moments(self) -> tuple[Tensor, Tensor]:
        return self._loc, self._standard_var * self._scale.square()

    def _mode(self) -> Tensor:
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
    def _standard_log_pdf(z: Tensor) -> Tensor:
        return -0.5 * (z * z + LOG_TWO_PI)

    @staticmethod
    def _standard_log_cdf(z: Tensor) -> Tensor:
        return torch.special.log_ndtr(z)

    @staticmethod
    def _standard_ppf(q: Tensor) -> Tensor:
        return torch.special.ndtri(q)

    @staticmethod
    def _standard_crps(z: Tensor) -> Tensor:
        return z * torch.erf(z / math.sqrt(2)) + 2 * Normal._standard_log_pdf(z).exp() - 1 / math.sqrt(math.pi)

    @staticmethod
    def _standard_tail(z: Tensor) -> tuple[Tensor, Tensor]:
        density = Normal._standard_log_pdf(z).exp()
        return density, z * density + torch.erfc(z / math.sqrt(2)) / 2

    def _cdf(self, y: Tensor) -> Tensor:
        return self._z(y).mul_(-math.sqrt(0.5)).erfc_().mul_(0.5)

    def _pdf(self, y: Tensor) -> Tensor:
        # exp2 stays quick where it underflows, and exp does not.
        return self._z(y).square_().mul_(-0.5 / math.log(2)).exp2_().div_(self._scale).mul_(math.exp(-LOG_TWO_PI / 2))

    def _tail_mass(self, t: Tensor, upper: bool) -> Tensor:
        return torch.erfc(self._z(t) / math.sqrt(2)) / 2 if upper else self._cdf(t)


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
    def _standard_log_pdf(z: Tensor) -> Tensor:
        return -z.abs() - math.log(2)

    @staticmethod
    def _standard_log_cdf(z: Tensor) -> Tensor:
        return torch.where(z < 0, z - math.log(2), torch.log1p(-(-z.clamp(min=0)).exp() / 2))

    @staticmethod
    def _standard_ppf(q: Tensor) -> Tensor:
        return torch.where(q < 0.5, (2 * q).log(), -(2 - 2 * q).log())

    @staticmethod
    def _standard_crps(z: Tensor) -> Tensor:
        return z.abs() + (-z.abs()).exp() - 0.75

    @staticmethod
    def _standard_tail(z: Tensor) -> tuple[Tensor, Tensor]:
        mass = (-z).exp() / 2
        return mass * (z + 1), mass * ((z + 1).square() + 1)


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
    def _standard_log_pdf(z: Tensor) -> Tensor:
        return 2 * logsigmoid(z) - z

    @staticmethod
    def _standard_log_cdf(z: Tensor) -> Tensor:
        return logsigmoid(z)

    @staticmethod
    def _standard_ppf(q: Tensor) -> Tensor:
        return q.logit()

    @staticmethod
    def _standard_crps(z: Tensor) -> Tensor:
        return z - 2 * logsigmoid(z) - 1

    @staticmethod
    def _standard_tail(z: Tensor) -> tuple[Tensor, Tensor]:
        mass = (-z).sigmoid()
        w = torch.log1p((-z).exp())
        series = torch.zeros_like(z)
        for coefficient in (-691 / 16999766784000, 1 / 526901760, -1 / 10886400, 1 / 211680, -1 / 3600, 1 / 36, 1):
            series = coefficient + w * w * series
        dilogarithm = w * series + w * w / 4  # −Li₂(−exp(−z)), by its series in the Bernoulli numbers
        return z * mass + w, z * z * mass + 2 * z * w + 2 * dilogarithm

    def _cdf(self, y: Tensor) -> Tensor:
        return self._z(y).sigmoid_()

    def _pdf(self, y: Tensor) -> Tensor:
        p = self._z(y).abs_().neg_().sigmoid_()
        return p * (1 - p) / self._scale
