"""Counts out of a number of trials, which is the target's upper bound. The first output sets the logit of success."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from tailwise import distributions
from tailwise._data.observations import Observations
from tailwise._data.target.stats import TargetStats
from tailwise._math import counts
from tailwise._methods.families.base import Labels, SpreadCalibration, soft_clip
from tailwise._methods.families.counts import CountLikelihood
from tailwise._utils import InputError
from tailwise.distributions._core import Core

_MAX_SINGLE_TRIALS = 100
"""Past this many trials, float32 leaves noise in the gradient."""


def _trials(target: TargetStats) -> float:
    high = target.bounds[1]
    assert high is not None
    return float(high)


def _usual(target: TargetStats) -> tuple[float, float]:
    """The logit of the labels' share of successes, and the variance of a binomial with that chance."""
    trials = _trials(target)
    successes = max(target.plain.centre, 1e-3)
    failures = max(trials - target.plain.centre, 1e-3)
    return math.log(successes / failures), successes * failures / trials


def _beta_binomial(logit: Tensor, trials: float, ratio: Tensor) -> Core:
    """With `ratio` times a binomial's variance, or as near as can be: the ratio lies between 1 and the trials."""
    others = max(trials - 1, 1)
    correlation = ((ratio - 1) / others).clamp(1e-6 / others, 0.999)
    total = 1 / correlation - 1
    alpha = total * logit.sigmoid()
    beta = total * (-logit).sigmoid()
    return distributions.BetaBinomial._of(torch.full_like(logit, trials)[:, None], alpha[:, None], beta[:, None])


@dataclass(frozen=True)
class _Trials(CountLikelihood):
    def check(self, y: np.ndarray, target: TargetStats) -> None:
        super().check(y, target)
        high = target.bounds[1]
        rule = "this method counts successes out of n trials, where n is the upper bound"
        if high is None:
            raise InputError(
                f"{rule}, but there is none. Give an estimator bounds=(0, n), or pass --bounds 0,n. "
                "For counts with no limit, use negative_binomial."
            )
        if high < 1 or high % 1:
            raise InputError(f"{rule}, but that is {high}. Make it a whole number, 1 or more.")
        if target.exposure_unit is not None:
            raise InputError(
                f"{rule}, so its mean cannot be proportional to an exposure. "
                "Leave out the exposure, or use poisson or negative_binomial."
            )

    def encode(self, observations: Observations, target: TargetStats) -> np.ndarray:
        return observations.y.astype(np.float32 if _trials(target) <= _MAX_SINGLE_TRIALS else np.float64)

    def link(self, target: TargetStats) -> None:
        return None

    def _logit(self, raw: Tensor, target: TargetStats) -> Tensor:
        centre, variance = _usual(target)
        unit = min(max(target.plain.scale / variance, variance**-0.5), 1.0)  # with many trials, chances differ little
        return soft_clip(raw[0] * unit + centre, -30, 30)

    def log_likelihood(self, raw: Tensor, labels: Labels, target: TargetStats) -> Tensor:
        # Nothing lies beyond 0 or the trials, so only a lower bound above 0 censors.
        if labels.at_bound is None or (target.bounds[0] or 0) <= 0:
            return self._log_mass(raw, labels.y, None, target)
        return super().log_likelihood(raw, labels._replace(at_bound=labels.at_bound.clamp(max=0)), target)

    def location(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        return _trials(target) * self._logit(raw, target).sigmoid()


@dataclass(frozen=True)
class Binomial(_Trials):
    def intercept(self, target: TargetStats) -> list[float]:
        return [0.0]

    def _log_mass(self, raw: Tensor, y: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        logit = self._logit(raw, target)
        return counts.binomial_log_mass(y, _trials(target) - y, logsigmoid(logit), logsigmoid(-logit))

    def distribution(
        self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats, spread: SpreadCalibration
    ) -> Core:
        logit = self._logit(raw, target)
        trials = _trials(target)
        if spread.factor > 1 and trials > 1:
            return _beta_binomial(logit, trials, torch.full_like(logit, spread.factor**2))
        return distributions.Binomial._of(torch.full_like(logit, trials)[:, None], logit.sigmoid()[:, None])


@dataclass(frozen=True)
class BetaBinomial(_Trials):
    """The second output sets log(trials / (alpha + beta)), about the log of the share of variance added."""

    def intercept(self, target: TargetStats) -> list[float]:
        trials = _trials(target)
        ratio = target.plain.scale**2 / _usual(target)[1]
        correlation = min(max(ratio - 1, 0.05) / max(trials - 1, 1), 0.9)
        return [0.0, math.log(trials * correlation / (1 - correlation))]

    def _total(self, raw: Tensor, target: TargetStats) -> Tensor:
        """alpha + beta."""
        trials = _trials(target)
        return trials * (-soft_clip(raw[1], -7, math.log(trials) + 5)).exp()

    def log_scale(self, raw: Tensor) -> Tensor:
        return raw[1] / 2

    def _log_mass(self, raw: Tensor, y: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        logit = self._logit(raw, target)
        total = self._total(raw, target)
        alpha = total * logsigmoid(logit).exp()  # the gradient of sigmoid itself rounds to 0 near 1
        beta = total * logsigmoid(-logit).exp()
        return counts.beta_binomial_log_mass(y, _trials(target) - y, alpha, beta)

    def distribution(
        self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats, spread: SpreadCalibration
    ) -> Core:
        trials = _trials(target)
        total = self._total(raw, target)
        return _beta_binomial(self._logit(raw, target), trials, spread.factor**2 * (total + trials) / (total + 1))
