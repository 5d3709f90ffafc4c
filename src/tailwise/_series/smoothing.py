"""The smoothing forecast: exponential smoothing with seasons and a regression on the known columns."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tailwise._series import days, decomposition, holidays, trend
from tailwise._series.decomposition import fading, mean
from tailwise._series.layout import Layout
from tailwise._series.panel import Panel
from tailwise._series.requests import Requests

if TYPE_CHECKING:
    from tailwise._series.features import FeaturePlan

_MAX_LEVELS = 7
_MAX_REGRESSORS = 24
_SHARPNESS = 10.0  # a level with 10% more error gets 1/e of the weight
_DAMPING = 0.3  # of the window's mean
_FLOOR = 0.15  # of the least amount that occurs
_FEWEST_FOR_SPIKE = 20
_SHARE_FLOOR = 0.02  # of the offset
_LARGEST_EFFECT = 4.0  # nats
_OVERFIT = 0.6  # of one cycle's share of the errors, which the seasonal indices hide
_MAX_CYCLES = 8
_LEAST_VARIANCE = 1e-8


class SmoothingForecast(NamedTuple):
    """The estimator predicts (y − centre) / scale. The centre is 0 for a target that is never negative."""

    centre: np.ndarray
    scale: np.ndarray
    mean: np.ndarray
    """The smoothing forecast's own mean, on the estimator's scale, as is the deviation."""
    deviation: np.ndarray
    zeros: np.ndarray
    """The window's recent share of them."""

    def take(self, rows: np.ndarray) -> "SmoothingForecast":
        return SmoothingForecast(*(part[rows] for part in self))


class Regressors(NamedTuple):
    """Less their means in the windows. Each array has the regressors on its second axis."""

    past: np.ndarray
    coming: np.ndarray
    """Clipped to the window's own range, widened by half on each side."""
    beyond: np.ndarray
    """The part of the coming values that was clipped."""
    names: np.ndarray
    """Of the part of an explanation to which each belongs."""
    signs: np.ndarray


class Levels(NamedTuple):
    """Exponentially weighted means, which forecast no trend."""

    each: np.ndarray
    """(windows, half-lives)"""
    errors: np.ndarray
    """(trial leads, windows, half-lives)"""
    best: np.ndarray
    """(trial leads, windows)"""


