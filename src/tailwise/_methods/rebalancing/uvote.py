"""UVOTE (Jiang, Sainte Fare Garnot, Schindler and Wegner): the least uncertain of several experts predicts."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from tailwise._data.observations import Observations
from tailwise._data.target.histogram import Histogram
from tailwise._data.target.stats import TargetStats
from tailwise._methods.part import Part, Recipe
from tailwise._methods.rebalancing.base import WeightTable, refuse_second_rebalancing
from tailwise._methods.rebalancing.heads import HeadPlan, Vote
from tailwise._methods.rebalancing.weights import kernel_density, limited
from tailwise._utils import InputError


@dataclass(frozen=True)
class UVOTE(HeadPlan):
    experts_differ = True
    experts: int | Literal["auto"] = 2
    vote: Vote = "uncertainty"
    density: Literal["histogram", "kde"] = "histogram"
    bandwidth: float | None = None
    weighting: bool = True
    schedule: bool = True
    uncertainty: bool = True

    def __post_init__(self) -> None:
        self._require("experts", self.experts == "auto" or 1 <= self.experts <= 6, "from 1 to 6, or auto")
        self._require("bandwidth", self.bandwidth is None or self.bandwidth > 0, "positive")
        self._require("bandwidth", self.bandwidth is None or self.density == "kde", "left out unless density=kde")

    def usual_family(self, target: TargetStats) -> str:
        return "laplace" if self.uncertainty else "l1"

    def variants(self) -> list[Part]:
        return [replace(self, experts=count) for count in (1, 2, 3, 4)] if self.experts == "auto" else [self]

    def apply(self, recipe: Recipe) -> None:
        refuse_second_rebalancing(recipe)
        if self.rule in ("uncertainty", "inverse_scale") and recipe.family.log_scale(np.zeros(2)) is None:
            raise InputError(
                "experts vote by their own spread, and this loss has no single one. "
                "Use laplace or double_poisson, or uvote(uncertainty=false)."
            )
        super().apply(recipe)

    @property
    def n_heads(self) -> int:
        return 1 if self.experts == "auto" else self.experts

    @property
    def rule(self) -> Vote:
        return self.vote if self.uncertainty or self.vote == "oracle" else "average"

    @property
    def spread_lr_scale(self) -> float:
        return 0.1

    @property
    def min_progress(self) -> float:
        # The weighted experts start with no gradient, and an untrained expert can have the smallest scale.
        return 0.45 if self.schedule and self.n_heads > 1 else 0.0

    def tables(self, train: Observations) -> list[WeightTable]:
        if self.density == "kde":
            histogram, counts = kernel_density(train, self.bandwidth)
        else:
            histogram = Histogram.fit(train.y, train.weight)
            counts = histogram.counts
        powers = np.linspace(0, 1, self.n_heads) * self.weighting
        counts = limited(counts, 1)  # alike for all, so that each expert favours rare labels more than the last
        return [WeightTable(histogram, counts**-power) for power in powers]

    def shares(self, progress: float) -> tuple[float, float]:
        return (1 - progress**2, progress**2) if self.schedule and self.n_heads > 1 else (1.0, 1.0)
