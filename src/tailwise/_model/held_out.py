"""How a fit did on rows that a member had not seen."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise.distributions import BetaBinomial, Distribution, Empirical, NegativeBinomial, ZeroInflated
from tailwise.metrics._inexact import brier, concordance, log_likelihoods, survival_at


def baseline(target: TargetStats, observations: Observations) -> Distribution:
    """The prediction of a model that ignores the features, and knows only each row's exposure or trials."""
    if not target.has_trials:
        return Empirical(target.quantiles) if observations.exposure is None else _exposed(target, observations.exposure)
    usual = target.exposure_unit
    assert usual is not None and observations.exposure is not None
    chance = float(np.clip(target.plain.centre / usual, 1e-9, 1 - 1e-9))
    inflation = target.plain.scale**2 / (usual * chance * (1 - chance))
    total = 1 / np.clip((inflation - 1) / max(usual - 1, 1), 1e-9, 0.999) - 1
    return BetaBinomial(observations.exposure, total * chance, total * (1 - chance))


def _exposed(target: TargetStats, exposure: np.ndarray) -> Distribution:
    """One rate for all rows. An amount is zero when no event falls in its exposure."""
    relative = exposure / target.exposure_unit
    mean = max(target.plain.centre, 1e-12)
    if target.kind == "count":  # the labels' variance at the mean exposure, less a Poisson's
        return NegativeBinomial(mean * relative, max(target.quantiles.var() - mean, 0) / mean**2)
    positive = target.quantiles[target.quantiles > 0]
    if target.positive is None or not target.zero_share or not len(positive):
        return Empirical(target.quantiles) * relative
    zero = target.zero_share**relative
    return ZeroInflated(Empirical(positive) * (mean * relative / (1 - zero).clip(1e-12) / positive.mean()), zero)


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
    log_score: float | None = None
    brier: float | None = None
    baseline_brier: float | None = None
    concordance: float | None = None
    """These four stand in for the errors if labels are not exact."""

    @classmethod
    def fit(cls, distribution: Distribution, observations: Observations, target: TargetStats, optimism: float) -> Self:
        """The model's errors are raised by the `optimism` of having been chosen on these rows."""
        if target.follow_up is not None or not observations.is_fully_observed:
            return cls._of_inexact(distribution, observations, target, optimism)
        y = observations.y
        both = (distribution, baseline(target, observations))
        errors = [error for one in both for error in (np.abs(y - one.median()), one.crps(y))]
        means = np.average(errors, 1, observations.weight) * [optimism, optimism, 1, 1]
        return cls(len(y), *means.tolist())

    @classmethod
    def _of_inexact(
        cls, distribution: Distribution, observations: Observations, target: TargetStats, optimism: float
    ) -> Self:
        times = target.scoring_times
        survival = survival_at(distribution, times)
        found = brier(observations, times, survival)
        weight = observations.weight
        return cls(
            rows=len(observations),
            log_score=-float(
                np.average(log_likelihoods(observations, distribution, target.resolution), weights=weight)
            ),
            brier=None if found is None else optimism * float(np.average(found.terms, weights=weight)),
            baseline_brier=None if found is None else found.baseline,
            concordance=concordance(observations, survival.mean(1)),
        )

    @property
    def main_score(self) -> tuple[str, float]:
        return ("CRPS", self.crps) if self.log_score is None else ("log score", self.log_score)
