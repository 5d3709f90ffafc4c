"""Predictions for a Dask frame, which are computed lazily, a partition at a time."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from tailwise._data.validation import aligned
from tailwise._model.predictor import PredictionBatch
from tailwise._utils import InputError

Compute = Callable[[PredictionBatch], np.ndarray]


def by_partition(estimator: Any, X: Any, compute: Compute, names: str | Sequence[str]) -> Any:
    """A Dask series for one name, and a frame for several, with the index of `X`."""
    import dask

    schema = estimator._fitted().schema
    if schema.dense:
        raise InputError("a Dask frame holds one value a row, and this model predicts maps.")
    schema.check_columns(aligned(X._meta_nonempty, schema, type(estimator).__name__))
    shared = copy.copy(estimator)
    shared.n_threads = 1  # the scheduler shares out the cores
    shared.verbose = False
    meta = _table(np.zeros(0), X._meta.index, names)
    return X.map_partitions(_answers, dask.delayed(shared, traverse=False), compute, names, meta=meta)


def _answers(rows: pd.DataFrame, estimator: Any, compute: Compute, names: str | Sequence[str]) -> Any:
    return _table(estimator._gather(rows, compute, names) if len(rows) else np.zeros(0), rows.index, names)


def _table(values: np.ndarray, index: pd.Index, names: str | Sequence[str]) -> Any:
    if isinstance(names, str):
        return pd.Series(values, index, float, names)
    return pd.DataFrame(values.reshape(len(index), len(names)), index, list(names), float)
