"""What each column of a long table is for, and reading such a table as a `Panel`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, NamedTuple, Self

import numpy as np
import pandas as pd

from tailwise._data.columns.frame import column, find
from tailwise._data.columns.hints import DateOrder, hints_of
from tailwise._data.columns.label_roles import LabelRoles
from tailwise._data.columns.schema import Schema, as_numbers, usual_mark
from tailwise._data.columns.text import as_text
from tailwise._data.inexact import with_roles
from tailwise._data.observations import Observations
from tailwise._series import holidays
from tailwise._series.clock import Clock, like, read_times, shown
from tailwise._series.names import series_names, usual_spellings
from tailwise._series.panel import Panel
from tailwise._utils import InputError, counted, warn

Gaps = Literal["missing", "zero"]
_MAX_CARRIED = 0.05
_FAR = 2.0  # training ranges beyond either end
_MAX_CELLS = 200_000_000


class Table(NamedTuple):
    """A long table's rows, in their given order."""

    frame: pd.DataFrame
    names: np.ndarray
    times: pd.Index
    y: np.ndarray


class Reading(NamedTuple):
    panel: Panel
    times: pd.Index
    """Of the steps to forecast, with their zone."""
    positions: np.ndarray
    is_planned: np.ndarray
    """(series, steps): whether the future table has the row."""
    is_open: np.ndarray
    """(series, steps): false where the exposure is 0, and before a new series' first row."""
    origin: int
    """The position of the history's last label."""
    ends: np.ndarray
    """The position of each series' last label, though it was shut then, or −1."""
    plan: Table
    """The future's rows."""


