"""Whether the means add up, making them do so, and how well their overall level is known."""

from dataclasses import replace

import numpy as np

from tailwise._data.observations import Observations
from tailwise._model.output import EnsembleOutput
from tailwise._training.tails import FittedTails

_CLOSE_ENOUGH = 0.002
_TOLERATED = 0.015
_ROWS_FOR_WIDTH = 200


def balance(output: EnsembleOutput, weight: np.ndarray, mean_label: float) -> float:
    return float(np.average(output.point("mean"), weights=weight) / mean_label)


def fit_level(output: EnsembleOutput, weight: np.ndarray, mean_label: float) -> tuple[float, float]:
    """The level, and the balance that it gives."""
    before = balance(output, weight, mean_label)
    if abs(before - 1) < _CLOSE_ENOUGH:
        return 1.0, before
    # Sharp predictions that moved far would miss their labels, so they move only as far as the balance requires.
    low, middle, high = output[:_ROWS_FOR_WIDTH].distribution.ppf([[0.25], [0.5], [0.75]])
    width = float(np.median((high - low) / middle.clip(1e-30)))
    furthest = max(0.2 * width if width else np.inf, abs(before - 1) - _TOLERATED)
    gap = float(np.clip(1 - before, -furthest, furthest))
    level = _within_limits(1 + gap / max(before, 1e-9))
    if not output.target.spikes and output.target.kind != "count":
        return level, before * level

    def balance_at(level: float) -> float:
        return balance(replace(output, spread=replace(output.spread, mean_multiplier=level)), weight, mean_label)

    # Spikes do not follow the level, and a narrow count follows it in steps. So each level is tried before it is kept.
    tried = {1.0: before, level: balance_at(level)}
    if abs(tried[level] - before - gap) > _CLOSE_ENOUGH / 4 and (rise := tried[level] - before):
        level = _within_limits(1 + gap * (level - 1) / rise)
        tried[level] = balance_at(level)
    return min(tried.items(), key=lambda item: abs(item[1] - before - gap))


def _within_limits(level: float) -> float:
    return round(float(np.clip(level, 0.5, 2)), 4)


def level_error(held: EnsembleOutput, observations: Observations, fitted: FittedTails, n_rows: int) -> float:
    """The standard error of the mean label, given the features, from `n_rows` rows like these held-out ones."""
    capped = np.minimum(observations.y, fitted.caps)
    predicted = held.locations()[0, 0].clip(capped.min(), capped.max())
    residuals = capped - predicted * (1 if np.isinf(fitted.caps).all() else capped.sum() / predicted.sum())
    residuals -= np.average(residuals, weights=observations.weight)
    by_group = np.bincount(observations.group_codes(), observations.weight * residuals)
    variance = by_group @ by_group / observations.weight.sum() ** 2
    return float(np.sqrt(variance * len(observations) / n_rows + fitted.tail_error**2))


def drift(held: EnsembleOutput, observations: Observations) -> float:
    """How far the mean of these labels lies from that of their predictions, beyond what chance explains."""
    residuals = observations.y - held.locations().mean((0, 1))
    share = observations.weight / observations.weight.sum()
    bias = share @ residuals
    return float(np.sqrt(max(bias**2 - np.square(share * (residuals - bias)).sum(), 0)))
