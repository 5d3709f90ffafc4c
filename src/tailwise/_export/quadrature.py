"""Integrals by a fixed rule, which a graph can hold. ONNX has no incomplete gamma function.

With t the log of a gamma variable over its mean, its density is proportional to exp(−shape × (e^t − 1 − t)).
"""

import math

import numpy as np
import torch
from torch import Tensor

from tailwise._export.features import constant

_REACH = 30.0  # the density is left out where it is under exp(−30) of its peak
_N_NODES = 48


def log_gamma(x: Tensor) -> Tensor:
    y = x + 8
    stirling = (y - 0.5) * y.log() - y + constant(math.log(2 * math.pi) / 2) + (1 - 1 / (30 * y * y)) / (12 * y)
    return stirling - (x[..., None] + constant(np.arange(8))).log().sum(-1)


def legendre(first: Tensor, last: Tensor) -> tuple[Tensor, Tensor]:
    """Gauss–Legendre nodes and their weights on either side of 0, along the last axis, whose length was 1."""
    middle = torch.minimum(first.clamp(min=0), last)
    roots, masses = map(constant, np.polynomial.legendre.leggauss(_N_NODES))
    halves = [(start, (end - start) / 2) for start, end in ((first, middle), (middle, last))]
    nodes = torch.cat([start + half * (roots + 1) for start, half in halves], -1)
    return nodes, torch.cat([half * masses for _, half in halves], -1)


def gamma_nodes(shape: Tensor, low: Tensor | None, high: Tensor) -> tuple[Tensor, Tensor]:
    """Values over the mean between these two, which are over the mean too, and the probability that each stands for."""
    depth = _REACH / shape
    width = (2 * depth).sqrt()
    least = -depth - width
    most = (1 + depth + width).log()

    def limited(ratio: Tensor) -> Tensor:
        return torch.minimum(torch.maximum(ratio.clamp(min=0).log(), least), most)

    last = limited(high)
    t, weights = legendre(least + torch.zeros_like(last) if low is None else limited(low), last)
    ratio = t.exp()
    log_peak = shape * shape.log() - shape - log_gamma(shape)
    return ratio, weights * (log_peak - shape * (ratio - 1 - t)).exp()


def lower_gamma(shape: Tensor, x: Tensor) -> Tensor:
    """The regularised integral up to x."""
    return gamma_nodes(shape[..., None], None, (x / shape)[..., None])[1].sum(-1)
