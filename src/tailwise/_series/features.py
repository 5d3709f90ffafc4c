"""How windows become a smoothing forecast and the estimator's inputs, for forecasts from any origins.

All of it comes from one series' window, which ends at the origin, and from the known columns.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self, TypeVar

import numpy as np

from tailwise._series import decomposition
from tailwise._series.days import find_days
from tailwise._series.decomposition import mean
from tailwise._series.holidays import SHIFTS
from tailwise._series.inputs import inputs
from tailwise._series.layout import Layout
from tailwise._series.panel import Panel
from tailwise._series.requests import Requests
from tailwise._series.smoothing import SmoothingForecast, Windows, flagged_levels
from tailwise._utils import InputError

Result = TypeVar("Result")
_MAX_WINDOW = 1200
_LONGEST_READ = 3000
MAX_SEASON = 700
_CELLS_PER_CHUNK = 500_000
_SERIES_FOR_SEASONS = 150
_CELLS_READ = 60_000
_MAX_MAIN_SEASON = 200
_EVIDENCE_AGAINST_LOG = 4.0  # twice the log of a likelihood ratio


class Features(NamedTuple):
    values: dict[str, np.ndarray]
    smoothing: SmoothingForecast
    explanation: dict[str, np.ndarray]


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
    """How far the smoothing forecast goes from a flat level towards the extrapolated trend."""
    cycles: float = 3.0
    """The half-life of what a seasonal index remembers."""
    detrending: float = 1.0
    """The share of a window's slope that is taken out before its seasons are estimated."""
    spike_ratio: float = 10.0
    """A value this many times the next greatest in its window is an outlier, and does not move the level."""
    days: list[int] = field(default_factory=list)
    """The days of the month that stand out."""
    coefficients: list[float] = field(default_factory=list)
    """Of the regressors, over all series and times. Each window's own are shrunk towards them. Empty means zeros."""
    logged: list[str] = field(default_factory=list)
    """The known numbers whose effect is linear in their log, as a price's is under a constant elasticity."""
    curves: dict[str, list[list[float]]] = field(default_factory=dict)
    """For the known numbers whose effect bends, such as a temperature's, a linear spline's knots and coefficients."""
    max_regression_season: int = 30
    """It is greater for steps within a day. A year of weeks is left in, or it would take a yearly event's effect."""
    partials_out: bool = True
    """Whether the regression's season is taken out of the regressors, as it is out of the labels."""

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
        some = some[:: -(-len(some) // min(_SERIES_FOR_SEASONS, max(_CELLS_READ // longest, 10)))]

        def windows(values: np.ndarray) -> np.ndarray:
            return panel.window(values, some, last[some], min(longest, _LONGEST_READ))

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
        plan = cls(horizon, length, seasons, calendar, is_count, is_signed, unit, deviations, signs)
        if layout.clock.freq is not None and layout.clock.days < 1:
            plan = replace(plan, max_regression_season=_MAX_MAIN_SEASON)
        n_read = min(longest, max(_LONGEST_READ, _CELLS_READ // len(some)))
        whole = replace(plan, length=max(n_read, length))
        with np.errstate(invalid="ignore", divide="ignore"):
            for name in [name for name in layout.known if layout.ranges.get(name, [0])[0] > 0]:
                spreads = whole.deviations | {name: deviation(np.log(panel.columns[name]))}
                logged = replace(whole, logged=[*whole.logged, name], deviations=spreads)
                against = logged._deviance(panel, layout, some) - whole._deviance(panel, layout, some)
                whole = logged if against < _EVIDENCE_AGAINST_LOG else whole
            for name in [name for name in layout.known if name in deviations and name not in signs]:
                whole = whole._with_curve(panel, layout, some, name)
            return replace(whole._with_effects(panel, layout, some), length=length)

    def scaled(self, layout: Layout, name: str, values: np.ndarray) -> np.ndarray:
        """A known number as a regressor."""
        x = (np.log(values.clip(layout.limits(name)[0])) if name in self.logged else values) / self.deviations[name]
        if name not in self.curves:
            return x
        knots, coefficients = self.curves[name]
        return decomposition.spline_basis(x, np.array(knots)) @ coefficients

    def _with_curve(self, panel: Panel, layout: Layout, series: np.ndarray, name: str) -> Self:
        windows = self._whole_histories(panel, layout, series)
        x = self.scaled(layout, name, windows.window(panel.columns[name]))
        is_own = windows.regressors.names == name
        if not is_own.any():
            return self
        others = windows.regressors.past[:, ~is_own]
        curve = decomposition.fit_spline(windows.standard[0], x, others, self.regression_season)
        return self if curve is None else replace(self, curves=self.curves | {name: curve})

    def _whole_histories(self, panel: Panel, layout: Layout, series: np.ndarray) -> Windows:
        return Windows(self, panel, layout, Requests.next_steps(series, panel.span[1][series], self.length, 0))

    def _deviance(self, panel: Panel, layout: Layout, series: np.ndarray) -> float:
        return self._whole_histories(panel, layout, series).pooled_regression().deviance

    def _with_effects(self, panel: Panel, layout: Layout, series: np.ndarray) -> Self:
        """From these series' whole histories, so that a yearly event need not lie in a forecast's own window."""
        windows = self._whole_histories(panel, layout, series)
        residuals = decomposition.detrended(windows.parts.adjusted, 4 * max([7, *self.seasons[:1]]))
        plan = replace(self, days=find_days(residuals, windows.positions, panel.grid, layout.clock))
        windows = plan._whole_histories(panel, layout, series)
        if not len(signs := windows.regressors.signs):
            return plan
        found = windows.pooled_regression().coefficients
        return replace(plan, coefficients=np.where(found * signs < 0, 0.0, found).tolist())

    @property
    def main_season(self) -> int:
        """The one that a seasonal naive forecast repeats: a week of hours, but not a year of days."""
        return max((season for season in self.seasons if season <= _MAX_MAIN_SEASON), default=1)

    @property
    def regression_season(self) -> int:
        """The one that is taken out before effects are estimated, or a temperature would get the daily cycle's."""
        longest = min(self.max_regression_season, self.length // 3)
        return max((season for season in self.seasons if season <= longest), default=1)

    def known_coefficients(self, layout: Layout) -> list[tuple[str, int | None, float]]:
        """Each known column's name, a category's level or None, and the coefficient."""
        columns: list[tuple[str, int | None]] = []
        for name in layout.known:
            columns += (
                [(name, level) for level in flagged_levels(layout, name)] if layout.n_levels(name) else [(name, None)]
            )
        coefficients = self.coefficients[len(SHIFTS) * (layout.holidays is not None) :]
        return [(*column, x) for column, x in zip(columns, coefficients, strict=False)]

    def constrained(self, sign: int) -> list[str]:
        names = [name for name, own in self.signs.items() if own == sign]
        return [f"{kind} {name}" for name in names for kind in ("known", "departure of")]

    def _by_chunk(
        self, read: Callable[[Windows], Result], panel: Panel, layout: Layout, requests: Requests
    ) -> list[Result]:
        n_cells = self.length * (2 + len(layout.known)) // 2 + 8 * len(requests.leads) // len(requests.series)
        size = max(1, _CELLS_PER_CHUNK // n_cells)
        results = []
        for start in range(0, len(requests.series), size):
            rows = slice(*requests.window.searchsorted([start, start + size]))
            origins = (part[start : start + size] for part in requests[:3])
            chunk = Requests(*origins, requests.window[rows] - start, requests.leads[rows])  # type: ignore[call-arg]
            with np.errstate(invalid="ignore", divide="ignore"):
                results.append(read(Windows(self, panel, layout, chunk)))
        return results

    def smoothing(self, panel: Panel, layout: Layout, requests: Requests) -> SmoothingForecast:
        return SmoothingForecast(*np.hstack(self._by_chunk(Windows.forecast, panel, layout, requests)))

    def compute(self, panel: Panel, layout: Layout, requests: Requests) -> Features:
        def read(windows: Windows) -> Features:
            return Features(inputs(windows), windows.forecast(), windows.explanation())

        values, smoothing, explanations = zip(*self._by_chunk(read, panel, layout, requests), strict=True)
        joined = _joined(values)
        joined |= {name: joined[name].clip(low, high) for name, (low, high) in self.ranges.items()}
        return Features(joined, SmoothingForecast(*np.hstack(smoothing)), _joined(explanations))


def _joined(parts: tuple[dict[str, np.ndarray], ...]) -> dict[str, np.ndarray]:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _calendar_parts(layout: Layout, n_steps: int) -> list[str]:
    """A part is used only if the history covers a whole cycle of it, so that no forecast meets a new value."""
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
