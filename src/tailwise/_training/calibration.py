"""What a trained model learns from its held-out rows: its spread, its scores and its scale of strangeness."""

from dataclasses import replace

import numpy as np
import torch

from tailwise._data.columns.schema import Rows
from tailwise._data.splitters import Split
from tailwise._encoders.base import Inputs
from tailwise._model.fitted import Model
from tailwise._model.held_out import HeldOut
from tailwise._model.novelty import Novelty
from tailwise._training.data import FitData
from tailwise._training.level import balance, fit_level, level_error
from tailwise._training.loader import take
from tailwise._training.spread import Flattery, ScoredOutput, calibrate_spread, spreads_for_tails
from tailwise._training.tails import fit_tails, tails_of

_MAX_HELD_OUT = 8000
_MAX_FOR_TAILS = 60_000
_MAX_TRAINED = 2500
_MAX_SCORED = 1000
_MAX_KNOWN = 10_000


def calibrate(model: Model, data: FitData, inputs: Inputs, split: Split, rng: np.random.Generator) -> Model:
    has_tails = model.recipe.calibrate and tails_of(model.recipe.family) is not None
    checked = rng.permutation(np.flatnonzero(split.val_mask.any(0)))[: _MAX_FOR_TAILS if has_tails else _MAX_HELD_OUT]
    rows = _read(model, data, checked)
    out_of_fold = take(inputs, torch.from_numpy(checked))
    if tuned := [name for name, x in out_of_fold.items() if not isinstance(x, torch.Tensor)]:
        out_of_fold |= {name: x for name, x in model.inputs(rows).items() if name in tuned}
    raw = model.raw(out_of_fold, data.device)
    whole = model.output_of(raw, rows)
    held = whole if split.shared else whole.by(split.val_mask[:, checked].argmax(0))
    observations = data.observations[checked]
    if model.recipe.calibrate or model.recipe.family.needs_calibration:
        flattery = _on_training_rows(model, data, split, rng) if split.members_hold_folds else None
        some = ScoredOutput(held[:_MAX_HELD_OUT], observations[:_MAX_HELD_OUT])
        model = replace(model, spread=calibrate_spread(some, flattery))
    if has_tails:
        spread, of_member = spreads_for_tails(some, model.spread)
        alone = replace(held.by(rng.integers(held.n_members, size=len(checked))), spread=of_member)
        fitted = fit_tails(alone, observations)
        error = level_error(alone, observations, fitted, data.n_all_rows)
        error /= 1 if data.target.positive is None else data.mean_label
        model = replace(model, spread=replace(spread, tails=fitted.tails, level_sd=error))
    model, ratio = _balanced(model, data, has_tails, _MAX_HELD_OUT if tuned else _MAX_FOR_TAILS, rng)
    distribution = replace(held[:_MAX_SCORED], spread=model.spread).distribution
    held_out = replace(HeldOut.fit(distribution, observations[:_MAX_SCORED], data.target), balance=ratio)

    # The scale of ood_score comes from the first member's validation rows, and the clusters from its training rows.
    aside = np.flatnonzero(split.val_mask[0, checked[:_MAX_HELD_OUT]])
    known = _read(model, data, rng.permutation(split.members[0].train)[: _MAX_KNOWN // (5 if tuned else 1)])
    evidence = model.evidence(rows[aside], model.output_of(raw[..., aside], rows[aside]))
    return replace(model, held_out=held_out, novelty=Novelty.fit(model.ood_features(known)[0], evidence, rng))


def _balanced(
    model: Model, data: FitData, adjust: bool, size: int, rng: np.random.Generator
) -> tuple[Model, float | None]:
    """The model, with its level set if that is to be and can be done, and its balance on the training rows."""
    if data.target.positive is None:
        return model, None
    on_purpose = model.recipe.weighting is not None  # it leans towards rare labels
    adjust &= (
        model.recipe.family.support.low == 0 and data.target.bounds in ([None, None], [0, None]) and not on_purpose
    )
    picked = rng.permutation(data.n_train)[: size if adjust else _MAX_TRAINED]
    output = model.output(_read(model, data, picked), data.device)
    observations = data.observations[picked]
    if not adjust:
        mean_label = float(np.average(observations.y, weights=observations.weight))
        return model, balance(output, observations.weight, mean_label) if mean_label > 0 else None
    level, ratio = fit_level(output, observations.weight, data.mean_label)
    return replace(model, spread=replace(model.spread, level=level)), ratio


def _read(model: Model, data: FitData, picked: np.ndarray) -> Rows:
    """In the table's order, which keeps an image's pixels together for its backbone."""
    return model.read(data.rows[np.sort(picked)], data.device)[picked.argsort().argsort()]


def _on_training_rows(model: Model, data: FitData, split: Split, rng: np.random.Generator) -> Flattery:
    picked = rng.permutation(np.flatnonzero(split.train_mask.any(0)))[:_MAX_TRAINED]
    rows = data.rows[picked]
    train_mask = split.train_mask[:, picked]
    member = (train_mask * rng.uniform(1, 2, train_mask.shape)).argmax(0)
    raw = model.raw(model.inputs(rows, without=member % len(split.folds)), data.device)
    outputs = (model.output_of(raw, rows).by(member), model.output(rows, data.device))
    alone, together = (ScoredOutput(output, data.observations[picked]) for output in outputs)
    return Flattery(alone, together, float(train_mask.mean()))
