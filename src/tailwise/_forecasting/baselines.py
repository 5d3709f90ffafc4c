"""Forecasts that need no training, from each series' latest labels, which are (series, times) with NaN for gaps."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from tailwise._forecasting import ets
from tailwise._series.decomposition import by_phase, mean

PROBABILITIES = (np.arange(50) + 0.5) / 50
_RECENT = 26


def _quantiles(x: np.ndarray) -> np.ndarray:
    """(series, quantiles), and 0 for a series with no value."""
    ordered = np.sort(np.pad(x, ((0, 0), (0, 1)), constant_values=np.nan), 1)
    return np.nan_to_num(np.take_along_axis(ordered, ((x == x).sum(1)[:, None] * PROBABILITIES).astype(int), 1))


def _changes(recent: np.ndarray, season: int) -> np.ndarray:
    return recent[:, season:] - recent[:, :-season]


def naive_error(recent: np.ndarray, season: int) -> np.ndarray:
    """Each series' mean absolute change over a season. NaN if it shows none."""
    error = mean(np.abs(_changes(recent, season)))
    return np.where(error > 0, error, np.nan)


def seasonal_naive(recent: np.ndarray, season: int, horizon: int) -> np.ndarray:
    """(rows, quantiles): the last value at each step's phase, give or take past changes over as many seasons."""
    cycles = by_phase(recent, season)
    by_time = pd.DataFrame(cycles.swapaxes(0, 1).reshape(cycles.shape[1], -1))
    latest = by_time.ffill().to_numpy()[-1].reshape(len(recent), season)
    latest = np.where(latest == latest, latest, np.nan_to_num(mean(recent))[:, None])
    n_cycles, phase = np.divmod(np.arange(horizon), season)
    changes = _changes(recent, season)
    errors = _quantiles(np.hstack([changes, -changes]))[:, None] * np.sqrt(n_cycles + 1)[:, None]
    return (latest[:, phase, None] + errors).reshape(-1, len(PROBABILITIES))


def recent_quantiles(recent: np.ndarray, season: int, horizon: int) -> np.ndarray:
    """(rows, quantiles): the same for every step."""
    return _quantiles(recent[:, -max(_RECENT, 2 * season) :]).repeat(horizon, 0)


def exponential_smoothing(recent: np.ndarray, season: int, horizon: int) -> np.ndarray:
    """(rows, quantiles)"""
    return ets.quantiles(recent, season, horizon, ndtri(PROBABILITIES)).reshape(-1, len(PROBABILITIES))
