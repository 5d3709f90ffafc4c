"""Adaptive integrals, and sums over long runs of integers, for many rows at once."""

from collections.abc import Callable

import torch
from torch import Tensor

Integrand = Callable[[Tensor], Tensor]
"""Points (n, k) to values (n_outputs, n, k). The first output must be monotone, so that no feature can hide."""

_TOLERANCE = 1e-7
_DEEPEST = 64
_SHORT_RUN = 192


def _extrapolate(values: Tensor, step: Tensor, to_step: float) -> tuple[Tensor, Tensor]:
    """Romberg's rule on nine points, and its error.

    A trapezoid sum is a polynomial in the square of its step. At a step of 0 that is the integral, and at 1 it is
    the sum over the integers.
    """
    ends = (values[..., 0] + values[..., 8]) / 2
    sums = [stride * (values[..., ::stride].sum(-1) - ends) for stride in (1, 2, 4, 8)]
    at = (to_step / step).square() if to_step else 0.0
    for level in range(1, 4):
        rough = sums[0]
        sums = [
            sums[i] + (sums[i] - sums[i + 1]) * (4**i - at) / (4 ** (i + level) - 4**i) for i in range(len(sums) - 1)
        ]
    whole = step * sums[0] + to_step * (values[..., 0] - values[..., 8]) / 2
    return whole, (step * (sums[0] - rough)).abs()


def _adapt(integrand: Integrand, start: Tensor, step: Tensor, to_step: float) -> Tensor:
    offsets = torch.arange(9, dtype=start.dtype, device=start.device)
    live = torch.ones_like(start, dtype=torch.bool)  # (n, panels): rows are padded to one number of panels
    total: Tensor | float = 0.0
    for depth in range(_DEEPEST):
        points = start[..., None] + step[..., None] * offsets
        estimate, error = _extrapolate(integrand(points.flatten(1)).unflatten(2, (-1, 9)), step, to_step)
        estimate = estimate * live
        size = (total + estimate.sum(-1, keepdim=True)).abs()
        resolvable = (step > 1e-13 * start.abs()) & (depth < _DEEPEST - 1)
        split = live & resolvable & (error > _TOLERANCE * size).any(0)
        total = total + (estimate * ~split).sum(-1, keepdim=True)
        most = int(split.sum(1).max())
        if most == 0:
            break
        chosen = split.to(torch.int8).argsort(dim=1, descending=True, stable=True)[:, :most]
        start = start.gather(1, chosen)
        live = split.gather(1, chosen).repeat(1, 2)
        start = torch.cat([start, start + 4 * step], 1)
        step = (step / 2).clamp(min=to_step)
    assert isinstance(total, Tensor)
    return total


def integrate(integrand: Integrand, origin: Tensor, reach: Tensor) -> Tensor:
    """The area between `origin` and `origin + reach`, both (n, 1), on whichever side that is."""
    return _adapt(integrand, torch.minimum(origin, origin + reach), reach.abs() / 8, 0.0)


def add_up(summand: Integrand, origin: Tensor, reach: Tensor) -> Tensor:
    """The sum over the `reach` integers from `origin` up or, for a negative reach, over those under it.

    The summand must vanish beyond the reach, because a run may be lengthened there.
    """
    longest = int(reach.abs().max())
    if longest <= _SHORT_RUN:
        offsets = torch.arange(max(longest, 1), dtype=origin.dtype, device=origin.device)
        points = origin + torch.where(reach < 0, -1 - offsets, offsets)
        return (summand(points) * (offsets < reach.abs())).sum(-1, keepdim=True)
    step = (reach.abs().clamp(min=8) / 8).log2().ceil().exp2()
    return _adapt(summand, torch.where(reach < 0, origin - 8 * step, origin), step, 1.0) * (reach != 0)
