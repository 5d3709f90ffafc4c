"""Any forecast as one flat mixture: weights, its parts' parameters, and its mean and variance."""

from dataclasses import dataclass

import torch
from torch import Tensor

from tailwise import distributions
from tailwise._math.normaliser import true_moments
from tailwise._utils import InputError
from tailwise.distributions._core import Core, Grid
from tailwise.distributions._location_scale import LocationScale

_NEAR_STEPS = 32
_PARAMETERS = ("loc", "scale", "mu", "dispersion", "log_mu", "log_gamma")
"""The names of outputs, in their order."""


@dataclass(frozen=True)
class Flat:
    parts: Core
    """Each row's parts, row after row."""
    weights: Tensor
    """(rows, parts). What they lack of 1 is the probability of an extra zero."""

    @classmethod
    def from_distribution(cls, distribution: Core) -> "Flat":
        if isinstance(distribution, distributions.Mixture):
            inner = cls.from_distribution(distribution._stacks[0])
            shares = distribution._weights
            return cls(inner.parts, (shares[..., None] * inner.weights.unflatten(0, (-1, shares.shape[1]))).flatten(1))
        if isinstance(distribution, distributions.ZeroInflated):
            inner = cls.from_distribution(distribution._base)
            return cls(inner.parts, inner.weights * (1 - distribution._zero))
        if isinstance(distribution, distributions.Clipped | distributions.Rounded):
            raise InputError(f"a {type(distribution).__name__} distribution cannot be exported.")
        return cls(distribution, torch.ones_like(distribution._column))

    def outputs(self, grid: Grid | None) -> dict[str, Tensor]:
        def by_row(column: Tensor) -> Tensor:
            return column.reshape(-1, self.weights.shape[1])

        means, variances = map(by_row, _moments(self.parts, grid))
        mean = (self.weights * means).sum(1)
        zero = (1 - self.weights.sum(1)).clamp(min=0)
        zero = torch.where(zero > 1e-12, zero, 0)
        variance = (self.weights * (variances + (means - mean[:, None]).square())).sum(1) + zero * mean.square()
        holder = getattr(self.parts, "_logs", self.parts)  # a log-normal's parameters are those of its log
        parameters = {name: by_row(getattr(holder, f"_{name}")) for name in _PARAMETERS if hasattr(holder, f"_{name}")}
        return {"mean": mean, "variance": variance, "weights": self.weights, "zero": zero} | parameters


def _moments(parts: Core, grid: Grid | None) -> tuple[Tensor, Tensor]:
    if isinstance(parts, distributions.DoublePoisson):
        return true_moments(parts._log_mu[:, 0], parts._log_gamma[:, 0])
    mean, variance = parts._moments()
    if grid is None or not isinstance(parts, LocationScale):
        return mean, variance
    # A narrow part is summed over the grid. For a wide one, Sheppard's correction is as good.
    offsets = torch.arange(-_NEAR_STEPS, _NEAR_STEPS + 1).double()
    nearest = ((mean - grid.origin) / grid.step).round()
    masses = [parts._cdf(grid.origin + grid.step * (nearest + offsets + edge)) for edge in (0.5, -0.5)]
    shift, square = (((masses[0] - masses[1]) * offsets**power).sum(1, keepdim=True) for power in (1, 2))
    narrow = variance < (2.4 * grid.step) ** 2
    mean = torch.where(narrow, grid.origin + grid.step * (nearest + shift), mean)
    return mean, torch.where(narrow, grid.step**2 * (square - shift * shift), variance + grid.step**2 / 12)
