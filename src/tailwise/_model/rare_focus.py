"""Trading common rows for rare ones, with no refit."""

from numbers import Real

import numpy as np
from scipy.ndimage import gaussian_filter1d

from tailwise._data.target.histogram import Histogram
from tailwise._utils import InputError
from tailwise.distributions import Distribution

_FLOOR = 1e-2  # of the fullest bin
CHUNK_SIZE = 20_000


def check_rare_focus(power: object) -> None:
    if not isinstance(power, Real) or not 0 <= float(power) <= 1:
        raise InputError(f"rare_focus must be a number from 0 to 1, but it is {power!r}.")


def focused_median(distribution: Distribution, histogram: Histogram, power: float) -> np.ndarray:
    """The median after reweighting by the training frequency to the power of minus `power`."""
    counts = histogram.counts
    smooth = gaussian_filter1d(counts, 0.5, mode="nearest") if len(counts) > 20 else counts
    frequency = np.maximum(smooth, max(1.0, _FLOOR * smooth.max())) / max(smooth.max(), 1.0)
    boost = np.pad(frequency**-power, 1, constant_values=1)[:, None]  # nothing outside the training range is boosted
    edges = histogram.edges + np.pad(np.zeros(len(smooth) - 1), 1, constant_values=(-1e-6, 1e-6)) * histogram.width
    medians = []
    for start in range(0, len(distribution), CHUNK_SIZE):
        part = distribution[start : start + CHUNK_SIZE]
        cdf = np.pad(part.cdf(edges[:, None]), ((1, 1), (0, 0)), constant_values=(0, 1))
        cdf[0] = 0
        cdf[-1] = 1
        boosted = np.cumsum(np.diff(cdf, axis=0) * boost, axis=0)
        half = boosted[-1] / 2
        rows = np.arange(len(part))
        where = (boosted >= half).argmax(0)
        # Within one bin the boost is even, so the median there is a quantile of the distribution as it was.
        level = cdf[where + 1, rows] - (boosted[where, rows] - half) / boost[where, 0]
        medians.append(part.ppf(level.clip(1e-12, 1 - 1e-12)))
    return np.concatenate(medians)
