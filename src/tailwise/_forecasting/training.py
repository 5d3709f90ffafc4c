"""From a history to a `SeriesModel`: lagged rows, an ordinary fit, and then calibration by step and of the paths."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from tailwise._data.observations import Observations
from tailwise._encoders.media.hub import Pretrained
from tailwise._forecasting.sampling import FEWEST_FOR_LAGS, Blocks, calibration_requests, training_requests
from tailwise._methods.recipe import is_auto
from tailwise._model.config import FitConfig
from tailwise._model.fitted import Model
from tailwise._series.clock import shown
from tailwise._series.dependence import Dependence, Scores, normal_scores
from tailwise._series.features import FeaturePlan, Features, Requests
from tailwise._series.layout import Layout
from tailwise._series.model import SCALE, SeriesModel, SeriesOutput, as_table, bands
from tailwise._series.panel import Panel
from tailwise._series.pretrained import Guide, open_pipeline, tokens
from tailwise._training.fit import fit_model
from tailwise._training.prepare import prepare, read_table
from tailwise._training.spread import ScoredOutput
from tailwise._utils import InputError, ProgressCallback, counted, percent, warn
from tailwise.metrics._inexact import log_likelihoods, pit_range

_ROWS = {"low": 10_000, "medium": 30_000, "high": 100_000}
_TOKENS = {"low": 3000, "medium": 8000, "high": 24_000}
_USUAL_WEIGHT = 0.5
_WEIGHTS = np.arange(11) / 10
_ROWS_PER_SECOND = 500  # of a time limit
_CALIBRATION_SHARE = 0.2  # of a time limit, which is kept for the steps and the paths
_ROWS_PER_BAND = 2500
_OUTLYING = 30  # times as far from the plain forecast as one label in 200 is
_UPPER = "upper end"
_MANY_BEYOND = 0.05
_POWER = 0.5  # of its scale that a row counts by, since errors in large values cost more
_MAX_WEIGHT = 8.0
_FEW_ROWS = 100
_MAX_STEP = 0.5  # of a log factor
_ORIGINS_FOR_TREND = 1000
_TREND_SHARES = {0.02: 1, 0.25: 1, 0.5: 2, 0.75: 4, 1.0: 8}  # with their prior odds
_N_LEARNED = 6  # about so many numbers describe the errors
_MAX_GROUPINGS = 6
_MAX_GAP = 4.0  # nats, so that no one label decides


@dataclass(frozen=True)
class SeriesTrainer:
    panel: Panel
    layout: Layout
    config: FitConfig
    """For the estimator, but with the user's own kind and bounds."""
    device: torch.device
    rng: np.random.Generator
    on_progress: ProgressCallback

    @cached_property
    def _n_rows(self) -> int:
        return int(np.clip(self.config.deadline.left * _ROWS_PER_SECOND, 2000, _ROWS[self.config.effort]))

    def fit(self, horizon: int, signs: dict[str, int], seasons: list[int] | None, encoder: str | None) -> SeriesModel:
        self._check_length(horizon)
        source = None if encoder is None else Pretrained.find(encoder)
        if source is not None:
            open_pipeline(source, self.device)  # so that it fails before the long work
        self.on_progress("Building lags", 0)
        plan = FeaturePlan.fit(self.panel, self.layout, horizon, self.config.kind == "count", signs, seasons)
        requests = training_requests(self.panel, plan, self._n_rows, self.rng)
        if len(np.unique(requests.targets[1])) < 2:
            raise InputError("the history is too sparse: few labels follow another within the horizon. Check freq.")
        plan = replace(plan, trend_share=self._trend_share(plan, requests))
        features = plan.compute(self.panel, self.layout, requests)
        own = {name: x[x == x] for name, x in features.values.items() if name.startswith("history")}
        plan = replace(plan, ranges={name: [float(x.min()), float(x.max())] for name, x in own.items() if len(x)})
        blocks = Blocks.fit(requests.targets[1], horizon, self.rng)
        model = self._fit_estimator(plan, requests, features, blocks)
        fitted = SeriesModel(
            self.layout,
            plan,
            list(self.config.limits),
            model,
            last_time=shown(self.panel.grid[self.panel.span[1].max()]),
        )
        self.on_progress("Calibrating steps and paths", 0)
        groups = self._groups()
        requests = calibration_requests(self.panel, plan, list(groups.values()), self._n_rows // 2, self.rng)
        requests, held = self._held_out(fitted, requests, blocks)
        observed = self._observations(requests)
        held = replace(held, fitted=replace(fitted, factors=self._factors(held, observed)))
        scores = self._scores(held, observed, requests)
        fitted = replace(held.fitted, dependence=Dependence.fit(scores, groups, self.panel.names))
        return fitted if source is None else self._guided(fitted, source, held, observed, requests)

    def _trend_share(self, plan: FeaturePlan, requests: Requests) -> float:
        """By the plain forecast's errors. Short series keep the trend, and long ones can show that it misleads."""
        some = self.rng.permutation(len(requests.series))[:_ORIGINS_FOR_TREND]
        requests = requests.where(np.isin(requests.window, some))
        y = self.panel.at(self.panel.y, *requests.targets)
        shares = np.array(list(_TREND_SHARES))
        flat, full = (
            replace(plan, trend_share=one).compute(self.panel, self.layout, requests) for one in shares[[0, -1]]
        )
        way = ((shares - shares[0]) / np.ptp(shares))[:, None]
        plain = (
            flat.centre + way * (full.centre - flat.centre)
            if plan.is_signed
            else flat.scale * (full.scale / flat.scale) ** way
        )
        errors = np.abs(plain - y) @ flat.scale ** (_POWER - 1) + 1e-300
        n_independent = np.unique(requests.targets, axis=1).shape[1] / plan.horizon**0.5
        weights = (errors / errors.min()) ** -n_independent * list(_TREND_SHARES.values())
        return round(float(np.average(shares, weights=weights)), 2)

    def _groups(self) -> dict[str, np.ndarray]:
        """The static columns whose values several series share, the coarsest first."""
        groups = {name: self.panel.groups(name) for name in self.layout.static}
        sizes = {name: np.nanmax(codes) + 1 for name, codes in groups.items()}
        shared = sorted((name for name in groups if 1 < sizes[name] <= len(self.panel) / 2), key=sizes.__getitem__)
        return {name: groups[name] for name in shared[:_MAX_GROUPINGS]}

    def _check_length(self, horizon: int) -> None:
        longest = int(np.bincount(self.panel.labelled[0]).max())
        if longest < 4:
            raise InputError(f"some series must have at least 4 labels, but the longest has {longest}.")
        if longest < 2 * horizon:
            warn(
                f"the longest series has {longest} labels, and the horizon is {horizon}. The later steps cannot be "
                "checked, and their intervals may be too narrow. Give more history, or forecast fewer steps."
            )

    def _observations(self, requests: Requests) -> Observations:
        y = self.panel.at(self.panel.y, *requests.targets)
        if self.panel.censored is None:
            return Observations.of(y)
        is_censored = self.panel.at(self.panel.censored, *requests.targets) == 1
        return Observations.of(y, low=np.nextafter(y, -np.inf), high=np.where(is_censored, np.inf, y))

    def _fit_estimator(self, plan: FeaturePlan, requests: Requests, features: Features, blocks: Blocks) -> Model:
        observed = self._observations(requests)
        if np.isinf(observed.ends[1]).all():
            raise InputError(
                f"column {self.layout.censored!r} marks every label as censored, which leaves nothing to learn from."
            )
        kept = self._without_outliers(observed.y, features, requests)
        table = as_table(features, self.layout)
        if len(self.panel.labelled[0]) < FEWEST_FOR_LAGS:
            # Overlapping windows of so few labels are learned by heart, and held-out stretches do not show it.
            table = table.drop(columns=[name for name in table if name.startswith("history") or name in plan.calendar])
        config = replace(self.config, is_derived=True, increasing=plan.constrained(1), decreasing=plan.constrained(-1))
        y = observed.y
        high = observed.ends[1]
        if config.kind == "count":
            config = replace(config, exposure=SCALE)
        else:  # a bound lies elsewhere in each row, so labels on one are censored here
            least, most = config.limits
            high = (np.where(y == most, np.inf, high) - features.centre) / features.scale
            y = (np.where((y == least) & (plan.is_signed or least != 0), -np.inf, y) - features.centre) / features.scale
            table = table.drop(columns=SCALE)
            config = replace(config, bounds=None)
        if (high != y).any():
            table[_UPPER] = high
            config = replace(config, upper=_UPPER)
        block = blocks.of(requests.targets[1])[kept]
        fold = blocks.folds[block]
        cv = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]
        config = replace(config, cv=cv, started=config.started - _CALIBRATION_SHARE * (config.time_limit or 0))
        labels = pd.Series(np.where(np.isinf(y), np.nan, y)[kept], name=self.layout.target)
        weight = ((features.scale / np.median(features.scale)) ** _POWER).clip(1 / _MAX_WEIGHT, _MAX_WEIGHT)
        labelled = read_table(table[kept], labels, config, weight=weight[kept], groups=block)
        model = fit_model(prepare(labelled, config, None, self.on_progress), self.on_progress)
        if (follow_up := model.target.follow_up) and self.layout.censored and follow_up.share_beyond > _MANY_BEYOND:
            warn(
                f"about {percent(follow_up.share_beyond, 0)} of the real values lie beyond any label that was seen, "
                "so means and high quantiles rest on the family's shape."
            )
        return model

    def _without_outliers(self, y: np.ndarray, features: Features, requests: Requests) -> np.ndarray:
        """One mistyped label would set the tail of every forecast."""
        distance = np.abs(y - features.centre) / (features.scale + (self.config.kind == "count"))
        is_outlier = distance > _OUTLYING * max(np.quantile(distance, 0.995, method="lower"), 1)
        if not is_outlier.any() or not is_auto(self.config.method):
            return np.ones(len(y), bool)
        series, positions = (part[is_outlier] for part in requests.targets)
        warn(
            f"{counted(len(set(zip(series, positions, strict=True))), 'label')} far beyond what came before went "
            f"unlearned (first: {self.panel.name(series[0])}, {shown(self.panel.grid[positions[0]])}, "
            f"{y[is_outlier][0]:g}). No forecast allows for such a leap. If it is a mistake, blank it."
        )
        return ~is_outlier

    def _held_out(self, fitted: SeriesModel, requests: Requests, blocks: Blocks) -> tuple[Requests, SeriesOutput]:
        """Each forecast by the member, and the trees, that did not train on its stretch of time."""
        model = fitted.model
        fold = blocks.folds[blocks.of(requests.targets[1])]
        if (has_member := fold < model.n_members).any():
            requests = requests.where(has_member)
            fold = fold[has_member]
        features = fitted.plan.compute(self.panel, self.layout, requests)
        rows = fitted.rows(features)
        output = model.output_of(model.raw(model.inputs(rows, fold), self.device), rows)
        output = output if model.recipe.linear else output.by(fold % model.n_members)
        return requests, SeriesOutput(fitted, output, rows, features.centre, features.scale, requests.leads)

    def _factors(self, held: SeriesOutput, observed: Observations) -> list[float]:
        """Each band's spread against that of all leads, which the estimator has calibrated already."""
        band = bands(held.leads)
        if not band.any():
            return self._widening(1).round(2).tolist()
        sizes = np.bincount(band)
        logs = np.zeros(len(sizes))
        for number in np.flatnonzero(sizes):
            rows = self.rng.permutation(np.flatnonzero(band == number))[:_ROWS_PER_BAND]
            logs[number] = -_excess(held[rows], observed[rows])
        logs = np.where(sizes > 0, logs - np.average(logs, weights=sizes), 0)
        factors = np.exp((logs * sizes / (sizes + _FEW_ROWS)).clip(-_MAX_STEP, _MAX_STEP))
        return (factors * self._widening(len(factors))).round(2).tolist()

    def _widening(self, n_bands: int) -> np.ndarray:
        """A history of n labels has about n / lead independent errors, from which their bias and size were learned."""
        leads = 1.5 * 2.0 ** np.arange(n_bands)
        return np.sqrt(1 + _N_LEARNED * (leads + 1) / len(self.panel.labelled[0]))

    def _guided(
        self, fitted: SeriesModel, source: Pretrained, held: SeriesOutput, observed: Observations, requests: Requests
    ) -> SeriesModel:
        """With the weight that gives the best log score on as many held-out windows as the effort pays for."""
        order = np.argsort(self.rng.exponential(size=len(requests.series)) / (requests.origins + 1.0) ** 2)
        spent = tokens(self.panel, self.layout, requests, fitted.plan.horizon)[order].cumsum()
        is_asked = np.isin(requests.window, order[: max(spent.searchsorted(_TOKENS[self.config.effort]), 5)])
        held, observed = held[np.flatnonzero(is_asked)], observed[is_asked]
        asked = requests.where(is_asked)
        gaps = held.gaps_to(Guide(source, 1.0).centres(self.panel, self.layout, asked, self.device, self.on_progress))
        scores = np.array([log_likelihoods(observed, held.moved(w * gaps).distribution, 0.0) for w in _WEIGHTS])
        weight = float(_WEIGHTS[(scores - scores[0]).clip(-_MAX_GAP, _MAX_GAP).sum(1).argmax()])
        if not weight:
            warn(f"{source.name} did not improve the forecasts of held-out windows, so it is not used.")
            return fitted
        # The model has trained on both sides of a held-out window, and the encoder has not, so this one is too low.
        weight = round(max(weight, (weight + _USUAL_WEIGHT) / 2), 2)
        narrowing = math.exp(
            np.clip(_excess(held, observed) - _excess(held.moved(weight * gaps), observed), -_MAX_STEP, _MAX_STEP)
        )
        return replace(fitted, guide=Guide(source, weight, round(narrowing, 2)))

    def _scores(self, held: SeriesOutput, observed: Observations, requests: Requests) -> list[Scores]:
        both = np.zeros((2, len(requests.series), held.fitted.plan.horizon))
        both[:, requests.window, requests.leads - 1] = normal_scores(*pit_range(observed, held.distribution, 0.0))
        paths = np.split(np.arange(len(requests.series)), np.flatnonzero(np.diff(requests.origins)) + 1)
        return [Scores(requests.series[rows], *both[:, rows]) for rows in paths]


def _excess(held: SeriesOutput, observed: Observations) -> float:
    """The log of how many times too wide the intervals are."""
    if not held.output.recipe.calibrate:
        return 0.0
    return ScoredOutput(held.output, held.as_trained(observed)).excess(held.output.spread)
