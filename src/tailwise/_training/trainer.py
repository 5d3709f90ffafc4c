"""The training loop.

A round warms the rate up and anneals it to zero. Checks score a running average of the weights on held-out rows,
and the best average is what is kept. A round ends early when the checks keep getting worse. One that was still
gaining at its end earns another of twice the length, so a table with little noise trains for as long as that pays.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from tailwise._encoders.base import Inputs
from tailwise._errors import warn
from tailwise._families.location_scale import log_error
from tailwise._network import Network
from tailwise._saving.codec import saved
from tailwise._training.folds import Split
from tailwise._training.objective import Batch, Objective
from tailwise._training.optimiser import Optimiser
from tailwise._training.plan import Plan

_N_CHECKS = 10
_PATIENCE = 3
_MOST_CHECKED_ROWS = 20_000
_ROWS_A_CHUNK = 2048
_ANNEALED_SHARE = 0.7


@saved("history")
@dataclass
class History:
    """One entry for each check."""

    steps: list[int] = field(default_factory=list)
    losses: list[float] = field(default_factory=list)
    scores: list[float] = field(default_factory=list)
    """On held-out rows. Lower is better."""
    errors: list[float] = field(default_factory=list)
    """The MAE there, in standard deviations of the target."""
    best: int = 0
    ended: Literal["converged", "overfitting", "budget", "diverged"] = "budget"


def take(tensors: dict[str, Tensor], rows: Tensor) -> dict[str, Tensor]:
    return {name: tensor.index_select(0, rows) for name, tensor in tensors.items()}


class Trainer:
    def __init__(
        self,
        network: Network,
        objective: Objective,
        inputs: Inputs,
        labels: Batch,
        split: Split,
        plan: Plan,
        rng: np.random.Generator,
    ) -> None:
        """It trains the parameters that require a gradient, on the network's device."""
        self._network, self._objective, self._plan, self._rng = network, objective, plan, rng
        self._device = device = network.head.weight.device
        self._inputs, self._labels = ({name: t.to(device) for name, t in part.items()} for part in (inputs, labels))
        self._trains = torch.from_numpy(split.trains).to(device)
        self._rows = np.flatnonzero(split.trains.any(0))
        most = _MOST_CHECKED_ROWS // len(split.checks)
        self._checked = [torch.from_numpy(rng.permutation(np.flatnonzero(c))[:most]).to(device) for c in split.checks]
        trained = [(name, parameter) for name, parameter in network.named_parameters() if parameter.requires_grad]
        self._optimiser = Optimiser(trained, plan.precondition)
        self._best, self._best_score = self._optimiser.weights.clone(), math.inf
        self._history = History()

    def run(self, ripe_at: float, report: Callable[[str, float], None]) -> History:
        history, batches = self._history, self._batches()
        untrained, _ = self._score()
        for round_ in range(self._plan.n_rounds):
            before, first = history.best, len(history.scores)
            label = "Training" if round_ == 0 else f"Still gaining: round {round_ + 1}"
            self._round(self._plan.n_steps << round_, batches, ripe_at, lambda done, label=label: report(label, done))  # type: ignore[misc]
            if history.ended != "budget":
                break
            if not self._still_gaining(before if round_ else len(history.scores) // 2 - 1, first):
                history.ended = "converged"
                break
        if history.ended == "diverged" or self._best_score > untrained + 3:
            history.ended = "diverged"
            warn("training diverged, and the best finite weights were kept. Lower the rate, or check the labels.")
        self._optimiser.weights.copy_(self._best)
        return history

    def _still_gaining(self, since: int, first: int) -> bool:
        """Both the score and the error must be. A log score alone can go on falling as a spike narrows, to no use."""
        history, best = self._history, self._history.best
        if since < 0 or best < first + 0.7 * (len(history.scores) - first) - 1:
            return False
        gains = (
            history.scores[since] - history.scores[best],
            log_error(history.errors[since]) - log_error(history.errors[best]),
        )
        return min(gains) >= self._plan.worthwhile

    def _batches(self) -> Iterator[Tensor]:
        waiting = torch.empty(0, dtype=torch.int64, device=self._device)
        while True:
            if len(waiting) < self._plan.batch:
                waiting = torch.cat([waiting, torch.from_numpy(self._rng.permutation(self._rows)).to(self._device)])
            yield waiting[: self._plan.batch]
            waiting = waiting[self._plan.batch :]

    def _round(self, n_steps: int, batches: Iterator[Tensor], ripe_at: float, report: Callable[[float], None]) -> None:
        history, weights = self._history, self._optimiser.weights
        average, losses, worse = weights.clone(), [], 0
        offset = history.steps[-1] if history.steps else 0
        check_at = {math.ceil(n_steps * check / _N_CHECKS) for check in range(1, _N_CHECKS + 1)}
        for step in range(1, n_steps + 1):
            progress = (step - 1) / n_steps
            warmth = min(1.0, step / (0.05 * n_steps), (1 - progress) / _ANNEALED_SHARE)
            losses.append(self._step(next(batches), progress, self._plan.rate * warmth))
            average.lerp_(weights, 1 / (1 + 0.05 * (step - 1)))
            report(step / n_steps)
            if step not in check_at:
                continue

            live = weights.clone()
            weights.copy_(average)
            score, error = self._score() if bool(average.isfinite().all()) else (math.nan, math.nan)
            weights.copy_(live)
            if not math.isfinite(score):
                history.ended = "diverged"
                return
            history.steps.append(offset + step)
            history.losses.append(float(torch.stack(losses).mean().nan_to_num()) / len(self._trains))
            history.scores.append(score)
            history.errors.append(error)
            losses.clear()
            if step < ripe_at * n_steps:
                continue
            if score < self._best_score:
                self._best, self._best_score, history.best = average.clone(), score, len(history.scores) - 1
            # A later round starts by undoing the last one's annealing, which is no sign of overfitting.
            rising = len(history.scores) > 1 and score > max(history.scores[-2], self._best_score + 0.002)
            worse = worse + 1 if rising else 0
            if worse >= _PATIENCE:
                history.ended = "overfitting"
                return

    def _step(self, rows: Tensor, progress: float, rate: float) -> Tensor:
        features = self._network.features(take(self._inputs, rows))
        labels, trains = take(self._labels, rows), self._trains[:, rows]
        loss = self._objective.loss(features, self._network.head, labels, trains, progress)
        self._optimiser.step(loss, rate)
        return loss.detach()

    @torch.no_grad()
    def _score(self) -> tuple[float, float]:
        total, error, weight = sum(
            self._objective.score(self._network(take(self._inputs, rows), slice(m, m + 1)), take(self._labels, rows))
            for m, checked in enumerate(self._checked)
            for rows in checked.split(_ROWS_A_CHUNK)
        ).tolist()  # type: ignore[union-attr]
        return self._objective.in_nats(total / weight), error / weight
