"""The training loop.

A round warms the rate up and anneals it to zero. Checks score a running average of the weights on validation rows,
and the best average is what is kept. A round ends early when the checks keep getting worse. If it was still
improving at its end, another of twice the length follows, so a table with little noise trains for longer. If it
overfitted early, training restarts with fewer steps, a lower rate and more weight decay.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from tailwise._model.history import N_PARTS, History
from tailwise._model.network import Network
from tailwise._training.checkpoint import Checkpoint, Snapshot
from tailwise._training.data import FitData
from tailwise._training.loader import Batch, DataLoader
from tailwise._training.objective import Objective
from tailwise._training.optimiser import Optimiser
from tailwise._training.pace import Pace
from tailwise._training.schedule import LR_CURVES, TrainingSchedule
from tailwise._utils import ProgressCallback, warn
from tailwise._utils.deadline import Deadline

_N_CHECKS = 10
_GENTLE_DECAY = 1.0
_GENTLE_RATE = 0.4


@dataclass
class TrainerState:
    """How far training has come."""

    n_steps: int
    """In this round."""
    step: int = 0
    round: int = 0
    round_start: int = 0
    """The round's first check."""
    gentle: bool = False
    hurried: bool = False
    """Whether the time limit has shortened a round."""
    n_batches: int = 0
    best_score: float = math.inf
    untrained_score: float | None = None
    finished: bool = False


