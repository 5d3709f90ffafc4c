"""From checked rows to a fitted model: encode, train, calibrate."""

import itertools
from dataclasses import replace

import numpy as np
import torch

from tailwise._encoders.base import Encoder, Inputs, Lesson
from tailwise._encoders.registry import ENCODERS
from tailwise._families.base import Spread
from tailwise._finishing import finish
from tailwise._job import Job
from tailwise._methods.part import Part, Recipe
from tailwise._methods.recipe import assemble, name_of
from tailwise._model import Model, build_network
from tailwise._network import Head, Network
from tailwise._runtime import Report
from tailwise._training.folds import Split
from tailwise._training.objective import Objective
from tailwise._training.plan import LEVELS, Plan
from tailwise._training.trainer import History, Trainer


def fit(job: Job, report: Report) -> Model:
    rng = np.random.default_rng(job.seed)
    split = Split.of(job.y, job.groups, job.n_given, job.n_members, rng)
    candidates = [list(parts) for parts in itertools.product(*(part.variants() for part in job.parts))]
    encoders, inputs = _encode(job, split, assemble(candidates[0]), rng, report)
    models = [_train(job, parts, encoders, inputs, split, report) for parts in candidates]
    model = min(models, key=lambda model: _best_score(model.histories[-1]))

    report("Calibrating", 0)
    return finish(model, job, inputs, split, rng)


def _best_score(history: History) -> float:
    return history.scores[history.best] if history.scores else np.inf


def _encode(
    job: Job, split: Split, recipe: Recipe, rng: np.random.Generator, report: Report
) -> tuple[list[Encoder], Inputs]:
    y, weight, target = job.y, job.weight, job.target
    if job.exposure is None:
        label = target.warped(y)
    else:  # a rate's mean is right only on the plain scale, with long exposures counting for more
        relative = job.exposure / target.exposure_unit
        label, weight = target.plain(y / relative), weight * relative
    lesson = Lesson(label, weight, split.fold, recipe.trees, LEVELS[job.effort].trees, rng, report)
    encoders, inputs = list[Encoder](), Inputs()
    for kind in ENCODERS:
        columns = [column for column in job.schema.used if column.kind in kind.kinds]
        if columns or not (job.schema.used or encoders):
            encoder, own = kind.fit(columns, job.rows, lesson)
            encoders.append(encoder)
            inputs |= own
    return encoders, inputs


def _train(job: Job, parts: list[Part], encoders: list[Encoder], inputs: Inputs, split: Split, report: Report) -> Model:
    recipe, rng = assemble(parts), np.random.default_rng([job.seed, 1])
    generator = torch.Generator().manual_seed(job.seed)
    plan = Plan.of(job.n_rows, job.effort, recipe.training)
    network = build_network(encoders, job.n_members, plan.width, recipe, job.target, generator).to(job.device)

    def stage(network: Network, recipe: Recipe, plan: Plan) -> History:
        objective = Objective(recipe, job.target, job.y[: job.n_rows], job.weight[: job.n_rows])
        labels = objective.labels(job.y, job.exposure, job.weight)
        return Trainer(network, objective, inputs, labels, split, plan, rng).run(recipe.heads.ripe_at, report)

    histories = [stage(network, replace(recipe, weighting=None) if recipe.retrain_head else recipe, plan)]
    if recipe.retrain_head:
        network.requires_grad_(False)
        network.head = Head(job.n_members, plan.width, recipe, job.target, generator).to(job.device)
        histories.append(stage(network, recipe, plan))
    return Model(
        schema=job.schema,
        target_name=job.target_name,
        target=job.target,
        method=name_of(parts, in_full=True),
        point="mean" if job.is_auto else recipe.point,
        n_rows=job.n_rows,
        n_members=job.n_members,
        width=plan.width,
        encoders=encoders,
        weights={name: tensor.cpu().numpy().copy() for name, tensor in network.state_dict().items()},
        histories=histories,
        spread=Spread(),
    )
