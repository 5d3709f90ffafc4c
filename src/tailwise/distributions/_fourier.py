"""The quantiles of sums of independent terms, by Fourier transform. A term is a random number of like values.

No one lattice is both fine enough for the bulk and long enough for a heavy tail. So the sum is found on a ladder of
lattices, each of which leaves out the values beyond its own limit. A lattice is exact wherever one such value could not
have taken the sum, and each quantile comes from the finest that is exact there.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple, Self

import numpy as np

from tailwise._compiled.lattice import deposit
from tailwise._math import xp
from tailwise.distributions._cells import Cells
from tailwise.distributions._tabulated import LEVELS

_RATIO = 4.0  # between the limits of neighbouring lattices
_MOST_LEFT_OUT = 10.0  # values that a sum is expected to have beyond the first limit
_NEGLIGIBLE = 1e-9
_TOLERANCE = 1e-3  # of a tail's probability
_DEVIATIONS = 12.0
_SMOOTHING = 2.0  # steps, with which the transform has died out at the lattice's highest frequency


class Counts(ABC):
    """How many values each term has. Its arrays are (sums, terms)."""

    mean: np.ndarray
    variance: np.ndarray
    top: np.ndarray
    """A count that is hardly ever passed."""

    @abstractmethod
    def generating(self, z: np.ndarray, sums: np.ndarray) -> np.ndarray:
        """E[z ** N], for the terms of these sums. z is (sums, terms, points)."""


class KatzCounts(Counts):
    """Binomial, Poisson or negative binomial, whichever has this mean and variance. With no variance it is fixed."""

    def __init__(self, mean: np.ndarray, variance: np.ndarray) -> None:
        self.mean = mean.clip(min=1e-300)
        extra = variance / self.mean - 1
        trials = np.maximum(np.round(self.mean / (-extra).clip(min=1e-4)), np.ceil(self.mean))
        self._extra = np.where(extra < -1e-4, -self.mean / trials, extra.clip(min=1e-4))
        self.variance = self.mean * (1 + self._extra)
        self.top = self.mean + 6 * np.sqrt(self.variance) + 16 * self._extra.clip(min=0)

    def generating(self, z: np.ndarray, sums: np.ndarray) -> np.ndarray:
        extra = self._extra[sums, :, None]
        base = 1 - extra * (z - 1)
        return np.where(base == 0, 0, np.exp(-self.mean[sums, :, None] / extra * np.log(base)))


class Quantiles(NamedTuple):
    zero: np.ndarray
    """The probability that a sum of values that are never negative is 0."""
    values: np.ndarray
    """(sums, `LEVELS`), given that it is not."""

    def with_mean(self, mean: np.ndarray, is_signed: bool) -> Self:
        """Rounding leaves the mean a little off the one that is known."""
        own = (self.values[:, 1:] + self.values[:, :-1]) @ np.diff(LEVELS) / 2
        wanted = mean / (1 - self.zero)
        if is_signed:
            return self._replace(values=self.values + (wanted - own)[:, None])
        factor = np.where((own > 0) & np.isfinite(wanted), wanted / own, 1.0)
        return self._replace(values=self.values * factor[:, None])


@xp.quiet
def sum_quantiles(cells: Cells, counts: Counts, size: int) -> Quantiles:
    """`cells` are (sums, terms, cells), and `size` is the lattices' length."""
    every = np.arange(len(cells.mass))
    expected = counts.mean[..., None] * cells.mass
    is_signed = ((cells.mean < 0) & (expected > 0)).any((1, 2))
    at_zero = (cells.mass * (cells.mean == 0)).sum(2, keepdims=True)
    zero = np.where(is_signed, 0.0, counts.generating(at_zero + 0j, every).real.prod((1, 2))).clip(0, 1)
    limit, last = _limits(abs(cells.mean).reshape(len(every), -1), expected.reshape(len(every), -1), 1 - zero)
    values = np.full((len(every), len(LEVELS)), np.nan)
    values[last == 0] = 0.0
    sums = every[last > 0]
    while len(sums):
        is_last = limit[sums] >= last[sums]
        some = Cells(*(part[sums] for part in cells))
        found = _on_lattice(
            some, counts, sums, np.minimum(limit, last)[sums], is_last, zero[sums], is_signed[sums], size
        )
        values[sums] = np.where(np.isnan(values[sums]), found, values[sums])
        limit *= _RATIO
        sums = sums[np.isnan(values[sums, 1:-1]).any(1) & ~is_last]
    values[:, 1:-1] = np.sort(values[:, 1:-1])
    # The outermost cells hold what the mean owes to values that are rarer still.
    middle = values[:, len(LEVELS) // 2]
    for end, inner, sign in ((0, 1, -1), (-1, -2, 1)):
        reach = sign * (values[:, inner] - middle)
        excess = (expected * (sign * cells.mean - reach[:, None, None]).clip(min=0)).sum((1, 2))
        width = np.maximum(2 * excess / ((1 - zero) * LEVELS[1]), 0.02 * reach)
        values[:, end] = values[:, inner] + sign * np.where(last > 0, width, 0.0)
    return Quantiles(zero, np.where(is_signed[:, None], values, values.clip(min=1e-300)))


def _limits(sizes: np.ndarray, expected: np.ndarray, probability: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Of each sum's first lattice and of its last."""
    order = np.argsort(-sizes, 1)
    sizes = np.take_along_axis(sizes, order, 1)
    beyond = (np.take_along_axis(expected, order, 1) * (sizes > 0)).cumsum(1)

    def passed_by(count: np.ndarray) -> np.ndarray:
        is_reached = beyond > count[:, None]
        return np.take_along_axis(sizes, is_reached.argmax(1)[:, None], 1)[:, 0] * is_reached.any(1)

    last = passed_by(np.maximum(_NEGLIGIBLE * probability, 1e-20))
    return np.maximum(passed_by(np.minimum(_MOST_LEFT_OUT, 0.8 * beyond[:, -1])), 1e-9 * last), last


def _on_lattice(
    cells: Cells,
    counts: Counts,
    sums: np.ndarray,
    limit: np.ndarray,
    is_last: np.ndarray,
    zero: np.ndarray,
    is_signed: np.ndarray,
    size: int,
) -> np.ndarray:
    """The quantiles for which this lattice is exact, and NaN for the others."""
    is_kept = abs(cells.mean) <= limit[:, None, None]
    mass = cells.mass * is_kept
    start, step = _window(cells._replace(mass=mass), counts, sums, limit, is_signed, size)
    n_sums, n_terms, _ = mass.shape
    flat = (np.ascontiguousarray(part).reshape(n_sums * n_terms, -1) for part in (mass, cells.mean, cells.variance))
    lattice, (small, first, second) = deposit(*flat, step.repeat(n_terms), size)
    t = 2 * np.pi * np.arange(size // 2 + 1) / size
    mean = np.where(small > 0, first / small, 0.0)[:, None]
    variance = np.where(small > 0, second / small, 0.0)[:, None] - mean**2
    of_values = np.fft.rfft(lattice) + small[:, None] * np.exp(-t * (1j * mean + variance * t / 2))
    transform = counts.generating(of_values.reshape(n_sums, n_terms, -1), sums).prod(1) - zero[:, None]
    # The kernel is a Gaussian with its variance taken out again, so that smoothing widens nothing.
    exponent = (_SMOOTHING * t) ** 2 / 2
    masses = np.fft.irfft(transform * np.exp(1j * t * (start / step)[:, None]) * ((1 + exponent) * np.exp(-exponent)))
    masses /= 1 - zero[:, None]
    kept = transform[:, :1].real / (1 - zero[:, None])
    left_out = counts.mean[sums, :, None] * (cells.mass - mass)
    under, over = ((left_out * (sign * cells.mean > 0)).sum((1, 2))[:, None] for sign in (-1, 1))
    under, over = (np.where(x > 0, (1 - kept).clip(min=0) * x / (under + over), 0.0) for x in (under, over))
    # Each half is summed from its own end, since the kernel's sum overshoots beside a narrow bulk.
    below = np.maximum.accumulate(masses.cumsum(1), 1)
    above = np.maximum.accumulate(masses[:, ::-1].cumsum(1), 1)
    steps = np.arange(size) + 0.5
    places, reached = np.empty((2, n_sums, len(LEVELS)))
    for k, half in enumerate(limit / step / 2):
        from_below = np.interp(LEVELS - under[k], below[k], steps)
        from_above = size - 1 - np.interp(1 - LEVELS - over[k], above[k], steps)
        places[k] = np.where(LEVELS - under[k] < kept[k] / 2, from_below, from_above)
        # How often a value that was left out could still have ended on the near side of each place.
        of_over = np.interp(places[k] - half, steps, below[k], left=0)
        of_under = np.interp(size - 1 - places[k] - half, steps, above[k], left=0)
        reached[k] = (over[k] * of_over + under[k] * of_under) / kept[k]
    values = start[:, None] + step[:, None] * places
    is_exact = reached <= _TOLERANCE * np.minimum(LEVELS, 1 - LEVELS)
    is_exact |= ~is_signed[:, None] & (values < 0.9 * limit[:, None])
    is_exact &= (under < LEVELS) & (over < 1 - LEVELS) & (kept > _NEGLIGIBLE)
    return np.where(is_exact | is_last[:, None], values, np.nan)


def _window(
    cells: Cells, counts: Counts, sums: np.ndarray, limit: np.ndarray, is_signed: np.ndarray, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """The start and the step of lattices that hold the sums whole, so that nothing wraps around."""
    kept = cells.mass.sum(2).clip(min=1e-300)
    mean = cells.expectation / kept
    variance = (cells.mass * (cells.variance + (cells.mean - mean[..., None]) ** 2)).sum(2) / kept
    n_values = counts.mean[sums]
    centre = (n_values * mean).sum(1)
    deviation = np.sqrt((n_values * variance + counts.variance[sums] * mean**2).sum(1))
    of_top = ((counts.top[sums] - n_values) * abs(mean)).max(1) + 4 * np.sqrt((counts.top[sums] * variance).sum(1))
    reach = np.maximum(_DEVIATIONS * deviation, of_top) + 3 * limit
    # Leaving values out favours small counts, so a random count's sum may lie anywhere down to 0.
    is_thinned = (counts.variance[sums] * (1 - kept) * abs(mean)).sum(1) > deviation
    low = np.where(is_signed, centre - reach, np.maximum(centre - reach, 0) * ~is_thinned)
    step = (centre + reach - low) / (size - 24 * _SMOOTHING)
    return low - 12 * _SMOOTHING * step, step
