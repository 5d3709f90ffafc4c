"""Each row's part in a score. `tailwise.metrics` averages these, and evaluation sums them chunk by chunk."""

from collections.abc import Mapping

import numpy as np
import scipy


def point_terms(y: np.ndarray, prediction: np.ndarray) -> dict[str, np.ndarray]:
    error = prediction - y
    return {"mae": np.abs(error), "mse": error**2, "bias": error}


def is_covered(y: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> np.ndarray:
    return (y >= lower) & (y <= upper)


def moment_terms(y: np.ndarray, prediction: np.ndarray) -> dict[str, np.ndarray]:
    """Both should be centred roughly, or their squares lose the digits that matter."""
    return {"y": y, "p": prediction, "yy": y * y, "pp": prediction * prediction, "yp": y * prediction}


def correlation(means: Mapping[str, float]) -> float:
    """From the means of the moment terms."""
    y_variance, p_variance = (means[name * 2] - means[name] ** 2 for name in "yp")
    if not (y_variance > 1e-12 * means["yy"] and p_variance > 1e-12 * means["pp"]):
        return np.nan
    return float((means["yp"] - means["y"] * means["p"]) / np.sqrt(y_variance * p_variance))


def ratio(predicted: float, observed: float) -> float:
    return float(predicted / observed) if observed else np.nan


def pinball_terms(y: np.ndarray, prediction: np.ndarray, quantile: float) -> np.ndarray:
    return np.where(y > prediction, quantile, quantile - 1) * (y - prediction)


def tweedie_power(*, signed: bool, count: bool, zeros: bool) -> float:
    if signed:
        return 0.0
    return 1.0 if count else 1.5 if zeros else 2.0


def outside_tweedie(y: np.ndarray, power: float) -> np.ndarray:
    """The labels that have no deviance of this power."""
    return y <= 0 if power >= 2 else (y < 0) & (power >= 1)


def deviance_terms(y: np.ndarray, mean: np.ndarray, power: float) -> np.ndarray:
    """For labels in the power's domain. A mean outside it scores infinity, unless it and its label are 0."""
    if power == 0:
        return (y - mean) ** 2
    usable = (mean > 0) & np.isfinite(mean)
    mu = np.where(usable, mean, 1.0)
    if power == 1:
        half = scipy.special.xlogy(y, y / mu) - y + mu
    elif power == 2:
        half = (y / mu - 1) - np.log(y / mu)
    else:
        saturated = y.clip(0) ** (2 - power) / ((1 - power) * (2 - power))
        half = saturated - y * mu ** (1 - power) / (1 - power) + mu ** (2 - power) / (2 - power)
    return np.where(usable, 2 * half.clip(0), np.where((y == 0) & (mean <= 0), 0.0, np.inf))


def lorenz_area(y: np.ndarray, order: np.ndarray, weight: np.ndarray) -> float:
    """Proportional to the area between the diagonal and the Lorenz curve, which is straight across tied rows."""
    places = np.unique(order, return_inverse=True)[1]
    tied = np.bincount(places, weight)
    ends = tied.cumsum()
    return float((ends - tied / 2 - ends[-1] / 2)[places] @ (weight * (y - y.min())))
