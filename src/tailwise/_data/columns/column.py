"""One column: what kind it is, and its values as that kind."""

import re
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api import types

from tailwise._data.columns import dates, durations, numbers
from tailwise._data.columns.hints import DateOrder, Decimal, Hints
from tailwise._data.columns.spelling import count_names, distinct_names, loosely, misspellings
from tailwise._data.columns.text import BOOLEANS, Cells, as_text, cells_of, is_missing
from tailwise._data.columns.zones import Times
from tailwise._utils import InputError, offenders, warn
from tailwise._utils.errors import CONVERSION_ERRORS, unreadable
from tailwise._utils.limits import MAX_LEVELS

ColumnKind = Literal[
    "number", "boolean", "date", "time", "category", "text", "pair", "image", "points", "array", "unused"
]
Held = Literal["number", "boolean", "date", "duration"]
_BY_DTYPE: dict[str, Held] = {"i": "number", "u": "number", "f": "number", "b": "boolean", "M": "date", "m": "duration"}
_BY_OBJECTS: dict[str, Held] = {"boolean": "boolean", "timedelta": "duration", "timedelta64": "duration"}
_BY_OBJECTS |= dict.fromkeys(["date", "datetime", "datetime64", "period"], "date")
_BY_OBJECTS |= dict.fromkeys(["integer", "floating", "mixed-integer-float", "decimal", "empty"], "number")
FEW_LEVELS = 32


