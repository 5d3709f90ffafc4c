"""What a trained model learns from its held-out rows: its spread, its scores and its scale of strangeness."""

import copy
import math
import time
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tailwise._data.columns.schema import Rows
from tailwise._data.observations import Observations
from tailwise._data.splitters import Split
from tailwise._methods.families.calibration import Recalibration
from tailwise._model.fitted import Model
from tailwise._model.held_out import HeldOut
from tailwise._model.novelty import Novelty
from tailwise._model.output import EnsembleOutput
from tailwise._model.rare_focus import FocusRule
from tailwise._training.candidate import Candidate, HeldRows
from tailwise._training.level import balance, drift, fit_level, level_error
from tailwise._training.spread import (
    InSampleBias,
    ScoredOutput,
    calibrate_spread,
    spreads_for_tails,
    widened_for_latest,
)
from tailwise._training.stacking import stack
from tailwise._training.tails import fit_tails, tails_of
from tailwise._utils import warn
from tailwise._utils.deadline import Deadline
from tailwise.metrics._inexact import draw_labels

_MAX_HELD_OUT = 8000
_MAX_FOR_TAILS = 60_000
_MAX_TRAINED = 2500
_MAX_SCORED = 1000
_MAX_KNOWN = 10_000
_MAX_TUNED = 2000
_MAX_BEYOND = 0.02
_FAR_OFF = 0.2  # of a balance
_PILOT_ROWS = 600
_CHEAPER = 10  # a row's quick point, than its mean


def calibrate(
    validated: Candidate, final: Candidate, split: Split, rng: np.random.Generator, deadline: Deadline
) -> Model:
    """`final` is `validated` itself, or the same model trained again on every row.

    Before a deadline it calibrates on a few rows, and then on as many more as that shows there to be time for.
    """
    if validated.model.recipe.is_pooled:
        validated, final = stack(validated, final, split, rng, deadline.share(0.6))
    n_rows = min(split.n_rows, _MAX_FOR_TAILS)
    if not deadline.is_set or n_rows <= _PILOT_ROWS:
        return _Calibration(validated, final, split, rng, _MAX_FOR_TAILS).run()
    start = time.monotonic()
    model = _Calibration(validated, final, split, copy.deepcopy(rng), _PILOT_ROWS).run()
    affordable = int(_PILOT_ROWS * deadline.left / (time.monotonic() - start))
    if affordable < 1.5 * _PILOT_ROWS:
        return model
    return _Calibration(validated, final, split, rng, affordable if affordable < n_rows else _MAX_FOR_TAILS).run()


