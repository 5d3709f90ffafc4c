"""New products, forecast from how the series with similar static columns began.

A series' first steps are its own level, times what all series did at those times, times the usual climb after a launch.
The level is a Gaussian process of the static columns, whose leave-one-out errors give the spread.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import scipy

from tailwise._series import placing
from tailwise._series.decomposition import mean
from tailwise._series.model import SeriesModel
from tailwise._series.panel import Panel
from tailwise.distributions import Clipped, Distribution, LogNormal, Mixture, NegativeBinomial, Normal, ZeroInflated

FEWEST_OTHERS = 3
_MAX_OTHERS = 1000
_NOISES = (0.03, 0.1, 0.3, 1.0, 3.0, 30.0)  # a series' own variance, over that of each static column
_RANK_WIDTH = 0.25
_MOST_ZEROS = 0.99
_LEAST_COMMON = 0.02
_FEW_LAUNCHES = 1
_N_ROUNDS = 10
_LARGEST_DEPARTURE = 3.0  # of a known column, in its deviations


class Cells(NamedTuple):
    series: np.ndarray
    positions: np.ndarray
    values: np.ndarray


class _Regression(NamedTuple):
    weights: np.ndarray
    """(new series, others): the prediction is this average of the others' values."""
    errors: np.ndarray
    """Of each of the others, had it been left out."""


@dataclass(frozen=True)
class Launches:
    """For each forecast of a new series."""

    fitted: SeriesModel
    means: np.ndarray
    lasting: np.ndarray
    """The variance of its series' level: of its log, unless the target is signed."""
    passing: np.ndarray
    """That of each step about the level, likewise. A count has a Poisson's noise as well."""
    zeros: np.ndarray
    """The probability that an amount is 0."""

    @classmethod
    def fit(cls, fitted: SeriesModel, panel: Panel, series: np.ndarray, positions: np.ndarray, coming: Cells) -> Self:
        """`coming` has the other series' mean forecasts."""
        new, starts, place = np.unique(series, return_index=True, return_inverse=True)
        ages = positions - positions[starts][place]
        first, last = panel.span
        others = np.flatnonzero(last >= 0)
        others = others[np.argsort(-first[others], kind="stable")[:_MAX_OTHERS]]
        is_launch = first[others] > first.min()
        times = first[others, None] + np.arange(max(fitted.plan.horizon, ages.max() + 1))
        exposure = panel.columns.get(fitted.layout.schema.exposure or "", np.ones(len(panel.y)))
        y, sizes = (panel.at(x, others[:, None], times) for x in (panel.y, exposure))
        size = panel.at(exposure, series, positions) if fitted.layout.schema.exposure else np.ones(len(series))
        kernel = _kernel(fitted, panel, np.concatenate([new, others]), np.append(np.ones(len(new)), is_launch))
        if fitted.plan.is_signed:
            levels = mean(y / sizes)
            weights, errors = _regress(kernel, levels)
            passing = mean(((y / sizes - levels[:, None]) ** 2).ravel()) + 1e-12
            return cls(
                fitted, (weights @ levels)[place] * size, _variance(errors) * size**2, passing * size**2, 0 * size
            )
        common, climb = _shared_factors(panel, exposure, coming, 2 * times.shape[1])
        sizes = np.where(y == y, sizes * common[times.clip(max=len(common) - 1)], np.nan)
        sizes *= np.where(is_launch[:, None], climb[: times.shape[1]], 1.0)
        least = 0.5 if fitted.plan.is_count else 0.05 * fitted.plan.unit * mean(sizes)
        levels = (np.nansum(y, 1) + least) / np.nansum(sizes, 1)
        weights, errors = _regress(kernel, np.log(levels))
        is_zero = np.where(y == y, (y == 0) & (not fitted.plan.is_count), np.nan)
        expected = levels[:, None] * sizes / (1 - mean(is_zero).clip(max=_MOST_ZEROS))[:, None]
        expected = np.where(is_zero == 0, expected, np.nan)
        excess = np.nansum((y - expected) ** 2 / expected - fitted.plan.is_count, 1)
        alike = weights.clip(0) + 1 / len(others)  # noise is harder to tell than a level, so all series count
        passing = np.log1p((alike @ excess / (alike @ np.nansum(expected, 1) + 1e-300)).clip(1e-4))
        zeros = (alike @ mean(is_zero) / alike.sum(1)).clip(max=_MOST_ZEROS)
        logs = (weights @ np.log(levels))[place] + np.log(np.exp(errors).mean())
        logs += _effects(fitted, panel, others, times, weights[place], series, positions)
        means = np.exp(logs) * size * common[positions] * climb[ages]
        return cls(fitted, means, np.full(len(series), _variance(errors)), passing[place], zeros[place])

    @cached_property
    def distribution(self) -> Distribution:
        variance = self.lasting + self.passing
        whole: Distribution
        if self.fitted.plan.is_signed:
            whole = Normal(self.means, np.sqrt(variance))
        elif self.fitted.plan.is_count:
            # A log-normal rate has a longer tail than a gamma one, and half of the variance is given to each.
            nodes, weights = np.polynomial.hermite_e.hermegauss(7)
            rates = np.exp(np.sqrt(variance / 2) * nodes[:, None])
            rates *= self.means * weights.sum() / (weights @ rates)
            whole = Mixture([NegativeBinomial(rate, np.expm1(variance / 2)) for rate in rates], weights)
        else:
            whole = LogNormal(np.log(self.means / (1 - self.zeros)) - variance / 2, np.sqrt(variance))
            whole = ZeroInflated(whole, self.zeros)
        return whole if self.fitted.bounds == [None, None] else Clipped(whole, *self.fitted.bounds)

    @property
    def member_moments(self) -> np.ndarray:
        return placing.moments(self.distribution)[..., None]

    def ood_score(self) -> np.ndarray:
        """A series with no history is as far out of distribution as a series can be."""
        return np.ones(len(self.means))

    def __getitem__(self, picked: np.ndarray) -> "Launches":
        return Launches(self.fitted, *(x[picked] for x in (self.means, self.lasting, self.passing, self.zeros)))

    @property
    def persistence(self) -> np.ndarray:
        """The correlation between a series' steps."""
        noise = np.log1p(1 / self.means) if self.fitted.plan.is_count else 0.0
        return self.lasting / (self.lasting + self.passing + noise)


