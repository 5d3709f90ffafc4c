"""A linear model's out-of-fold prediction, which gathers a faint signal from many columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tailwise._encoders.base import EncoderContext

_MAX_ROWS = 20_000


@dataclass(frozen=True)
class Ridge:
    coefficients: np.ndarray

    @classmethod
    def cross_fit(cls, x: np.ndarray, context: EncoderContext) -> tuple[Self, np.ndarray]:
        """The mean of the folds' fits, at the penalty that they favour, and each row's out-of-fold prediction."""
        observed = context.observations
        root = np.sqrt(observed.weight)
        penalties = context.split.in_folds.sum() * np.logspace(-5, 2, 15)
        paths = []
        out_of_fold = np.full((len(x), len(penalties)), np.nan)
        for train, validation in context.split.folds:
            rows = context.rng.permutation(train)[:_MAX_ROWS]
            design = x[rows] * root[rows, None]
            y = observed.y[rows] * root[rows]
            tall = len(rows) >= x.shape[1]  # solve in the smaller of the two spaces
            strengths, axes = np.linalg.eigh(design.T @ design if tall else design @ design.T)
            solved = axes @ ((axes.T @ (design.T @ y if tall else y))[:, None] / (strengths[:, None] + penalties))
            paths.append(solved if tall else design.T @ solved)
            out_of_fold[validation] = x[validation] @ paths[-1]
        scored = ~np.isnan(out_of_fold[:, 0])
        best = (observed.weight[scored] @ (out_of_fold[scored] - observed.y[scored, None]) ** 2).argmin()
        fitted = cls(np.mean(paths, axis=0)[:, best])
        return fitted, np.where(scored, out_of_fold[:, best], fitted.predict(x))

    def predict(self, x: np.ndarray) -> np.ndarray:
        return x @ self.coefficients
