"""For a row outside the sample, the row of the sample whose side of each split it must share."""

import numpy as np
import pandas as pd

from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.columns.text import as_text
from tailwise._data.copies import features, row_hashes
from tailwise._data.observations import LabelledTable, Observations
from tailwise._data.times import read_times


class Relatives:
    def __init__(
        self, rows: Rows, observations: Observations, given: LabelledTable, schema: Schema, time: str | None
    ) -> None:
        """`given` is the sample as the user gave it, without the groups that copies make."""
        self._schema = schema
        self._time = None if observations.time is None else time
        self._times = None if self._time is None else pd.Series(rows.values[self._time]).sort_values(kind="stable")
        has_copies = observations.groups is not None and given.observations.groups is None
        self._copied = list(features(schema, rows)) if has_copies else None
        names = self._names(rows, given.observations) if observations.groups is not None else []
        self._first = pd.Series(range(len(names)), names, int).groupby(level=0).first().drop("", errors="ignore")

    def __call__(self, rows: Rows, observations: Observations) -> np.ndarray:
        """The position of a row of the same group, or of a copy, or else of the next in time. −1 if there is none."""
        related = self._first.reindex(self._names(rows, observations), fill_value=-1).to_numpy()
        if self._time is None or self._times is None:
            return related
        following = self._times.to_numpy().searchsorted(read_times(self._time, self._schema, rows))
        return np.where(related >= 0, related, self._times.index[following.clip(max=len(self._times) - 1)])

    def _names(self, rows: Rows, observations: Observations) -> np.ndarray | pd.Series:
        if self._copied is not None:
            return row_hashes([*(rows.values[name] for name in self._copied), observations.y])
        return as_text(pd.Series(observations.groups, range(len(observations)), object))
