"""A linear model's out-of-fold prediction, which gathers a faint signal from many columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tailwise._encoders.base import Lesson
from tailwise._utils.codec import saved

_MOST_ROWS = 20_000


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
