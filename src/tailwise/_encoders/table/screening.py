"""Wide tables: drop the columns that are noise, and keep their faint linear signal in one sum."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtri

from tailwise._encoders.base import Lesson
from tailwise._encoders.table.boosting import DEEP, grow
from tailwise._saving.codec import saved

WIDE = 40
_N_SHADOWS = 20
_MOST_ROWS = 20_000


def useful_columns(x: np.ndarray, tame: np.ndarray, lesson: Lesson) -> np.ndarray:
    """The columns that beat shuffled ones in trees, or go with the label or its spread by more than chance would."""
    rows = np.sort(lesson.rng.permutation(np.flatnonzero(lesson.fold >= 0))[:_MOST_ROWS])
    x, tame, y = x[rows], tame[rows], lesson.y[rows]
    probe = replace(lesson, y=y, weight=lesson.weight[rows], fold=lesson.fold[rows], patience=0.6)
    fold, seed = int(probe.fold[0]), int(lesson.rng.integers(2**31))
    shadows = lesson.rng.permuted(x[:, lesson.rng.permutation(x.shape[1])[:_N_SHADOWS]], axis=0)
    full = grow(np.hstack([x, shadows]), probe, fold, DEEP, seed)
    kept = full.gain[:-_N_SHADOWS] > 1.5 * full.gain[-_N_SHADOWS:].max()

    held = probe.fold == fold
    for values, signal in ((tame, y), (tame[held], np.abs(y[held] - full.held_out))):
        centred = signal - signal.mean()
        evidence = np.abs(centred @ values) / np.sqrt((centred**2) @ values**2 + 1e-12)
        kept |= evidence > -ndtri(0.1 / x.shape[1])
    if not kept.any() or kept.mean() > 0.7 or grow(x[:, kept], probe, fold, DEEP, seed).loss > 1.02 * full.loss:
        return np.arange(x.shape[1])
    return np.flatnonzero(kept)


@saved("ridge")
@dataclass(frozen=True)
class Ridge:
    coefficients: np.ndarray

    @classmethod
    def cross_fit(cls, x: np.ndarray, lesson: Lesson) -> tuple[Self, np.ndarray]:
        """The mean of the folds' fits, at the penalty that they favour, and each row's out-of-fold prediction."""
        taught, root = lesson.fold >= 0, np.sqrt(lesson.weight)
        penalties = taught.sum() * np.logspace(-5, 2, 15)
        paths, unseen = [], np.zeros((len(x), len(penalties)))
        for fold in np.unique(lesson.fold[taught]):
            rows = np.flatnonzero(taught & (lesson.fold != fold))
            rows = lesson.rng.permutation(rows)[:_MOST_ROWS]
            design, y = x[rows] * root[rows, None], lesson.y[rows] * root[rows]
            tall = len(rows) >= x.shape[1]  # solve in the smaller of the two spaces
            strengths, axes = np.linalg.eigh(design.T @ design if tall else design @ design.T)
            solved = axes @ ((axes.T @ (design.T @ y if tall else y))[:, None] / (strengths[:, None] + penalties))
            paths.append(solved if tall else design.T @ solved)
            unseen[lesson.fold == fold] = x[lesson.fold == fold] @ paths[-1]
        best = (lesson.weight[taught] @ (unseen[taught] - lesson.y[taught, None]) ** 2).argmin()
        fitted = cls(np.mean(paths, axis=0)[:, best])
        return fitted, np.where(taught, unseen[:, best], fitted.predict(x))

    def predict(self, x: np.ndarray) -> np.ndarray:
        return x @ self.coefficients
