"""A linear model's out-of-fold prediction, which gathers a faint signal from many columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tailwise._encoders.base import EncoderContext
from tailwise._utils.codec import saved

_MAX_ROWS = 20_000


@saved("ridge")
@dataclass(frozen=True)
class Ridge:
    coefficients: np.ndarray

    @classmethod
    def cross_fit(cls, x: np.ndarray, context: EncoderContext) -> tuple[Self, np.ndarray]:
        """The mean of the folds' fits, at the penalty that they favour, and each row's out-of-fold prediction."""
        is_train = context.fold >= 0
        root = np.sqrt(context.weight)
        penalties = is_train.sum() * np.logspace(-5, 2, 15)
        paths = []
        out_of_fold = np.zeros((len(x), len(penalties)))
        for fold in np.unique(context.fold[is_train]):
            rows = np.flatnonzero(is_train & (context.fold != fold))
            rows = context.rng.permutation(rows)[:_MAX_ROWS]
            design = x[rows] * root[rows, None]
            y = context.y[rows] * root[rows]
            tall = len(rows) >= x.shape[1]  # solve in the smaller of the two spaces
            strengths, axes = np.linalg.eigh(design.T @ design if tall else design @ design.T)
            solved = axes @ ((axes.T @ (design.T @ y if tall else y))[:, None] / (strengths[:, None] + penalties))
            paths.append(solved if tall else design.T @ solved)
            out_of_fold[context.fold == fold] = x[context.fold == fold] @ paths[-1]
        best = (context.weight[is_train] @ (out_of_fold[is_train] - context.y[is_train, None]) ** 2).argmin()
        fitted = cls(np.mean(paths, axis=0)[:, best])
        return fitted, np.where(is_train, out_of_fold[:, best], fitted.predict(x))

    def predict(self, x: np.ndarray) -> np.ndarray:
        return x @ self.coefficients
