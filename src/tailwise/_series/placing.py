"""What forecasts need of distributions, beyond their public classes."""

import copy
from collections.abc import Sequence

import numpy as np

from tailwise.distributions import Distribution
from tailwise.distributions._affine import Affine
from tailwise.distributions._joined import Joined


def stretched(base: Distribution, shift: np.ndarray, stretch: np.ndarray) -> Distribution:
    """shift + stretch × Y, for a continuous Y. Both have the shape of `base`."""
    moved = copy.copy(Affine._of(base, *(x.reshape(-1, 1) for x in (shift, stretch))))
    moved.shape = base.shape
    return moved


def joined(parts: Sequence[Distribution], which: np.ndarray) -> Distribution:
    """`which` names each row's part. A part has its rows in the same order."""
    return parts[0] if len(parts) == 1 else Joined._of(parts, which[:, None])


def moments(distribution: Distribution) -> np.ndarray:
    """The means and the variances, on a new first axis."""
    return distribution._mean_and_var()


def ordered_draws(distribution: Distribution, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """(rows, draws): stratified, and in rising order."""
    return distribution._ordered_draws(n_draws, rng)
