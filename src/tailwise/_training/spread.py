"""Calibration of the distribution's own spread, from held-out predictions.

A held-out prediction is one member's. The final model is the mixture, which is both wider and nearer the truth, and no
row is held out from it. So the mixture is scored on training rows, where most of its members do too well. That
in-sample bias is the gap between one member's coverage there and on its held-out rows.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from tailwise._data.observations import Observations
from tailwise._math.gaussian_mixture import fit_gaussian_mixture
from tailwise._methods.families.base import Labels
from tailwise._methods.families.calibration import Recalibration
from tailwise._methods.rebalancing.heads import expert_weights
from tailwise._model.output import EnsembleOutput
from tailwise.metrics._inexact import log_likelihoods, pit_range
from tailwise.metrics._pit import pit_coverage

_LEVELS = np.linspace(0.4, 0.95, 12)
_USUAL_LOG_FACTOR = 0.4  # with few rows, the factor is drawn towards 1 as by a prior this wide
_LINEAR_LOG_FACTOR = 0.04  # a linear model's noise was fitted to these rows already
_POOLED_LOG_FACTOR = 0.1
_LOG_FACTORS = (-3.0, 7.0)
_SAFE_FACTOR = 0.7
_ALIKE = 1.15
_NARROWING_COST = 0.2  # nats a row: about what the safe factor costs a Gaussian that needed none


class ScoredOutput(NamedTuple):
    output: EnsembleOutput
    observations: Observations

    def excess(self, spread: Recalibration) -> float:
        """The log of how many times too wide the intervals are, in a Gaussian's terms."""
        distribution = replace(self.output, spread=spread).distribution
        n = len(self.observations)
        pit = pit_range(self.observations, distribution, self.output.target.resolution)
        covered = pit_coverage(*pit, _LEVELS, self.observations.weight)
        covered = (n * covered + _LEVELS) / (n + 1)
        return float(np.log(ndtri((1 + covered) / 2) / ndtri((1 + _LEVELS) / 2)).mean())


class InSampleBias(NamedTuple):
    """Predictions of training rows."""

    member: ScoredOutput
    mixture: ScoredOutput
    trained_share: float
    """The share of the members that trained on a row."""


def calibrate_spread(held_out: ScoredOutput, bias: InSampleBias | None) -> Recalibration:
    """`bias` is None if the held-out predictions are the mixture's already."""
    return _fit_factor(held_out, bias, residual_shape(held_out))


def widened_for_latest(held_out: ScoredOutput, spread: Recalibration) -> Recalibration:
    """Errors grow with the time since training, so the intervals must hold in the later half of the span too."""
    output, observations = held_out
    time = observations.row_ids if observations.time is None else observations.time
    later = np.flatnonzero(time >= np.median(time))
    factor = _fit_factor(ScoredOutput(output[later], observations[later]), None, spread.shape).factor
    return replace(spread, factor=max(factor, spread.factor))


def _fit_factor(held_out: ScoredOutput, bias: InSampleBias | None, shape: np.ndarray | None) -> Recalibration:
    # A pool has set one member's spread by the likelihood. What is left is the step from a member to the mixture.
    is_pooled = held_out.output.recipe.is_pooled and bias is not None
    base = held_out.excess(Recalibration()) if is_pooled else 0.0

    def excess(log_factor: float) -> float:
        spread = Recalibration(math.exp(log_factor), shape)
        out_of_fold = held_out.excess(spread)
        if bias is None:
            return out_of_fold
        return bias.mixture.excess(spread) - bias.trained_share * (bias.member.excess(spread) - out_of_fold) - base

    # Secant steps on the excess, with the prior's pull. Counts near zero hardly answer to the factor, and keep 1.
    usual = _LINEAR_LOG_FACTOR if held_out.output.recipe.linear else _USUAL_LOG_FACTOR
    usual = _POOLED_LOG_FACTOR if is_pooled else usual
    pull = 0.8 / held_out.observations.effective_weight.sum() / usual**2
    at = 0.0
    now = excess(0.0)
    slope = 0.8
    for _ in range(10):
        step = float(np.clip(-(now * slope + pull * at) / (slope**2 + pull), -1.5, 1.5))
        step = float(np.clip(at + step, *_LOG_FACTORS)) - at
        if abs(step) < 0.02:
            at += step * (at != 0)
            break
        at += step
        before = now
        now = excess(at)
        slope = float(np.clip((now - before) / step, 0.02, 1.5))
    return Recalibration(round(math.exp(at), 3), shape)


def spreads_for_tails(held_out: ScoredOutput, spread: Recalibration) -> tuple[Recalibration, Recalibration]:
    """The final spread, and the spread of one held-out member, to which its tails are fitted.

    They differ if the members' errors average away. And central intervals set the factor, which narrows a mixture's
    rare components too. A tail starts in those, so the narrowing stops where the log score falls away.
    """
    output, observations = held_out
    family = output.recipe.family
    if family.support.discrete or family.grid(output.target):
        return spread, spread

    def log_score(factor: float) -> float:
        distribution = replace(output, spread=replace(spread, factor=factor)).distribution
        scores = log_likelihoods(observations, distribution, output.target.resolution)
        return float(np.average(scores.clip(-100, 100), weights=observations.weight))

    factor = _fit_factor(held_out, None, spread.shape).factor
    if spread.factor > _SAFE_FACTOR and factor < _ALIKE * spread.factor:
        return spread, spread
    least = log_score(1.0) - _NARROWING_COST
    widening = 1.0
    while factor * widening < _SAFE_FACTOR and log_score(factor * widening) < least:
        widening *= 1.4
    return replace(spread, factor=round(spread.factor * widening, 3)), replace(spread, factor=factor * widening)


def residual_shape(held_out: ScoredOutput) -> np.ndarray | None:
    """No one factor makes a Laplace or a Gaussian hold at every level, so the residuals' own shape replaces it."""
    held, observations = held_out
    family = held.recipe.family
    target = held.target
    raw = held.raw
    labels = Labels(family.encode(observations, target).astype(float), held.log_exposure)
    if not observations.is_fully_observed or not np.ptp(observations.y) or (held.recipe.linear and family.grid(target)):
        return None
    if (residuals := family.residuals(raw, labels, target)) is None:
        return None
    rule = held.recipe.heads.rule
    shares = expert_weights("uncertainty" if rule == "oracle" else rule, raw[0], family.log_scale(raw))
    z = (residuals * shares).sum(1).mean(0).astype(np.float32)
    narrowest = max(0.03 * float(np.median(np.abs(z - np.median(z)))), 1e-3 * float(np.abs(z).mean()), 1e-6)
    counts = [count for count in (1, 2, 4) if count <= max(1, len(z) / 30)]
    fits = [fit_gaussian_mixture(z, count, narrowest, observations.weight) for count in counts]
    shape = max(fits, key=lambda fit: 2 * len(z) * fit[1] - 3 * fit[0].shape[1] * math.log(len(z)))[0]  # by BIC
    return _standardised(shape) if held.recipe.linear else shape


def _standardised(shape: np.ndarray) -> np.ndarray | None:
    """A linear model has its mean and its variance already."""
    weights, means, deviations = shape
    means = means - weights @ means
    deviation = np.sqrt(weights @ (means**2 + deviations**2))
    return np.stack([weights, means / deviation, deviations / deviation]) if len(weights) > 1 else None
