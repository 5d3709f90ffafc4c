"""The distribution of a sum over rows.

A draw takes one member for all rows, so the members' disagreement does not average away. In each chunk, a group's
hundred rows of greatest variance are drawn one by one, and the rest as one sum with their mean and variance.
"""

import numpy as np
import pandas as pd
import torch

from tailwise._data.target.stats import TargetStats
from tailwise._model.output import EnsembleOutput
from tailwise._utils import InputError
from tailwise._utils.limits import MAX_TOTALS
from tailwise.distributions import Distribution, DoublePoisson, Empirical, NegativeBinomial, Normal

_MAX_DRAWS = 4000
_MIN_DRAWS = 500
_DRAWS_IN_ALL = 10_000_000
_DRAWN_ROWS = 100
_ROWS_PER_BLOCK = 1000


class Totals:
    def __init__(self, n_training_rows: int) -> None:
        self._n_training_rows = n_training_rows
        self._rng = np.random.default_rng(0)
        self.sizes = np.zeros(0, np.int64)
        self.levels = pd.Index([], object)

    def add(self, output: EnsembleOutput, levels: pd.Series) -> None:
        """There is a total for each level, in the order that they first appear."""
        codes, distinct = pd.factorize(levels, use_na_sentinel=False)
        self.levels = self.levels.append(distinct.astype(object)).unique()
        group = self.levels.get_indexer(distinct.astype(object))[codes]
        self._make_room(output, len(self.levels))
        means, variances = output.member_moments
        order = np.lexsort((-variances.mean(1), group))
        rank = np.arange(len(group)) - np.searchsorted(group[order], group[order])
        drawn = order[rank < _DRAWN_ROWS]
        rest = order[rank >= _DRAWN_ROWS]
        for start in range(0, len(drawn), _ROWS_PER_BLOCK):
            rows = drawn[start : start + _ROWS_PER_BLOCK]
            present, first = np.unique(group[rows], return_index=True)
            draws = np.moveaxis(output.members[rows].sample(self._draws.shape[-1], self._rng), 0, -1)
            self._draws[present] += np.add.reduceat(draws, first)
        np.add.at(self.sizes, group, 1)
        np.add.at(self._rest, group[rest], np.stack([means[rest], variances[rest]], 1))
        np.add.at(self._whole, group, np.stack([means, variances], 1))

    def _make_room(self, output: EnsembleOutput, n_groups: int) -> None:
        if n_groups > MAX_TOTALS:
            raise InputError(f"there may be {MAX_TOTALS:,} totals, but the column has more levels than that.")
        n_members = output.n_members
        more = n_groups - len(self.sizes)
        n_draws = -(-int(np.clip(_DRAWS_IN_ALL // n_groups, _MIN_DRAWS, _MAX_DRAWS)) // n_members)
        if not len(self.sizes):
            self._target = output.target
            self._support = output.support
            self._draws = np.zeros((0, n_members, n_draws))
            self._rest, self._whole = np.zeros((2, 0, 2, n_members))
        arrays = (self._draws[..., :n_draws], self._rest, self._whole)
        self._draws, self._rest, self._whole = (np.pad(array, ((0, more), (0, 0), (0, 0))) for array in arrays)
        self.sizes = np.pad(self.sizes, (0, more))

    def distribution(self) -> Distribution:
        sums = self._draws.copy()
        sizes = self.sizes[:, None]
        large = self._rest[:, 1].any(1)
        # Members learn from nearly the same rows, so they share the sampling error of the training rows' level.
        # Their disagreement cannot show it, and over a large group it outgrows the noise.
        variance = self._rest[:, 1] + sizes * self._whole[:, 1] / self._n_training_rows
        rest = _matching(self._target, self._rest[large, 0], variance[large], sums.shape[-1], self._rng)
        sums[large] += np.moveaxis(rest, 0, -1)
        sums[~large] += self._rest[~large, 0, :, None]
        low, high = self._support
        return _Total(sums.reshape(len(sizes), -1).clip(low * sizes, high * sizes), self._whole[:, 0].mean(1))


class _Total(Empirical):
    """Draws of a sum. Its mean is known exactly, and so agrees with the rows' own."""

    _per_row = ("_draws", "_mean")

    def __init__(self, draws: np.ndarray, mean: np.ndarray) -> None:
        super().__init__(draws)
        self._mean = torch.from_numpy(mean)[:, None]

    def _moments(self) -> tuple[torch.Tensor, torch.Tensor]:
        return self._mean, super()._moments()[1]


def _matching(
    target: TargetStats, mean: np.ndarray, variance: np.ndarray, n_draws: int, rng: np.random.Generator
) -> np.ndarray:
    """Draws with this mean and variance, and with the skew that a sum of counts or amounts has."""
    variance = variance.clip(1e-300)
    if not mean.size:
        return np.zeros((n_draws, *mean.shape))
    if target.kind == "count":
        mean = mean.clip(1e-12)
        wide = NegativeBinomial(mean, (variance - mean).clip(0) / mean**2).sample(n_draws, rng)
        narrow = DoublePoisson.from_mean(mean, (mean / variance).clip(1, 1e4)).sample(n_draws, rng)
        return np.where(variance > mean, wide, narrow)
    if target.positive is not None and (mean > 0).all():
        return rng.gamma(mean**2 / variance, variance / mean, (n_draws, *mean.shape))
    return Normal(mean, np.sqrt(variance)).sample(n_draws, rng)
