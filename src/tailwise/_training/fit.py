"""From checked rows to a fitted model: encode, train, calibrate."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from tailwise._data.columns.schema import Rows
from tailwise._data.observations import Observations
from tailwise._data.splitters import Split, draw_holdout
from tailwise._data.target.stats import Standardiser, TargetStats
from tailwise._encoders.base import Encoder, EncoderContext, Inputs
from tailwise._encoders.media.backbone import FinetuneSchedule
from tailwise._encoders.registry import ENCODERS
from tailwise._methods.part import Part, Recipe
from tailwise._methods.recipe import assemble, is_auto, log_scale_auto, name_of, parts_of, replace_auto
from tailwise._model.fitted import Model
from tailwise._model.history import History
from tailwise._model.network import Architecture, Head, Network
from tailwise._training.calibration import calibrate
from tailwise._training.checkpoint import SUFFIX, Checkpoint
from tailwise._training.data import FitData
from tailwise._training.loader import Batch, DataLoader, MemoryLoader
from tailwise._training.objective import Objective
from tailwise._training.schedule import EFFORT_PRESETS, TrainingSchedule
from tailwise._training.selection import prefers_log_scale
from tailwise._training.streaming.loader import SpoolLoader
from tailwise._training.trainer import Trainer
from tailwise._utils import ProgressCallback
from tailwise._utils.devices import seeded

_LONG_TAIL = 0.9  # the deviation of the positive labels' logs


def fit_model(data: FitData, on_progress: ProgressCallback) -> Model:
    rng = np.random.default_rng(data.seed)
    tuned = [choice.finetune_schedule for choice in data.choices.values() if choice.finetune_schedule is not None]
    holdout = np.arange(data.rows.n) >= data.n_train
    if tuned and not holdout.any():
        holdout = draw_holdout(data.observations, rng)
    split = Split.draw(data.observations, holdout, data.config.n_members, rng)
    encoders, rows, inputs, chosen = data.processes.run_on_rank_zero(lambda: _encode(data, split, rng, on_progress))
    candidates = [list(parts) for parts in itertools.product(*(part.variants() for part in chosen))]
    data = replace(data, rows=rows)
    finetune = max(tuned, key=lambda schedule: schedule.epochs, default=None)
    trainer = CandidateTrainer(data, encoders, inputs, split, finetune, on_progress)
    models = [trainer.train(parts, number) for number, parts in enumerate(candidates)]
    best = min(models, key=lambda model: model.histories[-1].best_score)
    on_progress("Calibrating", 0)
    return data.processes.run_on_rank_zero(lambda: calibrate(best, data, inputs, split, rng))


def _for_encoders(observed: Observations, target: TargetStats) -> Observations:
    """With the labels standardised, and a long tail evened out."""
    y = observed.y
    relative = 1.0 if observed.exposure is None else observed.exposure / target.exposure_unit
    weight = observed.weight * relative  # a rate's mean is right only with long exposures counting for more
    if observed.exposure is None and target.warped.floor is not None:
        return replace(observed, y=target.warped(y))
    if target.kind == "count" or target.positive is None or target.positive.scale < _LONG_TAIL:
        return replace(observed, y=target.plain(y / relative), weight=weight)
    rate = np.log1p(y.clip(0) / np.exp(target.positive.centre)) / relative
    return replace(observed, y=Standardiser.fit(rate, weight)(rate), weight=weight)


def _encode(
    data: FitData, split: Split, rng: np.random.Generator, on_progress: ProgressCallback
) -> tuple[list[Encoder], Rows, Inputs, list[Part]]:
    """The encoders, what they make of the rows, and the method's parts now that `auto` can choose its scale."""
    observed = _for_encoders(data.for_training(data.observations), data.target)
    recipe = assemble(data.parts)
    patience = EFFORT_PRESETS[data.config.effort].trees
    context = EncoderContext(observed, split, recipe, patience, rng, data.device, on_progress, data.choices)
    encoders = list[Encoder]()
    inputs = Inputs()
    rows = data.rows
    for kind in ENCODERS:
        suited = [column for column in data.schema.used if column.kind in kind.kinds]
        for columns in [[column] for column in suited] if kind.one_column_each else [suited]:
            if columns or not (data.schema.used or encoders):
                encoder, rows, more = kind.fit(columns, rows, context)
                encoders.append(encoder)
                inputs |= more
    y = data.observations.y
    if is_auto(data.config.method) and prefers_log_scale(y, inputs, data.target, context):
        method = replace_auto(data.config.method, log_scale_auto(has_zeros=not y.all()))
        return encoders, rows, inputs, parts_of(method, data.target)
    return encoders, rows, inputs, data.parts


