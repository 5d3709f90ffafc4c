"""What the count families share."""

import math
from abc import abstractmethod

import torch
from torch import Tensor

from tailwise._math import search
from tailwise.distributions._base import Distribution
from tailwise.distributions._core import Grid

REACH = 28.0
"""A count's span ends where its mass has fallen to about exp(−28) of the peak."""


class Count(Distribution):
    """A distribution on 0, 1, 2, …. A subclass is only ever asked about those values."""

    _grid = Grid()

    @abstractmethod
    def _log_mass(self, k: Tensor) -> Tensor: ...

    @abstractmethod
    def _cumulative(self, k: Tensor) -> Tensor: ...

    def _support(self) -> tuple[Tensor, Tensor]:
        return self._full(0.0), self._full(math.inf)

    def _log_prob(self, y: Tensor) -> Tensor:
        k = y.floor().clamp(min=0)
        return torch.where(y == k, self._log_mass(k), -math.inf)

    def _cdf(self, y: Tensor) -> Tensor:
        return self._cumulative(y.floor().clamp_(min=0)) * (y >= 0)

    def _log_sf(self, y: Tensor) -> Tensor:
        tail = 1 - self._cdf(y)
        # Where 1 − cdf has run out of digits, the masses fall almost geometrically.
        k = y.floor().clamp(min=0)
        first = self._log_mass(k + 1)
        ratio = (self._log_mass(k + 2) - first).nan_to_num(nan=-math.inf).clamp(max=-1e-300)
        return torch.where(tail > 1e-8, tail.log(), first - (-ratio.expm1()).log())

    def _ppf(self, q: Tensor) -> Tensor:
        mean, var = self._moments()
        return search.gallop(self._cumulative, q, mean + var.sqrt() * torch.special.ndtri(q), *self._span())
