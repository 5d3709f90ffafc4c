"""The training loop.

A round warms the rate up and anneals it to zero. Checks score a running average of the weights on held-out rows,
and the best average is what is kept. A round ends early when the checks keep getting worse. One that was still
gaining at its end earns another of twice the length, so a table with little noise trains for as long as that pays.
One that overfitted early is tried again from the start, shorter and gentler.
"""

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass

import torch
from torch import Tensor

from tailwise._model.history import History
from tailwise._model.network import Network
from tailwise._training.checkpoint import Checkpoint, State
from tailwise._training.loader import Feed, Lot
from tailwise._training.objective import Objective
from tailwise._training.optimiser import Optimiser
from tailwise._training.schedule import SCHEDULES, Plan
from tailwise._utils.errors import warn
from tailwise._utils.processes import Team
from tailwise._utils.progress import Report

_N_CHECKS = 10
_GENTLE_DECAY, _GENTLE_RATE = 1.0, 0.4


@dataclass
class _Place:
    """How far training has come."""

    n_steps: int
    """In this round."""
    step: int = 0
    round: int = 0
    round_start: int = 0
    """The round's first check."""
    gentle: bool = False
    n_batches: int = 0
    best_score: float = math.inf
    untrained_score: float | None = None
    finished: bool = False


