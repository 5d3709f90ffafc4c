"""Special functions that PyTorch lacks, or gives to too few digits."""

from collections.abc import Callable

import numpy as np
import scipy
import torch
from torch import Tensor

from tailwise._utils.devices import steps_per_read


def on_host(function: Callable[..., np.ndarray], *arguments: Tensor) -> Tensor:
    """One of SciPy's elementwise functions. It is not differentiable."""
    return torch.from_numpy(function(*(part.cpu().numpy() for part in arguments))).to(arguments[0].device)


def incomplete_gamma(a: Tensor, x: Tensor, upper: bool) -> Tensor:
    """The regularised integral up to x, or from x on."""
    if torch.compiler.is_compiling() and not upper:  # an exported graph cannot call SciPy
        return torch.special.gammainc(a, x)
    return on_host(scipy.special.gammaincc if upper else scipy.special.gammainc, a, x)


def incomplete_beta(a: Tensor, b: Tensor, x: Tensor, upper: bool) -> Tensor:
    """The regularised integral up to x, or from x on."""
    lower = on_host(scipy.special.betainc, a, b, x)
    if not upper:
        return lower
    rest = 1 - lower
    small = rest < 1e-3  # SciPy's complement is several times slower, so it is kept for where it matters
    if bool(small.any()):
        rest[small] = on_host(scipy.special.betaincc, *(part.expand_as(rest)[small] for part in (a, b, x)))
    return rest


def log_rising(x: Tensor, a: Tensor) -> Tensor:
    """log Γ(x + a) − log Γ(x) for a ≥ 0, in a form that does not cancel at large x. It is differentiable."""
    large = x.clamp(min=100.0)
    top = large + a
    first, last = large.reciprocal(), top.reciprocal()
    series = (last - first) / 12 - (last * last * last - first * first * first) / 360
    by_series = (large - 0.5) * torch.log1p(a * first) + a * (top.log() - 1) + series
    may_read = not torch.compiler.is_compiling() and steps_per_read(x.device) == 1  # searches call this in their loops
    if may_read and not bool((x < 100).any()):
        return by_series
    small = x.clamp(max=100.0)
    return torch.where(x < 100, torch.lgamma(small + a) - torch.lgamma(small), by_series)


def log1p_ratio(u: Tensor) -> Tensor:
    """log(1 + u) / u, whose value and gradient are smooth through 0."""
    near = u.abs() < 0.01
    small = torch.where(near, u, 0.0)
    series = torch.zeros_like(u)
    for term in range(8, 0, -1):
        series = 1 / term - small * series
    large = torch.where(near, 1.0, u)
    return torch.where(near, series, torch.log1p(large) / large)


def truncated_normal(low: np.ndarray, high: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and the variance of a standard normal between these ends, which may be infinite or equal."""
    sign = np.where(low > -high, -1.0, 1.0)  # the lower tail keeps its digits
    a, b = np.sort([sign * low, sign * high], axis=0).clip(-1e3, 1e3)
    is_narrow = b - a < 1e-4
    a = np.where(is_narrow, b - 1, a)
    log_mass = scipy.special.log_ndtr(b) + np.log(-np.expm1(scipy.special.log_ndtr(a) - scipy.special.log_ndtr(b)))
    at_a, at_b = (np.exp(-x * x / 2 - log_mass) / np.sqrt(2 * np.pi) for x in (a, b))
    variance = (1 + a * at_a - b * at_b - (at_a - at_b) ** 2).clip(0, 1)
    return sign * np.where(is_narrow, b, at_a - at_b), variance * ~is_narrow
