"""The trend of a seasonally adjusted series: an average of exponential smoothings, weighted by their past errors.

Among them are simple smoothing, the Theta method, which is that with half the long-run slope (Hyndman and Billah,
2003), a constant drift, and damped trends. A series that is never negative is smoothed both as it is and in logs.
"""

import numpy as np

from tailwise._compiled import smoothing
from tailwise._series.decomposition import fading, slope

_GAINS = (0.03, 0.1, 0.25, 0.5, 0.8, 1.0)
_TRENDS = ((0, 1, 0), (0, 1, 0.5), (0, 1, 1), (0.1, 0.9, 0.5), (0.3, 0.9, 0.5), (0.1, 0.98, 1))
"""The trend's gain, its damping, and the share of the window's slope at which it starts."""
_SETTINGS = np.array([(gain, *trend) for gain in _GAINS for trend in _TRENDS], float).T.copy()
_HALF_LIFE = 60
_TEMPERING = 0.5  # of the Laplace likelihood of the errors, by which each setting counts
_DEEPEST_FALL = 0.2  # of the level, for a straight line


def extrapolate(adjusted: np.ndarray, window: np.ndarray, leads: np.ndarray, is_log: bool) -> np.ndarray:
    """For these leads of these windows, on the scale of `adjusted`."""
    weight = fading(adjusted.shape[1], _HALF_LIFE) * (adjusted == adjusted)
    scales = [(np.ascontiguousarray(adjusted), weight)]
    if is_log:
        values = np.ascontiguousarray(np.exp(adjusted))
        scales.append((values, weight / np.nan_to_num(values, nan=1.0)))
    runs = [smoothing.run(x, units, np.nan_to_num(slope(x, _HALF_LIFE, ridge=0.3)), _SETTINGS) for x, units in scales]
    errors = np.stack([run[:, 2] for run in runs], 1) + 1e-9
    shares = (errors / errors.min((1, 2), keepdims=True)) ** (-_TEMPERING * weight.sum(1)[:, None, None])
    shares /= shares.sum((1, 2), keepdims=True)
    reach = (_SETTINGS[2] ** np.arange(1, leads.max() + 1)[:, None]).cumsum(0)[leads - 1]
    paths = [run[window, 0] + run[window, 1] * reach for run in runs]
    if is_log:
        paths[1] = np.log(np.maximum(paths[1], _DEEPEST_FALL * runs[1][window, 0].clip(1e-9)))
    return np.sum([(shares[window, k] * path).sum(1) for k, path in enumerate(paths)], 0)
