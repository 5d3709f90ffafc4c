"""Files that a table names, in a folder or a zip."""

import functools
import os
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tailwise._utils import InputError
from tailwise._utils.limits import MAX_FILE_BYTES

ARCHIVE_ERRORS = (OSError, EOFError, ValueError, LookupError, zlib.error, zipfile.BadZipFile)
READ_ERRORS = (*ARCHIVE_ERRORS, TypeError, RuntimeError, SyntaxError)
"""What reading and decoding a bad file can raise."""


@functools.lru_cache(maxsize=4)
def _archive(path: Path, *_: int) -> tuple[zipfile.ZipFile, str]:
    """With the one folder that holds everything, as when a folder was zipped whole."""
    archive = zipfile.ZipFile(path)
    tops = {name.partition("/")[0] for name in archive.namelist()} - {"__MACOSX"}
    return archive, f"{tops.pop()}/" if len(tops) == 1 else ""


def _opened(path: Path) -> tuple[zipfile.ZipFile, str]:
    status = path.stat()
    return _archive(path, status.st_mtime_ns, status.st_size, os.getpid())


def find_root(files: str | os.PathLike[str] | None) -> Path:
    root = Path("." if files is None else files).absolute()
    if not (root.is_dir() or zipfile.is_zipfile(root)):
        raise InputError(
            f"files must be a folder or a whole zip, but {files} is {'neither' if root.exists() else 'not there'}."
        )
    return root


class File(NamedTuple):
    root: Path
    name: str

    def __str__(self) -> str:
        return self.name

    def read(self) -> bytes:
        name = self.name.replace("\\", "/")
        if self.root.is_dir():
            path = self.root / name
            if not path.is_file():
                raise FileNotFoundError(f"it is not in {self.root}. Name its folder or zip with --files, or files=")
            _check_size(path.stat().st_size)
            return path.read_bytes()
        archive, top = _opened(self.root)
        name = str(PurePosixPath(name))
        member = archive.NameToInfo.get(name) or archive.NameToInfo.get(top + name)
        if member is None:
            raise FileNotFoundError(f"it is not in {self.root}")
        _check_size(member.file_size)
        with archive.open(member) as file:
            return file.read(member.file_size + 1)


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ValueError(f"a file may hold {MAX_FILE_BYTES >> 20} MB, and it holds {size >> 20:,}")
