"""Calibration on validation forecasts: each learner's spread by lead, their weights, and a factor for later times."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy.special import ndtri

from tailwise._data.observations import Observations
from tailwise._series.dependence import normal_scores
from tailwise._series.model import SeriesModel, SeriesOutput, bands
from tailwise._series.requests import Requests
from tailwise.distributions import Distribution
from tailwise.metrics._inexact import log_likelihoods, pit_range
from tailwise.metrics._pit import pit_coverage

MAX_STEP = 0.5  # of a log factor
_COVERAGES = np.linspace(0.4, 0.95, 12)
_ROWS_PER_BAND = 2500
_ROWS_PER_SMOOTHED_BAND = 500
_ROWS_FOR_POOL = 4000
_FEW_ROWS = 100
_LOG_FACTORS = np.linspace(-0.9, 0.9, 10)
_USUAL_LOG_FACTOR = 0.1  # the deviation of its prior
_LEAST_SCORE = -8.0  # nats under the best, so that no one label decides
_SHARES = np.linspace(0.025, 0.975, 20)
_LABELS_FOR_HALF = 150  # with so many, the network has at most half of the weight
_SHARE_STEP = 0.1
_LATE_VARIANCE = 0.02  # of the prior on the log factor for the future
_SHARED_VARIANCE = 0.03  # of its estimate from one horizon, since all series are calm or volatile together


def excess(distribution: Distribution, observed: Observations) -> float:
    """The log of how many times too wide the intervals are, in a Gaussian's terms."""
    n = len(observed)
    covered = (n * pit_coverage(*pit_range(observed, distribution, 0.0), _COVERAGES) + _COVERAGES) / (n + 1)
    return float(np.log(ndtri((1 + covered) / 2) / ndtri((1 + _COVERAGES) / 2)).mean())


def n_independent(requests: Requests) -> float:
    """The effective sample size. Errors are correlated for one label, and for labels within a lead of each other."""
    return np.unique(requests.targets, axis=1).shape[1] / float(np.sqrt(requests.leads.mean()))


