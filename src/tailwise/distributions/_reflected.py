"""A continuous distribution, mirrored about zero."""

import math

import torch
from torch import Tensor

from tailwise.distributions._core import Core
from tailwise.distributions._wrapper import Wrapper


class Reflected(Wrapper):
    """−Y, for Y from the continuous `base`."""

    _per_row = ("_base",)

    def _set(self, base: Core) -> None:
        self._wrap(base)

    def _mirror(self, y: Tensor) -> Tensor:
        """The t at which −Y ≤ y is the event Y > t."""
        if not self._has_atoms:
            return -y
        return torch.where(y.isfinite(), (-y).nextafter(y.new_tensor(-math.inf)), -y)

    def _support(self) -> tuple[Tensor, Tensor]:
        low, high = self._base._support()
        return -high, -low

    def _span(self) -> tuple[Tensor, Tensor]:
        low, high = self._base._span()
        return -high, -low

    def _knots(self) -> Tensor:
        return -self._base._knots()

    def _tail_shapes(self) -> Tensor:
        return self._base._tail_shapes().flip(1)

    def _log_prob(self, y: Tensor) -> Tensor:
        return self._base._log_prob(-y)

    def _log_atom(self, y: Tensor) -> Tensor:
        return self._base._log_atom(-y)

    def _pdf(self, y: Tensor) -> Tensor:
        return self._base._pdf(-y)

    def _cdf(self, y: Tensor) -> Tensor:
        return self._base._sf(self._mirror(y))

    def _log_sf(self, y: Tensor) -> Tensor:
        return self._base._cdf(self._mirror(y)).log()

    def _bracket(self, q: Tensor, upper: bool = False) -> Tensor:
        return -torch.cat(self._base._bracket(q, not upper).chunk(3, 1)[::-1], 1)

    def _ppf(self, q: Tensor) -> Tensor:
        return -self._base._isf(q)

    def _isf(self, q: Tensor) -> Tensor:
        return -self._base._ppf(q)

    def _draw(self, uniform: Tensor) -> Tensor:
        return -self._base._draw(uniform)

    def _partial(self, low: Tensor, high: Tensor, centre: Tensor, order: int) -> Tensor:
        moments = self._base._partial(self._mirror(high), self._mirror(low), -centre, order)
        return moments * moments.new_tensor([1, -1, 1][: order + 1])[:, None, None]

    def _moments(self) -> tuple[Tensor, Tensor]:
        mean, var = self._base._moments()
        return -mean, var

    def _distance(self, y: Tensor, power: int) -> Tensor:
        return self._base._distance(-y, power)

    def _peaks(self) -> Tensor:
        return -self._base._peaks()

    def _mode(self) -> Tensor:
        return -self._base._mode()
