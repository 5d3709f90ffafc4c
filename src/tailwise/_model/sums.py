"""The distribution of a total, from its quantiles and its exact mean, and a sample of rows that stands for many."""

from collections.abc import Sequence

import numpy as np

from tailwise._math.xp import Array
from tailwise.distributions import Distribution, Rounded, ZeroInflated
from tailwise.distributions._affine import Affine
from tailwise.distributions._core import Core, Grid
from tailwise.distributions._fourier import Quantiles
from tailwise.distributions._tabulated import Tabulated

LATTICE_SIZE = 2048


def systematic_sample(
    keys: np.ndarray, sizes: np.ndarray, order: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """At most so many rows of each key, evenly along `order` and in proportion to their sizes; and their weights."""
    rows = np.lexsort((order, keys))
    _, first, counts = np.unique(keys[rows], return_index=True, return_counts=True)
    rates = most * sizes[rows] / np.add.reduceat(sizes[rows], first).clip(min=1e-300).repeat(counts)
    rates[(counts <= most).repeat(counts)] = 1
    ends = rates.cumsum()
    ends -= (ends - rates)[first].repeat(counts)
    times = np.floor(ends + 0.5) - np.floor(ends - rates + 0.5)
    return rows[times > 0], times[times > 0] / rates[times > 0]


class Total(Affine):
    """Sums of rows, by Fourier transform or from draws. Each mean is exact, and so agrees with the rows' own."""

    _per_row = (*Affine._per_row, "_mean")
    _mean: Array

    @classmethod
    def of(cls, found: Sequence[Quantiles], means: np.ndarray, is_whole: bool, is_signed: bool) -> Distribution:
        table: Core = Tabulated._of(np.concatenate([one.values for one in found]))
        if is_whole:
            table = Rounded._of(table, Grid())
        if not is_signed:
            table = ZeroInflated._of(table, np.concatenate([one.zero for one in found])[:, None])
        ones = np.ones((len(means), 1))
        total = cls._of(table, 0 * ones, ones, table._grid)
        total._mean = means[:, None]
        return total

    def __repr__(self) -> str:
        return f"Total(shape={self.shape})"

    def _inner(self, y: Array, side: int = 1) -> Array:
        return y

    def _log_atom(self, y: Array) -> Array:
        return self._base._log_atom(y) if self._grid is None else self._base._log_prob(y)

    def _means(self) -> Array:
        return self._mean

    def _moments(self) -> tuple[Array, Array]:
        return self._mean, self._base._moments()[1]
