"""Scores of one number for each row."""

from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from tailwise._data.target.histogram import Histogram
from tailwise._utils import InputError
from tailwise.metrics._arrays import as_vectors, bin_means, binned
from tailwise.metrics._terms import correlation, moment_terms, pinball_terms, point_terms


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


def pinball(y: ArrayLike, prediction: ArrayLike, quantile: float) -> float:
    """The mean pinball loss, which the true quantile minimises. At 0.5 it is half the MAE.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The labels.
    prediction : array-like of shape (rows,)
        Each row's predicted quantile.
    quantile : float
        Its probability, from 0 to 1.

    Returns
    -------
    float
        In the unit of y. Lower is better.

    Examples
    --------
    >>> from tailwise import metrics
    >>> metrics.pinball([0, 8], [4, 4], 0.75)
    2.0
    """
    if not isinstance(quantile, Real) or not 0 <= float(quantile) <= 1:
        raise InputError(f"quantile must be between 0 and 1, such as 0.99, but it is {quantile!r}.")
    return float(pinball_terms(*as_vectors(y=y, prediction=prediction), quantile).mean())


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
