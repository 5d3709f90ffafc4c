"""The distribution of a sum over a model's rows.

A large group's sum comes from a Fourier transform, and a small group's from draws. Both then get the errors that the
rows share, which no number of rows averages away: that of the labels' overall mean, and the members' disagreement.
"""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from tailwise._math import xp
from tailwise._model.groups import GroupTotals
from tailwise._model.joint_draws import ROWS_PER_BLOCK, drawn_sums, n_draws_for, quantiles_of
from tailwise._model.large_groups import LargeGroups
from tailwise._model.output import EnsembleOutput
from tailwise._model.sums import Total
from tailwise.distributions import Distribution
from tailwise.distributions._fourier import Quantiles
from tailwise.distributions._tabulated import LEVELS, with_error

_SMALL_GROUP = 100
_ROWS_PER_CHUNK = 12_000
_SPREAD = np.array([0.1, 0.5, 0.9])


class Totals(GroupTotals):
    """A group's rows wait until there are more than `_SMALL_GROUP` of them, or until the last has come."""

    def __init__(self, n_training_rows: float) -> None:
        super().__init__()
        self._n_training_rows = n_training_rows
        self._waiting: list[tuple[EnsembleOutput, np.ndarray]] = []
        self._room = _ROWS_PER_CHUNK
        self._large = LargeGroups()
        self._sums: dict[str, np.ndarray] = {}

    def add(self, output: EnsembleOutput, columns: list[pd.Series]) -> None:
        output.watched._warn_if_mean_is_a_guess()
        group = self.number(columns, output.raw.shape[-1])
        self._target = output.target
        self._least, most = output.support
        self._level_sd = output.spread.level_sd
        terms = {"members": output.member_means, "disagreement": output.member_means.var(1)}
        terms["greatest"] = output.distribution.ppf(1) if output.target.has_trials else np.full(len(group), most)
        self.accumulate(self._sums, group, terms)
        self._waiting.append((output[:], group))  # without what it has cached
        self._room -= len(group)
        if self._room <= 0:
            self._pass_on(is_last=False)

    def _pass_on(self, is_last: bool) -> None:
        """To the Fourier transform. The rows that go on waiting are left in the order of their groups."""
        outputs, groups = zip(*self._waiting, strict=True)
        output, group = EnsembleOutput.joined(outputs), np.concatenate(groups)
        order = group.argsort(stable=True)
        is_ready = (self.sizes if is_last else np.bincount(group))[group[order]] > _SMALL_GROUP
        ready, rest = order[is_ready], order[~is_ready]
        for rows in xp.runs(ready, 2 * _ROWS_PER_CHUNK):
            self._large.add(output[rows], group[rows])
        self._waiting = [(output[rest], group[rest])]
        self._room = max(_ROWS_PER_CHUNK, len(rest))

    @xp.quiet
    def distribution(self) -> Distribution:
        self._pass_on(is_last=True)
        found = {group: self._transformed(group) for group in np.flatnonzero(self.sizes > _SMALL_GROUP).tolist()}
        found |= self._drawn(*self._waiting[0]) if len(found) < len(self.sizes) else {}
        in_order = [found[group] for group in range(len(found))]
        return Total.of(in_order, self._sums["members"].mean(1), self._target.kind == "count", self._least < 0)

    def _drawn(self, output: EnsembleOutput, group: np.ndarray) -> Iterator[tuple[int, Quantiles]]:
        rng = np.random.default_rng(0)
        n_draws = n_draws_for(group[:, None])
        blocks = xp.runs(np.arange(len(group)), ROWS_PER_BLOCK)
        means = np.concatenate([output[rows].member_means.mean(1) for rows in blocks])
        marginals = (output[rows].distribution for rows in blocks)
        scores = (rng.standard_normal(n_draws, np.float32) for _ in group)
        z = rng.standard_normal(n_draws)
        for number, draws in drawn_sums(marginals, means, scores, group[:, None]):
            correction, deviation = self._error(number, np.sort(draws)[(_SPREAD * n_draws).astype(int)])
            if self._least < 0:
                draws = draws + correction + deviation * z
            else:
                draws = draws * correction * np.exp(deviation * (z - deviation / 2))
            yield number, quantiles_of(draws.clip(*self._ends(number)), self._target.kind == "count", self._least < 0)

    def _transformed(self, group: int) -> Quantiles:
        found = self._large.quantiles(group)
        values = found.values[0].clip(*self._ends(group))
        spread = np.interp((_SPREAD - found.zero) / (1 - found.zero), LEVELS, values, left=0.0)
        correction, deviation = self._error(group, spread)
        values = with_error(
            values + correction if self._least < 0 else values * correction, deviation, self._least >= 0
        )
        return found._replace(values=values.clip(*self._ends(group))[None])

    def _ends(self, group: int) -> tuple[float, float]:
        return self._least * self.sizes[group], self._sums["greatest"][group]

    def _error(self, group: int, spread: np.ndarray) -> tuple[float, float]:
        """A factor and a deviation of the log or, if labels are signed, a shift and a deviation.

        Members learn from nearly the same rows, so their disagreement cannot show the error of the overall mean.
        """
        size = self.sizes[group]
        of_members = self._sums["members"][group]
        mean = of_members.mean()
        # Each row's distribution has its own members' disagreement, but not its covariance with other rows.
        shared = np.fmax(of_members.var() - self._sums["disagreement"][group], 0)
        shortfall = 0.0
        if self._level_sd is not None:
            deviation = self._level_sd * (size if self._target.positive is None else abs(mean))
        else:
            # The training rows' noise is taken to be like these rows'. On a long tail a sum is usually under its mean.
            # So was the training rows' sum, to which the means were fitted.
            low, middle, high = spread
            share = size / self._n_training_rows
            shortfall = (mean - middle) * min(share, np.cbrt(share))
            deviation = (high - low) / 2.56 * np.sqrt(share)
        if self._least < 0:
            return shortfall, np.sqrt(deviation**2 + shared)
        mean = max(mean, 1e-150)
        log_variance = np.log1p((deviation / mean) ** 2)
        median = np.exp(log_variance / 2) if self._level_sd is None else 1.0
        return median / max(1 - shortfall / mean, 0.5), np.sqrt(log_variance + np.log1p(shared / mean**2))
