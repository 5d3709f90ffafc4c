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

from tailwise._persistence.integrity import checksum
from tailwise._persistence.migrations import FORMAT
from tailwise._utils import InputError, replacing
from tailwise._utils.files import READ_ERRORS

_DOCUMENT = "model.json"
_ARRAYS = "arrays.safetensors"
_MAX_BYTES = {_DOCUMENT: 256 << 20, _ARRAYS: 4 << 30}
_DAMAGE = (*READ_ERRORS, ArithmeticError, AssertionError, AttributeError, MemoryError, safetensors.SafetensorError)


def write(path: Path, content: Any, arrays: dict[str, np.ndarray], description: dict[str, str]) -> None:
    document = {
        "format": FORMAT,
        "written_by": version("tailwise"),
        "checksum": checksum([content, description], arrays),
    }
    text = json.dumps(document | {"description": description, "content": content}, allow_nan=False)
    members = {_DOCUMENT: text.encode(), _ARRAYS: safetensors.numpy.save(arrays)}
    with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, data in members.items():  # a bare ZipInfo has a fixed date, so one model gives one file
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED)


@contextmanager
def opened(path: Path) -> Iterator[tuple[Any, dict[str, np.ndarray]]]:
    """The document and the arrays. An error in reading them, or in the block that checks them, means damage."""
    if not path.is_file():
        raise InputError(f"there is no model file at {path}.")
    number = FORMAT
    try:
        with zipfile.ZipFile(path) as archive:
            document = json.loads(_member(archive, _DOCUMENT))
            number = int(document["format"])
            arrays = safetensors.numpy.load(_member(archive, _ARRAYS))
        if not 1 <= number <= FORMAT:
            raise ValueError(f"unknown format {number}")
        if number > 1 and document["checksum"] != checksum([document["content"], document["description"]], arrays):
            raise ValueError("it does not match its checksum")
        yield document, arrays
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
