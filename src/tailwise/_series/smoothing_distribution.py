"""The smoothing forecast as a distribution: a mixture of three widths about one mean, which has heavy tails."""

import numpy as np

from tailwise._series.smoothing import SmoothingForecast
from tailwise.distributions import Distribution, DoublePoisson, LogNormal, Mixture, Normal, ZeroInflated

_WEIGHTS = np.array([0.4, 0.52, 0.08])
_SPACING = np.array([0.7, 1.2, 2.4])
_WIDTHS = _SPACING / np.sqrt(_WEIGHTS @ _SPACING**2)
_PRECISIONS = (1e-12, 30.0)
_MOST_ZEROS = 0.99
_LEAST_OF_VARIANCE = 0.2  # that is left to the amounts, when the zeros have had their part


def distribution(
    smoothing: SmoothingForecast, factors: np.ndarray | float, is_count: bool, is_signed: bool
) -> Distribution:
    """Of a count, or else on the estimator's scale. `factors` multiply the deviations."""
    mean = smoothing.mean
    deviation = smoothing.deviation * factors
    if is_signed:
        return Mixture([Normal(mean, width * deviation) for width in _WIDTHS], _WEIGHTS)
    if is_count:
        # Poisson noise is certain, so only the variance in excess of it differs between components.
        ratio = deviation**2 * smoothing.scale / mean
        ratios = [ratio + (width**2 - 1) * (ratio - np.tanh(ratio)) for width in _WIDTHS]
        return Mixture(
            [DoublePoisson.from_mean(mean * smoothing.scale, (1 / x).clip(*_PRECISIONS)) for x in ratios], _WEIGHTS
        )
    zeros = smoothing.zeros.clip(max=_MOST_ZEROS)
    variation = (deviation / mean) ** 2
    variation = np.maximum((1 + variation) * (1 - zeros) - 1, _LEAST_OF_VARIANCE * variation * (1 - zeros))
    variances = [np.log1p(width**2 * variation) for width in _WIDTHS]
    amounts = Mixture([LogNormal(np.log(mean / (1 - zeros)) - x / 2, np.sqrt(x)) for x in variances], _WEIGHTS)
    return ZeroInflated(amounts, zeros) if zeros.any() else amounts
