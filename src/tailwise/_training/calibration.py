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
from tailwise._training.loader import take
from tailwise._training.spread import ScoredOutput, calibrate_spread

_MAX_HELD_OUT = 8000
_MAX_TRAINED = 2500
_MAX_SCORED = 1000
_MAX_KNOWN = 10_000


def finish(model: Model, job: FitData, inputs: Inputs, split: Split, rng: np.random.Generator) -> Model:
    checked = rng.permutation(np.flatnonzero(split.val_mask.any(0)))[:_MAX_HELD_OUT]
    rows = _read(model, job, checked)
    out_of_fold = take(inputs, torch.from_numpy(checked))
    if tuned := [name for name, own in out_of_fold.items() if not isinstance(own, torch.Tensor)]:
        out_of_fold |= {name: own for name, own in model.inputs(rows).items() if name in tuned}
    raw = model.raw(out_of_fold, job.device)
    whole = model.output_of(raw, rows.exposure)
    held = whole if split.shared else whole.by(split.val_mask[:, checked].argmax(0))
    y = job.y[checked]
    weight = job.weight[checked]
    if model.recipe.calibrate or model.recipe.family.needs_calibration:
        pair = _on_training_rows(model, job, split, rng) if split.has_own_folds else None
        model = replace(model, spread=calibrate_spread(ScoredOutput(held, y, weight), pair))
    some = slice(_MAX_SCORED)
    held_out = HeldOut.fit(replace(held[some], spread=model.spread).distribution, y[some], weight[some], job.target)

    # The scale of strangeness comes from one fold, and the clusters from the others.
    fold = split.fold[checked].min()
    aside = np.flatnonzero(split.fold[checked] == fold)
    others = np.flatnonzero(split.fold[: job.n_rows] != fold)
    known = _read(model, job, rng.permutation(others if len(others) else checked)[: _MAX_KNOWN // (5 if tuned else 1)])
    evidence = model.evidence(rows[aside], model.output_of(raw[..., aside], rows[aside].exposure))
    return replace(model, held_out=held_out, novelty=Novelty.fit(model.ood_features(known)[0], evidence, rng))


def _read(model: Model, job: FitData, picked: np.ndarray) -> Rows:
    """In the table's order, which keeps an image's pixels together for its backbone."""
    return model.read(job.rows[np.sort(picked)], job.device)[picked.argsort().argsort()]


def _on_training_rows(
    model: Model, job: FitData, split: Split, rng: np.random.Generator
) -> tuple[ScoredOutput, ScoredOutput]:
    picked = rng.permutation(np.flatnonzero(split.train_mask.any(0)))[:_MAX_TRAINED]
    rows = job.rows[picked]
    train_mask = split.train_mask[:, picked]
    member = (train_mask * rng.uniform(1, 2, train_mask.shape)).argmax(0)
    its_fold = split.fold[split.val_mask.argmax(1)][member]
    alone = model.output_of(model.raw(model.inputs(rows, its_fold), job.device), rows.exposure).by(member)
    y = job.y[picked]
    weight = job.weight[picked]
    return ScoredOutput(alone, y, weight), ScoredOutput(model.output(rows, job.device), y, weight)
