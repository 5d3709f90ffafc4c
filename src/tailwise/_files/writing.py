"""Writing files so that a failure never harms what was there."""

import gzip
import itertools
import os
import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from tailwise._errors import InputError

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_PLAIN_NUMBER = r"[+-]?[\d.,]+(?:[eE][+-]?\d+)?"


def check_writable(path: Path, inputs: Iterable[Path | None] = ()) -> None:
    """Refuse now what would otherwise fail, or destroy an input, after the long work."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder. Name a file.")
    if not path.parent.is_dir():
        raise InputError(f"cannot write {path}: there is no folder {path.parent}. Create it first.")
    if not os.access(path.parent, os.W_OK) or (path.exists() and not os.access(path, os.W_OK)):
        raise InputError(f"cannot write {path}: permission denied.")
    if path.exists() and not path.is_file():
        raise InputError(f"cannot write {path}: it is not an ordinary file.")
    if path.exists() and any(other is not None and other.exists() and path.samefile(other) for other in inputs):
        raise InputError(f"{path} is an input of this command too, and would be overwritten. Name another file.")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `path` once the block has ended well."""
    check_writable(path)
    path = path.resolve()
    temporary = path.with_name(f".{path.name[:100]}.{secrets.token_hex(4)}.part")
    try:
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        if path.exists():
            temporary.chmod(path.stat().st_mode)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def table_format(path: Path) -> str:
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if suffix not in _SEPARATORS and path.suffix.lower() != ".parquet":
        raise InputError(f"cannot tell how to write {path}. End its name in .csv, .tsv, .csv.gz or .parquet.")
    return suffix


def write_table(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    suffix = table_format(path)
    with replacing(path) as temporary:
        if suffix == ".parquet":
            _write_parquet(chunks, temporary)
            return
        with (gzip.open if path.suffix.lower() == ".gz" else open)(temporary, "wb") as file:
            for place, chunk in enumerate(chunks):
                safe = chunk.apply(_as_text).set_axis(_as_text(pd.Series(chunk.columns)), axis=1)
                safe.to_csv(file, sep=_SEPARATORS[suffix], index=False, header=place == 0)


def _write_parquet(chunks: Iterable[pd.DataFrame], path: Path) -> None:
    tables = (pa.Table.from_pandas(chunk.apply(_of_one_type), preserve_index=False) for chunk in chunks)
    first = next(tables)
    with pyarrow.parquet.ParquetWriter(path, first.schema) as writer:
        for table in itertools.chain([first], tables):
            writer.write_table(table.cast(first.schema))


def _of_one_type(column: pd.Series) -> pd.Series:
    return column.astype("string") if column.dtype == object else column


def _as_text(column: pd.Series) -> pd.Series:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if pd.api.types.is_numeric_dtype(column) or pd.api.types.is_datetime64_any_dtype(column):
        return column
    text = column.astype("string")
    risky = text.str.match(r"\s*[=+\-@]|[\t\r]", na=False) & ~text.str.fullmatch(_PLAIN_NUMBER, na=False)
    return text.mask(risky, "'" + text)
