"""The distribution of a sum over rows.

A draw takes one member for all rows, so the members' disagreement does not average away. In each chunk, a small
group's rows are drawn one by one. Of a large group only the widest are, and the rest are one sum with their mean and
variance, apart from a long tail's jumps. Each draw also takes its own value of the labels' overall level.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from tailwise._data.target.stats import TargetStats
from tailwise._methods.families.base import POSITIVE
from tailwise._model.jumps import draw_jumps
from tailwise._model.output import EnsembleOutput
from tailwise._utils import InputError
from tailwise._utils.limits import MAX_TOTALS
from tailwise.distributions import Distribution, DoublePoisson, Empirical, NegativeBinomial, Normal

_MAX_DRAWS = 4000
_MIN_DRAWS = 1000
_DRAWS_IN_ALL = 4_000_000  # of single rows, in a chunk
_SMALL_GROUP = 100
_WIDEST_ROWS = 30
_ROWS_PER_BLOCK = 1000


class Totals:
    def __init__(self, n_training_rows: float) -> None:
        self._n_training_rows = n_training_rows
        self._rng = np.random.default_rng(0)
        self.sizes: np.ndarray = np.zeros(0, np.int64)
        self.levels: dict[tuple[Any, ...], int] = {}
        """Each total's number, in the order that their rows first appear."""

    @classmethod
    def check_levels(cls, chunks: Iterable[list[pd.Series]]) -> None:
        """Refuse too many totals before a row is predicted. Each chunk is the columns to total by."""
        counter = cls(0)
        for columns in filter(None, chunks):
            counter.number(columns, len(columns[0]))

    def add(self, output: EnsembleOutput, columns: list[pd.Series]) -> None:
        """There is a total for each combination of these columns' levels."""
        group = self.number(columns, output.raw.shape[-1])
        output.watched._warn_if_mean_is_a_guess()
        order = np.lexsort((-output.body.member_moments[1].mean(1), group))
        rank = np.arange(len(group)) - np.searchsorted(group[order], group[order])
        is_drawn = (rank < _WIDEST_ROWS) | (np.bincount(group)[group[order]] <= _SMALL_GROUP)
        drawn = order[is_drawn]
        rest = order[~is_drawn]
        self._make_room(output, len(drawn))
        n_draws = self._draws.shape[-1]
        for start in range(0, len(drawn), _ROWS_PER_BLOCK):
            rows = drawn[start : start + _ROWS_PER_BLOCK]
            present, first = np.unique(group[rows], return_index=True)
            draws = np.moveaxis(output.members[rows].sample(n_draws, self._rng), 0, -1)
            self._draws[present] += np.add.reduceat(draws, first)
        moments = output.member_moments[:, rest]
        if len(rest) and (output.spread.tails or output.recipe.is_pooled or output.recipe.family.support == POSITIVE):
            present, numbers = np.unique(group[rest], return_inverse=True)
            moments, jumps = draw_jumps(output, rest, numbers, n_draws, self._rng)
            self._draws[present] += jumps
        np.add.at(self.sizes, group, 1)
        np.add.at(self._greatest, group, output.distribution.ppf(1) if output.target.has_trials else output.support[1])
        np.add.at(self._rest, group[rest], moments.swapaxes(0, 1))
        np.add.at(self._means, group, output.member_moments[0].mean(1))

    def number(self, columns: list[pd.Series], n_rows: int) -> np.ndarray:
        codes = np.zeros(n_rows, np.int64)
        for column in columns:
            codes = pd.factorize(codes * (n_rows + 1) + pd.factorize(column)[0] + 1)[0]
        firsts = np.unique(codes, return_index=True)[1]
        values = [[np.nan if pd.isna(x) else x for x in column.iloc[firsts].tolist()] for column in columns]
        keys = zip(*values, strict=True) if columns else [()]
        numbers = np.array([self.levels.setdefault(key, len(self.levels)) for key in keys])
        if len(self.levels) > MAX_TOTALS:
            raise InputError(
                f"there may be {MAX_TOTALS:,} totals, but the columns have at least {len(self.levels):,} levels. "
                "Total by coarser columns, or split the table."
            )
        return numbers[codes]

    def _make_room(self, output: EnsembleOutput, n_drawn: int) -> None:
        n_draws = np.clip(
            _DRAWS_IN_ALL // n_drawn, _MIN_DRAWS if len(self.levels) < 20_000 else _MIN_DRAWS // 2, _MAX_DRAWS
        )
        n_draws = -(-int(n_draws) // output.n_members)
        if not len(self.sizes):
            self._target = output.target
            self._least = output.support[0]
            self._level_sd = output.spread.level_sd
            self._draws: np.ndarray = np.zeros((0, output.n_members, n_draws))
            self._rest = np.zeros((0, 2, output.n_members))
            self._means: np.ndarray = np.zeros(0)
            self._greatest: np.ndarray = np.zeros(0)
        more = (0, len(self.levels) - len(self.sizes))
        self._draws, self._rest = (np.pad(x, (more, (0, 0), (0, 0))) for x in (self._draws[..., :n_draws], self._rest))
        self._means, self._greatest, self.sizes = (np.pad(x, more) for x in (self._means, self._greatest, self.sizes))

    def distribution(self) -> Distribution:
        sums = self._draws.copy()
        large = self._rest[:, 1].any(1)
        rest = _matching(self._target, self._rest[large, 0], self._rest[large, 1], sums.shape[-1], self._rng)
        sums[large] += np.moveaxis(rest, 0, -1)
        sums[~large] += self._rest[~large, 0, :, None]
        sums = self._with_level_error(sums).reshape(len(sums), -1)
        low = self._least * self.sizes[:, None]
        high = self._greatest[:, None]
        return Total((sums.round() if self._target.kind == "count" else sums).clip(low, high), self._means)

    def _with_level_error(self, sums: np.ndarray) -> np.ndarray:
        """Members learn from nearly the same rows, so their disagreement cannot show the error of those rows' level."""
        z = self._rng.normal(size=sums.shape[1:])
        sizes = self.sizes[:, None, None]
        if self._level_sd is None:
            return self._with_sampling_error(sums, z)
        if self._target.positive is None:
            return sums + z * self._level_sd * sizes
        return sums * np.exp(self._level_sd * z - self._level_sd**2 / 2)

    def _with_sampling_error(self, sums: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The training rows' noise is taken to be like these rows'.

        On a long tail a sum is usually under its mean. So was the training rows' sum, to which the means were fitted.
        """
        share = self.sizes[:, None, None] / self._n_training_rows
        low, middle, high = np.quantile(sums, [0.1, 0.5, 0.9], axis=2, keepdims=True)
        mean = self._means[:, None, None]
        shortfall = (mean - middle.mean(1, keepdims=True)) * np.minimum(share, np.cbrt(share))
        deviation = (high - low) / 2.56 * np.sqrt(share)
        if self._least < 0:
            return sums + shortfall + z * deviation
        mean = mean.clip(1e-300)
        return sums / (1 - shortfall / mean).clip(0.5) * np.exp(z * np.sqrt(np.log1p((deviation / mean) ** 2)))


class Total(Empirical):
    """Draws of a sum. Its mean is known exactly, and so agrees with the rows' own."""

    _per_row = ("_draws", "_mean")

    def __init__(self, draws: np.ndarray, mean: np.ndarray) -> None:
        super().__init__(draws)
        self._mean = 0 * self._draws[:, :1]
        np.asarray(self._mean)[:, 0] = mean

    def _moments(self) -> tuple[Any, Any]:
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
