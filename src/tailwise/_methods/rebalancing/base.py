"""What a weighting and a regulariser supply."""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tailwise._data.observations import Observations
from tailwise._data.target.histogram import Histogram
from tailwise._data.target.stats import TargetStats
from tailwise._math.xp import Array
from tailwise._methods.families.balanced_mse import BalancedMSE
from tailwise._methods.part import Conventions, Part, Priority, Recipe
from tailwise._utils import InputError, ProcessGroup


@dataclass(frozen=True)
class WeightTable:
    """A weight for each bin of the target, with a mean of 1 over the training rows."""

    histogram: Histogram
    weights: np.ndarray

    def __call__(self, y: np.ndarray) -> np.ndarray:
        counts = self.histogram.counts
        return self.weights[self.histogram.bin(y)] * (counts.sum() / (self.weights @ counts))


@dataclass(frozen=True)
class Weighting(Part):
    priority = Priority.WEIGHTING

    @abstractmethod
    def table(self, train: Observations) -> WeightTable: ...

    def apply(self, recipe: Recipe) -> None:
        refuse_second_rebalancing(recipe)
        recipe.weighting = self


def refuse_second_rebalancing(recipe: Recipe) -> None:
    if recipe.weighting is not None or isinstance(recipe.family, BalancedMSE):
        raise InputError("two of its parts each correct for the labels' frequency, which would be corrected twice.")


Regularise = Callable[[Array, Array, Array, Array, float], tuple[Array, Array | float]]
"""(features, standardised labels, their bins, who trains on which row, progress) to new features and a penalty.

Features are (members, rows, width), labels and bins (rows,), and the mask (members, rows).
"""


class RegulariserSetting(NamedTuple):
    target: TargetStats
    state: dict[str, Array]
    """Whatever a regulariser keeps goes here, and is the same in every process."""
    processes: ProcessGroup
    conventions: Conventions = Conventions()
    n_epochs: float = 1.0


@dataclass(frozen=True)
class Regulariser(Part):
    @abstractmethod
    def start(self, setting: RegulariserSetting) -> Regularise:
        """What to call at each training step."""

    def apply(self, recipe: Recipe) -> None:
        recipe.regularisers += (self,)


def gaussian_window(n_bins: int, window: int, sigma: float) -> np.ndarray:
    """(n_bins, n_bins): how much each bin takes from each neighbour, 1 from itself."""
    distance = np.abs(np.arange(n_bins) - np.arange(n_bins)[:, None])
    return np.exp(-0.5 * (distance / sigma) ** 2) * (distance <= window // 2)
