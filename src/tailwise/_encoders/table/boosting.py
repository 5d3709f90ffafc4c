"""Help from boosted trees: out-of-fold predictions, and which columns matter."""

from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from tailwise._data.splitters import Fold
from tailwise._encoders.base import EncoderContext
from tailwise._encoders.table.forest import Forest
from tailwise._encoders.table.sklearn_trees import as_forest

_MAX_ROWS = 100_000


class TreeSettings(NamedTuple):
    n_leaves: int
    n_trees: int
    rate: float


SHALLOW = TreeSettings(6, 300, 0.25)
DEEP = TreeSettings(32, 150, 0.15)
"""Shallow trees find sharp additive effects, and deep ones small neighbourhoods. Each is one input."""


class FittedTrees(NamedTuple):
    forest: Forest
    held_out: np.ndarray
    loss: float
    gain: np.ndarray


def grow(x: np.ndarray, context: EncoderContext, fold: Fold, settings: TreeSettings, seed: int) -> FittedTrees:
    """Trees on the fold's training rows, stopped early on its validation rows."""
    rng = np.random.default_rng(seed)
    train, check = (np.sort(rng.permutation(side)[:_MAX_ROWS]) for side in fold)
    y = context.observations.y
    weight = context.observations.weight
    even = (weight == weight[0]).all()
    train_x = x[train]
    train_x[:, np.isnan(train_x).all(0)] = 0
    booster = HistGradientBoostingRegressor(
        learning_rate=settings.rate,
        max_iter=max(1, round(min(settings.n_trees, len(train) / 12) * context.patience)),
        max_leaf_nodes=int(np.clip(len(train) // 100, 4, settings.n_leaves)),
        min_samples_leaf=int(np.clip(len(train) // 40, 2, 10)),
        l2_regularization=5.0,
        max_features=0.5,
        early_stopping=True,
        n_iter_no_change=10,
        random_state=seed,
    )
    weights = {} if even else {"sample_weight": weight[train], "sample_weight_val": weight[check]}
    booster.fit(train_x, y[train], X_val=x[check], y_val=y[check], **weights)
    forest, gain = as_forest(booster, x[check[:100]], settings.n_leaves)
    return FittedTrees(forest, booster.predict(x[fold.validation]), -float(booster.validation_score_[-1]), gain)


def cross_fit(x: np.ndarray, context: EncoderContext, settings: TreeSettings) -> tuple[Forest, np.ndarray]:
    """Every fold's booster, and each row's prediction by trees that never saw it."""
    folds = context.split.folds
    out_of_fold = np.full(len(x), np.nan)
    forests = []
    for fold, seed in zip(folds, context.rng.integers(2**31, size=len(folds)), strict=True):
        trees = grow(x, context, fold, settings, int(seed))
        out_of_fold[fold.validation] = trees.held_out
        forests.append(trees.forest)
    forest = Forest.together(forests)
    if (rest := np.isnan(out_of_fold)).any():
        out_of_fold[rest] = forest.predict(x[rest]).mean(1)
    return forest, out_of_fold
