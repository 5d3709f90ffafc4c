"""How long and how wide to train, from the number of rows and the effort."""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple, Self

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
    "high": Level(width=160, steps=2.0, trees=2.5, n_rounds=5, worthwhile=0.01),
}


@dataclass(frozen=True)
class Plan:
    width: int
    batch: int
    n_steps: int
    rate: float
    n_rounds: int
    worthwhile: float
    precondition: bool

    @classmethod
    def of(cls, n_rows: int, effort: Effort, fixed: Training) -> Self:
        level, size = LEVELS[effort], math.sqrt(n_rows)
        batch = min(fixed.batch or int(min(max(3 * size, 64), 2048)), n_rows)
        # About twelve passes over 16,000 rows, and fewer over more.
        n_steps = max(100, 4 * size * min(1, 16_000 / n_rows) ** 0.2) * level.steps
        return cls(
            width=fixed.width or level.width,
            batch=batch,
            n_steps=math.ceil(n_steps if fixed.epochs is None else fixed.epochs * n_rows / batch),
            rate=fixed.rate or (0.02 if fixed.optimiser == "soap" else 0.008),
            n_rounds=level.n_rounds if fixed.epochs is None else 1,
            worthwhile=level.worthwhile,
            precondition=fixed.optimiser == "soap",
        )
