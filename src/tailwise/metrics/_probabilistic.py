"""Scores of intervals and distributions."""

from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from tailwise._utils import InputError, choices
from tailwise.distributions import Distribution
from tailwise.metrics._arrays import as_labels, as_vectors, bin_means, binned
from tailwise.metrics._pit import pit_bounds
from tailwise.metrics._terms import is_covered


def log_score(y: ArrayLike, distribution: Distribution) -> float:
    """The mean negative log mass, or log density, of the labels. Lower is better.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The labels.
    distribution : Distribution of shape (rows,)
        As `predict_dist` gives it. A single distribution serves every row.

    Returns
    -------
    float
        In nats.
    """
    return float(-distribution.logpdf(as_labels(y, distribution)).mean())


def crps(y: ArrayLike, distribution: Distribution) -> float:
    """The mean continuous ranked probability score, in the unit of y. For a point forecast it is the MAE.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The labels.
    distribution : Distribution of shape (rows,)
        As `predict_dist` gives it. A single distribution serves every row.

    Returns
    -------
    float
        In the unit of y. Lower is better.

    Examples
    --------
    >>> from tailwise import distributions, metrics
    >>> round(metrics.crps([0], distributions.Poisson([1])), 3)
    0.476
    """
    return float(distribution.crps(as_labels(y, distribution)).mean())


def coverage(y: ArrayLike, lower: ArrayLike, upper: ArrayLike) -> float:
    """The share of labels within their intervals, ends included.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The labels.
    lower : array-like of shape (rows,)
        The intervals' lower ends.
    upper : array-like of shape (rows,)
        Their upper ends.

    Returns
    -------
    float
        From 0 to 1.
    """
    return float(is_covered(*as_vectors(y=y, lower=lower, upper=upper)).mean())


def width(lower: ArrayLike, upper: ArrayLike) -> float:
    """The intervals' mean width.

    Parameters
    ----------
    lower : array-like of shape (rows,)
        The intervals' lower ends.
    upper : array-like of shape (rows,)
        Their upper ends.

    Returns
    -------
    float
        In the unit of y.
    """
    return float(np.subtract(*as_vectors(upper=upper, lower=lower)).mean())


def pit(y: ArrayLike, distribution: Distribution, random_state: int | np.random.Generator | None = 0) -> np.ndarray:
    """Each label's predicted cdf value: uniform for a calibrated model. It is randomised for counts.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The labels.
    distribution : Distribution of shape (rows,)
        As `predict_dist` gives it. A single distribution serves every row.
    random_state : int or numpy.random.Generator, default=0
        Seeds the randomisation for labels on a point mass.

    Returns
    -------
    ndarray of shape (rows,)
        The probability integral transform, from 0 to 1.
    """
    low, high = pit_bounds(as_labels(y, distribution), distribution)
    return low + (high - low) * np.random.default_rng(random_state).random(len(low))


def uce(
    y: ArrayLike,
    prediction: ArrayLike,
    distribution: Distribution,
    against: Literal["deviation", "sd"] = "deviation",
) -> float:
    """The uncertainty calibration error: how far the MAE is from the one expected, over ten bins of the latter.

    The expected error is the distribution's mean absolute deviation from the prediction. "sd" takes its standard
    deviation, as the UVOTE paper does. A perfect Laplace then scores 0.41 × MAE, and overconfidence is rewarded.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The labels.
    prediction : array-like of shape (rows,)
        One number for each row.
    distribution : Distribution of shape (rows,)
        As `predict_dist` gives it. A single distribution serves every row.
    against : {"deviation", "sd"}, default="deviation"
        What the error is compared with.

    Returns
    -------
    float
        In the unit of y. Lower is better. It is infinite if any expected error is.
    """
    if against not in ("deviation", "sd"):
        raise InputError(f"against cannot be {against!r}. {choices(against, ('deviation', 'sd'))}")
    labels, points = as_vectors(y=as_labels(y, distribution), prediction=prediction)
    expected = distribution._deviation(points) if against == "deviation" else distribution.std()
    return binned_gap(np.abs(labels - points), np.broadcast_to(expected, labels.shape))


def binned_gap(error: np.ndarray, expected: np.ndarray) -> float:
    if not np.isfinite(expected).all():
        return np.inf
    bins = binned(expected, np.linspace(expected.min(), expected.max(), 11))
    return float(sum(size * abs(gap) for size, gap in bin_means(bins, error - expected)) / len(error))
