"""Scores of predicted means: their total, their fit and their order."""

import math
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from tailwise._utils import InputError, offenders
from tailwise.metrics._arrays import as_vectors
from tailwise.metrics._terms import deviance_terms, lorenz_area, outside_tweedie, ratio, tweedie_power


def balance(y: ArrayLike, prediction: ArrayLike) -> float:
    """The predicted total over the observed one. It is NaN where the observed total is 0.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The labels.
    prediction : array-like of shape (rows,)
        Each row's predicted mean. The medians of a long-tailed target add up to too little.

    Returns
    -------
    float
        1 is right, and 0.72 is 28% short.

    Examples
    --------
    >>> from tailwise import metrics
    >>> metrics.balance([0, 2, 8], [1, 2, 5])
    0.8
    """
    labels, means = as_vectors(y=y, prediction=prediction)
    return ratio(means.sum(), labels.sum())


def deviance(y: ArrayLike, prediction: ArrayLike, power: float | None = None) -> float:
    """The mean Tweedie deviance, which the true mean minimises.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The labels. They must not be negative from a power of 1, and must be positive from 2.
    prediction : array-like of shape (rows,)
        Each row's predicted mean. It must be positive, unless the power is 0.
    power : float, default=None
        0 is the squared error, 1 the Poisson deviance and 2 the gamma deviance. It cannot lie between 0 and 1. None
        picks 1 for counts, 2 for other positive labels, 1.5 for those with zeros, and 0 if any label is negative.

    Returns
    -------
    float
        Lower is better. Only deviances of one power can be compared.

    Examples
    --------
    >>> from tailwise import metrics
    >>> metrics.deviance([0, 3], [1, 3])
    1.0
    """
    labels, means = as_vectors(y=y, prediction=prediction)
    if power is None:
        power = tweedie_power(signed=labels.min() < 0, count=(labels == labels.round()).all(), zeros=labels.min() == 0)
    if not isinstance(power, Real) or not math.isfinite(power) or 0 < power < 1:
        raise InputError(f"power must be a number that is at most 0 or at least 1, but it is {power!r}.")
    rules = [
        ("y", "positive" if power >= 2 else "zero or positive", labels, outside_tweedie(labels, power)),
        ("prediction", "positive", means, (means <= 0) & (power != 0)),
    ]
    for name, rule, values, broken in rules:
        if broken.any():
            raise InputError(
                f"{name} must be {rule} for a deviance of power {power:g}, but {offenders(broken, values, 'not')}. "
                "A power of 0 takes any value."
            )
    return float(deviance_terms(labels, means, power).mean())


def gini(y: ArrayLike, prediction: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
    """The Gini index of the labels in the order of their predictions, over that in their own order.

    Rows with equal predictions score the mean over all their orders. It is NaN where the labels are constant.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The labels.
    prediction : array-like of shape (rows,)
        One number for each row. Only their order counts.
    sample_weight : array-like of shape (rows,), default=None
        How much each row counts. For rates, it is their exposure.

    Returns
    -------
    float
        1 for a perfect ranking, 0 for a constant prediction, and −1 for the reverse of the truth.

    Examples
    --------
    >>> from tailwise import metrics
    >>> metrics.gini([0, 1, 4], [2, 1, 3])
    0.75
    """
    labels, points = as_vectors(y=y, prediction=prediction)
    weight = np.ones(len(labels)) if sample_weight is None else as_vectors(y=y, sample_weight=sample_weight)[1]
    if (weight < 0).any():
        raise InputError(f"sample_weight must be zero or more, but {offenders(weight < 0, weight, 'negative')}.")
    return ratio(lorenz_area(labels, points, weight), lorenz_area(labels, labels, weight))
