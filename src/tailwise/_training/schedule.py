"""How long and how wide to train, from the number of rows and the effort."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from tailwise._encoders.media.backbone import FinetuneSchedule
from tailwise._methods.part import Conventions, Recipe
from tailwise._model.config import Effort
from tailwise._model.history import History


class Regime(NamedTuple):
    """One way to train. Tables differ in which suits them."""

    steps: float = 1.0
    dropout: float = 0.0
    decay: float = 0.0
    """Added to the usual weight decay."""
    width: float = 1.0
    """A factor on the effort's."""
    n_rounds: int | None = None
    """In place of the effort's."""


class EffortPreset(NamedTuple):
    width: int
    steps: float
    trees: float
    n_rounds: int
    worthwhile: float
    """The gain, in nats, above which a round is followed by one of twice the length."""
    expert_rounds: int = 0
    """The most for `auto`'s experts. With 0 it has none."""
    regimes: tuple[Regime, ...] = (Regime(),)
    """Each is tried, and the best share the members."""
    derived_regime: Regime = Regime(1.0, 0.15, 1.0)
    """For lagged rows, which repeat each label several times."""
    embedding_regimes: tuple[Regime, ...] = ()
    """Also tried by `auto` on a frozen backbone's vectors, whose hundreds of entries overfit quickly."""


EFFORT_PRESETS: dict[Effort, EffortPreset] = {
    "low": EffortPreset(width=48, steps=0.35, trees=0.2, n_rounds=2, worthwhile=0.2),
    "medium": EffortPreset(
        width=64,
        steps=1.0,
        trees=1.0,
        n_rounds=4,
        worthwhile=0.04,
        expert_rounds=3,
        embedding_regimes=(Regime(2, 0.2, 1.0),),
    ),
    "high": EffortPreset(
        width=64,
        steps=1.6,
        trees=3.0,
        n_rounds=5,
        worthwhile=0.035,
        expert_rounds=5,
        regimes=(Regime(steps=0.625), Regime(steps=1.5, dropout=0.1), Regime(steps=1.25, decay=0.4)),
        embedding_regimes=(Regime(1.25, 0.2, 1.0),),
    ),
}


LR_CURVES: dict[str, Callable[[float], float]] = {
    "linear": lambda progress: min(1.0, (1 - progress) / 0.7),
    "cosine": lambda progress: (1 + math.cos(math.pi * progress)) / 2,
    "steps": lambda progress: 0.1 ** ((progress >= 6 / 9) + (progress >= 8 / 9)),
}


@dataclass(frozen=True)
class TrainingSchedule:
    width: int
    batch_size: int
    n_steps: int
    rate: float
    one_rate: bool
    """Whether backbones learn at that rate too."""
    decay: float
    lr_curve: str
    n_rounds: int
    stops_early: bool
    worthwhile: float
    precondition: bool
    conventions: Conventions
    seed: int
    dropout: float = 0.0
    min_progress: float = 0.0
    """The share of a round before which no weights are kept."""
    replay: History | None = None
    """An earlier training, whose scores stand in for those of validation rows."""

    def for_fresh_head(self) -> Self:
        """RRT's second stage, on a backbone that has trained."""
        return replace(self, n_steps=-(-self.n_steps // 3), rate=self.rate * self.conventions.head_rate)

    def under(self, regime: Regime) -> Self:
        n_steps = math.ceil(self.n_steps * regime.steps)
        n_rounds = regime.n_rounds or self.n_rounds
        sized = replace(self, width=round(self.width * regime.width), n_steps=n_steps, n_rounds=n_rounds)
        return replace(sized, dropout=regime.dropout, decay=self.decay + regime.decay)

    @classmethod
    def choose(
        cls, n_rows: int, effort: Effort, recipe: Recipe, finetune_schedule: FinetuneSchedule | None, seed: int
    ) -> Self:
        preset = EFFORT_PRESETS[effort]
        fixed = recipe.training
        adapts = fixed.epochs is None and recipe.conventions.adapts_length
        size = math.sqrt(n_rows)
        rate = 0.02 if fixed.optimiser == "soap" else 0.008
        if finetune_schedule is None:
            usual = min(int(min(max(3 * size, 64), 2048)), n_rows)
            batch = min(fixed.batch or usual, n_rows)
            rate *= math.sqrt(min(batch / usual, 1))  # a smaller batch's gradient is noisier
            # About twelve passes over 16,000 rows, and fewer over more.
            n_steps = max(180, 4 * size * min(1, 16_000 / n_rows) ** 0.2) * preset.steps
        else:
            batch = min(fixed.batch or finetune_schedule.batch, n_rows)
            rate = rate / 4
            n_steps = max(finetune_schedule.min_steps, finetune_schedule.epochs * n_rows / batch) * preset.steps
        return cls(
            width=fixed.width or preset.width,
            batch_size=batch,
            n_steps=math.ceil(n_steps if fixed.epochs is None else fixed.epochs * n_rows / batch),
            rate=fixed.rate or rate,
            one_rate=fixed.rate is not None,
            decay=fixed.decay,
            lr_curve=fixed.schedule,
            n_rounds=(finetune_schedule or preset).n_rounds if adapts else 1,
            stops_early=adapts,
            worthwhile=preset.worthwhile,
            precondition=fixed.optimiser == "soap",
            conventions=recipe.conventions,
            seed=seed,
        )
