"""Sales as systems export them, as a table with one row for each series and period."""

import re

import numpy as np
import pandas as pd

from tailwise._data.columns.column import infer
from tailwise._data.columns.frame import find
from tailwise._data.columns.hints import hints_of
from tailwise._data.columns.schema import as_numbers, usual_mark
from tailwise._series.clock import read_times, shown
from tailwise._series.layout import censored_flags
from tailwise._series.names import series_names, usual_spellings
from tailwise._utils import InputError, warn


def to_periods(times: pd.Index, freq: str) -> pd.PeriodIndex:
    """`freq` names periods or offsets, such as M or MS. W-MON is weeks that start on a Monday, as a history's are."""
    if not isinstance(times, pd.DatetimeIndex):
        raise InputError("freq is for dates, and these times are numbered periods. Leave it out.")
    name = re.sub(r"^([MQY])[SE]$", r"\1", str(freq))
    if day := re.fullmatch(r"W-([A-Z]{3})", name):
        days = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]
        name = f"W-{days[days.index(day[1]) - 1]}" if day[1] in days else name
    try:
        periods = times.tz_localize(None).to_period(name)
        if periods.freq.n == 1:
            return periods
    except ValueError:
        pass
    raise InputError(f"freq must name a period, such as h, D, W, M, Q or Y, not {freq!r}.")


def period_columns(frame: pd.DataFrame) -> list[str]:
    """Those whose names are dates or periods."""

    def is_period(name: str) -> bool:
        try:
            times = read_times(pd.Series([name], name="header"), hints_of(frame), "day-first")[0]
        except InputError:
            return False
        return isinstance(times, pd.DatetimeIndex) or len(name) in (4, 6)

    return [name for name in frame if re.search(r"\d", name) and is_period(name)]


def refuse_wide(frame: pd.DataFrame, time: object) -> None:
    if str(time) not in frame and len(period_columns(frame)) > 3:
        raise InputError(
            f"the table has no column {time!r}, but one for each period. Pass --wide or, in Python, melt it."
        )


def from_wide(frame: pd.DataFrame, time: str, target: str) -> pd.DataFrame:
    """The columns of periods become two, with these names."""
    periods = period_columns(frame)
    if len(periods) < 2:
        raise InputError("--wide needs a column for each period, with a name such as 2024-01 or Jan 2024.")
    others = [name for name in frame if name not in periods]
    if taken := {time, target} & set(others):
        raise InputError(f"with --wide, --time and --target name new columns, but {taken.pop()!r} is taken.")
    melted = frame.melt(others, periods, time, target)
    melted.attrs = frame.attrs
    return melted


def _partly_covered(periods: pd.PeriodIndex, times: pd.DatetimeIndex) -> list[pd.Period]:
    """The first and the last period, if the rows start or stop short of a day on which there would have been more."""
    days = times.tz_localize(None).normalize().unique().sort_values()
    gap = np.quantile(days.diff()[1:].days, 0.5, method="higher") if len(days) > 1 else 1
    first, last = periods.min(), periods.max()
    before = pd.date_range(first.start_time.normalize(), days[0])[:-1]
    after = pd.date_range(days[-1], last.end_time)[1:]
    return [
        period
        for period, absent in ((first, before), (last, after))
        if len(absent) >= gap and absent.day_of_week.isin(days.day_of_week).any()
    ]


def added_up(
    frame: pd.DataFrame, time: str, series: list[str], summed: list[str], freq: str | None, censored: str | None = None
) -> pd.DataFrame:
    """Other numbers are averaged, and the rest keep their last value. A period that is covered in part is left out.

    A period is censored if any of its rows is.
    """
    hints = hints_of(frame)
    time, *summed = find(frame, [time, *summed], "to add up by --sum")
    series = find(frame, series, "it names the series")
    times = read_times(frame[time], hints, None)[0]
    is_whole = np.ones(len(frame), bool)
    if freq is not None:
        periods = to_periods(times, freq)
        partial = _partly_covered(periods, times)
        is_whole = ~periods.isin(partial)
        if partial:
            listed = " and ".join(dict.fromkeys(shown(one.start_time) for one in partial))
            warn(f"the rows cover only a part of the period from {listed}, which is left out.")
        times = periods.to_timestamp()
    if not is_whole.any():
        raise InputError(f"the rows cover no whole period of {freq}. Use a finer --freq.")
    values = {name: as_numbers(frame[name], hints, usual_mark(frame)) for name in summed}
    names = series_names(frame, series)
    flags = find(frame, filter(None, [censored]), "censored")
    values |= {name: censored_flags(frame, name, values[summed[0]]) for name in flags}
    for name in frame.columns.difference([time, *series, *values]):
        column, numbers = infer(name, frame[name], hints, usual_mark(frame), as_category=False)
        if column.kind == "number" and pd.Series(numbers).groupby([names, times]).nunique().max() > 1:
            values[name] = numbers
    table = frame.assign(**values).assign(**{time: times})[is_whole]
    groups = table.groupby([names[is_whole], table[time].to_numpy()], sort=False)
    whole = groups.last()
    for name in values:
        own = groups[name]
        whole[name] = own.sum(min_count=1) if name in summed else own.max() if name in flags else own.mean()
    whole = whole.reset_index(drop=True)
    codes, distinct = pd.factorize(names)
    own = pd.Index(distinct).get_indexer(groups.size().index.get_level_values(0))
    whole = whole.assign(**{name: usual_spellings(frame[name], codes).array[own] for name in series})
    whole.attrs = frame.attrs
    return whole
