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
from tailwise._training.data import Job
from tailwise._training.loader import take
from tailwise._training.spread import Trial, calibrate_spread

_MOST_HELD_OUT, _MOST_TRAINED, _MOST_SCORED, _MOST_KNOWN = 8000, 2500, 1000, 10_000


def finish(model: Model, job: Job, inputs: Inputs, split: Split, rng: np.random.Generator) -> Model:
    checked = rng.permutation(np.flatnonzero(split.checks.any(0)))[:_MOST_HELD_OUT]
    rows, unseen = _read(model, job, checked), take(inputs, torch.from_numpy(checked))
    if tuned := [name for name, own in unseen.items() if not isinstance(own, torch.Tensor)]:
        unseen |= {name: own for name, own in model.inputs(rows).items() if name in tuned}
    raw = model.raw(unseen, job.device)
    whole = model.forecast_of(raw, rows.exposure)
    held = whole if split.shared else whole.by(split.checks[:, checked].argmax(0))
    y, weight = job.y[checked], job.weight[checked]
    if model.recipe.calibrate or model.recipe.family.needs_calibration:
        pair = _on_training_rows(model, job, split, rng) if split.has_own_folds else None
        model = replace(model, spread=calibrate_spread(Trial(held, y, weight), pair))
    some = slice(_MOST_SCORED)
    held_out = HeldOut.of(replace(held[some], spread=model.spread).distribution, y[some], weight[some], job.target)

    # The scale of strangeness comes from one fold, and the clusters from the others.
    fold = split.fold[checked].min()
    aside, others = np.flatnonzero(split.fold[checked] == fold), np.flatnonzero(split.fold[: job.n_rows] != fold)
    known = _read(model, job, rng.permutation(others if len(others) else checked)[: _MOST_KNOWN // (5 if tuned else 1)])
    evidence = model.evidence(rows[aside], model.forecast_of(raw[..., aside], rows[aside].exposure))
    return replace(model, held_out=held_out, novelty=Novelty.of(model.landmarks(known)[0], evidence, rng))


def _read(model: Model, job: Job, picked: np.ndarray) -> Rows:
    """In the table's order, which keeps an image's pixels together for its backbone."""
    return model.read(job.rows[np.sort(picked)], job.device)[picked.argsort().argsort()]


def _on_training_rows(model: Model, job: Job, split: Split, rng: np.random.Generator) -> tuple[Trial, Trial]:
    picked = rng.permutation(np.flatnonzero(split.trains.any(0)))[:_MOST_TRAINED]
    rows, trains = job.rows[picked], split.trains[:, picked]
    member = (trains * rng.uniform(1, 2, trains.shape)).argmax(0)
    its_fold = split.fold[split.checks.argmax(1)][member]
    alone = model.forecast_of(model.raw(model.inputs(rows, its_fold), job.device), rows.exposure).by(member)
    y, weight = job.y[picked], job.weight[picked]
    return Trial(alone, y, weight), Trial(model.forecast(rows, job.device), y, weight)
