"""What several processes were given: one table, or shards of one. Anything else is refused."""

import hashlib
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.parquet

from tailwise._data.columns.text import as_text
from tailwise._data.io.parquet import files_of
from tailwise._data.io.reading import Source
from tailwise._data.observations import LabelledTable
from tailwise._utils import InputError, ProcessGroup

_MAX_COMPARED_ROWS = 100_000


def check_same(processes: ProcessGroup, describe: Callable[[], dict[str, object]]) -> None:
    """Gradients of different problems would be summed in silence. `describe` gives a value for each thing's name."""
    if processes.size == 1:
        return
    first, *others = processes.gather(describe())
    for rank, own in enumerate(others, 1):
        if differing := [name for name in first if own[name] != first[name]]:
            raise InputError(
                f"every process must have the same {differing[0]}, but ranks 0 and {rank} do not. Give all the same "
                "table and settings or, to divide the rows, give each the path of a Parquet file or folder of its own."
            )


def are_shards(source: Source, sample: LabelledTable, n_rows: int, processes: ProcessGroup) -> bool:
    """Whether each process has rows of its own. `sample` is of this one's `n_rows`."""
    if processes.size == 1:
        return False
    hashes = _row_hashes(sample)
    own = (n_rows, hashlib.sha256(hashes.tobytes()).digest())
    if len(set(processes.gather(own))) == 1:
        return False
    if not all(processes.gather(source.is_parquet)):
        check_same(processes, lambda: {"rows": own})
    check_same(processes, lambda: {"columns": sorted(sample.frame)})
    _refuse_shared_files(source.path, processes)
    _refuse_shared_rows(hashes, processes)
    return True


def _row_hashes(table: LabelledTable) -> np.ndarray:
    columns = [table.frame[name] for name in sorted(table.frame)] + [pd.Series(table.observations.y)]
    plain = [x.reset_index(drop=True) if x.dtype.kind in "iufbmM" else as_text(x) for x in columns]
    return pd.util.hash_pandas_object(pd.concat(plain, axis=1), index=False).to_numpy()


def _refuse_shared_files(path: Path, processes: ProcessGroup) -> None:
    names = {}
    for file in files_of(path):
        if pyarrow.parquet.read_metadata(file).num_rows:
            partition = tuple(part for part in file.relative_to(path).parts[:-1] if "=" in part)
            with file.open("rb") as opened:
                names[partition, hashlib.file_digest(opened, "sha256").digest()] = file.name
    owners: dict[object, int] = {}
    for rank, files in enumerate(processes.gather(names)):
        for content, name in files.items():
            if (owner := owners.setdefault(content, rank)) != rank:
                raise InputError(
                    f"shards must not overlap, but ranks {owner} and {rank} both have the file {name}. "
                    "Give each file to one process, or every file to all."
                )


def _refuse_shared_rows(hashes: np.ndarray, processes: ProcessGroup) -> None:
    """Two versions of one table share most of their rows. So do true shards, if rows often coincide within each."""
    distinct = np.unique(hashes)
    telling = distinct[:_MAX_COMPARED_ROWS] if len(distinct) > 0.95 * len(hashes) else distinct[:0]
    everyones = processes.gather(telling.tolist())
    uses = Counter(value for values in everyones for value in values)
    for rank, values in enumerate(everyones):
        if (n_shared := sum(uses[value] > 1 for value in values)) > max(len(values) * 0.75, 10):
            raise InputError(
                f"shards must not overlap, but {n_shared / len(values):.0%} of the rows of rank {rank} are in another "
                "shard too. Give each row to one process, or the same table to all."
            )
