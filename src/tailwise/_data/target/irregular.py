"""Labels that no smooth distribution describes: spikes at fixed values, and lone values far from all the others."""

import numpy as np

from tailwise._data.target.histogram import fences

_MAX_SPIKES = 12
_MIN_SPIKE_SHARE = 0.01  # of the labels that are not zero
_MAX_OUTLIERS = 3
_OUTLIER_GAP = 20
_REACH = 5
_ENOUGH = 10


def find_spikes(y: np.ndarray, is_count: bool) -> np.ndarray:
    """The values that occur far more often than their neighbours do, in rising order."""
    values, counts = np.unique(y, return_counts=True)
    if len(values) < 5:
        return np.empty(0)
    # A count may well be commonest at an end of its range.
    padded = np.pad(counts, 1, constant_values=len(y)) if is_count else np.pad(counts, 1, mode="reflect")
    neighbours = np.stack([padded[:-2], padded[2:]])
    stands_out = (counts > 1.8 * neighbours.mean(0)) & (counts - neighbours.max(0) > 4 * np.sqrt(counts))
    chosen = np.flatnonzero(stands_out & (counts >= _MIN_SPIKE_SHARE * np.count_nonzero(y)))
    return np.sort(values[chosen[np.argsort(-counts[chosen], kind="stable")][:_MAX_SPIKES]])


def usual_range(y: np.ndarray) -> tuple[float, float]:
    """Ends that leave out up to three labels on each side, if they lie many times as far out as any other."""
    if len(y) < 100:
        return -np.inf, np.inf
    ends = []
    for sign, fence in zip((-1, 1), fences(y), strict=True):
        furthest = np.sort(sign * y)[: -_MAX_OUTLIERS - 2 : -1]
        distances = furthest - np.median(sign * y)
        gaps = np.flatnonzero((distances[:-1] > _OUTLIER_GAP * distances[1:]) & (furthest[:-1] > sign * fence))
        ends.append(sign * (furthest[gaps[-1] + 1] if len(gaps) else np.inf))
    return ends[0], ends[1]


def winsorising_limits(y: np.ndarray) -> tuple[float, float]:
    """On each side of the median, a few times as far out as the fourth furthest label."""
    middle = np.median(y)
    distances = [np.sort(side[side > 0]) for side in (middle - y, y - middle)]
    under, over = (_REACH * side[-_MAX_OUTLIERS - 1] if len(side) >= _ENOUGH else np.inf for side in distances)
    return middle - under, middle + over
