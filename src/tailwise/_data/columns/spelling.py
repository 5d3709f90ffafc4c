"""When two spellings name the same level of a category, or the same group."""

import datetime
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import suppress

import numpy as np
import pandas as pd

from tailwise._data.columns.text import STRING, Cells, distinct_words
from tailwise._utils import counted, warn

_RARE_SHARE = 0.25
_FRACTION = re.compile(r"[+-]?\d*[.,]\d+|[+-]?\d+(?:\.\d+)?e-\d+")
_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:[ T].+)?")
_TRUTH = {"true": "1", "false": "0"}


def distinct_names(values: pd.Series | Cells) -> tuple[np.ndarray, list[str]]:
    """Each row's code, and the words, with single spaces and composed accents. Two codes may then share a word."""
    codes, words = distinct_words(values)
    return codes, list(map(_tidy, words))


def _tidy(word: str) -> str:
    return " ".join(unicodedata.normalize("NFC", word).split())


def loosely(level: str) -> str:
    """What stays the same when a spreadsheet, a file format or a frame library writes the level in its own way."""
    digits = level.removesuffix(".0")
    if digits.isdigit():
        return digits.lstrip("0") or "0"
    if _FRACTION.fullmatch(level):
        number = float(level.replace(",", "."))
        return str(int(number)) if number.is_integer() else str(np.float32(number))
    if _DATE.fullmatch(level):
        with suppress(ValueError, OverflowError):
            time = datetime.datetime.fromisoformat(level)
            return str(time.astimezone(datetime.UTC) if time.tzinfo else time)
    folded = _folded(level.replace(",", "") if level.startswith("[") else level)
    return _TRUTH.get(folded, folded)


def _folded(level: str) -> str:
    """Without letter case, full-width letters or a full stop at its end."""
    folded = unicodedata.normalize("NFKC", level).casefold()
    return folded.removesuffix(".") or folded


def count_names(codes: np.ndarray, names: list[str]) -> Counter[str]:
    counts = Counter[str]()
    for name, count in zip(names, np.bincount(codes, minlength=len(names)).tolist(), strict=True):
        counts[name] += count
    return +counts


def misspellings(counts: Mapping[str, int], column: str) -> dict[str, str]:
    """The usual spelling of each rare one, such as EAST or "east.". Common ones may differ, as mg and Mg do."""
    commonest: dict[str, str] = {}
    found = {}
    for name in sorted(counts, key=lambda name: (-counts[name], name)):
        usual = commonest.setdefault(_folded(name), name)
        if counts[name] < counts[usual] and counts[name] <= max(1, _RARE_SHARE * counts[usual]):
            found[name] = usual
    if found:
        rare, usual = next(iter(found.items()))
        warn(
            f"in column {column!r}, {counted(sum(counts[name] for name in found), 'row')} with a rare spelling joined "
            f"the usual one (first: {rare!r} as {usual!r}). If those differ in meaning, rename one."
        )
    return found


class GroupNames:
    """Cleans the names of groups as a category's levels are cleaned, in a column that may come in chunks.

    The first chunk that holds a spelling decides which group it belongs to.
    """

    def __init__(self, known: Iterable[str] = ()) -> None:
        """Any other spelling of a `known` name is that name, as a fitted model reads a level."""
        self._usual = {_tidy(name): name for name in known}
        self._known = {loosely(tidy): name for tidy, name in reversed(self._usual.items())}
        self._counts = Counter[str]()

    def __call__(self, values: pd.Series) -> pd.Series:
        """As text, with the empty string for a missing name."""
        codes, names = distinct_names(values)
        counts = count_names(codes, names)
        new = {name: count for name, count in counts.items() if name not in self._usual}
        if new:
            joined = misspellings(self._counts | Counter(new), str(values.name))
            self._usual |= {name: self._known.get(loosely(name), joined.get(name, name)) for name in new}
        for name, count in counts.items():
            self._counts[self._usual[name]] += count
        return pd.Series(pd.array([self._usual.get(name, "") for name in names], STRING)[codes], name=values.name)