@dataclass(frozen=True)
class Layout:
    time: str
    series: list[str]
    target: str
    censored: str | None
    gaps: Gaps
    dates: DateOrder | None
    clock: Clock
    schema: Schema
    """Of the other columns, the exposure among them."""
    known: list[str]
    static: list[str]
    past: list[str]
    never_blank: list[str]
    """Among the known numbers."""
    ranges: dict[str, list[float]]
    """Of the known numbers and the exposure."""
    holidays: str | None = None
    """A country or a subdivision, or the column that has each series' own."""

    @classmethod
    def fit(
        cls,
        frame: pd.DataFrame,
        *,
        time: str,
        series: list[str],
        target: str,
        censored: str | None,
        gaps: Gaps,
        freq: str | None,
        known: list[str],
        exposure: str | None,
        categories: list[str],
        holidays: str | None,
    ) -> Self:
        roles = [time, *series, target, *filter(None, [censored, exposure]), *known]
        if twice := [name for name in roles if roles.count(name) > 1]:
            raise InputError(f"column {twice[0]!r} is named for two roles, and can have one.")
        times, order = read_times(frame[time], hints_of(frame), None)
        clock = Clock.fit(times, freq, time, gaps == "zero")
        if holidays is not None and clock.freq is None:
            raise InputError(f"holidays needs dates, and column {time!r} holds numbered periods.")
        codes = pd.factorize(series_names(frame, series, times))[0]
        keys = series if len(series) > 1 else []
        others = frame.drop(columns=[time, target, *filter(None, [censored]), *(set(series) - set(keys))])
        is_past = times <= times[~np.isnan(_labels(frame, target))].max()
        others = others[is_past].assign(**dict.fromkeys([] if others.shape[1] else [time], 0))
        categories = [name for name in [*categories, *keys] if name in others]
        schema, rows = Schema.infer(_all_open(others, exposure)[0], True, exposure, categories, [], Path())
        values = _as_floats(schema, rows.values)
        free = [one.name for one in schema.used if one.name not in known]
        static = [name for name in free if _is_static(values[name], codes[is_past])]
        past = [name for name in free if name not in static]
        if idle := [one for one in schema.columns if one.name in known and one.kind == "unused"]:
            warn(
                f"the known column {idle[0].name!r} is not used, since its history is no guide ({idle[0].why_unused})."
            )
        known = [one.name for one in schema.used if one.name in known]
        full = [
            one.name
            for one in schema.used
            if one.name in known and not (one.levels or np.isnan(values[one.name]).any())
        ]
        numbers = [one.name for one in schema.used if one.name in known and one.kind == "number"]
        ranges = {
            name: [float(np.nanmin(values[name])), float(np.nanmax(values[name]))]
            for name in [*numbers, *filter(None, [schema.exposure])]
        }
        return cls(
            time, series, target, censored, gaps, order, clock, schema, known, static, past, full, ranges, holidays
        )

    @property
    def planned(self) -> list[str]:
        """The columns that the future must give."""
        return [*self.known, *filter(None, [self.schema.exposure])]

    def n_levels(self, name: str) -> int:
        """0 unless it is a category."""
        return next(len(one.levels) for one in self.schema.used if one.name == name)

    def limits(self, name: str) -> tuple[float, float]:
        """How far a known number's effect is extrapolated. A value beyond is probably in another unit."""
        low, high = self.ranges.get(name, (-np.inf, np.inf))
        margin = _FAR * (high - low) or _FAR * abs(high)
        return max(low - margin, low / 20 if low > 0 else -np.inf), high + margin

    def table(self, frame: pd.DataFrame, history: Table | None = None) -> Table:
        """A future is read with its history."""
        is_future = history is not None
        time = column(frame, self.time, "the time")
        times = read_times(time, hints_of(frame), self.dates, self.clock.freq is None)[0]
        y = np.full(len(frame), np.nan) if is_future else _labels(frame, self.target)
        table = Table(frame, series_names(frame, self.series, times, history and history.frame), times, y)
        repeats = pd.DataFrame({"name": table.names, "time": times}).duplicated().to_numpy()
        if repeats.any():
            row = int(repeats.argmax())
            which = f"series {table.names[row]!r}" if self.series else "it"
            remedy = "name every column that tells series apart with series (--series)"
            raise InputError(
                f"the {'future' if is_future else 'history'} must have one row for each series and time, but {which} "
                f"repeats {shown(times[row])} (row {row + 1}; {counted(int(repeats.sum()), 'repeat')} in all). "
                f"Add such rows up (--sum), or {remedy}. If the clocks went back then, give the times their zone."
            )
        return table

    def read(self, whole: Table, future: pd.DataFrame | None, horizon: int) -> Reading:
        """Rows after the last label stand in for a future table."""
        last = whole.times[~np.isnan(whole.y)].sort_values()[-1:]
        ahead = self.clock.after(last, horizon, self.time)
        past = _take(whole, whole.times <= last[0])
        plan = whole if future is None else self.table(future, whole)
        plan = plan._replace(times=like(plan.times, whole.times, self.time))
        plan = _take(plan, plan.times.isin(ahead))
        places, grid = self.clock.positions(past.times.append([plan.times, ahead]), self.time)
        n_past = len(past.y)
        places, steps = np.split(places, [n_past + len(plan.y)])
        codes, names = _numbered(np.concatenate([past.names, plan.names]))
        first = np.full(len(names), len(grid))
        ends = np.full(len(names), 0)
        np.minimum.at(first, codes, places)
        np.maximum.at(ends, codes, places + 1)
        origin = int(places[:n_past].max())
        lengths = (np.maximum(ends, origin + 1) if self.gaps == "zero" else ends) - first
        if lengths.sum() > _MAX_CELLS:
            raise InputError(
                f"the series may span {_MAX_CELLS:,} steps in all, gaps included, but span {lengths.sum():,}. "
                "Keep the latest part of the history, or split the series."
            )
        cells = (np.cumsum(lengths) - lengths - first)[codes] + places

        def spread(values: np.ndarray) -> np.ndarray:
            flat = np.full(lengths.sum(), np.nan)
            order = np.argsort(past.times.append(plan.times).to_numpy()[: len(values)], kind="stable")
            flat[cells[order]] = values[order]  # of an hour that comes twice, the second counts
            return flat

        values = _read_floats(self.schema, past.frame)
        latest = np.argsort(places[:n_past], kind="stable")
        static = {
            name: pd.Series(values.pop(name)[latest])
            .groupby(codes[latest])
            .last()
            .reindex(range(len(names)))
            .to_numpy()
            for name in self.static
        }
        if len(new := np.flatnonzero(~np.isin(codes[n_past:], codes[:n_past][past.y == past.y]))):
            given = [one for one in self.schema.used if one.name in static and one.name in plan.frame]
            for name, more in _read_floats(
                replace(self.schema, columns=given, exposure=None), plan.frame.iloc[new]
            ).items():
                latest_values = pd.Series(more).groupby(codes[n_past:][new]).last()
                static[name] = latest_values.reindex(range(len(names))).fillna(pd.Series(static[name])).to_numpy()
        if len(plan.y) and self.planned:
            find(plan.frame, self.planned, "it is known ahead, so the future must give it")
            schema = replace(self.schema, columns=[one for one in self.schema.used if one.name in self.known])
            for name, more in _read_floats(schema, plan.frame).items():
                values[name] = np.concatenate([values[name], more])
        is_new = ~np.isin(codes[n_past:], codes[:n_past])
        own = np.concatenate([codes[:n_past], codes[n_past:][is_new]])
        tables = [past.frame, plan.frame[is_new]] if is_new.any() else [past.frame]
        keys = {
            name: usual_spellings(pd.concat([column(one, name, "it names the series") for one in tables]), own)
            for name in self.series
        }
        panel = Panel(
            pd.DataFrame(keys, range(len(names))),
            names,
            grid,
            first,
            lengths,
            spread(past.y),
            None if self.censored is None else spread(censored_flags(past.frame, self.censored, past.y)),
            {name: spread(x) for name, x in values.items()},
            static,
            self._holidays(past.frame, codes[:n_past], len(names), grid),
        )
        is_planned = np.zeros((len(names), horizon), bool)
        is_planned[codes[n_past:], ahead.get_indexer(plan.times)] = True
        panel = self._with_gaps(panel, cells[:n_past], origin, self.clock.exists(grid, whole.times))
        ends = panel.span[1]
        is_open = (ends >= 0)[:, None] | np.maximum.accumulate(is_planned, 1)
        if (exposure := panel.columns.get(self.schema.exposure or "")) is not None:
            self._check_shut(past, values[str(self.schema.exposure)][:n_past])
            is_open &= panel.at(exposure, np.arange(len(panel))[:, None], steps) != 0
            panel = replace(panel, y=np.where(exposure == 0, np.nan, panel.y))
        return Reading(panel, ahead, steps, is_planned, is_open, origin, ends, plan)

    def _check_shut(self, table: Table, exposure: np.ndarray) -> None:
        if (is_wrong := (exposure == 0) & (np.nan_to_num(table.y) != 0)).any():
            row = int(is_wrong.argmax())
            which = f" for series {table.names[row]!r}" if self.series else ""
            raise InputError(
                f"an exposure of 0 means shut, but {self.schema.exposure!r} is 0 and {self.target!r} is "
                f"{table.y[row]:g}{which} at {shown(table.times[row])} ({is_wrong.sum():,} such in all). "
                "Correct one of them."
            )
        if not (exposure[table.y == table.y] > 0).any():
            raise InputError(f"{self.schema.exposure!r} is 0 in every row of the history that has a label.")

    def _holidays(
        self, frame: pd.DataFrame, codes: np.ndarray, n_series: int, grid: pd.Index
    ) -> tuple[np.ndarray, np.ndarray] | None:
        if self.holidays is None:
            return None
        regions = pd.Series(self.holidays, range(n_series))
        if self.holidays in self.schema.names or self.holidays in self.series:
            by_series = as_text(column(frame, self.holidays, "it names the holidays")).replace("", None).groupby(codes)
            if not (by_series.nunique() == 1).all():
                raise InputError(f"column {self.holidays!r} must name one country or subdivision for each series.")
            regions = by_series.last().reindex(range(n_series)).ffill().bfill()
        numbers, distinct = pd.factorize(regions)
        return numbers, np.stack([holidays.counts(region, grid, self.clock.days) for region in distinct], 1)

    def _with_gaps(self, panel: Panel, given: np.ndarray, origin: int, exists: np.ndarray) -> Panel:
        series = np.repeat(np.arange(len(panel)), panel.lengths)
        positions = np.arange(len(series)) - (panel.offsets - panel.first)[series]
        is_absent = exists[positions] & (positions <= (origin if self.gaps == "zero" else panel.span[1][series]))
        is_absent[given] = False
        if not is_absent.any():
            return panel
        if self.gaps == "missing":
            cell = is_absent.argmax()
            warn(
                f"the history has gaps: {counted(int(is_absent.sum()), 'row')} absent, in "
                f"{len(np.unique(series[is_absent])):,} of {len(panel):,} series (first: {panel.name(series[cell])}, "
                f"{shown(panel.grid[positions[cell]])}). They count as unknown. If they are zeros, pass --gaps zero "
                '(gaps="zero" in Python).'
            )
            return panel
        columns = {
            name: self._filled(name, pd.Series(x), series, positions, is_absent) for name, x in panel.columns.items()
        }
        censored = None if panel.censored is None else np.where(is_absent, 0.0, panel.censored)
        return replace(panel, y=np.where(is_absent, 0.0, panel.y), censored=censored, columns=columns)

    def _filled(
        self, name: str, values: pd.Series, series: np.ndarray, positions: np.ndarray, is_absent: np.ndarray
    ) -> np.ndarray:
        """An absent row takes the value that all series share at its time, or else its series' last one.

        A planned column then changes only where there was a sale, which would give the label away.
        """
        by_time = values.groupby(positions)
        if by_time.count().max() > 1 and not (by_time.max() > by_time.min()).any():
            values = values.mask(is_absent, by_time.transform("max"))
        is_carried = is_absent & values.isna().to_numpy()
        by_series = values.groupby(series)
        if name in self.planned and is_carried.mean() > _MAX_CARRIED and (by_series.max() > by_series.min()).any():
            raise InputError(
                f"the known column {name!r} has no value in the {is_carried.sum():,} absent rows that count as zeros, "
                "so the model would see it change only when there was a sale. Add those rows, with their values and a "
                "label of 0, or drop the column."
            )
        return values.mask(is_carried, by_series.ffill()).to_numpy()


