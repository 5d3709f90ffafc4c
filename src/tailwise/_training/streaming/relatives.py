"""For a row outside the sample, the row of the sample whose side of each split it must share."""

import numpy as np
import pandas as pd

from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.columns.text import as_text
from tailwise._data.copies import features, row_hashes
from tailwise._data.observations import LabelledTable, Observations
from tailwise._data.stretches import Stretches
from tailwise._data.times import read_times


class Relatives:
    def __init__(
        self,
        rows: Rows,
        observations: Observations,
        given: LabelledTable,
        schema: Schema,
        time: str | None,
        stretches: Stretches | None,
    ) -> None:
        """`given` is the sample as the user gave it, without the groups that duplicate rows or stretches make."""
        self._schema = schema
        self._clock = time if stretches is None else stretches.clock
        self._order = None
        if stretches is not None or observations.time is not None:
            self._order = pd.Series(self._positions(rows, observations)).sort_values(kind="stable")
        has_groups = observations.groups is not None and stretches is None
        self._duplicated = list(features(schema, rows)) if has_groups and given.observations.groups is None else None
        names = self._names(rows, given.observations) if has_groups else []
        self._first = pd.Series(range(len(names)), names, int).groupby(level=0).first().drop("", errors="ignore")
        self._is_timed = observations.time is not None

    def __call__(self, rows: Rows, observations: Observations) -> np.ndarray:
        """The position of a row of the same group, or of a duplicate, or else of the next in order. −1 for none."""
        related = self._first.reindex(self._names(rows, observations), fill_value=-1).to_numpy()
        if self._order is None:
            return related
        if self._is_timed and self._clock is not None:
            read_times(self._clock, self._schema, rows)  # which refuses a missing time
        following = self._order.to_numpy().searchsorted(self._positions(rows, observations))
        return np.where(related >= 0, related, self._order.index[following.clip(max=len(self._order) - 1)])

    def _positions(self, rows: Rows, observations: Observations) -> np.ndarray:
        return observations.row_ids if self._clock is None else rows.values[self._clock]

    def _names(self, rows: Rows, observations: Observations) -> np.ndarray | pd.Series:
        if self._duplicated is not None:
            return row_hashes([*(rows.values[name] for name in self._duplicated), observations.y])
        return as_text(pd.Series(observations.groups, range(len(observations)), object))
