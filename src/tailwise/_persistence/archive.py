"""One zip of versioned JSON and safetensors. docs/format.md describes it."""

import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from tailwise._data.media.files import READ_ERRORS
from tailwise._persistence import codec
from tailwise._persistence.integrity import checksum
from tailwise._persistence.migrations import FORMAT, migrate
from tailwise._utils import InputError, replacing

_DOCUMENT = "model.json"
_ARRAYS = "arrays.safetensors"
_MAX_BYTES = {_DOCUMENT: 256 << 20, _ARRAYS: 4 << 30}
_DAMAGE = (*READ_ERRORS, ArithmeticError, AssertionError, AttributeError, MemoryError, safetensors.SafetensorError)


def write(path: Path, content: object) -> None:
    arrays: dict[str, np.ndarray] = {}
    encoded = codec.encode(content, arrays)
    document = {"format": FORMAT, "written_by": version("tailwise"), "checksum": checksum(encoded, arrays)}
    text = json.dumps(document | {"content": encoded}, allow_nan=False)
    members = {_DOCUMENT: text.encode(), _ARRAYS: safetensors.numpy.save(arrays)}
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, data in members.items():  # a bare ZipInfo has a fixed date, so one model gives one file
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


@contextmanager
def opened(path: Path) -> Iterator[tuple[Any, int]]:
    """The file's content and its format. An error in reading it, or in the block that checks it, means damage."""
    if not path.is_file():
        raise InputError(f"there is no model file at {path}.")
    number = FORMAT
    try:
        with zipfile.ZipFile(path) as archive:
            document = json.loads(_member(archive, _DOCUMENT))
            number = int(document["format"])
            arrays = safetensors.numpy.load(_member(archive, _ARRAYS))
        if number > 1 and document["checksum"] != checksum(document["content"], arrays):
            raise ValueError("it does not match its checksum")
        migrate(document["content"], number)
        yield codec.decode(document["content"], arrays), number
    except _DAMAGE as error:
        if number > FORMAT:
            raise InputError(
                f"{path} has model format {number}, but this tailwise reads up to format {FORMAT}. Upgrade tailwise."
            ) from None
        cause = str(error).partition("\n")[0][:120] or "cut short"
        raise InputError(
            f"{path} is not a whole tailwise model ({cause}). "
            "It may be truncated or altered: copy it again, or fit again."
        ) from error


def _member(archive: zipfile.ZipFile, name: str) -> bytes:
    info = archive.getinfo(name)
    if info.file_size > _MAX_BYTES[name] or info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} must be deflated and unpack to at most {_MAX_BYTES[name] >> 20:,} MB")
    with archive.open(info) as member:
        return member.read(info.file_size + 1)  # a stated size may lie, and this stops there
