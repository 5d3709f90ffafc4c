"""Telling that a model file is as it was written. This finds accidents and edits, and is no signature."""

import hashlib
import json
from typing import Any

import numpy as np

_NEVER_NEGATIVE = {
    "standardiser": ["scale"],
    "target": ["exposure_unit", "zero_share", "resolution", "spike_shares"],
    "histogram": ["width", "counts"],
    "spread": ["factor", "mean_multiplier", "level_sd"],
    "scale": ["width", "deviation", "shares"],
    "rarity": ["stride"],
    "projection": ["scale", "deviations"],
    "points_backbone": ["scale", "spacing", "usual_size"],
    "framing": ["height", "width"],
    "model": ["n_rows"],
}


def checksum(content: Any, arrays: dict[str, np.ndarray]) -> str:
    """Of the values, so that a file that is only indented or zipped anew still opens."""
    layout = {key: [array.dtype.name, array.shape] for key, array in arrays.items()}
    summed = hashlib.sha256(json.dumps([content, layout], sort_keys=True).encode())
    for key in sorted(arrays):
        summed.update(arrays[key].tobytes())
    return summed.hexdigest()


def check_ranges(tag: str, values: dict[str, Any]) -> None:
    """Format 1 has no checksum, and any of these would change its answers in silence."""
    for name in _NEVER_NEGATIVE.get(tag, ()):
        if values[name] is not None and (np.asarray(values[name]) < 0).any():
            raise ValueError(f"the {name} of its {tag} is negative")
