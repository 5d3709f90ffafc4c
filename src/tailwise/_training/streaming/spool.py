"""A large table's typed rows on disk, dealt at random into buckets that each fit in memory.

The order of the files then makes no difference, even if they are sorted by the target.
"""

import hashlib
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.observations import Observations
from tailwise._data.shards import check_same
from tailwise._data.stream import StreamSample
from tailwise._training.streaming.relatives import Relatives
from tailwise._utils import InputError, ProcessGroup, ProgressCallback, numbered

_CELLS_PER_BUCKET = 5_000_000


class Bucket(NamedTuple):
    rows: Rows
    observations: Observations
    sample_row: np.ndarray
    """Each row's position in the sample, or −1."""
    group_row: np.ndarray
    """The position in the sample of a row whose fold it shares, or −1."""


class Spool:
    """Each process keeps its own share of the rows, or its own shard. The files go when this object does."""

    def __init__(
        self,
        sample: StreamSample,
        schema: Schema,
        checks: Sequence[Callable[[Observations], None]],
        relatives: Relatives,
        bucket_rows: int,
        processes: ProcessGroup,
        on_progress: ProgressCallback,
    ) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="tailwise-")
        self.folder = Path(self._temporary.name)
        self._sample = sample.observations[sample.observations.weight > 0]
        n_read = sample.n_own_rows or sample.n_rows
        n_readers = 1 if sample.n_own_rows else processes.size  # of these same rows
        n_buckets = -(-n_read // min(bucket_rows, _CELLS_PER_BUCKET // (len(schema.used) + 1)))
        self.sizes = np.zeros(-(-n_buckets // n_readers), np.int64)
        self.n_rows = 0
        sums = np.zeros(2)
        hasher = hashlib.sha256()
        rng = np.random.default_rng(0)
        for chunk in sample.stream.chunks():
            on_progress("Shuffling it on disk", (chunk.observations.row_ids[0] - sample.stream.first_row) / n_read)
            chunk = chunk.where(chunk.observations.weight > 0)
            if not len(chunk):
                continue
            with numbered(chunk.observations.row_ids):
                for check in checks:
                    check(chunk.observations)
                rows = schema.read(chunk.frame)
                group_row = relatives(rows, chunk.observations)
            alike = Observations.concat([self._sample[:0], chunk.observations])  # each record has the same fields
            observations = replace(schema.complete(alike, rows), groups=group_row)
            records = self._pack(observations.arrays(), rows.values)
            hasher.update(records.tobytes())
            self._deal(records[(processes.rank - self.n_rows) % n_readers :: n_readers], rng)
            self.n_rows += len(records)
            sums += [observations.weight @ observations.y, observations.weight.sum()]
        self.digest = hasher.hexdigest()
        if sample.n_own_rows:
            sizes, all_sums, digests = zip(*processes.gather((self.n_rows, sums, self.digest)), strict=True)
            if not all(sizes):
                raise InputError(f"the shard of rank {sizes.index(0)} has no row with a label and a weight above zero.")
            self.n_rows = sum(sizes)
            self.digest = "".join(digests)
            sums = np.sum(all_sums, axis=0)
        check_same(processes, lambda: {"rows": self.digest})
        self.mean_label = float(sums[0] / sums[1])

    def _pack(self, observed: dict[str, np.ndarray], values: dict[str, np.ndarray]) -> np.ndarray:
        self._names = (list(observed), list(values))
        records = np.rec.fromarrays([*observed.values(), *values.values()])
        self._dtype = records.dtype
        return records

    def _deal(self, records: np.ndarray, rng: np.random.Generator) -> None:
        numbers = rng.integers(len(self.sizes), size=len(records))
        for number, rows in pd.RangeIndex(len(records)).groupby(numbers).items():
            with (self.folder / f"{number}.rows").open("ab") as file:
                file.write(records[rows].tobytes())
            self.sizes[number] += len(rows)

    def bucket(self, number: int) -> Bucket:
        records = np.fromfile(self.folder / f"{number}.rows", self._dtype)
        columns = (records[name].copy() for name in self._dtype.names or ())
        observed, values = ({name: next(columns) for name in names} for names in self._names)
        group_row = observed.pop("groups")
        observed["weight"] /= self._sample.weight.mean()
        sample_row = pd.Index(self._sample.row_ids).get_indexer(observed["row_ids"])
        return Bucket(Rows(len(records), values), Observations(**observed), sample_row, group_row)
