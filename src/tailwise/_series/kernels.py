"""Compiled recursions of exponential smoothing, for many series at once."""

import numpy as np

from tailwise._compiled.jit import compiled


@compiled
def damped_trend(x: np.ndarray, units: np.ndarray, slopes: np.ndarray, settings: np.ndarray) -> np.ndarray:
    """The last level and trend, and the sum of the absolute one-step errors times `units`, as (windows, 3, settings).

    `x` and `units` are (windows, steps), and `x` is NaN where nothing was seen. `settings` is (4, settings): the gains
    of the level and of the trend, the damping, and the share of the window's own slope that is a constant drift. The
    trend (Gardner and McKenzie, 1985) comes on top of that, and starts at 0.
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
                level[k] += trend[k] + share[k] * slopes[window]
                miss = value - level[k] if is_seen else 0.0
                errors[k] += abs(miss) * units[window, step]
                level[k] += max(level_gain[k], 1 / (n_seen + 1)) * miss  # at first it is the mean so far
                trend[k] += trend_gain[k] * level_gain[k] * miss
            for k in range(len(share) if is_seen and not n_seen else 0):
                level[k] = value
            n_seen += is_seen
    return found


@compiled
def holt_winters(x: np.ndarray, starts: np.ndarray, settings: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The last states, and the sums of the squared one-step errors, for each series with its own setting.

    `x` is (series, steps), with NaN where nothing was seen. `starts` has the level, the trend and each phase's index,
    where phase 0 is that of the first step. `settings` has α, β, γ and the damping φ. Nothing moves before a value.
    """
    states = starts.copy()
    squares = np.zeros(len(x))
    season = starts.shape[1] - 2
    for series in range(len(x)):
        alpha, beta, gamma, damping = settings[series]
        state = states[series]
        has_begun = False
        for step in range(x.shape[1]):
            is_seen = x[series, step] < np.inf
            has_begun |= is_seen
            if has_begun:
                phase = 2 + step % season
                state[1] *= damping
                miss = x[series, step] - state[0] - state[1] - state[phase] if is_seen else 0.0
                squares[series] += miss * miss
                state[0] += state[1] + alpha * miss
                state[1] += beta * miss
                state[phase] += gamma * miss
    return states, squares
