"""A name for a piece of work, from everything that its result depends on."""

import dataclasses
import functools
import hashlib
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import torch

from tailwise._data.columns.hints import hints_of
from tailwise._data.media.files import File


@functools.cache
def _source() -> bytes:
    return b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))


def digest(*things: object) -> str:
    """The package's own source is part of it, so that no result outlives the code that gave it."""
    summed = hashlib.sha256(_source())
    _add(summed, things)
    return summed.hexdigest()[:24]


def _add(summed: Any, thing: Any) -> None:
    parts: Any = ()
    if isinstance(thing, File):
        summed.update(thing.read())
    elif isinstance(thing, np.ndarray) and thing.dtype != object:
        summed.update(repr(thing.shape).encode() + thing.tobytes())
    elif isinstance(thing, pd.DataFrame):
        parts = [hints_of(thing), *thing.items()]
    elif isinstance(thing, pd.Series):
        parts = [
            thing.to_numpy() if thing.dtype == object else pd.util.hash_pandas_object(thing, index=False).to_numpy()
        ]
    elif isinstance(thing, torch.nn.Module):
        parts = [repr(thing), *(tensor.detach().cpu().numpy() for tensor in thing.state_dict().values())]
    elif dataclasses.is_dataclass(thing):
        parts = [type(thing).__name__, *(getattr(thing, field.name) for field in dataclasses.fields(thing))]
    elif isinstance(thing, dict | list | tuple | np.ndarray):
        parts = thing.items() if isinstance(thing, dict) else thing
    elif hasattr(thing, "__array_interface__") and not np.isscalar(thing):
        parts = [np.asarray(thing)]
    else:
        summed.update(ascii(thing).encode())
    for part in parts:
        _add(summed, part)
