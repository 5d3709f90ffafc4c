"""The Double Poisson's normaliser and mean for training: 26 nodes a row, whatever μ, and no branch on the data.

A window of at most 26 counts is summed. In a wider one, eight counts are summed and the rest is integrated by
Gauss–Legendre in √y, with the Euler–Maclaurin terms at the joint folded into the weights of counts 6 to 9.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tailwise._math.counts import LOG_TWO_PI, deviance, deviance_window, log_base, rough_log_mu

_N_HEAD = 10
_N_TAIL = 16
_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(_N_TAIL)
_JOINT = 7.5
# Terms under exp(−12) of the largest are left out. It is not round, or round μ and γ would sit where the window jumps.
_REACH = 12.0713
_MOMENTS_REACH = 14.5
_MIN_LOG_MU = -30.0


class _Nodes(NamedTuple):
    log_sum: Tensor  # (n,): log Z − ½ log γ
    mass: Tensor  # (26, n), summing to 1
    y: Tensor
    gap: Tensor  # y − μ
    deviance: Tensor


@functools.cache
def _rule(dtype: torch.dtype, device: torch.device) -> tuple[Tensor, ...]:
    # The sum from 8 on is the integral from 7.5, plus δ/24 − 17δ³/5760 in central differences there.
    joint = np.array([0, -1, 1, 0]) / 24 - 17 / 5760 * np.array([-1, 3, -3, 1])
    corrections = joint - [0, 0, 1, 1]
    parts = (np.arange(_N_HEAD + _N_TAIL), corrections, (_ROOTS + 1) / 2, _WEIGHTS)
    with torch.inference_mode(False):
        return tuple(torch.tensor(part[:, None], dtype=dtype, device=device) for part in parts)


def _nodes(log_mu: Tensor, log_gamma: Tensor, reach: float = _REACH) -> _Nodes:
    offsets, corrections, roots, weights = (_rule.__wrapped__ if torch.compiler.is_compiling() else _rule)(
        log_mu.dtype, log_mu.device
    )
    gamma = log_gamma.exp()
    low, high = deviance_window(log_mu, reach / gamma, refinements=1)
    wide = (high - low >= _N_HEAD + _N_TAIL).to(log_mu.dtype)

    y = low + offsets
    start = (low + _JOINT).sqrt_()
    length = (high - low - _JOINT).clamp_(min=1) / (high.sqrt() + start)
    root = torch.addcmul(start, roots, length)
    y[_N_HEAD:].lerp_(root * root, wide)

    # y^y e^−y / y! by Stirling's continued fraction, cut so that it is exact at 1. Only the first node can be 0.
    positive = y.clamp(min=1)
    square = (positive * positive).add_(0.189)
    remainder = square.div_(square.add(0.4 / 12).mul_(positive))  # twelve times it
    weight = positive.rsqrt_()
    weight[6:_N_HEAD].mul_((corrections * wide).add_(1))
    weight[_N_HEAD:].mul_(root.mul_(weights).mul_(length * wide).add_(1 - wide))
    remainder[0] = torch.where(low > 0, remainder[0], -6 * LOG_TWO_PI)

    floored = log_mu.clamp(min=_MIN_LOG_MU)
    mu = floored.exp()
    gap = y - mu
    ratio = (gap / mu).clamp_(min=-1 + 1e-7).log1p_().add_(floored - log_mu)
    d = ratio.mul_(y).sub_(gap)
    exponent = remainder.addcmul_(d, gamma, value=12)
    least = exponent.amin(0)
    mass = exponent.sub_(least).mul_(-1 / 12 / math.log(2)).clamp_(min=-110).exp2_().mul_(weight)
    total = mass.sum(0)
    return _Nodes(total.log().sub_(least, alpha=1 / 12).sub_(0.5 * LOG_TWO_PI), mass.div_(total), y, gap, d)


class _LogMass(torch.autograd.Function):
    """One node of the graph, whose gradients come from the same sums: γ(y − E[y]) and γ(E[d] − d)."""

    @staticmethod
    def forward(ctx: Any, y: Tensor, log_mu: Tensor, log_gamma: Tensor) -> Tensor:
        nodes = _nodes(log_mu.reshape(-1), log_gamma.reshape(-1))
        gamma = log_gamma.exp()
        d = deviance(y, log_mu)
        gap, usual = (terms.mul_(nodes.mass).sum(0).view_as(gamma) for terms in (nodes.gap, nodes.deviance))
        ctx.save_for_backward(gamma * (y - log_mu.exp() - gap), gamma * (usual - d))
        ctx.shape = gamma.shape
        return (log_base(y) - nodes.log_sum.view_as(gamma)).addcmul_(gamma, d, value=-1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        return None, *((grad * slope).sum_to_size(ctx.shape) for slope in ctx.saved_tensors)


def double_poisson_log_mass(y: Tensor, log_mu: Tensor, log_gamma: Tensor) -> Tensor:
    """Differentiable once in the parameters, which have one shape."""
    return _LogMass.apply(y, log_mu, log_gamma)


def true_moments(log_mu: Tensor, log_gamma: Tensor) -> tuple[Tensor, Tensor]:
    """The mean and the variance. Not differentiable, and the arguments are vectors."""
    nodes = _nodes(log_mu, log_gamma, _MOMENTS_REACH)
    mean = (nodes.mass * nodes.y).sum(0)
    return mean, (nodes.mass * (nodes.y - mean).square()).sum(0)


def _first_guess(log_mean: Tensor, log_gamma: Tensor) -> Tensor:
    mean = log_mean.exp()
    gamma = log_gamma.exp()
    smooth = rough_log_mu(log_mean, log_gamma)
    # With a variance well under 1 the mean climbs a staircase in μ. Solve it on the three nearest counts.
    k = mean.round().clamp(min=1)
    below, at, above = (log_base(y) - gamma * deviance(y, k.log()) for y in (k - 1, k, k + 1))
    offset = (mean - k).clamp(-0.5, 0.5)
    log_size = offset.abs().log() - 0.5 * torch.log1p(-offset * offset) - (below + above) / 2 + at - math.log(2)
    arsinh = torch.logaddexp(log_size, 0.5 * torch.nn.functional.softplus(2 * log_size))
    stepped = k.log() + (offset.sign() * arsinh + offset.atanh() + (below - above) / 2) / gamma
    binary = (log_mean - torch.log1p(-mean.clamp(max=0.5)) + 1) / gamma - 1
    return torch.where((gamma > 2) & (mean < 0.4 * gamma), torch.where(mean < 0.5, binary, stepped), smooth)


def log_mu_for_mean(log_mean: Tensor, log_gamma: Tensor, n_steps: int = 2) -> Tensor:
    """The log μ at which the distribution's true mean is exp(`log_mean`), differentiable in both arguments."""
    with torch.no_grad():
        target = log_mean.reshape(-1)
        log_g = log_gamma.reshape(-1)
        log_mu = _first_guess(target, log_g)
        gamma = log_g.exp()
        for _ in range(n_steps):
            nodes = _nodes(log_mu, log_g)
            mean = (nodes.mass * nodes.y).sum(0).clamp_(min=1e-30)
            centred = nodes.y - mean
            tilted = centred * nodes.mass
            variance = torch.maximum((tilted * centred).sum(0), 1e-4 * mean.clamp(max=1))
            by_log_mean = mean / (gamma * variance)
            log_mu = log_mu + by_log_mean * (target - mean.log()).clamp_(-2, 2)
        by_log_gamma = (tilted * nodes.deviance).sum(0) / variance
    # Both differences are zero. They carry the implicit derivatives, so the solver itself needs no gradient.
    log_mu, by_log_mean, by_log_gamma = (part.view(log_mean.shape) for part in (log_mu, by_log_mean, by_log_gamma))
    return log_mu + by_log_mean * (log_mean - log_mean.detach()) + by_log_gamma * (log_gamma - log_gamma.detach())
