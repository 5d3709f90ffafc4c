"""A file as a table. Text files give columns of text: what the text means is decided in `_columns`."""

import codecs
import csv
import gzip
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import IO, TextIO

import charset_normalizer
import pandas as pd
import pyarrow as pa
import pyarrow.dataset
from python_calamine import CalamineError

from tailwise._data.columns.hints import Hints
from tailwise._data.io import delimited, workbook
from tailwise._data.io.layout import Notify, check_width
from tailwise._data.media.files import ARCHIVE_ERRORS
from tailwise._utils import InputError

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "cp1252"]
_SAMPLE_BYTES = 32 << 20
CHUNK_SIZE = 100_000
_ERRORS = (*ARCHIVE_ERRORS, csv.Error, CalamineError, pa.ArrowException)


@dataclass(frozen=True)
class Source:
    """CSV, TSV or JSON Lines (gzipped too), xlsx, Parquet, or a folder of Parquet files."""

    path: Path
    notify: Notify
    hints: Hints = field(default_factory=Hints)
    encoding: str | None = None
    sheet: str | None = None

    def read(self) -> pd.DataFrame:
        chunks = list(self.chunks())
        whole = chunks[0] if len(chunks) == 1 else pd.concat(chunks, ignore_index=True)
        whole.attrs = chunks[0].attrs
        return whole

    def chunks(self) -> Iterator[pd.DataFrame]:
        """At least one, and none is empty."""
        if not self.path.exists():
            raise InputError(f"there is no file {self.path}.")
        n_rows = 0
        try:
            hints, chunks = self._open()
            for chunk in chunks:
                if not chunk.empty:
                    n_rows += len(chunk)
                    yield hints.attach(chunk)
        except UnicodeError as error:
            raise InputError(
                f"cannot read {self.path} as text ({str(error)[:120]}). Name its encoding, such as --encoding cp1251."
            ) from None
        except _ERRORS as error:
            raise InputError(f"cannot read {self.path}: {error}") from error
        if not n_rows:
            raise InputError(f"{self.path} has no rows.")

    def _notify(self, message: str) -> None:
        self.notify(f"{self.path.name}: {message}")

    def _open(self) -> tuple[Hints, Iterator[pd.DataFrame]]:
        if self.path.is_dir() or self._start.startswith(b"PAR1") or self.path.suffix.lower() == ".parquet":
            return self.hints, self._parquet()
        if self._start.startswith(b"PK\x03\x04"):
            return self.hints, workbook.chunks(self.path, self.sheet, self._notify)
        with self._text() as text:
            if text.read(4096).lstrip().startswith('{"') or {".jsonl", ".ndjson"} & set(self.path.suffixes):
                return self.hints, self._json_lines()
        with self._text() as text:
            layout = delimited.Layout.detect(text)
        return self.hints._replace(separator=layout.separator), delimited.chunks(self._text, layout, self._notify)

    @cached_property
    def _start(self) -> bytes:
        if not self.path.is_file():
            raise InputError("it is a pipe or a device, and a table is read more than once. Save it as a file.")
        with self.path.open("rb") as file:
            return file.read(4)

    def _bytes(self) -> IO[bytes] | gzip.GzipFile:
        return gzip.open(self.path) if self._start.startswith(b"\x1f\x8b") else self.path.open("rb")

    @cached_property
    def _codec(self) -> str:
        if self.encoding is not None:
            return codecs.lookup(self.encoding).name
        with self._bytes() as file:
            sample = file.read(_SAMPLE_BYTES)
            sample += file.readline(_SAMPLE_BYTES // 32)
        if (match := charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=1.0).best()) is None:
            raise UnicodeError("it is not UTF-8, UTF-16 or Windows-1252")
        if match.encoding == "cp1252" and not sample.isascii():
            self._notify("read as Windows-1252 text. If it is in another encoding, pass --encoding.")
        return match.encoding

    def _text(self) -> TextIO:
        opener = gzip.open if self._start.startswith(b"\x1f\x8b") else open
        codec = "utf-8-sig" if codecs.lookup(self._codec).name == "utf-8" else self._codec
        return opener(self.path, "rt", encoding=codec)  # type: ignore[return-value]

    def _json_lines(self) -> Iterator[pd.DataFrame]:
        options = {"dtype": False, "convert_dates": False, "convert_axes": False, "precise_float": True}
        with self._text() as text:
            for chunk in pd.read_json(text, lines=True, chunksize=CHUNK_SIZE, **options):
                check_width(chunk.shape[1])
                yield chunk.reset_index(drop=True)

    def _parquet(self) -> Iterator[pd.DataFrame]:
        for piece in parquet_pieces(self.path):
            for batch in piece.to_batches(batch_size=CHUNK_SIZE, batch_readahead=0, use_threads=False):
                yield parquet_frame(pa.Table.from_batches([batch]))


def parquet_pieces(path: Path) -> list[pyarrow.dataset.Dataset]:
    """One for each file, in the order of their names. Folders such as year=2020 become columns."""
    files = [path] if path.is_file() else sorted(p for p in path.rglob("*.parquet") if p.name[0] not in "._")
    if not files:
        raise InputError("it is a folder with no .parquet files in it.")
    options = {"partitioning": "hive", "partition_base_dir": str(path)} if path.is_dir() else {}
    pieces = [pyarrow.dataset.dataset([str(file)], format="parquet", **options) for file in files]
    check_width(len(pieces[0].schema))
    return pieces


def parquet_frame(table: pa.Table) -> pd.DataFrame:
    """A named index is a column like any other."""
    kept = [position for position, name in enumerate(table.column_names) if not name.startswith("__index_level_")]
    text = dict.fromkeys((pa.string(), pa.large_string()), pd.StringDtype("pyarrow"))
    return table.select(kept).to_pandas(ignore_metadata=True, date_as_object=False, types_mapper=text.get)
