"""The estimator's inputs for forecasts from any origins, and the plain forecast that its label is measured against.

Every input comes from one series' window, which ends at the origin, and from the known columns. Nearly all are free
of the series' scale, so one model serves series of any size.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from tailwise._series import decomposition, holidays, trend
from tailwise._series.decomposition import HALF_LIVES, by_phase, fading, mean
from tailwise._series.layout import Layout
from tailwise._series.panel import Panel
from tailwise._utils import InputError

_MAX_WINDOW = 1200
MAX_SEASON = 700
_MAX_FLAGS = 6
_MAX_REGRESSORS = 24
_CELLS_PER_CHUNK = 500_000
_SERIES_FOR_SEASONS = 150
_SHARPNESS = 10.0  # a level with 10% more error gets 1/e of the weight
_DAMPING = 0.3  # of the window's mean
_FLOOR = 0.15  # of the least amount that occurs
_FEWEST_FOR_SPIKE = 20
_SHARE_FLOOR = 0.02  # of the offset


def slack(horizon: int) -> int:
    """How many of its latest labels a series may lack, and still be forecast. Leads are trained so much further."""
    return max(horizon // 2, 3)


class Requests(NamedTuple):
    """Forecasts to make. The first three have an entry for each origin, and the others for each forecast."""

    series: np.ndarray
    origins: np.ndarray
    memory: np.ndarray
    """How many steps of the window are seen."""
    window: np.ndarray
    """Which origin it is from, in rising order."""
    leads: np.ndarray

    @property
    def targets(self) -> tuple[np.ndarray, np.ndarray]:
        """Each forecast's series and position."""
        return self.series[self.window], self.origins[self.window] + self.leads

    def where(self, kept: np.ndarray) -> "Requests":
        """These forecasts, and only the origins that they need."""
        used, window = np.unique(self.window[kept], return_inverse=True)
        return Requests(self.series[used], self.origins[used], self.memory[used], window, self.leads[kept])


class Features(NamedTuple):
    values: dict[str, np.ndarray]
    centre: np.ndarray
    scale: np.ndarray
    """The estimator predicts (y − centre) / scale. The centre is 0 for a target that is never negative."""


