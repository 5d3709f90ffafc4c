"""Arithmetic on partial moments, which are stacked by order along the first axis and may be infinite."""

import math

import torch
from torch import Tensor


def weigh(weight: Tensor, value: Tensor) -> Tensor:
    """The product, in which a weight of 0 cancels even an infinite value."""
    return torch.where(weight == 0, 0.0, weight * value)


def powers(distance: Tensor, order: int) -> Tensor:
    """The moments of a unit mass at this distance from the centre."""
    return torch.stack([distance**power for power in range(order + 1)])


def recentre(moments: Tensor, offset: Tensor) -> Tensor:
    """The moments of X + offset, from those of X."""
    moved = [moments[0]]
    if len(moments) > 1:
        moved.append(moments[1] + weigh(moments[0], offset))
    if len(moments) > 2:
        moved.append(torch.where(moments[2] == math.inf, math.inf, moments[2] + offset * (moments[1] + moved[1])))
    return torch.stack(torch.broadcast_tensors(*moved))


def inf_for_nan(moment: Tensor) -> Tensor:
    """Infinite parts of opposite signs leave a moment that does not exist."""
    return moment.nan_to_num(math.inf, math.inf, -math.inf)


def remainder(whole: Tensor, part: Tensor) -> Tensor:
    """whole − part, or NaN where that keeps too few digits."""
    rest = whole - part
    return rest.where(rest.isfinite() & (rest.abs() > 1e-5 * whole.abs()), math.nan)
