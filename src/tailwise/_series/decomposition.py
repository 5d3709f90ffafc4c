"""Seasons, effects of known columns and levels, for many windows at once.

A window is a row of an array, oldest first, with NaN where nothing was seen. No row affects another.
"""

from typing import NamedTuple

import numpy as np

HALF_LIVES = np.array([0.3, 1.0, 2.5, 6.0, 15.0, 40.0, 120.0])
_CYCLES_REMEMBERED = 4.0
_RIDGE = 4.0  # in rows of a column's usual spread
_N_REWEIGHTINGS = 5
_OUTLYING = 4.0  # mean absolute residuals
_MAX_FOUND_SEASON = 120
_CLEAR = 0.25  # a correlation between values a cycle apart


def mean(x: np.ndarray, weight: np.ndarray | float = 1.0, axis: int = -1) -> np.ndarray:
    """Of what is not missing. NaN if all is."""
    is_seen = x == x
    total = (is_seen * weight).sum(axis)
    return (np.where(is_seen, x, 0.0) * weight).sum(axis) / np.where(total > 0, total, np.nan)


def fading(length: int, half_life: float) -> np.ndarray:
    """Weights, of which the last is 1. None reaches zero, so old values stand in when there are no others."""
    return 0.5 ** np.minimum(np.arange(length)[::-1] / half_life, 200)


def slope(x: np.ndarray, half_life: float, ridge: float) -> np.ndarray:
    """Of each window's line of least squares, with fading weights. It is 0 for a window of one value."""
    weight = fading(x.shape[1], half_life)
    steps = np.where(x == x, np.arange(x.shape[1]), np.nan)
    steps = steps - mean(steps, weight)[:, None]
    return mean(steps * x, weight) / (mean(steps**2, weight) + ridge)


def _without_line(x: np.ndarray, season: int, share: float = 1.0) -> np.ndarray:
    """The slope is that between values a season apart, so the season itself adds none."""
    rise = np.nan_to_num(mean(x[:, season:] - x[:, :-season])) if season < x.shape[1] else np.zeros(len(x))
    return x - share * rise[:, None] * np.arange(x.shape[1]) / season