class Trainer:
    """It trains the parameters that require a gradient, on the network's device."""

    def __init__(
        self, network: Network, objective: Objective, feed: Feed, plan: Plan, team: Team, checkpoint: Checkpoint | None
    ) -> None:
        self._network, self._objective, self._feed, self._plan = network, objective, feed, plan
        self._team, self._checkpoint = team, checkpoint
        self._optimiser = Optimiser(
            network.trained_parameters(None if plan.one_rate else plan.rate), plan.precondition, team
        )
        self._statistics = network.running_statistics()
        weights = self._optimiser.weights
        self._kept = {name: weights.clone() for name in ("first", "average", "best")} | {"loss": weights.new_zeros(2)}
        self._kept |= {f"best.{name}": buffer.clone() for name, buffer in self._statistics.items()}
        self._place, self._history = _Place(plan.n_steps), History()

    def run(self, report: Report) -> History:
        if self._checkpoint is not None and (state := self._team.from_leader(self._checkpoint.read)) is not None:
            self._restore(*state)
            report(f"Resuming at step {self._place.n_batches:,}", 0)
        place, history = self._place, self._history
        if place.untrained_score is None:
            place.untrained_score = self._score()[0]
        batches = self._feed.batches(self._plan.batch, place.n_batches)
        while not place.finished:
            label = "Overfitted early: trying gently" if place.gentle else f"Still gaining: round {place.round + 1}"
            report(label if place.round else "Training", place.step / place.n_steps)
            self._advance(batches)
            if self._checkpoint is not None and self._team.rank == 0:
                self._checkpoint.offer(self._state, urgent=place.finished)
        if history.ended == "diverged" or place.best_score > place.untrained_score + 3:
            history.ended = "diverged"
            warn("training diverged, and the best finite weights were kept. Lower the rate, or check the labels.")
        self._optimiser.weights.copy_(self._kept["best"])
        for name, buffer in self._statistics.items():
            buffer.copy_(self._kept[f"best.{name}"])
        self._network.eval()
        return history

    def _advance(self, batches: Iterator[tuple[Lot, float]]) -> None:
        place, plan = self._place, self._plan
        progress = place.step / place.n_steps
        warmth = min((place.step + 1) / (0.05 * place.n_steps), SCHEDULES[plan.schedule](progress))
        self._step(*next(batches), progress, plan.rate * warmth * (_GENTLE_RATE if place.gentle else 1))
        self._kept["average"].lerp_(self._optimiser.weights, 1 / (1 + 0.05 * place.step))
        place.step, place.n_batches = place.step + 1, place.n_batches + 1
        if place.step * _N_CHECKS % place.n_steps >= _N_CHECKS:
            return
        ripe_at = self._objective.ripe_at
        if not self._check(place.step >= ripe_at * place.n_steps):
            self._history.ended, place.finished = "diverged", True
        elif (
            plan.stops_early
            and place.step > ripe_at * place.n_steps
            and self._history.is_overfitting(place.round_start)
        ):
            self._end_round(overfitted=True)
        elif place.step == place.n_steps:
            self._end_round(overfitted=False)

    def _step(self, lot: Lot, share: float, progress: float, rate: float) -> None:
        with self._network.learning(self._plan.seed + self._place.n_batches * self._team.size + self._team.rank):
            features = self._network.features(lot.inputs)
        loss = share * self._objective.loss(features, self._network.head, lot.labels, lot.trains.T, progress)
        self._optimiser.step(loss, rate, _GENTLE_DECAY if self._place.gentle else self._plan.decay)
        self._kept["loss"][0] += loss.detach().nan_to_num() / lot.trains.shape[1]
        self._kept["loss"][1] += share

    def _check(self, ripe: bool) -> bool:
        """Score the average, and keep it if it is the best. False if it is not finite."""
        history, place, kept, weights = self._history, self._place, self._kept, self._optimiser.weights
        for buffer in self._statistics.values():
            buffer.copy_(self._team.sum(buffer) / self._team.size)
        live = weights.clone()
        weights.copy_(kept["average"])
        score, error = self._score() if bool(weights.isfinite().all()) else (math.nan, math.nan)
        weights.copy_(live)
        if not math.isfinite(score):
            return False
        total, count = self._team.sum(kept["loss"]).tolist()
        kept["loss"].zero_()
        history.add(place.n_batches, total / count, score, error)
        if ripe and score < place.best_score:
            place.best_score, history.best = score, len(history.scores) - 1
            for name, tensor in {
                "best": kept["average"],
                **{f"best.{k}": v for k, v in self._statistics.items()},
            }.items():
                kept[name].copy_(tensor)
        return True

    def _end_round(self, overfitted: bool) -> None:
        place, history, plan = self._place, self._history, self._plan
        best_step = history.steps[history.best]
        if overfitted and not place.round and plan.n_rounds > 2 and best_step <= 0.45 * place.n_steps:
            place.gentle, place.n_steps = True, min(place.n_steps, max(2 * best_step, 100))
            self._optimiser.restart(self._kept["first"])
        elif overfitted or place.gentle or not history.is_gaining(place.round_start, plan.worthwhile):
            history.ended, place.finished = "overfitting" if overfitted or place.gentle else "converged", True
        else:
            place.n_steps, place.finished = 2 * place.n_steps, place.round + 1 == plan.n_rounds
        place.step, place.round, place.round_start = 0, place.round + 1, len(history.scores)

    @torch.no_grad()
    def _score(self) -> tuple[float, float]:
        self._network.eval()
        sums = self._kept["loss"].new_zeros(3, dtype=torch.float64)
        for members, lot in self._feed.checks(self._network.rows_a_pass):
            sums += self._objective.score(self._network(lot.inputs, members), lot.labels)
        total, error, weight = self._team.sum(sums).tolist()
        return self._objective.in_nats(total / weight), error / weight

    def _tensors(self) -> dict[str, dict[str, Tensor]]:
        return {
            "kept": self._kept,
            "optimiser": self._optimiser.state,
            "objective": self._objective.state,
            "network": self._statistics,
        }

    def _state(self) -> State:
        tensors = {f"{part}/{name}": tensor for part, own in self._tensors().items() for name, tensor in own.items()}
        return tensors, {
            "place": asdict(self._place),
            "history": asdict(self._history),
            "optimiser": self._optimiser.n_steps,
        }

    def _restore(self, tensors: dict[str, Tensor], facts: dict) -> None:
        parts, device = self._tensors(), self._optimiser.weights.device
        for key, tensor in tensors.items():
            part, name = key.split("/", 1)
            parts[part].setdefault(name, tensor.to(device)).copy_(tensor)
        self._place, self._history = _Place(**facts["place"]), History(**facts["history"])
        self._optimiser.n_steps = facts["optimiser"]
