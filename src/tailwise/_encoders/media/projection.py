"""A backbone's long vector as a few standardised coordinates."""

from dataclasses import dataclass
from typing import Self

import numpy as np

_MAX_AXES = 256


@dataclass(frozen=True)
class Projection:
    """The direct entries, the principal components of the rest, and last the length of what those leave out."""

    centre: np.ndarray
    scale: np.ndarray
    axes: np.ndarray
    """(entries after the direct ones, components)"""
    deviations: np.ndarray
    """Along each axis, then of what is left out."""

    @classmethod
    def fit(cls, x: np.ndarray, n_direct: int) -> Self:
        from sklearn.utils.extmath import randomized_svd

        centre, scale = x.mean(0, dtype=float), x.std(0, dtype=float)
        scale = np.where(scale > 1e-6 * np.abs(centre), scale, np.inf)  # a constant entry is dropped
        usual = np.median(scale[n_direct:])
        scale[n_direct:] = np.maximum(scale[n_direct:], 0.1 * usual if np.isfinite(usual) else 0)
        rest = ((x - centre.astype(np.float32)) / scale.astype(np.float32))[:, n_direct:]
        # With as many axes as rows, the rows themselves could be read back from them.
        count = max(1, min(_MAX_AXES, rest.shape[1], len(x) // 3))
        _, strengths, axes = randomized_svd(rest, count, n_iter=3, random_state=0)
        left = max(float(np.square(rest).sum(dtype=float) - np.square(strengths, dtype=float).sum()), 0.0)
        deviations = np.append(strengths, np.sqrt(left)) / np.sqrt(len(x))
        return cls(centre, scale, axes.T.copy(), np.maximum(deviations, 1e-2 * deviations.max() + 1e-6))

    @property
    def n_direct(self) -> int:
        return len(self.centre) - len(self.axes)

    @property
    def d_out(self) -> int:
        return self.n_direct + len(self.deviations)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        standard = (x - self.centre.astype(np.float32)) / self.scale.astype(np.float32)
        direct, rest = np.split(standard, [self.n_direct], 1)
        components = rest @ self.axes
        left = np.sqrt((np.square(rest).sum(1) - np.square(components).sum(1)).clip(0))
        return np.column_stack([direct, components, left]).astype(np.float32)
