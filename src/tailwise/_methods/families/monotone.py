"""Where a constrained column acts: on the location of each component, and never on a spread or a weight.

A mixture whose components all move one way moves that way itself, at every quantile. A positive amount is also
multiplied as by an exposure, which makes a zero less likely.
"""

from dataclasses import dataclass

from tailwise._data.target.stats import TargetStats
from tailwise._math.xp import Array
from tailwise._methods.families.base import POSITIVE, Labels, Link, relative, soft_clip
from tailwise._methods.families.calibration import Recalibration
from tailwise._methods.families.wrapper import Wrapper, as_likelihood
from tailwise._methods.part import Part, Priority, Recipe
from tailwise._utils import InputError
from tailwise.distributions._core import Core

_FURTHEST = 25.0  # nats


def log_unit(target: TargetStats) -> float:
    """The log of a positive amount's factor, for each 1 of the shift."""
    assert target.positive is not None
    return float(f"{target.positive.scale:.6g}")


@dataclass(frozen=True)
class Multiplied(Wrapper):
    """The last output is the log of the factor."""

    @property
    def shifted(self) -> list[int]:
        return [*self.inner.shifted, -1]

    def intercept(self, target: TargetStats) -> list[float]:
        return [*self.inner.intercept(target), 0.0]

    def inner_arguments(
        self, raw: Array, log_exposure: Array | None, target: TargetStats
    ) -> tuple[Array, Array | None]:
        return raw[:-1], soft_clip(raw[-1] * log_unit(target), -_FURTHEST, _FURTHEST) + relative(log_exposure)

    def log_likelihood(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        inner, log_exposure = self.inner_arguments(raw, labels.log_exposure, target)
        return self.inner.log_likelihood(inner, labels._replace(log_exposure=log_exposure), target)

    def link(self, target: TargetStats) -> Link | None:
        return self.inner.link(target)

    def location(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return self.inner.location(*self.inner_arguments(raw, log_exposure, target), target)

    def distribution(self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration) -> Core:
        return self.inner.distribution(*self.inner_arguments(raw, log_exposure, target), target, spread)


@dataclass(frozen=True)
class Monotone(Part):
    """`increasing` and `decreasing` bring it in."""

    priority = Priority.MONOTONE

    def apply(self, recipe: Recipe) -> None:
        if recipe.heads.experts_differ:
            raise InputError(
                "a vote can change its winner from row to row, so it cannot keep increasing or decreasing. "
                "Use auto, or a method with no experts."
            )
        if recipe.family.support == POSITIVE:
            recipe.family = Multiplied(as_likelihood(recipe.family, "a constraint"))
