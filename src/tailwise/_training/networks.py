"""Fitting the networks: encode the rows, then train each variant of the method."""

import itertools
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from tailwise._data.columns.schema import Rows
from tailwise._data.observations import Observations
from tailwise._data.splitters import Fold, Split
from tailwise._data.stretches import come_in_runs
from tailwise._data.target.follow_up import as_normal_scores
from tailwise._data.target.stats import Standardiser, TargetStats
from tailwise._encoders.base import Encoder, EncoderContext, Inputs
from tailwise._encoders.media.backbone import FinetuneSchedule
from tailwise._encoders.registry import ENCODERS
from tailwise._math import xp
from tailwise._methods.families.location_scale import log_error
from tailwise._methods.part import Part, Recipe
from tailwise._methods.recipe import assemble, is_auto, name_of
from tailwise._model.experts import PARTS as EXPERT_PARTS
from tailwise._model.fitted import Model
from tailwise._model.history import History
from tailwise._model.network import Architecture, Head, Network, blend, shift_of
from tailwise._training.candidate import Candidate, assemble_model
from tailwise._training.checkpoint import SUFFIX, Checkpoint
from tailwise._training.data import FitData
from tailwise._training.experts import experts_regime
from tailwise._training.loader import Batch, DataLoader, MemoryLoader
from tailwise._training.objective import Objective
from tailwise._training.optimism import checkpoint_optimism, parts_of_rows
from tailwise._training.schedule import EFFORT_PRESETS, Regime, TrainingSchedule
from tailwise._training.streaming.loader import SpoolLoader
from tailwise._training.trainer import Trainer
from tailwise._training.vote import align_experts
from tailwise._utils import ProgressCallback
from tailwise._utils.deadline import Deadline
from tailwise._utils.devices import seeded

_ENCODING_SHARE = 0.4  # of a time limit
_MIN_PROGRESS_TO_REFIT = 0.7  # otherwise a change in the latest rows would stop training too early
_WARM_RATE = 0.2  # for layers that have trained on a frozen backbone
_AS_GOOD = 0.02  # nats
_LONG_TAIL = 0.9  # the deviation of the labels on their asinh scale


def train_networks(
    data: FitData, split: Split, rng: np.random.Generator, deadline: Deadline, on_progress: ProgressCallback
) -> Candidate:
    """The best of the method's variants, from the best of the effort's regimes."""
    start = time.monotonic()
    trainer = _trainer(data, split, rng, deadline, on_progress)
    variants = [list(parts) for parts in itertools.product(*(part.variants() for part in data.parts))]
    searches = [
        _search(trainer, parts, number, deadline.share(1 / (len(variants) - number)))
        for number, parts in enumerate(variants)
    ]
    best = int(np.argmin([min(model.histories[-1].best_score for model in runs.values()) for runs in searches]))
    ranked = sorted(searches[best].items(), key=lambda run: _merit(run[1]))
    kept = {regime: model for regime, model in ranked if _merit(model) <= _merit(ranked[0][1]) + _AS_GOOD}
    optimism = checkpoint_optimism([model.histories[-1] for runs in searches for model in runs.values()])
    runs = {regime: model.histories for regime, model in kept.items()}
    is_whole = not split.members_hold_folds or split.shared
    has_time = data.processes.run_on_rank_zero(lambda: deadline.left > time.monotonic() - start)
    experts = _train_experts(trainer, "experts", deadline) if has_time else None
    model = _blend(list(kept.values()))
    return Candidate(model, trainer.data, trainer.inputs, variants[best], is_whole, optimism, runs, experts)


def _train_experts(
    trainer: "_VariantTrainer", name: str, deadline: Deadline, replay: Sequence[History] = ()
) -> Model | None:
    if (regime := experts_regime(trainer.data)) is None:
        return None
    labelled = replace(trainer, on_progress=lambda stage, done: trainer.on_progress(f"{stage} (experts)", done))
    return labelled.train(list(EXPERT_PARTS), regime, name, deadline, replay)


def _search(trainer: "_VariantTrainer", parts: list[Part], number: int, deadline: Deadline) -> dict[Regime, Model]:
    """A model for each regime that there is time for. Settings that the user fixed leave nothing to search."""
    data = trainer.data
    preset = EFFORT_PRESETS[data.config.effort]
    has_embeddings = bool(data.choices) and data.unit == 1 and is_auto(data.config.method)
    regimes = preset.regimes + (preset.embedding_regimes if has_embeddings else ())
    regimes = (preset.derived_regime,) if data.config.is_derived else regimes
    first, *others = regimes if data.finetune is None and assemble(parts).is_free else [Regime()]
    start = time.monotonic()
    runs = {first: trainer.train(parts, first, str(number), deadline)}
    seconds = time.monotonic() - start
    for position, regime in enumerate(others):
        if data.processes.run_on_rank_zero(lambda: deadline.left > seconds):
            runs[regime] = trainer.train(parts, regime, f"{number}.{position}", deadline)
    return runs


