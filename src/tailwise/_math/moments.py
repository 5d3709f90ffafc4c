"""Arithmetic on partial moments, which are stacked by order along the first axis and may be infinite."""

import math

from tailwise._math import xp
from tailwise._math.xp import Array


def weigh(weight: Array, value: Array) -> Array:
    """The product, in which a weight of 0 cancels even an infinite value."""
    return xp.where(weight == 0, 0.0, weight * value)


def powers(distance: Array, order: int) -> Array:
    """The moments of a unit mass at this distance from the centre."""
    return xp.stack([distance**power for power in range(order + 1)])


def recentre(moments: Array, offset: Array) -> Array:
    """The moments of X + offset, from those of X."""
    moved = [moments[0]]
    if len(moments) > 1:
        moved.append(moments[1] + weigh(moments[0], offset))
    if len(moments) > 2:
        moved.append(xp.where(moments[2] == math.inf, math.inf, moments[2] + offset * (moments[1] + moved[1])))
    return xp.stack(xp.broadcast_arrays(*moved))


def inf_for_nan(moment: Array) -> Array:
    """Infinite parts of opposite signs leave a moment that does not exist."""
    return xp.nan_to_num(moment, math.inf, math.inf, -math.inf)


def remainder(whole: Array, part: Array) -> Array:
    """whole − part, or NaN where that keeps too few digits."""
    rest = whole - part
    return xp.where(xp.isfinite(rest) & (abs(rest) > 1e-5 * abs(whole)), rest, math.nan)
