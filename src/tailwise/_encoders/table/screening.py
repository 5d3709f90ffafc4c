"""Wide tables: drop the columns that are noise."""

from dataclasses import replace

import numpy as np
import scipy

from tailwise._data.splitters import Fold
from tailwise._encoders.base import EncoderContext
from tailwise._encoders.table.bins import Bins
from tailwise._encoders.table.boosting import DEEP, grow

WIDE = 40
_N_SHADOWS = 20
_MAX_ROWS = 20_000


def useful_columns(x: np.ndarray, scaled: np.ndarray, context: EncoderContext) -> np.ndarray:
    """The columns that beat shuffled ones in trees, or correlate with the label or its spread more than by chance.

    The rows that choose a column also validate the model, and a column that was lucky on them would pass for skill.
    So a column must beat the shuffled ones in each of two halves, and the bar for a correlation is high.
    """
    rows = np.sort(context.rng.permutation(np.flatnonzero(context.split.in_folds))[:_MAX_ROWS])
    x = x[rows]
    scaled = scaled[rows]
    probe = replace(context.take(rows), tree_budget=0.6, deadline=context.deadline.share(0.3))
    y = probe.observations.y
    is_first = np.isin(np.arange(len(rows)), np.concatenate([fold.validation for fold in probe.split.folds[::2]]))
    halves = np.flatnonzero(is_first), np.flatnonzero(~is_first)
    if not len(halves[1]):
        return np.arange(x.shape[1])
    shadows = context.rng.permuted(x[:, context.rng.permutation(x.shape[1])[:_N_SHADOWS]], axis=0)
    folds = [Fold(*halves), Fold(*halves[::-1])]
    grown = grow(Bins.fit(np.hstack([x, shadows])), probe, folds, DEEP)
    kept = np.all([gains[:-_N_SHADOWS] > 1.2 * gains[-_N_SHADOWS:].max() for gains in grown.gains], axis=0)

    errors = np.abs(y - grown.out_of_fold)
    for signal in (y, errors):
        centred = signal - signal.mean()
        evidence = np.abs(centred @ scaled) / np.sqrt((centred**2) @ scaled**2 + 1e-12)
        kept |= evidence > -scipy.special.ndtri(0.01 / x.shape[1])
    loss = grow(Bins.fit(x[:, kept]), probe, folds, DEEP).losses.mean() if kept.any() else y.var()
    if kept.mean() > 0.7 or loss > (1.02 + 1 / np.sqrt(len(rows))) * grown.losses.mean():
        return np.arange(x.shape[1])
    return np.flatnonzero(kept)