def _merit(model: Model) -> float:
    """Lower is better. A log score alone says little of the error that users see."""
    history = model.histories[-1]
    return history.best_score + log_error(history.errors[history.best]) if history.scores else np.inf


def _blend(models: list[Model]) -> Model:
    return replace(models[0], weights=blend([model.weights for model in models]))


def retrain_networks(
    validated: Candidate,
    data: FitData,
    split: Split,
    rng: np.random.Generator,
    deadline: Deadline,
    on_progress: ProgressCallback,
) -> Candidate:
    """Train on every row, for the number of steps that the validation rows chose for `validated`."""
    every_row = Fold(np.arange(split.n_rows), split.members[0].validation)
    whole = Split.by_holdout(data.observations, every_row, len(split.members), rng)
    whole = replace(whole, refit=True)
    trainer = _trainer(replace(data, parts=validated.parts), whole, rng, deadline, on_progress)
    experts = validated.experts
    if experts is not None:
        experts = _train_experts(trainer, "allexperts", deadline.share(0.5), experts.histories)
    models = [
        trainer.train(
            validated.parts, regime, f"all{number}", deadline.share(1 / (len(validated.runs) - number)), histories
        )
        for number, (regime, histories) in enumerate(validated.runs.items())
    ]
    model = replace(_blend(models), histories=validated.model.histories)
    return Candidate(model, trainer.data, trainer.inputs, validated.parts, True, experts=experts)


def _trainer(
    data: FitData,
    split: Split,
    rng: np.random.Generator,
    deadline: Deadline,
    on_progress: ProgressCallback,
) -> "_VariantTrainer":
    observed = _for_encoders(data.for_training(data.observations), data.target)
    tree_budget = EFFORT_PRESETS[data.config.effort].trees
    recipe = assemble(data.parts)
    limit = deadline.share(_ENCODING_SHARE)
    context = EncoderContext(
        observed, split, recipe, tree_budget, rng, data.device, on_progress, data.choices, limit, data.constraints
    )
    encoders, rows, inputs = data.processes.run_on_rank_zero(lambda: _encode(data, context))
    return _VariantTrainer(replace(data, rows=rows), encoders, inputs, split, data.finetune, on_progress)


def _for_encoders(observed: Observations, target: TargetStats) -> Observations:
    """With the labels standardised, and a long tail evened out."""
    if not observed.is_fully_observed:
        return as_normal_scores(observed)
    y = observed.y
    relative = 1.0 if observed.exposure is None else observed.exposure / target.exposure_unit
    weight = observed.weight * relative  # a rate's mean is right only with long exposures counting for more
    if observed.exposure is None and target.warped.floor is not None:
        return replace(observed, y=target.warped(y))
    scale = target.asinh
    if scale is None or scale.deviation < _LONG_TAIL:
        return replace(observed, y=target.plain(y / relative), weight=weight)
    usual = scale.unit * (np.exp if scale.is_log else np.cosh)(scale.centre)
    rate = np.sign(y) * np.log1p(np.abs(y) / usual) / relative
    return replace(observed, y=Standardiser.fit(rate, weight)(rate), weight=weight)


def _encode(data: FitData, context: EncoderContext) -> tuple[list[Encoder], Rows, Inputs]:
    encoders = list[Encoder]()
    inputs = Inputs()
    rows = data.rows
    # A frame's number would give its label away in training, and says nothing of later frames.
    is_video = any(column.kind == "image" for column in data.schema.used) and come_in_runs(data.observations)
    used = [column for column in data.schema.used if not (is_video and column.name == data.time)]
    for kind in ENCODERS:
        suited = [column for column in used if column.kind in kind.kinds]
        for columns in [[column] for column in suited] if kind.one_column_each else [suited]:
            if columns or not (data.schema.used or encoders):
                encoder, rows, more = kind.fit(columns, rows, context)
                encoders.append(encoder)
                inputs |= more
    return encoders, rows, inputs


