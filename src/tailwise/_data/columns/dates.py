"""Dates written as text. Day and month are never told apart by a guess."""

from contextlib import suppress

import numpy as np
import pandas as pd

from tailwise._data.columns.hints import DateOrder, Hints
from tailwise._data.columns.zones import Times
from tailwise._utils import InputError

_CLOCK = r"(?:,?[ T]+\d{1,2}:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?(?: ?(?:z|utc|[+-]\d\d(?::?\d\d)?))?)?"
_TIME = r"^([01]?\d|2[0-4])[:.]([0-5]\d)(?:[:.]([0-5]\d(?:\.\d+)?))? ?([ap]m)?$"
_ZONE = r"(?i)(:\d\d(?:\.\d+)?(?: ?[ap]m)?|T\d{6}) ?(z|utc|[+-]\d\d(?::?\d\d)?)$"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_LAST = r"\d{1,2}[-/.]\d{1,2}[-/.](?:\d{4}|\d\d)" + _CLOCK
_UNAMBIGUOUS = (
    rf"(?:(?:[12]\d{{3}}|0001|[3-9]000|9999)[-/.]\d{{1,2}}[-/.]\d{{1,2}}|"
    rf"(?:\d{{1,2}}[- ]{_MONTH}|{_MONTH} \d{{1,2}}),?[- ](?:\d{{4}}|\d\d)){_CLOCK}"
    r"|(?:19|20)\d\d-(?:0[1-9]|1[0-2])|\d{8}T\d{6}z?"
)


def looks_like(text: pd.Series) -> np.ndarray:
    return text.str.fullmatch(f"(?:{_YEAR_LAST}|{_UNAMBIGUOUS})", case=False).to_numpy(bool)


def period_starts(text: pd.Series) -> pd.Series:
    """Quarters and weeks as pandas writes them, 2024Q2 and 2024-04-01/2024-04-07, become their first days."""
    if not text.str.contains(r"^\d{4}(?:[- ]?[Qq]|-\d\d-\d\d/)").any():
        return text
    for quarter in range(1, 5):
        text = text.str.replace(rf"^(\d{{4}})[- ]?[Qq]{quarter}$", rf"\1-{3 * quarter - 2:02}-01", regex=True)
    return text.str.replace(r"^(\d{4}-\d\d-\d\d)/\d{4}-\d\d-\d\d$", r"\1", regex=True)


def parse(text: pd.Series, usable: np.ndarray, hints: Hints, usual: DateOrder | None) -> tuple[Times, DateOrder | None]:
    """NaT for what is no date, and the order of day and month where that mattered."""
    codes, distinct = pd.factorize(text.where(usable))
    written = pd.Series(distinct)
    local = written.str.replace(_ZONE, r"\1", regex=True)
    zoned = (local != written).to_numpy(bool)
    offsets = np.full(len(written) + 1, "NaT", "m8[us]")
    if zoned.any():
        offsets[:-1][zoned] = (
            written[zoned].str.extract(_ZONE)[1].astype(object).map(_minutes).to_numpy(int).astype("m8[m]")
        )
    year_last = local.str.fullmatch(_YEAR_LAST, case=False).to_numpy(bool)
    order = None
    if year_last.any():
        parts = local[year_last].str.extract(r"(\d+)[-/.](\d+)[-/.](.*)")
        first, second = parts[0].astype(int), parts[1].astype(int)
        shown: DateOrder | None = "day-first" if first.max() > 12 else "month-first" if second.max() > 12 else None
        order = hints.dates or shown or usual
        if order is None and (first != second).any():
            raise InputError(
                f"column {text.name!r} holds dates such as {local[year_last][first != second].iloc[0]!r}, and "
                "none shows whether the day or the month comes first. Pass --dates day-first or month-first, "
                "or convert the column with pandas.to_datetime."
            )
        day, month = (first, second) if order == "day-first" else (second, first)
        # The parser would quietly swap an impossible month with the day.
        local[year_last] = (month.astype(str) + "/" + day.astype(str) + "/" + parts[2]).where(month <= 12, "")
    return Times(np.append(_instants(local), np.datetime64("NaT", "us"))[codes], offsets[codes]), order


def _instants(written: pd.Series) -> np.ndarray:
    found = pd.to_datetime(written.astype(object), format="mixed", errors="coerce").to_numpy().astype("M8[us]")
    for position in np.flatnonzero(np.isnat(found)):  # pandas 2 parses a year such as 9999 only on its own
        with suppress(ValueError):
            found[position] = pd.Timestamp(written.iloc[position]).asm8
    return found


def _minutes(offset: str) -> int:
    """Of z, utc, +01, +0130 or +01:30."""
    digits = offset[1:].replace(":", "").ljust(4, "0")
    return int(offset[0] + "1") * (60 * int(digits[:2]) + int(digits[2:])) if offset[0] in "+-" else 0


def as_hours(text: pd.Series) -> np.ndarray:
    """Times of day, such as 18:30, 6:30 pm or 18.30.00. NaN for what is none."""
    parts = text.str.lower().str.extract(_TIME)
    hours, minutes, seconds = (pd.to_numeric(parts[k]).to_numpy(float, na_value=np.nan) for k in range(3))
    afternoon = parts[3].map({"am": 0, "pm": 12}).to_numpy(float, na_value=np.nan)
    return np.where(np.isnan(afternoon), hours, hours % 12 + afternoon) + minutes / 60 + np.nan_to_num(seconds) / 3600


def look_like_times(text: pd.Series) -> bool:
    """10.11.12 may be a date, so times with dots must show a minute that no month or day has."""
    some = text.iloc[:2000]
    return bool(some.str.contains(r":|^\d+\.(?:00|[4-5]\d)\.").any() and np.isfinite(as_hours(some)).mean() > 0.8)
