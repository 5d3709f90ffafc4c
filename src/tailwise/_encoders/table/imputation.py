"""Labels for the trees, where some are not exact: a step of Buckley and James (1979).

Each such label becomes its mean, given a first guess. The guess is by the fold's own trees, so a validation row's label
reaches a training row's through three fitted numbers alone.
"""

from dataclasses import replace

import numpy as np

from tailwise._data.observations import Observations
from tailwise._data.splitters import Fold
from tailwise._encoders.base import EncoderContext
from tailwise._encoders.table.bins import Bins
from tailwise._encoders.table.boosting import TreeSettings, grow
from tailwise._math.special import truncated_normal

_QUICK = TreeSettings(8, 80, 0.35)
_MAX_CHECKED = 2000
_N_EM_STEPS = 15
_DOUBTED_WEIGHT = 0.5


def labels_by_fold(x: np.ndarray, bins: Bins, context: EncoderContext) -> list[Observations]:
    """Empty if every label is exact."""
    observed = context.observations
    if observed.is_exact.all():
        return []
    weight = observed.weight * np.where(observed.is_exact, 1, _DOUBTED_WEIGHT)
    doubted = replace(observed, low=None, high=None, weight=weight)
    folds = context.split.folds
    trees = grow(bins, replace(context, observations=doubted, deadline=context.deadline.share(0.2)), folds, _QUICK)
    return [_imputed(observed, guess, fold) for guess, fold in zip(trees.forest.predict(x).T, folds, strict=True)]


def _imputed(observed: Observations, guess: np.ndarray, fold: Fold) -> Observations:
    low, high = observed.ends
    check = fold.validation[:_MAX_CHECKED]
    design = np.column_stack([np.ones(len(guess)), guess])
    line = np.array([0.0, 1.0])
    deviation = 1.0

    def expected(rows: np.ndarray | slice) -> tuple[np.ndarray, np.ndarray]:
        centre = design[rows] @ line
        mean, variance = truncated_normal((low[rows] - centre) / deviation, (high[rows] - centre) / deviation)
        return centre + deviation * mean, deviation**2 * variance

    for _ in range(_N_EM_STEPS):
        y, variance = expected(check)
        line = np.linalg.lstsq(design[check], y)[0]
        deviation = max(float(np.sqrt(np.mean((y - design[check] @ line) ** 2 + variance))), 1e-3)
    return replace(observed, y=expected(slice(None))[0], low=None, high=None)
