"""What held-out rows change in a family's distribution: its spread, its far tails and its level."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tailwise._math import xp
from tailwise._math.gaussian_mixture import stretch
from tailwise._math.xp import Array


@dataclass(frozen=True)
class ParetoTail:
    """A generalised Pareto distribution that replaces what lies beyond one of a row's quantiles.

    Its probability and its scale follow two widths of the row's distribution, as far as held-out rows bear that out.
    """

    sign: int
    """1 on the right, and −1 on the left."""
    level: float
    """The share of the network's distribution that is replaced."""
    shape: float
    centres: list[float]
    """The usual log widths."""
    coefficients: list[list[float]]
    """For the logit of twice its probability, and for its log scale: a constant, then a slope on each log width."""

    def __post_init__(self) -> None:
        if not (self.sign in (-1, 1) and 0 < self.level < 0.5 and 0 <= self.shape < 1):
            raise ValueError("its tail is out of range")

    @staticmethod
    def quantile_levels(sign: int, level: float) -> list[float]:
        """The median, the threshold, and a point a fifth as likely to be passed."""
        return [0.5, *((1 + sign) / 2 - sign * share for share in (level, level / 5))]

    def weight_and_scale(self, log_widths: Array) -> tuple[Array, Array]:
        """Each as (rows, 1)."""
        x = log_widths - xp.array(self.centres, log_widths)
        weight, scale = xp.array(self.coefficients, log_widths)
        logit = weight[0] + (x.clip(-2, 2) * weight[1:]).sum(1, keepdims=True)
        return xp.sigmoid(logit) / 2, xp.exp(scale[0] + (x * scale[1:]).sum(1, keepdims=True))


@dataclass(frozen=True)
class WaringTail:
    """A count with a power-law tail, mixed into a row's distribution."""

    weight: float
    ratio: float
    """Its mean over the row's."""
    index: float

    def __post_init__(self) -> None:
        if not (0 < self.weight < 1 and self.ratio > 0 and self.index > 1):
            raise ValueError("its tail is out of range")


@dataclass(frozen=True)
class Recalibration:
    factor: float = 1.0
    """Multiplies the standard deviation."""
    shape: np.ndarray | None = None
    """Weights, means and deviations, (3, parts), of a Gaussian mixture that stands in for the standard shape."""
    tails: list[ParetoTail | WaringTail] = field(default_factory=list)
    mean_multiplier: float = 1.0
    """It makes the means add up to the labels' total."""
    level_sd: float | None = None
    """The standard error of the labels' mean level: relative to it or, if labels can be negative, in their unit."""

    @cached_property
    def stretched(self) -> np.ndarray | None:
        return None if self.shape is None else stretch(self.shape, self.factor)
