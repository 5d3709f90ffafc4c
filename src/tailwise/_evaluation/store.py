"""Finished fits' scores on disk."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import safetensors.numpy

from tailwise._utils import InputError, replacing, warn

Arrays = dict[str, np.ndarray]


def cached(path: Path, compute: Callable[[], Arrays]) -> tuple[Arrays, bool]:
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