@dataclass(frozen=True)
class CandidateTrainer:
    """Trains each variant of the method on the same inputs and the same split."""

    data: FitData
    encoders: list[Encoder]
    inputs: Inputs
    split: Split
    finetune: FinetuneSchedule | None
    on_progress: ProgressCallback

    @property
    def _unit(self) -> int:
        """A backbone that trains takes an image's pixels together."""
        return 1 if self.finetune is None else self.data.unit

    def train(self, parts: list[Part], number: int) -> Model:
        data = self.data
        n_members = int(data.config.n_members)
        recipe = assemble(parts)
        generator = torch.Generator().manual_seed(data.seed)
        n_units = data.n_all_rows // self._unit
        schedule = TrainingSchedule.choose(n_units, data.config.effort, recipe.training, self.finetune, data.seed)
        with seeded(data.seed, torch.device("cpu")):
            embeddings = [encoder.embedding(n_members, training=True) for encoder in self.encoders]
        architecture = Architecture.choose(schedule.width, recipe, data.target)
        head = Head(n_members, architecture, recipe, generator)
        network = Network(embeddings, architecture, head, generator).to(data.device)
        first = replace(recipe, weighting=None) if recipe.retrain_head else recipe
        histories = [self._stage(network, first, schedule, f"{number}a")]
        encoders = [encoder.trained(embedding) for encoder, embedding in zip(self.encoders, embeddings, strict=True)]
        if recipe.retrain_head:
            network.requires_grad_(False)
            network.head = Head(n_members, architecture, recipe, generator).to(data.device)
            shorter = schedule if self.finetune is None else replace(schedule, n_steps=-(-schedule.n_steps // 3))
            histories.append(self._stage(network, recipe, shorter, f"{number}b"))
        return Model(
            schema=data.schema,
            target_name=data.target_name,
            target=data.target,
            method=name_of(parts, in_full=True),
            point="mean" if is_auto(data.config.method) else recipe.point,
            n_rows=data.n_all_rows // data.unit,
            n_members=n_members,
            architecture=architecture,
            encoders=encoders,
            weights=network.trunk_weights(),
            histories=histories,
        )

    def _stage(self, network: Network, recipe: Recipe, schedule: TrainingSchedule, name: str) -> History:
        data = self.data
        objective = Objective(recipe, data.target, data.observations[: data.n_train], data.processes)
        targets = objective.targets(data.for_training(data.observations))
        in_memory = Batch(self.inputs, targets, torch.from_numpy(self.split.train_mask.T.copy()))

        def encode(rows: Rows, observations: Observations, without: np.ndarray, train_mask: np.ndarray) -> Batch:
            inputs = {name: x for encoder in self.encoders for name, x in encoder.prepare(rows, without).items()}
            return Batch(inputs, objective.targets(data.for_training(observations)), torch.from_numpy(train_mask))

        loader: DataLoader
        if data.spool is None:
            loader = MemoryLoader(in_memory, self.split, data, self._unit)
        else:
            loader = SpoolLoader(in_memory, self.split, data, data.spool, encode)
        checkpoint = Checkpoint(Path(f"{data.checkpoint_prefix}-{name}{SUFFIX}")) if data.checkpoint_prefix else None
        return Trainer(network, objective, loader, schedule, data, checkpoint).run(self.on_progress)
