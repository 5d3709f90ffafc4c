"""The estimator's inputs. Nearly all are relative to the smoothing forecast, so one model serves series of any size."""

import numpy as np
import pandas as pd

from tailwise._series import decomposition, holidays
from tailwise._series.decomposition import HALF_LIVES, by_phase, fading, mean
from tailwise._series.smoothing import Windows


def inputs(windows: Windows) -> dict[str, np.ndarray]:
    return {f"history: {name}": value for name, value in _history(windows).items()} | _given(windows)


def _history(windows: Windows) -> dict[str, np.ndarray]:
    plan = windows.plan
    each = windows.each
    x, centre, unit = windows.standard
    parts = windows.parts
    adjusted = parts.adjusted
    level = windows.level
    base = windows.base
    levels, errors, _ = windows.levels
    own = {f"level {half_life:g}": each(one) - level for half_life, one in zip(HALF_LIVES, levels.T, strict=True)}
    own |= {f"lag {lag}": each(adjusted[:, -lag]) - level for lag in (1, 2, 3)}
    own["last"] = each(x[:, -1]) - base
    own["median"] = each(_median(adjusted[:, -13:])) - level
    own["age"] = each(np.log((x == x).sum(1).clip(max=16)))
    own["size"] = each(np.log(unit)) if plan.is_signed else base + each(centre)
    for lead, error in zip(windows.trials, errors.min(2), strict=True):
        own[f"error {lead}"] = each(np.log(error + 1e-3))
    own["persistence"] = each(np.log((errors[-1, :, -2] + 1e-3) / (errors[-1, :, 1] + 1e-3)))
    own["unrest"] = each(np.log(mean(np.abs(np.diff(adjusted)), fading(plan.length - 1, 4)) + 1e-3))
    own |= _trends(windows, adjusted)
    own["extrapolation"] = windows.extrapolation.value - windows.flat
    own["variance"] = np.log(windows.variance)
    for season, index, share in zip(plan.seasons, windows.indices, parts.shares, strict=True):
        own |= {f"season {season}": index, f"strength {season}": each(share)}
        own |= _seasonal_lags(windows, x - parts.effects, adjusted, season, base, level)
    own |= _intermittence(windows, base + each(centre))
    if len(signs := windows.regressors.signs):
        own["effects"] = windows.effects[:, signs == 0].sum(1)
    return own


def _trends(windows: Windows, adjusted: np.ndarray) -> dict[str, np.ndarray]:
    """How far a recent and a lasting slope would carry the level."""
    trends = {}
    for name, half_life in (("recent", 5.0), ("lasting", 30.0)):
        slope = decomposition.slope(adjusted, max(half_life, half_life * windows.plan.horizon / 12), ridge=1)
        trends[f"{name} trend"] = windows.each(slope) * windows.requests.leads
    return trends


def _seasonal_lags(
    windows: Windows, x: np.ndarray, adjusted: np.ndarray, season: int, base: np.ndarray, level: np.ndarray
) -> dict[str, np.ndarray]:
    """What happened at the target's phase in the latest cycles that the origin has seen."""
    window = windows.requests.window
    phase = (windows.requests.leads - 1) % season
    cycles = by_phase(x, season)[:, -8:][window, :, phase] - base[:, None]
    lags = {f"lag at {season}": cycles[:, -1], f"median at {season}": _median(cycles[:, -5:])}
    residuals = by_phase(decomposition.detrended(adjusted, season), season)[:, -8:]
    lags[f"surprise at {season}"] = residuals[window, -1, phase]
    lags[f"noise at {season}"] = np.log(mean(np.abs(residuals), axis=1)[window, phase] + 1e-3)
    if season > 12:  # the season may come a little early or late
        near = mean(by_phase(x, season)[:, -6:], axis=1)
        near = mean(np.stack([np.roll(near, shift, 1) for shift in range(-2, 3)], -1))
        lags[f"near {season}"] = near[window, phase] - base
        lags[f"rise at {season}"] = near[window, phase] - near[window, -1]
    return lags


def _intermittence(windows: Windows, log_base: np.ndarray) -> dict[str, np.ndarray]:
    x = windows.rates
    found = {}
    if windows.panel.censored is not None:
        flags = windows.window(windows.panel.censored)
        found = {f"censored {life}": windows.each(mean(flags, fading(x.shape[1], life))) for life in (1, 6, 40)}
    if windows.plan.is_signed:
        return found
    is_zero = np.where(x == x, x == 0, np.nan)
    found |= {f"zeros {life}": windows.each(mean(is_zero, fading(x.shape[1], life))) for life in (4, 40)}
    is_some = (x > 0)[:, ::-1]
    found["quiet"] = windows.each(np.log1p(np.where(is_some.any(1), is_some.argmax(1), (x == x).sum(1))))
    for name, values in {"mean": mean(x, fading(x.shape[1], 15)), "peak": np.fmax.reduce(x, 1)}.items():
        found[name] = windows.each(np.log(values + windows.offset)) - log_base
    return found


def _given(windows: Windows) -> dict[str, np.ndarray]:
    """The lead, the calendar, and the user's other columns."""
    series, positions = windows.requests.targets
    values = {"lead": windows.requests.leads.astype(float)}
    times = windows.panel.grid[positions]
    for part in windows.plan.calendar:
        assert isinstance(times, pd.DatetimeIndex)
        derived = {"hour": times.hour + times.minute / 60, "days_left": times.days_in_month - times.day}
        values[part] = np.asarray(derived[part] if part in derived else getattr(times, part), float)
    if windows.panel.holidays is not None:
        values |= dict(zip(holidays.SHIFTS, windows.panel.holidays_at(series, positions), strict=True))
    values |= {f"static {name}": x[series] for name, x in windows.panel.static.items()}
    for name in windows.layout.known + windows.layout.past:
        column = windows.panel.columns[name]
        is_known = name in windows.layout.known
        window = windows.window(column)
        latest = windows.ahead(column) if is_known else windows.each(window[:, -1])
        values[f"{'known' if is_known else 'past'} {name}"] = latest
        if windows.layout.n_levels(name):
            continue
        usual = windows.each(mean(window, fading(windows.plan.length, 15)))
        values[f"departure of {name}"] = latest - usual
        if not is_known:
            values |= {f"{name} at lag {lag}": windows.each(window[:, -lag]) - usual for lag in (2, 3)}
        elif name not in windows.plan.signs:
            values[f"{name} before"] = windows.ahead(column, 1) - usual
    return values


def _median(x: np.ndarray) -> np.ndarray:
    """NaN for a row with nothing, without NumPy's warning."""
    ordered = np.sort(x, 1)
    count = (x == x).sum(1, keepdims=True)
    return np.take_along_axis(ordered, np.hstack([(count - 1) // 2, count // 2]).clip(0), 1).mean(1)
