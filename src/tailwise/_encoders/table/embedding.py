"""The table encoder's embeddings of numbers and levels, once they are trained."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tailwise._compiled.dense import embed
from tailwise._data.columns.column import FEW_LEVELS
from tailwise._encoders.base import Inputs, Weights
from tailwise._encoders.table.scales import N_BINS

BIN_GAIN = 0.3
_D_NUMBER = 4
_D_LEVEL = 4


@dataclass(frozen=True)
class EmbeddingSizes:
    n_bins: int
    few_levels: int
    """A category with no more levels than this is read as flags."""
    d_number: int
    d_level: int

    @classmethod
    def choose(cls) -> Self:
        return cls(N_BINS, FEW_LEVELS, _D_NUMBER, _D_LEVEL)


@dataclass(frozen=True)
class EmbeddingTables:
    at_knots: np.ndarray
    """(members, numbers, knots, d). Between two knots an embedding is a straight line."""
    of_levels: np.ndarray
    """(members, levels, d)"""

    @classmethod
    def of(
        cls, weights: Weights, n_members: int, n_bins: list[int], n_levels: list[int], sizes: EmbeddingSizes
    ) -> Self:
        bin_table = weights["bin_table"]
        level_table = weights["level_table"]
        shapes = ((len(n_bins), sizes.n_bins, n_members, sizes.d_number), (sum(n_levels), n_members, sizes.d_level))
        if (bin_table.shape, level_table.shape) != shapes or max(n_bins, default=0) > sizes.n_bins:
            raise ValueError("its embeddings do not fit its columns")  # the compiled code checks no index
        bins = np.arange(sizes.n_bins, dtype=np.float32)
        usual = (1 - (bins + 0.5) / np.array(n_bins, np.float32).reshape(-1, 1, 1)).clip(min=0)
        filled = (np.arange(sizes.n_bins + 2)[:, None] - bins).clip(0, 1) - usual
        at_knots = np.einsum("nkb,nbmd->mnkd", filled, BIN_GAIN * bin_table.astype(float))
        return cls(*(np.ascontiguousarray(x, bin_table.dtype) for x in (at_knots, level_table.swapaxes(0, 1))))

    def __call__(self, inputs: Inputs) -> np.ndarray:
        plain, positions = (np.ascontiguousarray(inputs[name], self.at_knots.dtype) for name in ("plain", "positions"))
        return embed(plain, positions, np.ascontiguousarray(inputs["levels"]), self.at_knots, self.of_levels)