@dataclass(frozen=True)
class _VariantTrainer:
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

    def _starts_frozen(self, recipe: Recipe) -> bool:
        """Layers that have learned nothing would send a pretrained backbone noise (Kumar and others, 2022)."""
        return self.data.frozen is not None and self.data.frozen.finetune is None and recipe.is_free

    def train(
        self, parts: list[Part], regime: Regime, name: str, deadline: Deadline, replay: Sequence[History] = ()
    ) -> Model:
        """Given an earlier training's histories to `replay`, it makes that one's decisions, and scores no rows."""
        data = self.data
        n_members = int(data.config.n_members)
        recipe = assemble(parts)
        generator = torch.Generator().manual_seed(data.seed)
        n_units = data.n_all_rows // self._unit
        schedule = TrainingSchedule.choose(n_units, data.config.effort, recipe, self.finetune, data.seed)
        runs_on = self.split.refit or data.config.is_derived  # a few stretches of time are too noisy to stop early on
        schedule = replace(schedule.under(regime), min_progress=_MIN_PROGRESS_TO_REFIT if runs_on else 0.0)
        with seeded(data.seed, torch.device("cpu")):
            embeddings = [encoder.embedding(n_members, training=True) for encoder in self.encoders]
        architecture = Architecture.choose(schedule.width, recipe, data.target)
        if self.finetune is not None and not recipe.conventions.layers_on_backbone:
            architecture = replace(architecture, width=sum(embedding.d_out for embedding in embeddings), depth=0)
        head = Head(n_members, architecture, recipe, generator)
        network = Network(embeddings, architecture, head, generator, shift_of(self.encoders, head)).to(data.device)
        if not recipe.trees:
            network.ignore_trees()
        first = replace(recipe, weighting=None) if recipe.retrain_head else recipe
        earlier = iter(replay)
        limit = deadline.share(0.7) if recipe.retrain_head else deadline
        histories = []
        if self._starts_frozen(recipe):
            quick = TrainingSchedule.choose(data.n_all_rows, data.config.effort, recipe, None, data.seed)
            quick = replace(quick, min_progress=schedule.min_progress, replay=next(earlier, None))
            with network.backbones_resting():
                stage = replace(self, finetune=None)._stage(network, first, quick, f"{name}f", limit.share(0.2))
            histories.append(stage)
        tuning = replace(schedule, rate=schedule.rate * _WARM_RATE) if histories else schedule
        histories.append(self._stage(network, first, replace(tuning, replay=next(earlier, None)), f"{name}a", limit))
        encoders = [encoder.trained(embedding) for encoder, embedding in zip(self.encoders, embeddings, strict=True)]
        if recipe.retrain_head:
            network.requires_grad_(False)
            network.head = Head(n_members, architecture, recipe, generator).to(data.device)
            shorter = schedule if self.finetune is None else schedule.for_fresh_head()
            histories.append(
                self._stage(network, recipe, replace(shorter, replay=next(earlier, None)), f"{name}b", deadline)
            )
        return assemble_model(
            data, name_of(parts, in_full=True), architecture, encoders, network.trunk_weights(), histories
        )

    def _stage(
        self, network: Network, recipe: Recipe, schedule: TrainingSchedule, name: str, deadline: Deadline
    ) -> History:
        data = self.data
        n_trained = self.split.train_mask.any(0).sum() // self._unit if data.spool is None else data.n_all_rows
        n_epochs = schedule.n_steps * schedule.batch_size / n_trained
        objective = Objective(recipe, data.target, data.observations[: data.n_train], data.processes, n_epochs)
        targets = objective.targets(data.for_training(data.observations))
        part = torch.from_numpy(parts_of_rows(data.observations))
        in_memory = Batch(self.inputs, targets | {"part": part}, torch.from_numpy(self.split.train_mask.T.copy()))

        def encode(rows: Rows, observations: Observations, without: np.ndarray, train_mask: np.ndarray) -> Batch:
            inputs = {name: x for encoder in self.encoders for name, x in encoder.prepare(rows, without).items()}
            return Batch(
                xp.as_tensors(inputs), objective.targets(data.for_training(observations)), torch.from_numpy(train_mask)
            )

        loader: DataLoader
        if data.spool is None:
            loader = MemoryLoader(in_memory, self.split, data, self._unit)
        else:
            loader = SpoolLoader(in_memory, self.split, data, data.spool, encode)
        checkpoint = Checkpoint(Path(f"{data.checkpoint_prefix}-{name}{SUFFIX}")) if data.checkpoint_prefix else None
        history = Trainer(network, objective, loader, schedule, data, checkpoint, deadline).run(self.on_progress)
        if recipe.calibrate and recipe.heads.rule == "uncertainty" and recipe.heads.n_heads > 1:
            align_experts(network, objective, loader, data.processes)
        return history
