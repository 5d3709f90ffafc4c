"""Rows of totals and averages, as spreadsheets have them.

A label alone proves nothing, since Total is a company and Average is a grade. So a row is left out only if its numbers
bear that out, which takes one more reading of a file that has such a label.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from tailwise._data.columns import numbers
from tailwise._data.columns.text import STRING
from tailwise._data.io.layout import Notify, as_cells
from tailwise._utils import counted

Opener = Callable[[Notify], Iterator[pd.DataFrame]]

_SUM = r"(?:sub-?)?tota(?:l|ls|le|al|ux)|sums?|summ[ae]|somm[ae]|suma|gesamt\w*|insgesamt|итого|всего|合计|总计|合計"
_STATISTIC = r"averages?|avg|mean|median|min|max|minimum|maximum|count|std|stdev|mittelwert|moyenne"
_LABEL = rf"(?:.{{1,60}}[ (])?(?:{_SUM})(?:[ :.)].{{0,60}})?|(?:{_STATISTIC})[:.]?"
_MAX_LABELLED = 10_000
_MAX_SUMMED_COLUMNS = 50
_RECENT_ROWS = 20
_MIN_ROWS_UNLABELLED = 5


class _Sums(NamedTuple):
    """Each array is (decimal marks, columns)."""

    total: np.ndarray
    size: np.ndarray
    """The sum of absolute values."""
    filled: np.ndarray
    nonzero: np.ndarray


class _Suspect(NamedTuple):
    position: int
    label: str
    values: np.ndarray
    """(decimal marks, columns), with NaN for what is no number."""
    units: np.ndarray
    """Of each value's last digit."""
    above: np.ndarray
    """The `_Sums` of the rows above it that are not suspects, stacked."""


def without_summaries(open_chunks: Opener, notify: Notify) -> Iterator[pd.DataFrame]:
    summaries: list[int] | None = None
    start = 0
    for chunk, is_last in _with_end(open_chunks(notify)):
        if summaries is None and ((_labels(chunk) != "").any() or (is_last and _ends_high(chunk))):
            summaries = _find(open_chunks(lambda _: None), notify)
        is_summary = np.isin(start + np.arange(len(chunk)), summaries or [])
        start += len(chunk)
        yield chunk[~is_summary].reset_index(drop=True) if is_summary.any() else chunk


def _with_end(chunks: Iterator[pd.DataFrame]) -> Iterator[tuple[pd.DataFrame, bool]]:
    filled = (chunk for chunk in chunks if not chunk.empty)
    chunk = next(filled, None)
    while chunk is not None:
        following = next(filled, None)
        yield chunk, following is None
        chunk = following


def _labels(chunk: pd.DataFrame) -> np.ndarray:
    """Each row's first cell that reads as a summary's label, or the empty string."""
    labels = np.full(len(chunk), "", object)
    for position in reversed(range(min(chunk.shape[1], _MAX_SUMMED_COLUMNS))):
        cells = as_cells(chunk.iloc[:, position])
        found = cells.str.fullmatch(f"(?:{_LABEL})", case=False).to_numpy(bool)
        labels[found] = cells[found].to_numpy(object)
    return labels


def _cells(chunk: pd.DataFrame) -> pd.Series:
    """Column after column."""
    return pd.concat([as_cells(x) for _, x in chunk.iloc[:, :_MAX_SUMMED_COLUMNS].items()], ignore_index=True)


def _numbers(chunk: pd.DataFrame) -> np.ndarray:
    """(rows, decimal marks, columns)"""
    cells = _cells(chunk)
    values = np.array([numbers.parse(cells, fits, mark) for mark, fits in numbers.fits(cells).items()])
    return np.where(np.isfinite(values), values, np.nan).reshape(2, -1, len(chunk)).transpose(2, 0, 1)


def _units(chunk: pd.DataFrame) -> np.ndarray:
    """Shaped as `_numbers` is."""
    cells = _cells(chunk)
    places = [cells.str.extract(rf"[{mark}](\d*)")[0].str.len().fillna(0).to_numpy(float) for mark in ".,"]
    units = 10.0 ** -np.array(places) / np.where(cells.str.contains("%").to_numpy(bool), 100, 1)
    return units.reshape(2, -1, len(chunk)).transpose(2, 0, 1)


def _ends_high(chunk: pd.DataFrame) -> bool:
    """A sum with no label is at least the sum of the last few rows, in a column that is never negative."""
    values = np.nan_to_num(_numbers(chunk[-_RECENT_ROWS:]))
    recent = np.abs(values[:-1]).sum(0)
    return len(chunk) == 1 or bool(((recent > 0) & (np.abs(values[-1]) >= 0.99 * recent)).any())


def _suspects(chunks: Iterator[pd.DataFrame]) -> tuple[list[_Suspect], np.ndarray]:
    """The labelled rows and the last one, and the sums of all the others."""
    suspects: list[_Suspect] = []
    sums = np.zeros(1)
    start = 0
    for chunk, is_last in _with_end(chunks):
        labels = _labels(chunk)
        is_suspect = labels != ""
        is_suspect[-1] |= is_last
        rows = np.flatnonzero(is_suspect)
        # Labels that are so many are levels of a category, and only the table's end can still be a summary.
        if len(suspects) + len(rows) > _MAX_LABELLED:
            rows = rows[rows >= len(chunk) - is_last]
            is_suspect = np.isin(np.arange(len(chunk)), rows)
        values = _numbers(chunk)
        running = sums + (_terms(values) * ~is_suspect[:, None, None, None]).cumsum(0)
        units = _units(chunk.iloc[rows]) if len(rows) else values[rows]
        found = zip((start + rows).tolist(), labels[rows], values[rows], units, running[rows], strict=True)
        suspects += [_Suspect(*suspect) for suspect in found]
        sums = running[-1].copy()
        start += len(chunk)
    return suspects, sums


