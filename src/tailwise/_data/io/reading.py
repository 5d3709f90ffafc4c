"""A file as a table. Text files give columns of text: what the text means is decided in `_columns`."""

import codecs
import csv
import gzip
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from pathlib import Path
from typing import IO, TextIO

import chardet
import pandas as pd
import pyarrow as pa
from python_calamine import CalamineError

from tailwise._data.columns.hints import Hints
from tailwise._data.io import delimited, json_lines, workbook
from tailwise._data.io.layout import Notify
from tailwise._data.io.summaries import without_summaries
from tailwise._utils import InputError
from tailwise._utils.files import ARCHIVE_ERRORS

_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252"]
_SAMPLE_BYTES = 32 << 20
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

    @property
    def is_parquet(self) -> bool:
        return self.path.is_dir() or self._start.startswith(b"PAR1") or self.path.suffix.lower() == ".parquet"

    def _notify(self, message: str) -> None:
        self.notify(f"{self.path.name}: {message}")

    def _open(self) -> tuple[Hints, Iterator[pd.DataFrame]]:
        if self.is_parquet:
            from tailwise._data.io import parquet

            return self.hints, parquet.chunks(self.path, self._notify)
        if self._start.startswith(b"PK\x03\x04"):
            return self.hints, without_summaries(partial(workbook.chunks, self.path, self.sheet), self._notify)
        with self._text() as text:
            if text.read(4096).lstrip().startswith('{"') or {".jsonl", ".ndjson"} & set(self.path.suffixes):
                return self.hints, json_lines.chunks(self._text)
        with self._text() as text:
            layout = delimited.Layout.detect(text)
        chunks = without_summaries(partial(delimited.chunks, self._text, layout), self._notify)
        return self.hints._replace(separator=layout.separator), chunks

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
        found = chardet.detect(sample, max_bytes=len(sample) + 1, include_encodings=_ENCODINGS, compat_names=False)
        if found["encoding"] is None:
            raise UnicodeError("it is not UTF-8, UTF-16 or Windows-1252")
        if found["encoding"] == "cp1252":
            self._notify("read as Windows-1252 text. If it is in another encoding, pass --encoding.")
        return found["encoding"]

    def _text(self) -> TextIO:
        opener = gzip.open if self._start.startswith(b"\x1f\x8b") else open
        codec = "utf-8-sig" if self._codec in ("ascii", "utf-8") else self._codec
        return opener(self.path, "rt", encoding=codec)  # type: ignore[return-value]
