"""A file's rows, chunk by chunk, split into features and observations."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from tailwise._data.adapters import RowAdapter
from tailwise._data.columns.frame import as_frame, find, listed
from tailwise._data.columns.label_roles import LabelRoles
from tailwise._data.io.reading import Source
from tailwise._data.observations import LabelledTable
from tailwise._data.sampling import Reservoir
from tailwise._data.shards import are_shards
from tailwise._data.validation import read_weights
from tailwise._utils import InputError, ProcessGroup, ProgressCallback, counted, numbered

SAMPLE_ROWS = 300_000
_SAMPLE_CELLS = 15_000_000


@dataclass(frozen=True)
class Stream:
    source: Source
    adapter: RowAdapter
    target: str
    weight: str | None = None
    group: str | None = None
    drop: Sequence[str] = ()
    spared: Sequence[str] = ()
    """Columns that stay among the features, though another role names them too."""
    label_roles: Mapping[str, Any] = field(default_factory=dict)
    first_row: int = 0
    """How many rows the shards before this one have."""

    def chunks(self) -> Iterator[LabelledTable]:
        """A row with no label has no weight."""
        start = self.first_row
        names: list[str] = []
        for frame in map(as_frame, self.source.chunks()):
            names = names or list(frame.columns)
            frame = frame[find(frame, names, "which earlier rows have")].set_axis(names, axis=1)
            row_ids = start + np.arange(len(frame))
            with numbered(row_ids):
                chunk = self._parted(frame, row_ids)
            yield chunk
            start += len(frame)

    def _parted(self, frame: pd.DataFrame, row_ids: np.ndarray) -> LabelledTable:
        given = {"target": self.target, "weight": self.weight, "group": self.group}
        roles = {role: find(frame, [x], f"named as the {role}")[0] for role, x in given.items() if x is not None}
        target = roles.pop("target")
        dropped = listed(frame, self.drop, "named to be dropped")
        of_label = LabelRoles.find(frame, dict(self.label_roles))
        spared = [*listed(frame, self.spared, "named with a role"), *filter(None, vars(of_label).values())]
        if target in (*roles.values(), *dropped, *spared):
            raise InputError(f"column {target!r} is the target, so it can have no other role.")
        X = frame.drop(columns=list({target, *roles.values(), *dropped} - set(spared)))
        if X.shape[1] == len(of_label.of_inexact):
            raise InputError(f"{self.source.path} has no column left to predict {target!r} from.")
        labels = self.adapter.label(
            frame, frame[target], groups=frame.get(roles.get("group")), roles=of_label
        ).observations
        weight = read_weights(frame.get(roles.get("weight")), len(frame), all_may_be_zero=True) * pd.notna(labels.y)
        return LabelledTable(X, replace(labels, weight=weight, row_ids=row_ids), target)

    def sample(self, max_rows: int | None, on_progress: ProgressCallback, processes: ProcessGroup) -> "StreamSample":
        """Every row or, of a table of over `max_rows`, an even sample with its least and greatest label.

        If each of the `processes` has a shard, all get one sample, of all the shards.
        """
        reservoir = Reservoir(math.inf, LabelledTable.concat, _extremes)
        n_rows = n_missing = 0
        for chunk in self.chunks():
            if max_rows is not None:
                reservoir.size = min(max_rows, max(_SAMPLE_CELLS // chunk.frame.shape[1], 5000))
            n_rows += len(chunk)
            n_missing += int(pd.isna(chunk.observations.y).sum())
            if n_rows > reservoir.size:
                on_progress("Sampling a large table", 0)
            reservoir.add(chunk, last_resort=chunk.observations.weight == 0)
        sample = reservoir.sample()
        quiet = replace(self, source=replace(self.source, notify=lambda _: None))
        n_own_rows = None
        if are_shards(self.source, sample, n_rows, processes):
            n_own_rows = n_rows
            sizes = processes.gather(n_own_rows)
            self.source.notify(f"each process has a shard of the table: {' + '.join(f'{n:,}' for n in sizes)} rows.")
            quiet = replace(quiet, first_row=sum(sizes[: processes.rank]))
            sample = _pooled(reservoir, quiet.first_row, processes)
            n_rows = sum(sizes)
            n_missing = sum(processes.gather(n_missing))
        if n_missing == n_rows:
            raise InputError(f"in {self.source.path}, no row has a value of {sample.target_name!r}.")
        if n_missing:
            left_out = f"left out {counted(n_missing, 'row')} of {n_rows:,} with no value of {sample.target_name!r}"
            self.source.notify(f"{self.source.path.name}: {left_out}.")
        if not sample.observations.weight.any():
            raise InputError("every weight is zero, which leaves no rows to learn from.")
        return StreamSample(**vars(sample), stream=quiet, n_rows=n_rows, n_own_rows=n_own_rows)


@dataclass(frozen=True, kw_only=True)
class StreamSample(LabelledTable):
    stream: Stream
    """The whole table or this process's shard, which repeats none of the notes that reading it gave."""
    n_rows: int
    n_own_rows: int | None = None
    """Those of this process's shard, if the table is in shards."""


def _pooled(reservoir: Reservoir[LabelledTable], first_row: int, processes: ProcessGroup) -> LabelledTable:
    reservoir.share_room(processes)
    own = reservoir.sample()
    observations = replace(own.observations, row_ids=first_row + own.observations.row_ids)
    return LabelledTable.concat(processes.gather(replace(own, observations=observations)))


def _extremes(table: LabelledTable) -> list:
    labels = np.ma.masked_where(table.observations.weight == 0, table.observations.y)
    return [labels.argmin(), labels.argmax()]
