"""The sum of a random number of payments. One claim's payment is exact, and the sum of several is tabulated."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from tailwise._compiled.lattice import power_series
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._utils.caching import cached_property
from tailwise.distributions._base import Distribution
from tailwise.distributions._cells import Cells
from tailwise.distributions._core import Core, Grid
from tailwise.distributions._fourier import Counts, sum_quantiles
from tailwise.distributions._mixture import Mixture
from tailwise.distributions._payment import Payment
from tailwise.distributions._rounded import Rounded
from tailwise.distributions._tabulated import LEVELS, Tabulated
from tailwise.distributions._zero_inflated import ZeroInflated

_COUNTS = np.r_[0, np.cumsum(np.r_[[1] * 128, np.repeat(2.0 ** np.arange(34), 128)])]
"""Every count up to 256, and then counts that are under 1% apart."""
_LATTICE_SIZE = 1024
_ROWS_PER_BLOCK = 128
_LEAST_CHANCE = 1e-9  # of several claims, under which rounding would be all that is left of them


class _SeveralClaims(Counts):
    """The number of claims that pay, given that it is at least two."""

    def __init__(self, frequency: Distribution, pays: np.ndarray) -> None:
        top = 1.5 * frequency.ppf(1 - 1e-6) + 5
        self._counts = _COUNTS[: _COUNTS.searchsorted(top.max()) + 2]
        edges = np.floor((self._counts[:-1] + self._counts[1:]) / 2)[:, None]
        below = np.where(self._counts[:-1, None] >= top, 1.0, frequency.cdf(edges))
        self._masses = np.ascontiguousarray(np.diff(np.maximum.accumulate(below), axis=0, prepend=0, append=1).T)
        self._pays = pays[:, None]
        n = self._counts
        none = np.exp(n * np.log1p(-self._pays.clip(max=1 - 1e-16)))
        one = n * self._pays * none / (1 - self._pays.clip(max=1 - 1e-16))
        self.none, self.one = ((self._masses * x).sum(1, keepdims=True) for x in (none, one))
        self.several = (self._masses[:, 2:] * (1 - none - one)[:, 2:]).sum(1, keepdims=True).clip(min=0)
        paid = n * self._pays
        first, second = (
            (self._masses * x)[:, 2:].sum(1, keepdims=True) for x in (paid - one, paid * (paid + 1 - self._pays) - one)
        )
        self.mean = (first / self.several).clip(min=2)
        self.variance = (second / self.several - self.mean**2).clip(min=0)
        self.top = top[:, None] * self._pays + 4 * np.sqrt(top[:, None] * self._pays * (1 - self._pays)) + 2

    def only(self, rows: np.ndarray) -> Self:
        picked = type(self).__new__(type(self))
        vars(picked).update({name: x if name == "_counts" else x[rows] for name, x in vars(self).items()})
        return picked

    def generating(self, z: np.ndarray, sums: np.ndarray) -> np.ndarray:
        whole = power_series(self._masses[sums], self._counts, 1 + self._pays[sums] * (z[:, 0] - 1))
        return ((whole - self.none[sums] - self.one[sums] * z[:, 0]) / self.several[sums])[:, None]


class Claims:
    """Each row's number of claims, their size and its terms. A row's table is made when first needed, and kept."""

    def __init__(self, frequency: Distribution, severity: Distribution, deductible: Array, limit: Array) -> None:
        self.frequency = frequency
        self.severity = severity
        self.deductible = deductible
        self.limit = limit
        self.is_whole = (
            severity._grid == Grid() and not (deductible % 1).any() and not (limit[limit < np.inf] % 1).any()
        )
        self.payment = Payment._of(severity, deductible[:, None], limit[:, None], self.is_whole)
        self._is_known = np.zeros(len(limit), bool)

    @cached_property
    def pays(self) -> np.ndarray:
        """The chance that a claim is over the deductible."""
        return self.severity.sf(self.deductible)

    @cached_property
    @xp.quiet
    def of_one(self) -> np.ndarray:
        """The mean and the mean square of what a claim pays, counting those that pay nothing."""
        mean, variance = self.payment._mean_and_var()
        return np.where(self.pays > 0, self.pays * np.stack([mean, variance + mean**2]), 0.0)

    @cached_property
    def of_count(self) -> np.ndarray:
        return self.frequency._mean_and_var()

    @cached_property
    @xp.quiet
    def means(self) -> np.ndarray:
        """The first of `moments`, which is quicker alone for a claim with no terms."""
        is_free = (self.deductible == 0) & np.isinf(self.limit) & (self.severity._support()[0][:, 0] >= 0)
        paid = self.severity.mean() if is_free.all() else np.where(is_free, self.severity.mean(), self.of_one[0])
        return self.frequency.mean() * paid

    @cached_property
    @xp.quiet
    def moments(self) -> np.ndarray:
        (count, variance), (mean, square) = self.of_count, self.of_one
        return np.stack(
            [
                count * mean,
                np.nan_to_num(count * square + (variance - count) * mean**2, False, np.inf, np.inf).clip(min=0),
            ]
        )

    @xp.quiet
    def cells(self, rows: np.ndarray) -> Cells:
        """Of what a claim pays. The first holds the claims that pay nothing."""
        deductible = self.deductible[rows]
        cells = Cells.of(self.severity[rows], deductible, deductible + self.limit[rows]).moved(-deductible)
        factor = self.of_one[0, rows] / cells.expectation
        return cells.moved(factor=np.where(np.isfinite(factor), factor, 1.0))

    @cached_property
    def _tables(self) -> np.ndarray:
        """The chances of no paid claim, of one and of several, then the quantiles of several."""
        return np.zeros((len(self.limit), 3 + len(LEVELS)))

    def tables(self, rows: np.ndarray) -> np.ndarray:
        for block in xp.runs(np.unique(rows[~self._is_known[rows]]), _ROWS_PER_BLOCK):
            counts = _SeveralClaims(self.frequency[block], self.pays[block])
            is_likely = counts.several[:, 0] > _LEAST_CHANCE
            self._tables[block, :3] = np.hstack([counts.none, counts.one, counts.several * is_likely[:, None]])
            if len(some := block[is_likely]):
                mass, mean, variance = (part[:, None, 1:] for part in self.cells(some))
                cells = Cells(mass / mass.sum(2, keepdims=True), mean, variance)
                counts = counts.only(is_likely)
                rest = self.moments[0, some] - counts.one[:, 0] * cells.expectation[:, 0]
                found = sum_quantiles(cells, counts, _LATTICE_SIZE)
                # Where several claims are rare, the mean's remainder is mostly rounding.
                wanted = np.where(
                    counts.several > 0.01, rest[:, None] / counts.several, counts.mean * cells.expectation
                )
                self._tables[some, 3:] = found.with_mean(wanted[:, 0], False).values
            self._is_known[block] = True
        return self._tables[rows]


def _from_table(name: str) -> Callable[..., Any]:
    return lambda self, *arguments, **options: getattr(self._whole, name)(*arguments, **options)


class CompoundSum(Distribution):
    """These rows of the `Claims`, as (n, 1). Its moments need no table."""

    _per_row = ("_rows",)
    _shared = ("_claims",)

    def _set(self, claims: Claims, rows: Array) -> None:
        self._claims = claims
        self._rows = rows
        self._grid = claims.payment._grid
        self._has_atoms = self._grid is None
        self._heavy = claims.payment._heavy
        self._n_components = Tabulated._n_components

    @cached_property
    def _whole(self) -> Core:
        rows = self._rows[:, 0]
        chances, values = np.split(self._claims.tables(rows), [3], 1)
        several: Core = Tabulated._of(values)
        several = several if self._grid is None else Rounded._of(several, self._grid)
        some = chances[:, 1:].sum(1, keepdims=True)
        weights = np.where(some > 0, chances[:, 1:] / some, [1.0, 0.0])
        paid = Mixture._of([self._claims.payment._take(rows), several], weights)
        return ZeroInflated._of(paid, (1 - some).clip(0, 1))

    def _moments(self) -> tuple[Array, Array]:
        mean, variance = self._claims.moments[:, self._rows]
        return mean, variance

    def _means(self) -> Array:
        return self._claims.means[self._rows]

    def _support(self) -> tuple[Array, Array]:
        return self._full(0.0), self._full(np.inf)

    _log_prob = _from_table("_log_prob")
    _log_atom = _from_table("_log_atom")
    _pdf = _from_table("_pdf")
    _cdf = _from_table("_cdf")
    _log_sf = _from_table("_log_sf")
    _ppf = _from_table("_ppf")
    _isf = _from_table("_isf")
    _bracket = _from_table("_bracket")
    _span = _from_table("_span")
    _partial = _from_table("_partial")
    _draw = _from_table("_draw")
    _knots = _from_table("_knots")
    _mode = _from_table("_mode")
    _peaks = _from_table("_peaks")
    _tail_shapes = _from_table("_tail_shapes")
