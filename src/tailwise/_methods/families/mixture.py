"""Mixtures of any likelihood."""

from dataclasses import dataclass

import numpy as np

from tailwise._data.target.stats import TargetStats
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._methods.families.base import Labels
from tailwise._methods.families.calibration import Recalibration
from tailwise._methods.families.wrapper import Wrapper, as_likelihood
from tailwise._methods.part import Part, Priority, Recipe
from tailwise.distributions import Mixture
from tailwise.distributions._core import Core


@dataclass(frozen=True)
class Mixed(Wrapper):
    """The outputs are each of the inner family's for every component, then the components' logits."""

    n_components: int

    @property
    def shifted(self) -> list[int]:
        return list(range(self.n_components))

    def intercept(self, target: TargetStats) -> list[float]:
        offsets = np.linspace(-1, 1, self.n_components)  # components that start alike would stay alike
        location, *others = self.inner.intercept(target)
        return [*(location + 0.3 * offsets), *(x for other in others for x in other + 0.5 * offsets), *(0 * offsets)]

    def _split(self, raw: Array) -> tuple[Array, Array]:
        parts = xp.unflatten(raw, 0, (-1, self.n_components))
        return parts[:-1], xp.log_softmax(parts[-1], 0)

    def log_likelihood(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        parts, log_weights = self._split(raw)
        return xp.logsumexp(self.inner.log_likelihood(parts, labels, target) + log_weights, 0)

    def penalty(self, raw: Array, target: TargetStats) -> Array | None:
        parts, log_weights = self._split(raw)
        penalty = self.inner.penalty(parts, target)
        return None if penalty is None else (penalty * xp.exp(xp.detach(log_weights))).sum(0)

    def location(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        parts, log_weights = self._split(raw)
        return (self.inner.location(parts, log_exposure, target) * xp.exp(log_weights)).sum(0)

    def distribution(self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration) -> Core:
        parts, log_weights = self._split(raw)
        repeated = None if log_exposure is None else xp.repeat(log_exposure, self.n_components)
        stack = self.inner.distribution(xp.flatten(parts.mT, 1), repeated, target, spread)
        return Mixture._of([stack], xp.exp(log_weights.T))


@dataclass(frozen=True)
class Mix(Part):
    priority = Priority.MIXTURE
    components: int = 4

    def __post_init__(self) -> None:
        self._require("components", 2 <= self.components <= 32, "from 2 to 32")

    def usual_family(self, target: TargetStats) -> str:
        return "double_poisson" if target.kind == "count" else "logistic"

    def apply(self, recipe: Recipe) -> None:
        recipe.family = Mixed(as_likelihood(recipe.family, "a mixture"), self.components)
