"""How long and how wide to train, from the number of rows and the effort."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

from tailwise._encoders.media.backbone import Course
from tailwise._methods.settings import Training

Effort = Literal["low", "medium", "high"]


class Level(NamedTuple):
    width: int
    steps: float
    trees: float
    n_rounds: int
    worthwhile: float
    """The gain, in nats, for which a round earns another of twice the length."""


LEVELS: dict[Effort, Level] = {
    "low": Level(width=48, steps=0.35, trees=0.2, n_rounds=2, worthwhile=0.2),
    "medium": Level(width=64, steps=1.0, trees=1.0, n_rounds=4, worthwhile=0.04),
    "high": Level(width=112, steps=1.6, trees=1.5, n_rounds=5, worthwhile=0.035),
}


SCHEDULES: dict[str, Callable[[float], float]] = {
    "linear": lambda progress: min(1.0, (1 - progress) / 0.7),
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "steps": lambda progress: 0.1 ** ((progress >= 6 / 9) + (progress >= 8 / 9)),
}


@dataclass(frozen=True)
class Plan:
    width: int
    batch: int
    n_steps: int
    rate: float
    one_rate: bool
    """Whether backbones learn at that rate too."""
    decay: float
    schedule: str
    n_rounds: int
    stops_early: bool
    worthwhile: float
    precondition: bool
    seed: int

    @classmethod
    def of(cls, n_rows: int, effort: Effort, fixed: Training, course: Course | None, seed: int) -> Self:
        level, size, rate = LEVELS[effort], math.sqrt(n_rows), 0.02 if fixed.optimiser == "soap" else 0.008
        if course is None:
            usual = min(int(min(max(3 * size, 64), 2048)), n_rows)
            batch = min(fixed.batch or usual, n_rows)
            rate *= math.sqrt(min(batch / usual, 1))  # a smaller batch's gradient is noisier
            # About twelve passes over 16,000 rows, and fewer over more.
            n_steps = max(180, 4 * size * min(1, 16_000 / n_rows) ** 0.2) * level.steps
        else:
            batch, rate = min(fixed.batch or course.batch, n_rows), rate / 4
            n_steps = max(course.fewest_steps, course.epochs * n_rows / batch) * level.steps
        return cls(
            width=fixed.width or level.width,
            batch=batch,
            n_steps=math.ceil(n_steps if fixed.epochs is None else fixed.epochs * n_rows / batch),
            rate=fixed.rate or rate,
            one_rate=fixed.rate is not None,
            decay=fixed.decay,
            schedule=fixed.schedule,
            n_rounds=level.n_rounds if fixed.epochs is None and course is None else 1,
            stops_early=fixed.epochs is None,
            worthwhile=level.worthwhile,
            precondition=fixed.optimiser == "soap",
            seed=seed,
        )
