"""What the checks on held-out rows found, and what follows from it."""

import math
from dataclasses import dataclass, field
from typing import Literal

from tailwise._methods.families.location_scale import log_error

N_PARTS = 5
_PATIENCE = 3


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
    ended: Literal["converged", "overfitting", "budget", "diverged", "time_limit"] = "budget"
    by_part: list[list[list[float]]] = field(default_factory=list, metadata={"saved": False})
    """For each check that could be kept, the sums of the scores and of the errors in each part of the held-out rows."""

    @property
    def best_score(self) -> float:
        return self.scores[self.best] if self.scores else math.inf

    def add(self, step: int, loss: float, score: float, error: float) -> None:
        self.steps.append(step)
        self.losses.append(loss)
        self.scores.append(score)
        self.errors.append(error)

    def is_overfitting(self, since: int) -> bool:
        """Whether the last few checks, none before `since`, each got worse."""
        recent = self.scores[max(since, self.best) :][-_PATIENCE - 1 :]
        return len(recent) > _PATIENCE and recent == sorted(recent)

    def is_gaining(self, round_start: int, worthwhile: float) -> bool:
        """Whether the last round was best near its end, and gained this much in both the score and the error.

        A log score alone can go on falling as a spike narrows, to no use.
        """
        if self.best < round_start + 0.7 * (len(self.scores) - round_start) - 1 or len(self.scores) < 2:
            return False
        since = min(range(round_start or len(self.scores) // 2), key=self.scores.__getitem__)
        in_error = log_error(self.errors[since]) - log_error(self.errors[self.best])
        return min(self.scores[since] - self.scores[self.best], in_error) >= worthwhile
