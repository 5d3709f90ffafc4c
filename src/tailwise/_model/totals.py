"""The distribution of a sum over a model's rows.

In each chunk, a small group's rows are drawn one by one, and a draw takes one member for all of them. A large group's
sum comes from a Fourier transform. Both then get the error of the labels' overall mean, which no number of rows
averages away.
"""

from typing import Any

import numpy as np
import pandas as pd

from tailwise._math import xp
from tailwise._model.groups import GroupTotals
from tailwise._model.large_groups import LargeGroups
from tailwise._model.output import EnsembleOutput
from tailwise._model.sums import KnownMean, tabulated
from tailwise.distributions import Distribution, Empirical
from tailwise.distributions._core import Core, Grid
from tailwise.distributions._fourier import Quantiles
from tailwise.distributions._tabulated import LEVELS, with_error

_MAX_DRAWS = 4000
_MIN_DRAWS = 1000
_DRAWS_IN_ALL = 4_000_000  # of single rows, in a chunk
_SMALL_GROUP = 100
_ROWS_PER_CHUNK = 12_000
_ROWS_PER_BLOCK = 1000
_SPREAD = np.array([0.1, 0.5, 0.9])


class Totals(GroupTotals):
    def __init__(self, n_training_rows: float) -> None:
        super().__init__()
        self._n_training_rows = n_training_rows
        self._rng = np.random.default_rng(0)
        self._waiting: list[tuple[EnsembleOutput, np.ndarray]] = []
        self._large = LargeGroups()
        self._draws: np.ndarray = np.zeros((0, 0, 0))
        """(groups, members, draws)"""

    def add(self, output: EnsembleOutput, columns: list[pd.Series]) -> None:
        output.watched._warn_if_mean_is_a_guess()
        self._waiting.append((output, self.number(columns, output.raw.shape[-1])))
        if sum(len(group) for _, group in self._waiting) >= _ROWS_PER_CHUNK:
            self._add_chunk()

    def _add_chunk(self) -> None:
        outputs, groups = zip(*self._waiting, strict=True)
        self._waiting = []
        output, group = EnsembleOutput.joined(outputs), np.concatenate(groups)
        is_drawn = np.bincount(group)[group] <= _SMALL_GROUP
        drawn = np.flatnonzero(is_drawn)[group[is_drawn].argsort(stable=True)]
        self._make_room(output, max(len(drawn), 1))
        for rows in xp.runs(drawn, _ROWS_PER_BLOCK):
            present, first = np.unique(group[rows], return_index=True)
            draws = np.moveaxis(output.members[rows].sample(self._draws.shape[-1], self._rng), 0, -1)
            self._draws[present] += np.add.reduceat(draws, first)
        if len(rest := np.flatnonzero(~is_drawn)):
            large = output[rest] if len(drawn) else output
            self._large.add(large, group[rest])
            self._is_large[group[rest]] = True
            np.add.at(self._of_members, group[rest], large.member_moments[0])
            np.add.at(self._disagreement, group[rest], large.uncertainty.epistemic)
        np.add.at(self._greatest, group, output.distribution.ppf(1) if output.target.has_trials else output.support[1])
        np.add.at(self._means, group, output.member_moments[0].mean(1))

    def _make_room(self, output: EnsembleOutput, n_drawn: int) -> None:
        fewest = _MIN_DRAWS if len(self.levels) < 20_000 else _MIN_DRAWS // 2
        n_draws = -(-int(np.clip(_DRAWS_IN_ALL // n_drawn, fewest, _MAX_DRAWS)) // output.n_members)
        if not len(self._draws):
            self._target = output.target
            self._least = output.support[0]
            self._level_sd = output.spread.level_sd
            self._draws = np.zeros((0, output.n_members, n_draws))
            self._of_members = np.zeros((0, output.n_members))
            self._is_large = np.zeros(0, bool)
            self._means, self._greatest, self._disagreement = np.zeros((3, 0))
        self._draws = self.grown(self._draws[..., :n_draws])
        for name in ("_of_members", "_is_large", "_means", "_greatest", "_disagreement"):
            setattr(self, name, self.grown(getattr(self, name)))

    @xp.quiet
    def distribution(self) -> Distribution:
        if self._waiting:
            self._add_chunk()
        parts: list[Core] = [] if self._is_large.all() else [self._drawn(np.flatnonzero(~self._is_large))]
        which = self._is_large * len(parts)
        if found := list(map(self._transformed, np.flatnonzero(self._is_large).tolist())):
            parts.append(tabulated(found, self._target.kind == "count", self._least < 0))
        return KnownMean.of(parts, which, self._means)

    def _drawn(self, groups: np.ndarray) -> Core:
        sums = self._draws[groups].reshape(len(groups), -1)
        factor, shift, deviation = (x[:, None] for x in self._error(groups, np.quantile(sums, _SPREAD, 1)))
        z = self._rng.normal(size=sums.shape[1])
        sums = (
            sums + shift + z * deviation if self._least < 0 else sums * factor * np.exp(deviation * (z - deviation / 2))
        )
        is_count = self._target.kind == "count"
        sums = (sums.round() if is_count else sums).clip(
            self._least * self.sizes[groups, None], self._greatest[groups, None]
        )
        drawn = Empirical(sums)
        drawn._grid, drawn._has_atoms = (Grid(), False) if is_count else (None, True)
        return drawn

    def _transformed(self, group: int) -> Quantiles:
        found = self._large.quantiles(group, self._draws[group])
        ends = self._least * self.sizes[group], self._greatest[group]
        values = found.values[0].clip(*ends)
        spread = np.interp((_SPREAD - found.zero) / (1 - found.zero), LEVELS, values, left=0.0)
        factor, shift, deviation = (x[0] for x in self._error(np.array([group]), spread[:, None]))
        # Each row's distribution has its own members' disagreement, but not how that goes together between rows.
        shared = max(self._of_members[group].var() - self._disagreement[group], 0)
        if self._least < 0:
            values = with_error(values + shift, np.sqrt(deviation**2 + shared), False)
        else:
            shared = np.log1p(shared / max(self._means[group], 1e-150) ** 2)
            values = with_error(values * factor, np.sqrt(deviation**2 + shared), True)
        return found._replace(values=values.clip(*ends)[None])

    def _error(self, groups: np.ndarray, spread: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the labels' overall mean: a factor, a shift, and a deviation, of the log unless labels are signed.

        Members learn from nearly the same rows, so their disagreement cannot show it.
        """
        sizes = self.sizes[groups]
        mean = self._means[groups]
        shortfall = np.zeros(len(groups))
        if self._level_sd is not None:
            deviation = self._level_sd * (sizes if self._target.positive is None else abs(mean))
        else:
            # The training rows' noise is taken to be like these rows'. On a long tail a sum is usually under its mean.
            # So was the training rows' sum, to which the means were fitted.
            low, middle, high = spread
            share = sizes / self._n_training_rows
            shortfall = (mean - middle) * np.minimum(share, np.cbrt(share))
            deviation = (high - low) / 2.56 * np.sqrt(share)
        if self._least < 0:
            return np.ones(len(groups)), shortfall, deviation
        mean = mean.clip(1e-300)
        log_variance = np.log1p((deviation / mean) ** 2)
        median = np.exp(log_variance / 2) if self._level_sd is None else 1.0
        return median / (1 - shortfall / mean).clip(0.5), shortfall, np.sqrt(log_variance)


class Total(Empirical):
    """Draws of a sum. Its mean is known exactly, and so agrees with the rows' own."""

    _per_row = ("_draws", "_mean")

    def __init__(self, draws: np.ndarray, mean: np.ndarray) -> None:
        super().__init__(draws)
        self._mean = mean[:, None]

    def _moments(self) -> tuple[Any, Any]:
        return self._mean, super()._moments()[1]
