"""Where each row's real value lies, as a family's loss takes it."""

from dataclasses import replace

import numpy as np
import torch

from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._methods.families.base import POSITIVE, Family, Window

_NARROW = 1e-5  # relative to its encoded ends, whose float32 could not tell much closer ones apart


def encode_windows(family: Family, observations: Observations, target: TargetStats) -> dict[str, Window]:
    """The fields of `Labels` that these rows need. A label on a bound stands for everything beyond it too."""
    if observations.low is None and target.bounds == [None, None]:
        return {}
    grid = family.grid(target)
    low, high, entry = observations.edges(*((None, family.cell(target)) if grid is None else (grid.origin, grid.step)))
    least, most = target.bounds
    if least is not None and least > family.support.low:
        low = np.where(observations.ends[0] < least, -np.inf, low)
    if most is not None:
        high = np.where(observations.ends[1] >= most, np.inf, high)
    applies = ~observations.is_exact | np.isinf(low) | np.isinf(high)
    if family.support == POSITIVE and not family.has_extra_zeros:  # a duration of 0 was too short to record
        is_zero = observations.ends[1] == 0
        high = np.where(is_zero, target.resolution / 2, high)
        applies |= is_zero

    def encoded(x: np.ndarray) -> np.ndarray:
        finite = family.encode(replace(observations, y=np.where(np.isinf(x), observations.y, x)), target)
        return np.where(np.isinf(x), x, finite).astype(finite.dtype)

    def window(applies: np.ndarray, low: np.ndarray, high: np.ndarray) -> Window:
        ends = [encoded(low), encoded(high)]
        size = np.maximum(np.abs(encoded(observations.y)), family.support != POSITIVE)
        applies = applies & (family.support.discrete or ends[1] - ends[0] > _NARROW * size)
        values = np.array([0.0, *target.spikes])
        holds = (low[:, None] < values) & (values <= high[:, None])
        return Window(*map(torch.from_numpy, (applies, *ends, holds[:, 0].copy(), holds[:, 1:].copy())))

    windows = {
        "window": window(applies, low, high),
        "entry": window(entry > -np.inf, entry, np.full(len(entry), np.inf)),
    }
    return {name: one for name, one in windows.items() if one.applies.any()}
