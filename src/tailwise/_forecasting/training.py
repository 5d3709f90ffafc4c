"""From a history to a `SeriesModel`: lagged rows, an ordinary fit, and then calibration by step and of the paths."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import torch

from tailwise._data.observations import Observations
from tailwise._encoders.media.hub import Pretrained
from tailwise._forecasting.calibration import MAX_STEP, Calibration, excess, n_independent
from tailwise._forecasting.sampling import Blocks, calibration_requests, training_requests
from tailwise._model.config import FitConfig
from tailwise._model.fitted import Model
from tailwise._series.clock import shown
from tailwise._series.dependence import Dependence, Scores, normal_scores
from tailwise._series.features import FeaturePlan, Features
from tailwise._series.layout import Layout
from tailwise._series.model import SCALE, SeriesModel, SeriesOutput, as_table
from tailwise._series.panel import Panel
from tailwise._series.pretrained import Guide, open_pipeline, tokens
from tailwise._series.requests import Requests
from tailwise._training.fit import fit_model
from tailwise._training.prepare import prepare, read_table
from tailwise._utils import InputError, ProgressCallback, percent, warn
from tailwise.metrics._inexact import log_likelihoods, pit_range

_ROWS = {"low": 10_000, "medium": 30_000, "high": 100_000}
_TOKENS = {"low": 3000, "medium": 8000, "high": 24_000}
_USUAL_WEIGHT = 0.5
_WEIGHTS = np.arange(11) / 10
_ROWS_PER_SECOND = 500  # of a time limit
_CALIBRATION_SHARE = 0.2  # of a time limit, which is kept for the steps and the paths
_UPPER = "upper end"
_MANY_BEYOND = 0.05
_POWER = 0.5  # of its scale that a row counts by, since errors in large values cost more
_MAX_WEIGHT = 8.0
_ORIGINS_FOR_TREND = 1000
_CELLS_FOR_TREND = 300_000
_CHOICES = {"trend_share": {0.0: 1, 0.25: 1, 0.5: 2, 0.75: 4, 1.0: 16}, "cycles": {1.5: 1, 3.0: 2, 6.0: 1}}
"""The smoothing forecast's settings that past errors decide, each value with its prior odds."""
_MOST_ERRORS = 100  # that count as independent, since series share their good and bad years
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
        plan = self._tuned(plan, requests)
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
        late = int(blocks.starts[-1])
        requests = calibration_requests(self.panel, plan, list(groups.values()), late, self._n_rows // 2, self.rng)
        requests, validation = self._out_of_fold(fitted, requests, blocks)
        observed = self._observations(requests)
        is_late = requests.targets[1] >= late
        calibration = Calibration(validation, observed, requests, is_late, self.panel.labelled[1], self.rng)
        validation = replace(validation, fitted=calibration.fit())
        scores = self._scores(validation, observed, requests)
        fitted = replace(validation.fitted, dependence=Dependence.fit(scores, groups, self.panel.names))
        return fitted if source is None else self._guided(fitted, source, validation, observed, requests)

    def _tuned(self, plan: FeaturePlan, requests: Requests) -> FeaturePlan:
        """By the smoothing forecast's past errors. With few of them the settings stay near their priors.

        Windows with little history have other errors than the latest will, so only the longer ones count.
        """
        ages = np.minimum(requests.origins + 1 - self.panel.span[0][requests.series], requests.memory)
        requests = requests.where((ages >= np.median(ages))[requests.window])
        some = self.rng.permutation(len(requests.series))[: min(_ORIGINS_FOR_TREND, _CELLS_FOR_TREND // plan.length)]
        requests = requests.where(np.isin(requests.window, some))
        y = self.panel.at(self.panel.y, *requests.targets)
        n_errors = 1 / (1 / n_independent(requests) + 1 / _MOST_ERRORS)
        for name, odds in _CHOICES.items():
            tried = [replace(plan, **{name: x}).smoothing(self.panel, self.layout, requests) for x in odds]  # type: ignore[arg-type]
            misses = np.array([np.abs((one.centre if plan.is_signed else one.scale) - y) for one in tried])
            errors = misses @ tried[0].scale ** (_POWER - 1) + 1e-300
            weights = (errors / errors.min()) ** (-n_errors) * list(odds.values())
            plan = replace(plan, **{name: round(float(np.average(list(odds), weights=weights)), 2)})  # type: ignore[arg-type]
        return plan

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
        table = as_table(features, self.layout)
        centre, scale = features.smoothing[:2]
        config = replace(self.config, is_derived=True, increasing=plan.constrained(1), decreasing=plan.constrained(-1))
        y = observed.y
        high = observed.ends[1]
        if config.kind == "count":
            config = replace(config, exposure=SCALE)
        else:  # a bound lies elsewhere in each row, so labels on one are censored here
            least, most = config.limits
            high = (np.where(y == most, np.inf, high) - centre) / scale
            y = (np.where((y == least) & (plan.is_signed or least != 0), -np.inf, y) - centre) / scale
            table = table.drop(columns=SCALE)
            config = replace(config, bounds=None)
        if (high != y).any():
            table[_UPPER] = high
            config = replace(config, upper=_UPPER)
        block = blocks.of(requests.targets[1])
        fold = blocks.folds[block]
        cv = [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in np.unique(fold)]
        config = replace(config, cv=cv, started=config.started - _CALIBRATION_SHARE * (config.time_limit or 0))
        labels = pd.Series(np.where(np.isinf(y), np.nan, y), name=self.layout.target)
        weight = ((scale / np.median(scale)) ** _POWER).clip(1 / _MAX_WEIGHT, _MAX_WEIGHT)
        labelled = read_table(table, labels, config, weight=weight, groups=block)
        model = fit_model(prepare(labelled, config, None, self.on_progress), self.on_progress)
        if (follow_up := model.target.follow_up) and self.layout.censored and follow_up.share_beyond > _MANY_BEYOND:
            warn(
                f"about {percent(follow_up.share_beyond, 0)} of the real values lie beyond any label that was seen, "
                "so means and high quantiles rest on the family's shape."
            )
        return model

    def _out_of_fold(self, fitted: SeriesModel, requests: Requests, blocks: Blocks) -> tuple[Requests, SeriesOutput]:
        """Each forecast by the member, and the trees, that did not train on its stretch of time."""
        model = fitted.model
        fold = blocks.folds[blocks.of(requests.targets[1])]
        if (has_member := fold < model.n_members).any():
            requests = requests.where(has_member)
            fold = fold[has_member]
        features = fitted.plan.compute(self.panel, self.layout, requests)
        rows = fitted.rows(features)
        output = model.output_of(model.raw(model.inputs(rows, fold)), rows)
        output = output if model.recipe.linear else output.by(fold % model.n_members)
        return requests, SeriesOutput(fitted, output, rows, features.smoothing, requests.leads)

    def _guided(
        self,
        fitted: SeriesModel,
        source: Pretrained,
        validation: SeriesOutput,
        observed: Observations,
        requests: Requests,
    ) -> SeriesModel:
        """With the weight that gives the best log score on as many validation windows as the effort allows."""
        order = np.argsort(self.rng.exponential(size=len(requests.series)) / (requests.origins + 1.0) ** 2)
        spent = tokens(self.panel, self.layout, requests, fitted.plan.horizon)[order].cumsum()
        is_sampled = np.isin(requests.window, order[: max(spent.searchsorted(_TOKENS[self.config.effort]), 5)])
        validation, observed = validation[np.flatnonzero(is_sampled)], observed[is_sampled]
        sampled = requests.where(is_sampled)
        gaps = validation.gaps_to(
            Guide(source, 1.0).centres(self.panel, self.layout, sampled, self.device, self.on_progress)
        )
        scores = np.array([log_likelihoods(observed, validation.moved(w * gaps).distribution, 0.0) for w in _WEIGHTS])
        weight = float(_WEIGHTS[(scores - scores[0]).clip(-_MAX_GAP, _MAX_GAP).sum(1).argmax()])
        if not weight:
            warn(f"{source.name} did not improve the forecasts of validation windows, so it is not used.")
            return fitted
        # The weight is biased low, since the model has trained on both sides of a window and the encoder has not.
        weight = round(max(weight, (weight + _USUAL_WEIGHT) / 2), 2)
        before, after = (excess(one.distribution, observed) for one in (validation, validation.moved(weight * gaps)))
        narrowing = math.exp(np.clip(before - after, -MAX_STEP, MAX_STEP) * validation.output.recipe.calibrate)
        return replace(fitted, guide=Guide(source, weight, round(narrowing, 2)))

    def _scores(self, validation: SeriesOutput, observed: Observations, requests: Requests) -> list[Scores]:
        both = np.zeros((2, len(requests.series), validation.fitted.plan.horizon))
        both[:, requests.window, requests.leads - 1] = normal_scores(*pit_range(observed, validation.distribution, 0.0))
        paths = np.split(np.arange(len(requests.series)), np.flatnonzero(np.diff(requests.origins)) + 1)
        return [Scores(requests.series[rows], *both[:, rows]) for rows in paths]
