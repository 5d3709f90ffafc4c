"""The sizes of a network."""

from dataclasses import dataclass
from typing import Literal, Self

from tailwise._data.target.stats import TargetStats
from tailwise._methods.part import Recipe

_DEPTH = 3


@dataclass(frozen=True)
class Architecture:
    """What the network is built from. It is saved, so that a later release's choices cannot change a model."""

    width: int
    depth: int
    offsets: list[float]
    """The raw outputs of a head whose weights are zero."""
    spread_lr_scale: float
    """Multiplies every output but the first. Adam moves all weights alike, so that scales their learning rate."""
    precision: Literal["float32", "float64"] = "float32"
    """Of prediction's hidden layers."""

    @classmethod
    def choose(cls, width: int, recipe: Recipe, target: TargetStats) -> Self:
        return cls(width, _DEPTH, recipe.family.intercept(target), recipe.heads.spread_lr_scale)
