"""A Parquet file, or a folder of them as Spark, Polars, Dask and pandas write it."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from tailwise._data.columns.arrow import from_arrow
from tailwise._data.io.layout import CHUNK_SIZE, Notify, check_width
from tailwise._utils import InputError

_SUFFIXES = (".parquet", ".parq", ".pq")
_WHOLE_OR_NULL = re.compile(r"0|-?[1-9]\d{0,17}|__HIVE_DEFAULT_PARTITION__")
# Spark's 96-bit timestamps would be read as nanoseconds, which wrap round after the year 2262.
_FORMAT = pyarrow.dataset.ParquetFileFormat(read_options={"coerce_int96_timestamp_unit": "us"})


def files_of(path: Path) -> list[Path]:
    """In the order of their names, without what writers keep for themselves, such as `_temporary`."""
    if path.is_file():
        return [path]
    found = (file for file in path.rglob("*") if file.suffix.lower() in _SUFFIXES and file.is_file())
    return sorted(file for file in found if not any(map(_is_hidden, file.relative_to(path).parts)))


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def chunks(path: Path, notify: Notify) -> Iterator[pd.DataFrame]:
    """Folders such as year=2020 become columns."""
    if not (files := files_of(path)):
        raise InputError("it is a folder with no .parquet files in it.")
    if (path / "_delta_log").is_dir():
        notify("this is a Delta table, whose log is not read. Rows that were deleted or replaced may be among these.")
    pa.array(pd.array([], "period[M]"))  # only then does Arrow know pandas' periods, which it would read as numbers
    keys = _partition_keys(path, files)
    for file in files:
        dataset = pyarrow.dataset.dataset([str(file)], format=_FORMAT)
        if outside := [key for key in keys if key.name not in dataset.schema.names]:  # Polars keeps them inside too
            partitioning = pyarrow.dataset.partitioning(pa.schema(outside), flavor="hive")
            options = {"partitioning": partitioning, "partition_base_dir": str(path)}
            dataset = pyarrow.dataset.dataset([str(file)], format=_FORMAT, **options)
        check_width(len(dataset.schema))
        for batch in dataset.to_batches(batch_size=CHUNK_SIZE, batch_readahead=0, use_threads=False):
            yield from_arrow(pa.Table.from_batches([batch]))


def _partition_keys(path: Path, files: list[Path]) -> list[pa.Field]:
    """PyArrow's own guess would read the code 01234 as a number, and finds no type for a key that is only null."""
    is_whole = defaultdict[str, bool](lambda: True)
    for folder in (folder for file in files for folder in file.relative_to(path).parts[:-1] if "=" in folder):
        key, _, value = folder.partition("=")
        is_whole[unquote(key)] &= bool(_WHOLE_OR_NULL.fullmatch(value))
    return [pa.field(key, pa.int64() if whole else pa.string()) for key, whole in is_whole.items()]
