"""Help from boosted trees: out-of-fold predictions, and which columns matter."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tailwise._data.observations import Observations
from tailwise._data.splitters import Fold
from tailwise._encoders.base import EncoderContext
from tailwise._encoders.table.forest import Forest

_MIN_ROWS = 1000
_MAX_ROWS = 100_000
_CELLS_PER_SECOND = 1e6  # few enough that binning them leaves most of the time for trees
_WORTHWHILE = 0.015  # of the squared error
_EVIDENCE = 4.0  # standard errors


class TreeSettings(NamedTuple):
    n_leaves: int
    n_trees: int
    rate: float
    column_share: float = 0.5
    leaf_size: int = 10


SHALLOW = TreeSettings(6, 300, 0.25)
DEEP = TreeSettings(32, 150, 0.15)
"""Shallow trees find sharp additive effects, and deep ones small neighbourhoods. Each is one input."""
OBLIQUE = TreeSettings(32, 300, 0.07, column_share=0.25, leaf_size=5)
"""For the columns together with some of their sums and differences."""


class FittedTrees(NamedTuple):
    forest: Forest
    held_out: np.ndarray
    loss: float
    gain: np.ndarray


def grow(x: np.ndarray, context: EncoderContext, fold: Fold, settings: TreeSettings, seed: int) -> FittedTrees:
    """Trees on the fold's training rows, stopped early on its validation rows."""
    from tailwise._encoders.table.sklearn_trees import Booster, as_forest

    rng = np.random.default_rng(seed)
    most = int(np.clip(context.deadline.left * _CELLS_PER_SECOND / x.shape[1], _MIN_ROWS, _MAX_ROWS))
    train, check = (np.sort(rng.permutation(side)[:most]) for side in fold)
    y = context.observations.y
    weight = context.observations.weight
    even = (weight == weight[0]).all()
    train_x = x[train]
    train_x[:, np.isnan(train_x).all(0)] = 0
    booster = Booster(
        learning_rate=settings.rate,
        max_iter=max(1, round(min(settings.n_trees, len(train) / 12) * min(context.tree_budget, 1.5))),
        max_leaf_nodes=int(np.clip(len(train) // 100, 4, settings.n_leaves)),
        min_samples_leaf=int(np.clip(len(train) // 40, 2, settings.leaf_size)),
        l2_regularization=5.0,
        max_features=settings.column_share,
        early_stopping=True,
        n_iter_no_change=max(10, round(1.5 / settings.rate)),
        random_state=seed,
    )
    booster.deadline = context.deadline
    weights = {} if even else {"sample_weight": weight[train], "sample_weight_val": weight[check]}
    booster.fit(train_x, y[train], X_val=x[check], y_val=y[check], **weights)
    forest, gain = as_forest(booster, x[check[:100]], settings.n_leaves)
    return FittedTrees(forest, booster.predict(x[fold.validation]), -float(booster.validation_score_[-1]), gain)


def helps(predicted: np.ndarray, others: list[np.ndarray], rows: np.ndarray, context: EncoderContext) -> bool:
    """Whether an input adds clearly to the others on these held-out rows, by its partial correlation with the label."""
    observed = context.observations[rows]
    root = np.sqrt(observed.weight)[:, None]
    known = np.column_stack([np.ones(len(rows)), *(values[rows] for values in others)]) * root
    both = np.column_stack([observed.y, predicted[rows]]) * root
    errors, news = (both - known @ np.linalg.lstsq(known, both)[0]).T
    products = errors * news
    is_clear = products.sum() > _EVIDENCE * np.linalg.norm(products)
    return bool(is_clear and products.sum() ** 2 > _WORTHWHILE * (errors @ errors) * (news @ news))


def cross_fit(
    x: np.ndarray, context: EncoderContext, settings: TreeSettings, labels: Sequence[Observations] = ()
) -> tuple[Forest, np.ndarray] | None:
    """Every fold's booster, and each row's prediction by trees that never saw it. None if time runs out.

    `labels`, if given, are each fold's own.
    """
    folds = context.split.folds
    out_of_fold = np.full(len(x), np.nan)
    forests = list[Forest]()
    for fold, seed in zip(folds, context.rng.integers(2**31, size=len(folds)), strict=True):
        if not context.deadline.left:
            return None
        deadline = context.deadline.share(0.85 / (len(folds) - len(forests)))
        observed = labels[len(forests)] if labels else context.observations
        trees = grow(x, replace(context, observations=observed, deadline=deadline), fold, settings, int(seed))
        out_of_fold[fold.validation] = trees.held_out
        forests.append(trees.forest)
    forest = Forest.together(forests)
    if (rest := np.isnan(out_of_fold)).any():
        out_of_fold[rest] = forest.predict(x[rest]).mean(1)
    return forest, out_of_fold
