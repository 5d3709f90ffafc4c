"""A distribution times and plus numbers."""

import numpy as np
from numpy.typing import ArrayLike

from tailwise._utils.errors import InputError
from tailwise.distributions._affine import Affine
from tailwise.distributions._base import Distribution
from tailwise.distributions._core import Core, Grid
from tailwise.distributions._empirical import Empirical
from tailwise.distributions._joined import Joined
from tailwise.distributions._mixture import broadcast
from tailwise.distributions._parameters import checked
from tailwise.distributions._reflected import Reflected


def affine(base: Distribution, factor: ArrayLike = 1.0, shift: ArrayLike = 0.0) -> Distribution:
    """Of factor × Y + shift."""
    if isinstance(factor, Distribution) or isinstance(shift, Distribution):
        raise InputError("a distribution can be combined with numbers only. For a sum over rows, use predict_total.")
    numbers = checked("a distribution's factor", factor, "finite"), checked("a distribution's shift", shift, "finite")
    try:
        shape = np.broadcast_shapes(base.shape, *(x.shape for x in numbers))
    except ValueError:
        given = max(x.shape for x in numbers)
        raise InputError(f"the numbers must broadcast against {base.shape}, but their shape is {given}.") from None
    factors, shifts = (np.broadcast_to(x, shape).reshape(-1, 1).copy() for x in numbers)
    whole = broadcast(base, shape)
    if type(whole) is Affine:  # one step rounds less than two
        factors, shifts = factors * whole._stretch, factors * whole._shift + shifts
        whole = whole._base
    signs, which = np.unique(np.sign(factors[:, 0]), return_inverse=True)
    if (signs > 0).all():
        result: Distribution = Affine._of(whole, shifts, factors, _grid(whole._grid, factors, shifts))
        result._follow_up = base._follow_up and float(np.min(numbers[0] * base._follow_up + numbers[1]))
    else:
        rows = [np.flatnonzero(which == number) for number in range(len(signs))]
        parts = [_of_one_sign(whole._take(own), factors[own], shifts[own]) for own in rows]
        result = parts[0] if len(parts) == 1 else Joined._of(parts, which[:, None])
    result.shape = shape
    return result


def _grid(grid: Grid | None, factors: np.ndarray, shifts: np.ndarray) -> Grid | None:
    if grid is None or not len(factors) or np.ptp(factors) or np.ptp(shifts):
        return None
    return Grid(float(factors[0, 0] * grid.origin + shifts[0, 0]), float(factors[0, 0] * grid.step))


def _of_one_sign(base: Core, factors: np.ndarray, shifts: np.ndarray) -> Distribution:
    ones = np.ones_like(factors)
    if factors[0, 0] > 0:
        return Affine._of(base, shifts, factors)
    if factors[0, 0] == 0:
        return Affine._of(Empirical._of(0 * ones), shifts, ones)
    return Affine._of(Reflected._of(base), shifts, -factors)