def censored_flags(frame: pd.DataFrame, name: str, y: np.ndarray) -> np.ndarray:
    """1 where the column marks a label as censored, and otherwise 0."""
    return np.isinf(with_roles(Observations.of(y), frame, LabelRoles(censored=name), hints_of(frame)).ends[1]) * 1.0


def _labels(frame: pd.DataFrame, target: str) -> np.ndarray:
    y = as_numbers(column(frame, target, "the target"), hints_of(frame), usual_mark(frame))
    if np.isnan(y).all():
        raise InputError(f"no row of the history has a value of {target!r}.")
    return y


def _numbered(names: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's series, and their names in order. Ids that are all whole numbers come in the order of those."""
    codes, distinct = pd.factorize(names, sort=True)
    if not all(name.replace(" | ", "").isdecimal() for name in distinct):
        return codes, distinct
    order = np.array(sorted(range(len(distinct)), key=lambda k: list(map(int, distinct[k].split(" | ")))))
    return order.argsort()[codes], distinct[order]


def _take(table: Table, kept: np.ndarray) -> Table:
    return table if kept.all() else Table(table.frame[kept], table.names[kept], table.times[kept], table.y[kept])


def _all_open(frame: pd.DataFrame, exposure: str | None) -> tuple[pd.DataFrame, np.ndarray]:
    """With another row's exposure in place of each 0, which no model of rows takes. Also where those were."""
    if exposure is None:
        return frame, np.zeros(len(frame), bool)
    name = find(frame, [exposure], "the exposure")[0]
    values = as_numbers(frame[name], hints_of(frame), usual_mark(frame))
    is_shut = values == 0
    return frame.assign(**{name: np.where(is_shut, np.nanmax(values, initial=0) or 1, values)}), is_shut


def _read_floats(schema: Schema, frame: pd.DataFrame) -> dict[str, np.ndarray]:
    frame, is_shut = _all_open(frame, schema.exposure)
    values = _as_floats(schema, schema.read(frame).values)
    return values | {name: np.where(is_shut, 0.0, values[name]) for name in filter(None, [schema.exposure])}


def _as_floats(schema: Schema, values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """A new level is missing."""
    categories = {one.name for one in schema.used if one.kind == "category"}
    return {name: np.where(x < 0, np.nan, x) if name in categories else x for name, x in values.items()}


def _is_static(values: np.ndarray, codes: np.ndarray) -> bool:
    by_series = pd.Series(values).groupby(codes)
    return bool(codes.max() > 0 and not (by_series.max() > by_series.min()).any())
