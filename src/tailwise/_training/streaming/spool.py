"""A large table's typed rows on disk, dealt at random into buckets that each fit in memory.

The order of the files then makes no difference, even if they are sorted by the target.
"""

import hashlib
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from tailwise._data.columns.schema import Rows, Schema
from tailwise._data.columns.text import as_text
from tailwise._data.stream import Chunk, Stream
from tailwise._utils.errors import numbered
from tailwise._utils.processes import ProcessGroup
from tailwise._utils.progress import ProgressCallback

_ROWS_PER_BUCKET = 100_000
_CELLS_PER_BUCKET = 5_000_000


class Bucket(NamedTuple):
    rows: Rows
    y: np.ndarray
    weight: np.ndarray
    own: np.ndarray
    """Each row's place in the sample, or −1."""
    group_row: np.ndarray
    """The place in the sample of a row of the same group, or −1."""


class Spool:
    """Each process keeps its own share of the rows. The files go when this object does."""

    def __init__(
        self,
        stream: Stream,
        n_rows: int,
        sample: Chunk,
        schema: Schema,
        check: Callable[[np.ndarray], None],
        processes: ProcessGroup,
        on_progress: ProgressCallback,
    ) -> None:
        self._temporary = tempfile.TemporaryDirectory(prefix="tailwise-")
        self.folder = Path(self._temporary.name)
        self._schema = schema
        summed = hashlib.sha256()
        n_buckets = -(-n_rows // min(_ROWS_PER_BUCKET, _CELLS_PER_BUCKET // (len(schema.used) + 1)))
        self.sizes = np.zeros(-(-n_buckets // processes.size), np.int64)
        self.n_rows = 0
        rng = np.random.default_rng(0)
        row_ids = pd.Index(sample.row_ids)
        mean_weight = sample.weight.mean()
        group_row = (
            None
            if sample.groups is None
            else pd.Series(range(len(row_ids)), as_text(sample.groups))
            .groupby(level=0)
            .first()
            .drop("", errors="ignore")
        )
        for chunk in stream.quietly().chunks():
            on_progress("Shuffling it on disk", chunk.row_ids[0] / n_rows)
            if not len((chunk := chunk.pick(np.flatnonzero(chunk.weight))).y):
                continue
            with numbered(chunk.row_ids):
                check(chunk.y.to_numpy())
                rows = schema.read(chunk.X)
            related = -1 if group_row is None else group_row.reindex(as_text(chunk.groups), fill_value=-1)
            columns = [chunk.y, chunk.weight / mean_weight, row_ids.get_indexer(chunk.row_ids), related]
            columns += [1 if rows.exposure is None else rows.exposure, *rows.values.values()]
            matrix = np.column_stack(np.broadcast_arrays(*columns))
            summed.update(matrix.tobytes())
            self._deal(matrix[(processes.rank - self.n_rows) % processes.size :: processes.size], rng)
            self.n_rows += len(matrix)
        self.digest = summed.hexdigest()

    def _deal(self, matrix: np.ndarray, rng: np.random.Generator) -> None:
        for number, rows in pd.RangeIndex(len(matrix)).groupby(rng.integers(len(self.sizes), size=len(matrix))).items():
            with (self.folder / f"{number}.rows").open("ab") as file:
                file.write(matrix[rows].tobytes())
            self.sizes[number] += len(rows)

    def bucket(self, number: int) -> Bucket:
        y, weight, own, group_row, exposure, *columns = (
            np.fromfile(self.folder / f"{number}.rows").reshape(self.sizes[number], -1).T
        )
        pairs = zip(self._schema.used, columns, strict=True)
        values = {column.name: read.astype(np.int64) if column.kind == "category" else read for column, read in pairs}
        rows = Rows(len(y), values, None if self._schema.exposure is None else exposure)
        return Bucket(rows, y, weight, own.astype(np.int64), group_row.astype(np.int64))
