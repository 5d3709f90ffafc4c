"""Rows of totals and averages, as spreadsheets have them.

A label alone proves nothing, since Total is a company and Average is a grade. So a row is left out only if its numbers
are the sums or the means of other rows. Checking that takes a second reading of the file.
"""

import re
from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, pairwise

import numpy as np
import pandas as pd

from tailwise._data.columns import numbers
from tailwise._data.io.layout import Notify, as_cells
from tailwise._utils import counted

_SUM = r"(?:sub-?)?tota(?:l|ls|le|al|ux)|sums?|summ[ae]|somm[ae]|suma|gesamt\w*|insgesamt|итого|всего|合计|总计|合計"
_STATISTIC = r"averages?|avg|mean|median|min|max|minimum|maximum|count|std|stdev|mittelwert|moyenne"
_LABEL = rf"(?:.{{1,60}}[ (])?(?:{_SUM})(?:[ :.)].{{0,60}})?|(?:{_STATISTIC})[:.]?"
_MAX_COLUMNS = 50
_MAX_CANDIDATES = 10_000
_ROUNDING = 0.005


def without_summaries(read: Callable[[Notify], Iterator[pd.DataFrame]], notify: Notify) -> Iterator[pd.DataFrame]:
    summaries: list[int] | None = None
    start = 0
    for chunk, following in pairwise(chain((one for one in read(notify) if not one.empty), [None])):
        assert chunk is not None
        if summaries is None and (any(_labels(chunk)) or (following is None and _ends_high(chunk))):
            summaries = _find((one for one in read(lambda _: None) if not one.empty), notify)
        is_summary = np.isin(start + np.arange(len(chunk)), summaries or [])
        start += len(chunk)
        yield chunk[~is_summary].reset_index(drop=True) if is_summary.any() else chunk


def _cells(chunk: pd.DataFrame) -> pd.Series:
    return pd.concat([as_cells(x) for _, x in chunk.iloc[:, :_MAX_COLUMNS].items()], ignore_index=True)


def _labels(chunk: pd.DataFrame) -> np.ndarray:
    """Each row's first cell that reads as a summary's label, or the empty string."""
    cells = _cells(chunk)
    is_label = cells.str.fullmatch(f"(?:{_LABEL})", case=False).to_numpy(bool).reshape(-1, len(chunk))
    labels = np.full(len(chunk), "", object)
    rows = np.flatnonzero(is_label.any(0))
    labels[rows] = cells.iloc[is_label[:, rows].argmax(0) * len(chunk) + rows]
    return labels


def _terms(chunk: pd.DataFrame) -> np.ndarray:
    """(rows, 2, decimal marks, columns): each cell's number, and 1 if it has one. Their sums give totals and counts."""
    cells = _cells(chunk)
    values = np.array([numbers.parse(cells, fits, mark) for mark, fits in numbers.fits(cells).items()])
    values = values.reshape(2, -1, len(chunk)).transpose(2, 0, 1)
    return np.stack([np.where(np.isfinite(values), values, 0), np.isfinite(values)], 1)


def _ends_high(chunk: pd.DataFrame) -> bool:
    """A total with no label is at least the sum of the last few rows, in a column that is never negative."""
    values = np.abs(_terms(chunk[-20:])[:, 0])
    return bool(((values[-1] > 0) & (values[-1] >= 0.99 * values[:-1].sum(0))).any())


def _find(chunks: Iterator[pd.DataFrame], notify: Notify) -> list[int]:
    candidates = deque[tuple[int, str, np.ndarray, np.ndarray]](maxlen=_MAX_CANDIDATES)
    whole = np.zeros(1)
    n_rows = 0
    for chunk, following in pairwise(chain(chunks, [None])):
        assert chunk is not None
        labels = _labels(chunk)
        terms = _terms(chunk)
        above = whole + terms.cumsum(0) - terms
        rows = np.flatnonzero((labels != "") | (np.arange(len(chunk)) == len(chunk) - 1) & (following is None))
        candidates.extend(zip((n_rows + rows).tolist(), labels[rows], terms[rows], above[rows], strict=True))
        whole = above[-1] + terms[-1]
        n_rows += len(chunk)
    found: dict[int, str] = {}
    left_out = before_group = np.zeros_like(whole)
    for position, label, own, above_it in candidates:
        others = (above_it if position else whole - own) - left_out
        ends_a_run = position - 1 in found and _is_statistic(label)  # such as Max, under Sum
        if (
            ends_a_run
            or _sums_up(own, others, label, 2)
            or _sums_up(own, others - before_group, label, 2 - bool(found))
        ):
            found[position] = label
            left_out = left_out + own
            before_group = others
    if found:
        position, label = next(iter(found.items()))
        first = f"row {position + 1}" + (f", {label[:40]!r}" if label else "")
        notify(f"left out {counted(len(found), 'row')} of totals or averages (first: {first}).")
    position, label, *_ = candidates[-1]
    if 0 < len(label) < 20 and position not in found and sum(one[1] == label for one in candidates) == 1:
        notify(f"the last row, {label!r}, is kept: it does not sum up the others. If it is a summary, delete it.")
    return list(found)


def _sums_up(own: np.ndarray, others: np.ndarray, label: str, fewest_rows: int) -> bool:
    """A labelled total may have averages or rates in some cells. Any other summary must be right in every cell."""
    (value, _), (total, count) = own, others
    is_number = (value != 0) & (count >= (fewest_rows if label else 5))
    is_sum, is_mean = (is_number & np.isclose(value, x, _ROUNDING, 0) for x in (total, total / count.clip(1)))
    n_numbers, n_sums = is_number.sum(1), is_sum.sum(1)
    if not label:
        return bool(((n_sums == n_numbers) & ((n_sums > 1) | (is_sum & (np.abs(value) >= 100)).any(1))).any())
    is_total = (is_sum & (np.abs(value) >= 100) & (count >= 10)).any(1) | (
        (n_sums > 0) & (2 * (is_sum | is_mean).sum(1) > n_numbers)
    )
    is_average = (n_numbers > 0) & (is_mean.sum(1) == n_numbers) & (count.max() >= 5)
    return bool((is_average if _is_statistic(label) else is_total).any())


def _is_statistic(label: str) -> bool:
    return bool(re.fullmatch(f"(?:{_STATISTIC})[:.]?", label, re.IGNORECASE))
