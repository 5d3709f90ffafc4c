"""The forecasts from one origin: a distribution for each series and step, and paths through them."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from tailwise._data.columns.frame import find
from tailwise._data.columns.schema import as_numbers
from tailwise._forecasting.exports import to_periods
from tailwise._forecasting.predictions import Predictions
from tailwise._math import xp
from tailwise._model.columns import beside, quantile_columns
from tailwise._model.groups import Groups
from tailwise._model.joint_draws import ROWS_PER_BLOCK, drawn_sums, n_draws_for, quantiles_of
from tailwise._model.output import split_variance
from tailwise._model.predictor import check_coverage
from tailwise._model.sums import Total
from tailwise._series import placing
from tailwise._series.dependence import Dependence
from tailwise._series.launches import Launches
from tailwise._series.model import SeriesOutput
from tailwise._utils import InputError
from tailwise.distributions import Distribution

STEP = "step"
Steps = int | tuple[int, int] | str | None
_TO_TOTAL = "to total by, which must be the time or constant within each series"
_CELLS_PER_BLOCK = 2_000_000
_ENOUGH_TO_RANK = 64


class Forecast:
    """What `Forecaster.forecast` returns. Its rows are series after series, each step after step.

    Attributes
    ----------
    left_out : dict
        The reason for each series that has no forecast, by its name.
    """

    left_out: dict[Any, str]
    _predictions: Predictions
    _index: pd.DataFrame
    """The series' columns and the time."""
    _horizon: int
    _steps: np.ndarray
    _attributes: pd.DataFrame
    """The static columns as the user gave them, for each series."""
    _explanation: dict[str, np.ndarray]
    """The parts of the smoothing forecast, for the rows that the model forecasts."""
    _names: np.ndarray
    _groups: list[np.ndarray]
    _recent: pd.DataFrame
    """Each series' latest labels, with a column for each time."""

    @classmethod
    def _of(cls, predictions: Predictions, left_out: dict[Any, str], **parts: Any) -> Self:
        forecast = cls()
        vars(forecast).update({f"_{name}": part for name, part in parts.items()}, _predictions=predictions)
        forecast.left_out = left_out
        return forecast

    def __repr__(self) -> str:
        return f"Forecast({len(self._names):,} series, {self._horizon} steps)"

    @property
    def dist(self) -> Distribution:
        """One distribution for each row of `to_frame`.

        Returns
        -------
        tailwise.distributions.Distribution of shape (rows,)
            Its own `sample` draws the rows independently.
        """
        return self._predictions.distribution

    def to_frame(self, quantiles: ArrayLike = (), coverage: float = 0.9) -> pd.DataFrame:
        """Give a row for each series and step.

        Parameters
        ----------
        quantiles : array-like of float, default=()
            Probabilities for more columns, such as [0.05, 0.95] for `q0.05` and `q0.95`.
        coverage : float, default=0.9
            The share that `lower` and `upper` should hold.

        Returns
        -------
        pandas.DataFrame
            The series, the time and `step`, and then the columns of `tailwise predict`.
        """
        return self._frame(lambda dist: quantile_columns(dist, np.ravel(quantiles).tolist()), coverage)

    def _frame(self, more: Callable[[Distribution], dict[str, np.ndarray]], coverage: float) -> pd.DataFrame:
        check_coverage(coverage)
        chunks = []
        for predictions in self._predictions.chunks():
            dist = predictions.distribution
            means, variances = predictions.member_moments
            uncertainty = split_variance(means, variances)
            lower, median, upper = dist.ppf([[(1 - coverage) / 2], [0.5], [(1 + coverage) / 2]])
            columns = {
                "prediction": dist.mode() if predictions.fitted.model.point == "mode" else means.mean(1),
                "mean": means.mean(1),
                "median": median,
                "sd": np.sqrt(uncertainty.total),
                "lower": lower,
                "upper": upper,
                "aleatoric_var": uncertainty.aleatoric,
                "epistemic_var": uncertainty.epistemic,
                "ood_score": predictions.ood_score(),
            }
            chunks.append(columns | more(dist))
        columns = {name: np.concatenate([chunk[name] for chunk in chunks]) for name in chunks[0]}
        return beside(self._index, {STEP: self._steps} | columns)

    @cached_property
    def _parts(self) -> dict[str, np.ndarray]:
        """They add up to the means. A new product has only a base."""
        means = self._predictions.means
        is_modelled = self._predictions.is_from(SeriesOutput)
        parts = {"base": means.copy()}
        for name, values in self._explanation.items():
            parts.setdefault(name, np.zeros(len(means)))[is_modelled] = values
        return parts | {"other": means - sum(parts.values())}

    @cached_property
    def _persistence(self) -> np.ndarray:
        """The correlation between a series' steps that comes on top of the copula's."""
        found = np.zeros(len(self._steps))
        for source in self._predictions.sources:
            if isinstance(source, Launches):
                found[self._predictions.is_from(Launches)] = source.persistence
        return found

    def explain(self) -> pd.DataFrame:
        """Split each mean into a base and parts that add up to it, in the target's unit.

        Returns
        -------
        pandas.DataFrame
            The series, the time and `step`. Then `base`, the series' usual value in its latest steps; `level`, for how
            far it now stands from that; `trend`; a part for each season, for `holidays`, for a `day of the month` and
            for each known column; `other`, which is what the network adds; and their sum, `mean`.
        """
        return beside(self._index, {STEP: self._steps, **self._parts, "mean": self._predictions.means})

    def sample(self, size: int, random_state: int | np.random.Generator | None = None) -> np.ndarray:
        """Draw paths, which are dependent across steps and series as the validation errors were.

        Parameters
        ----------
        size : int
            The number of paths.
        random_state : int or numpy.random.Generator, default=None
            The seed or the generator. By default the draws differ from call to call.

        Returns
        -------
        ndarray of shape (size, rows)
            Each column has the distribution of that row of `dist`.
        """
        if not isinstance(size, Integral) or size < 1:
            raise InputError(f"size must be a whole number of paths, at least 1, but it is {size!r}.")
        rng = np.random.default_rng(random_state)
        n_draws = max(size, _ENOUGH_TO_RANK)
        paths = np.empty((size, len(self._steps)))
        for rows, z in self._scores(n_draws, rng):
            ordered = placing.ordered_draws(self._predictions[rows].distribution, n_draws, rng)
            draws = np.empty_like(ordered)
            np.put_along_axis(draws, z.argsort(1), ordered, 1)
            paths[:, rows] = draws[:, :size].T
        return paths

    @property
    def _dependence(self) -> Dependence:
        assert self._predictions.fitted.dependence is not None
        return self._predictions.fitted.dependence

    def _scores(self, n_draws: int, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some rows at a time, in order, with the copula's normal scores as (rows, draws)."""
        size = max(1, _CELLS_PER_BLOCK // (n_draws * self._predictions.fitted.plan.horizon))
        every_row = np.arange(len(self._steps)).reshape(-1, self._horizon)
        for series, z in self._dependence.draw(self._names, self._groups, n_draws, size, rng):
            z = z[..., : self._horizon]
            if (persistence := self._persistence[every_row[series]][:, None]).any():
                z = np.sqrt(1 - persistence) * z + np.sqrt(persistence) * rng.standard_normal((len(z), n_draws, 1))
            yield every_row[series].ravel(), z.swapaxes(1, 2).reshape(-1, n_draws)

    def total(
        self, by: str | Sequence[str] | None = None, steps: Steps = None
    ) -> Distribution | dict[Any, Distribution]:
        """Predict the distribution of a sum over steps and series, from the paths.

        Parameters
        ----------
        by : str or list of str, default=None
            Columns that name the series, static columns, the time or "step". There is a total for each combination.
            None gives one total of everything.
        steps : int, (int, int) or str, default=None
            How many of the first steps to add up, or the first and the last step, or a static column with each series'
            own lead time. None is all.

        Returns
        -------
        tailwise.distributions.Distribution or dict
            One distribution or, with `by`, a dict of them by group. For a list of columns, the keys are tuples.
        """
        is_one = isinstance(by, str) or not np.iterable(by)
        levels, sums = self._totals([] if by is None else [by] if is_one else list(by), steps)  # type: ignore[list-item]
        return sums[0] if by is None else {key[0] if is_one else key: sums[k] for key, k in levels.levels.items()}

    def aggregate(
        self,
        levels: Sequence[Sequence[str] | str],
        freq: str | None = None,
        quantiles: ArrayLike = (),
        coverage: float = 0.9,
    ) -> pd.DataFrame:
        """Give the totals of a hierarchy, from one set of paths. The means add up from each tier to the next.

        Parameters
        ----------
        levels : list of lists of str
            The columns to total by at each tier, such as [[], ["region"], ["region", "store"]].
        freq : str, default=None
            The periods to add the steps up to, such as "W" or "M". None keeps each step.
        quantiles : array-like of float, default=()
            Probabilities for more columns, as in `to_frame`.
        coverage : float, default=0.9
            The share that `lower` and `upper` should hold.

        Returns
        -------
        pandas.DataFrame
            The tiers' columns, which are missing where a total runs over them, the time at which each period starts,
            its first `step`, the number of its `steps` that were forecast, and then the columns of `to_frame`.
        """
        check_coverage(coverage)
        if isinstance(levels, str) or not len(levels):
            raise InputError(f'levels must be a list of lists of columns, such as [[], ["region"]], not {levels!r}.')
        time = self._predictions.fitted.layout.time
        table = self._table
        if freq is not None:
            table = table.assign(**{time: to_periods(pd.Index(table[time]), freq).to_timestamp()})
        names = [find(table, [level] if isinstance(level, str) else level, _TO_TOTAL) for level in levels]
        rows = np.arange(len(table))
        member_means = pd.DataFrame(self._predictions.member_means)
        ood_score = pd.Series(np.concatenate([chunk.ood_score() for chunk in self._predictions.chunks()]))
        groups = [Groups().number([table[name] for name in [*level, time]], len(table)) for level in names]
        parts = []
        for level, group, sums in zip(names, groups, self._sums(groups, rows), strict=True):
            lower, median, upper = sums.ppf([[(1 - coverage) / 2], [0.5], [(1 + coverage) / 2]])
            epistemic = np.minimum(member_means.groupby(group).sum().to_numpy().var(1), sums.var())
            steps = table[STEP].groupby(group)
            columns = {STEP: steps.min().to_numpy(), "steps": steps.nunique().to_numpy()}
            columns |= {"prediction": sums.mean(), "mean": sums.mean(), "median": median, "sd": sums.std()}
            columns |= {"lower": lower, "upper": upper, "aleatoric_var": sums.var() - epistemic}
            columns |= {"epistemic_var": epistemic, "ood_score": ood_score.groupby(group).mean().to_numpy()}
            keys = table[list(dict.fromkeys([*level, time]))].iloc[np.unique(group, return_index=True)[1]]
            keys = keys.astype(dict.fromkeys(set(level) - {time}, object))
            parts.append(beside(keys, columns | quantile_columns(sums, np.ravel(quantiles).tolist())))
        whole = pd.concat(parts, ignore_index=True)
        first = [
            name for name in dict.fromkeys(name for level in names for name in level) if name != time and name in whole
        ]
        return whole[[*first, *whole.columns.drop(first)]]

    @cached_property
    def _table(self) -> pd.DataFrame:
        """What each row can be totalled by."""
        attributes = self._attributes.iloc[np.arange(len(self._steps)) // self._horizon].reset_index(drop=True)
        return pd.DataFrame({STEP: self._steps}).assign(**attributes).assign(**self._index)

    def _rows_within(self, steps: Steps) -> np.ndarray:
        ends: Any = (1, self._horizon if steps is None else steps)
        if isinstance(steps, str):
            ends = (1, as_numbers(self._table[find(self._table, [steps], "of lead times, one for each series")[0]]))
        elif isinstance(steps, tuple | list) and len(steps) == 2:
            ends = steps
        first, last = (np.asarray(end) for end in ends)
        is_whole = all(end.dtype.kind in "iuf" and (end == end.round()).all() for end in (first, last))
        if not is_whole or not ((first >= 1) & (first <= last) & (last <= self._horizon)).all():
            raise InputError(
                f"steps must be a whole number from 1 to the horizon, {self._horizon}, or a pair or a column of such "
                f"numbers, but it is {steps!r}."
            )
        return np.flatnonzero((self._steps >= first) & (self._steps <= last))

    def _totals(self, by: list[str], steps: Steps) -> tuple[Groups, Distribution]:
        used = self._rows_within(steps)
        levels = Groups()
        group = levels.number([self._table[name].iloc[used] for name in find(self._table, by, _TO_TOTAL)], len(used))
        levels.sizes = np.bincount(group)
        return levels, self._sums([group], used)[0]

    def _sums(self, groupings: list[np.ndarray], used: np.ndarray) -> list[Distribution]:
        """Each grouping numbers the totals of the rows that are used."""
        starts = np.cumsum([0, *(group.max() + 1 for group in groupings)])
        sums = np.column_stack(groupings) + starts[:-1]
        plan = self._predictions.fitted.plan
        n_scores = max(len(self._names), len(self._dependence.names)) * plan.horizon
        n_draws = min(n_draws_for(sums, n_scores), self._dependence.most_draws)
        is_used = np.isin(np.arange(len(self._steps)), used)
        blocks = self._scores(n_draws, np.random.default_rng(0))
        scores = (z[place] for rows, z in blocks for place in np.flatnonzero(is_used[rows]))
        marginals = (self._predictions[rows].distribution for rows in xp.runs(used, ROWS_PER_BLOCK))
        means = self._predictions.means[used]
        form = plan.is_count, plan.is_signed
        found = {number: quantiles_of(draws, *form) for number, draws in drawn_sums(marginals, means, scores, sums)}
        return [
            Total.of([found[number] for number in range(*ends)], np.bincount(group, means), *form)
            for group, ends in zip(groupings, pairwise(starts), strict=True)
        ]
