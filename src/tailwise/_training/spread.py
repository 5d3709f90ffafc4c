"""Calibration of the distribution's own spread, from held-out predictions.

A held-out prediction is one member's. What ships is the mixture, which is both wider and nearer the truth, and no
row is held out from it. So the mixture is scored on training rows, which flatter four fifths of it. How much they
flatter is the gap between one member's coverage there and on its held-out rows.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from scipy.special import ndtri

from tailwise._data.splitters import N_FOLDS
from tailwise._math.gaussian_mixture import fit_gaussian_mixture
from tailwise._methods.families.base import Labels, SpreadCalibration
from tailwise._methods.rebalancing.heads import expert_weights
from tailwise._model.output import EnsembleOutput
from tailwise.metrics._pit import pit_bounds, pit_coverage

_LEVELS = np.linspace(0.4, 0.95, 12)
_USUAL_LOG_FACTOR = 0.4  # with few rows, the factor is drawn towards 1 as by a prior this wide
_TRAINED_SHARE = 1 - 1 / N_FOLDS
_LOG_FACTORS = (-3.0, 7.0)


class ScoredOutput(NamedTuple):
    """A forecast, with its rows' labels and weights."""

    output: EnsembleOutput
    y: np.ndarray
    weight: np.ndarray

    def excess(self, spread: SpreadCalibration) -> float:
        """The log of how many times too wide the intervals are, in a Gaussian's terms."""
        distribution = replace(self.output, spread=spread).distribution
        n = len(self.y)
        covered = pit_coverage(*pit_bounds(self.y, distribution, self.output.target.resolution), _LEVELS, self.weight)
        covered = (n * covered + _LEVELS) / (n + 1)
        return float(np.log(ndtri((1 + covered) / 2) / ndtri((1 + _LEVELS) / 2)).mean())


def calibrate_spread(
    held_out: ScoredOutput, on_training_rows: tuple[ScoredOutput, ScoredOutput] | None
) -> SpreadCalibration:
    """`on_training_rows` is one member and the mixture, unless the held-out forecast is the mixture's already."""
    shape = _shape(held_out)

    def excess(log_factor: float) -> float:
        spread = SpreadCalibration(math.exp(log_factor), shape)
        out_of_fold = held_out.excess(spread)
        if on_training_rows is None:
            return out_of_fold
        member, mixture = (trial.excess(spread) for trial in on_training_rows)
        return mixture - _TRAINED_SHARE * (member - out_of_fold)

    # Secant steps on the excess, with the prior's pull. Counts near zero hardly answer to the factor, and keep 1.
    variance = 0.8 * (held_out.weight @ held_out.weight) / held_out.weight.sum() ** 2
    pull = variance / _USUAL_LOG_FACTOR**2
    at = 0.0
    now = excess(0.0)
    slope = 0.8
    for _ in range(10):
        step = float(np.clip(-(now * slope + pull * at) / (slope**2 + pull), -1.5, 1.5))
        step = float(np.clip(at + step, *_LOG_FACTORS)) - at
        if abs(step) < 0.02:
            at += step * (at != 0)
            break
        at, before, now = at + step, now, excess(at + step)
        slope = float(np.clip((now - before) / step, 0.02, 1.5))
    return SpreadCalibration(round(math.exp(at), 3), shape)


def _shape(held_out: ScoredOutput) -> np.ndarray | None:
    """No one factor makes a Laplace or a Gaussian hold at every level, so the residuals' own shape replaces it."""
    held, y, weight = held_out
    family = held.recipe.family
    target = held.target
    raw = held.raw
    exposure = None if held.log_exposure is None else np.ones(len(y))
    labels = Labels(torch.from_numpy(family.encode(y, exposure, target)).to(raw), held.log_exposure)
    if not np.ptp(y) or (residuals := family.residuals(raw, labels, target)) is None:
        return None
    rule = held.recipe.heads.rule
    shares = expert_weights("uncertainty" if rule == "oracle" else rule, raw[0], family.log_scale(raw))
    z = (residuals * shares).sum(1).mean(0).float().cpu().numpy()
    narrowest = max(0.03 * float(np.median(np.abs(z - np.median(z)))), 1e-3 * float(np.abs(z).mean()), 1e-6)
    fits = [fit_gaussian_mixture(z, count, narrowest, weight) for count in (1, 2, 4) if count <= max(1, len(z) / 30)]
    return max(fits, key=lambda fit: 2 * len(z) * fit[1] - 3 * fit[0].shape[1] * math.log(len(z)))[0]  # by BIC
