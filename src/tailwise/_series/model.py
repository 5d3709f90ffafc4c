"""A fitted forecaster: a table model of lagged rows, pooled with the smoothing forecast and calibrated by lead."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd

from tailwise._data.columns.schema import Rows
from tailwise._data.target.stats import Kind
from tailwise._model.fitted import Model
from tailwise._model.output import EnsembleOutput
from tailwise._series import placing, smoothing_distribution
from tailwise._series.dependence import Dependence
from tailwise._series.features import FeaturePlan, Features
from tailwise._series.layout import Layout
from tailwise._series.pretrained import DECILES, Guide
from tailwise._series.smoothing import SmoothingForecast
from tailwise.distributions import Clipped, Distribution, Mixture

SCALE = "plain forecast"
"""The column of the smoothing forecast, by its name in saved models."""
_FURTHEST = 1.5  # nats


def bands(leads: np.ndarray) -> np.ndarray:
    """Leads are calibrated together in these: 1, 2 to 3, 4 to 7 and so on."""
    return np.log2(leads).astype(int)


def as_table(features: Features, layout: Layout) -> pd.DataFrame:
    """The estimator's rows."""
    columns: dict[str, object] = {**features.values, SCALE: features.smoothing.scale}
    for role, names in (("known", layout.known), ("static", layout.static), ("past", layout.past)):
        for name in filter(layout.n_levels, names):
            columns[f"{role} {name}"] = pd.Categorical(features.values[f"{role} {name}"])
    return pd.DataFrame(columns)


@dataclass(frozen=True)
class SeriesModel:
    layout: Layout
    plan: FeaturePlan
    bounds: list[float | None]
    model: Model
    """Of counts, with the smoothing forecast as their exposure, or else of the label relative to it."""
    factors: list[float] = field(default_factory=lambda: [1.0])
    """For each band of leads, what multiplies the model's own spread."""
    dependence: Dependence | None = None
    guide: Guide | None = None
    last_time: str | None = None
    """Of the labels that it was trained on."""
    network_share: float = 1.0
    """The estimator's weight in the pool. The smoothing forecast's own distribution has the rest."""
    plain_factors: list[float] = field(default_factory=lambda: [1.0])
    """As `factors`, for the smoothing forecast's distribution."""

    @property
    def kind(self) -> Kind:
        return self.model.target.kind

    @property
    def naive_season(self) -> int:
        """What the seasonal naive forecast repeats: the calendar's season, whether or not the model uses it."""
        return max([self.plan.main_season, *(season for season in self.layout.clock.seasons if season <= 200)])

    def rows(self, features: Features) -> Rows:
        return self.model.schema.read(as_table(features, self.layout))

    def output(self, features: Features, leads: np.ndarray) -> "SeriesOutput":
        rows = self.rows(features)
        return SeriesOutput(self, self.model.output(rows), rows, features.smoothing, leads)


