"""ETS as a baseline: for each series, the additive model with the least AIC, of its values or of their logs.

The forms and the variances are those of Hyndman, Koehler, Ord and Snyder (2008). The parameters come from a grid.
"""

from itertools import product
from typing import NamedTuple

import numpy as np

from tailwise._series import kernels
from tailwise._series.decomposition import by_phase, detrended, mean, repeated

_ALPHAS = (0.02, 0.1, 0.2, 0.35, 0.5, 0.7, 0.99)
_TRENDS = ((0.001, 1.0), (0.1, 0.9), (0.1, 1.0), (0.4, 0.9))  # β over α, and the damping
_GAMMAS = (0.0, 0.3)  # over 1 − α
_FIRST_STEPS = 10


class Fit(NamedTuple):
    """For each series."""

    aic: np.ndarray
    states: np.ndarray
    settings: np.ndarray
    variance: np.ndarray


def quantiles(recent: np.ndarray, season: int, horizon: int, z: np.ndarray) -> np.ndarray:
    """(series, steps, quantiles), at these standard Gaussian values."""
    recent = np.pad(recent, ((0, 0), (-recent.shape[1] % season, 0)), constant_values=np.nan)
    is_positive = np.count_nonzero(recent <= 0, axis=1) == 0
    logs = np.log(np.where(is_positive[:, None], recent, 1.0))
    fits = [_best(x, season) for x in (recent, logs)]
    unlogged, logged = (
        centre[..., None] + sd[..., None] * z for centre, sd in (forecast(fit, horizon) for fit in fits)
    )
    is_logged = is_positive & (fits[1].aic + 2 * np.nansum(logs, 1) < fits[0].aic)
    return np.where(is_logged[:, None, None], np.exp(logged.clip(max=700)), unlogged)


def forecast(fit: Fit, horizon: int) -> tuple[np.ndarray, np.ndarray]:
    """The means and the deviations, as (series, steps), after a whole number of seasons."""
    alpha, beta, gamma, damping = fit.settings.T[..., None]
    season = fit.states.shape[1] - 2
    steps = np.arange(1, horizon + 1)
    reach = (damping**steps).cumsum(1)
    responses = (alpha + beta * reach + gamma * (steps % season == 0)) ** 2
    means = fit.states[:, :1] + fit.states[:, 1:2] * reach + fit.states[:, 2 + (steps - 1) % season]
    return means, np.sqrt(fit.variance[:, None] * (1 + responses.cumsum(1) - responses))


def _starts(x: np.ndarray, season: int, has_trend: bool, has_season: bool) -> np.ndarray:
    """The classical decomposition's indices, and a line through the first values."""
    indices = has_season * np.nan_to_num(mean(by_phase(detrended(x, season), season), axis=1))
    adjusted = x - repeated(indices, x.shape[1])
    is_seen = x == x
    ages = np.where(is_seen & (is_seen.cumsum(1) <= _FIRST_STEPS), np.arange(x.shape[1]), np.nan)
    ages -= is_seen.argmax(1)[:, None] - 1
    centred = ages - mean(ages)[:, None]
    trend = has_trend * np.nan_to_num(mean(centred * adjusted) / (mean(centred**2) + 1e-12))
    return np.column_stack([np.nan_to_num(mean(adjusted - trend[:, None] * ages)), trend, indices])


def _best(x: np.ndarray, season: int) -> Fit:
    x = np.ascontiguousarray(x)
    n_seen = (x == x).sum(1).clip(1)
    best = None
    for has_trend, has_season in product((False, True), (False, True)[: 1 + (season > 1)]):
        starts = _starts(x, season, has_trend, has_season)
        n_parameters = 2 + 3 * has_trend + season * has_season
        is_too_few = (n_seen < max(n_parameters + 2, 2 * season * has_season)) & (has_trend or has_season)
        for alpha, (beta, damping), gamma in product(
            _ALPHAS, _TRENDS if has_trend else [(0, 1)], _GAMMAS[: 1 + has_season]
        ):
            settings = np.tile([alpha, alpha * beta, (1 - alpha) * gamma, damping], (len(x), 1))
            states, squares = kernels.holt_winters(x, starts, settings)
            aic = np.where(is_too_few, np.inf, n_seen * np.log(squares / n_seen + 1e-300) + 2 * n_parameters)
            fit = Fit(aic, states, settings, squares / (n_seen - n_parameters).clip(1))
            best = (
                fit
                if best is None
                else Fit(*(np.where(aic < best.aic, a.T, b.T).T for a, b in zip(fit, best, strict=True)))
            )
    assert best is not None
    return best
