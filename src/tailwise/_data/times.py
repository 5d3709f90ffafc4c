"""The column that orders the rows, so that the latest can be the validation set."""

from dataclasses import replace

import numpy as np
import pandas as pd

from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.observations import Observations
from tailwise._utils import InputError, offenders, warn

_SHORT_SPAN = 0.1  # of the whole table's


def read_times(name: str, schema: Schema, rows: Rows) -> np.ndarray:
    column = next((column for column in schema.columns if column.name == name), None)
    if column is None or column.kind not in ("date", "time", "number"):
        found = "the exposure" if column is None else column.why_unused or f"read as a {column.kind}"
        raise InputError(
            f"the time column {name!r} must hold two or more different dates or numbers, but it is {found}. "
            "Write its values as 2024-03-31, or number the periods."
        )
    times = rows.values[name]
    if (missing := np.isnan(times)).any():
        raise InputError(f"in the time column {name!r}, {offenders(missing, times, 'empty')}. Fill or remove them.")
    return times


def with_times(observations: Observations, times: np.ndarray) -> Observations:
    """A group that lasts a short while is placed at its start, so that it stays on one side of the split."""
    if observations.groups is None:
        return replace(observations, time=times)
    by_group = pd.Series(times).groupby(observations.group_codes())
    starts, ends = (by_group.transform(end).to_numpy() for end in ("min", "max"))
    if np.median(ends - starts) <= _SHORT_SPAN * np.ptp(times) and np.ptp(starts):
        return replace(observations, time=starts)
    warn(
        "the groups last for much of the time, so time alone chooses the validation rows. The scores and intervals are "
        "for later rows of the same groups. For new groups, leave out --time (time= in Python)."
    )
    return replace(observations, time=times, groups=None)