@dataclass(frozen=True)
class Column:
    name: str
    kind: ColumnKind
    levels: list[str] = field(default_factory=list)
    """Commonest first. The empty string is a missing value."""
    decimal: Decimal | None = None
    dates: DateOrder | None = None
    why_unused: str = ""
    sources: list[str] = field(default_factory=list)
    """For media: the columns of the table that it is read from."""
    zone: str | None = None
    """On whose wall clock a time that has a zone is read. With None, it is read on its own."""
    is_duration: bool | None = False
    """Whether it counts days. None if the model's file does not say."""

    @property
    def detail(self) -> str:
        if self.kind == "category":
            return f"{len(self.levels):,} levels"
        facts = [self.dates, self.zone, self.is_duration and "in days", self.decimal == "comma" and "decimal comma"]
        return self.why_unused or ", ".join(fact for fact in facts if isinstance(fact, str))

    def marked(self, decimal: Decimal | None) -> "Column":
        """For a table that shows a decimal mark of its own."""
        return replace(self, decimal=decimal) if decimal and self.kind == "number" else self

    def read(self, values: pd.Series | Cells, hints: Hints) -> np.ndarray:
        """Floats with NaN for missing values or, for a category, each level's position, with −1 for a new one."""
        try:
            return self._read(values, hints)[0]
        except CONVERSION_ERRORS as error:  # a context manager for each column would slow one row's prediction
            raise unreadable(f"column {self.name!r}", error) from None

    def _read(self, values: pd.Series | Cells, hints: Hints, learning: bool = False) -> tuple[np.ndarray, "Column"]:
        """The values, and this column with what they showed about its spelling."""
        cells = cells_of(values)
        if self.kind == "category":
            return self._codes(cells), self
        if isinstance(cells, pd.Categorical):
            cells = cells_of(pd.Series(cells).astype(object))
        held = _held(cells, self.name)
        if held is not None and (held == "date") == (self.kind == "date"):
            parsed, learned = self._from_type(cells, held, learning)
            return without_missing(parsed, hints.missing), learned
        text = as_text(cells).rename(self.name)
        is_typed = self._is_typed_number(cells)  # a number among text has no decimal mark to misread
        present = ~is_missing(text, hints.missing) & ~is_typed
        parsed, learned = self._from_text(text.mask(is_typed, "") if is_typed.any() else text, present, hints, learning)
        if (stray := present & np.isnan(parsed)).any():
            remedy = _remedy(text[stray].iloc[0], self.kind)
            raise InputError(f"column {self.name!r} holds {self.kind}s, but {offenders(stray, text, 'not')}. {remedy}")
        if is_typed.any():
            parsed[is_typed] = cells[is_typed].astype(float)
        return without_missing(parsed, hints.missing), learned

    def _is_typed_number(self, cells: Cells) -> np.ndarray:
        if self.kind != "number" or cells.dtype != object:
            return np.zeros(len(cells), bool)
        return np.array([isinstance(cell, int | float | np.integer | np.floating) for cell in cells], bool)

    def _from_type(self, cells: Cells, held: Held, learning: bool) -> tuple[np.ndarray, "Column"]:
        if held == "date":
            return self._in_zone(Times.of(cells), learning)
        if held != "duration":
            return _floats(cells), self
        days = (pd.to_timedelta(cells) / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
        if self.kind == "time":
            return 24 * days, self
        if self.is_duration is False and not learning:
            warn(f"column {self.name!r} held numbers with no unit in training. Its durations are now read as days.")
        return days, replace(self, is_duration=True)

    def _from_text(
        self, text: pd.Series, present: np.ndarray, hints: Hints, learning: bool
    ) -> tuple[np.ndarray, "Column"]:
        if self.kind == "date":
            text = dates.period_starts(text)
            times, order = dates.parse(text, present & dates.looks_like(text), hints, self.dates)
            return replace(self, dates=order)._in_zone(times, learning)
        if self.kind == "time":
            hours = dates.as_hours(text)
            return np.where(np.isnan(hours), 24 * durations.parse(text), hours), self
        if self.kind == "boolean":
            return text.str.lower().map(BOOLEANS).to_numpy(float, na_value=np.nan), self
        if (learning or self.is_duration) and durations.looks_like(text).sum() > present.sum() / 2:
            return np.where(present, durations.parse(text), np.nan), replace(self, is_duration=True)
        matches = numbers.fits(text)
        mark = numbers.choose_mark(text, matches, hints, self.decimal)
        return numbers.parse(text, present & matches[mark or "point"], mark or "point"), replace(self, decimal=mark)

    def _in_zone(self, times: Times, learning: bool) -> tuple[np.ndarray, "Column"]:
        zone = times.find_zone(self.name) if learning else self.zone
        return times.days(zone), replace(self, zone=zone)

    @cached_property
    def _lookups(self) -> tuple[dict[str, int], dict[str, int]]:
        exact = {level: position for position, level in enumerate(self.levels)}
        return exact, {loosely(level): position for level, position in reversed(exact.items())}

    def _codes(self, cells: Cells) -> np.ndarray:
        exact, loose = self._lookups
        codes, names = distinct_names(cells)
        return np.array(
            [exact[name] if name in exact else loose.get(loosely(name), -1) for name in names], dtype=np.int64
        )[codes]


def _remedy(stray: str, kind: ColumnKind) -> str:
    if kind == "date" and re.fullmatch(r"[2-6]\d{4}(?:[.,]\d+)?", stray):
        return "These look like a spreadsheet's serial numbers. Format the cells as dates, and save the file again."
    if stray.startswith(tuple("<>≤≥")):
        return "Only the target of a CountRegressor or a Regressor may hold limits. Replace these with numbers."
    return "Correct them, pass --missing WORD for one that means missing or, in fit, name the column with --category."


def _floats(cells: Cells) -> np.ndarray:
    if not isinstance(cells, np.ndarray):
        return cells.to_numpy(float, na_value=np.nan)
    try:
        return cells.astype(float)
    except TypeError:  # objects, among which is pandas' NA or NaT
        return np.where(pd.isna(cells), np.nan, cells).astype(float)


def without_missing(values: np.ndarray, missing: tuple[str, ...]) -> np.ndarray:
    if not missing:
        return values
    return np.where(np.isin(values, pd.to_numeric(list(missing), errors="coerce")), np.nan, values)


def _held(cells: Cells, name: str) -> Held | None:
    """What a column holds, if it is not text."""
    dtype = cells.dtype
    if dtype.kind == "c":
        raise InputError(f"Complex data not supported: split column {name!r} into real numbers.")
    if dtype.kind != "O":
        return _BY_DTYPE.get(dtype.kind)
    if isinstance(cells, np.ndarray):
        return _BY_OBJECTS.get(types.infer_dtype(cells))
    return "date" if isinstance(dtype, pd.PeriodDtype) else None


def _kind_of_text(text: pd.Series, hints: Hints) -> ColumnKind:
    words = text[~is_missing(text, hints.missing)]
    if words.empty:
        return "number" if text.nunique() < 2 else "category"
    matches = numbers.fits(words)
    numeric = matches["point"] | matches["comma"]
    if words[numeric].str.fullmatch(r"0\d+").any():
        return "category"  # codes
    if not numeric.all() and words.str.lower().isin(BOOLEANS).all() and words.str.lower().map(BOOLEANS).nunique() == 2:
        return "boolean"
    # Mostly numbers is numbers with strays, which reading then names. "0, 1, 2, 3+" is a set of categories.
    if numeric.all() or (numeric.mean() > 0.5 and words[numeric].nunique() > 12) or numeric.mean() > 0.98:
        return "number"
    if durations.looks_like(words).all() and np.isnan(dates.as_hours(words)).any():
        return "number"
    if dates.look_like_times(words):
        return "time"
    return "date" if dates.looks_like(dates.period_starts(words)).mean() > 0.8 else "category"


def _category(name: str, values: pd.Series) -> Column:
    spellings = count_names(*distinct_names(values))
    for rare, usual in misspellings(spellings, name).items():
        spellings[usual] += spellings.pop(rare)
    counts = pd.Series(spellings).sort_index()
    if len(counts) > FEW_LEVELS:
        counts = counts[counts > 1]  # a level seen once teaches nothing, and may be somebody's name
        if counts.drop("", errors="ignore").sum() <= 0.02 * len(values):
            warn(
                f"column {name!r} is not used: nearly every value differs, as in a row id. "
                "If it is free text, name it with --text."
            )
            return Column(name, "unused", why_unused="nearly every value differs")
    if len(counts) > MAX_LEVELS:
        raise InputError(
            f"a category may have {MAX_LEVELS:,} levels, but column {name!r} has {len(counts):,}. "
            "Merge the rare ones, or drop the column."
        )
    return Column(name, "category", list(counts.sort_values(ascending=False, kind="stable").index))


def infer(
    name: str, values: pd.Series, hints: Hints, usual_mark: Decimal | None, as_category: bool
) -> tuple[Column, np.ndarray]:
    """The column's description and its values."""
    if as_category or isinstance(values.dtype, pd.CategoricalDtype):
        kind: ColumnKind = "category"
    elif (held := _held(cells_of(values), name)) is None:
        kind = _kind_of_text(as_text(values), hints)
    else:
        kind = "number" if held == "duration" else held
    column = _category(name, values) if kind == "category" else Column(name, kind).marked(usual_mark)
    if column.kind == "unused":
        return column, np.empty(0)
    read, column = column._read(values, hints, learning=True)
    if (read == read[0]).all() or np.isnan(read).all():
        return Column(name, "unused", why_unused="empty" if np.isnan(read[0]) else "constant"), read
    return column, read
