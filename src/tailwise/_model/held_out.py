"""How a fit did on rows that a member had not seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tailwise._data.target.stats import TargetStats
from tailwise._utils.codec import saved
from tailwise.distributions import Distribution, Empirical


@saved("held_out")
@dataclass(frozen=True)
class HeldOut:
    """The errors of single members' medians and distributions, and those of a model that ignores the features."""

    rows: int = 0
    mae: float = np.nan
    crps: float = np.nan
    baseline_mae: float = np.nan
    baseline_crps: float = np.nan

    @classmethod
    def fit(cls, distribution: Distribution, y: np.ndarray, weight: np.ndarray, target: TargetStats) -> Self:
        both = (distribution, Empirical(target.quantiles))
        errors = [error for one in both for error in (np.abs(y - one.median()), one.crps(y))]
        return cls(len(y), *(float(np.average(error, weights=weight)) for error in errors))