@dataclass(frozen=True)
class Windows:
    """Each is one series' latest steps, up to an origin."""

    plan: "FeaturePlan"
    panel: Panel
    layout: Layout
    requests: Requests

    def window(self, values: np.ndarray) -> np.ndarray:
        length = self.plan.length
        window = self.panel.window(values, self.requests.series, self.requests.origins, length)
        return np.where(np.arange(length, 0, -1) <= self.requests.memory[:, None], window, np.nan)

    def ahead(self, values: np.ndarray, earlier: int = 0) -> np.ndarray:
        series, positions = self.requests.targets
        return self.panel.at(values, series, positions - earlier)

    def each(self, values: np.ndarray) -> np.ndarray:
        """From one for each origin to one for each forecast."""
        return values[self.requests.window]

    @cached_property
    def positions(self) -> np.ndarray:
        return (self.requests.origins[:, None] + np.arange(1 - self.plan.length, 1)).clip(0)

    @cached_property
    def _exposure(self) -> np.ndarray | None:
        return self.panel.columns.get(self.layout.schema.exposure or "")

    @cached_property
    def _coming_exposure(self) -> np.ndarray | float:
        return 1.0 if self._exposure is None else self.ahead(self._exposure)

    @cached_property
    def rates(self) -> np.ndarray:
        x = self.window(self.panel.y)
        x = x if self._exposure is None else x / self.window(self._exposure)
        x = x if self.plan.is_signed else _without_spike(x, self.plan.spike_ratio, self.plan.is_count)
        if self.panel.censored is None:
            return x
        is_censored = self.window(self.panel.censored) == 1  # an empty shelf must not look like a fall in demand
        usual = mean(np.where(is_censored, np.nan, x), fading(x.shape[1], 30))
        for window in np.flatnonzero(np.isnan(usual) & is_censored.any(1)):
            usual[window] = self._earlier_rate(self.requests.series[[window]], self.requests.origins[[window]])
        return np.where(is_censored & (x == x), np.fmax(x, usual[:, None]), x)

    def _earlier_rate(self, series: np.ndarray, origin: np.ndarray) -> float:
        """The mean of the latest labels that were not censored, however long ago."""
        panel = self.panel
        assert panel.censored is not None
        length = int(origin[0] - panel.first[series[0]]) + 1
        y, flags = (panel.window(values, series, origin, length)[0] for values in (panel.y, panel.censored))
        y = y if self._exposure is None else y / panel.window(self._exposure, series, origin, length)[0]
        return float(mean(y[(flags == 0) & (y == y)][-30:]))

    @cached_property
    def offset(self) -> np.ndarray:
        """What is added before logs are taken, so that the noise of small values does not dominate."""
        return self._least + _DAMPING * mean(self.rates)

    @cached_property
    def _least(self) -> np.ndarray:
        """About the least amount that occurs."""
        x = self.rates
        if self.plan.is_count:
            return np.ones(len(x)) if self._exposure is None else 1 / mean(self.window(self._exposure))
        amount = np.nan_to_num(mean(np.where(x > 0, x, np.nan)), nan=self.plan.unit)
        return amount * (0.01 + mean(np.where(x == x, x < 0.01 * amount[:, None], np.nan)))

    @cached_property
    def standard(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The windows on the scale where effects add up, with the centre and the unit that took them there."""
        x = self.rates
        if not self.plan.is_signed:
            logs = np.log(x + self.offset[:, None])
            centre = mean(logs)
            return logs - centre[:, None], centre, np.ones(len(x))
        centre = mean(x)
        steps = np.abs(np.diff(x))
        n_steps = (steps == steps).sum(1)
        usual = np.nan_to_num(mean(steps, fading(steps.shape[1], 60)))
        prior = np.where(n_steps < 8, self.plan.unit, 1e-3 * self.plan.unit * (usual == 0))
        unit = (n_steps * usual + prior) / (n_steps + (n_steps < 8))
        return (x - centre[:, None]) / unit[:, None], centre, unit

    @cached_property
    def regressors(self) -> Regressors:
        """Holidays, the known columns, and days of the month. A flag counts double, as its deviation is at most ½."""
        series, targets = self.requests.targets
        groups = []
        if self.panel.holidays is not None:
            past = self.panel.holidays_at(self.requests.series[:, None], self.positions).swapaxes(0, 1)
            groups.append(self._marks(holidays.NAME, past, self.panel.holidays_at(series, targets).T))
        groups += map(self._known, self.layout.known)
        marks = days.marks(self.plan.days, self.panel.grid, self.layout.clock)
        groups.append(self._marks("day of the month", marks[:, self.positions].swapaxes(0, 1), marks[:, targets].T))
        joined = (np.concatenate(part, min(part[0].ndim - 1, 1)) for part in zip(*groups, strict=True))
        return Regressors(*(x[:, :_MAX_REGRESSORS] if x.ndim > 1 else x[:_MAX_REGRESSORS] for x in joined))

    def _marks(self, name: str, past: np.ndarray, coming: np.ndarray) -> Regressors:
        usual = past.mean(2)
        coming = 2 * (coming - self.each(usual))
        n_marks = past.shape[1]
        return Regressors(2 * (past - usual[..., None]), coming, 0 * coming, np.full(n_marks, name), np.zeros(n_marks))

    def _known(self, name: str) -> Regressors:
        past = self.window(self.panel.columns[name])[:, None]
        coming = self.ahead(self.panel.columns[name])[:, None]
        if self.layout.n_levels(name):
            levels = np.array(flagged_levels(self.layout, name))
            past, coming = 2.0 * (past == levels[:, None]), 2.0 * (coming == levels)
            trained = coming
        else:
            scaled = partial(self.plan.scaled, self.layout, name)
            past, coming, trained = scaled(past), scaled(coming), scaled(coming.clip(*self.layout.limits(name)))
        centre = mean(past)
        low, high = np.fmin.reduce(past, 2), np.fmax.reduce(past, 2)
        reach = self.each(1.5 * low - 0.5 * high), self.each(1.5 * high - 0.5 * low)
        return Regressors(
            np.nan_to_num(past - centre[..., None]),
            np.nan_to_num(coming.clip(*reach) - self.each(centre)),
            np.nan_to_num(trained - trained.clip(*reach)),
            np.full(past.shape[1], name),
            np.full(past.shape[1], self.plan.signs.get(name, 0)),
        )

    @cached_property
    def _usual_coefficients(self) -> np.ndarray:
        return np.array(self.plan.coefficients or np.zeros(len(self.regressors.signs)))

    @cached_property
    def parts(self) -> decomposition.Decomposition:
        plan = self.plan
        design = decomposition.Design(
            self.regressors.past,
            self.regressors.signs,
            self._usual_coefficients,
            plan.regression_season,
            plan.partials_out,
        )
        return decomposition.decompose(self.standard[0], plan.seasons, design, plan.cycles, plan.detrending)

    def pooled_regression(self) -> decomposition.Regression:
        """Of all these windows, without their seasons."""
        rest = self.parts.adjusted + self.parts.effects
        return decomposition.pooled_regression(rest, self.regressors.past, self.plan.regression_season)

    @cached_property
    def effects(self) -> np.ndarray:
        """(forecasts, regressors). Beyond a window's own range, only the coefficients of all series say anything."""
        regressors = self.regressors
        return self.each(self.parts.coefficients) * regressors.coming + self._usual_coefficients * regressors.beyond

    @cached_property
    def indices(self) -> list[np.ndarray]:
        return [index[self.requests.window, (self.requests.leads - 1) % index.shape[1]] for index in self.parts.indices]

    @cached_property
    def trials(self) -> list[int]:
        """The leads at which levels are judged."""
        return sorted({1, -(-self.plan.horizon // 2)})

    @cached_property
    def levels(self) -> Levels:
        levels, errors = decomposition.smoothed(self.parts.adjusted, self.trials)
        merit = np.exp(-_SHARPNESS * np.nan_to_num(errors / (errors.min(2, keepdims=True) + 1e-12) - 1).clip(0))
        return Levels(levels, errors, (merit * levels).sum(2) / merit.sum(2))

    @cached_property
    def flat(self) -> np.ndarray:
        far = (np.log(self.requests.leads) / np.log(max(self.trials[-1], 2))).clip(0, 1)
        return self.each(self.levels.best[0]) * (1 - far) + self.each(self.levels.best[-1]) * far

    @cached_property
    def extrapolation(self) -> trend.Extrapolation:
        plan = self.plan
        requests = self.requests
        offsets = None if plan.is_signed else self.offset / np.exp(self.standard[1])
        return trend.extrapolate(self.parts.adjusted, requests.window, requests.leads, plan.horizon, offsets)

    @cached_property
    def level(self) -> np.ndarray:
        return self.flat + self.plan.trend_share * (self.extrapolation.value - self.flat)

    @cached_property
    def base(self) -> np.ndarray:
        """The forecast on the standard scale, before the regressors' effects."""
        return self.level + sum(self.indices)

    @cached_property
    def variance(self) -> np.ndarray:
        """On the standard scale. Seasonal indices are estimates too, and make the window's errors look small."""
        n_seen = (self.rates == self.rates).sum(1)
        seasonal_error = np.zeros(len(n_seen))
        for season, share in zip(self.plan.seasons, self.parts.shares, strict=True):
            seasonal_error = np.maximum(seasonal_error, share / (n_seen / season).clip(1.2, _MAX_CYCLES))
        seasonal_error = self.each(seasonal_error)
        found = self.extrapolation
        noise = found.noise / (1 - _OVERFIT * seasonal_error) ** 2
        return noise * (found.growth + 2 * seasonal_error) + found.trend_variance + _LEAST_VARIANCE

    def _rate(self, effects: np.ndarray, lift: np.ndarray | float = 0.0) -> np.ndarray:
        """From the standard scale, for a target that is never negative."""
        logs = self.base + effects.sum(1).clip(-_LARGEST_EFFECT, _LARGEST_EFFECT) + self.each(self.standard[1])
        return (np.exp(logs + lift) - self.each(self.offset)).clip(0)

    def forecast(self) -> SmoothingForecast:
        each = self.each
        exposure = self._coming_exposure
        variance = self.variance
        nothing = np.zeros(len(variance))
        if self.plan.is_signed:
            _, centre, unit = self.standard
            least = self.levels.errors.min(2) + 0.1
            power = np.nan_to_num(np.log(least[-1] / least[0]) / np.log(max(self.trials[-1], 2)), nan=0.3)
            growth = self.requests.leads ** each(power.clip(0, 0.5))
            centre = ((self.base + self.effects.sum(1)) * each(unit) + each(centre)) * exposure
            scale = each(unit) * np.sqrt(exposure) * growth
            return SmoothingForecast(centre, scale, nothing, np.sqrt(variance) / growth, nothing)
        offset = each(self.offset)
        floor = _FLOOR * each(self._least) + _SHARE_FLOOR * offset
        scale = (self._rate(self.effects) + floor) * exposure
        # A constrained column moves the scale alone, so that it moves every quantile the same way.
        free = self.effects[:, self.regressors.signs == 0]
        variance = variance.clip(max=1)
        rate = np.maximum(self._rate(free, variance / 2), floor / 4)
        size = self._rate(free) + floor
        weight = fading(self.plan.length, 40)
        usual = each(mean(self.rates, weight)) + floor
        zeros = each(mean(np.where(self.rates == self.rates, self.rates == 0, np.nan), weight))
        # A Poisson's part of the variance grows with the mean, and the rest with its square.
        relative = np.expm1(variance)
        poisson = np.minimum(self.plan.is_count * each(self._least) * usual / (usual + offset) ** 2, relative)
        variance = poisson * (usual + offset) ** 2 * rate / usual + (relative - poisson) * (rate + offset) ** 2
        # Absolute errors understate the spread of intermittent demand, which its changes show.
        changes = each(np.nan_to_num(mean(np.diff(self.rates) ** 2, weight[1:]))) / 2
        variance = np.maximum(variance, zeros * changes * rate / usual)
        peak = each(np.fmax.reduce(self.rates, 1)) + floor
        zeros = np.minimum(zeros, (1 - rate / peak).clip(0))  # or the amounts would exceed all that were seen
        return SmoothingForecast(nothing, scale, rate / size, np.sqrt(variance) / size, zeros)

    def explanation(self) -> dict[str, np.ndarray]:
        """The window's usual value and the parts, in the target's unit. Logs are shared out by their log mean."""
        share = self.plan.trend_share
        now = (1 - share) * self.flat + share * self.extrapolation.level
        parts = {"level": now, "trend": self.level - now}
        parts |= {f"season {season}": index for season, index in zip(self.plan.seasons, self.indices, strict=True)}
        names = self.regressors.names
        for name in dict.fromkeys([*names.tolist(), *self.layout.known]):
            is_taken = name in (*parts, "step", "base", "other", "mean")
            parts[f"{name} (known)" if is_taken else name] = self.effects[:, names == name].sum(1)
        base, unit = map(self.each, self.standard[1:])
        if not self.plan.is_signed:
            total = sum(parts.values())
            lift = self.extrapolation.noise.clip(max=1) / 2  # from a median to a mean
            usual = (np.exp(base + lift) - self.each(self.offset)).clip(0)
            unit = np.where(np.abs(total) > 1e-6, (self._rate(self.effects, lift) - usual) / total, np.exp(base))
            base = usual
        parts = {"base": base} | {name: unit * part for name, part in parts.items()}
        return {name: part * self._coming_exposure for name, part in parts.items()}


def flagged_levels(layout: Layout, name: str) -> list[int]:
    """Those of a known category that are regressors."""
    return list(range(1, min(layout.n_levels(name), _MAX_LEVELS)))


def _without_spike(x: np.ndarray, ratio: float, is_count: bool) -> np.ndarray:
    """A value so many times all the others, such as one bulk order, becomes the window's next greatest."""
    second = np.sort(np.nan_to_num(x), 1)[:, -2:-1]
    is_long = (x == x).sum(1, keepdims=True) >= _FEWEST_FOR_SPIKE
    return np.where(is_long & (second > 0) & (x > ratio * (second + is_count)), second, x)