@dataclass(frozen=True)
class _Calibration:
    validated: Candidate
    final: Candidate
    split: Split
    rng: np.random.Generator
    max_rows: int

    def _some(self, rows: np.ndarray | int, most: int) -> np.ndarray:
        return self.rng.permutation(rows)[: min(most, self.max_rows)]

    @property
    def _has_tails(self) -> bool:
        recipe = self.validated.model.recipe
        return recipe.calibrate and tails_of(recipe.family) is not None and self._shows_whole_target

    @property
    def _shows_whole_target(self) -> bool:
        """If not, a tail or a balance would be fitted to nothing but the model's own guesses."""
        follow_up = self.validated.model.target.follow_up
        return follow_up is None or (follow_up.earliest_entry is None and follow_up.share_beyond < _MAX_BEYOND)

    @cached_property
    def _known(self) -> tuple[np.ndarray, Rows]:
        """Some of the first member's training rows: their positions, and the rows as read."""
        most = min(_MAX_KNOWN, _MAX_TUNED * self.final.data.unit) if self.validated.is_tuned else _MAX_KNOWN
        picked = self._some(self.split.members[0].train, most)
        return picked, self.final.read(picked)

    def run(self) -> Model:
        validated = self.validated
        held_out = np.flatnonzero(self.split.val_mask.any(0))
        checked = self._some(held_out, _MAX_FOR_TAILS if self._has_tails else _MAX_HELD_OUT)
        predicted = validated.predict_held(self.split, checked)
        observations = validated.data.observations[checked]
        model, ratio = self._balanced(replace(self.final.model, spread=self._spread(predicted.held, observations)))
        scored = slice(min(_MAX_SCORED, max(self.max_rows // 2, _PILOT_ROWS)))
        distribution = replace(predicted.held[scored], spread=model.spread).distribution
        scores = HeldOut.fit(distribution, observations[scored], model.target, validated.optimism)
        whole = replace(predicted.held[:_MAX_HELD_OUT], spread=model.spread).distribution
        model = replace(model, focus_rule=FocusRule.fit(whole, observations[:_MAX_HELD_OUT], model.target.histogram))
        return replace(model, held_out=replace(scores, balance=ratio), novelty=self._novelty(model, predicted, checked))

    def _spread(self, held: EnsembleOutput, observations: Observations) -> Recalibration:
        if held.recipe.is_pooled and self.validated.holds_out_whole and not self.split.refit:
            return Recalibration()  # the pool was fitted to just these predictions
        if not (held.recipe.calibrate or held.recipe.family.needs_calibration):
            return Recalibration()
        # After a pool, the factor rests on differences within rows, so few rows will do.
        most = _MAX_SCORED if held.recipe.is_pooled and not self.split.refit else _MAX_HELD_OUT
        some = ScoredOutput(held[:most], observations[:most])
        spread = calibrate_spread(some, None if self.validated.holds_out_whole else self._in_sample_bias(most))
        if self.split.refit:
            spread = widened_for_latest(some, spread)
        if not self._has_tails:
            return spread
        spread, of_member = spreads_for_tails(some, spread)
        data = self.validated.data
        observations = self._completed(replace(held, spread=of_member), observations)
        strayed = 0.0
        if self.final is not self.validated:
            # The final model has trained on the held-out rows, so their errors would overstate its tail.
            strayed = drift(held, observations)
            picked = self._some(data.rows.n, _MAX_HELD_OUT if self.validated.is_tuned else _MAX_FOR_TAILS)
            held = self.final.predict_held(self.split, picked).whole
            observations = self._completed(held, data.observations[picked])
            of_member = calibrate_spread(ScoredOutput(held[:_MAX_TRAINED], observations[:_MAX_TRAINED]), None)
        alone = replace(held.by(self.rng.integers(held.n_members, size=len(observations))), spread=of_member)
        # One member of a linear model may lie far from a row that the others, and so the model, allow for.
        is_whole = held.recipe.linear is not None and held.recipe.family.support.discrete
        fitted = fit_tails(replace(held, spread=of_member) if is_whole else alone, observations)
        error = math.hypot(level_error(alone, observations, fitted, data.n_all_rows), strayed)
        return replace(
            spread, tails=fitted.tails, level_sd=error / (1 if data.target.positive is None else data.mean_label)
        )

    def _completed(self, output: EnsembleOutput, observations: Observations) -> Observations:
        return (
            observations if observations.is_fully_observed else draw_labels(observations, output.distribution, self.rng)
        )

    def _in_sample_bias(self, most: int) -> InSampleBias:
        model = self.validated.model
        data = self.validated.data
        picked = self._some(np.flatnonzero(self.split.train_mask.any(0)), min(most, _MAX_TRAINED))
        rows = data.rows[picked]
        train_mask = self.split.train_mask[:, picked]
        member = (train_mask * self.rng.uniform(1, 2, train_mask.shape)).argmax(0)
        raw = model.raw(model.inputs(rows, without=member % len(self.split.folds)))
        outputs = (model.output_of(raw, rows).by(member), model.output(rows))
        alone, together = (ScoredOutput(output, data.observations[picked]) for output in outputs)
        return InSampleBias(alone, together, float(train_mask.mean()))

    def _balanced(self, model: Model) -> tuple[Model, float | None]:
        """The model, with its level set if that is to be and can be done, and its balance on the training rows."""
        data = self.final.data
        if data.target.positive is None or not self._shows_whole_target:
            return model, None
        adjust = self._has_tails and model.recipe.family.support.low == 0
        adjust &= data.target.bounds in ([None, None], [0, None])
        adjust &= model.recipe.weighting is None  # which leans towards rare labels on purpose
        adjust &= data.target.exposure_varies or not data.config.is_derived  # a total of ratios is nobody's total
        if self.validated.is_tuned:
            picked, rows = self._known
        else:
            most = _MAX_FOR_TAILS if adjust else _MAX_TRAINED
            picked = self.rng.permutation(data.n_train)[: min(most, self.max_rows * _CHEAPER)]
            rows = self.final.read(picked)
        output = model.output(rows)
        points = output.locations().mean((0, 1))
        y = self._completed(output, data.observations[picked]).y
        weight = data.observations.weight[picked]
        mean_label = float(np.average(y, weights=weight))
        if adjust and data.target.follow_up is None:
            # A sample's predictions stray from the whole table's only as far as they follow its labels.
            follows = np.cov(points, y)[0, 1] / y.var(ddof=1) if self.validated.is_tuned and np.ptp(y) else 0.0
            mean_label = data.mean_label + float(np.clip(follows, 0, 1)) * (mean_label - data.mean_label)
        if len(picked) > self.max_rows:  # means are slow, so the quick points say how typical a few of the rows are
            few = slice(self.max_rows)
            mean_label *= np.average(points[few], weights=weight[few]) / np.average(points, weights=weight)
            output = output[few]
            weight = weight[few]
        if not adjust:
            return model, balance(output, weight, mean_label) if mean_label > 0 else None
        level, ratio = fit_level(output, weight, mean_label)
        if abs(ratio - 1) > _FAR_OFF:
            warn(
                f"the means add up to {ratio:.2g} times the training labels' total, and no level mends that. "
                "Do not rely on means or totals. Look for mistyped labels, or try another method."
            )
        return replace(model, spread=replace(model.spread, mean_multiplier=level)), ratio

    def _novelty(self, model: Model, predicted: HeldRows, checked: np.ndarray) -> Novelty:
        """Its scale comes from the first member's validation rows, and its clusters from that one's training rows."""
        aside = np.flatnonzero(self.split.val_mask[0, checked[:_MAX_HELD_OUT]])
        aside = aside if len(aside) else np.arange(1)
        rows = predicted.rows[aside]
        validated = replace(self.validated.model, spread=model.spread)
        positions, *others = validated.evidence(rows, validated.output_of(predicted.whole.raw[..., aside], rows))
        if self.final is not self.validated:  # its encoders place rows in a space of their own
            positions = model.ood_features(self.final.read(checked[aside]))[0]
        return Novelty.fit(model.ood_features(self._known[1])[0], (positions, *others), self.rng)
