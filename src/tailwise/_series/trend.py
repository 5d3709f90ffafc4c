"""The trend of a seasonally adjusted series: an average of exponential smoothings, weighted by their past errors.

Among them are simple smoothing, the Theta method, which is that with half the long-run slope (Hyndman and Billah,
2003), a constant drift, and damped trends. A series that is never negative is smoothed as it is and in logs, with and
without an offset. The constants were chosen on series of the M1, M3 and Tourism competitions that no benchmark scores.
"""

from typing import NamedTuple

import numpy as np

from tailwise._series import kernels
from tailwise._series.decomposition import fading, mean, slope

_GAINS = (0.03, 0.1, 0.25, 0.5, 0.8, 1.0)
_TRENDS = ((0, 1, 0, 1), (0, 1, 0.5, 1), (0, 1, 1, 0), (0.1, 0.85, 0.5, -1), (0.3, 0.85, 0.5, 0), (0.1, 0.98, 1, -1))
"""The trend's gain, its damping, the share of the window's slope that is a constant drift, and the log prior."""
_SETTINGS = np.array([(gain, *trend) for gain in _GAINS for trend in _TRENDS], float).T.copy()
_SCALE_PRIORS = np.array([[0.0], [-1.0], [-2.0]])  # of smoothing the logs with an offset, the values, and the bare logs
_NEAR_ZERO = 0.1  # of the offset
_SLOPE_HALF_LIFE = 60
_ERROR_HALF_LIFE = 35
_TEMPERING = 0.5  # of the Laplace likelihood of the errors, by which each setting counts
_DEEPEST_FALL = 0.2  # of the level, for a straight line
_DEVIATION = 1.1  # in mean absolute errors
_N_PARAMETERS = 3
_BLIND_ERROR = 0.5  # of a window that shows none
_SLOPE_NOISE = 0.03  # the variance that a change of slope adds, in units of the squared lead
_SLOPE_VARIANCE = 0.1  # the variance of the slope, as a share of its square
_DISAGREEMENT = 2.7  # multiplies the variance between the settings
_TRUST_IN_GROWTH = 0.6


class Extrapolation(NamedTuple):
    """For each forecast, on the scale of the adjusted windows."""

    level: np.ndarray
    """At the origin."""
    value: np.ndarray
    noise: np.ndarray
    """The variance of one step's error."""
    growth: np.ndarray
    """How many times larger that is at the lead."""
    trend_variance: np.ndarray
    """The variance that comes from not knowing the trend."""


def extrapolate(
    adjusted: np.ndarray, window: np.ndarray, leads: np.ndarray, horizon: int, offsets: np.ndarray | None
) -> Extrapolation:
    """For these leads of these windows. If they are logs, `offsets` is what was added to each before."""
    gain, trend_gain, damping, drift, log_prior = _SETTINGS
    is_seen = adjusted == adjusted
    weight = fading(adjusted.shape[1], _ERROR_HALF_LIFE) * is_seen
    weight[np.arange(len(weight)), is_seen.argmax(1)] = 0  # the first value has no forecast
    scales = [(np.ascontiguousarray(adjusted), weight)]
    if offsets is not None:
        values = np.ascontiguousarray(np.exp(adjusted))
        least = (np.fmin.reduce(values, 1) - offsets).clip(0)
        shifts = offsets * least / (least + _NEAR_ZERO * offsets)  # the logs of values near zero are too noisy
        bare = values - shifts[:, None]
        scales.append((values, weight / np.nan_to_num(values, nan=1.0)))
        scales.append((np.log(bare), weight * np.nan_to_num(bare / values)))
    slopes = np.stack([np.nan_to_num(slope(x, _SLOPE_HALF_LIFE, ridge=0.3)) for x, _ in scales], 1)
    runs = [kernels.damped_trend(*scale, slopes[:, k].copy(), _SETTINGS[:4]) for k, scale in enumerate(scales)]
    levels, trends, errors = np.stack(runs, 2).swapaxes(0, 1)
    total = weight.sum(1)
    merit = log_prior + _SCALE_PRIORS[: len(scales)] - _TEMPERING * total[:, None, None] * np.log(errors + 1e-9)
    shares = np.exp(merit - merit.max((1, 2), keepdims=True))
    shares /= shares.sum((1, 2), keepdims=True)

    probe = max(min(horizon // 2, adjusted.shape[1] // 4), 2)
    steps = np.arange(1, max(leads.max(), probe) + 1)[:, None]
    reach = (damping**steps).cumsum(0)
    paths = levels[window] + trends[window] * reach[leads - 1, None]
    paths += (slopes[window] * leads[:, None])[..., None] * drift
    if offsets is not None:
        levels[:, 1] = levels[:, 1].clip(1e-9)
        paths[:, 1] = np.log(np.maximum(paths[:, 1], _DEEPEST_FALL * levels[window, 1]))
        levels[:, 1] = np.log(levels[:, 1])
        paths[:, 2] = np.logaddexp(paths[:, 2], np.log(shifts[window, None]))
        levels[:, 2] = np.logaddexp(levels[:, 2], np.log(shifts[:, None]))
    value = np.einsum("rsk,rsk->r", shares[window], paths)
    between = np.einsum("rsk,rsk->r", shares[window], (paths - value[:, None, None]) ** 2)

    n_seen = is_seen.sum(1)
    blind = np.exp(-1.0 * n_seen)
    error = ((shares * errors).sum((1, 2)) + blind * _BLIND_ERROR) / (total + blind)
    noise = (_DEVIATION * error) ** 2 * (1 + _N_PARAMETERS / n_seen)
    responses = (gain * (1 + trend_gain * reach)) ** 2  # of later forecasts to one error
    growths = 1 + responses.cumsum(0) - responses + _SLOPE_NOISE * (gain * steps) ** 2
    by_setting = shares.sum(1)
    excess = _seen_growth(adjusted, slopes[:, 0], probe) / (by_setting * growths[probe - 1]).sum(1)
    power = _TRUST_IN_GROWTH * np.minimum(np.log(leads) / np.log(probe), 2)
    growth = (by_setting[window] * growths[leads - 1]).sum(1) * np.nan_to_num(excess, nan=1.0)[window] ** power
    trend_variance = _DISAGREEMENT * between + _SLOPE_VARIANCE * (slopes[window, 0] * leads) ** 2
    return Extrapolation((shares * levels).sum((1, 2))[window], value, noise[window], growth, trend_variance)


def _seen_growth(x: np.ndarray, slopes: np.ndarray, lag: int) -> np.ndarray:
    """The variance ratio: of changes over this lag, to changes over one step."""
    far, near = (
        mean(np.abs(x[:, k:] - x[:, :-k] - k * slopes[:, None]), fading(x.shape[1] - k, _ERROR_HALF_LIFE))
        for k in (lag, 1)
    )
    return ((far / near) ** 2).clip(0.5, lag**2)