class Trainer:
    """It trains the parameters that require a gradient, on the network's device."""

    def __init__(
        self,
        network: Network,
        objective: Objective,
        loader: DataLoader,
        schedule: TrainingSchedule,
        data: FitData,
        checkpoint: Checkpoint | None,
        deadline: Deadline,
    ) -> None:
        self._network = network
        self._objective = objective
        self._loader = loader
        self._schedule = schedule
        self._processes = data.processes
        self._around_step = data.config.around_step
        self._checkpoint = checkpoint
        self._pace = Pace(deadline, data.processes)
        parameters = network.trained_parameters(None if schedule.one_rate else schedule.rate)
        self._optimiser = Optimiser(list(parameters), schedule.precondition, schedule.conventions, data.processes)
        self._statistics = network.running_statistics()
        weights = self._optimiser.weights
        self._kept = {name: weights.clone() for name in ("first", "average", "best")} | {"loss": weights.new_zeros(2)}
        self._kept |= {f"best.{name}": buffer.clone() for name, buffer in self._statistics.items()}
        self._state = TrainerState(schedule.n_steps)
        self._history = History()

    def run(self, on_progress: ProgressCallback) -> History:
        if (
            self._checkpoint is not None
            and (snapshot := self._processes.run_on_rank_zero(self._checkpoint.read)) is not None
        ):
            self._restore(*snapshot)
            on_progress(f"Resuming at step {self._state.n_batches:,}", 0)
        state = self._state
        history = self._history
        if state.untrained_score is None:
            state.untrained_score = math.inf if self._schedule.replay else self._score()[0]
        batches = self._loader.batches(self._schedule.batch_size, state.n_batches)
        while not state.finished:
            label = "Overfitted early: trying gently" if state.gentle else f"Still gaining: round {state.round + 1}"
            label = "Training again on every row" if self._schedule.replay else label if state.round else "Training"
            on_progress(label, state.step / state.n_steps)
            self._advance(batches)
            if self._checkpoint is not None and self._processes.rank == 0:
                self._checkpoint.offer(self._snapshot, urgent=state.finished)
        # Later rows from a changed distribution can score far worse than before training, without divergence.
        if history.ended == "diverged" or (
            state.best_score > state.untrained_score + 3 and not self._schedule.min_progress
        ):
            history.ended = "diverged"
            warn("training diverged, and the best finite weights were kept. Lower the rate, or check the labels.")
        self._optimiser.weights.copy_(self._kept["best"])
        for name, buffer in self._statistics.items():
            buffer.copy_(self._kept[f"best.{name}"])
        self._network.eval()
        return history

    def _advance(self, batches: Iterator[tuple[Batch, float]]) -> None:
        state = self._state
        schedule = self._schedule
        progress = state.step / state.n_steps
        conventions = schedule.conventions
        lr_factor = min(
            (state.step + 1) / max(conventions.warm_up * state.n_steps, 1), LR_CURVES[schedule.lr_curve](progress)
        )
        batch, share = next(batches)
        with self._around_step(batch):
            self._step(batch, share, progress, schedule.rate * lr_factor * (_GENTLE_RATE if state.gentle else 1))
        self._kept["average"].lerp_(
            self._optimiser.weights, 1 / (1 + 0.05 * state.step) if conventions.averages_weights else 1.0
        )
        state.step = state.step + 1
        state.n_batches = state.n_batches + 1
        if (last := state.step + self._pace.steps_left()) < state.n_steps:  # the rate then anneals sooner
            state.n_steps = int(last)
            state.hurried = True
        if state.step * _N_CHECKS % state.n_steps >= _N_CHECKS:
            return
        min_progress = max(self._objective.min_progress, schedule.min_progress)
        may_stop = schedule.stops_early and state.step > min_progress * state.n_steps
        if not self._check(state.step >= min_progress * state.n_steps):
            self._history.ended = "diverged"
            state.finished = True
        elif schedule.replay and len(self._history.scores) > schedule.replay.best:
            state.finished = True
        elif may_stop and self._history.is_overfitting(state.round_start):
            self._end_round(overfitted=True)
        elif state.step == state.n_steps:
            self._end_round(overfitted=False)

    def _step(self, batch: Batch, share: float, progress: float, rate: float) -> None:
        dropout = self._schedule.dropout
        seed = self._schedule.seed + self._state.n_batches * self._processes.size + self._processes.rank
        with self._network.learning(seed, dropout > 0):
            features = self._network.features(batch.inputs, dropout=dropout)
        head = partial(self._network.outputs, batch.inputs)
        loss = share * self._objective.loss(features, head, batch.targets, batch.train_mask.T, progress)
        self._optimiser.step(loss, rate, _GENTLE_DECAY if self._state.gentle else self._schedule.decay)
        self._kept["loss"][0] += loss.detach().nan_to_num() / batch.train_mask.shape[1]
        self._kept["loss"][1] += share

    def _check(self, may_keep: bool) -> bool:
        """Score the average, and keep it if it is the best. False if it is not finite."""
        history = self._history
        state = self._state
        kept = self._kept
        weights = self._optimiser.weights
        for buffer in self._statistics.values():
            buffer.copy_(self._processes.sum(buffer) / self._processes.size)
        live = weights.clone()
        weights.copy_(kept["average"])
        score, error, by_part = self._score() if bool(weights.isfinite().all()) else (math.nan, math.nan, [])
        weights.copy_(live)
        if not math.isfinite(score):
            return False
        total, count = self._processes.sum(kept["loss"]).tolist()
        kept["loss"].zero_()
        history.add(state.n_batches, total / count, score, error)
        if may_keep and by_part:
            history.by_part.append(by_part)
        if may_keep and score < state.best_score:
            state.best_score = score
            history.best = len(history.scores) - 1
            kept["best"].copy_(kept["average"])
            for name, buffer in self._statistics.items():
                kept[f"best.{name}"].copy_(buffer)
        return True

    def _end_round(self, overfitted: bool) -> None:
        state = self._state
        history = self._history
        schedule = self._schedule
        best_step = history.steps[history.best]
        has_time = self._pace.steps_left(stepped=False) >= state.n_steps / 2
        if overfitted and not state.round and schedule.n_rounds > 2 and best_step <= 0.45 * state.n_steps and has_time:
            state.gentle = True
            state.n_steps = min(state.n_steps, max(2 * best_step, 100))
            self._optimiser.restart(self._kept["first"])
        elif overfitted or state.gentle or not history.is_gaining(state.round_start, schedule.worthwhile):
            history.ended = (
                "overfitting" if overfitted or state.gentle else "time_limit" if state.hurried else "converged"
            )
            state.finished = True
        elif not has_time:
            history.ended = "time_limit"
            state.finished = True
        else:
            state.n_steps = 2 * state.n_steps
            state.finished = state.round + 1 == schedule.n_rounds
        state.step = 0
        state.round = state.round + 1
        state.round_start = len(history.scores)

    @torch.no_grad()
    def _score(self) -> tuple[float, float, list[list[float]]]:
        """The mean score, the mean error, and the sums of both in each part of the validation rows."""
        if replay := self._schedule.replay:
            check = min(len(self._history.scores), len(replay.scores) - 1)
            return (replay.scores[check], replay.errors[check], []) if replay.scores else (math.nan, math.nan, [])
        self._network.eval()
        sums = self._kept["loss"].new_zeros(3, N_PARTS, dtype=torch.float64)
        for members, batch in self._loader.val_batches(self._network.rows_per_pass):
            terms = self._objective.score(self._network(batch.inputs, members), batch.targets)
            sums += terms @ one_hot(batch.targets["part"], N_PARTS).double()
        sums = self._processes.sum(sums)
        total, error, weight = sums.sum(1).tolist()
        return self._objective.in_nats(total / weight), error / weight, sums[:2].tolist()

    def _tensors(self) -> dict[str, dict[str, Tensor]]:
        states = {"optimiser": self._optimiser.state, "objective": self._objective.state}
        return states | {"kept": self._kept, "network": self._statistics}

    def _snapshot(self) -> Snapshot:
        tensors = {f"{part}/{name}": x for part, named in self._tensors().items() for name, x in named.items()}
        facts = {"state": asdict(self._state), "history": asdict(self._history), "optimiser": self._optimiser.n_steps}
        return tensors, facts

    def _restore(self, tensors: dict[str, Tensor], facts: dict) -> None:
        parts = self._tensors()
        device = self._optimiser.weights.device
        for key, tensor in tensors.items():
            part, name = key.split("/", 1)
            parts[part].setdefault(name, tensor.to(device)).copy_(tensor)
        self._state = TrainerState(**facts["state"])
        self._history = History(**facts["history"])
        self._optimiser.n_steps = facts["optimiser"]
