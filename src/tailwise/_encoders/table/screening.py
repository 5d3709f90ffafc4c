"""Wide tables: drop the columns that are noise."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from tailwise._encoders.base import EncoderContext
from tailwise._encoders.table.boosting import DEEP, grow

WIDE = 40
_N_SHADOWS = 20
_MAX_ROWS = 20_000


def useful_columns(x: np.ndarray, scaled: np.ndarray, context: EncoderContext) -> np.ndarray:
    """The columns that beat shuffled ones in trees, or go with the label or its spread by more than chance would."""
    rows = np.sort(context.rng.permutation(np.flatnonzero(context.split.in_folds))[:_MAX_ROWS])
    x = x[rows]
    scaled = scaled[rows]
    probe = replace(context.take(rows), patience=0.6)
    y = probe.observations.y
    fold = next(fold for fold in probe.split.folds if fold.validation[0] == 0)
    seed = int(context.rng.integers(2**31))
    shadows = context.rng.permuted(x[:, context.rng.permutation(x.shape[1])[:_N_SHADOWS]], axis=0)
    full = grow(np.hstack([x, shadows]), probe, fold, DEEP, seed)
    kept = full.gain[:-_N_SHADOWS] > 1.5 * full.gain[-_N_SHADOWS:].max()

    held = fold.validation
    for values, signal in ((scaled, y), (scaled[held], np.abs(y[held] - full.held_out))):
        centred = signal - signal.mean()
        evidence = np.abs(centred @ values) / np.sqrt((centred**2) @ values**2 + 1e-12)
        kept |= evidence > -ndtri(0.1 / x.shape[1])
    if not kept.any() or kept.mean() > 0.7 or grow(x[:, kept], probe, fold, DEEP, seed).loss > 1.02 * full.loss:
        return np.arange(x.shape[1])
    return np.flatnonzero(kept)
