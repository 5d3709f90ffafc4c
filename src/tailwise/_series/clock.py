"""Times as positions on a regular grid. The frequencies and the zones are pandas' own.

Positions go by the wall clock, so that a peak at 08:00 stays there. The hour that summer time skips has a position
and no row, and the hour that comes twice has two rows at one position.
"""

import warnings
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd
from pandas.tseries.frequencies import to_offset

from tailwise._data.columns import dates
from tailwise._data.columns.hints import DateOrder, Hints
from tailwise._data.columns.schema import as_numbers
from tailwise._data.columns.text import as_text
from tailwise._data.columns.zones import Times
from tailwise._series import periods
from tailwise._utils import InputError, offenders

MAX_POSITIONS = 5_000_000
_WEEKDAYS = np.array(["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"])
_WALL_PREFERENCE = 1.4  # hours are even in UTC too, and fewer by the one that is skipped
_MOSTLY = 0.9
_MOSTLY_OPEN = 0.8
_DAYS_FOR_HOURS = 4
_DAYS_FOR_WEEKS = 21
_MUCH_FINER = 1.9
_STARTS = {"M": "MS", "Q": "QS", "Q-DEC": "QS", "Y": "YS", "Y-DEC": "YS"}  # a period is read as its first day
_CYCLES = (1 / 24, 1.0, 7.0, 364.0)  # in days


def read_times(
    values: pd.Series, hints: Hints, order: DateOrder | None, is_numbered: bool = False
) -> tuple[pd.Index, DateOrder | None]:
    """Dates, with their zone, or whole numbers. Also the order of day and month, if the text had one."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(values.dtype.categories.dtype if values.notna().all() else object)
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.to_timestamp()
    if values.dtype.kind == "M":
        times = pd.DatetimeIndex(values)
    elif pd.api.types.infer_dtype(values) in ("date", "datetime", "datetime64"):
        times = _zoned(Times.of(values), str(values.name))
    elif not is_numbered and (starts := _written_periods(as_text(values), order or hints.dates)) is not None:
        times = starts
    elif values.dtype.kind not in "iuf" and (usable := dates.looks_like(as_text(values))).any():
        parsed, shown = dates.parse(as_text(values).rename(values.name), usable, hints, order)
        times = _zoned(parsed, str(values.name))
        order = shown or order
    else:
        return _periods(values, hints), order
    if times.hasnans:
        found = offenders(times.isna(), as_text(values), "empty or no date")
        raise InputError(f"in the time column {values.name!r}, {found}. Correct or remove those rows.")
    return times, order


def _written_periods(text: pd.Series, order: DateOrder | None) -> pd.DatetimeIndex | None:
    if not len(text):
        return None
    starts = periods.starts(text)
    return periods.year_first(text) if starts is None and order is None else starts


def _zoned(times: Times, name: str) -> pd.DatetimeIndex:
    has_zone = ~np.isnat(times.offsets)
    if not has_zone.any():
        return pd.DatetimeIndex(times.local)
    if not (has_zone | np.isnat(times.local)).all():
        raise InputError(f"in the time column {name!r}, some times have a zone and others none. Give all one zone.")
    return pd.DatetimeIndex(times.local - times.offsets, tz="UTC").tz_convert(times.find_zone(name) or "UTC")


def _periods(values: pd.Series, hints: Hints) -> pd.Index:
    rule = f"the time column {values.name!r} must hold dates, such as 2024-03-31, or periods numbered 1, 2, 3 and so on"
    try:
        numbers = as_numbers(values, hints)
    except InputError:
        raise InputError(f"{rule}, but it holds values such as {str(values.iloc[0])!r}.") from None
    if (bad := ~(np.abs(numbers) < 2**53) | (numbers != numbers.round())).any():
        raise InputError(f"{rule}, but {offenders(bad, numbers, 'neither')}.")
    distinct = np.unique(numbers).astype(np.int64)
    for size, most in ((10, 4), (100, 53), (10_000, 1231)):  # 20244, 202412 or 20241231
        years, rest = np.divmod(distinct, size)
        is_dated = years.min() >= 1900 and years.max() <= 2200 and rest.min() >= 1 and rest.max() <= most
        if is_dated:
            raise InputError(
                f"{rule}, but it holds dates written as numbers, such as {distinct[0]}, which could be weeks, months "
                "or quarters. Convert them."
            )
    return pd.Index(numbers.astype(np.int64))


def like(times: pd.Index, others: pd.Index, name: str) -> pd.Index:
    """On the same clock as `others`, which are the history's."""
    if isinstance(times, pd.DatetimeIndex) != isinstance(others, pd.DatetimeIndex):
        raise InputError(f"column {name!r} must hold dates in both tables, or numbers in both.")
    if not isinstance(times, pd.DatetimeIndex):
        return times
    if (times.tz is None) != (others.tz is None):
        raise InputError(f"column {name!r} has a time zone in one table and none in the other. Give both the same.")
    return times if times.tz is None else times.tz_convert(others.tz)