def _kernel(fitted: SeriesModel, panel: Panel, series: np.ndarray, is_launch: np.ndarray) -> np.ndarray:
    """Series are similar if they share a category's level, are close in a number's rank, or are both launches."""
    kernel = 1.0 * (is_launch[:, None] == is_launch)
    for name, values in panel.static.items():
        x = values[series]
        if fitted.layout.n_levels(name):
            kernel += x[:, None] == x
        else:
            ranks = scipy.stats.rankdata(x, nan_policy="omit") / len(x)
            kernel += np.nan_to_num(np.exp(-(((ranks[:, None] - ranks) / _RANK_WIDTH) ** 2) / 2))
    return kernel


def _regress(kernel: np.ndarray, values: np.ndarray) -> _Regression:
    """The new series come first in the kernel. The noise is the one with the least leave-one-out error."""
    n_others = len(values)
    kernel = kernel + 1e4  # a free intercept
    fits = []
    for noise in _NOISES:
        inverse = np.linalg.inv(kernel[-n_others:, -n_others:] + noise * np.eye(n_others))
        weights = kernel[:-n_others, -n_others:] @ inverse
        errors = inverse @ (values - values.mean()) / inverse.diagonal()
        fits.append(_Regression(weights + (1 - weights.sum(1, keepdims=True)) / n_others, errors))
    return min(fits, key=lambda fit: (fit.errors**2).sum())


def _variance(errors: np.ndarray) -> float:
    """A little over that of the errors, as a Student's distribution has it."""
    return float((errors**2).sum() / max(len(errors) - 2, 1)) + 1e-12


def _shared_factors(panel: Panel, exposure: np.ndarray, coming: Cells, n_ages: int) -> tuple[np.ndarray, np.ndarray]:
    """One for each position, and one for each of a launch's first steps, by iterative proportional fitting.

    The first have the seasons and any other shared change. The second are drawn towards 1 when launches are few.
    """
    series, positions = (np.append(seen, later) for seen, later in zip(panel.labelled, coming[:2], strict=True))
    rates = np.append(panel.at(panel.y, *panel.labelled), coming.values)
    rates /= np.nan_to_num(panel.at(exposure, series, positions), nan=1.0)
    first = panel.span[0]
    ages = np.where(first[series] > first.min(), positions - first[series], n_ages).clip(max=n_ages)
    usual = np.bincount(series, rates) / np.bincount(series).clip(1)
    weight = np.where(usual > 0, usual, np.inf)[series] ** -0.5
    codes = (series, positions, ages)
    factors = [np.ones(size) for size in (len(panel), len(panel.grid), n_ages + 1)]
    trust = np.bincount(ages, minlength=n_ages + 1)
    trust = np.append(trust[:-1] / (trust[:-1] + _FEW_LAUNCHES), 0)
    for _ in range(_N_ROUNDS):
        for k, code in enumerate(codes):
            others = factors[k - 1][codes[k - 1]] * factors[k - 2][codes[k - 2]]
            seen, expected = (np.bincount(code, x * weight, len(factors[k])) for x in (rates, others))
            factors[k] = np.where(expected > 0, seen / expected.clip(1e-300), 1.0)
        factors[2] = 1 + trust * (factors[2] - 1)
    return factors[1].clip(_LEAST_COMMON), factors[2]


def _effects(
    fitted: SeriesModel,
    panel: Panel,
    others: np.ndarray,
    times: np.ndarray,
    weights: np.ndarray,
    series: np.ndarray,
    positions: np.ndarray,
) -> np.ndarray:
    """Of the known columns, as far as they depart from those of similar series' first steps."""
    total = np.zeros(len(series))
    for name, level, coefficient in fitted.plan.known_coefficients(fitted.layout):
        theirs, own = (panel.at(panel.columns[name], *at) for at in ((others[:, None], times), (series, positions)))
        if level is None:
            theirs, own = (fitted.plan.scaled(fitted.layout, name, x) for x in (theirs, own))
        else:
            theirs, own = (2.0 * (x == level) for x in (theirs, own))
        usual = np.nan_to_num(mean(theirs), nan=float(mean(theirs.ravel())))
        total += coefficient * np.nan_to_num(own - weights @ usual).clip(-_LARGEST_DEPARTURE, _LARGEST_DEPARTURE)
    return total
