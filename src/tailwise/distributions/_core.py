"""What a distribution must supply, and what can be derived from that.

Everything here is float64 arrays. Parameters are (n, 1), and arguments and results (n, k). The elementwise formulas
also take tensors, for losses and for export.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from tailwise._math import search, xp
from tailwise._math.moments import inf_for_nan
from tailwise._math.xp import Array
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

    def index(self, y: Array) -> Array:
        """Whole for a value on the grid, though its last digits be off."""
        if self == Grid():
            return y
        index = (y - self.origin) / self.step
        return xp.where(abs(index - index.round()) < 1e-6, index.round(), index)

    def value(self, index: Array) -> Array:
        if self == Grid():
            return index
        # 3 × 0.1 is not 0.3, and an interval's end must equal the label that it names.
        return (self.origin + self.step * index).round(decimals=9 - math.floor(math.log10(self.step)))


class Core(ABC):
    shape: tuple[int, ...]
    _per_row: ClassVar[tuple[str, ...]]
    """The attributes, arrays or distributions, that have an entry for each row."""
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
        """Build from arrays that are known to be valid: the arguments of `_set`."""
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
    def _log_prob(self, y: Array) -> Array: ...

    @abstractmethod
    def _cdf(self, y: Array) -> Array: ...

    @abstractmethod
    def _ppf(self, q: Array) -> Array:
        """For q strictly between 0 and 1."""

    @abstractmethod
    def _isf(self, q: Array) -> Array:
        """The smallest y with P(Y > y) ≤ q, for q strictly between 0 and 1."""

    @abstractmethod
    def _partial(self, low: Array, high: Array, centre: Array, order: int) -> Array:
        """E[(Y − centre)^j; low < Y ≤ high] for j from 0 to `order`, which is at most 2, as (order + 1, n, k).

        The arguments are (n, 1) or (n, k). The ends may be infinite, and the window empty.
        """

    @property
    def _column(self) -> Array:
        """Some (n, 1) array, to take the size from."""
        first = getattr(self, self._per_row[0])
        return first._column if isinstance(first, Core) else first[:, :1]

    @property
    def _n_rows(self) -> int:
        return self._column.shape[0]

    def _full(self, *values: float) -> Array:
        return xp.broadcast_to(xp.array(values, self._column), (self._n_rows, len(values)))

    def _take(self, rows: Array) -> Self:
        """By their numbers, or by a slice with a start and a stop."""
        picked = type(self).__new__(type(self))
        for name in self._per_row:
            value = getattr(self, name)
            setattr(picked, name, value._take(rows) if isinstance(value, Core) else value[rows])
        for name in ("_grid", "_n_components", "_heavy", "_has_atoms", "_is_tabulated", *self._shared):
            setattr(picked, name, getattr(self, name))
        picked.shape = (picked._n_rows,)
        return picked

    def _flattened(self) -> FlatMixture | None:
        """As a flat mixture, if its components are of one family that has compiled formulas."""
        return None

    def _at_cells(self, cells: Array) -> Self:
        """One row for each true cell of an (n, k) mask."""
        return self._take(cells.nonzero()[0])

    def _snap(self, y: Array) -> Array:
        """A value on the grid with its last digits put right, and any other value as it is."""
        if self._grid in (None, Grid()):
            return y
        assert self._grid is not None
        index = self._grid.index(y)
        return xp.where(index % 1 == 0, self._grid.value(index), y)

    def _knots(self) -> Array:
        """Where the cdf may jump or bend, as (n, m): in any order, with repeats and infinities."""
        return self._full()

    def _breaks(self) -> Array:
        """The knots, less any at which the cdf is known to bend only, and neither to jump nor to come to rest."""
        return self._knots()

    def _tail_shapes(self) -> Array:
        """The Pareto shapes ξ of the lower and the upper tail, as (n, 2), and 0 for a tail that is no power law."""
        return self._full(0.0, 0.0)

    def _support(self) -> tuple[Array, Array]:
        return self._full(-math.inf), self._full(math.inf)

    def _span(self) -> tuple[Array, Array]:
        """Finite ends that hold all but a negligible part of the probability."""
        ends = self._ppf(self._full(TAIL, 1 - TAIL))
        return ends[:, :1], ends[:, 1:]

    def _log_sf(self, y: Array) -> Array:
        return xp.log1p(-self._cdf(y))

    def _sf(self, y: Array) -> Array:
        return xp.exp(self._log_sf(y))

    def _pdf(self, y: Array) -> Array:
        """The slope of the cdf, for a search. It need not be right at an atom."""
        return xp.exp(self._log_prob(y))

    def _log_atom(self, y: Array) -> Array:
        """log P(Y = y), where there is no grid."""
        return xp.full_like(y, -math.inf)

    def _mass(self, low: Array, high: Array) -> Array:
        """P(low < Y ≤ high), to full relative precision."""
        return self._partial(low, high, self._full(0.0), 0)[0]

    def _excess(self, threshold: Array) -> Array:
        """E[max(Y − threshold, 0)]."""
        return self._partial(threshold, self._full(math.inf), threshold, 1)[1].clip(min=0)

    def _limited_mean(self, limit: Array) -> Array:
        """E[min(Y, limit)]."""
        centre = xp.minimum(limit, self._bracket(self._full(0.5))[:, 1:2])
        under = self._partial(self._full(-math.inf), limit, centre, 1)[1]
        return centre + under + (limit - centre) * self._sf(limit)

    def _below(self, y: Array) -> Array:
        """P(Y < y)."""
        if self._grid is None:
            return self._cdf(np.nextafter(y, -math.inf))
        return self._cdf(self._grid.value(xp.ceil(self._grid.index(y)) - 1))

    def _bracket(self, q: Array, upper: bool = False) -> Array:
        """Quick bounds on the quantiles and a guess at them, as (n, 3k): lower bounds, guesses, upper bounds.

        They are for `_isf` if `upper`, and else for `_ppf`. On a grid the bounds are on it, but the guess need not be.
        """
        return np.tile(self._isf(q) if upper else self._ppf(q), 3)

    def _draw(self, uniform: Array) -> Array:
        return self._ppf(uniform)

    @abstractmethod
    def _draw_between(self, uniform: Array, low: Array, high: Array) -> Array:
        """Draws given low < Y ≤ high, whose ends are (n, 1)."""

    def _peaks(self) -> Array:
        """Places where the mode may be."""
        return self._ppf(self._full(*(level / 16 for level in range(1, 16))))

    def _mode(self) -> Array:
        grid = self._grid or Grid()
        candidates = np.sort(grid.index(xp.concat([*self._span(), self._peaks()], 1)), 1)
        return grid.value(
            search.find_mode(lambda at: self._log_prob(grid.value(at)), candidates, self._grid is not None)
        )

    def _moments(self) -> tuple[Array, Array]:
        centre = self._bracket(self._full(0.5))[:, 1:2]
        mass, first, second = self._partial(self._full(-math.inf), self._full(math.inf), centre, 2)
        mass = mass.clip(min=LEAST_MASS)
        shift = first / mass
        return inf_for_nan(centre + shift), inf_for_nan(second / mass - shift * shift).clip(min=0)

    def _means(self) -> Array:
        """The first of `_moments`, where it is quicker alone."""
        return self._moments()[0]

    def _distance(self, y: Array, power: int) -> Array:
        """The integral of |F(x) − [x ≥ y]| to this power: E|Y − y| for 1, and the CRPS for 2."""
        if power == 1 and (self._grid is None or self._heavy):
            return self._excess(y) - self._partial(self._full(-math.inf), y, y, 1)[1]
        return _areas.distance(self, y, power)

    def _crps(self, y: Array) -> Array:
        return self._distance(y, 2)
