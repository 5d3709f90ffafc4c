"""Several heads on one encoder, and how their predictions are combined."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from tailwise._data.observations import Observations
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._methods.part import Part, Priority, Recipe
from tailwise._methods.rebalancing.base import WeightTable
from tailwise._utils import InputError

Vote = Literal["uncertainty", "average", "inverse_scale", "oracle"]


def expert_weights(rule: Vote, locations: Array, log_scales: Array | None, y: Array | None = None) -> Array:
    """Each head's share of the prediction. Heads are on the last axis but one, and rows on the last."""
    if rule == "oracle":
        if y is None:
            raise InputError(
                "the oracle vote picks the expert nearest the label, so it serves evaluate and compare only. "
                "Predict the mean or the median, or fit with another vote."
            )
        return expert_weights("uncertainty", locations, abs(locations - y))
    if rule == "average" or log_scales is None:
        return xp.full_like(locations, 1 / locations.shape[-2])
    if rule == "inverse_scale":
        return xp.softmax(-log_scales, -2)
    return xp.ones_like(log_scales) * (
        log_scales.argmin(-2, keepdims=True) == xp.array(range(locations.shape[-2]), locations)[:, None]
    )


@dataclass(frozen=True)
class HeadPlan(Part):
    """Heads that are trained alike and averaged, unless a subclass says otherwise."""

    priority = Priority.HEADS
    experts_differ: ClassVar[bool] = False

    @property
    def n_heads(self) -> int:
        return 1

    @property
    def rule(self) -> Vote:
        return "average"

    @property
    def spread_lr_scale(self) -> float:
        """How fast all outputs but the first learn."""
        return 1.0

    @property
    def min_progress(self) -> float:
        """The progress before which a checkpoint must not be kept."""
        return 0.0

    def tables(self, train: Observations) -> list[WeightTable] | None:
        """Each head's own weights."""
        return None

    def shares(self, progress: float) -> tuple[float, float]:
        """The factor on the first head's loss, and on each other's."""
        return 1.0, 1.0

    def apply(self, recipe: Recipe) -> None:
        if recipe.heads != HeadPlan():
            raise InputError("heads and uvote both set the number of heads. Use uvote(experts=…).")
        recipe.heads = self


@dataclass(frozen=True)
class Heads(HeadPlan):
    count: int = 3

    def __post_init__(self) -> None:
        self._require("count", 1 <= self.count <= 16, "from 1 to 16")

    @property
    def n_heads(self) -> int:
        return self.count
