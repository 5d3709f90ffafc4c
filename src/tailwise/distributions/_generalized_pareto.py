"""The generalised Pareto distribution, which the excesses over a high threshold tend to."""

import math

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tailwise._math.moments import remainder
from tailwise._math.special import log1p_ratio
from tailwise.distributions._family import Family
from tailwise.distributions._parameters import checked, columns

_LARGEST = 1e300


def _off_zero(x: Tensor) -> Tensor:
    """So that log1p(x z) / x and expm1(x z) / x take their limits at 0."""
    return x.where(x.abs() > 1e-100, 1e-100)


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
        self.shape, tensors = columns(
            checked("shape", shape, "finite"), checked("scale", scale, "positive"), checked("loc", loc, "finite")
        )
        self._set(*tensors)

    def _set(self, xi: Tensor, scale: Tensor, loc: Tensor) -> None:
        self._xi = xi
        self._scale = scale
        self._loc = loc

    def _support(self) -> tuple[Tensor, Tensor]:
        return self._loc, torch.where(self._xi < 0, self._loc - self._scale / self._xi, math.inf)

    def _knots(self) -> Tensor:
        return torch.cat(self._support(), 1)

    def _tail_shapes(self) -> Tensor:
        return torch.cat([self._full(0.0), self._xi.clamp(min=0)], 1)

    def _z(self, y: Tensor) -> Tensor:
        return (y - self._loc) / self._scale

    def _log_prob(self, y: Tensor) -> Tensor:
        z = self._z(y)
        inside = (z >= 0) & (self._xi * z > -1)
        z = torch.where(inside, z, 0.0)
        log_density = -(1 + self._xi) * z * log1p_ratio(self._xi * z) - self._scale.log()
        return torch.where(inside, log_density, -math.inf)

    def _log_sf(self, y: Tensor) -> Tensor:
        xi = _off_zero(self._xi)
        return self._z(y).clamp_(min=0).mul_(xi).clamp_(min=-1).log1p_().div_(-xi)

    def _cdf(self, y: Tensor) -> Tensor:
        return self._log_sf(y).expm1_().neg_()

    def _pdf(self, y: Tensor) -> Tensor:
        log_sf = self._log_sf(y)
        return torch.where((y >= self._loc) & (log_sf > -math.inf), ((1 + self._xi) * log_sf).exp() / self._scale, 0.0)

    def _at_log_sf(self, log_sf: Tensor) -> Tensor:
        xi = _off_zero(self._xi)
        return (self._loc + self._scale * ((-xi * log_sf).expm1() / xi)).clamp(max=_LARGEST)

    def _ppf(self, q: Tensor) -> Tensor:
        return self._at_log_sf(torch.log1p(-q))

    def _isf(self, q: Tensor) -> Tensor:
        return self._at_log_sf(q.log())

    def _origin(self) -> Tensor:
        return self._loc

    def _tail_moments(self, t: Tensor, mass: Tensor, upper: bool) -> tuple[Tensor, Tensor]:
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
            return first.where(xi < 1, math.inf), second.where(xi < 0.5, math.inf)
        mean = self._scale / (1 - xi)
        return remainder(mean, first), remainder(mean * mean * spread, second)

    def _moments(self) -> tuple[Tensor, Tensor]:
        excess = self._scale / (1 - self._xi)
        var = excess.square() / (1 - 2 * self._xi)
        return (self._loc + excess).where(self._xi < 1, math.inf), var.where(self._xi < 0.5, math.inf)

    def _distance(self, y: Tensor, power: int) -> Tensor:
        slack = _off_zero(1 - self._xi)
        capped = -(slack * self._log_sf(y)).expm1() / slack  # E[min(Z, z)]
        standard = self._z(y).abs() - 2 * capped + 1 / (power - self._xi)
        return (self._scale * standard).where(self._xi < power, math.inf)

    def _mode(self) -> Tensor:
        return torch.where(self._xi < -1, self._support()[1], self._loc)
