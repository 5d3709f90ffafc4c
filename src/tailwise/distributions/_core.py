"""What a distribution must supply, and what can be derived from that.

Everything here is float64 tensors on one device. Parameters are (n, 1), and arguments and results (n, k).
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from tailwise._math import quadrature, search

TAIL = 1e-12
"""The probability that may lie beyond either end of a span."""


@dataclass(frozen=True)
class Grid:
    """The values origin + step × k, for whole k."""

    origin: float = 0.0
    step: float = 1.0

    def index(self, y: Tensor) -> Tensor:
        """Whole for a value on the grid, though its last digits be off."""
        if self == Grid():
            return y
        index = (y - self.origin) / self.step
        return torch.where((index - index.round()).abs() < 1e-6, index.round(), index)

    def value(self, index: Tensor) -> Tensor:
        if self == Grid():
            return index
        # 3 × 0.1 is not 0.3, and an interval's end must equal the label that it names.
        return (self.origin + self.step * index).round(decimals=9 - math.floor(math.log10(self.step)))


class Core(ABC):
    shape: tuple[int, ...]
    _per_row: ClassVar[tuple[str, ...]]
    """The attributes, tensors or distributions, that have an entry for each row."""
    _shared: ClassVar[tuple[str, ...]] = ()
    _grid: Grid | None = None
    _n_components: int = 1

    @classmethod
    def _of(cls, *arguments: Any) -> Self:
        """Build from tensors that are known to be valid: the arguments of `_set`."""
        distribution = cls._bare(*arguments)
        distribution.shape = (distribution._n_rows,)
        return distribution

    @classmethod
    def _bare(cls, *arguments: Any) -> Self:
        """For a loss: parameters of any shape and dtype, on which only the elementwise formulas may be used."""
        distribution = cls.__new__(cls)
        distribution._set(*arguments)
        return distribution

    @abstractmethod
    def _set(self, *arguments: Any, **_: Any) -> None: ...

    @abstractmethod
    def _log_prob(self, y: Tensor) -> Tensor: ...

    @abstractmethod
    def _cdf(self, y: Tensor) -> Tensor: ...

    @abstractmethod
    def _ppf(self, q: Tensor) -> Tensor:
        """For q strictly between 0 and 1."""

    @property
    def _column(self) -> Tensor:
        """Some (n, 1) tensor, to take the size and the device from."""
        first = getattr(self, self._per_row[0])
        return first[:, :1] if isinstance(first, Tensor) else first._column

    @property
    def _n_rows(self) -> int:
        return self._column.shape[0]

    @property
    def _device(self) -> torch.device:
        return self._column.device

    def _full(self, *values: float) -> Tensor:
        return self._column.new_tensor(values).expand(self._n_rows, -1)

    def _take(self, rows: Tensor) -> Self:
        picked = type(self).__new__(type(self))
        for name in self._per_row:
            value = getattr(self, name)
            setattr(picked, name, value.index_select(0, rows) if isinstance(value, Tensor) else value._take(rows))
        for name in ("_grid", "_n_components", *self._shared):
            setattr(picked, name, getattr(self, name))
        picked.shape = (len(rows),)
        return picked

    def _support(self) -> tuple[Tensor, Tensor]:
        return self._full(-math.inf), self._full(math.inf)

    def _span(self) -> tuple[Tensor, Tensor]:
        """Finite ends that hold all but a negligible part of the probability."""
        ends = self._ppf(self._full(TAIL, 1 - TAIL))
        return ends[:, :1], ends[:, 1:]

    def _log_sf(self, y: Tensor) -> Tensor:
        return torch.log1p(-self._cdf(y))

    def _pdf(self, y: Tensor) -> Tensor:
        return self._log_prob(y).exp()

    def _below(self, y: Tensor) -> Tensor:
        """P(Y < y)."""
        if self._grid is None:
            return self._cdf(y.nextafter(y.new_tensor(-math.inf)))
        return self._cdf(self._grid.value(self._grid.index(y).ceil() - 1))

    def _bracket(self, q: Tensor) -> Tensor:
        """Quick bounds on the quantiles and a guess at them, as (n, 3k): lower bounds, guesses, upper bounds."""
        return self._ppf(q).repeat(1, 3)

    def _draw(self, uniform: Tensor) -> Tensor:
        return self._ppf(uniform)

    def _peaks(self) -> Tensor:
        """Places where the mode may be."""
        return self._ppf(self._full(*(level / 16 for level in range(1, 16))))

    def _mode(self) -> Tensor:
        grid = self._grid or Grid()
        candidates = grid.index(torch.cat([*self._span(), self._peaks()], 1)).sort(1).values
        return grid.value(search.climb(lambda at: self._log_prob(grid.value(at)), candidates, self._grid is not None))

    def _tails(self, centre: Tensor, shape: Callable[[Tensor, Tensor], list[Tensor]]) -> tuple[Tensor, Tensor]:
        """The areas left and right of `centre` under shape(tail probability, distance), as (n_outputs, n, 1) each.

        The centre lies within the span, and on the grid if there is one.
        """
        grid = self._grid or Grid()
        rule, half = (quadrature.add_up, 0.5) if self._grid else (quadrature.integrate, 0.0)
        middle = grid.index(centre)
        low, high = (grid.index(end) for end in self._span())

        def area(end: Tensor, upper: bool) -> Tensor:
            def integrand(at: Tensor) -> Tensor:
                p = self._cdf(grid.value(at))
                tail = (1 - p) * (at <= high) if upper else p
                return torch.stack(shape(tail, grid.step * (at + half - middle).abs()))

            return grid.step * rule(integrand, middle, end - middle)

        return area(low, False), area(high, True)

    def _moments(self) -> tuple[Tensor, Tensor]:
        median = self._ppf(self._full(0.5)).clamp(*self._span())
        left, right = self._tails(median, lambda tail, distance: [tail, 2 * distance * tail])
        shift = right[0] - left[0]
        return median + shift, (left[1] + right[1] - shift * shift).clamp(min=0)

    def _distance(self, y: Tensor, power: int) -> Tensor:
        """The integral of |F(x) − [x ≥ y]| to this power: E|Y − y| for 1, and the CRPS for 2."""
        inside = y.clamp(*self._span())
        anchor = inside if self._grid is None else self._grid.value(self._grid.index(inside).floor())
        areas = [sum(self._tails(column, lambda tail, _: [tail**power])) for column in anchor.split(1, 1)]
        distance = torch.cat([torch.as_tensor(area)[0] for area in areas], 1) + (y - inside).abs()
        if self._grid is None:
            return distance
        return distance + (inside - anchor) * (2 * self._cdf(anchor) - 1)  # it is linear between grid points

    def _crps(self, y: Tensor) -> Tensor:
        return self._distance(y, 2)
