"""A part of a method, and the recipe that parts build."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum
from typing import TYPE_CHECKING, ClassVar

from tailwise._utils import InputError

if TYPE_CHECKING:
    from tailwise._data.target.stats import TargetStats
    from tailwise._methods.families.base import Family, Point
    from tailwise._methods.rebalancing.base import Regulariser, Weighting
    from tailwise._methods.rebalancing.heads import HeadPlan
    from tailwise._methods.settings import Linear, Media, Training


class Priority(IntEnum):
    """The order in which parts join a recipe, whatever the order of their names."""

    FAMILY = 0
    MIXTURE = 1
    TAILS = 2
    SPIKES = 3
    ZEROS = 4
    WEIGHTING = 5
    SMOOTHING = 6
    OTHER = 7
    HEADS = 8
    PUBLISHED = 9
    LINEAR = 10
    MONOTONE = 11


@dataclass(frozen=True)
class Conventions:
    """The details of training in which tailwise departs from the papers, unless a method says `published`."""

    beta2: float = 0.98
    max_gradient_norm: float = 3.0
    warm_up: float = 0.05
    """The share of a round."""
    averages_weights: bool = True
    adapts_length: bool = True
    """Whether training may stop early, or go on for more rounds."""
    weighs_checks: bool = True
    """Whether rare validation rows count for more, under a method that rebalances."""
    layers_on_backbone: bool = True
    """Whether hidden layers stand between a backbone that trains and the heads."""
    head_rate: float = 1.0
    """The share of the rate at which RRT trains a fresh head on such a backbone."""
    fds_each_epoch: bool = False


@dataclass
class Recipe:
    family: Family
    heads: HeadPlan
    training: Training
    media: Media
    weighting: Weighting | None = None
    regularisers: tuple[Regulariser, ...] = ()
    retrain_head: bool = False
    trees: bool = False
    calibrate: bool = True
    linear: Linear | None = None
    conventions: Conventions = Conventions()

    @property
    def is_free(self) -> bool:
        """Whether the method leaves it open how to train."""
        return self.training == type(self.training)() and self.conventions == Conventions()

    @property
    def is_pooled(self) -> bool:
        return self.family.takes_pool and self.calibrate

    @property
    def point(self) -> Point:
        return "vote" if self.heads.experts_differ else self.family.point


@dataclass(frozen=True)
class Part(ABC):
    """A word in a method's name. Its fields are its options, as in `ddpn(beta=1)`."""

    priority: ClassVar[Priority] = Priority.OTHER

    @abstractmethod
    def apply(self, recipe: Recipe) -> None:
        """Change the recipe, or refuse it with the reason."""

    def usual_family(self, target: TargetStats) -> str | None:
        """The family to use when the method names none."""
        return None

    def variants(self) -> list[Part]:
        """The forms of this part that validation rows are to choose between."""
        return [self]

    def _require(self, option: str, holds: bool, rule: str) -> None:
        if not holds:
            raise InputError(f"{option} must be {rule}, but it is {getattr(self, option)!r}.")
