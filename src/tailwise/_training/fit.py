"""From checked rows to a fitted model: encode, train, calibrate."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from tailwise._data.columns.schema import Rows
from tailwise._data.splitters import Split
from tailwise._encoders.base import Encoder, Inputs, Lesson
from tailwise._encoders.media.backbone import Course
from tailwise._encoders.registry import ENCODERS
from tailwise._methods.families.base import Spread
from tailwise._methods.part import Part, Recipe
from tailwise._methods.recipe import assemble, name_of
from tailwise._model.fitted import Model
from tailwise._model.history import History
from tailwise._model.network import Head, Network
from tailwise._training.calibration import finish
from tailwise._training.checkpoint import SUFFIX, Checkpoint
from tailwise._training.data import Job
from tailwise._training.loader import Feed, Lot, MemoryFeed
from tailwise._training.objective import Objective
from tailwise._training.schedule import LEVELS, Plan
from tailwise._training.streaming.loader import SpoolFeed
from tailwise._training.trainer import Trainer
from tailwise._utils.devices import seeded
from tailwise._utils.progress import Report


def fit(job: Job, report: Report) -> Model:
    rng, team = np.random.default_rng(job.seed), job.team
    split = Split.of(job.y, job.groups, job.n_given, job.n_members, rng)
    courses = [choice.course for choice in job.choices.values() if choice.course is not None]
    if courses:
        split = split.with_one_holdout(job.groups, rng)
    candidates = [list(parts) for parts in itertools.product(*(part.variants() for part in job.parts))]
    encoders, rows, inputs = team.from_leader(lambda: _encode(job, split, assemble(candidates[0]), rng, report))
    job = replace(job, rows=rows)
    course = max(courses, key=lambda course: course.epochs, default=None)
    school = _School(job, encoders, inputs, split, course, report)
    models = [school.train(parts, number) for number, parts in enumerate(candidates)]
    best = min(models, key=lambda model: _best_score(model.histories[-1]))
    report("Calibrating", 0)
    return team.from_leader(lambda: finish(best, job, inputs, split, rng))


def _best_score(history: History) -> float:
    return history.scores[history.best] if history.scores else np.inf


def _encode(
    job: Job, split: Split, recipe: Recipe, rng: np.random.Generator, report: Report
) -> tuple[list[Encoder], Rows, Inputs]:
    y, weight, target, rows = job.y, job.weight, job.target, job.rows
    if (exposure := job.exposure(rows)) is None:
        label = target.warped(y)
    else:  # a rate's mean is right only on the plain scale, with long exposures counting for more
        relative = exposure / target.exposure_unit
        label, weight = target.plain(y / relative), weight * relative
    patience = LEVELS[job.effort].trees
    lesson = Lesson(label, weight, split.fold, target.kind, recipe, patience, rng, job.device, report, job.choices)
    encoders, inputs = list[Encoder](), Inputs()
    for kind in ENCODERS:
        columns = [column for column in job.schema.used if column.kind in kind.kinds]
        for own in [[column] for column in columns] if kind.one_column_each else [columns]:
            if own or not (job.schema.used or encoders):
                encoder, rows, more = kind.fit(own, rows, lesson)
                encoders.append(encoder)
                inputs |= more
    return encoders, rows, inputs


@dataclass(frozen=True)
class _School:
    """What every variant of the method is trained on."""

    job: Job
    encoders: list[Encoder]
    inputs: Inputs
    split: Split
    course: Course | None
    report: Report

    def train(self, parts: list[Part], number: int) -> Model:
        job, recipe, generator = self.job, assemble(parts), torch.Generator().manual_seed(self.job.seed)
        unit = 1 if self.course is None else job.unit
        plan = Plan.of(job.n_all_rows // unit, job.effort, recipe.training, self.course, job.seed)
        with seeded(job.seed, torch.device("cpu")):
            embeddings = [encoder.embedding(job.n_members, training=True) for encoder in self.encoders]
        head = Head(job.n_members, plan.width, recipe, job.target, generator)
        network = Network(embeddings, job.n_members, plan.width, head, generator).to(job.device)
        first = replace(recipe, weighting=None) if recipe.retrain_head else recipe
        histories = [self._stage(network, first, plan, f"{number}a")]
        encoders = [encoder.trained(own) for encoder, own in zip(self.encoders, embeddings, strict=True)]
        if recipe.retrain_head:
            network.requires_grad_(False)
            network.head = Head(job.n_members, plan.width, recipe, job.target, generator).to(job.device)
            shorter = plan if self.course is None else replace(plan, n_steps=-(-plan.n_steps // 3))
            histories.append(self._stage(network, recipe, shorter, f"{number}b"))
        return Model(
            schema=job.schema,
            target_name=job.target_name,
            target=job.target,
            method=name_of(parts, in_full=True),
            point="mean" if job.is_auto else recipe.point,
            n_rows=job.n_all_rows // job.unit,
            n_members=job.n_members,
            width=plan.width,
            encoders=encoders,
            weights=network.own_weights(),
            histories=histories,
            spread=Spread(),
        )

    def _stage(self, network: Network, recipe: Recipe, plan: Plan, name: str) -> History:
        job, split = self.job, self.split
        objective = Objective(recipe, job.target, job.y[: job.n_rows], job.weight[: job.n_rows], job.team)
        labels = objective.labels(job.y, job.exposure(job.rows), job.weight)
        lot = Lot(self.inputs, labels, torch.from_numpy(split.trains.T.copy()))

        def encode(rows: Rows, y: np.ndarray, weight: np.ndarray, without: np.ndarray, trains: np.ndarray) -> Lot:
            inputs = {name: own for encoder in self.encoders for name, own in encoder.prepare(rows, without).items()}
            return Lot(inputs, objective.labels(y, job.exposure(rows), weight), torch.from_numpy(trains))

        feed: Feed
        if job.spool is None:
            feed = MemoryFeed(lot, split, job.device, job.team, job.seed, 1 if self.course is None else job.unit)
        else:
            feed = SpoolFeed(lot, split, job.device, job.team, job.seed, job.spool, encode)
        checkpoint = None if job.checkpoints is None else Checkpoint(Path(f"{job.checkpoints}-{name}{SUFFIX}"))
        return Trainer(network, objective, feed, plan, job.team, checkpoint).run(self.report)
