"""From checked rows to a fitted model: split, train, calibrate."""

import time
from dataclasses import replace

import numpy as np

from tailwise._data.splitters import MIN_ROWS, Fold, Split, draw_holdout, k_fold, latest
from tailwise._methods.part import Part
from tailwise._methods.recipe import assemble
from tailwise._model.fitted import Model
from tailwise._training.calibration import calibrate
from tailwise._training.candidate import Candidate
from tailwise._training.data import FitData
from tailwise._training.drift import warn_of_drift
from tailwise._training.linear import LinearTrainer, obstacle
from tailwise._training.networks import retrain_networks, train_networks
from tailwise._utils import InputError, ProgressCallback, counted, warn
from tailwise._utils.deadline import Deadline

_FROZEN_SHARE = 0.3
_CALIBRATION_SHARE = 0.2
_CALIBRATION_SECONDS = (1.3, 30.0)


def fit_model(data: FitData, on_progress: ProgressCallback) -> Model:
    rng = np.random.default_rng(data.seed)
    deadline = data.config.deadline
    split = draw_split(data, rng)
    if data.frozen is None or not assemble(data.parts).is_free:
        model, _ = _fit(data, split, rng, rng, deadline, on_progress)
    else:
        model = _tuned_or_frozen(data, data.frozen, split, on_progress)
    _warn_if_late(data)
    return model


def _tuned_or_frozen(data: FitData, frozen: FitData, split: Split, on_progress: ProgressCallback) -> Model:
    """Both are trained on the same rows and scored on the same others."""

    def fit(data: FitData, deadline: Deadline) -> tuple[Model, list[Part]]:
        rng, scoring_rng = (np.random.default_rng([data.seed, number]) for number in (7, 8))
        return _fit(data, split, rng, scoring_rng, deadline, on_progress)

    deadline = data.config.deadline
    rival, parts = fit(frozen, deadline.share(_FROZEN_SHARE))
    tuned, _ = fit(replace(data, parts=parts), deadline)
    name, score = tuned.held_out.main_score
    if score < rival.held_out.main_score[1]:
        return tuned
    warn(
        f"fine-tuning gave a {name} of {score:.4g} on validation rows, and the frozen encoder "
        f"{rival.held_out.main_score[1]:.4g}, so the encoder is left frozen. Leave finetune out to save the time."
    )
    return rival if deadline.is_set else fit_model(frozen, on_progress)  # in which every row trains


def _fit(
    data: FitData,
    split: Split,
    rng: np.random.Generator,
    scoring_rng: np.random.Generator,
    deadline: Deadline,
    on_progress: ProgressCallback,
) -> tuple[Model, list[Part]]:
    """The model, and the parts that were chosen for it."""
    on_rank_zero = data.processes.run_on_rank_zero
    reserve = min(float(np.clip(_CALIBRATION_SHARE * deadline.left, *_CALIBRATION_SECONDS)), 0.45 * deadline.left)
    training = Deadline(deadline.at - reserve)
    validated, final = _train(data, split, rng, training, on_progress)
    on_rank_zero(lambda: warn_of_drift(validated, split))
    on_progress("Calibrating", 0)
    return on_rank_zero(lambda: calibrate(validated, final, split, scoring_rng, deadline)), validated.parts


def draw_split(data: FitData, rng: np.random.Generator) -> Split:
    observed = data.observations
    n_members = data.config.n_members
    rows = np.arange(data.rows.n)
    given = data.given_folds
    refit = False
    if data.n_train < len(rows):
        holdout = Fold(rows[: data.n_train], rows[data.n_train :])
    elif given is not None and (len(given) == 1 or data.finetune is not None):
        holdout = given[-1]
        refit = len(given) == 1
    elif given is not None:
        return Split.by_folds(len(rows), given, n_members)
    elif len(rows) < MIN_ROWS:  # too few to split, so the training rows also validate
        holdout = Fold(rows, rows)
    elif observed.time is not None:
        holdout = latest(observed.time)
        if len(holdout.train) < len(holdout.validation) / 2:
            warn(
                f"only {counted(len(holdout.train), 'row')} came before the latest time, whose rows all go to the "
                "validation set, so the scores and intervals will be poor. Use a finer column of times, or none."
            )
        refit = True
    elif data.finetune is not None:
        holdout = draw_holdout(observed, rng)
    else:
        return Split.by_folds(len(rows), list(k_fold(observed, rng)), n_members)
    return replace(Split.by_holdout(observed, holdout, n_members, rng), refit=refit)


def _train(
    data: FitData, split: Split, rng: np.random.Generator, deadline: Deadline, on_progress: ProgressCallback
) -> tuple[Candidate, Candidate]:
    """The model that the validation rows score, and the final one: the same, or one trained again on every row."""
    first = deadline.share(0.5) if split.refit else deadline
    if (recipe := assemble(data.parts)).linear:
        if reason := obstacle(recipe, data):
            raise InputError(f"method {data.config.method!r} cannot be fitted: {reason}.")
        linear = LinearTrainer(data, split, first).train()
        return linear, LinearTrainer(data, split, deadline).refit(linear) if split.refit else linear
    network = train_networks(data, split, rng, first, on_progress)
    if not split.refit:
        return network, network
    return network, retrain_networks(network, data, split, np.random.default_rng([data.seed, 6]), deadline, on_progress)


def _warn_if_late(data: FitData) -> None:
    limit = data.config.time_limit
    taken = time.monotonic() - data.config.started
    if limit is not None and taken > 1.1 * limit:
        warn(
            f"the fit took {taken:.1f} s, though time_limit is {limit:g}. Reading the rows, embedding any media, "
            "a few steps of training and calibration cannot be cut short. Allow more time, or use fewer rows."
        )
