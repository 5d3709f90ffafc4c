"""Boosted trees as NumPy arrays, scored by bit masks (QuickScorer; Lucchese and others, 2015).

Number a tree's leaves from the left. A split that sends a row right rules out the leaves on its left, and the row
ends in the first leaf that no split rules out. No step depends on a row's way, so many rows take each one together.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tailwise._compiled.scaling import padded
from tailwise._compiled.trees import ROWS_PER_BLOCK, boosted_sums


class _Splits(NamedTuple):
    cuts: np.ndarray  # each used feature's distinct thresholds. A value's bin is the number of them under it.
    n_cuts: np.ndarray
    splits: np.ndarray  # where its column of bins starts, the last bin on its left, and the leaves not on its left
    trees: np.ndarray  # the booster, and the range of splits
    leaves: np.ndarray


@dataclass(frozen=True)
class Forest:
    """One entry for each split, and a row of `leaves` for each tree. A booster predicts the sum over its trees."""

    tree: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    missing_left: np.ndarray
    left_leaves: np.ndarray
    """A bit for each leaf on the split's left."""
    leaves: np.ndarray
    first_trees: list[int]
    """Where each of several boosters starts, when they are scored together."""

    def __post_init__(self) -> None:
        """The compiled code checks no index."""
        is_ordered = self.first_trees[:1] == [0] and (np.diff([*self.first_trees, len(self.leaves)]) > 0).all()
        if not is_ordered or self.leaves.ndim != 2 or not self.leaves.size:
            raise ValueError("its trees do not fit together")

    @classmethod
    def together(cls, forests: list[Self]) -> Self:
        offsets = np.cumsum([0, *(len(forest.leaves) for forest in forests)])
        names = ("feature", "threshold", "missing_left", "left_leaves")
        return cls(
            tree=np.concatenate([one.tree + offsets[k] for k, one in enumerate(forests)]).astype(np.int32),
            leaves=np.concatenate([forest.leaves for forest in forests]),
            first_trees=offsets[:-1].tolist(),
            **{name: np.concatenate([getattr(forest, name) for forest in forests]) for name in names},
        )

    @cached_property
    def _features(self) -> np.ndarray:
        return np.unique(self.feature)

    @cached_property
    def _splits(self) -> _Splits:
        """A feature has two columns of bins: where a missing value goes right, and where it goes left."""
        column = self._features.searchsorted(self.feature)
        cuts = []
        rank = np.zeros(len(column), int)
        for number in range(len(self._features)):
            distinct, rank[column == number] = np.unique(self.threshold[column == number], return_inverse=True)
            cuts.append(distinct)
        starts = (2 * column + self.missing_left.astype(bool)) * ROWS_PER_BLOCK
        order = self.tree.argsort(stable=True)
        splits = np.column_stack([starts, rank, ~self.left_leaves.astype(np.int64)]).astype(np.int32)[order]
        numbers = np.arange(len(self.leaves))
        first, end = self.tree[order].searchsorted([numbers, numbers + 1])
        if (end - first).max() >= min(self.leaves.shape[1], 32):  # the compiled code checks no index
            raise ValueError("a tree has too few leaves, or too many")
        trees = np.column_stack([np.searchsorted(self.first_trees, numbers, "right") - 1, first, end])
        return _Splits(*padded(cuts), splits, trees, np.ascontiguousarray(self.leaves, np.float32))

    def predict(self, x: np.ndarray) -> np.ndarray:
        """(rows, boosters)"""
        return boosted_sums(np.ascontiguousarray(x.T[self._features], float), *self._splits).T
