"""Help from boosted trees: out-of-fold predictions, and which columns matter."""

from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from tailwise._encoders.base import EncoderContext
from tailwise._encoders.table.forest import Forest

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


def grow(x: np.ndarray, context: EncoderContext, fold: int, growth: TreeSettings, seed: int) -> FittedTrees:
    """Trees on the other folds, stopped early on this one."""
    held = np.flatnonzero(context.fold == fold)
    others = np.flatnonzero((context.fold != fold) & (context.fold >= 0))
    rng = np.random.default_rng(seed)
    rows, check = (np.sort(rng.permutation(part)[:_MAX_ROWS]) for part in (others, held))
    even = (context.weight == context.weight[0]).all()
    train_x = x[rows]
    train_x[:, np.isnan(train_x).all(0)] = 0
    booster = HistGradientBoostingRegressor(
        learning_rate=growth.rate,
        max_iter=max(1, round(min(growth.n_trees, len(rows) / 12) * context.patience)),
        max_leaf_nodes=int(np.clip(len(rows) // 100, 4, growth.n_leaves)),
        min_samples_leaf=int(np.clip(len(rows) // 40, 2, 10)),
        l2_regularization=5.0,
        max_features=0.5,
        early_stopping=True,
        n_iter_no_change=10,
        random_state=seed,
    )
    booster.fit(
        train_x,
        context.y[rows],
        sample_weight=None if even else context.weight[rows],
        X_val=x[check],
        y_val=context.y[check],
        sample_weight_val=None if even else context.weight[check],
    )
    forest, gain = as_forest(booster, np.uint8 if growth.n_leaves <= 8 else np.uint32, growth.n_leaves)
    return FittedTrees(forest, booster.predict(x[held]), -float(booster.validation_score_[-1]), gain)


def as_forest(booster: HistGradientBoostingRegressor, mask: type, n_leaves: int) -> tuple[Forest, np.ndarray]:
    """The trees as arrays, and each feature's total gain.

    scikit-learn has no public view of these trees. A test holds this one to its predictions.
    """
    trees = [predictor.nodes for (predictor,) in booster._predictors]
    nodes = np.concatenate(trees)
    sizes = [len(tree) for tree in trees]
    tree = np.repeat(np.arange(len(trees)), sizes)
    root = np.repeat(np.cumsum([0, *sizes[:-1]]), sizes)
    is_leaf = nodes["is_leaf"].astype(bool)
    # Nodes are stored depth first, so the leaves on a split's left lie between it and its right child.
    before = np.cumsum(is_leaf) - is_leaf
    first, end = before - before[root], before[root + nodes["right"]] - before[root]
    leaves = np.zeros((len(trees), n_leaves), np.float32)
    leaves[tree[is_leaf], first[is_leaf]] = nodes["value"][is_leaf]
    leaves[0] += booster._baseline_prediction.item()
    splits = nodes[~is_leaf]
    forest = Forest(
        tree[~is_leaf].astype(np.int32),
        splits["feature_idx"].astype(np.int32),
        splits["num_threshold"].copy(),
        splits["missing_go_to_left"].astype(bool),
        ((1 << end) - (1 << first))[~is_leaf].astype(mask),
        leaves,
        [0],
    )
    return forest, np.bincount(splits["feature_idx"], splits["gain"], booster.n_features_in_)


def cross_fit(x: np.ndarray, context: EncoderContext, growth: TreeSettings) -> tuple[Forest, np.ndarray]:
    """Every fold's booster, and each row's prediction by trees that never saw it."""
    folds = np.unique(context.fold[context.fold >= 0])
    seeds = context.rng.integers(2**31, size=len(folds))
    grown = [grow(x, context, fold, growth, int(seed)) for fold, seed in zip(folds, seeds, strict=True)]
    forest = Forest.together([one.forest for one in grown])
    out_of_fold = np.empty(len(x))
    for fold, one in zip(folds, grown, strict=True):
        out_of_fold[context.fold == fold] = one.held_out
    if (context.fold < 0).any():
        out_of_fold[context.fold < 0] = forest.predict(x[context.fold < 0]).mean(1)
    return forest, out_of_fold