@dataclass(frozen=True)
class Calibration:
    validation: SeriesOutput
    observed: Observations
    requests: Requests
    is_late: np.ndarray
    """Whether the label is later than every row that its forecast's member trained on."""
    positions: np.ndarray
    """Of every label in the history."""
    rng: np.random.Generator

    def fit(self) -> SeriesModel:
        fitted = replace(
            self.validation.fitted, factors=self._network_factors(), plain_factors=self._smoothing_factors()
        )
        fitted = replace(fitted, network_share=self._network_share(replace(self.validation, fitted=fitted)))
        factor = self._late_factor(replace(self.validation, fitted=fitted))
        factors = {name: [round(x * factor, 2) for x in getattr(fitted, name)] for name in ("factors", "plain_factors")}
        return replace(fitted, **factors)  # type: ignore[arg-type]

    def _some(self, is_allowed: np.ndarray, most: int) -> np.ndarray:
        return np.sort(self.rng.permutation(np.flatnonzero(is_allowed))[:most])

    def _only(self, rows: np.ndarray) -> Requests:
        return self.requests.where(np.isin(np.arange(len(self.observed)), rows))

    def _network_factors(self) -> list[float]:
        """Each band's spread against that of all leads, which the estimator has calibrated already."""
        band = bands(self.validation.leads)
        sizes = np.bincount(band)
        logs = np.zeros(len(sizes))
        for number in np.flatnonzero(sizes) if band.any() and self.validation.output.recipe.calibrate else ():
            rows = self._some(band == number, _ROWS_PER_BAND)
            logs[number] = -excess(self.validation[rows].distribution, self.observed[rows])
        logs = np.where(sizes > 0, logs - np.average(logs, weights=sizes), 0)
        return np.exp((logs * sizes / (sizes + _FEW_ROWS)).clip(-MAX_STEP, MAX_STEP)).round(2).tolist()

    def _smoothing_factors(self) -> list[float]:
        """Each is the mean of its posterior, given its band's log scores."""
        band = bands(self.validation.leads)
        fine = np.linspace(_LOG_FACTORS[0], _LOG_FACTORS[-1], 91)
        logs = np.zeros(band.max() + 1)
        for number in np.unique(band):
            rows = self._some(band == number, _ROWS_PER_SMOOTHED_BAND)
            repeated = np.tile(rows, len(_LOG_FACTORS))
            tried = self.validation.smoothed(repeated, np.exp(_LOG_FACTORS).repeat(len(rows)))
            scores = log_likelihoods(self.observed[repeated], tried, 0.0).reshape(-1, len(rows))
            curve = np.polynomial.Polynomial.fit(_LOG_FACTORS, _relative(scores).mean(1), 4)
            posterior = n_independent(self._only(np.flatnonzero(band == number))) * curve(fine)
            posterior -= (fine / _USUAL_LOG_FACTOR) ** 2 / 2
            logs[number] = np.average(fine, weights=np.exp(posterior - posterior.max()))
        return np.exp(logs).tolist()

    def _network_share(self, validation: SeriesOutput) -> float:
        """By the log score, and less when the labels are few.

        The network then overfits their overlapping windows, which validation between training rows does not show.
        """
        rows = self._some(np.ones(len(self.observed), bool), _ROWS_FOR_POOL)
        alone = (
            replace(validation[rows], fitted=replace(validation.fitted, network_share=x)).distribution
            for x in (1.0, 0.0)
        )
        network, smoothing = np.exp(_relative(np.array([log_likelihoods(self.observed[rows], x, 0.0) for x in alone])))
        scores = np.log(_SHARES[:, None] * network + (1 - _SHARES[:, None]) * smoothing).mean(1)
        share = np.average(_SHARES, weights=np.exp(n_independent(self._only(rows)) * (scores - scores.max())))
        n_labels = self._effective_labels(validation[rows], rows)
        share *= n_labels / (n_labels + _LABELS_FOR_HALF)
        return round(_SHARE_STEP * round(share / _SHARE_STEP + 0.2), 2)

    def _effective_labels(self, validation: SeriesOutput, rows: np.ndarray) -> float:
        """Series that err together at one time count as fewer, by the design effect of a cluster sample."""
        series, positions = (part[rows] for part in self.requests.targets)
        scores = pd.DataFrame(
            np.transpose(normal_scores(*pit_range(self.observed[rows], validation.distribution, 0.0)))
        )
        cells = scores.groupby([positions, series]).sum()
        products, information = (cells.groupby(level=0).sum() ** 2).sum() - (cells**2).sum()
        correlation = np.clip(products / (information + 1), 0, 1)
        n_labels, n_times = len(self.positions), len(np.unique(self.positions))
        return n_labels / (1 + (n_labels / n_times - 1) * correlation)

    def _late_factor(self, validation: SeriesOutput) -> float:
        """How much wider the intervals must be after the training rows than between them."""
        if self.is_late.all() or not self.is_late.any():
            return 1.0
        samples = (self._some(is_allowed, _ROWS_FOR_POOL // 2) for is_allowed in (self.is_late, ~self.is_late))
        late, earlier = (excess(validation[rows].distribution, self.observed[rows]) for rows in samples)
        requests = self.requests.where(self.is_late)
        n_horizons = len(np.unique(requests.targets[1])) / validation.fitted.plan.horizon
        weight = _LATE_VARIANCE / (_LATE_VARIANCE + 1 / n_independent(requests) + _SHARED_VARIANCE / n_horizons)
        return float(np.exp(np.clip(weight * (earlier - late), -MAX_STEP, MAX_STEP)))


def _relative(scores: np.ndarray) -> np.ndarray:
    """Log scores, as (candidates, labels), against each label's best."""
    return (scores - scores.max(0)).clip(_LEAST_SCORE)
