"""The log of a gamma's tail, with the gradient in the shape that PyTorch's `gammainc` lacks."""

import torch
from torch import Tensor

from tailwise._math.counts import log_base
from tailwise._math.special import incomplete_gamma

_STEP = 1e-4
_UNDERFLOW = 1e-280


def log_gamma_tail(log_shape: Tensor, log_ratio: Tensor, upper: bool) -> Tensor:
    """log P(Y > y) or log P(Y ≤ y), where `log_ratio` is log(y / mean). It has first derivatives only.

    The slope in `log_ratio` is exact. That in `log_shape` is a central difference in float64. With the mean held, the
    tail changes slowly with the log of the shape, so one step suits every shape.
    """
    z = log_ratio.detach().cpu().double()
    shapes = torch.stack([log_shape.detach().cpu().double() + step for step in (-_STEP, 0, _STEP)]).exp()
    log_density = log_base(shapes) + shapes.log() - shapes * (z.expm1() - z)  # of log Y
    x = shapes * z.exp()
    tail = torch.from_numpy(incomplete_gamma(shapes.numpy(), x.numpy(), upper))
    far = (tail < _UNDERFLOW).any(0)
    before, value, after = torch.where(far, log_density - _far_hazard(shapes, x, upper).log(), tail.log())
    by_ratio = (log_density[1] - value).exp() * (-1 if upper else 1)
    by_shape = (after - before) / (2 * _STEP)
    return (
        value.to(log_ratio)
        + by_ratio.to(log_ratio) * (log_ratio - log_ratio.detach())
        + by_shape.to(log_shape) * (log_shape - log_shape.detach())
    )


def _far_hazard(shape: Tensor, x: Tensor, upper: bool) -> Tensor:
    """The density of log Y over the tail's mass, far from the mean, by the first terms of a continued fraction."""
    if upper:
        gap = x - shape
        return gap + 1 + (shape - 1) / (gap + 3 + 2 * (shape - 2) / (gap + 5))
    gap = shape - x
    return gap + x / (gap + 1 + 2 * x / (gap + 2))
