"""Rows that stand for many cases, as in a table of (level, count, number of cases).

Putting such a row in one fold would remove every case of its kind from training. So it is repeated, with its weight
shared equally, and the repeats go to different folds. Any other row stays whole, or it would both train and validate.
"""

import numpy as np

from tailwise._data.copies import codes_of
from tailwise._data.observations import Observations

_MAX_PIECES = 20_000
_MIN_PIECES = 5
_HEAVY_SHARE = 0.1
_HEAVY_RATIO = 20


def count_pieces(columns: list[np.ndarray], observations: Observations) -> np.ndarray:
    """How many equal pieces each row is to be cut into. `columns` are the features."""
    weight = observations.weight
    if observations.groups is not None or not np.ptp(weight):
        return np.ones(len(weight), int)
    is_whole = not (weight % 1).any()
    if not _is_collapsed(codes_of(columns, len(weight)), observations, is_whole):
        is_heavy = (weight > _HEAVY_SHARE * weight.sum()) & (weight > _HEAVY_RATIO * np.median(weight))
        return np.where(is_heavy, _HEAVY_RATIO, 1)
    cases = weight if is_whole else weight / weight.min()
    pieces = np.maximum(cases * min(1, _MAX_PIECES / cases.sum()), np.minimum(cases, _MIN_PIECES))
    return np.round(pieces).astype(int)


def _is_collapsed(cell: np.ndarray, observations: Observations, is_whole: bool) -> bool:
    """Whether labels can tie, and the same features come with several of them, each with a weight of its own."""
    y = observations.y
    weight = observations.weight
    if (y % 1).any() and 2 * len(np.unique(y)) > len(y):
        return False
    n_labels, n_weights, n_rows = (
        np.bincount(cell[np.unique(codes_of([cell, values], len(y)), return_index=True)[1]])
        for values in (y, weight, np.arange(len(y)))
    )
    varied = (n_labels > 1) & (n_weights > 1)
    repeats = n_rows.sum() / n_labels.sum()
    return bool(weight @ varied[cell] > 0.5 * weight.sum() and repeats < (10 if is_whole and len(y) < 1000 else 1.05))
