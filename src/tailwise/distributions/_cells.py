"""A distribution cut into a few hundred narrow cells, which reach far into its tails."""

from typing import NamedTuple, Self

import numpy as np

from tailwise._math import xp
from tailwise.distributions._base import Distribution

_SHARES_ABOVE = np.array([1 - 1e-4, 0.99, 0.9, 0.7, 0.5, 0.3, 0.1, 0.03, *0.1 ** np.arange(2, 10), 1e-11, 1e-13])
_FAR_LEFT = 0.1 ** np.array([11, 9, 7, 6, 5])
_LEAST_OF_COUNTS = 1e-6  # further out, a count's quantiles are slow, and its tail is short
_CELLS_PER_GAP = 16


class Cells(NamedTuple):
    """Each is uniform. They are on the last axis, in any order."""

    mass: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    @xp.quiet
    def of(cls, distribution: Distribution, low: np.ndarray, high: np.ndarray, per_gap: int = _CELLS_PER_GAP) -> Self:
        """Of each row's value, clipped to its own ends. The first cell is the mass at the lower end."""
        kept = np.where(np.isinf(low), 1.0, _survival(distribution, low))
        knots = _knots(distribution, kept, bool(np.isinf(low).any()), per_gap).clip(low, high)
        survival = np.minimum.accumulate(np.minimum(_survival(distribution, knots), kept))
        grid = distribution._grid
        if grid is None:
            width = np.diff(knots, axis=0)
            middle = knots[1:] - width / 2
            variance = width**2 / 12
        else:
            index = np.floor(grid.index(knots))
            width = np.diff(index, axis=0)
            middle = grid.origin + grid.step * (index[1:] - (width - 1) / 2)
            variance = grid.step**2 * (width**2 - 1).clip(min=0) / 12
        if grid is None:  # the last cell holds what the mean owes to the far tail
            beyond = distribution.expected_excess(knots[-1]) / survival[-1]
            top = np.minimum(knots[-1] + np.where(np.isfinite(beyond), beyond, 0.0), high)
        else:
            top = np.minimum(knots[-1] + grid.step, high)
        none = np.zeros((1, len(kept)))
        masses = [1 - kept[None], kept - survival[:1], -np.diff(survival, axis=0), survival[-1:]]
        means = [np.where(np.isinf(low), knots[0], low)[None], knots[:1], middle, top[None]]
        return cls(*(np.concatenate(parts).T for parts in (masses, means, [none, none, variance, none])))

    @property
    def expectation(self) -> np.ndarray:
        return (self.mass * self.mean).sum(-1)

    def moved(self, shift: np.ndarray | float = 0.0, factor: np.ndarray | float = 1.0) -> Self:
        """Of (Y + shift) × factor, with one of each for each row."""
        shift, factor = (np.asarray(x)[..., None] for x in (shift, factor))
        return type(self)(self.mass, (self.mean + shift) * factor, self.variance * factor**2)


def _survival(distribution: Distribution, y: np.ndarray) -> np.ndarray:
    return 1 - distribution.cdf(y) if distribution.discrete else distribution.sf(y)


def _knots(distribution: Distribution, kept: np.ndarray, is_open: bool, per_gap: int) -> np.ndarray:
    """(knots, rows): quantiles, with even ratios between them, or even steps across 0."""
    shares = np.r_[1 - _FAR_LEFT if is_open else [], _SHARES_ABOVE][:, None] * kept
    if distribution.discrete:
        anchors = distribution.ppf((1 - shares).clip(_LEAST_OF_COUNTS, 1 - _LEAST_OF_COUNTS))
    else:
        anchors = distribution.isf(shares.clip(1e-300, 1 - 1e-15))
    anchors = np.maximum.accumulate(anchors)
    start, end = anchors[:-1, None], anchors[1:, None]
    share = np.arange(per_gap)[:, None] / per_gap
    inner = np.where(start * end > 0, start * (end / start) ** share, start + (end - start) * share)
    # A bound's own mass gets a cell that has no width.
    last = anchors[-1:]
    just_under = last - 1e-12 * abs(last)
    return np.concatenate([np.minimum(inner.reshape(-1, len(kept)), just_under), just_under, last])


class PooledCells:
    """Weighted cells of many rows, merged where their values are within 2% of each other, under whole-number keys."""

    _PER_OCTAVE = 32
    _N_BINS = 1 << 17

    def __init__(self) -> None:
        self._keys = np.zeros(0, np.int64)
        self._sums = np.zeros((3, 0))

    @xp.quiet
    def add(self, cells: Cells, weights: np.ndarray, keys: np.ndarray) -> None:
        mass = cells.mass * weights[:, None]
        octaves = np.log2(abs(cells.mean)).clip(-500, 500) + 501
        bins = (np.sign(cells.mean) * np.floor(self._PER_OCTAVE * octaves)).astype(np.int64)
        used = mass > 0
        whole = np.concatenate([self._keys, (keys[:, None] * self._N_BINS + self._N_BINS // 2 + bins)[used]])
        terms = np.stack([mass, mass * cells.mean, mass * (cells.variance + cells.mean**2)])[:, used]
        self._keys, places = np.unique(whole, return_inverse=True)
        self._sums = np.array([np.bincount(places, term, len(self._keys)) for term in np.hstack([self._sums, terms])])

    def __getitem__(self, keys: np.ndarray) -> Cells:
        """A row for each key, whose masses add up to 1."""
        first, end = self._keys.searchsorted([keys * self._N_BINS, (keys + 1) * self._N_BINS])
        places = first[:, None] + np.arange((end - first).max())
        is_own = places < end[:, None]
        mass, total, square = self._sums[:, np.where(is_own, places, first[:, None])]
        mean = total / mass
        variance = np.where(square / mass > (1 + 1e-12) * mean**2, square / mass - mean**2, 0.0)
        return Cells(mass * is_own / (mass * is_own).sum(1, keepdims=True), mean, variance)