def _terms(values: np.ndarray) -> np.ndarray:
    """What these values add to `_Sums`."""
    x = np.nan_to_num(values)
    return np.stack([x, np.abs(x), ~np.isnan(values), x != 0], -3)


def _find(chunks: Iterator[pd.DataFrame], notify: Notify) -> list[int]:
    suspects, whole = _suspects(chunks)
    uses = Counter(suspect.label.casefold() for suspect in suspects)
    is_statistic = pd.Series([s.label for s in suspects], dtype=STRING).str.fullmatch(
        f"(?:{_STATISTIC})[:.]?", case=False
    )
    last = suspects[-1]
    found: list[_Suspect] = []
    levels = set[str]()
    ordinary = np.zeros_like(whole)  # the suspects so far that proved to be rows like any other
    at_last_summary = np.zeros_like(whole)
    for number, suspect in enumerate(suspects):
        label = suspect.label.casefold()
        above = suspect.above + ordinary
        if not label:
            is_summary = _holds(suspect, _Sums(*above), strictly=True)
        elif is_statistic[number]:
            is_at_end = last.position - suspect.position == len(suspects) - 1 - number and bool(last.label)
            follows = bool(found) and found[-1].position == suspect.position - 1
            is_summary = is_at_end and uses[label] == 1 and (follows or _holds_means(suspect, _Sums(*above)))
        else:
            below = whole + (0 if last.label else _terms(last.values))
            spans = [above, above - at_last_summary] if suspect.position else [below]
            is_summary = any(_holds(suspect, _Sums(*span), strictly=label in levels) for span in spans)
            is_summary = is_summary or (bool(found) and label not in levels and _repeats(suspect, _Sums(*spans[-1])))
        if is_summary:
            found.append(suspect)
            at_last_summary = above
        else:
            levels.add(label)
            ordinary = ordinary + _terms(suspect.values)
    if found:
        first = f"row {found[0].position + 1}" + (f", {found[0].label[:40]!r}" if found[0].label else "")
        notify(f"left out {counted(len(found), 'row')} of totals or averages (first: {first}).")
    if last.label.casefold() in levels - {""} and uses[last.label.casefold()] == 1 and len(last.label) < 20:
        notify(f"the last row, {last.label!r}, is kept: it does not sum up the others. If it is a summary, delete it.")
    return [suspect.position for suspect in found]


def _is_sum(suspect: _Suspect, sums: _Sums) -> np.ndarray:
    # Cells may be shown rounded, and their errors add up as a random walk.
    slack = np.minimum(suspect.units * (0.5 + np.sqrt(sums.filled)), 0.005 * sums.size)
    return np.abs(suspect.values - sums.total) <= slack + 1e-9 * sums.size


def _is_mean(suspect: _Suspect, sums: _Sums) -> np.ndarray:
    mean, size = (x / sums.filled.clip(1) for x in (sums.total, sums.size))
    return np.abs(suspect.values - mean) <= np.minimum(0.6 * suspect.units, 0.02 * size) + 1e-9 * size


def _holds(suspect: _Suspect, sums: _Sums, strictly: bool) -> bool:
    """Whether it has the sums of these rows. Unless `strictly`, some cells may be averages, rates or the like."""
    n_numbers = (~np.isnan(suspect.values) & (sums.filled > 0)).sum(1)
    is_sum = _is_sum(suspect, sums)
    n_telling = (is_sum & (sums.nonzero >= (_MIN_ROWS_UNLABELLED if strictly else 2))).sum(1)
    if strictly:
        is_large = (is_sum & (sums.nonzero >= _MIN_ROWS_UNLABELLED) & (sums.size >= 100 * suspect.units)).any(1)
        return bool(((is_sum.sum(1) == n_numbers) & ((n_telling > 1) | is_large)).any())
    n_explained = (is_sum | _is_mean(suspect, sums)).sum(1)
    is_beyond_chance = (is_sum & (sums.nonzero * np.abs(sums.total) > 8 * sums.size)).any(1)  # eight usual cells
    return bool((is_beyond_chance | ((n_telling > 0) & (2 * n_explained > n_numbers))).any())


def _holds_means(suspect: _Suspect, sums: _Sums) -> bool:
    is_number = ~np.isnan(suspect.values) & (sums.filled >= _MIN_ROWS_UNLABELLED)
    return bool((is_number.any(1) & (_is_mean(suspect, sums) | ~is_number).all(1)).any())


def _repeats(suspect: _Suspect, sums: _Sums) -> bool:
    """The subtotal of a group of one row."""
    is_number = ~np.isnan(suspect.values) & (sums.filled > 0)
    return bool((is_number.any(1) & (_is_sum(suspect, sums) | ~is_number).all(1)).any())