@dataclass(frozen=True)
class SeriesOutput:
    """The pool of the estimator and the smoothing forecast, for some forecasts, on the target's own scale."""

    fitted: SeriesModel
    output: EnsembleOutput
    rows: Rows
    smoothing: SmoothingForecast
    leads: np.ndarray

    def __getitem__(self, picked: np.ndarray) -> "SeriesOutput":
        return SeriesOutput(
            self.fitted, self.output[picked], self.rows[picked], self.smoothing.take(picked), self.leads[picked]
        )

    def ood_score(self) -> np.ndarray:
        return self.fitted.model.ood_score(self.rows, self.output)

    def gaps_to(self, centres: np.ndarray) -> np.ndarray:
        """The shift for `moved` that brings the mean of the deciles to these centres."""
        own = self.distribution.ppf(np.reshape(DECILES, (-1, 1))).mean(0)
        if self.fitted.plan.is_signed:
            return np.nan_to_num((centres - own) / self.smoothing.scale)
        least = 0.3 if self.fitted.kind == "count" else 0.05 * self.smoothing.scale
        return np.nan_to_num(np.log((centres.clip(0) + least) / (own + least))).clip(-_FURTHEST, _FURTHEST)

    def moved(self, shift: np.ndarray) -> "SeriesOutput":
        """The shift is in units of each row's scale or, if the target is never negative, of the log."""
        smoothing = self.smoothing
        if self.fitted.plan.is_signed:
            return replace(self, smoothing=smoothing._replace(centre=smoothing.centre + shift * smoothing.scale))
        smoothing = smoothing._replace(scale=smoothing.scale * np.exp(shift))
        if self.fitted.kind != "count":
            return replace(self, smoothing=smoothing)
        rows = Rows(self.rows.n, self.rows.values | {SCALE: smoothing.scale})
        return replace(self, output=self.fitted.model.output_of(self.output.raw, rows), rows=rows, smoothing=smoothing)

    def _by_lead(self, factors: list[float]) -> np.ndarray:
        narrowing = 1 if self.fitted.guide is None else self.fitted.guide.factor
        return narrowing * np.array(factors)[bands(self.leads).clip(max=len(factors) - 1)]

    @cached_property
    def _factors(self) -> np.ndarray:
        return self._by_lead(self.fitted.factors)

    @cached_property
    def _parts(self) -> list[tuple[np.ndarray, EnsembleOutput]]:
        spread = self.output.spread
        rows = {factor: np.flatnonzero(self._factors == factor) for factor in np.unique(self._factors)}
        spreads = {factor: replace(spread, factor=spread.factor * float(factor)) for factor in rows}
        return [(rows[factor], replace(self.output[rows[factor]], spread=spreads[factor])) for factor in rows]

    def _unplaced(self, rows: np.ndarray, factors: np.ndarray) -> Distribution:
        plan = self.fitted.plan
        found = smoothing_distribution.distribution(self.smoothing.take(rows), factors, plan.is_count, plan.is_signed)
        return Clipped(found, *self.fitted.bounds) if plan.is_count and self.fitted.bounds != [None, None] else found

    def smoothed(self, rows: np.ndarray, factors: np.ndarray) -> Distribution:
        """The smoothing forecast's own distribution, for these rows, with its deviations multiplied."""
        return self._placed(self._unplaced(rows, factors), rows)

    def _placed(self, distribution: Distribution, rows: np.ndarray) -> Distribution:
        fitted = self.fitted
        if fitted.kind == "count":
            return distribution
        ends = (
            np.broadcast_to(x[rows], distribution.shape[::-1]).T for x in (self.smoothing.centre, self.smoothing.scale)
        )
        placed = placing.stretched(distribution, *ends)
        low, high = fitted.bounds
        if not fitted.plan.is_signed and (low or 0) <= 0:
            low = 0.0 if self.output.support[0] < 0 else None
        return placed if low is None and high is None else Clipped(placed, low, high)

    @cached_property
    def distribution(self) -> Distribution:
        share = self.fitted.network_share
        factors = self._by_lead(self.fitted.plain_factors)
        if not share:
            return self.smoothed(np.arange(len(factors)), factors)
        parts = []
        for rows, output in self._parts:
            pooled = output.distribution
            if share < 1:
                pooled = Mixture([pooled, self._unplaced(rows, factors[rows])], [share, 1 - share])
            parts.append(self._placed(pooled, rows))
        return placing.joined(parts, np.unique(self._factors, return_inverse=True)[1])

    @cached_property
    def member_moments(self) -> np.ndarray:
        """Means and variances, as (2, rows, members). Each member is pooled with the smoothing forecast."""
        share = self.fitted.network_share
        network = np.zeros((2, len(self.leads), self.output.n_members))
        for rows, output in self._parts if share else ():
            network[:, rows] = placing.moments(self._placed(output.members, rows))
        if share == 1:
            return network
        smoothing = placing.moments(self.smoothed(np.arange(len(self.leads)), self._by_lead(self.fitted.plain_factors)))
        pooled = share * network + (1 - share) * smoothing[..., None]
        pooled[1] += share * (1 - share) * (network[0] - smoothing[0, :, None]) ** 2
        return pooled
