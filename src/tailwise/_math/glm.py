"""A generalised linear model by reweighted shrinkage regression. Its variance is a power of its mean."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from tailwise._math.shrinkage import ShrinkageRegression
from tailwise._math.special import truncated_normal

InverseLink = Literal["identity", "exp", "positive"]
"""The last is the identity, bent to stay above zero."""
_MAX_STEPS = 40
_SETTLED = 0.003
_BEND = 1e-3


class Labels(NamedTuple):
    y: np.ndarray
    low: np.ndarray
    high: np.ndarray
    """The least and the greatest value that each label allows."""


class LinearFit(NamedTuple):
    centre: np.ndarray
    intercept: float
    """At the centre."""
    coefficients: np.ndarray
    draws: np.ndarray
    """(columns, draws), whose products add up to the coefficients' covariance."""
    squares: np.ndarray
    """Each row's squared residual, or its mean if the label is censored."""


def positive(eta: Any) -> Any:
    """Written to keep its precision far below zero. It takes arrays or tensors."""
    root = (eta * eta + _BEND) ** 0.5
    return (eta + abs(eta)) / 2 + _BEND / 2 / (root + abs(eta))


def mean_of(eta: np.ndarray, link: InverseLink) -> np.ndarray:
    return eta if link == "identity" else np.exp(eta.clip(-30, 30)) if link == "exp" else positive(eta)


def fit_glm(
    x: np.ndarray, labels: Labels, weight: np.ndarray, link: InverseLink, power: float, go_on: Callable[[], bool]
) -> LinearFit:
    """The weights add up to the number of independent rows. Unless the link is the identity, y has a mean near 1.

    At each step a censored label becomes its mean, given the fit and Gaussian noise (Dempster, Laird and Rubin, 1977).
    """
    n_rows = float(weight.sum())
    y = labels.y.copy()
    censored = np.flatnonzero(labels.low < labels.high)
    unseen = np.zeros(len(y))
    start = (y + max(np.average(y, weights=weight), 1e-6)) / 2
    eta = np.log(start) if link == "exp" else start
    working, precision = _linearised(eta, y, link, power)
    regression = ShrinkageRegression(x.shape[1], max(float(np.sqrt(np.cov(working, aweights=weight, ddof=0))), 1e-6))
    every = 1 if x.shape[1] < 100 else 3  # a new Gram matrix costs more than a step
    for step in range(_MAX_STEPS):
        if step == 0 or ((link != "identity" or len(censored)) and step % every == 0):
            regression.observe(x, working, weight * precision, n_rows)
        moved = regression.step()
        fitted = regression.intercept + x @ regression.coefficients - regression.centre @ regression.coefficients
        if (moved < _SETTLED and step > 3 and step % every == 0) or (step > 0 and not go_on()):
            break
        eta += (fitted - eta).clip(-1.5, 1.5) if link == "exp" else (0.7 if link == "positive" else 1) * (fitted - eta)
        if len(censored):
            mean = mean_of(eta, link)
            relative = np.ones(len(y)) if link == "identity" else (mean + 0.05) ** power
            dispersion = np.average(((y - mean) ** 2 + unseen) / relative, weights=weight) + 1e-12
            deviation = np.sqrt(dispersion * relative[censored])
            ends = ((end[censored] - mean[censored]) / deviation for end in (labels.low, labels.high))
            shift, variance = truncated_normal(*ends)
            y[censored] = np.maximum(mean[censored] + deviation * shift, -np.inf if link == "identity" else 0)
            unseen[censored] = deviation**2 * variance
        working, precision = _linearised(eta, y, link, power)
    draws = regression.draws(np.random.default_rng(0))
    squares = (y - mean_of(fitted, link)) ** 2 + unseen
    return LinearFit(regression.centre, regression.intercept, regression.coefficients, draws, squares)


def fit_signed_glm(
    x: np.ndarray,
    labels: Labels,
    weight: np.ndarray,
    link: InverseLink,
    power: float,
    go_on: Callable[[], bool],
    signs: np.ndarray,
) -> LinearFit:
    """Columns whose coefficients go against their signs are left out, until none does. A sign of 0 allows either."""
    is_used = np.ones(len(signs), bool)
    while True:
        fit = fit_glm(x if is_used.all() else x * is_used, labels, weight, link, power, go_on)
        is_wrong = is_used & (fit.coefficients * signs < 0)
        if not is_wrong.any():
            return fit._replace(coefficients=fit.coefficients * is_used, draws=fit.draws * is_used[:, None])
        is_used &= ~is_wrong


def _linearised(eta: np.ndarray, y: np.ndarray, link: InverseLink, power: float) -> tuple[np.ndarray, np.ndarray]:
    """The working labels, and their precisions."""
    if link == "identity":
        return y, np.ones(len(y))
    mean = mean_of(eta, link)
    if link == "exp":
        return eta + (y - mean) / mean, mean ** (2 - power)
    return y, (mean + 0.1) ** -power  # a mean near zero would otherwise take all the weight
