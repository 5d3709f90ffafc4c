"""A weighted Gaussian mixture on one axis. scikit-learn's takes no weights."""

import numpy as np
import scipy


def fit_gaussian_mixture(
    x: np.ndarray, n_components: int, least_deviation: float, weight: np.ndarray | None = None
) -> tuple[np.ndarray, float]:
    """Weights, means and deviations as (3, n_components), and the mean log-likelihood. No randomness enters."""
    x = x.astype(np.float64)
    share = np.full(len(x), 1 / len(x)) if weight is None else weight / weight.sum()
    means = np.quantile(x, (np.arange(n_components) + 0.5) / n_components)[:, None]
    deviations = np.maximum(np.abs(means - np.median(x)) + np.abs(x - np.median(x)).mean() / 2, least_deviation)
    weights = np.full_like(means, 1 / n_components)
    before = -np.inf
    fit = -np.inf
    for _ in range(200):
        logs = np.log(weights / deviations) - 0.5 * ((x - means) / deviations) ** 2
        peak = logs.max(0)
        belongs = np.exp(logs - peak)
        before = fit
        fit = float(share @ (np.log(belongs.sum(0)) + peak))
        if fit - before < 1e-5:
            break
        belongs *= share / belongs.sum(0)
        weights = belongs.sum(1, keepdims=True) + 1e-12
        means = (belongs @ x)[:, None] / weights
        deviations = np.sqrt((belongs * (x - means) ** 2).sum(1, keepdims=True) / weights).clip(least_deviation)
    return np.hstack([weights / weights.sum(), means, deviations]).T, fit


def stretch(parts: np.ndarray, factor: float) -> np.ndarray:
    """Widen the bulk about the median. About a skewed mixture's mean, the peak would be carried away.

    A part that lies many of the bulk's widths away stands for rare leaps, and stays as it is.
    """
    weights, means, deviations = np.ascontiguousarray(parts)  # so that a loaded model rounds as the fitted one did
    ends = (means - deviations).min(), (means + deviations).max()
    median = scipy.optimize.brentq(lambda x: weights @ scipy.special.ndtr((x - means) / deviations) - 0.5, *ends)
    narrowness = weights @ (np.exp(-0.5 * ((median - means) / deviations) ** 2) / deviations)
    factors = factor ** (1 / (1 + ((means - median) * narrowness / 8) ** 2))
    return np.stack([weights, median + factors * (means - median), factors * deviations])
