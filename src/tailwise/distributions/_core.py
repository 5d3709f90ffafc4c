"""What a distribution must supply, and what can be derived from that.

Everything here is float64 tensors on one device. Parameters are (n, 1), and arguments and results (n, k).
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import torch
from torch import Tensor

from tailwise._math import search
from tailwise._math.moments import inf_for_nan
from tailwise.distributions import _areas
from tailwise.distributions._flat import FlatMixture

TAIL = 1e-12
"""The probability that may lie beyond either end of a span."""
LEAST_MASS = 1e-290
"""A window with less probability than this counts as having none."""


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
    _heavy: bool = False
    """Whether a tail may follow a power law, if only up to a bound."""
    _has_atoms: bool = False
    """Whether single values may have probability, though there is no grid."""
    _is_tabulated: bool = False
    """Whether its cdf builds a table for each row, as wide as the widest row needs."""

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

    @abstractmethod
    def _isf(self, q: Tensor) -> Tensor:
        """The smallest y with P(Y > y) ≤ q, for q strictly between 0 and 1."""

    @abstractmethod
    def _partial(self, low: Tensor, high: Tensor, centre: Tensor, order: int) -> Tensor:
        """E[(Y − centre)^j; low < Y ≤ high] for j from 0 to `order`, which is at most 2, as (order + 1, n, k).

        The arguments are (n, 1) or (n, k). The ends may be infinite, and the window empty.
        """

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
        for name in ("_grid", "_n_components", "_heavy", "_has_atoms", "_is_tabulated", *self._shared):
            setattr(picked, name, getattr(self, name))
        picked.shape = (len(rows),)
        return picked

    def _flattened(self) -> FlatMixture | None:
        """As a flat mixture, if its components are of one family that has compiled formulas."""
        return None

    def _at_cells(self, cells: Tensor) -> Self:
        """One row for each true cell of an (n, k) mask."""
        return self._take(cells.nonzero()[:, 0])

    def _snap(self, y: Tensor) -> Tensor:
        """A value on the grid with its last digits put right, and any other value as it is."""
        if self._grid in (None, Grid()):
            return y
        assert self._grid is not None
        index = self._grid.index(y)
        return torch.where(index.frac() == 0, self._grid.value(index), y)

    def _knots(self) -> Tensor:
        """Where the cdf may jump or bend, as (n, m): in any order, with repeats and infinities."""
        return self._full()

    def _breaks(self) -> Tensor:
        """The knots, less any at which the cdf is known to bend only, and neither to jump nor to come to rest."""
        return self._knots()

    def _tail_shapes(self) -> Tensor:
        """The Pareto shapes ξ of the lower and the upper tail, as (n, 2), and 0 for a tail that is no power law."""
        return self._full(0.0, 0.0)

    def _support(self) -> tuple[Tensor, Tensor]:
        return self._full(-math.inf), self._full(math.inf)

    def _span(self) -> tuple[Tensor, Tensor]:
        """Finite ends that hold all but a negligible part of the probability."""
        ends = self._ppf(self._full(TAIL, 1 - TAIL))
        return ends[:, :1], ends[:, 1:]

    def _log_sf(self, y: Tensor) -> Tensor:
        return torch.log1p(-self._cdf(y))

    def _sf(self, y: Tensor) -> Tensor:
        return self._log_sf(y).exp()

    def _pdf(self, y: Tensor) -> Tensor:
        """The slope of the cdf, for a search. It need not be right at an atom."""
        return self._log_prob(y).exp()

    def _log_atom(self, y: Tensor) -> Tensor:
        """log P(Y = y), where there is no grid."""
        return torch.full_like(y, -math.inf)

    def _mass(self, low: Tensor, high: Tensor) -> Tensor:
        """P(low < Y ≤ high), to full relative precision."""
        return self._partial(low, high, self._full(0.0), 0)[0]

    def _excess(self, threshold: Tensor) -> Tensor:
        """E[max(Y − threshold, 0)]."""
        return self._partial(threshold, self._full(math.inf), threshold, 1)[1].clamp(min=0)

    def _limited_mean(self, limit: Tensor) -> Tensor:
        """E[min(Y, limit)]."""
        centre = limit.minimum(self._bracket(self._full(0.5))[:, 1:2])
        under = self._partial(self._full(-math.inf), limit, centre, 1)[1]
        return centre + under + (limit - centre) * self._sf(limit)

    def _below(self, y: Tensor) -> Tensor:
        """P(Y < y)."""
        if self._grid is None:
            return self._cdf(y.nextafter(y.new_tensor(-math.inf)))
        return self._cdf(self._grid.value(self._grid.index(y).ceil() - 1))

    def _bracket(self, q: Tensor, upper: bool = False) -> Tensor:
        """Quick bounds on the quantiles and a guess at them, as (n, 3k): lower bounds, guesses, upper bounds.

        They are for `_isf` if `upper`, and else for `_ppf`. On a grid the bounds are on it, but the guess need not be.
        """
        return (self._isf(q) if upper else self._ppf(q)).repeat(1, 3)

    def _draw(self, uniform: Tensor) -> Tensor:
        return self._ppf(uniform)

    @abstractmethod
    def _draw_between(self, uniform: Tensor, low: Tensor, high: Tensor) -> Tensor:
        """Draws given low < Y ≤ high, whose ends are (n, 1)."""

    def _peaks(self) -> Tensor:
        """Places where the mode may be."""
        return self._ppf(self._full(*(level / 16 for level in range(1, 16))))

    def _mode(self) -> Tensor:
        grid = self._grid or Grid()
        candidates = grid.index(torch.cat([*self._span(), self._peaks()], 1)).sort(1).values
        return grid.value(
            search.find_mode(lambda at: self._log_prob(grid.value(at)), candidates, self._grid is not None)
        )

    def _moments(self) -> tuple[Tensor, Tensor]:
        centre = self._bracket(self._full(0.5))[:, 1:2]
        mass, first, second = self._partial(self._full(-math.inf), self._full(math.inf), centre, 2)
        mass = mass.clamp(min=LEAST_MASS)
        shift = first / mass
        return inf_for_nan(centre + shift), inf_for_nan(second / mass - shift * shift).clamp(min=0)

    def _distance(self, y: Tensor, power: int) -> Tensor:
        """The integral of |F(x) − [x ≥ y]| to this power: E|Y − y| for 1, and the CRPS for 2."""
        if power == 1 and (self._grid is None or self._heavy):
            return self._excess(y) - self._partial(self._full(-math.inf), y, y, 1)[1]
        return _areas.distance(self, y, power)

    def _crps(self, y: Tensor) -> Tensor:
        return self._distance(y, 2)
