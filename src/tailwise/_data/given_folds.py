"""The user's `cv`, as folds of the model's rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import PredefinedSplit, check_cv

from tailwise._data.observations import LabelledTable
from tailwise._data.splitters import N_FOLDS, Fold
from tailwise._utils import InputError

_RULE = "cv must be a scikit-learn splitter, or a list of (train, validation) positions"


def read_cv(cv: Any, table: LabelledTable, row_ids: np.ndarray) -> Iterator[Fold]:
    """`row_ids` are those of the model's rows. A splitter sees only the rows in use, and positions count all."""
    n_rows = int(table.observations.row_ids.max()) + 1
    if isinstance(cv, PredefinedSplit):  # it holds positions in the whole table
        cv = list(cv.split())
    if hasattr(cv, "split") or isinstance(cv, int):
        table = table.where(np.isin(table.observations.row_ids, row_ids))
    observed = table.observations
    groups = None if observed.groups is None else observed.group_codes()
    try:
        for pair in check_cv(cv).split(table.frame, observed.y, groups):
            train, validation = (np.isin(np.arange(n_rows), observed.row_ids[_positions(side)]) for side in pair)
            if (both := train & validation).any():
                raise InputError(f"position {both.argmax()} is on both sides of one split")
            if train[row_ids].any() and validation[row_ids].any():
                yield Fold(np.flatnonzero(train[row_ids]), np.flatnonzero(validation[row_ids]))
    except (IndexError, TypeError, ValueError) as error:
        raise InputError(f"{_RULE}, but this one cannot split {len(table):,} rows: {error}") from None


def _positions(side: Any) -> np.ndarray:
    return np.asarray(side) if len(side) else np.zeros(0, int)


def usable_folds(folds: Iterator[Fold], n_rows: int) -> list[Fold]:
    """Folds that validate each row once, merged down to five. Of any others, such as by time, the last alone."""
    trains = np.ones((N_FOLDS, n_rows), bool)
    fold_of = np.full(n_rows, -1)
    overlaps = False
    last = None
    for number, last in enumerate(folds):
        overlaps |= (fold_of[last.validation] >= 0).any()
        fold_of[last.validation] = number % N_FOLDS
        trains[number % N_FOLDS] &= np.isin(np.arange(n_rows), last.train)
        if not overlaps and fold_of.min() >= 0 and trains.any(1).all():
            return [Fold(np.flatnonzero(trains[k]), np.flatnonzero(fold_of == k)) for k in range(fold_of.max() + 1)]
    if last is None:
        raise InputError(f"{_RULE}, but it gives no split with rows on both sides.")
    return [last]
