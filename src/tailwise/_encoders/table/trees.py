"""All the trees whose predictions are inputs of the network."""

from dataclasses import replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from tailwise._data.stretches import come_in_runs
from tailwise._encoders.base import EncoderContext
from tailwise._encoders.table import boosting
from tailwise._encoders.table.arrays import ArrayOps
from tailwise._encoders.table.bins import Bins
from tailwise._encoders.table.deep_forest import DeepForest
from tailwise._encoders.table.forest import Forest
from tailwise._encoders.table.imputation import labels_by_fold

_N_OBLIQUE = 5
_MIN_VALUES = 8


class GrownTrees(NamedTuple):
    forests: list[Forest]
    oblique_columns: list[int]
    deep_forest: DeepForest | None
    out_of_fold: list[np.ndarray]


def grow_all(x: np.ndarray, scaled: np.ndarray, context: EncoderContext) -> GrownTrees:
    """`scaled` is the first columns of `x`, standardised and with no gaps."""
    forests = []
    out_of_fold = []
    oblique_columns = list[int]()
    bins = Bins.fit(x)
    labels = labels_by_fold(x, bins, context)
    for done, (settings, share) in enumerate([(boosting.SHALLOW, 0.4), (boosting.DEEP, 0.8)]):
        context.on_progress("Growing trees", done / 3)
        limited = replace(context, deadline=context.deadline.share(share))
        if boosted := boosting.cross_fit(x, bins, limited, settings, labels):
            forests.append(boosted[0])
            out_of_fold.append(boosted[1])
    context.on_progress("Growing trees", 2 / 3)
    if context.observations.time is not None or come_in_runs(context.observations):
        # Finer trees would learn each row from its neighbours in other folds, which new rows will not have.
        return GrownTrees(forests, [], None, out_of_fold)
    if labels:  # finer trees would learn the noise in the labels' stand-ins
        return GrownTrees(forests, [], None, out_of_fold)
    deep = DeepForest.cross_fit(scaled, out_of_fold, context)
    last = [] if deep is None else [deep[1]]
    if context.tree_budget > 1 and len(forests) == 2:
        oblique_columns = _most_used(scaled, forests[-1])
        wider = with_diagonals(x, scaled, oblique_columns, ArrayOps(len(x)))
        oblique = boosting.cross_fit(wider, Bins.fit(wider), context, boosting.OBLIQUE)
        if oblique and boosting.helps(oblique[1], out_of_fold + last, np.flatnonzero(context.split.in_folds), context):
            return GrownTrees(
                [*forests, oblique[0]], oblique_columns, deep and deep[0], [*out_of_fold, oblique[1], *last]
            )
    return GrownTrees(forests, [], deep and deep[0], out_of_fold + last)


def with_diagonals(x: Any, scaled: Any, oblique_columns: list[int], ops: ArrayOps) -> Any:
    """With the sum and the difference of each pair of these columns, so that trees can cut across their axes."""
    diagonals = [scaled[:, i] + sign * scaled[:, j] for i, j in combinations(oblique_columns, 2) for sign in (1, -1)]
    return ops.stack([x, *diagonals]) if diagonals else x


def _most_used(scaled: np.ndarray, forest: Forest) -> list[int]:
    n_splits = np.bincount(forest.feature, minlength=scaled.shape[1])[: scaled.shape[1]]
    order = np.argsort(-n_splits, kind="stable").tolist()
    return [column for column in order if len(np.unique(scaled[:1000, column])) > _MIN_VALUES][:_N_OBLIQUE]
