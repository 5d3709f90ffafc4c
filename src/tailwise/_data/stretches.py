"""Rows that are readings of a series, such as the positions of a storm or the frames of a video.

A validation row that is drawn at random lies between training rows that nearly repeat it, and a new row does not. So
such a table is cut into stretches, and each stretch stays in one fold.
"""

import re
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from tailwise._data.columns.column import FEW_LEVELS, Column
from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.observations import Observations
from tailwise._utils import warn

N_STRETCHES = 10
_MIN_ROWS = 200
_MIN_MAPS = 30
_MAX_CATEGORIES = 5
_CLOSE = 0.1  # the variogram at a lag of 1, as a share of the variance: an autocorrelation of 0.9
_LAG = 5
_RISE = 1.5
_RARER_DIRECTION = 0.2
_PERIOD = r"(?i)(date|time|timestamp|period|year|month|week|day|t)([ _]?(no|num|number|index|id))?"
_CYCLES = {"month": 12, "day": 31}


class Stretches(NamedTuple):
    codes: np.ndarray
    """The number of each row's stretch."""
    clock: str | None = None
    """The column of times that was cut. With None, the order of the rows was."""

    def announce(self) -> None:
        cut = "consecutive rows" if self.clock is None else repr(self.clock)
        warn(
            "neighbouring rows have nearly the same label, as the readings of a series or the frames of a video do, "
            f"so the validation sets are whole stretches of {cut}. That suits rows of other series. For later rows, "
            "pass --time (time= in Python). For rows that lie between these, give some with --valid, or pass "
            "cv=KFold(shuffle=True) in Python."
        )


def find_clock(schema: Schema, rows: Rows) -> Column | None:
    """The first column of dates, or else of numbers with a name such as week."""

    def is_clock(column: Column) -> bool:
        if column.kind != "number" or not (match := re.fullmatch(_PERIOD, column.name)):
            return column.kind == "date"
        return len(np.unique(rows.values[column.name])) > _CYCLES.get(match[1].lower(), 4)

    return min(filter(is_clock, schema.used), key=lambda column: column.kind != "date", default=None)


def find_stretches(schema: Schema, rows: Rows, y: np.ndarray) -> Stretches | None:
    if rows.n < _MIN_ROWS:
        return None
    ranks = scipy.stats.rankdata(y)
    categories = [rows.values[one.name] for one in schema.used if one.kind == "category"][:_MAX_CATEGORIES]
    clock = find_clock(schema, rows)
    if clock is not None and _is_one_way(times := rows.values[clock.name]):
        # In a table that is sorted by time, several series take turns.
        is_sorted = (np.diff(times) >= 0).all() or (np.diff(times) <= 0).all()
        orders = [np.arange(rows.n), *(np.argsort(codes, kind="stable") for codes in categories if is_sorted)]
        if any(_wanders(ranks[order]) for order in orders) and len(np.unique(_cut(times))) >= N_STRETCHES // 2:
            return Stretches(_cut(times), clock.name)
    if not _wanders(ranks) or _is_merely_sorted(schema, rows):
        return None
    # A few long series are each cut, so that every one of them is among the training rows.
    few = [codes for codes in categories if np.count_nonzero(np.diff(codes)) < min(len(np.unique(codes)), FEW_LEVELS)]
    series = max(few, key=lambda codes: len(np.unique(codes)), default=np.zeros(rows.n))
    return Stretches(_cut(pd.Series(np.arange(rows.n)).groupby(series).rank(pct=True).to_numpy()))


def stretches_of_maps(pixels: Observations) -> Stretches | None:
    """By each map's mean. An image's pixels are always a group, so only fewer groups than images are the user's."""
    means = pd.Series(pixels.y).groupby(pixels.row_ids).mean()
    has_groups = len(np.unique(pixels.group_codes())) < len(means)
    if has_groups or len(means) < _MIN_MAPS or not _wanders(scipy.stats.rankdata(means)):
        return None
    return Stretches(_cut(pixels.row_ids))


def come_in_runs(observations: Observations) -> bool:
    """Whether neighbouring rows have nearly the same label, with no groups to keep them together."""
    has_room = observations.groups is None and len(observations) >= _MIN_ROWS
    return has_room and _wanders(scipy.stats.rankdata(observations.y))


def _cut(positions: np.ndarray) -> np.ndarray:
    """Into stretches of about equal size. Equal positions stay together, and missing ones come last."""
    return np.searchsorted(np.nanquantile(positions, np.arange(1, N_STRETCHES) / N_STRETCHES), positions)


def _is_one_way(values: np.ndarray) -> bool:
    """Whether nearly every step is up, or nearly every step is down."""
    steps = np.diff(values)
    return bool(min((steps > 0).sum(), (steps < 0).sum()) < max(5, _RARER_DIRECTION * np.count_nonzero(steps)))


def _wanders(ranks: np.ndarray) -> bool:
    """Whether the values move in small steps, both up and down, and drift apart within a few rows.

    Sorting by the values gives steps one way. Sorting independent rows by something else leaves next neighbours no
    more alike than rows that are a few apart.
    """
    near, far = (np.abs(ranks[lag:] - ranks[:-lag]) for lag in (1, _LAG))
    is_close = np.mean(near**2) / 2 < _CLOSE * ranks.var()
    return bool(is_close and np.median(far) > _RISE * np.median(near) and not _is_one_way(ranks))


def _is_merely_sorted(schema: Schema, rows: Rows) -> bool:
    """A label with little noise also wanders where the rows are sorted by a feature, but then no feature does."""
    if any(column.sources for column in schema.used):
        return False
    numbers = [rows.values[column.name] for column in schema.used if column.kind == "number"]
    ranked = [scipy.stats.rankdata(np.nan_to_num(values)) for values in numbers]
    is_sorted = any(_is_one_way(one) and np.count_nonzero(np.diff(one)) > FEW_LEVELS for one in ranked)
    return is_sorted and not any(map(_wanders, ranked))
