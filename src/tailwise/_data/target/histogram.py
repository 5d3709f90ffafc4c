"""How often each value of the target occurs, in bins that owe nothing to its unit."""

from dataclasses import dataclass
from typing import Self

import numpy as np

REGIONS = ("many", "medium", "few")
_FEW_SHARE = 0.05
_MEDIUM_SHARE = 0.20
_N_BINS = 50
_MAX_STEPS = 128


def fences(y: np.ndarray) -> tuple[float, float]:
    """The range of y, less any outlier that lies absurdly far from all the others."""
    ordered = np.sort(y)
    skip = max(len(y) // 200, 1) if len(y) > 4 else 0
    low, high = ordered[skip], ordered[-1 - skip]
    reach = 50 * (high - low) if high > low else np.inf
    kept = ordered[(ordered >= low - reach) & (ordered <= high + reach)]
    return float(kept[0]), float(kept[-1])


def common_step(y: np.ndarray) -> float:
    """The step of a grid that holds every value, or 0 where there is none."""
    values = np.unique(y)
    if len(values) < 2:
        return 0.0
    n_steps = np.round((values[-1] - values[0]) / np.diff(values).min())
    positions = (values - values[0]) / (values[-1] - values[0]) * n_steps
    if n_steps > 1e7 or np.abs(positions - positions.round()).max() > 1e-6:
        return 0.0
    return float(f"{(values[-1] - values[0]) / n_steps:.12g}")


@dataclass(frozen=True)
class Histogram:
    """Equal-width bins from `start`. A value beyond either end belongs to the bin at that end."""

    start: float
    width: float
    counts: np.ndarray

    @classmethod
    def fit(cls, y: np.ndarray, weight: np.ndarray | None = None, n_bins: int | None = None) -> Self:
        """By default, one bin for each value of a short grid, such as ages in years, and otherwise about 50."""
        low, high = fences(y)
        step = 0.0 if n_bins else common_step(y[(y >= low) & (y <= high)])
        if step:  # bins of whole steps, or some would hold more values than others
            n_values = round((high - low) / step) + 1
            each = 1 if n_values <= _MAX_STEPS else -(-n_values // _N_BINS)
            empty = cls(low - step / 2, each * step, np.zeros(-(-n_values // each)))
        elif high > low:
            empty = cls(low, (high - low) / (n_bins or _N_BINS), np.zeros(n_bins or _N_BINS))
        else:
            empty = cls(low - 0.5, 1.0, np.zeros(1))
        return cls(empty.start, empty.width, np.bincount(empty.bin(y), weight, len(empty.counts)).astype(float))

    @property
    def edges(self) -> np.ndarray:
        return self.start + self.width * np.arange(len(self.counts) + 1)

    def bin(self, y: np.ndarray) -> np.ndarray:
        # Rounding first puts a value that sits on an edge in the same bin in any unit.
        return np.round((y - self.start) / self.width, 6).clip(0, len(self.counts) - 1).astype(np.int64)

    def regions(self) -> np.ndarray:
        """Each bin's region. The emptiest bins are "few" up to 5% of the rows, and "medium" up to 20%."""
        ordered = np.sort(self.counts)
        share = ordered.cumsum()[np.searchsorted(ordered, self.counts, side="right") - 1] / ordered.sum()
        return np.array(REGIONS)[(share <= _MEDIUM_SHARE).astype(int) + (share <= _FEW_SHARE)]
