"""The mean and the variance of a mixture's parts, rounded, truncated or clipped, by rules that a graph can hold."""

import math
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

from tailwise import distributions
from tailwise._export.features import constant
from tailwise._export.quadrature import gamma_nodes, legendre
from tailwise._math import counts, xp
from tailwise._math.count_sums import nodes_of_sum
from tailwise._math.normaliser import true_moments
from tailwise.distributions._core import Core, Grid
from tailwise.distributions._count import Count
from tailwise.distributions._double_binomial import DoubleBinomial
from tailwise.distributions._johnson import JohnsonSU
from tailwise.distributions._location_scale import LocationScale

_NEAR_STEPS = 64
_SUMMED = 39
_FURTHEST = 30  # in scales from a part's location
Moments = tuple[Tensor, Tensor]


def moments(parts: Core) -> Moments:
    if isinstance(parts, distributions.DoublePoisson):
        mean, variance = true_moments(parts._log_mu[:, 0], parts._log_gamma[:, 0])
        return mean[:, None], variance[:, None]
    if isinstance(parts, DoubleBinomial):
        return of_nodes(*nodes(parts, parts._full(-1.0), parts._trials))
    return parts._moments()


def of_nodes(y: Tensor, mass: Tensor) -> Moments:
    total = mass.sum(1, keepdim=True) + constant(1e-300)
    mean = (mass * y).sum(1, keepdim=True) / total
    return mean, (mass * (y - mean).square()).sum(1, keepdim=True) / total


def clipped(parts: Core, start: Tensor, end: Tensor, bounds: tuple[float, float]) -> Moments:
    """Of parts that are first truncated to lie over `start` and up to `end`."""
    cuts = [start, *(parts._full(x).maximum(start).minimum(end) for x in bounds if math.isfinite(x)), end]
    y, mass = zip(*(nodes(parts, *window) for window in pairwise(cuts)), strict=True)
    return of_nodes(_within(torch.cat(y, 1), bounds), torch.cat(mass, 1))


def rounded(parts: Core, unrounded: Moments, grid: Grid, bounds: tuple[float, float]) -> Moments:
    """A narrow part is summed over the grid. For a wide one, Sheppard's correction is as good."""
    mean, variance = unrounded
    y = grid.origin + grid.step * (
        ((mean - grid.origin) / grid.step).round() + constant(range(-_NEAR_STEPS, _NEAR_STEPS + 1))
    )
    below = parts._cdf(y[:, 1:] - grid.step / 2)
    levels = torch.cat([torch.zeros_like(mean), below, torch.ones_like(mean)], 1)
    y = _within(y, bounds)
    mass = levels[:, 1:] - levels[:, :-1]
    summed = of_nodes(y, mass)
    is_narrow = (mass * (y - mean).square())[:, :: 2 * _NEAR_STEPS].sum(1, keepdim=True) < 1e-5 * (
        variance + grid.step**2
    )
    is_whole = is_narrow | ((y[:, :1] == y[:, 1:2]) & (y[:, -1:] == y[:, -2:-1]))
    return torch.where(is_whole, summed[0], mean), torch.where(is_whole, summed[1], variance + grid.step**2 / 12)


def _within(y: Tensor, bounds: tuple[float, float]) -> Tensor:
    return y.maximum(constant(bounds[0])).minimum(constant(bounds[1]))


def nodes(parts: Core, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """Values over `low` and up to `high`, and the probability that each stands for. A count's is not normalised."""
    if isinstance(parts, Count):
        # The rule errs where its sum meets its integral, and less so where the masses change slowly.
        joint = (low.floor().clamp(min=-1) + _SUMMED).minimum(high)
        runs = zip(_count_nodes(parts, low, joint), _count_nodes(parts, joint, high), strict=True)
        counted, mass = (torch.cat(run, 1) for run in runs)
        return counted, mass
    if isinstance(parts, distributions.Gamma):
        mean = parts._means()
        ratios, mass = gamma_nodes(parts._concentration, low / mean, high / mean)
        return mean * ratios, mass
    if isinstance(parts, distributions.Weibull):  # its cumulative hazard is exponential
        hazards, mass = gamma_nodes(parts._full(1.0), -parts._log_sf(low), -parts._log_sf(high))
        return parts._scale * (hazards.log() / parts._concentration).exp(), mass
    standard = getattr(parts, "_logs", parts)
    assert isinstance(standard, LocationScale)
    ends = [end.clamp(-1e30, 1e30) for end in (low, high)]
    if standard is not parts:
        ends = [parts._inner(end) if isinstance(parts, JohnsonSU) else end.clamp(min=0).log() for end in ends]
    z, weights = legendre(*(standard._z(end).clamp(-_FURTHEST, _FURTHEST) for end in ends))
    y = standard._loc + standard._scale * z
    if standard is not parts:
        y = parts._unit * y.sinh() if isinstance(parts, JohnsonSU) else y.exp()
    return y, weights * standard._standard_log_pdf(z).exp()


def _count_nodes(parts: Count, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    top: Any = getattr(parts, "_trials", parts._full(math.inf))
    if isinstance(parts, DoubleBinomial):
        mean = top * parts._logit.sigmoid()
        variance = mean * (-parts._logit).sigmoid() / parts._precision
    else:
        mean, variance = moments(parts)
    first = (low.floor() + 1).clamp(min=0)
    last = high.floor().minimum(top)
    # A wider reach than a probability needs, since a square weighs the far counts more.
    k, log_weights = (
        x[..., 0].T for x in nodes_of_sum(first.minimum(top), last.maximum(first).minimum(top), mean, 2 * variance, top)
    )
    if isinstance(parts, distributions.DoublePoisson):
        # Its kernel can be far from 1 everywhere, but its peak is near the mean.
        kernel = counts.double_poisson_log_kernel(torch.cat([k, mean.round()], 1), parts._log_mu, parts._log_gamma)
        log_mass = kernel[:, :-1] - kernel[:, -1:]
    else:
        log_mass = parts._kernel(k) if isinstance(parts, DoubleBinomial) else parts._log_mass(k)
    return k, xp.where(first <= last, (log_mass + log_weights).exp(), 0.0)
