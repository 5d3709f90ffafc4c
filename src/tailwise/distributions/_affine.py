"""A continuous distribution, moved and stretched row by row."""

import torch
from torch import Tensor

from tailwise.distributions._core import Core
from tailwise.distributions._wrapper import Wrapper


class Affine(Wrapper):
    """shift + stretch × Y, for Y from the continuous `base`. Both are (n, 1), and the stretch is positive."""

    _per_row = ("_shift", "_stretch", "_base")

    def _set(self, base: Core, shift: Tensor, stretch: Tensor) -> None:
        self._wrap(base)
        self._shift = shift
        self._stretch = stretch

    def _inner(self, y: Tensor) -> Tensor:
        return (y - self._shift) / self._stretch

    def _outer(self, x: Tensor) -> Tensor:
        return self._shift + self._stretch * x

    def _support(self) -> tuple[Tensor, Tensor]:
        low, high = self._base._support()
        return self._outer(low), self._outer(high)

    def _span(self) -> tuple[Tensor, Tensor]:
        low, high = self._base._span()
        return self._outer(low), self._outer(high)

    def _knots(self) -> Tensor:
        return self._outer(self._base._knots())

    def _log_prob(self, y: Tensor) -> Tensor:
        density = self._base._log_prob(self._inner(y)) - self._stretch.log()
        if not self._has_atoms:
            return density
        atom = self._log_atom(y)
        return torch.where(atom > -torch.inf, atom, density)

    def _log_atom(self, y: Tensor) -> Tensor:
        return self._base._log_atom(self._inner(y))

    def _pdf(self, y: Tensor) -> Tensor:
        return self._base._pdf(self._inner(y)) / self._stretch

    def _cdf(self, y: Tensor) -> Tensor:
        return self._base._cdf(self._inner(y))

    def _log_sf(self, y: Tensor) -> Tensor:
        return self._base._log_sf(self._inner(y))

    def _bracket(self, q: Tensor, upper: bool = False) -> Tensor:
        return self._outer(self._base._bracket(q, upper))

    def _ppf(self, q: Tensor) -> Tensor:
        return self._outer(self._base._ppf(q))

    def _isf(self, q: Tensor) -> Tensor:
        return self._outer(self._base._isf(q))

    def _draw(self, uniform: Tensor) -> Tensor:
        return self._outer(self._base._draw(uniform))

    def _draw_between(self, uniform: Tensor, low: Tensor, high: Tensor) -> Tensor:
        return self._outer(self._base._draw_between(uniform, self._inner(low), self._inner(high)))

    def _partial(self, low: Tensor, high: Tensor, centre: Tensor, order: int) -> Tensor:
        moments = self._base._partial(self._inner(low), self._inner(high), self._inner(centre), order)
        return torch.stack([moment * self._stretch**power for power, moment in enumerate(moments)])

    def _moments(self) -> tuple[Tensor, Tensor]:
        mean, var = self._base._moments()
        return self._outer(mean), var * self._stretch.square()

    def _distance(self, y: Tensor, power: int) -> Tensor:
        return self._stretch * self._base._distance(self._inner(y), power)

    def _peaks(self) -> Tensor:
        return self._outer(self._base._peaks())

    def _mode(self) -> Tensor:
        return self._outer(self._base._mode())
