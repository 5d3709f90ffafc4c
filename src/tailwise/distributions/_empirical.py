"""A distribution known by its draws."""

import math
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from tailwise._math import xp
from tailwise._math.moments import powers
from tailwise._math.search import searchsorted
from tailwise._math.xp import Array
from tailwise._utils.errors import InputError
from tailwise.distributions._base import Distribution
from tailwise.distributions._core import Grid
from tailwise.distributions._parameters import checked


class Empirical(Distribution):
    """Equal probability on each of a set of draws. Whole draws make it discrete.

    Parameters
    ----------
    draws : array_like of shape (..., n_draws)
        Finite values. Each row's run along the last axis.

    Examples
    --------
    >>> from tailwise.distributions import Empirical
    >>> Empirical([[1, 2, 2, 7], [0, 0, 1, 3]]).mean().tolist()
    [3.0, 1.0]
    """

    _per_row: ClassVar[tuple[str, ...]] = ("_draws",)

    def __init__(self, draws: ArrayLike) -> None:
        values = checked("draws", draws, "finite")
        if values.ndim == 0 or values.shape[-1] == 0:
            raise InputError(f"draws must have at least one entry on the last axis, but its shape is {values.shape}.")
        self.shape = values.shape[:-1]
        self._set(np.sort(values.reshape(-1, values.shape[-1])))

    def _set(self, ordered: Array) -> None:
        self._draws = ordered
        self._grid = None if bool((ordered % 1).any()) else Grid()
        self._has_atoms = self._grid is None
        self._n_components = 1 + ordered.shape[1] // self._least_points

    def _rank(self, y: Array, right: bool) -> Array:
        return searchsorted(self._draws, y, right=right)

    def _span(self) -> tuple[Array, Array]:
        return self._draws[:, :1], self._draws[:, -1:]

    _support = _span

    def _log_prob(self, y: Array) -> Array:
        return np.log(self._cdf(y) - self._below(y))

    _log_atom = _log_prob

    def _pdf(self, y: Array) -> Array:
        return np.zeros_like(y)

    def _knots(self) -> Array:
        return self._draws if self._grid is None else super()._knots()

    def _cdf(self, y: Array) -> Array:
        return self._rank(y, right=True) / self._draws.shape[1]

    def _ppf(self, q: Array) -> Array:
        return np.take_along_axis(self._draws, np.floor(q * self._draws.shape[1] - 1e-9).clip(min=0).astype(int), 1)

    def _sf(self, y: Array) -> Array:
        return self._mass(y, self._full(math.inf))

    def _isf(self, q: Array) -> Array:
        size = self._draws.shape[1]
        return np.take_along_axis(self._draws, (size - 1 - np.floor(q * size + 1e-9)).clip(min=0).astype(int), 1)

    def _partial(self, low: Array, high: Array, centre: Array, order: int) -> Array:
        if order == 0:
            count = (self._rank(high, right=True) - self._rank(low, right=True)).clip(min=0)
            return count[None] / self._draws.shape[1]
        windows = zip(*(xp.columns(part) for part in np.broadcast_arrays(low, high, centre)), strict=True)
        moments = [
            (powers(self._draws - about, order) * ((self._draws > start) & (self._draws <= end))).mean(-1)
            for start, end, about in windows
        ]
        return np.stack(moments, -1)

    def _moments(self) -> tuple[Array, Array]:
        return self._draws.mean(1, keepdims=True), self._draws.var(1, keepdims=True)

    def _distance(self, y: Array, power: int) -> Array:
        size = self._draws.shape[1]
        centre = self._draws[:, :1]
        draws = self._draws - centre
        rank = self._rank(y, right=True)
        running = np.pad(draws.cumsum(1), ((0, 0), (1, 0)))
        deviation = (
            (y - centre) * (2 * rank - size) + running[:, -1:] - 2 * np.take_along_axis(running, rank, 1)
        ) / size
        if power == 1:
            return deviation
        order = np.arange(1 - size, size, 2, dtype=float)
        return deviation - (draws * order).sum(1, keepdims=True) / size**2

    def _mode(self) -> Array:
        if self._grid is not None:
            return np.take_along_axis(self._draws, self._log_prob(self._draws).argmax(1, keepdims=True), 1)
        half = self._draws.shape[1] // 20  # the middle of the shortest run that holds a tenth of the draws
        widths = self._draws[:, 2 * half :] - self._draws[:, : self._draws.shape[1] - 2 * half]
        return np.take_along_axis(self._draws, widths.argmin(1, keepdims=True) + half, 1)
