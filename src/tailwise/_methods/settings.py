"""Parts that change how a model is fitted, and not its loss."""

from dataclasses import dataclass
from typing import Literal

from tailwise._methods.part import Part, Recipe


@dataclass(frozen=True)
class Trees(Part):
    """Boosted trees' out-of-fold predictions, as more inputs."""

    def join(self, recipe: Recipe) -> None:
        recipe.trees = True


@dataclass(frozen=True)
class Uncalibrated(Part):
    """Keep the spread that the network learned."""

    def join(self, recipe: Recipe) -> None:
        recipe.calibrate = False


@dataclass(frozen=True)
class Training(Part):
    """Fix what is otherwise chosen from the number of rows and the effort."""

    epochs: float | None = None
    batch: int | None = None
    rate: float | None = None
    width: int | None = None
    optimiser: Literal["soap", "adamw"] = "soap"

    def __post_init__(self) -> None:
        for option in ("epochs", "batch", "rate", "width"):
            self._require(option, getattr(self, option) is None or getattr(self, option) > 0, "positive")

    def join(self, recipe: Recipe) -> None:
        recipe.training = self
