"""Finished fits' scores on disk, under a digest of everything that they depend on."""

import functools
import hashlib
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors.numpy

from tailwise._columns.hints import hints_of
from tailwise._errors import InputError, warn
from tailwise._files.writing import replacing

Arrays = dict[str, np.ndarray]


@functools.cache
def _source() -> bytes:
    return b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))


def digest(*things: object) -> str:
    """The package's own source is part of it, so that no score outlives the code that gave it."""
    summed = hashlib.sha256(_source())
    for thing in things:
        if isinstance(thing, pd.DataFrame):
            plain = thing.apply(lambda column: column.map(repr) if column.dtype == object else column)
            summed.update(pd.util.hash_pandas_object(plain, index=False).to_numpy().tobytes())
            thing = (list(thing.dtypes.astype(str).items()), hints_of(thing))
        summed.update(thing.tobytes() if isinstance(thing, np.ndarray) else repr(thing).encode())
    return summed.hexdigest()[:32]


def remembered(path: Path, compute: Callable[[], Arrays]) -> tuple[Arrays, bool]:
    """The arrays, and whether they were there already."""
    try:
        return safetensors.numpy.load(path.read_bytes()), True
    except (OSError, safetensors.SafetensorError):
        pass
    arrays = compute()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path) as temporary:
            temporary.write_bytes(safetensors.numpy.save({k: np.ascontiguousarray(v) for k, v in arrays.items()}))
    except (OSError, InputError):
        warn(f"cannot keep finished fits in {path.parent}. Name another folder as the checkpoint.")
    return arrays, False
