"""A fitted forecaster: an ordinary model of lagged rows, and what turns its answers into forecasts."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tailwise._data.columns.schema import Rows
from tailwise._data.observations import Observations
from tailwise._data.target.stats import Kind
from tailwise._model.fitted import Model
from tailwise._model.output import EnsembleOutput, Uncertainty, split_variance
from tailwise._series import placing
from tailwise._series.dependence import Dependence
from tailwise._series.features import FeaturePlan, Features
from tailwise._series.layout import Layout
from tailwise._series.pretrained import DECILES, Guide
from tailwise.distributions import Clipped, Distribution

if TYPE_CHECKING:
    import torch

SCALE = "plain forecast"
_FURTHEST = 1.5  # nats


def bands(leads: np.ndarray) -> np.ndarray:
    """Leads are calibrated together in these: 1, 2 to 3, 4 to 7 and so on."""
    return np.log2(leads).astype(int)


def as_table(features: Features, layout: Layout) -> pd.DataFrame:
    """The estimator's rows."""
    columns: dict[str, object] = {**features.values, SCALE: features.scale}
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
    """Of counts, with the plain forecast as their exposure, or else of the label against the plain forecast."""
    factors: list[float] = field(default_factory=lambda: [1.0])
    """For each band of leads, what multiplies the model's own spread."""
    dependence: Dependence | None = None
    guide: Guide | None = None
    last_time: str | None = None
    """Of the labels that it was trained on."""

    @property
    def kind(self) -> Kind:
        return self.model.target.kind

    @property
    def naive_season(self) -> int:
        """What the seasonal naive forecast repeats: the calendar's season, whether or not the model uses it."""
        return max([self.plan.main_season, *(season for season in self.layout.clock.seasons if season <= 200)])

    def rows(self, features: Features) -> Rows:
        return self.model.schema.read(as_table(features, self.layout))

    def output(self, features: Features, leads: np.ndarray, device: "torch.device") -> "SeriesOutput":
        rows = self.rows(features)
        return SeriesOutput(self, self.model.output(rows, device), rows, features.centre, features.scale, leads)


@dataclass(frozen=True)
class SeriesOutput:
    """The estimator's output for some forecasts, on the target's own scale."""

    fitted: SeriesModel
    output: EnsembleOutput
    rows: Rows
    centre: np.ndarray
    scale: np.ndarray
    leads: np.ndarray

    def as_trained(self, observed: Observations) -> Observations:
        """Labels on the estimator's scale."""
        if self.fitted.kind == "count":
            return observed
        arrays = {name: x for name, x in observed.arrays().items() if name in ("y", "high")}
        scaled = replace(observed, **{name: (x - self.centre) / self.scale for name, x in arrays.items()})
        return scaled if observed.low is None else replace(scaled, low=np.nextafter(scaled.y, -np.inf))

    def __getitem__(self, picked: np.ndarray) -> "SeriesOutput":
        parts = (self.output, self.rows, self.centre, self.scale, self.leads)
        return SeriesOutput(self.fitted, *(part[picked] for part in parts))  # type: ignore[arg-type]

    def gaps_to(self, centres: np.ndarray) -> np.ndarray:
        """How far `moved` must go, for the mean of the deciles to meet these."""
        own = self.distribution.ppf(np.reshape(DECILES, (-1, 1))).mean(0)
        if self.fitted.plan.is_signed:
            return np.nan_to_num((centres - own) / self.scale)
        least = 0.3 if self.fitted.kind == "count" else 0.05 * self.scale
        return np.nan_to_num(np.log((centres.clip(0) + least) / (own + least))).clip(-_FURTHEST, _FURTHEST)

    def moved(self, shift: np.ndarray) -> "SeriesOutput":
        """Up by so many of each row's scale or, if the target is never negative, by so many nats."""
        if self.fitted.plan.is_signed:
            return replace(self, centre=self.centre + shift * self.scale)
        scale = self.scale * np.exp(shift)
        if self.fitted.kind != "count":
            return replace(self, scale=scale)
        rows = Rows(self.rows.n, self.rows.values | {SCALE: scale})
        return replace(self, output=self.fitted.model.output_of(self.output.raw, rows), rows=rows, scale=scale)

    @cached_property
    def _factors(self) -> np.ndarray:
        factors = np.array(self.fitted.factors) * (1 if self.fitted.guide is None else self.fitted.guide.factor)
        return factors[bands(self.leads).clip(max=len(self.fitted.factors) - 1)]

    @cached_property
    def _parts(self) -> list[tuple[np.ndarray, EnsembleOutput]]:
        spread = self.output.spread
        rows = {factor: np.flatnonzero(self._factors == factor) for factor in np.unique(self._factors)}
        spreads = {factor: replace(spread, factor=spread.factor * float(factor)) for factor in rows}
        return [(rows[factor], replace(self.output[rows[factor]], spread=spreads[factor])) for factor in rows]

    def _placed(self, distribution: Distribution, rows: np.ndarray) -> Distribution:
        fitted = self.fitted
        if fitted.kind == "count":
            return distribution
        ends = (np.broadcast_to(x[rows], distribution.shape[::-1]).T for x in (self.centre, self.scale))
        placed = placing.stretched(distribution, *ends)
        low, high = fitted.bounds
        if not fitted.plan.is_signed and (low or 0) <= 0:
            low = 0.0 if self.output.support[0] < 0 else None
        return placed if low is None and high is None else Clipped(placed, low, high)

    @cached_property
    def distribution(self) -> Distribution:
        parts = [self._placed(output.distribution, rows) for rows, output in self._parts]
        return placing.joined(parts, np.unique(self._factors, return_inverse=True)[1])

    @cached_property
    def member_moments(self) -> np.ndarray:
        """Means and variances, as (2, rows, members)."""
        moments = np.empty((2, len(self.leads), self.output.n_members))
        for rows, output in self._parts:
            moments[:, rows] = placing.moments(self._placed(output.members, rows))
        return moments

    @property
    def uncertainty(self) -> Uncertainty:
        return split_variance(*self.member_moments)
