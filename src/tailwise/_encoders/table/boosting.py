"""Help from boosted trees: out-of-fold predictions, and which columns matter."""

from typing import NamedTuple

import numpy as np
from sklearn.ensemble import HistGradientBoostingRegressor

from tailwise._encoders.base import Lesson
from tailwise._encoders.table.forest import Forest

_MOST_ROWS = 100_000


class Growth(NamedTuple):
    n_leaves: int
    n_trees: int
    rate: float


SHALLOW, DEEP = Growth(6, 300, 0.25), Growth(32, 150, 0.15)
"""Shallow trees find sharp additive effects, and deep ones small neighbourhoods. Each is one input."""


class Grown(NamedTuple):
    forest: Forest
    held_out: np.ndarray
    loss: float
    gain: np.ndarray


def grow(x: np.ndarray, lesson: Lesson, fold: int, growth: Growth, seed: int) -> Grown:
    """Trees on the other folds, stopped early on this one."""
    held, others = np.flatnonzero(lesson.fold == fold), np.flatnonzero((lesson.fold != fold) & (lesson.fold >= 0))
    rng = np.random.default_rng(seed)
    rows, check = (np.sort(rng.permutation(part)[:_MOST_ROWS]) for part in (others, held))
    even = (lesson.weight == lesson.weight[0]).all()
    train_x = x[rows]
    train_x[:, np.isnan(train_x).all(0)] = 0
    booster = HistGradientBoostingRegressor(
        learning_rate=growth.rate,
        max_iter=max(1, round(min(growth.n_trees, len(rows) / 12) * lesson.patience)),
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
        lesson.y[rows],
        sample_weight=None if even else lesson.weight[rows],
        X_val=x[check],
        y_val=lesson.y[check],
        sample_weight_val=None if even else lesson.weight[check],
    )
    forest, gain = as_forest(booster, np.uint8 if growth.n_leaves <= 8 else np.uint32, growth.n_leaves)
    return Grown(forest, booster.predict(x[held]), -float(booster.validation_score_[-1]), gain)


def as_forest(booster: HistGradientBoostingRegressor, mask: type, n_leaves: int) -> tuple[Forest, np.ndarray]:
    """The trees as arrays, and each feature's total gain.

    scikit-learn has no public view of these trees. A test holds this one to its predictions.
    """
    trees = [predictor.nodes for (predictor,) in booster._predictors]
    nodes, sizes = np.concatenate(trees), [len(tree) for tree in trees]
    tree, root = np.repeat(np.arange(len(trees)), sizes), np.repeat(np.cumsum([0, *sizes[:-1]]), sizes)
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


def cross_fit(x: np.ndarray, lesson: Lesson, growth: Growth) -> tuple[Forest, np.ndarray]:
    """Every fold's booster, and each row's prediction by trees that never saw it."""
    folds = np.unique(lesson.fold[lesson.fold >= 0])
    seeds = lesson.rng.integers(2**31, size=len(folds))
    grown = [grow(x, lesson, fold, growth, int(seed)) for fold, seed in zip(folds, seeds, strict=True)]
    forest, unseen = Forest.together([one.forest for one in grown]), np.empty(len(x))
    for fold, one in zip(folds, grown, strict=True):
        unseen[lesson.fold == fold] = one.held_out
    if (lesson.fold < 0).any():
        unseen[lesson.fold < 0] = forest.predict(x[lesson.fold < 0]).mean(1)
    return forest, unseen
