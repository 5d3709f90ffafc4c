"""What totals by Fourier transform share: a few rows that stand for many, and the distribution that comes of them."""

from collections.abc import Sequence

import numpy as np

from tailwise._math.xp import Array
from tailwise.distributions import Distribution, Rounded, ZeroInflated
from tailwise.distributions._affine import Affine
from tailwise.distributions._core import Core, Grid
from tailwise.distributions._fourier import Quantiles
from tailwise.distributions._joined import Joined
from tailwise.distributions._tabulated import Tabulated

LATTICE_SIZE = 2048


def systematic_sample(
    keys: np.ndarray, sizes: np.ndarray, order: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """At most so many rows of each key, evenly along `order` and in proportion to their sizes; and their weights."""
    rows = np.lexsort((order, keys))
    _, first, counts = np.unique(keys[rows], return_index=True, return_counts=True)
    chances = most * sizes[rows] / np.add.reduceat(sizes[rows], first).clip(min=1e-300).repeat(counts)
    chances[(counts <= most).repeat(counts)] = 1
    ends = chances.cumsum()
    ends -= (ends - chances)[first].repeat(counts)
    times = np.floor(ends + 0.5) - np.floor(ends - chances + 0.5)
    return rows[times > 0], times[times > 0] / chances[times > 0]


def tabulated(found: Sequence[Quantiles], is_whole: bool, is_signed: bool) -> Core:
    table: Core = Tabulated._of(np.concatenate([one.values for one in found]))
    table = Rounded._of(table, Grid()) if is_whole else table
    return table if is_signed else ZeroInflated._of(table, np.concatenate([one.zero for one in found])[:, None])


class KnownMean(Affine):
    """A total, whose mean is known exactly and so agrees with its rows' own."""

    _per_row = (*Affine._per_row, "_mean")
    _mean: Array

    @classmethod
    def of(cls, parts: Sequence[Core], which: np.ndarray, means: np.ndarray) -> Distribution:
        """`which` names each total's part."""
        whole = parts[0] if len(parts) == 1 else Joined._of(parts, which[:, None])
        ones = np.ones((len(means), 1))
        total = cls._of(whole, 0 * ones, ones, whole._grid)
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
