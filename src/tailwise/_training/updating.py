"""Refitting a model's recalibration to new rows, with its learners left as they are.

The cost is the log score of the labels as they were observed, a penalty on the gap between their total and that of the
means, and a prior that holds the distribution's shape to the old one, as 400 rows would. The mean is left free, since
the shape would otherwise bend to make up for it. The parameters then move n / (n + 200) of the way to that minimum,
by Bühlmann's credibility, or all the way if the new rows leave no doubt that the old model is wrong.
"""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np
import scipy
import torch

from tailwise._data.columns.schema import Rows
from tailwise._data.observations import Observations
from tailwise._data.sampling import Reservoir
from tailwise._data.validation import check_labels
from tailwise._math import xp
from tailwise._math.newton import Quadratic, minimise
from tailwise._methods.families.calibration import ParetoTail
from tailwise._model.fitted import Model
from tailwise._model.output import EnsembleOutput
from tailwise._model.predictor import PredictionBatch
from tailwise._training.pooling import HeldPredictions
from tailwise._utils import InputError, counted, figure, numbered, percent, warn
from tailwise.metrics._inexact import log_likelihoods, pit_range

_OLD_WORTH = 200  # rows
_SHAPE_WORTH = 400
_CHANGE_POINT = 40.0  # nats: a shift of nine standard errors
_MOST_EVIDENCE = 3.0  # nats a row
_MAX_SHIFTS = 6
_LEAST_PRECISION = 4.0  # of a parameter that few labels bear on, such as a far component's weight
_MAX_ROWS = 20_000
_DRAWN_ROWS = 2000
_SHOWN_ROWS = 300
_SETTLED = 0.2  # nats
_STEP = 0.01  # of a finite difference


class Scores(NamedTuple):
    """Of each row, with their gradients as (parameters, rows)."""

    costs: np.ndarray
    gradients: np.ndarray
    means: np.ndarray
    of_means: np.ndarray


class Parameters(Protocol):
    """A model's recalibration as a vector of changes, where zeros are the model as it is."""

    size: int
    of_mean: np.ndarray
    """(directions, size): the changes that move every row's mean, and little else."""

    def scores(self, changes: np.ndarray) -> Scores: ...

    def model(self, changes: np.ndarray, credibility: float) -> Model: ...


class PoolParameters:
    def __init__(self, model: Model, rows: Rows, observations: Observations) -> None:
        assert model.pool is not None
        self._model = model
        self._pool = model.pool
        inputs = model.inputs(rows)
        raw = torch.from_numpy(replace(model, pool=None).raw(inputs))
        learners = xp.as_tensors({name: inputs[name] for name in model.pool.names})
        self._held = HeldPredictions(raw, learners, observations, model.recipe, model.target)
        self._evidence = self._held.evidence(model.pool)
        self._start = np.concatenate(list(model.pool.parameters.values()))
        self._sizes = [len(x) for x in model.pool.parameters.values()]
        self.size = len(self._start)
        names = np.repeat(list(model.pool.parameters), self._sizes)
        self.of_mean = np.eye(self.size)[np.isin(names, ["intercept", "zero"])]

    @torch.enable_grad()
    def scores(self, changes: np.ndarray) -> Scores:
        held = self._held
        by_row = torch.from_numpy(self._start + changes)[:, None].repeat(1, len(held.observations)).requires_grad_()
        free = dict(zip(self._pool.parameters, by_row[:, None, None].split(self._sizes), strict=True))
        raw = self._pool.combine(self._evidence, free, held.family, held.target)
        costs, means = held.scores_and_means(raw)
        slopes = [torch.autograd.grad(x.sum(), by_row, retain_graph=True)[0].numpy() for x in (costs, means)]
        return Scores(costs.detach().numpy(), slopes[0], means.detach().numpy(), slopes[1])

    def model(self, changes: np.ndarray, credibility: float) -> Model:
        """The factor on the spread made up for a pool that was fitted to single members. This one was not."""
        parts = np.split((self._start + changes).round(6), np.cumsum(self._sizes)[:-1])
        pool = replace(self._pool, parameters=dict(zip(self._pool.parameters, parts, strict=True)))
        spread = replace(self._model.spread, factor=self._model.spread.factor ** (1 - credibility))
        return replace(self._model, pool=pool, spread=spread)


