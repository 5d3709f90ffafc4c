"""Parts that change how a model is fitted, and not its loss."""

import math
from dataclasses import dataclass, replace
from typing import Literal

from tailwise._data.target.stats import TargetStats
from tailwise._methods.part import Conventions, Part, Priority, Recipe
from tailwise._utils import InputError


@dataclass(frozen=True)
class Trees(Part):
    """Boosted trees' out-of-fold predictions, as more inputs."""

    def apply(self, recipe: Recipe) -> None:
        recipe.trees = True


@dataclass(frozen=True)
class Linear(Part):
    """A regularised linear model in the network's place."""

    priority = Priority.LINEAR
    link: Literal["usual", "identity"] = "usual"
    """The usual link of a count or a positive amount is the log."""

    def usual_family(self, target: TargetStats) -> str:
        return "double_poisson" if target.kind == "count" else "gaussian"

    def apply(self, recipe: Recipe) -> None:
        for_network = (recipe.trees, recipe.weighting, recipe.regularisers, recipe.retrain_head)
        if any(for_network) or recipe.heads.n_heads > 1 or recipe.training != Training():
            raise InputError("a linear model has no trees, rebalancing, heads or training settings.")
        recipe.linear = self


@dataclass(frozen=True)
class Uncalibrated(Part):
    """Keep the spread that the network learned."""

    def apply(self, recipe: Recipe) -> None:
        recipe.calibrate = False


@dataclass(frozen=True)
class Published(Part):
    """Train as the papers do, with none of tailwise's refinements."""

    priority = Priority.PUBLISHED

    def apply(self, recipe: Recipe) -> None:
        recipe.calibrate = False
        recipe.training = replace(recipe.training, optimiser="adamw")
        recipe.conventions = Conventions(
            beta2=0.999,
            max_gradient_norm=math.inf,
            warm_up=0.0,
            averages_weights=False,
            adapts_length=False,
            weighs_checks=False,
            layers_on_backbone=False,
            head_rate=0.1,
            fds_each_epoch=True,
        )


@dataclass(frozen=True)
class Training(Part):
    """Fix what is otherwise chosen from the number of rows and the effort."""

    epochs: float | None = None
    batch: int | None = None
    rate: float | None = None
    width: int | None = None
    optimiser: Literal["soap", "adamw"] = "soap"
    schedule: Literal["linear", "cosine", "steps"] = "linear"
    decay: float = 0.05

    def __post_init__(self) -> None:
        self._require("decay", self.decay >= 0, "zero or more")
        for option in ("epochs", "batch", "rate", "width"):
            self._require(option, getattr(self, option) is None or getattr(self, option) > 0, "positive")

    def apply(self, recipe: Recipe) -> None:
        recipe.training = self


@dataclass(frozen=True)
class Media(Part):
    """How texts and images are read."""

    tokens: int = 192
    size: int | None = None
    """The side of a square with the images' area. By default it follows their own size."""
    flip: bool = True
    shift: bool = True

    def __post_init__(self) -> None:
        self._require("tokens", 8 <= self.tokens <= 8192, "from 8 to 8,192")
        self._require("size", self.size is None or 16 <= self.size <= 2048, "from 16 to 2,048")

    def apply(self, recipe: Recipe) -> None:
        recipe.media = self