@dataclass(frozen=True)
class FeaturePlan:
    horizon: int
    length: int
    """Of a window."""
    seasons: list[int]
    calendar: list[str]
    is_count: bool
    is_signed: bool
    unit: float
    """A usual amount or a usual step, for a window that shows none."""
    deviations: dict[str, float]
    """Of the known and past-only numbers, within a series."""
    signs: dict[str, int]
    """Of the constrained columns."""
    ranges: dict[str, list[float]] = field(default_factory=dict)
    """Of the inputs that come from the labels, in training."""
    trend_share: float = 1.0
    """How far the plain forecast goes from a flat level towards the extrapolated trend."""

    @classmethod
    def fit(
        cls,
        panel: Panel,
        layout: Layout,
        horizon: int,
        is_count: bool,
        signs: dict[str, int],
        seasons: list[int] | None,
    ) -> Self:
        first, last = panel.span
        longest = int((last - first).max()) + 1
        some = np.argsort(first - last, kind="stable")[: max(len(panel) // 2, _SERIES_FOR_SEASONS)]
        some = some[last[some] >= 0]
        some = some[:: -(-len(some) // min(_SERIES_FOR_SEASONS, max(60_000 // longest, 10)))]

        def windows(values: np.ndarray) -> np.ndarray:
            return panel.window(values, some, last[some], min(longest, 3000))

        def deviation(values: np.ndarray) -> float:
            within = windows(values) - mean(windows(values))[:, None]
            return float(np.sqrt(np.nan_to_num(mean(within.ravel() ** 2))) or np.nanstd(values) or 1.0)

        rates = panel.y / panel.columns.get(layout.schema.exposure or "", 1.0)
        is_signed = bool(np.nanmin(rates) < 0)
        sizes = np.abs(np.diff(windows(rates))) if is_signed else rates
        unit = float(np.median(sizes[sizes > 0])) if (sizes > 0).any() else 1.0
        x = windows(rates) if is_signed else np.log(windows(rates) + 0.1 * mean(windows(rates))[:, None] + 1e-9 * unit)
        if seasons is None:
            seasons = decomposition.find_seasons(x, [one for one in layout.clock.seasons if one <= MAX_SEASON])
        elif seasons and max(seasons) >= longest:
            raise InputError(f"a season of {max(seasons)} steps needs a longer history than the longest, {longest}.")
        length = min(max([128, 4 * horizon, *(8 * season for season in seasons)]), _MAX_WINDOW, max(longest, 8))
        numbers = [name for name in layout.known + layout.past if not layout.n_levels(name)]
        deviations = {name: deviation(panel.columns[name]) for name in numbers}
        calendar = _calendar_parts(layout, int(last.max() - first.min()) + 1)
        return cls(horizon, length, seasons, calendar, is_count, is_signed, unit, deviations, signs)

    @property
    def main_season(self) -> int:
        """The one that a seasonal naive forecast repeats: a week of hours, but not a year of days."""
        return max((season for season in self.seasons if season <= 200), default=1)

    def constrained(self, sign: int) -> list[str]:
        names = [name for name, own in self.signs.items() if own == sign]
        return [f"{kind} {name}" for name in names for kind in ("known", "departure of")]

    def compute(self, panel: Panel, layout: Layout, requests: Requests) -> Features:
        size = max(1, _CELLS_PER_CHUNK // (self.length * (2 + len(layout.known)) // 2))
        parts = []
        for start in range(0, len(requests.series), size):
            rows = slice(*requests.window.searchsorted([start, start + size]))
            origins = (part[start : start + size] for part in requests[:3])
            chunk = Requests(*origins, requests.window[rows] - start, requests.leads[rows])  # type: ignore[call-arg]
            with np.errstate(invalid="ignore", divide="ignore"):
                parts.append(_Windows(self, panel, layout, chunk).features())
        values = {name: np.concatenate([part.values[name] for part in parts]) for name in parts[0].values}
        values |= {name: values[name].clip(low, high) for name, (low, high) in self.ranges.items()}
        return Features(values, np.concatenate([p.centre for p in parts]), np.concatenate([p.scale for p in parts]))


def _calendar_parts(layout: Layout, n_steps: int) -> list[str]:
    """A part is used only if the history has gone round it, so that no forecast meets a new value."""
    if layout.clock.freq is None:
        return []
    step = layout.clock.days
    parts = {
        "hour": (0.9, 2),
        "day_of_week": (6, 14),
        "day": (1.5, 180),
        "days_left": (1.5, 180),
        "day_of_year": (200, 690),
    }
    return [name for name, (longest, least) in parts.items() if step < longest and step * n_steps >= least]


@dataclass(frozen=True)
class _Windows:
    plan: FeaturePlan
    panel: Panel
    layout: Layout
    requests: Requests

    def _window(self, values: np.ndarray) -> np.ndarray:
        length = self.plan.length
        window = self.panel.window(values, self.requests.series, self.requests.origins, length)
        return np.where(np.arange(length, 0, -1) <= self.requests.memory[:, None], window, np.nan)

    def _ahead(self, values: np.ndarray, earlier: int = 0) -> np.ndarray:
        series, positions = self.requests.targets
        return self.panel.at(values, series, positions - earlier)

    def _each(self, values: np.ndarray) -> np.ndarray:
        """From one for each origin to one for each forecast."""
        return values[self.requests.window]

    @cached_property
    def _exposure(self) -> np.ndarray | None:
        return self.panel.columns.get(self.layout.schema.exposure or "")

    @cached_property
    def _rates(self) -> np.ndarray:
        x = self._window(self.panel.y)
        x = x if self._exposure is None else x / self._window(self._exposure)
        x = _without_spike(x, self.plan.is_count) if self.plan.trend_share and not self.plan.is_signed else x
        if self.panel.censored is None:
            return x
        is_censored = self._window(self.panel.censored) == 1  # an empty shelf must not look like a fall in demand
        usual = mean(np.where(is_censored, np.nan, x), fading(x.shape[1], 30))
        for window in np.flatnonzero(np.isnan(usual) & is_censored.any(1)):
            usual[window] = self._earlier_rate(self.requests.series[[window]], self.requests.origins[[window]])
        return np.where(is_censored, np.fmax(x, usual[:, None]), x)

    def _earlier_rate(self, series: np.ndarray, origin: np.ndarray) -> float:
        """The mean of the latest labels that were not censored, however long ago."""
        panel = self.panel
        assert panel.censored is not None
        length = int(origin[0] - panel.first[series[0]]) + 1
        y, flags = (panel.window(values, series, origin, length)[0] for values in (panel.y, panel.censored))
        y = y if self._exposure is None else y / panel.window(self._exposure, series, origin, length)[0]
        return float(mean(y[(flags == 0) & (y == y)][-30:]))

    @cached_property
    def _offset(self) -> np.ndarray:
        """What is added before logs are taken, so that the noise of small values does not drown the large ones."""
        return self._least + _DAMPING * mean(self._rates)

    @cached_property
    def _least(self) -> np.ndarray:
        """About the least amount that occurs."""
        x = self._rates
        if self.plan.is_count:
            return np.ones(len(x)) if self._exposure is None else 1 / mean(self._window(self._exposure))
        amount = np.nan_to_num(mean(np.where(x > 0, x, np.nan)), nan=self.plan.unit)
        return amount * (0.01 + mean(np.where(x == x, x < 0.01 * amount[:, None], np.nan)))

    @cached_property
    def _standard(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The windows on the scale where effects add up, with the centre and the unit that took them there."""
        x = self._rates
        if not self.plan.is_signed:
            logs = np.log(x + self._offset[:, None])
            centre = mean(logs)
            return logs - centre[:, None], centre, np.ones(len(x))
        centre = mean(x)
        steps = np.abs(np.diff(x))
        n_steps = (steps == steps).sum(1)
        usual = np.nan_to_num(mean(steps, fading(steps.shape[1], 60)))
        prior = np.where(n_steps < 8, self.plan.unit, 1e-3 * self.plan.unit * (usual == 0))
        unit = (n_steps * usual + prior) / (n_steps + (n_steps < 8))
        return (x - centre[:, None]) / unit[:, None], centre, unit

    def _regressors(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The known columns in the windows and ahead, less their means in the windows, and their constraints."""
        windows = [np.zeros((len(self._rates), 0, self.plan.length))]
        ahead = [np.zeros((len(self.requests.leads), 0))]
        signs = list[int]()
        if self.panel.holidays is not None:
            positions = self.requests.origins[:, None] + np.arange(1 - self.plan.length, 1)
            marks = 2 * self.panel.holidays_at(self.requests.series[:, None], positions).swapaxes(0, 1)
            usual = marks.mean(2)
            windows.append(marks - usual[..., None])
            ahead.append(2 * self.panel.holidays_at(*self.requests.targets).T - self._each(usual))
            signs += [0] * len(holidays.SHIFTS)
        for name in self.layout.known:
            past = self._window(self.panel.columns[name])[:, None]
            coming = self._ahead(self.panel.columns[name])[:, None]
            if n_levels := self.layout.n_levels(name):
                levels = np.arange(1, min(n_levels, _MAX_FLAGS + 1))
                past, coming = 2.0 * (past == levels[:, None]), 2.0 * (coming == levels)
            else:
                past, coming = past / self.plan.deviations[name], coming / self.plan.deviations[name]
            centre = mean(past)
            low, high = np.fmin.reduce(past, 2), np.fmax.reduce(past, 2)
            coming = coming.clip(self._each(1.5 * low - 0.5 * high), self._each(1.5 * high - 0.5 * low))
            windows.append(np.nan_to_num(past - centre[..., None]))
            ahead.append(np.nan_to_num(coming - self._each(centre)))
            signs += [self.plan.signs.get(name, 0)] * past.shape[1]
        kept = slice(_MAX_REGRESSORS)
        return np.concatenate(windows, 1)[:, kept], np.concatenate(ahead, 1)[:, kept], np.array(signs)[kept]

    def features(self) -> Features:
        plan = self.plan
        each = self._each
        leads = self.requests.leads
        x, centre, unit = self._standard
        design, coming, signs = self._regressors()
        parts = decomposition.decompose(x, plan.seasons, design, signs, plan.trend_share > 0)
        adjusted = parts.adjusted
        trials = sorted({1, -(-plan.horizon // 2)})
        levels, errors = decomposition.smoothed(adjusted, trials)
        least = errors.min(2)
        merit = np.exp(-_SHARPNESS * np.nan_to_num(errors / (least[..., None] + 1e-12) - 1).clip(0))
        best = (merit * levels).sum(2) / merit.sum(2)
        far = (np.log(leads) / np.log(max(trials[-1], 2))).clip(0, 1)
        level = each(best[0]) * (1 - far) + each(best[-1]) * far
        beyond = {}
        if plan.trend_share:
            gap = trend.extrapolate(adjusted, self.requests.window, leads, not plan.is_signed) - level
            beyond["extrapolation"] = gap
            level = level + plan.trend_share * gap
        indices = [index[self.requests.window, (leads - 1) % index.shape[1]] for index in parts.indices]
        effects = each(parts.coefficients) * coming
        base = level + sum(indices)

        own = {f"level {half_life:g}": each(one) - level for half_life, one in zip(HALF_LIVES, levels.T, strict=True)}
        own |= {f"lag {lag}": each(adjusted[:, -lag]) - level for lag in (1, 2, 3)}
        own["last"] = each(x[:, -1]) - base
        own["median"] = each(_median(adjusted[:, -13:])) - level
        own["age"] = each(np.log((x == x).sum(1).clip(max=16)))
        own["size"] = each(np.log(unit)) if plan.is_signed else base + each(centre)
        own |= {f"error {lead}": each(np.log(error + 1e-3)) for lead, error in zip(trials, least, strict=True)}
        own["persistence"] = each(np.log((errors[-1, :, -2] + 1e-3) / (errors[-1, :, 1] + 1e-3)))
        own["unrest"] = each(np.log(mean(np.abs(np.diff(adjusted)), fading(plan.length - 1, 4)) + 1e-3))
        own |= self._trends(adjusted) | beyond
        for season, index, share in zip(plan.seasons, indices, parts.shares, strict=True):
            own |= {f"season {season}": index, f"strength {season}": each(share)}
            own |= self._seasonal_lags(x - parts.effects, adjusted, season, base, level)
        own |= self._intermittence(base + each(centre))
        if len(signs):
            own["effects"] = effects[:, signs == 0].sum(1)
        values = {f"history: {name}": value for name, value in own.items()} | self._given()
        plain = (base + effects.sum(1).clip(*(-np.inf, np.inf) if plan.is_signed else (-4, 4))) * each(unit) + each(
            centre
        )
        exposure = 1.0 if self._exposure is None else self._ahead(self._exposure)
        if plan.is_signed:
            growth = np.nan_to_num(np.log((least[-1] + 0.1) / (least[0] + 0.1)) / np.log(max(trials[-1], 2)), nan=0.3)
            return Features(
                values, plain * exposure, each(unit) * np.sqrt(exposure) * leads ** each(growth.clip(0, 0.5))
            )
        offset = each(self._offset)
        return Features(
            values,
            np.zeros(len(leads)),
            ((np.exp(plain) - offset).clip(0) + _FLOOR * each(self._least) + _SHARE_FLOOR * offset) * exposure,
        )

    def _trends(self, adjusted: np.ndarray) -> dict[str, np.ndarray]:
        """How far a recent and a lasting slope would carry the level."""
        trends = {}
        for name, half_life in (("recent", 5.0), ("lasting", 30.0)):
            slope = decomposition.slope(adjusted, max(half_life, half_life * self.plan.horizon / 12), ridge=1)
            trends[f"{name} trend"] = self._each(slope) * self.requests.leads
        return trends

    def _seasonal_lags(
        self, x: np.ndarray, adjusted: np.ndarray, season: int, base: np.ndarray, level: np.ndarray
    ) -> dict[str, np.ndarray]:
        """What happened at the target's phase in the latest cycles that the origin has seen."""
        window = self.requests.window
        phase = (self.requests.leads - 1) % season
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

    def _intermittence(self, log_base: np.ndarray) -> dict[str, np.ndarray]:
        x = self._rates
        found = {}
        if self.panel.censored is not None:
            flags = self._window(self.panel.censored)
            found = {f"censored {life}": self._each(mean(flags, fading(x.shape[1], life))) for life in (1, 6, 40)}
        if self.plan.is_signed:
            return found
        is_zero = np.where(x == x, x == 0, np.nan)
        found |= {f"zeros {life}": self._each(mean(is_zero, fading(x.shape[1], life))) for life in (4, 40)}
        is_some = (x > 0)[:, ::-1]
        found["quiet"] = self._each(np.log1p(np.where(is_some.any(1), is_some.argmax(1), (x == x).sum(1))))
        for name, values in {"mean": mean(x, fading(x.shape[1], 15)), "peak": np.fmax.reduce(x, 1)}.items():
            found[name] = self._each(np.log(values + self._offset)) - log_base
        return found

    def _given(self) -> dict[str, np.ndarray]:
        """The lead, the calendar, and the user's other columns."""
        series, positions = self.requests.targets
        values = {"lead": self.requests.leads.astype(float)}
        times = self.panel.grid[positions]
        for part in self.plan.calendar:
            assert isinstance(times, pd.DatetimeIndex)
            derived = {"hour": times.hour + times.minute / 60, "days_left": times.days_in_month - times.day}
            values[part] = np.asarray(derived[part] if part in derived else getattr(times, part), float)
        if self.panel.holidays is not None:
            values |= dict(zip(holidays.SHIFTS, self.panel.holidays_at(series, positions), strict=True))
        values |= {f"static {name}": x[series] for name, x in self.panel.static.items()}
        for name in self.layout.known + self.layout.past:
            column = self.panel.columns[name]
            is_known = name in self.layout.known
            window = self._window(column)
            latest = self._ahead(column) if is_known else self._each(window[:, -1])
            values[f"{'known' if is_known else 'past'} {name}"] = latest
            if self.layout.n_levels(name):
                continue
            usual = self._each(mean(window, fading(self.plan.length, 15)))
            values[f"departure of {name}"] = latest - usual
            if not is_known:
                values |= {f"{name} at lag {lag}": self._each(window[:, -lag]) - usual for lag in (2, 3)}
            elif name not in self.plan.signs:
                values[f"{name} before"] = self._ahead(column, 1) - usual
        return values


def _without_spike(x: np.ndarray, is_count: bool) -> np.ndarray:
    """A value ten times all the others, such as one bulk order, becomes the window's next greatest."""
    second = np.sort(np.nan_to_num(x), 1)[:, -2:-1]
    is_long = (x == x).sum(1, keepdims=True) >= _FEWEST_FOR_SPIKE
    return np.where(is_long & (second > 0) & (x > 10 * (second + is_count)), second, x)


def _median(x: np.ndarray) -> np.ndarray:
    """NaN for a row with nothing, without NumPy's warning."""
    ordered = np.sort(x, 1)
    count = (x == x).sum(1, keepdims=True)
    return np.take_along_axis(ordered, np.hstack([(count - 1) // 2, count // 2]).clip(0), 1).mean(1)