class HeadParameters:
    """Of a named method: the log factors on its spread and on its tails' scales, and its head's offsets."""

    def __init__(self, model: Model, rows: Rows, observations: Observations) -> None:
        self._model = model
        self._output = model.output(rows)
        self._observations = observations
        family = model.recipe.family
        self._is_free = ~np.isin(np.arange(len(model.architecture.offsets)), family.only_shifted)
        self.size = 2 + len(self._is_free)
        self.of_mean = np.append([0, 0], np.isin(np.arange(len(self._is_free)), family.shifted) * self._is_free)[None]

    def scores(self, changes: np.ndarray) -> Scores:
        costs, means = self._at(changes)
        moved = np.array([self._at(changes + _STEP * unit) for unit in np.eye(self.size)])
        slopes = (moved - [costs, means]) / _STEP
        return Scores(costs, slopes[:, 0], means, slopes[:, 1])

    def _at(self, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        raw = self._output.raw + (changes[2:] * self._is_free)[:, None, None, None]
        output = replace(self._output, raw=raw, spread=self.model(changes, 1).spread)
        return -log_likelihoods(self._observations, output.distribution, output.target.resolution), output.point("mean")

    def model(self, changes: np.ndarray, credibility: float) -> Model:
        model = self._model
        tails = [_scaled(tail, changes[1]) if isinstance(tail, ParetoTail) else tail for tail in model.spread.tails]
        offsets = (model.architecture.offsets + changes[2:] * self._is_free).tolist()
        spread = replace(model.spread, factor=model.spread.factor * math.exp(changes[0]), tails=tails)
        return replace(model, architecture=replace(model.architecture, offsets=offsets), spread=spread)


def _scaled(tail: ParetoTail, log_factor: float) -> ParetoTail:
    of_weight, (constant, *slopes) = tail.coefficients
    return replace(tail, coefficients=[of_weight, [constant + float(log_factor), *slopes]])


@dataclass(frozen=True)
class Changes:
    """Each pair is before and after, on average over the new rows."""

    rows: int
    credibility: float
    mean: tuple[float, float]
    interval_width: tuple[float, float]
    far_quantile: tuple[float, float]
    network_share: tuple[float, float] | None

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    def __str__(self) -> str:
        lines = [f"Updated on {counted(self.rows, 'row')}, which count for {percent(self.credibility, 0)} of the mean."]
        named = {"mean": self.mean, "90% interval's width": self.interval_width, "99.5% quantile": self.far_quantile}
        for name, (old, new) in named.items():
            change = f" ({new / old - 1:+.1%})" if old > 0 and new > 0 else ""
            lines.append(f"  The {name} went from {figure(old)} to {figure(new)}{change}.")
        if self.network_share is not None:
            lines.append("  The network's share of the pool went from {:.0%} to {:.0%}.".format(*self.network_share))
        return "\n".join(lines)


@dataclass(frozen=True)
class _Sample:
    rows: Rows
    observations: Observations

    @staticmethod
    def concat(parts: list["_Sample"]) -> "_Sample":
        return _Sample(Rows.concat([x.rows for x in parts]), Observations.concat([x.observations for x in parts]))

    def __len__(self) -> int:
        return self.rows.n

    def take(self, rows: np.ndarray) -> "_Sample":
        return _Sample(self.rows[rows], self.observations[rows])


def updated(model: Model, batches: Iterable[PredictionBatch]) -> tuple[Model, Changes]:
    if model.schema.dense:
        raise InputError("update is for one value a row, and this model predicts maps. Fit it again.")
    reservoir = Reservoir(_MAX_ROWS, _Sample.concat)
    least = model.output(model.blank_row()).support[0]
    for batch in batches:
        _check_labels(model, batch.observations, least)
        reservoir.add(_Sample(batch.rows, batch.observations))
    sample = reservoir.sample()
    kind = HeadParameters if model.pool is None else PoolParameters
    parameters = kind(model, sample.rows, sample.observations)
    drawn = kind(model, *_drawn(model, sample.rows))
    information = np.cov(drawn.scores(np.zeros(drawn.size)).gradients)
    along = drawn.of_mean @ information
    of_shape = information - along.T @ np.linalg.pinv(along @ drawn.of_mean.T) @ along
    precision = _SHAPE_WORTH * of_shape + _LEAST_PRECISION * np.eye(drawn.size)
    changes = _best(parameters, precision, sample.observations.y, _has_total(model, sample.observations))
    credibility = _credibility(parameters, changes)
    new = parameters.model(credibility * changes, credibility)
    n_effective = 1 / (credibility**2 / len(sample) + (1 - credibility) ** 2 / model.n_for_mean)
    level_sd = model.spread.level_sd and model.spread.level_sd * math.sqrt(model.n_for_mean / n_effective)
    new = replace(new, spread=replace(new.spread, level_sd=level_sd), n_since_update=n_effective, conformal=None)
    if model.novelty is not None:  # it reads the variance, whose change must not make ordinary rows strange
        some = sample.rows[np.random.default_rng(0).permutation(len(sample))[:_DRAWN_ROWS]]
        variances = [one.evidence(some, one.output(some))[-1] for one in (model, new)]
        new = replace(new, novelty=model.novelty.with_variances(*variances))
    if model.conformal is not None:
        warn("the conformal calibration held for the old model, and is dropped. Calibrate again, on other new rows.")
    shown = sample.take(np.random.default_rng(0).permutation(len(sample))[:_SHOWN_ROWS])
    before, after = (one.output(shown.rows) for one in (model, new))
    _warn_if_missed(after, shown.observations)
    mean, width, quantile = zip(_figures(before), _figures(after), strict=True)
    return new, Changes(len(sample), credibility, mean, width, quantile, _network_shares(model, new))


def _check_labels(model: Model, observations: Observations, least: float) -> None:
    low, high = model.target.bounds
    with numbered(observations.row_ids):
        check_labels(observations.y, model.target_name, model.target.kind, (low, high))
    if observations.y.min() < least:
        raise InputError(
            f"{model.target_name!r} now goes down to {observations.y.min():g}, and the model allows nothing under "
            f"{least:g}. An update cannot change that: mend those rows, or fit again."
        )


def _has_total(model: Model, observations: Observations) -> bool:
    """The labels' total says little of the means' if some labels stand for more than themselves."""
    ends = [end for end in model.target.bounds if end]
    return observations.is_fully_observed and not np.isin(observations.y, ends).any()


def _credibility(parameters: Parameters, changes: np.ndarray) -> float:
    """Bühlmann's, but for the chance of a change point. A row's evidence is capped, so outliers prove none."""
    gains = parameters.scores(0 * changes).costs - parameters.scores(changes).costs
    no_change_point = scipy.special.expit(_CHANGE_POINT - gains.clip(-_MOST_EVIDENCE, _MOST_EVIDENCE).sum())
    return float(1 - no_change_point * _OLD_WORTH / (len(gains) + _OLD_WORTH))


def _drawn(model: Model, rows: Rows) -> tuple[Rows, Observations]:
    """Rows with labels from the old model, whose gradients show its Fisher information."""
    rng = np.random.default_rng(0)
    rows = rows[np.resize(rng.permutation(rows.n), _DRAWN_ROWS)]
    y = model.output(rows).distribution.ppf((rng.permutation(rows.n) + 0.5) / rows.n)
    return rows, model.schema.complete(Observations.of(y), rows)


def _start(parameters: Parameters, y: np.ndarray) -> tuple[np.ndarray, Scores]:
    """Labels that have moved by many deviations lie in a tail, where the likelihood would only widen that tail.

    So the means are first shifted to the labels, by Newton's method.
    """
    changes = np.zeros(parameters.size)
    at = unchanged = parameters.scores(changes)
    for _ in range(_MAX_SHIFTS):
        errors = y - at.means
        slope = parameters.of_mean[0] @ at.of_means.mean(1)
        if not (abs(errors.mean()) > errors.std() and slope):
            break
        changes = changes + parameters.of_mean[0] * errors.mean() / slope
        at = parameters.scores(changes)
    return (changes, at) if at.costs.sum() < unchanged.costs.sum() else (0 * changes, unchanged)


def _best(parameters: Parameters, precision: np.ndarray, y: np.ndarray, has_total: bool) -> np.ndarray:
    first, start = _start(parameters, y)
    tolerance = has_total * float(np.linalg.norm(y - start.means)) or math.inf

    def expand(changes: np.ndarray) -> Quadratic:
        at = start if changes is first else parameters.scores(changes)
        gap = (at.means.sum() - y.sum()) / tolerance
        of_gap = at.of_means.sum(1) / tolerance
        centred = at.gradients - at.gradients.mean(1, keepdims=True)
        return Quadratic(
            at.costs.sum() + gap**2 / 2 + changes @ precision @ changes / 2,
            at.gradients.sum(1) + gap * of_gap + precision @ changes,
            centred @ centred.T + np.outer(of_gap, of_gap) + precision,
        )

    return minimise(expand, first, lambda: True, _SETTLED)


def _warn_if_missed(output: EnsembleOutput, observations: Observations) -> None:
    """If its 90% intervals clearly miss over a fifth of the labels that it was updated on."""
    least, most = pit_range(observations, output.distribution, output.target.resolution)
    missed = (most < 0.05) | (least > 0.95)
    if scipy.stats.binom.sf(missed.sum() - 1, len(missed), 0.2) < 1e-3:
        warn(
            f"after the update, the 90% intervals still miss {percent(missed.mean(), 0)} of the new labels. They are "
            "too few for so large a change, or the columns' effects have changed. Give more rows, or fit again."
        )


def _figures(output: EnsembleOutput) -> tuple[float, float, float]:
    """The mean, the 90% interval's width and the 99.5% quantile, averaged over rows."""
    lower, upper, far = output.distribution.ppf([[0.05], [0.95], [0.995]]).mean(1).tolist()
    return float(output.point("mean").mean()), upper - lower, far


def _network_shares(old: Model, new: Model) -> tuple[float, float] | None:
    return None if old.pool is None or new.pool is None else (float(old.pool.shares[0]), float(new.pool.shares[0]))
