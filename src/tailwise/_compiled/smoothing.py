"""Exponential smoothing with a damped trend (Gardner and McKenzie, 1985), for many windows and settings."""

import numpy as np

from tailwise._compiled.jit import compiled


@compiled
def run(x: np.ndarray, units: np.ndarray, slopes: np.ndarray, settings: np.ndarray) -> np.ndarray:
    """The last level and trend, and the sum of the absolute one-step errors times `units`, as (windows, 3, settings).

    `x` and `units` are (windows, steps), and `x` is NaN where nothing was seen. `settings` is (4, settings): the gains
    of the level and of the trend, the damping, and the share of the window's own slope at which the trend starts.
    """
    level_gain, trend_gain, damping, share = settings[0], settings[1], settings[2], settings[3]
    found = np.zeros((len(x), 3, len(share)))
    for window in range(len(x)):
        level, trend, errors = found[window, 0], found[window, 1], found[window, 2]
        n_seen = 0
        for step in range(x.shape[1]):
            value = x[window, step]
            is_seen = value < np.inf
            for k in range(len(share) if n_seen else 0):
                trend[k] *= damping[k]
                level[k] += trend[k]
                miss = value - level[k] if is_seen else 0.0
                errors[k] += abs(miss) * units[window, step]
                level[k] += max(level_gain[k], 1 / (n_seen + 1)) * miss  # at first it is the mean so far
                trend[k] += trend_gain[k] * level_gain[k] * miss
            for k in range(len(share) if is_seen and not n_seen else 0):
                level[k], trend[k] = value, share[k] * slopes[window]
            n_seen += is_seen
    return found
