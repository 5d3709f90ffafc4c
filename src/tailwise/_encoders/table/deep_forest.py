"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), grown down to a few rows a leaf.

They find what boosted trees are too shallow for: a row's near neighbours, such as the same person in another year.
They are large, so a model has them only if validation rows show a clear gain.
"""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from tailwise._compiled.trees import deep_means
from tailwise._data.splitters import Fold
from tailwise._encoders.base import EncoderContext
from tailwise._encoders.table.boosting import helps

_N_TREES = 12  # in each fold, at the usual effort
_MIN_ROWS = 1000
_MAX_ROWS = 20_000
_MAX_COLUMNS = 50
_MIN_UNEXPLAINED = 0.2


@dataclass(frozen=True)
class DeepForest:
    """One entry for each node, depth first. A row goes on to the next node if its value is at most the split's."""

    feature: np.ndarray
    value: np.ndarray
    """A split's threshold, or a leaf's prediction."""
    skip: np.ndarray
    """How many nodes further on the right child is. 0 for a leaf."""
    roots: np.ndarray
    """(folds, trees)"""

    def __post_init__(self) -> None:
        if (
            {self.feature.shape, self.value.shape} != {self.skip.shape}
            or min(self.skip.min(), self.feature.min()) < 0
            or self.roots.max() >= len(self.skip)
            or self.roots.min() < 0
            or (self.skip + np.arange(len(self.skip))).max() >= len(self.skip)
        ):
            raise ValueError("a tree leads nowhere")

    @classmethod
    def cross_fit(
        cls, x: np.ndarray, others: list[np.ndarray], context: EncoderContext
    ) -> tuple[Self, np.ndarray] | None:
        """With each row's out-of-fold prediction, or None if the first fold's adds too little to the `others`."""
        folds = context.split.folds
        if context.tree_budget < 1 or len(folds[0].train) < _MIN_ROWS or x.shape[1] > _MAX_COLUMNS:
            return None
        y = context.observations.y
        if any(np.var(y - other) < _MIN_UNEXPLAINED * np.var(y) for other in others):
            return None  # with so little noise the network will do far better than trees, and a rough input slows it
        out_of_fold = np.full(len(x), np.nan)
        trees = []
        for number, fold in enumerate(folds):
            allowed = context.deadline.share(1 / (len(folds) - number))
            if not allowed.left:
                return None
            grown = _grow(x, fold, context)
            out_of_fold[fold.validation] = grown.predict(x[fold.validation])
            if not number and not (allowed.left and helps(out_of_fold, others, fold.validation, context)):
                return None
            trees += [tree.tree_ for tree in grown.estimators_]
        skips = [(tree.children_right - np.arange(tree.node_count)).clip(0) for tree in trees]
        values = [np.where(skip, tree.threshold, tree.value[:, 0, 0]) for skip, tree in zip(skips, trees, strict=True)]
        forest = cls(
            feature=np.concatenate([tree.feature.clip(0) for tree in trees]).astype(np.uint8),
            value=np.concatenate(values).astype(np.float32),
            skip=np.concatenate(skips).astype(np.uint16),
            roots=np.cumsum([0, *map(len, skips[:-1])]).reshape(len(folds), -1),
        )
        if (rest := np.isnan(out_of_fold)).any():
            out_of_fold[rest] = forest.predict(x[rest]).mean(1)
        return forest, out_of_fold

    def predict(self, x: np.ndarray) -> np.ndarray:
        """(rows, folds)"""
        if self.feature.max() >= x.shape[1]:  # the compiled code checks no index
            raise ValueError("a tree reads a column that is not there")
        means = np.zeros((len(x), len(self.roots)))
        deep_means(np.ascontiguousarray(x, float), self.feature, self.value, self.skip, self.roots, means)
        return means


def _grow(x: np.ndarray, fold: Fold, context: EncoderContext) -> Any:
    from sklearn.ensemble import ExtraTreesRegressor

    rows = context.rng.permutation(fold.train)[:_MAX_ROWS]
    n_trees = round(_N_TREES * context.tree_budget)
    seed = int(context.rng.integers(2**31))
    forest = ExtraTreesRegressor(n_trees, min_samples_leaf=2, max_features=0.7, random_state=seed)
    return forest.fit(x[rows], context.observations.y[rows], context.observations.weight[rows])
