"""Counts out of some trials: a column's, or else the upper bound. The first output sets the logit of success."""

import math
from dataclasses import dataclass

import numpy as np

from tailwise import distributions
from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._math import counts, xp
from tailwise._math.xp import Array
from tailwise._methods.families.base import Recalibration, soft_clip
from tailwise._methods.families.counts import CountLikelihood
from tailwise._utils import InputError
from tailwise.distributions._core import Core

_MAX_SINGLE_TRIALS = 100
"""Past this many trials, float32 leaves noise in the gradient."""


def _usual_trials(target: TargetStats) -> float:
    trials = target.exposure_unit if target.has_trials else target.bounds[1]
    assert trials is not None
    return float(trials)


def _usual(target: TargetStats) -> tuple[float, float]:
    """The logit of the labels' share of successes, and the variance of a binomial with that chance."""
    trials = _usual_trials(target)
    successes = max(target.plain.centre, 1e-3)
    failures = max(trials - target.plain.centre, 1e-3)
    return math.log(successes / failures), successes * failures / trials


def _beta_binomial(logit: Array, trials: Array, ratio: Array) -> Core:
    """With `ratio` times a binomial's variance, or as near as can be: the ratio lies between 1 and the trials."""
    others = (trials - 1).clip(min=1)
    correlation = ((ratio - 1).clip(min=1e-6) / others).clip(max=0.999)
    total = 1 / correlation - 1
    alpha = total * xp.sigmoid(logit)
    beta = total * xp.sigmoid(-logit)
    return distributions.BetaBinomial._of(xp.broadcast_to(trials, logit.shape)[:, None], alpha[:, None], beta[:, None])


@dataclass(frozen=True)
class _Trials(CountLikelihood):
    takes_trials = True
    point = "mean"

    def check(self, y: np.ndarray, target: TargetStats) -> None:
        super().check(y, target)
        if target.has_trials:
            return
        high = target.bounds[1]
        rule = "this method counts successes out of n trials, where n is the upper bound"
        if high is None:
            raise InputError(
                f"{rule}, but there is none. Give an estimator bounds=(0, n), or pass --bounds 0,n. "
                "If n varies, name its column with trials (--trials). For counts with no limit, use negative_binomial."
            )
        if high < 1 or high % 1:
            raise InputError(f"{rule}, but that is {high}. Make it a whole number, 1 or more.")
        if target.exposure_unit is not None:
            raise InputError(
                f"{rule}, so its mean cannot be proportional to an exposure. "
                "Leave out the exposure, or use poisson or negative_binomial."
            )

    def encode(self, observations: Observations, target: TargetStats) -> np.ndarray:
        return observations.y.astype(
            np.float64 if target.has_trials or _usual_trials(target) > _MAX_SINGLE_TRIALS else np.float32
        )

    def link(self, target: TargetStats) -> None:
        return None

    def logit_unit(self, target: TargetStats) -> float:
        """The logit's step for each 1 of the first output. With many trials, chances differ little."""
        variance = _usual(target)[1]
        return min(max(target.plain.scale / variance, variance**-0.5), 1.0)

    def _logit(self, raw: Array, target: TargetStats) -> Array:
        return soft_clip(raw[0] * self.logit_unit(target) + _usual(target)[0], -30, 30)

    def _top(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        usual = _usual_trials(target)
        return xp.array(usual, raw) if log_exposure is None else (usual * xp.exp(log_exposure)).round()

    def location(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return self._top(raw, log_exposure, target) * xp.sigmoid(self._logit(raw, target))


@dataclass(frozen=True)
class Binomial(_Trials):
    def intercept(self, target: TargetStats) -> list[float]:
        return [0.0]

    def log_density(self, raw: Array, y: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        logit = self._logit(raw, target)
        failures = self._top(raw, log_exposure, target) - y
        return counts.binomial_log_mass(y, failures, xp.logsigmoid(logit), xp.logsigmoid(-logit))

    def _variance_ratio(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return xp.sigmoid(-self._logit(raw, target))

    def distribution(self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration) -> Core:
        logit = self._logit(raw, target)
        trials = self._top(raw, log_exposure, target)
        if spread.factor > 1 and _usual_trials(target) > 1:
            return _beta_binomial(logit, trials, xp.full_like(logit, spread.factor**2))
        return distributions.Binomial._of(xp.broadcast_to(trials, logit.shape)[:, None], xp.sigmoid(logit)[:, None])


@dataclass(frozen=True)
class BetaBinomial(_Trials):
    """The second output sets log(trials / (alpha + beta)), about the log of the share of variance added."""

    def intercept(self, target: TargetStats) -> list[float]:
        trials = _usual_trials(target)
        ratio = target.plain.scale**2 / _usual(target)[1]
        correlation = min(max(ratio - 1, 0.05) / max(trials - 1, 1), 0.9)
        return [0.0, math.log(trials * correlation / (1 - correlation))]

    def _total(self, raw: Array, target: TargetStats) -> Array:
        """alpha + beta."""
        trials = _usual_trials(target)
        return trials * xp.exp(-soft_clip(raw[1], -7, math.log(trials) + 5))

    def _inflation(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        """The variance over a binomial's."""
        total = self._total(raw, target)
        return (total + self._top(raw, log_exposure, target)) / (total + 1)

    def log_scale(self, raw: Array) -> Array | None:
        return raw[1] / 2

    def log_density(self, raw: Array, y: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        logit = self._logit(raw, target)
        total = self._total(raw, target)
        alpha = total * xp.exp(xp.logsigmoid(logit))  # the gradient of sigmoid itself rounds to 0 near 1
        beta = total * xp.exp(xp.logsigmoid(-logit))
        return counts.beta_binomial_log_mass(y, self._top(raw, log_exposure, target) - y, alpha, beta)

    def _variance_ratio(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return xp.sigmoid(-self._logit(raw, target)) * self._inflation(raw, log_exposure, target)

    def distribution(self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration) -> Core:
        ratio = spread.factor**2 * self._inflation(raw, log_exposure, target)
        return _beta_binomial(self._logit(raw, target), self._top(raw, log_exposure, target), ratio)
