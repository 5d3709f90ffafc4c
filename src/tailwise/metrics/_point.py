"""Scores of one number for each row."""

import numpy as np
from numpy.typing import ArrayLike

from tailwise._data.target.histogram import Histogram
from tailwise.metrics._arrays import as_vectors, bin_means, binned
from tailwise.metrics._terms import correlation, moment_terms, point_terms


def mae(y: ArrayLike, prediction: ArrayLike) -> float:
    """The mean absolute error.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The labels.
    prediction : array-like of shape (rows,)
        One number for each row.

    Returns
    -------
    float
        In the unit of y. Lower is better.

    Examples
    --------
    >>> from tailwise import metrics
    >>> metrics.mae([1, 2, 6], [1, 3, 4])
    1.0
    """
    return float(point_terms(*as_vectors(y=y, prediction=prediction))["mae"].mean())


def rmse(y: ArrayLike, prediction: ArrayLike) -> float:
    """The root of the mean squared error.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The labels.
    prediction : array-like of shape (rows,)
        One number for each row.

    Returns
    -------
    float
        In the unit of y. Lower is better.
    """
    return float(np.sqrt(point_terms(*as_vectors(y=y, prediction=prediction))["mse"].mean()))


def pearson(y: ArrayLike, prediction: ArrayLike) -> float:
    """The correlation, from −1 to 1. It is NaN where either side is constant.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The labels.
    prediction : array-like of shape (rows,)
        One number for each row.

    Returns
    -------
    float
        Higher is better.
    """
    labels, points = as_vectors(y=y, prediction=prediction)
    terms = moment_terms(labels - labels.mean(), points - points.mean())
    return correlation({name: values.mean() for name, values in terms.items()})


def balanced_mae(y: ArrayLike, prediction: ArrayLike, edges: ArrayLike | None = None) -> float:
    """The mean over the target's bins of each bin's MAE.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The labels.
    prediction : array-like of shape (rows,)
        One number for each row.
    edges : array-like, default=None
        The edges of the bins. None gives about 50 that adapt to the labels.

    Returns
    -------
    float
        In the unit of y. Lower is better.
    """
    labels, points = as_vectors(y=y, prediction=prediction)
    bins = Histogram.fit(labels).bin(labels) if edges is None else binned(labels, edges)
    return float(np.mean([mean for _, mean in bin_means(bins, np.abs(labels - points))]))
