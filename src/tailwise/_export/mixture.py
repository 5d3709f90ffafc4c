"""Any prediction as one flat mixture: weights, its parts' parameters, and its mean and variance."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from tailwise import distributions
from tailwise._export.quadrature import gamma_nodes, legendre
from tailwise._math.normaliser import true_moments
from tailwise._utils import InputError
from tailwise.distributions._core import Core, Grid
from tailwise.distributions._johnson import JohnsonSU
from tailwise.distributions._location_scale import LocationScale
from tailwise.distributions._reflected import Reflected
from tailwise.distributions._spiked import Spiked
from tailwise.distributions._truncated import Truncated
from tailwise.distributions._waring import Waring

_NEAR_STEPS = 32
_FURTHEST = 30  # in scales from a part's location
_PARAMETERS = ("concentration", "loc", "scale", "mu", "dispersion", "log_mu", "log_gamma", "xi", "mean", "index")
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


def flat_outputs(distribution: Core, grid: Grid | None) -> tuple[dict[str, Tensor], str]:
    """The graph's outputs, and the name of the main parts' family. What the weights lack of 1 is an extra zero."""
    kinds = _parts(distribution, grid)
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


def _parts(distribution: Core, grid: Grid | None) -> list[Parts]:
    def scaled(kinds: list[Parts], factor: Tensor) -> list[Parts]:
        return [replace(kind, weights=kind.weights * factor) for kind in kinds]

    if isinstance(distribution, distributions.Mixture):
        depth = distribution._depth
        return [
            replace(kind, weights=(shares[..., None] * kind.weights.unflatten(0, (-1, depth))).flatten(1))
            for stack, shares in zip(distribution._stacks, distribution._weights.split(depth, 1), strict=True)
            for kind in _parts(stack, grid)
        ]
    if isinstance(distribution, distributions.ZeroInflated):
        return scaled(_parts(distribution._base, grid), 1 - distribution._zero)
    if isinstance(distribution, Spiked):
        shares = distribution._shares
        values = torch.zeros_like(shares) + torch.tensor(distribution._values)
        spikes = Parts("spike_", shares, values, torch.zeros_like(shares), {"values": values}, distribution)
        return [*scaled(_parts(distribution._base, grid), 1 - shares.sum(1, keepdim=True)), spikes]
    if isinstance(distribution, Reflected):
        return [replace(kind, prefix="left_tail_", mean=-kind.mean) for kind in _parts(distribution._base, grid)]
    if isinstance(distribution, Truncated):
        return [_truncated(kind, distribution._low, distribution._high) for kind in _parts(distribution._base, grid)]
    if isinstance(distribution, distributions.Clipped | distributions.Rounded):
        raise InputError(f"a {type(distribution).__name__} distribution cannot be exported.")
    holder = getattr(distribution, "_logs", distribution)  # a log-normal's parameters are those of its log
    parameters = {name: getattr(holder, f"_{name}") for name in _PARAMETERS if f"_{name}" in holder._per_row}
    parameters |= {"unit": distribution._unit} if isinstance(distribution, JohnsonSU) else {}
    prefix = "tail_" if isinstance(distribution, distributions.GeneralizedPareto | Waring) else ""
    return [
        Parts(prefix, torch.ones_like(distribution._column), *_moments(distribution, grid), parameters, distribution)
    ]


def _truncated(kind: Parts, low: Tensor, high: Tensor) -> Parts:
    """Each part given that it lies between the ends."""
    ends = {"low": low, "high": high}
    ends = {name: (end + torch.zeros_like(kind.weights)).reshape(-1, 1) for name, end in ends.items()}
    y, mass = _nodes(kind, *ends.values())
    kept = mass.sum(1, keepdim=True) + 1e-30
    mean = (mass * y).sum(1, keepdim=True) / kept
    variance = (mass * (y - mean).square()).sum(1, keepdim=True) / kept
    weights = kind.weights * kept.reshape(-1, kind.weights.shape[1])
    return Parts("", weights / weights.sum(1, keepdim=True), mean, variance, kind.parameters | ends, kind.family)


def _nodes(kind: Parts, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
    """Values between the ends, and the probability that each stands for."""
    if isinstance(kind.family, distributions.Gamma):
        ratios, mass = gamma_nodes(kind.family._concentration, low / kind.mean, high / kind.mean)
        return kind.mean * ratios, mass
    standard = getattr(kind.family, "_logs", kind.family)
    on_logs = standard is not kind.family
    assert isinstance(standard, LocationScale)
    ends = (standard._z(x.clamp(min=0).log() if on_logs else x).clamp(-_FURTHEST, _FURTHEST) for x in (low, high))
    z, weights = legendre(*ends)
    y = standard._loc + standard._scale * z
    return y.exp() if on_logs else y, weights * standard._standard_log_pdf(z).exp()


def _moments(parts: Core, grid: Grid | None) -> tuple[Tensor, Tensor]:
    if isinstance(parts, distributions.DoublePoisson):
        return true_moments(parts._log_mu[:, 0], parts._log_gamma[:, 0])
    mean, variance = parts._moments()
    if grid is None or not isinstance(parts, LocationScale | JohnsonSU):
        return mean, variance
    # A narrow part is summed over the grid. For a wide one, Sheppard's correction is as good.
    offsets = torch.arange(-_NEAR_STEPS, _NEAR_STEPS + 1).double()
    nearest = ((mean - grid.origin) / grid.step).round()
    masses = [parts._cdf(grid.origin + grid.step * (nearest + offsets + edge)) for edge in (0.5, -0.5)]
    shift, square = (((masses[0] - masses[1]) * offsets**power).sum(1, keepdim=True) for power in (1, 2))
    narrow = variance < (2.4 * grid.step) ** 2
    mean = torch.where(narrow, grid.origin + grid.step * (nearest + shift), mean)
    return mean, torch.where(narrow, grid.step**2 * (square - shift * shift), variance + grid.step**2 / 12)
