"""Writing a table, a chunk at a time."""

import gzip
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from tailwise._utils import InputError, replacing

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_PLAIN_NUMBER = r"[+-]?[\d.,]+(?:[eE][+-]?\d+)?"


def table_format(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in _SEPARATORS and path.suffix.lower() != ".parquet":
        raise InputError(f"cannot tell how to write {path}. End its name in .csv, .tsv, .csv.gz or .parquet.")
    return suffix


def write_table(chunks: Iterable[pd.DataFrame], path: Path) -> int:
    """It gives the number of rows."""
    suffix = table_format(path)
    n_rows = 0
    with replacing(path) as temporary, ExitStack() as opened:
        for chunk in (one.apply(_without_arrays) for one in chunks):
            if suffix == ".parquet":
                table = pa.Table.from_pandas(chunk.apply(_of_one_type), preserve_index=False)
                if not n_rows:
                    writer = opened.enter_context(pyarrow.parquet.ParquetWriter(temporary, table.schema))
                writer.write_table(table.cast(writer.schema))
            else:
                if not n_rows:
                    opener = gzip.open if path.suffix.lower() == ".gz" else open
                    writer = opened.enter_context(opener(temporary, "wb"))
                safe = chunk.apply(_as_text).set_axis(_as_text(pd.Series(chunk.columns)), axis=1)
                safe.to_csv(writer, sep=_SEPARATORS[suffix], index=False, header=not n_rows)
            n_rows += len(chunk)
    return n_rows


def _without_arrays(column: pd.Series) -> pd.Series:
    """NumPy would print a cell that is an array without commas, and cut a long one short."""
    if column.dtype != object:
        return column
    return pd.Series([x.tolist() if isinstance(x, np.ndarray) else x for x in column], column.index, object)


def _of_one_type(column: pd.Series) -> pd.Series:
    if isinstance(column.dtype, pd.CategoricalDtype):  # its codes' type depends on the chunk's levels
        column = pd.Series(np.asarray(column), column.index)
    return column.astype("string") if column.dtype == object else column


def _as_text(column: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column):
        return column
    text = column.astype("string")
    risky = text.str.match(r"\s*[=+\-@]|[\t\r]", na=False) & ~text.str.fullmatch(_PLAIN_NUMBER, na=False)
    return text.mask(risky, "'" + text)
