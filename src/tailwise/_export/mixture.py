"""Any prediction as one flat mixture: weights, its parts' parameters, and its mean and variance."""

import math
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from tailwise import distributions
from tailwise._data.target.stats import Bounds
from tailwise._export import moments
from tailwise.distributions._core import Core, Grid
from tailwise.distributions._double_binomial import DoubleBinomial
from tailwise.distributions._johnson import JohnsonSU
from tailwise.distributions._reflected import Reflected
from tailwise.distributions._spiked import Spiked
from tailwise.distributions._truncated import Truncated
from tailwise.distributions._waring import Waring

_PARAMETERS: tuple[str, ...] = (
    "concentration",
    "loc",
    "scale",
    "mu",
    "dispersion",
    "log_mu",
    "log_gamma",
    "xi",
    "mean",
    "index",
)
_PARAMETERS += ("trials", "p", "alpha", "beta", "logit", "precision")
"""The names of outputs, in their order."""


@dataclass(frozen=True)
class Parts:
    """Components of one kind, the same number for each row."""

    prefix: str
    """Of the names of their outputs."""
    weights: Tensor
    """(rows, parts)"""
    mean: Tensor
    variance: Tensor
    parameters: dict[str, Tensor]
    """Like the moments, each has an entry for each weight, row after row."""
    family: Core


def flat_outputs(distribution: Core, grid: Grid | None, bounds: Bounds) -> tuple[dict[str, Tensor], str]:
    """The graph's outputs, and the name of the main parts' family. What the weights lack of 1 is an extra zero."""
    kinds = [_limited(kind, grid, bounds) for kind in _parts(distribution)]
    weights = torch.cat([kind.weights for kind in kinds], 1)
    means = torch.cat([kind.mean.reshape(-1, kind.weights.shape[1]) for kind in kinds], 1)
    variances = torch.cat([kind.variance.reshape(-1, kind.weights.shape[1]) for kind in kinds], 1)
    mean = (weights * means).sum(1)
    zero = 1 - weights.sum(1)
    zero = torch.where(zero > 1e-12, zero, 0)
    squares = torch.where(weights > 0, weights * (variances + (means - mean[:, None]).square()), 0)
    outputs = {
        "mean": mean,
        "variance": squares.sum(1) + zero * mean.square(),
        "weights": kinds[0].weights,
        "zero": zero,
    }
    for kind in kinds:
        named = {"weights": kind.weights} | kind.parameters
        outputs |= {kind.prefix + name: x.reshape(-1, kind.weights.shape[1]) for name, x in named.items()}
    return outputs, type(kinds[0].family).__name__


def _parts(distribution: Core) -> list[Parts]:
    def scaled(kinds: list[Parts], factor: Tensor) -> list[Parts]:
        return [replace(kind, weights=kind.weights * factor) for kind in kinds]

    if isinstance(distribution, distributions.Mixture):
        depth = distribution._depth
        return [
            replace(kind, weights=(shares[..., None] * kind.weights.unflatten(0, (-1, depth))).flatten(1))
            for stack, shares in zip(distribution._stacks, distribution._weights.split(depth, 1), strict=True)
            for kind in _parts(stack)
        ]
    if isinstance(distribution, distributions.ZeroInflated):
        return scaled(_parts(distribution._base), 1 - distribution._zero)
    if isinstance(distribution, Spiked):
        shares = distribution._shares
        values = torch.zeros_like(shares) + torch.tensor(distribution._values)
        spikes = Parts("spike_", shares, values, torch.zeros_like(shares), {"values": values}, distribution)
        return [*scaled(_parts(distribution._base), 1 - shares.sum(1, keepdim=True)), spikes]
    if isinstance(distribution, Reflected):
        return [replace(kind, prefix="left_tail_", mean=-kind.mean) for kind in _parts(distribution._base)]
    if isinstance(distribution, Truncated):
        return [_truncated(kind, distribution._low, distribution._high) for kind in _parts(distribution._base)]
    holder = getattr(distribution, "_logs", distribution)  # a log-normal's parameters are those of its log
    parameters = {name: getattr(holder, f"_{name}") for name in _PARAMETERS if f"_{name}" in holder._per_row}
    parameters |= {"unit": distribution._unit} if isinstance(distribution, JohnsonSU) else {}
    prefix = "tail_" if isinstance(distribution, distributions.GeneralizedPareto | Waring) else ""
    prefix = "narrow_" if isinstance(distribution, DoubleBinomial) else prefix
    return [
        Parts(prefix, torch.ones_like(distribution._column), *moments.moments(distribution), parameters, distribution)
    ]


def _truncated(kind: Parts, low: Tensor, high: Tensor) -> Parts:
    """Each part given that it lies between the ends."""
    ends = {"low": low, "high": high}
    ends = {name: (end + torch.zeros_like(kind.weights)).reshape(-1, 1) for name, end in ends.items()}
    y, mass = moments.nodes(kind.family, *ends.values())
    weights = kind.weights * (mass.sum(1) + 1e-30).reshape(-1, kind.weights.shape[1])
    shares = weights / weights.sum(1, keepdim=True)
    return Parts("", shares, *moments.of_nodes(y, mass), kind.parameters | ends, kind.family)


def _limited(kind: Parts, grid: Grid | None, bounds: Bounds) -> Parts:
    """With the moments that rounding and clipping leave. Spikes and fitted tails lie within the bounds."""
    family = kind.family
    if kind.prefix not in ("", "narrow_"):
        return kind
    limits = (-math.inf if bounds[0] is None else bounds[0], math.inf if bounds[1] is None else bounds[1])
    is_count = family._grid is not None
    found = kind.mean, kind.variance
    if limits[0] > (0 if is_count else -math.inf) or limits[1] < math.inf:
        start, end = (
            kind.parameters[name] if name in kind.parameters else family._full(x)
            for name, x in (("low", -1e30), ("high", 1e30))
        )
        found = moments.clipped(family, start, end, limits)
    if grid is not None and not is_count:
        found = moments.rounded(family, found, grid, limits)
    return replace(kind, mean=found[0], variance=found[1])
