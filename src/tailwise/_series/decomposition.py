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
_KNOTS = (0.1, 0.3, 0.5, 0.7, 0.9)  # quantiles
_EVIDENCE_FOR_BEND = 15.0  # twice the log of a likelihood ratio, at the effective sample size
_LEAST_GAIN = 0.015  # the share of the squared errors that a bend must remove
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
    season: int
    """The one that is taken out before the coefficients are estimated."""
    partials_out: bool
    """Whether it is taken out of the columns too, or else backfitted, which understates a seasonal column's effect."""


def _departures(x: np.ndarray, design: np.ndarray, season: int, partials_out: bool) -> tuple[np.ndarray, np.ndarray]:
    """Of the windows and of the columns, from their local levels and, if it is partialled out, from the season."""
    length = x.shape[1]
    width = season * -(-26 // season) * (7 if season == 24 else 1)

    def departure(rows: np.ndarray) -> np.ndarray:
        rest = detrended(rows, width)
        if partials_out and season > 1:
            rest -= repeated(mean(by_phase(rest, season), axis=1), length)
        return np.nan_to_num(rest)

    masked = np.where((x == x)[:, None], design, np.nan)
    return departure(x), departure(masked.reshape(-1, length)).reshape(design.shape)


def _coefficients(x: np.ndarray, design: Design) -> np.ndarray:
    """A ridge regression for each window."""
    residuals, columns = _departures(x, design.values, design.season, design.partials_out)
    gram = columns @ columns.swapaxes(1, 2) + _RIDGE * np.eye(len(design.usual))
    found = np.linalg.solve(gram, columns @ residuals[..., None] + _RIDGE * design.usual[:, None])[..., 0]
    return np.where(found * design.signs < 0, 0.0, found)


class Regression(NamedTuple):
    coefficients: np.ndarray
    deviance: float


def pooled_regression(x: np.ndarray, design: np.ndarray, season: int) -> Regression:
    """One regression for all windows."""
    return _adaptive_ridge(*_departures(x, design, season, partials_out=True), n_seen=(x == x).sum())


def _adaptive_ridge(residuals: np.ndarray, columns: np.ndarray, n_seen: int) -> Regression:
    """A clear effect is kept, and an uncertain one shrinks."""
    gram = np.einsum("wct,wdt->cd", columns, columns)
    moments = np.einsum("wct,wt->c", columns, residuals)
    ridge = np.full(len(gram), _RIDGE)
    for _ in range(_N_REWEIGHTINGS):
        found = np.linalg.solve(gram + np.diag(ridge), moments)
        noise = ((residuals - found @ columns) ** 2).sum() / max(n_seen - len(gram), 1)
        ridge = (noise / (found**2 + 1e-12)).clip(1e-3, 1e12)
    return Regression(found, n_seen * np.log(noise + 1e-300))


def spline_basis(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """The value and its excess over each knot, on a new last axis."""
    return np.concatenate([x[..., None], (x[..., None] - knots).clip(0)], -1)


def _deviance_with_slopes(y: np.ndarray, others: np.ndarray, x: np.ndarray, n_seen: int) -> float:
    """With a slope on x for each window."""
    x = x[:, None]
    stacked = np.concatenate([y[:, None], others], 1)
    stacked -= x * (stacked * x).sum(2, keepdims=True) / ((x**2).sum(2, keepdims=True) + 1e-12)
    return _adaptive_ridge(stacked[:, 0], stacked[:, 1:], n_seen).deviance


def fit_spline(y: np.ndarray, x: np.ndarray, others: np.ndarray, season: int) -> list[list[float]] | None:
    """The knots and the coefficients of x's effect, scaled to a deviation of 1, or None if a line does as well.

    Each window has its own multiple of either, or series that differ in slope would look like one bend.
    """
    seen = x[(x == x) & (y == y)]
    if len(np.unique(seen)) <= 2:
        return None
    knots = np.unique(np.quantile(seen, _KNOTS))
    knots = knots[(knots > seen.min()) & (knots < seen.max())]
    basis = spline_basis(x, knots).swapaxes(1, 2)
    basis = np.nan_to_num(basis - mean(basis)[..., None])
    residuals, columns = _departures(y, np.concatenate([others, basis], 1), season, partials_out=True)
    n_seen = (y == y).sum()
    pooled = _adaptive_ridge(residuals, columns, n_seen).coefficients
    errors = residuals - pooled @ columns
    autocorrelation = max((errors[:, 1:] * errors[:, :-1]).sum() / ((errors**2).sum() + 1e-300), 0)
    rest, own = np.split(columns, [others.shape[1]], 1)
    coefficients = pooled[others.shape[1] :]
    line, bent = (_deviance_with_slopes(residuals, rest, one, n_seen) for one in (own[:, 0], coefficients @ own))
    evidence = line - bent - len(knots)
    if evidence * (1 - autocorrelation) / (1 + autocorrelation) < _EVIDENCE_FOR_BEND or evidence < _LEAST_GAIN * n_seen:
        return None
    deviation = np.sqrt(((coefficients @ basis) ** 2).sum() / (x == x).sum())
    return [knots.tolist(), (coefficients / deviation).tolist()]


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
    backfits = design.season > 1 and not design.partials_out
    for _ in range(1 + backfits if len(design.usual) else 0):
        seasonal = repeated(seasonal_indices(x - effects, design.season)[0], x.shape[1]) if backfits else 0.0
        coefficients = _coefficients(x - seasonal, design)
        effects = (coefficients[:, None] @ design.values)[:, 0]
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
