"""How a fit did on rows that a member had not seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise.distributions import Distribution, Empirical


@dataclass(frozen=True)
class HeldOut:
    """The errors of single members' medians and distributions, and those of a model that ignores the features."""

    rows: int = 0
    mae: float = np.nan
    crps: float = np.nan
    baseline_mae: float = np.nan
    baseline_crps: float = np.nan
    balance: float | None = None
    """The whole model's total over the labels' total, on the training rows. None if labels can be negative."""

    @classmethod
    def fit(cls, distribution: Distribution, observations: Observations, target: TargetStats, optimism: float) -> Self:
        """The model's errors are raised by the `optimism` of having been chosen on these rows."""
        y = observations.y
        both = (distribution, Empirical(target.quantiles))
        errors = [error for one in both for error in (np.abs(y - one.median()), one.crps(y))]
        means = np.average(errors, 1, observations.weight) * [optimism, optimism, 1, 1]
        return cls(len(y), *means.tolist())
