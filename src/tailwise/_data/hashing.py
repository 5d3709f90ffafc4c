"""A name for a piece of work, from everything that its result depends on."""

import dataclasses
import functools
import hashlib
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from tailwise._data.media.files import File
from tailwise._math import xp


@functools.cache
def _source() -> bytes:
    return b"".join(path.read_bytes() for path in sorted(Path(__file__).parents[1].rglob("*.py")))


def digest(*things: object) -> str:
    """The package's own source is part of it, so that no result outlives the code that gave it."""
    return joblib.hash((_source(), _content(things)), "sha1")[:24]


def _bytes(tensor: Any) -> np.ndarray:
    """NumPy has no bfloat16."""
    import torch

    return tensor.detach().cpu().contiguous().flatten().view(torch.uint8).numpy()


def _content(thing: Any) -> Any:
    """Files and modules by what they hold, and dataclasses without what they have cached."""
    if isinstance(thing, File):
        return hashlib.sha256(thing.read()).hexdigest()
    if xp.is_module(thing):
        return repr(thing), [_bytes(tensor) for tensor in thing.state_dict().values()]
    if dataclasses.is_dataclass(thing):
        return type(thing).__name__, [_content(getattr(thing, field.name)) for field in dataclasses.fields(thing)]
    if isinstance(thing, dict | list | tuple) or (isinstance(thing, np.ndarray) and thing.dtype == object):
        return [_content(item) for item in (thing.items() if isinstance(thing, dict) else thing)]
    return np.ascontiguousarray(thing) if hasattr(thing, "__array__") else thing
