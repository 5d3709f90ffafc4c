"""A distribution known by its draws."""

import math
from typing import ClassVar

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tailwise._math.moments import powers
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
        self._set(torch.from_numpy(np.sort(values.reshape(-1, values.shape[-1]))))

    def _set(self, ordered: Tensor) -> None:
        self._draws = ordered
        self._grid = None if bool(ordered.frac().any()) else Grid()
        self._has_atoms = self._grid is None
        self._n_components = 1 + ordered.shape[1] // self._least_points

    def _rank(self, y: Tensor, right: bool) -> Tensor:
        return torch.searchsorted(self._draws, y.contiguous(), right=right)

    def _span(self) -> tuple[Tensor, Tensor]:
        return self._draws[:, :1], self._draws[:, -1:]

    _support = _span

    def _log_prob(self, y: Tensor) -> Tensor:
        return (self._cdf(y) - self._below(y)).log()

    _log_atom = _log_prob

    def _pdf(self, y: Tensor) -> Tensor:
        return torch.zeros_like(y)

    def _knots(self) -> Tensor:
        return self._draws if self._grid is None else super()._knots()

    def _cdf(self, y: Tensor) -> Tensor:
        return self._rank(y, right=True).to(y.dtype) / self._draws.shape[1]

    def _ppf(self, q: Tensor) -> Tensor:
        return self._draws.gather(1, (q * self._draws.shape[1] - 1e-9).floor().clamp(min=0).long())

    def _sf(self, y: Tensor) -> Tensor:
        return self._mass(y, self._full(math.inf))

    def _isf(self, q: Tensor) -> Tensor:
        size = self._draws.shape[1]
        return self._draws.gather(1, (size - 1 - (q * size + 1e-9).floor()).clamp(min=0).long())

    def _partial(self, low: Tensor, high: Tensor, centre: Tensor, order: int) -> Tensor:
        if order == 0:
            count = (self._rank(high, right=True) - self._rank(low, right=True)).clamp(min=0)
            return count.to(low.dtype)[None] / self._draws.shape[1]
        windows = zip(*(part.split(1, 1) for part in torch.broadcast_tensors(low, high, centre)), strict=True)
        moments = [
            (powers(self._draws - about, order) * ((self._draws > start) & (self._draws <= end))).mean(-1)
            for start, end, about in windows
        ]
        return torch.stack(moments, -1)

    def _moments(self) -> tuple[Tensor, Tensor]:
        return self._draws.mean(1, keepdim=True), self._draws.var(1, correction=0, keepdim=True)

    def _distance(self, y: Tensor, power: int) -> Tensor:
        size = self._draws.shape[1]
        centre = self._draws[:, :1]
        draws = self._draws - centre
        rank = self._rank(y, right=True)
        running = torch.nn.functional.pad(draws.cumsum(1), (1, 0))
        deviation = ((y - centre) * (2 * rank - size) + running[:, -1:] - 2 * running.gather(1, rank)) / size
        if power == 1:
            return deviation
        order = torch.arange(1 - size, size, 2, dtype=y.dtype, device=y.device)
        return deviation - (draws * order).sum(1, keepdim=True) / size**2

    def _mode(self) -> Tensor:
        if self._grid is not None:
            return self._draws.gather(1, self._log_prob(self._draws).argmax(1, keepdim=True))
        half = self._draws.shape[1] // 20  # the middle of the shortest run that holds a tenth of the draws
        widths = self._draws[:, 2 * half :] - self._draws[:, : self._draws.shape[1] - 2 * half]
        return self._draws.gather(1, widths.argmin(1, keepdim=True) + half)
