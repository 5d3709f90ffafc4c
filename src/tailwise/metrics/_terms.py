"""Each row's part in a score. `tailwise.metrics` averages these, and evaluation sums them chunk by chunk."""

from collections.abc import Mapping

import numpy as np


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
