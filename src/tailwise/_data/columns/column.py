"""One column: what kind it is, and its values as that kind."""

import unicodedata
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api import types

from tailwise._data.columns import dates, durations, numbers
from tailwise._data.columns.hints import DateOrder, Decimal, Hints
from tailwise._data.columns.text import BOOLEANS, as_text, distinct_words, is_missing
from tailwise._data.columns.zones import Times
from tailwise._utils import InputError, counted, offenders, warn
from tailwise._utils.limits import MAX_LEVELS

ColumnKind = Literal[
    "number", "boolean", "date", "time", "category", "text", "pair", "image", "points", "array", "unused"
]
Held = Literal["number", "boolean", "date", "duration"]
_BY_DTYPE: dict[str, Held] = {"i": "number", "u": "number", "f": "number", "b": "boolean", "M": "date", "m": "duration"}
_BY_OBJECTS: dict[str, Held] = {"boolean": "boolean", "timedelta": "duration", "timedelta64": "duration"}
_BY_OBJECTS |= dict.fromkeys(["date", "datetime", "datetime64"], "date")
_BY_OBJECTS |= dict.fromkeys(["integer", "floating", "mixed-integer-float", "decimal", "empty"], "number")
FEW_LEVELS = 32
_SLIP_SHARE = 0.25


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

    def read(self, values: pd.Series, hints: Hints) -> np.ndarray:
        """Floats with NaN for missing values or, for a category, each level's place, with −1 for a new one."""
        return self._read(values, hints)[0]

    def _read(self, values: pd.Series, hints: Hints, learning: bool = False) -> tuple[np.ndarray, "Column"]:
        """The values, and this column with what they showed about its spelling."""
        if self.kind == "category":
            return self._codes(values), self
        held = _held(values)
        if held is not None and (held == "date") == (self.kind == "date"):
            parsed, learned = self._from_type(values, held, learning)
            return without_missing(parsed, hints.missing), learned
        text = as_text(values).rename(self.name)
        present = ~is_missing(text, hints.missing)
        parsed, learned = self._from_text(text, present, hints, learning)
        if (stray := present & np.isnan(parsed)).any():
            raise InputError(
                f"column {self.name!r} holds {self.kind}s, but {offenders(stray, text, 'not')}. Mend the values, "
                "pass --missing WORD for one that means missing or, in fit, name the column with --category."
            )
        return without_missing(parsed, hints.missing), learned

    def _from_type(self, values: pd.Series, held: Held, learning: bool) -> tuple[np.ndarray, "Column"]:
        if held == "date":
            is_periods = isinstance(values.dtype, pd.PeriodDtype)
            return self._in_zone(Times.of(values.dt.to_timestamp() if is_periods else values), learning)
        if held != "duration":
            is_numpy = isinstance(values.dtype, np.dtype) and values.dtype.kind != "O"  # then a gap is NaN already
            return values.values.astype(float) if is_numpy else values.to_numpy(float, na_value=np.nan), self
        days = (pd.to_timedelta(values) / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
        if self.kind == "time":
            return 24 * days, self
        if self.is_duration is False and not learning:
            warn(f"column {self.name!r} held plain numbers in training. Its durations are now read as days.")
        return days, replace(self, is_duration=True)

    def _from_text(
        self, text: pd.Series, present: np.ndarray, hints: Hints, learning: bool
    ) -> tuple[np.ndarray, "Column"]:
        if self.kind == "date":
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
        return exact, {_loosely(level): position for level, position in reversed(exact.items())}

    def _codes(self, values: pd.Series) -> np.ndarray:
        exact, loose = self._lookups
        codes, distinct = _distinct(values)
        return np.array(
            [exact[word] if word in exact else loose.get(_loosely(word), -1) for word in distinct], dtype=np.int64
        )[codes]


def _loosely(level: str) -> str:
    """What is left of a level after a spreadsheet or pandas has been at it."""
    digits = level.removesuffix(".0")
    return digits.lstrip("0") or "0" if digits.isdigit() else _folded(level)


def _folded(level: str) -> str:
    """Without letter case, full-width letters or a full stop at its end."""
    folded = unicodedata.normalize("NFKC", level).casefold()
    return folded.removesuffix(".") or folded


def _distinct(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, distinct = distinct_words(values)
    return codes, [" ".join(unicodedata.normalize("NFC", word).split()) for word in distinct]


def without_missing(values: np.ndarray, missing: tuple[str, ...]) -> np.ndarray:
    if not missing:
        return values
    return np.where(np.isin(values, pd.to_numeric(list(missing), errors="coerce")), np.nan, values)


def _held(values: pd.Series) -> Held | None:
    """What a column holds, if it is not text."""
    dtype = values.dtype
    if isinstance(dtype, pd.PeriodDtype):
        return "date"
    if dtype.kind == "c":
        raise InputError(f"Complex data not supported: split column {values.name!r} into real numbers.")
    if dtype.kind == "O" and dtype == np.dtype(object):
        return _BY_OBJECTS.get(types.infer_dtype(values))
    return _BY_DTYPE.get(dtype.kind)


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
    return "date" if dates.looks_like(words).mean() > 0.8 else "category"


def _without_slips(counts: pd.Series, name: str) -> pd.Series:
    """A rare spelling, such as EAST or "east.", joins the usual one. Common ones may differ, as mg and Mg do."""
    counts = counts.sort_values(ascending=False, kind="stable")
    folded = np.array(list(map(_folded, counts.index)), object)
    usual = counts.index.to_series().groupby(folded).transform("first")
    most = counts[usual].to_numpy()
    is_slip = (usual != counts.index).to_numpy() & (
        (counts.to_numpy() <= _SLIP_SHARE * most) | (counts == 1) & (most > 1)
    )
    if is_slip.any():
        slip = counts.index[is_slip][0]
        warn(
            f"in column {name!r}, {counted(int(counts[is_slip].sum()), 'row')} with a slip joined the "
            f"usual spelling (first: {slip!r} as {usual[slip]!r}). If those differ in meaning, rename one."
        )
    return counts.groupby(np.where(is_slip, usual, counts.index)).sum()


def _category(name: str, values: pd.Series) -> Column:
    codes, distinct = _distinct(values)
    counts = pd.Series(np.bincount(codes, minlength=len(distinct)), index=distinct).groupby(level=0).sum()
    counts = _without_slips(counts[counts > 0], name)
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
    elif (held := _held(values)) is None:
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
