"""Checking and binning the arrays that scores take."""

import numpy as np
from numpy.typing import ArrayLike

from tailwise._math import xp
from tailwise._utils import InputError, offenders
from tailwise.distributions import Distribution


def as_vectors(**given: ArrayLike) -> list[np.ndarray]:
    vectors = []
    for name, values in given.items():
        array: np.ndarray = np.ma.asarray(xp.as_floats(values), dtype=float).filled(np.nan)
        if array.ndim == 0 or array.shape[1:] not in ((), (1,)) or not len(array):
            raise InputError(f"{name} must hold one value for each row, but its shape is {array.shape}.")
        if (absent := np.isnan(array.ravel())).any():
            raise InputError(f"in {name}, {offenders(absent, array.ravel(), 'NaN')}. Leave those rows out first.")
        vectors.append(array.ravel())
    if len({len(vector) for vector in vectors}) > 1:
        raise InputError(f"{' and '.join(given)} must be equally long, but have {[len(v) for v in vectors]} rows.")
    return vectors


def as_labels(y: ArrayLike, distribution: Distribution) -> np.ndarray:
    (labels,) = as_vectors(y=y)
    if distribution.shape not in ((), labels.shape):
        raise InputError(f"y has {len(labels):,} rows, but the distribution's shape is {distribution.shape}.")
    return labels


def binned(values: np.ndarray, edges: ArrayLike) -> np.ndarray:
    return np.digitize(values, np.asarray(edges)[1:-1])


def bin_means(bins: np.ndarray, values: np.ndarray) -> list[tuple[int, float]]:
    return [(n, total / n) for n, total in zip(np.bincount(bins), np.bincount(bins, values), strict=True) if n]
