"""From checked rows to a fitted model: encode, train, calibrate."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from tailwise._data.columns.schema import Rows
from tailwise._data.splitters import Split
from tailwise._encoders.base import Encoder, EncoderContext, Inputs
from tailwise._encoders.media.backbone import FinetuneSchedule
from tailwise._encoders.registry import ENCODERS
from tailwise._methods.families.base import SpreadCalibration
from tailwise._methods.part import Part, Recipe
from tailwise._methods.recipe import assemble, name_of
from tailwise._model.fitted import Model
from tailwise._model.history import History
from tailwise._model.network import Head, Network
from tailwise._training.calibration import finish
from tailwise._training.checkpoint import SUFFIX, Checkpoint
from tailwise._training.data import FitData
from tailwise._training.loader import Batch, DataLoader, MemoryLoader
from tailwise._training.objective import Objective
from tailwise._training.schedule import EFFORT_PRESETS, TrainingSchedule
from tailwise._training.streaming.loader import SpoolLoader
from tailwise._training.trainer import Trainer
from tailwise._utils.devices import seeded
from tailwise._utils.progress import ProgressCallback


def fit(job: FitData, on_progress: ProgressCallback) -> Model:
    rng = np.random.default_rng(job.seed)
    processes = job.processes
    split = Split.of(job.y, job.groups, job.n_given, job.n_members, rng)
    finetune_schedules = [
        choice.finetune_schedule for choice in job.choices.values() if choice.finetune_schedule is not None
    ]
    if finetune_schedules:
        split = split.with_one_holdout(job.groups, rng)
    candidates = [list(parts) for parts in itertools.product(*(part.variants() for part in job.parts))]
    encoders, rows, inputs = processes.run_on_rank_zero(
        lambda: _encode(job, split, assemble(candidates[0]), rng, on_progress)
    )
    job = replace(job, rows=rows)
    finetune_schedule = max(finetune_schedules, key=lambda finetune_schedule: finetune_schedule.epochs, default=None)
    trainer = CandidateTrainer(job, encoders, inputs, split, finetune_schedule, on_progress)
    models = [trainer.train(parts, number) for number, parts in enumerate(candidates)]
    best = min(models, key=lambda model: _best_score(model.histories[-1]))
    on_progress("Calibrating", 0)
    return processes.run_on_rank_zero(lambda: finish(best, job, inputs, split, rng))


def _best_score(history: History) -> float:
    return history.scores[history.best] if history.scores else np.inf


def _encode(
    job: FitData, split: Split, recipe: Recipe, rng: np.random.Generator, on_progress: ProgressCallback
) -> tuple[list[Encoder], Rows, Inputs]:
    y = job.y
    weight = job.weight
    target = job.target
    rows = job.rows
    if (exposure := job.exposure(rows)) is None:
        label = target.warped(y)
    else:  # a rate's mean is right only on the plain scale, with long exposures counting for more
        relative = exposure / target.exposure_unit
        label = target.plain(y / relative)
        weight = weight * relative
    patience = EFFORT_PRESETS[job.effort].trees
    context = EncoderContext(
        label, weight, split.fold, target.kind, recipe, patience, rng, job.device, on_progress, job.choices
    )
    encoders = list[Encoder]()
    inputs = Inputs()
    for kind in ENCODERS:
        columns = [column for column in job.schema.used if column.kind in kind.kinds]
        for own in [[column] for column in columns] if kind.one_column_each else [columns]:
            if own or not (job.schema.used or encoders):
                encoder, rows, more = kind.fit(own, rows, context)
                encoders.append(encoder)
                inputs |= more
    return encoders, rows, inputs


@dataclass(frozen=True)
class CandidateTrainer:
    """What every variant of the method is trained on."""

    job: FitData
    encoders: list[Encoder]
    inputs: Inputs
    split: Split
    finetune_schedule: FinetuneSchedule | None
    on_progress: ProgressCallback

    def train(self, parts: list[Part], number: int) -> Model:
        job = self.job
        recipe = assemble(parts)
        generator = torch.Generator().manual_seed(self.job.seed)
        unit = 1 if self.finetune_schedule is None else job.unit
        schedule = TrainingSchedule.choose(
            job.n_all_rows // unit, job.effort, recipe.training, self.finetune_schedule, job.seed
        )
        with seeded(job.seed, torch.device("cpu")):
            embeddings = [encoder.embedding(job.n_members, training=True) for encoder in self.encoders]
        head = Head(job.n_members, schedule.width, recipe, job.target, generator)
        network = Network(embeddings, job.n_members, schedule.width, head, generator).to(job.device)
        first = replace(recipe, weighting=None) if recipe.retrain_head else recipe
        histories = [self._stage(network, first, schedule, f"{number}a")]
        encoders = [encoder.trained(own) for encoder, own in zip(self.encoders, embeddings, strict=True)]
        if recipe.retrain_head:
            network.requires_grad_(False)
            network.head = Head(job.n_members, schedule.width, recipe, job.target, generator).to(job.device)
            shorter = (
                schedule if self.finetune_schedule is None else replace(schedule, n_steps=-(-schedule.n_steps // 3))
            )
            histories.append(self._stage(network, recipe, shorter, f"{number}b"))
        return Model(
            schema=job.schema,
            target_name=job.target_name,
            target=job.target,
            method=name_of(parts, in_full=True),
            point="mean" if job.is_auto else recipe.point,
            n_rows=job.n_all_rows // job.unit,
            n_members=job.n_members,
            width=schedule.width,
            encoders=encoders,
            weights=network.trunk_weights(),
            histories=histories,
            spread=SpreadCalibration(),
        )

    def _stage(self, network: Network, recipe: Recipe, schedule: TrainingSchedule, name: str) -> History:
        job = self.job
        split = self.split
        objective = Objective(recipe, job.target, job.y[: job.n_rows], job.weight[: job.n_rows], job.processes)
        labels = objective.labels(job.y, job.exposure(job.rows), job.weight)
        batch = Batch(self.inputs, labels, torch.from_numpy(split.train_mask.T.copy()))

        def encode(rows: Rows, y: np.ndarray, weight: np.ndarray, without: np.ndarray, train_mask: np.ndarray) -> Batch:
            inputs = {name: own for encoder in self.encoders for name, own in encoder.prepare(rows, without).items()}
            return Batch(inputs, objective.labels(y, job.exposure(rows), weight), torch.from_numpy(train_mask))

        loader: DataLoader
        if job.spool is None:
            loader = MemoryLoader(
                batch, split, job.device, job.processes, job.seed, 1 if self.finetune_schedule is None else job.unit
            )
        else:
            loader = SpoolLoader(batch, split, job.device, job.processes, job.seed, job.spool, encode)
        checkpoint = None if job.checkpoints is None else Checkpoint(Path(f"{job.checkpoints}-{name}{SUFFIX}"))
        return Trainer(network, objective, loader, schedule, job.processes, checkpoint).run(self.on_progress)
