"""Writing files so that a failure never harms what was there, and where to keep work that can be done again."""

import os
import secrets
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from platformdirs import user_cache_path

from tailwise._utils.errors import InputError

ARCHIVE_ERRORS = (OSError, EOFError, ValueError, LookupError, zlib.error, zipfile.BadZipFile)
READ_ERRORS = (*ARCHIVE_ERRORS, TypeError, RuntimeError, SyntaxError)
"""What reading and decoding a bad file can raise."""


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


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("TAILWISE_CACHE") or user_cache_path("tailwise")) / name