def shown(time: object) -> str:
    return str(time).removesuffix(" 00:00:00")


@dataclass(frozen=True)
class Clock:
    freq: str | None
    """One of pandas' names. None is for numbered periods."""
    stride: int = 1
    """Between numbered periods."""
    weekdays: str | None = None
    """For days that are not all worked, such as "Mon Tue Wed Thu Fri Sat"."""
    days_late: int = 0
    """For months stamped on a later day than their first."""
    on_wall: bool = True
    """If not, times with a zone are evenly spaced in UTC alone."""
    hours: list[int] = field(default_factory=list)
    """For a week that is not open round the clock: the minutes after Monday's midnight at which its steps start."""

    @classmethod
    def fit(cls, times: pd.Index, freq: str | None, name: str, is_sparse: bool) -> Self:
        """Unless the table `is_sparse`, some two of its times must be one step apart."""
        distinct = times.unique().sort_values()
        if len(distinct) < 2:
            raise InputError(f"the time column {name!r} must hold several times, but every row has {shown(times[0])}.")
        if not isinstance(distinct, pd.DatetimeIndex):
            if freq is not None:
                raise InputError(f"freq is for dates, and column {name!r} holds numbered periods. Leave it out.")
            return cls(None, int(np.gcd.reduce(np.diff(distinct))))
        clock = cls._found(distinct, name) if freq is None else cls._stated(distinct, freq, name)
        if np.diff(clock.positions(distinct, name)[0]).min() > 1 and not is_sparse:
            raise InputError(
                f"no two times in {name!r} are one step of {clock} apart. Name their frequency with freq (--freq) or, "
                'if the absent rows are zeros, pass --gaps zero (gaps="zero" in Python).'
            )
        return clock if is_sparse else clock._with_hours(distinct)

    def _with_hours(self, distinct: pd.DatetimeIndex) -> Self:
        """Times of day, or of the week, that the history always skips are no steps."""
        local = distinct.tz_localize(None)
        n_days = local.normalize().nunique()
        if not (self.on_wall and 1 / 1441 < self.days < 0.51) or n_days < _DAYS_FOR_HOURS:
            return self
        minutes = np.unique(_minutes_of_week(local))
        if (local[-1] - local[0]).days < _DAYS_FOR_WEEKS:
            weekdays = np.unique(minutes // 1440) if (local[-1] - local[0]).days > 8 else np.arange(7)
            minutes = (1440 * weekdays[:, None] + np.unique(minutes % 1440)).ravel()
        clock = replace(self, hours=minutes.tolist())
        n_open, n_all = (len(one._grid(local[0], local[-1])) for one in (clock, self))
        return clock if _MOSTLY_OPEN * n_open <= len(local) and n_open < _MOSTLY * n_all else self

    def _grid(self, first: pd.Timestamp, last: pd.Timestamp, n_more: int = 0) -> pd.DatetimeIndex:
        if not self.hours:
            return pd.date_range(first, last + n_more * self._offset if n_more else last, freq=self._offset)
        grid = pd.date_range(first, last + pd.Timedelta(weeks=-(-n_more // len(self.hours))), freq=self._offset)
        grid = grid[np.isin(_minutes_of_week(grid), self.hours)]
        return grid[: grid.searchsorted(last, "right") + n_more]

    @classmethod
    def _found(cls, distinct: pd.DatetimeIndex, name: str) -> Self:
        fits = [(clock, *clock._fit_to(distinct)) for clock in cls._candidates(distinct)]
        most = min((fit for fit in fits if fit[2].mean() >= _MOSTLY), key=lambda fit: fit[1], default=None)
        every = min((fit for fit in fits if fit[2].all()), key=lambda fit: fit[1], default=None)
        if most is not None and (every is None or every[1] > _MUCH_FINER * most[1]):
            raise InputError(
                f"the times in {name!r} follow the frequency {most[0]}, but {shown(distinct[~most[2]][0])} does not. "
                "Correct or remove such rows, or name a finer frequency with freq (--freq)."
            )
        if every is None or every[1] > 50 * len(distinct):
            raise InputError(
                f"the times in {name!r} follow no regular frequency. Add up the rows by hour, day, week or month, "
                "or name the frequency with freq (--freq)."
            )
        return every[0]

    @classmethod
    def _stated(cls, distinct: pd.DatetimeIndex, freq: str, name: str) -> Self:
        try:
            offset = to_offset(_STARTS.get(freq, freq) if distinct.is_month_start.all() else freq)
            if offset.n < 1:
                raise ValueError
        except (ValueError, TypeError):
            raise InputError(
                f"freq must be one of pandas' names, such as h, D, B, W-MON or MS, not {freq!r}."
            ) from None
        weekly = f"W-{_WEEKDAYS[distinct[0].weekday()].upper()}"
        stated = cls(offset.freqstr.replace("W-SUN", weekly) if str(freq).endswith("W") else offset.freqstr)
        clocks = (stated, replace(stated, on_wall=False))
        return next((one for one in clocks if one._fit_to(distinct)[1].all()), stated)

    @classmethod
    def _candidates(cls, distinct: pd.DatetimeIndex) -> list[Self]:
        """Gaps defeat `infer_freq` on the whole, so it is run on many short stretches."""
        local = distinct.tz_localize(None).unique().sort_values()
        months = int(np.gcd.reduce(np.diff(12 * local.year + local.month))) or 1
        names = {to_offset(one).freqstr for one in ("D", "B", "SMS", "SME", "BMS", "BME", f"{months}MS", f"{months}ME")}
        clocks = [cls(name) for name in sorted(names, key=lambda name: (name[0] in "BS", name))]
        for on_wall in (True, False) if distinct.tz else (True,):
            ticks = local if on_wall else distinct.tz_convert(None)
            starts = (
                np.unique(np.linspace(0, max(len(ticks) - 3, 0), 40).astype(int))
                if len(ticks) > 2
                else np.zeros(0, int)
            )
            with warnings.catch_warnings(action="ignore"):  # that it will give an offset, which does as well
                found = [pd.infer_freq(ticks[start : start + size]) for start in starts for size in (3, 12)]
            names = {to_offset(one).freqstr for one in [*filter(None, found), ticks.diff().min()]}
            clocks += [cls(name, on_wall=on_wall) for name in sorted(names, key=_is_in_hours)]
        worked = np.unique(local.day_of_week)
        if 1 < len(worked) < 7 and (local[-1] - local[0]).days >= 56 and len(local) > 6 * len(worked):
            clocks.append(cls("C", weekdays=" ".join(_WEEKDAYS[worked])))
        if local.day.nunique() == 1 and 1 < local[0].day <= 28:
            clocks.append(cls(to_offset(f"{months}MS").freqstr, days_late=local[0].day - 1))
        return clocks

    def _fit_to(self, distinct: pd.DatetimeIndex) -> tuple[float, np.ndarray]:
        """The size of the grid, and which of the times are on it."""
        ticks = self._ticks(distinct)
        if (ticks.max() - ticks.min()) / pd.Timedelta(days=1) > MAX_POSITIONS * self.days:
            return np.inf, np.zeros(len(ticks), bool)
        grid = pd.date_range(ticks.min(), ticks.max(), freq=self._offset)
        return len(grid) * (1 if self.on_wall else _WALL_PREFERENCE), self._places(grid, distinct) >= 0

    def __str__(self) -> str:
        if self.hours:
            return f"{self.freq}, in opening hours"
        return self.weekdays or self.freq or f"steps of {self.stride}"

    @property
    def _offset(self) -> pd.DateOffset:
        return pd.offsets.CustomBusinessDay(weekmask=self.weekdays) if self.weekdays else to_offset(self.freq)

    @property
    def days(self) -> float:
        """The mean length of a step."""
        if self.freq == "B" or self.weekdays:
            return 7 / (len(self.weekdays.split()) if self.weekdays else 5)
        grid = pd.date_range("2001-01-01", periods=13, freq=self._offset)
        return float((grid[-1] - grid[0]) / pd.Timedelta(days=12))

    @property
    def working_days(self) -> str:
        return self.weekdays or " ".join(_WEEKDAYS[: 5 if self.freq == "B" else 7])

    @property
    def seasons(self) -> list[int]:
        """The steps in an hour, a day, a week and a year, where those are nearly whole."""
        if self.hours:
            sizes = np.unique(np.array(self.hours) // 1440, return_counts=True)[1]
            return sorted({len(self.hours), *(sizes.tolist() if not np.ptp(sizes) else [])} - {1})
        ratios = [] if self.freq is None else [cycle / self.days for cycle in _CYCLES]
        return [round(ratio) for ratio in ratios if round(ratio) > 1 and abs(ratio - round(ratio)) < 0.1]

    def _ticks(self, times: pd.DatetimeIndex) -> pd.DatetimeIndex:
        naive = times.tz_localize(None) if self.on_wall or times.tz is None else times.tz_convert(None)
        return naive - pd.Timedelta(days=self.days_late)

    def _places(self, grid: pd.DatetimeIndex, times: pd.DatetimeIndex) -> np.ndarray:
        """−1 off the grid. The moment at which the clocks jump forward stands for the time that they skipped."""
        places = grid.get_indexer(self._ticks(times))
        if times.tz is not None and self.on_wall and (is_off := places < 0).any():
            second = pd.Timedelta(seconds=1)
            places[is_off] = grid.get_indexer(self._ticks(times[is_off] - second) + second)
        return places

    def positions(self, times: pd.Index, name: str, n_more: int = 0) -> tuple[np.ndarray, pd.Index]:
        """Each time's place on the grid, and the grid itself, with no zone, from the first time to past the last."""
        if isinstance(times, pd.DatetimeIndex) != (self.freq is not None):
            raise InputError(
                f"column {name!r} held {'dates' if self.freq else 'numbered periods'} in training, and must now."
            )
        ticks = times if self.freq is None else self._ticks(times)
        span = ticks.max() - ticks.min()
        if (span / self.stride if self.freq is None else span / pd.Timedelta(days=self.days)) > MAX_POSITIONS:
            raise InputError(
                f"column {name!r} runs from {shown(times.min())} to {shown(times.max())}, which is more than "
                f"{MAX_POSITIONS:,} steps. Check those two times."
            )
        if self.freq is None:
            grid = pd.RangeIndex(ticks.min(), ticks.max() + self.stride * (n_more + 1), self.stride)
        else:
            grid = self._grid(ticks.min(), ticks.max(), n_more)
        places = grid.get_indexer(ticks) if self.freq is None else self._places(grid, times)
        if (places < 0).any():
            raise InputError(
                f"the times in {name!r} must follow the frequency {self}, but {shown(times[places.argmin()])} does not."
            )
        return places, grid if self.freq is None else grid + pd.Timedelta(days=self.days_late)

    def exists(self, grid: pd.Index, times: pd.Index) -> np.ndarray:
        """False where the clocks skip a position, in the zone of these times."""
        if not self._counts_instants(times):
            return np.ones(len(grid), bool)
        return np.asarray(grid.tz_localize(times.tz, ambiguous=np.ones(len(grid), bool), nonexistent="NaT").notna())

    def _counts_instants(self, times: pd.Index) -> bool:
        return getattr(times, "tz", None) is not None and not self.hours and (not self.on_wall or self.days < 1.01 / 24)

    def after(self, last: pd.Index, n_steps: int, name: str) -> pd.Index:
        """The times that follow the one in `last`, in its zone."""
        if self._counts_instants(last):
            return pd.date_range(last[0], periods=n_steps + 1, freq=pd.Timedelta(days=self.days).round("ms"))[1:]
        grid = self.positions(last, name, n_steps)[1][1:]
        if getattr(last, "tz", None) is None:
            return grid
        return grid.tz_localize(last.tz, ambiguous=np.ones(n_steps, bool), nonexistent="shift_forward")


def _minutes_of_week(times: pd.DatetimeIndex) -> np.ndarray:
    return np.asarray(1440 * times.day_of_week + 60 * times.hour + times.minute)


def _is_in_hours(name: str) -> tuple[bool, str]:
    """A week is better named as one than as 168 hours."""
    return name.endswith(("h", "D")), name
