"""Scores that are fair to censored and truncated labels."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tailwise._data.observations import Observations
from tailwise._data.target.follow_up import SurvivalCurve
from tailwise.distributions import Distribution
from tailwise.metrics._pit import pit_bounds

_LEAST_FOLLOWED = 0.05
_MAX_PAIRED = 4000
_LEAST_LOG = -700.0


def _edges(observations: Observations, distribution: Distribution) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    grid = distribution._grid
    low, high, entry = observations.edges(*((None, 0.0) if grid is None else (grid.origin, grid.step)))
    top = distribution.ppf(1)  # a label on a bound is censored there
    low = np.minimum(low, np.nextafter(top, -np.inf) if grid is None else top - grid.step / 2)
    return low, high, np.minimum(entry, low)


def _log_sf(distribution: Distribution, x: np.ndarray) -> np.ndarray:
    result = np.where(x > 0, -np.inf, 0.0)
    if len(rows := np.flatnonzero(np.isfinite(x))):
        result[rows] = distribution[rows].logsf(x[rows])
    return result


def pit_range(
    observations: Observations, distribution: Distribution, resolution: float
) -> tuple[np.ndarray, np.ndarray]:
    """The least and the greatest PIT that each label allows, given its entry."""
    pit = np.array(pit_bounds(observations.y, distribution, resolution))
    if not observations.is_fully_observed:
        *ends, entry = _edges(observations, distribution)
        is_exact = observations.is_exact
        with np.errstate(divide="ignore"):
            log_sf = np.log1p(-pit.clip(0, 1))
        for side, x in enumerate(ends):
            log_sf[side] = np.where(is_exact, log_sf[side], _log_sf(distribution, np.where(is_exact, np.inf, x)))
        pit = -np.expm1((log_sf - _log_sf(distribution, entry).clip(_LEAST_LOG)).clip(max=0))
    return pit[0], pit[1]


def log_likelihoods(observations: Observations, distribution: Distribution, resolution: float) -> np.ndarray:
    """The log density of an exact label, or the log probability of a censored one's range, given its entry."""
    low, high, entry = _edges(observations, distribution)
    grid = distribution._grid
    density = distribution.logpdf(observations.y) - (0.0 if grid is None else np.log(grid.step))
    is_instant = observations.is_exact & (observations.y == 0) & ~np.isfinite(density)
    is_exact = observations.is_exact & ~is_instant
    ends = (np.where(is_exact, np.inf, x) for x in (low, np.where(is_instant, resolution / 2, high)))
    over_low, over_high = (_log_sf(distribution, x).clip(2 * _LEAST_LOG) for x in ends)
    between = over_low + np.log(-np.expm1((over_high - over_low).clip(max=-1e-300)))
    return (np.where(is_exact, density, between) - _log_sf(distribution, entry).clip(_LEAST_LOG)).clip(_LEAST_LOG)


def draw_labels(observations: Observations, distribution: Distribution, rng: np.random.Generator) -> Observations:
    """Imputed labels: each censored one is drawn from its distribution, truncated to the range that it allows."""
    y = observations.y.copy()
    if len(rows := np.flatnonzero(~observations.is_exact)):
        part = distribution[rows]
        low, high, _ = _edges(observations[rows], part)
        most, least = (np.exp(_log_sf(part, x)) for x in (low, high))
        levels = (least + (most - least) * rng.random(len(rows))).clip(1e-12, 1 - 1e-12)
        floor = np.where(np.isinf(low), -np.inf, y[rows])
        y[rows] = part.isf(levels).clip(floor, observations[rows].ends[1])
    return replace(observations, y=y, low=None, high=None, entry=None)


class Brier(NamedTuple):
    terms: np.ndarray
    """For each row, integrated over the times."""
    baseline: float
    """Of the rows' own Kaplan–Meier curve."""
    times: np.ndarray
    """The times at which enough rows were still under observation."""


def is_right_censored(observations: Observations) -> bool:
    """Whether every label is exact or right-censored."""
    return bool((observations.is_exact | np.isinf(observations.ends[1])).all())


def brier(observations: Observations, times: np.ndarray, survival: np.ndarray) -> Brier | None:
    """With inverse probability of censoring weights (Graf and others, 1999). `survival` is (rows, times).

    It is None for interval labels and entries, which those weights do not allow for.
    """
    if not is_right_censored(observations) or observations.has_entries:
        return None
    low, high = observations.ends
    is_censored = np.isinf(high)
    # A row that is censored at some time was still followed when others ended at that time.
    lost = np.where(is_censored, np.nextafter(low, np.inf), np.nextafter(high, -np.inf))
    followed = SurvivalCurve.fit(lost, ~is_censored, observations.weight)
    usable = followed(times) >= _LEAST_FOLLOWED
    if not usable.any():
        return None
    times = times[usable]
    of_ended = (high[:, None] <= times) / followed(observations.y).clip(_LEAST_FOLLOWED)[:, None]
    of_going = (np.where(is_censored, low, np.nextafter(high, -np.inf))[:, None] >= times) / followed(times)

    def integrated(survival: np.ndarray) -> np.ndarray:
        losses = of_ended * survival**2 + of_going * (1 - survival) ** 2
        return np.trapezoid(losses, times) / np.ptp(times) if len(times) > 1 else losses[:, 0]

    baseline = np.average(integrated(SurvivalCurve.of(observations)(times)), weights=observations.weight)
    return Brier(integrated(survival[:, usable]), float(baseline), times)


def concordance(observations: Observations, predicted: np.ndarray) -> float:
    """Harrell's: of the pairs whose order is known, the share that `predicted` puts in that order. Ties are halved."""
    rows = np.random.default_rng(0).permutation(len(predicted))[:_MAX_PAIRED]
    some = observations[rows]
    low, high = some.ends
    predicted = predicted[rows]
    is_known = high[:, None] <= low
    if some.entry is not None:
        is_known &= high[:, None] > some.entry
    first, second = is_known.nonzero()
    if not len(first):
        return np.nan
    agreement = (np.sign(predicted[second] - predicted[first]) + 1) / 2
    return float(np.average(agreement, weights=some.weight[first] * some.weight[second]))


def survival_at(distribution: Distribution, times: np.ndarray) -> np.ndarray:
    """(rows, times). A row's mean over the times ranks it, even where its median lies past the last follow-up."""
    return 1 - distribution.cdf(times[:, None]).T
