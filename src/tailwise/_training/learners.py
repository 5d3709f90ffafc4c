"""The linear models that join the network in the pool, and what each regresses."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
import scipy
import torch

from tailwise._data.splitters import Split
from tailwise._encoders.base import Inputs
from tailwise._methods.families import kernels
from tailwise._methods.families.adaptive import Adaptive
from tailwise._model.pool import LinearLearner
from tailwise._training.data import FitData
from tailwise._training.glm import GLMTrainer, Response, choose_design, label_ends
from tailwise._utils.deadline import Deadline

_MAX_ROWS = 10_000
_FEWEST_EVENTS = 10  # a column can separate fewer by chance
_MAX_WORK = 1e9  # multiplications in one step of a fit


class _Plan(NamedTuple):
    response: Response
    predicts: Literal["location", "mean", "zero"]
    offset: float = 0.0
    unit: float = 1.0


class Learners(NamedTuple):
    fitted: list[LinearLearner]
    trainers: list[GLMTrainer]
    inputs: Inputs
    """Out of fold, for every row of the fit."""

    def refit(self, deadline: Deadline) -> "Learners":
        """On every row."""
        fitted = []
        inputs = Inputs()
        for name, learner, trainer in zip(self.inputs, self.fitted, self.trainers, strict=True):
            rows = np.arange(trainer.data.rows.n)
            model = replace(trainer, deadline=deadline).fit(rows)
            fitted.append(replace(learner, model=model))
            inputs[name] = learner.arranged(trainer.members(model, rows))
        return Learners(fitted, self.trainers, inputs)


def fit_learners(data: FitData, split: Split, family: Adaptive, deadline: Deadline) -> Learners:
    """They read the ordinary columns, but for a constrained category, whose order their flags could not keep."""
    ordered = {one.name for one in data.constraints if one.ranks is not None}
    columns = [column for column in data.schema.used if not column.sources and column.name not in ordered]
    learners = Learners([], [], {})
    if not columns or data.unit > 1:
        return learners
    n_columns = sum(min(len(column.levels), 1000) or 1 for column in columns)
    most_rows = int(min(max(_MAX_WORK / n_columns**2, np.sqrt(_MAX_WORK / n_columns)), _MAX_ROWS))
    for plan in _plans(data, family):
        if not deadline.left:
            break
        design = choose_design(data, columns, split.in_folds, logs=plan.predicts != "mean")
        trainer = GLMTrainer(data, design, plan.response, deadline, most_rows)
        model, members = trainer.cross_fit(split, np.arange(data.rows.n))
        learner = LinearLearner(design, model, *plan[1:])
        learners.inputs[f"learner {len(learners.fitted)}"] = learner.arranged(members)
        learners.fitted.append(learner)
        learners.trainers.append(trainer)
    return learners


def _plans(data: FitData, family: Adaptive) -> Iterator[_Plan]:
    """One model on the kernel's own scale, one of the mean as it is, and one of the probability of a zero."""
    target = data.target
    kernel = family.kernel
    ends = np.array(label_ends(data, 0.0 if target.positive is not None else family.support.low))
    y = ends[0]
    exposure = data.observations.exposure
    relative = np.ones(len(y)) if exposure is None else exposure / target.exposure_unit
    if isinstance(kernel, kernels.Successes):
        assert exposure is not None
        logits = scipy.special.logit((ends.clip(0, exposure) + 0.5) / (exposure + 1))
        yield _Plan(Response(logits, relative, "identity"), "location", 0.0, 1 / kernel.nats(target))
    elif isinstance(kernel, kernels.Count):
        mean = max(target.plain.centre, 1e-6)
        rates = ends / relative / mean
        yield _Plan(Response(rates, relative, "exp", 1), "location", 0.0, 1 / kernel.nats(target))
        yield _Plan(Response(rates, relative, "positive", 1), "mean", 0.0, mean)
    else:
        scale = target.asinh
        assert scale is not None
        masses = [target.spikes[k] for k in family.spikes(target)] + [0.0] * scale.has_zero_mass
        is_smooth = ~(np.isin(y, masses) & (ends[1] == ends[2]))
        rates = ends / relative**scale.exposure_power
        rates[0] = np.where(is_smooth & ((y > 0) | (not scale.is_log)), rates[0], scale.unit)
        locations = (scale.forward(torch.from_numpy(rates / scale.unit)).numpy() - scale.centre) / scale.deviation
        yield _Plan(Response(locations, 1.0 * is_smooth, "identity", adapts=True), "location")
        deviation = float(rates[0].std()) or 1.0
        centre = float(rates[0].mean())
        yield _Plan(Response((rates - centre) / deviation, 1.0 * is_smooth, "identity"), "mean", centre, deviation)
        if scale.has_zero_mass and min((y == 0).sum(), (y != 0).sum()) >= _FEWEST_EVENTS:
            # The log of the rarer outcome's probability is near its logit.
            sign = 1 if target.zero_share < 0.5 else -1
            is_rarer = (y == 0) == (sign > 0)
            events = is_rarer / max(is_rarer.mean(), 1e-6) / (1 if sign > 0 else relative)
            precision = np.ones(len(y)) if sign > 0 else relative
            yield _Plan(Response(np.tile(events, (3, 1)), precision, "exp", 1), "zero", 0.0, sign)
