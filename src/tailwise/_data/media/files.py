"""Files that a table names, in a folder or a zip."""

import functools
import os
import unicodedata
import zipfile
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tailwise._utils import InputError
from tailwise._utils.limits import MAX_FILE_BYTES

_UTF8_FLAG = 1 << 11


@functools.lru_cache(maxsize=4)
def _archive(path: Path, *_: int) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    """With its members by each name that a table may give them."""
    archive = zipfile.ZipFile(path)
    members = {_composed(name): member for member in archive.infolist() for name in _names(member)}
    if len({member.filename.partition("/")[0] for member in members.values()} - {"__MACOSX"}) == 1:
        members = {name.partition("/")[2]: member for name, member in members.items()} | members  # zipped whole
    return archive, members | archive.NameToInfo


def _names(member: zipfile.ZipInfo) -> list[str]:
    """Many zip tools write UTF-8 without saying so, and it is then read as the format's old code page."""
    if member.flag_bits & _UTF8_FLAG:
        return [member.filename]
    return [member.filename, member.filename.encode("cp437").decode(errors="replace")]


def _composed(name: str) -> str:
    """macOS stores é as e and an accent."""
    return unicodedata.normalize("NFC", name.replace("\\", "/"))


def _opened(path: Path) -> tuple[zipfile.ZipFile, dict[str, zipfile.ZipInfo]]:
    status = path.stat()
    return _archive(path, status.st_mtime_ns, status.st_size, os.getpid())


def find_root(files: str | os.PathLike[str] | None) -> Path:
    if files is None:
        return Path.cwd()
    root = Path(files).absolute()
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
            spellings = (name, _composed(name), unicodedata.normalize("NFD", name))
            if (path := next(filter(Path.is_file, map(self.root.joinpath, spellings)), None)) is None:
                raise FileNotFoundError(f"it is not in {self.root}. Name its folder or zip with --files, or files=")
            _check_size(path.stat().st_size)
            return path.read_bytes()
        archive, members = _opened(self.root)
        name = str(PurePosixPath(name))
        member = members.get(name) or members.get(_composed(name))
        if member is None:
            raise FileNotFoundError(f"it is not in {self.root}")
        _check_size(member.file_size)
        with archive.open(member) as file:
            return file.read(member.file_size + 1)


def _check_size(size: int) -> None:
    if size > MAX_FILE_BYTES:
        raise ValueError(f"a file may hold {MAX_FILE_BYTES >> 20} MB, and it holds {size >> 20:,}")
