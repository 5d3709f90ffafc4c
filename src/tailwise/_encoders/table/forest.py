"""Boosted trees as plain arrays, scored by bit masks (QuickScorer; Lucchese and others, 2015).

Number a tree's leaves from the left. A split that sends a row right rules out the leaves on its left, and the row
ends in the first leaf that no split rules out. So each feature's value picks one mask for each tree, and scoring is
an AND over the features, whatever the trees' depth.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tailwise._compiled.trees import boosted_sums

_TREES_PER_BLOCK = 128


class _Masks(NamedTuple):
    features: np.ndarray
    thresholds: list[np.ndarray]
    starts: np.ndarray  # of each feature's slots: one for each gap between thresholds, then one for a missing value
    entries: np.ndarray  # (blocks, slots): the row of the table
    table: np.ndarray  # (entries, trees in a block)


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
    def _masks(self) -> _Masks:
        features = np.unique(self.feature)
        dtype = self.left_leaves.dtype
        n_blocks = -(-len(self.leaves) // _TREES_PER_BLOCK)
        thresholds = []
        entries = []
        tables = []
        n_entries = 0
        for feature in features:
            of_feature = np.flatnonzero(self.feature == feature)
            cuts = np.unique(self.threshold[of_feature])
            slots = np.empty((len(cuts) + 2, n_blocks), np.int32)
            for block in range(n_blocks):
                splits = of_feature[self.tree[of_feature] // _TREES_PER_BLOCK == block]
                local, rank = np.unique(self.threshold[splits], return_inverse=True)
                table = np.full((len(local) + 2, _TREES_PER_BLOCK), np.iinfo(dtype).max, dtype)
                trees = self.tree[splits] % _TREES_PER_BLOCK
                allowed = ~self.left_leaves[splits]
                right = ~self.missing_left[splits]
                np.bitwise_and.at(table, (rank + 1, trees), allowed)
                np.bitwise_and.accumulate(table[:-1], out=table[:-1])
                np.bitwise_and.at(table[-1], trees[right], allowed[right])
                slots[:, block] = n_entries + np.r_[0, np.searchsorted(local, cuts, side="right"), len(local) + 1]
                tables.append(table)
                n_entries += len(table)
            thresholds.append(cuts)
            entries.append(slots)
        starts = np.cumsum([0, *map(len, entries)])[:-1]
        return _Masks(features, thresholds, starts, np.concatenate(entries).T.copy(), np.concatenate(tables))

    def predict(self, x: np.ndarray) -> np.ndarray:
        """(rows, boosters)"""
        if not len(self.tree):
            return np.tile(np.add.reduceat(self.leaves[:, 0], self.first_trees, dtype=float), (len(x), 1))
        masks = self._masks
        columns = x[:, masks.features].T
        slots = np.array([cuts.searchsorted(column) for cuts, column in zip(masks.thresholds, columns, strict=True)])
        missing = [[len(cuts) + 1] for cuts in masks.thresholds]
        slots = np.where(np.isnan(columns), missing, slots) + masks.starts[:, None]
        sums = np.zeros((len(x), len(self.first_trees)))
        boosted_sums(
            slots.T.astype(np.uint32, order="C"), masks.entries, masks.table, self.leaves, self._boosters, sums
        )
        return sums

    @cached_property
    def _boosters(self) -> np.ndarray:
        """For each tree, its booster's number and the tree at which that booster ends."""
        ends = np.array([*self.first_trees[1:], len(self.leaves)])
        numbers = ends.searchsorted(np.arange(len(self.leaves)), side="right")
        return np.column_stack([numbers, ends[numbers]])
