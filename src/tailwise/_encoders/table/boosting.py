"""Help from boosted trees: out-of-fold predictions, and which columns matter."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tailwise._compiled.tree_growth import SPLIT, grow_tree
from tailwise._data.observations import Observations
from tailwise._data.splitters import Fold
from tailwise._encoders.base import EncoderContext
from tailwise._encoders.table.bins import Bins
from tailwise._encoders.table.forest import Forest

_MIN_ROWS = 1000
_MAX_ROWS = 100_000
_CELLS_PER_SECOND = 2e6  # few enough that the time allows a few hundred trees
_NEAR_BEST = 0.002  # of the squared error: trees that gain less are not worth scoring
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
    """With a booster for each fold."""
    out_of_fold: np.ndarray
    """NaN for a row that is in no fold's validation set."""
    losses: np.ndarray
    """Each fold's mean squared error."""
    gains: np.ndarray
    """(folds, columns)"""


class _Booster:
    """One fold's trees, with a row of `splits`, of `leaves` and of `losses` for each."""

    def __init__(self, bins: Bins, fold: Fold, observed: Observations, settings: TreeSettings, n_trees: int) -> None:
        self._bins = bins
        self._settings = settings
        self._codes = bins.codes[np.concatenate(fold)]
        self._held = observed[fold.validation]
        weight = observed.weight[fold.train] / observed.weight[fold.train].mean()
        self._baseline = np.average(observed.y[fold.train], weights=weight)
        self._terms = weight * (observed.y[fold.train] - self._baseline + 1j)
        self._predicted = np.full(len(fold.validation), self._baseline)
        self.splits = np.zeros((n_trees, settings.n_leaves - 1), SPLIT)
        self.leaves = np.zeros((n_trees, settings.n_leaves), np.float32)
        self.losses = list[float]()
        self.kept = self._predicted

    def add_tree(self, histograms: np.ndarray, rng: np.random.Generator) -> None:
        settings = self._settings
        n_columns = self._codes.shape[1]
        tree = len(self.losses)
        grow_tree(
            self._codes,
            self._bins.starts,
            self._terms,
            self._predicted,
            rng.random((2 * len(histograms), n_columns)),
            int(np.ceil(settings.column_share * n_columns)),
            np.clip(len(self._terms) // 40, 2, settings.leaf_size) - 1e-6,
            settings.rate,
            histograms,
            self.splits[tree],
            self.leaves[tree],
        )
        self.losses.append(self._held.weight @ (self._held.y - self._predicted) ** 2 / self._held.weight.sum())

    def keep(self) -> None:
        self.kept = self._predicted.copy()

    def forest(self, n_trees: int) -> Forest:
        tree, number = np.nonzero(self.splits["gain"][:n_trees])
        splits = self.splits[tree, number]
        splits = splits[np.lexsort((splits["first"], tree))]  # depth first, since a split comes after its parent
        leaves = self.leaves[:n_trees].copy()
        leaves[0] += self._baseline
        return Forest(
            tree.astype(np.int32),
            splits["column"].copy(),
            self._bins.edges[self._bins.starts[splits["column"]] + splits["bin"]],
            splits["missing_left"].copy(),
            ((1 << splits["middle"]) - (1 << splits["first"])).astype(np.uint8 if leaves.shape[1] <= 8 else np.uint32),
            leaves,
            [0],
        )

    @property
    def gains(self) -> np.ndarray:
        return np.bincount(self.splits["column"].ravel(), self.splits["gain"].ravel(), self._codes.shape[1])


def grow(
    bins: Bins,
    context: EncoderContext,
    folds: Sequence[Fold],
    settings: TreeSettings,
    labels: Sequence[Observations] = (),
) -> FittedTrees:
    """Trees on each fold's training rows. `labels`, if given, are each fold's own.

    All folds stop together, by their validation rows' error. Alone, each would stop where it was lucky on its own.
    """
    most = context.deadline.left * _CELLS_PER_SECOND / bins.codes.shape[1] / len(folds)
    most = int(np.clip(most, _MIN_ROWS, _MAX_ROWS))
    folds = [Fold(np.sort(context.rng.permutation(train)[:most]), validation) for train, validation in folds]
    n_rows = max(len(fold.train) for fold in folds)
    n_trees = max(1, round(min(settings.n_trees, n_rows / 6) * min(context.tree_budget, 1.5)))
    patience = max(10, round(1.5 / settings.rate))
    histograms = np.empty((np.clip(n_rows // 100, 4, settings.n_leaves), bins.starts[-1]), complex)
    pairs = zip(folds, labels or [context.observations] * len(folds), strict=True)
    boosters = [_Booster(bins, fold, observed, settings, n_trees) for fold, observed in pairs]
    n_kept = 0
    least = np.inf
    for size in range(1, n_trees + 1):
        for booster in boosters:
            booster.add_tree(histograms, context.rng)
        loss = sum(booster.losses[-1] * len(fold.validation) for booster, fold in zip(boosters, folds, strict=True))
        if loss < least * (1 - _NEAR_BEST):
            n_kept = size
            least = loss
            for booster in boosters:
                booster.keep()
        if size - n_kept >= patience or not context.deadline.left:
            break
    out_of_fold = np.full(len(bins.codes), np.nan)
    for booster, fold in zip(boosters, folds, strict=True):
        out_of_fold[fold.validation] = booster.kept
    return FittedTrees(
        Forest.together([booster.forest(n_kept) for booster in boosters]),
        out_of_fold,
        np.array([booster.losses[n_kept - 1] for booster in boosters]),
        np.array([booster.gains for booster in boosters]),
    )


def helps(predicted: np.ndarray, others: list[np.ndarray], rows: np.ndarray, context: EncoderContext) -> bool:
    """Whether an input clearly adds to the others on validation rows, by its partial correlation with the label."""
    observed = context.observations[rows]
    root = np.sqrt(observed.weight)[:, None]
    known = np.column_stack([np.ones(len(rows)), *(values[rows] for values in others)]) * root
    both = np.column_stack([observed.y, predicted[rows]]) * root
    errors, news = (both - known @ np.linalg.lstsq(known, both)[0]).T
    products = errors * news
    is_clear = products.sum() > _EVIDENCE * np.linalg.norm(products)
    return bool(is_clear and products.sum() ** 2 > _WORTHWHILE * (errors @ errors) * (news @ news))


def cross_fit(
    x: np.ndarray, bins: Bins, context: EncoderContext, settings: TreeSettings, labels: Sequence[Observations] = ()
) -> tuple[Forest, np.ndarray] | None:
    """Every fold's booster, and each row's prediction by trees that never saw it. None if there is no time."""
    if not context.deadline.left:
        return None
    limited = replace(context, deadline=context.deadline.share(0.85))
    forest, out_of_fold, *_ = grow(bins, limited, context.split.folds, settings, labels)
    if (rest := np.isnan(out_of_fold)).any():
        out_of_fold[rest] = forest.predict(x[rest]).mean(1)
    return forest, out_of_fold
