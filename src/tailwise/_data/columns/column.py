"""One column: what kind it is, and its values as that kind."""

import unicodedata
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd
from pandas.api import types

from tailwise._data.columns import dates, numbers
from tailwise._data.columns.hints import DateOrder, Decimal, Hints
from tailwise._data.columns.text import BOOLEANS, as_text, distinct_words, is_missing
from tailwise._utils import InputError, counted, offenders, warn
from tailwise._utils.limits import MAX_LEVELS

ColumnKind = Literal[
    "number", "boolean", "date", "time", "category", "text", "pair", "image", "points", "array", "unused"
]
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

    @property
    def detail(self) -> str:
        if self.kind == "category":
            return f"{len(self.levels):,} levels"
        return self.why_unused or self.dates or ("decimal comma" if self.decimal == "comma" else "")

    def marked(self, decimal: Decimal | None) -> "Column":
        """For a table that shows a decimal mark of its own."""
        return replace(self, decimal=decimal) if decimal and self.kind == "number" else self

    def read(self, values: pd.Series, hints: Hints) -> np.ndarray:
        """Floats with NaN for missing values or, for a category, each level's place, with −1 for a new one."""
        return self._read(values, hints)[0]

    def _read(self, values: pd.Series, hints: Hints) -> tuple[np.ndarray, "Column"]:
        """The values, and this column with what they showed about its spelling."""
        if self.kind == "category":
            return self._codes(values), self
        typed = _typed(values)
        if typed is not None and (typed[0] == "date") == (self.kind == "date"):
            return _without(typed[1], hints.missing), self
        text = as_text(values).rename(self.name)
        learned = self
        present = ~is_missing(text, hints.missing)
        if self.kind == "date":
            parsed, order = dates.parse(text, present & dates.looks_like(text), hints, self.dates)
            learned = replace(self, dates=order)
        elif self.kind == "time":
            parsed = dates.as_hours(text)
        elif self.kind == "boolean":
            parsed = text.str.lower().map(BOOLEANS).to_numpy(float, na_value=np.nan)
        else:
            matches = numbers.fits(text)
            mark = numbers.choose_mark(text, matches, hints, self.decimal)
            parsed = numbers.parse(text, present & matches[mark or "point"], mark or "point")
            learned = replace(self, decimal=mark)
        if (stray := present & np.isnan(parsed)).any():
            raise InputError(
                f"column {self.name!r} holds {self.kind}s, but {offenders(stray, text, 'not')}. Mend the values, "
                "pass --missing WORD for one that means missing or, in fit, name the column with --category."
            )
        return _without(parsed, hints.missing), learned

    @cached_property
    def _lookups(self) -> tuple[dict[str, int], dict[str, int]]:
        exact = {level: position for position, level in enumerate(self.levels)}
        return exact, {_loosely(level): position for level, position in reversed(exact.items())}

    def _codes(self, values: pd.Series) -> np.ndarray:
        exact, loose = self._lookups
        codes, distinct = _distinct(values)
        return np.array([exact.get(word, loose.get(_loosely(word), -1)) for word in distinct], dtype=np.int64)[codes]


def _loosely(level: str) -> str:
    """What is left of a level after a spreadsheet or pandas has been at it."""
    return level.removesuffix(".0").lstrip("0") or "0" if level.removesuffix(".0").isdigit() else level.casefold()


def _distinct(values: pd.Series) -> tuple[np.ndarray, list[str]]:
    codes, distinct = distinct_words(values)
    return codes, [" ".join(unicodedata.normalize("NFC", word).split()) for word in distinct]


def _without(values: np.ndarray, missing: tuple[str, ...]) -> np.ndarray:
    if not missing:
        return values
    return np.where(np.isin(values, pd.to_numeric(list(missing), errors="coerce")), np.nan, values)


def _typed(values: pd.Series) -> tuple[ColumnKind, np.ndarray] | None:
    """The kind and the values of a column that is not text."""
    if types.is_complex_dtype(values):
        raise InputError(f"Complex data not supported: split column {values.name!r} into real numbers.")
    if values.dtype.kind == "m":
        return "number", (values / pd.Timedelta(days=1)).to_numpy(float, na_value=np.nan)
    held = types.infer_dtype(values) if values.dtype == object else ""
    if values.dtype.kind == "M" or held in ("date", "datetime"):
        when = values if values.dtype.kind == "M" else values.map(lambda v: pd.Timestamp(v).tz_localize(None))
        return "date", dates.as_days(pd.to_datetime(when))
    if values.dtype.kind == "b" or held == "boolean":
        return "boolean", values.to_numpy(float, na_value=np.nan)
    if values.dtype.kind in "iuf" or held in ("integer", "floating", "mixed-integer-float", "decimal", "empty"):
        return "number", values.to_numpy(float, na_value=np.nan)
    return None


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
    if dates.look_like_times(words):
        return "time"
    return "date" if dates.looks_like(words).mean() > 0.8 else "category"


def _without_slips(counts: pd.Series, name: str) -> pd.Series:
    """A rare spelling that differs only in letter case joins the usual one. Common ones may differ, as mg and Mg do."""
    counts = counts.sort_values(ascending=False, kind="stable")
    folded = np.array([level.casefold() for level in counts.index], object)
    usual = counts.index.to_series().groupby(folded).transform("first")
    most = counts[usual].to_numpy()
    is_slip = (usual != counts.index).to_numpy() & (
        (counts.to_numpy() <= _SLIP_SHARE * most) | (counts == 1) & (most > 1)
    )
    if is_slip.any():
        slip = counts.index[is_slip][0]
        warn(
            f"in column {name!r}, {counted(int(counts[is_slip].sum()), 'row')} in another letter case joined the "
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
    else:
        typed = _typed(values)
        kind = _kind_of_text(as_text(values), hints) if typed is None else typed[0]
    column = _category(name, values) if kind == "category" else Column(name, kind).marked(usual_mark)
    if column.kind == "unused":
        return column, np.empty(0)
    read, column = column._read(values, hints)
    if (read == read[0]).all() or np.isnan(read).all():
        return Column(name, "unused", why_unused="empty" if np.isnan(read[0]) else "constant"), read
    return column, read