def detrended(x: np.ndarray, width: int) -> np.ndarray:
    """Less a centred moving average. Near either end the nearest whole one stands in, so that seasons still cancel."""
    length = x.shape[1]
    is_seen = x == x
    sums, counts = (np.pad(part.cumsum(1), ((0, 0), (1, 0))) for part in (np.where(is_seen, x, 0.0), is_seen))
    latest = max(length - width, 0)
    starts = np.maximum(np.arange(length) - width // 2, is_seen.argmax(1)[:, None]).clip(max=latest)
    ends = np.minimum(starts + width, length)
    total, count = (np.take_along_axis(part, ends, 1) - np.take_along_axis(part, starts, 1) for part in (sums, counts))
    return x - total / count.clip(1)


def by_phase(x: np.ndarray, season: int) -> np.ndarray:
    """(windows, cycles, season), where phase 0 is that of the step after the window."""
    return np.pad(x, ((0, 0), (-x.shape[1] % season, 0)), constant_values=np.nan).reshape(len(x), -1, season)


def repeated(indices: np.ndarray, length: int) -> np.ndarray:
    return indices[:, np.arange(-length, 0) % indices.shape[1]]


def seasonal_indices(
    x: np.ndarray, season: int, half_life: float = _CYCLES_REMEMBERED
) -> tuple[np.ndarray, np.ndarray]:
    """Each phase's mean, shrunk by the share of its variance that is not noise. Also that share."""
    cycles = by_phase(detrended(x, season), season)
    weight = (cycles == cycles) * fading(cycles.shape[1], half_life)[:, None]
    gaps = cycles - mean(cycles, weight, 1)[:, None]
    usual = _OUTLYING / 2 * np.nan_to_num(mean(np.abs(gaps).reshape(len(x), -1)))[:, None, None] + 1e-300
    weight = weight * (usual / np.fmax(np.abs(gaps), usual))
    means = mean(cycles, weight, 1)
    total = weight.sum(1).clip(1e-300)
    n_effective = total**2 / (weight**2).sum(1).clip(1e-300)
    squares = np.nan_to_num(mean((cycles - means[:, None]) ** 2, weight, 1))
    freedom = (n_effective - 1).clip(0).sum(1)
    noise = (
        (squares * n_effective).sum(1)
        / freedom.clip(1e-9)
        * mean(np.where(n_effective > 0.5, 1 / n_effective.clip(1), np.nan))
    )
    share = np.nan_to_num(1 - noise / (mean(means**2) + 1e-300)).clip(0, 1)
    share = np.where(freedom >= max(season / 4, 1), share, 0.3 * ((x == x).sum(1) >= season))
    return np.nan_to_num(means) * share[:, None], share


class Design(NamedTuple):
    values: np.ndarray
    """(windows, columns, length): centred in each window, and with no gaps."""
    signs: np.ndarray
    """Those that the coefficients must keep, or 0."""
    usual: np.ndarray
    """The coefficients towards which each window's are shrunk."""


def _short_season(seasons: list[int], length: int) -> int:
    return max((season for season in seasons if 3 * season <= length and season <= 30), default=1)


def _departures(x: np.ndarray, design: np.ndarray, season: int) -> tuple[np.ndarray, np.ndarray]:
    """Of the windows and of the columns, from their local levels."""
    width = season * -(-26 // season) * (7 if season == 24 else 1)
    masked = np.where((x == x)[:, None], design, np.nan)
    columns = np.nan_to_num(detrended(masked.reshape(-1, x.shape[1]), width)).reshape(design.shape)
    return np.nan_to_num(detrended(x, width)), columns


def _coefficients(x: np.ndarray, design: Design, season: int) -> np.ndarray:
    """A ridge regression for each window."""
    residuals, columns = _departures(x, design.values, season)
    gram = columns @ columns.swapaxes(1, 2) + _RIDGE * np.eye(len(design.usual))
    found = np.linalg.solve(gram, columns @ residuals[..., None] + _RIDGE * design.usual[:, None])[..., 0]
    return np.where(found * design.signs < 0, 0.0, found)


class Regression(NamedTuple):
    coefficients: np.ndarray
    deviance: float


def pooled_regression(x: np.ndarray, design: np.ndarray, seasons: list[int]) -> Regression:
    """One regression for all windows, by the adaptive ridge: a clear effect is kept, and an uncertain one shrinks."""
    residuals, columns = _departures(x, design, _short_season(seasons, x.shape[1]))
    gram = np.einsum("wct,wdt->cd", columns, columns)
    moments = np.einsum("wct,wt->c", columns, residuals)
    n_seen = (x == x).sum()
    ridge = np.full(len(gram), _RIDGE)
    for _ in range(_N_REWEIGHTINGS):
        found = np.linalg.solve(gram + np.diag(ridge), moments)
        noise = ((residuals - found @ columns) ** 2).sum() / max(n_seen - len(gram), 1)
        ridge = (noise / (found**2 + 1e-12)).clip(1e-3, 1e12)
    return Regression(found, n_seen * np.log(noise + 1e-300))


class Decomposition(NamedTuple):
    adjusted: np.ndarray
    """The windows without their seasons and effects."""
    indices: list[np.ndarray]
    shares: list[np.ndarray]
    coefficients: np.ndarray
    effects: np.ndarray


def decompose(x: np.ndarray, seasons: list[int], design: Design, cycles: float, detrending: float) -> Decomposition:
    coefficients = np.zeros(design.values.shape[:2])
    effects = np.zeros_like(x)
    short = _short_season(seasons, x.shape[1])
    for _ in range(2 if len(design.usual) else 0):
        rest = x - effects
        seasonal = repeated(seasonal_indices(rest, short)[0], x.shape[1]) if short > 1 else 0.0
        coefficients = _coefficients(x - seasonal, design, short)
        effects = (coefficients[:, None] @ design.values)[:, 0]
        if short == 1:
            break
    adjusted = x - effects
    indices = []
    shares = []
    for season in seasons:
        index, share = seasonal_indices(_without_line(adjusted, season, detrending), season, cycles)
        adjusted = adjusted - repeated(index, x.shape[1])
        indices.append(index)
        shares.append(share)
    return Decomposition(adjusted, indices, shares, coefficients, effects)


def smoothed(x: np.ndarray, leads: list[int]) -> tuple[np.ndarray, np.ndarray]:
    """The last exponentially weighted mean for each half-life, and its mean absolute error at each lead.

    They are (windows, half-lives) and (leads, windows, half-lives).
    """
    is_seen = (x == x).T[..., None]
    values = np.nan_to_num(x).T[..., None]
    keep = 0.5 ** (1 / HALF_LIVES)
    level = np.full((len(x), len(keep)), 0.0)
    total = np.zeros_like(level)
    levels = np.empty((x.shape[1], *level.shape), np.float32)
    for step, (seen, value) in enumerate(zip(is_seen, values, strict=True)):
        total = np.where(seen, total * keep + 1, total)
        level = level + seen * (value - level) / total.clip(1)
        levels[step] = level
    has_begun = np.maximum.accumulate(is_seen[..., 0])
    errors = []
    for lead in leads:
        weight = (is_seen[lead:, :, 0] & has_begun[:-lead]) * fading(max(x.shape[1] - lead, 0), 30 + 6 * lead)[:, None]
        misses = np.abs(values[lead:].astype(np.float32) - levels[:-lead])
        sums = np.einsum("tw,twh->wh", weight, misses)
        errors.append(sums / np.where(weight.any(0), weight.sum(0), np.nan)[:, None])
    return level, np.array(errors)


def find_seasons(x: np.ndarray, usual: list[int]) -> list[int]:
    """The calendar's seasons, unless these series rule them out, and one more if they show it clearly."""
    longest = int((x == x).sum(1).max())
    x = x - mean(x)[:, None]
    x = (x / (mean(np.abs(x))[:, None] + 1e-300)).clip(-6, 6)

    def evidence(season: int) -> tuple[float, float, float]:
        """The correlation of values a cycle apart, the same in standard errors, and the most that it may be."""
        rest = detrended(_without_line(x, season), season)
        rest = rest - mean(rest)[:, None]
        products = rest[:, season:] * rest[:, :-season]
        n_pairs = (products == products).sum()
        correlation = np.nansum(products) / max(n_pairs, 1) / (np.nanmean(rest**2) + 1e-12)
        runs = np.nansum(by_phase(products, min(season, 12)), 2)  # neighbouring products repeat each other
        return correlation, runs.sum() / (np.linalg.norm(runs) + 1e-12), correlation + 2 / np.sqrt(max(n_pairs, 1))

    seasons = []
    for season in usual:
        if longest < 1.3 * season:
            continue
        _, z, most = evidence(season)
        if z > 2 or (most > _CLEAR and longest >= 1.5 * season):
            seasons.append(season)
            x = x - repeated(seasonal_indices(_without_line(x, season), season)[0], x.shape[1])
    found = np.array([evidence(season) for season in range(2, min(longest // 4, _MAX_FOUND_SEASON) + 1)] or [(0, 0, 0)])
    best = int(np.argmax(found[:, 0] >= 0.8 * found[:, 0].max()))
    while best + 1 < len(found) and found[best + 1, 0] > found[best, 0]:
        best += 1
    return sorted({*seasons, best + 2}) if found[best, 0] > _CLEAR and found[best, 1] > 3 else seasons
