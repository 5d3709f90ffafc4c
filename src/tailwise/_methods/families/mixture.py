"""Mixtures of any likelihood."""

from dataclasses import dataclass

import numpy as np
from torch import Tensor

from tailwise._data.target.stats import TargetStats
from tailwise._methods.families.base import Labels
from tailwise._methods.families.calibration import SpreadCalibration
from tailwise._methods.families.wrapper import Wrapper, as_likelihood
from tailwise._methods.part import Part, Priority, Recipe
from tailwise.distributions import Mixture
from tailwise.distributions._core import Core

_MANY_BEYOND = 0.1
_FAR = 9.0  # times the length of the follow-up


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
        locations, logits = self._with_cure(target) or (location + 0.3 * offsets, 0 * offsets)
        return [*locations, *(x for other in others for x in other + 0.5 * offsets), *logits]

    def _with_cure(self, target: TargetStats) -> tuple[np.ndarray, np.ndarray] | None:
        """If many outlast the follow-up, the last component starts far beyond it, with their share."""
        follow_up = target.follow_up
        if follow_up is None or follow_up.end is None or follow_up.share_beyond < _MANY_BEYOND:
            return None
        if not follow_up.may_never_end:
            return None
        n_seen = self.n_components - 1
        seen = np.quantile(follow_up.times, (np.arange(n_seen) + 0.5) / n_seen)
        far = follow_up.end + _FAR * (follow_up.end - min(follow_up.times[0], 0))
        locations = [self.inner.first_output(value, target) for value in (*seen, far)]
        share = min(follow_up.share_beyond, 0.99)
        return (
            None
            if None in locations
            else (np.array(locations).clip(-10, 10), np.log([(1 - share) / n_seen] * n_seen + [share]))
        )

    def _split(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        parts = raw.unflatten(0, (-1, self.n_components))
        return parts[:-1], parts[-1].log_softmax(0)

    def log_likelihood(self, raw: Tensor, labels: Labels, target: TargetStats) -> Tensor:
        parts, log_weights = self._split(raw)
        return (self.inner.log_likelihood(parts, labels, target) + log_weights).logsumexp(0)

    def penalty(self, raw: Tensor, target: TargetStats) -> Tensor | None:
        parts, log_weights = self._split(raw)
        penalty = self.inner.penalty(parts, target)
        return None if penalty is None else (penalty * log_weights.detach().exp()).sum(0)

    def location(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        parts, log_weights = self._split(raw)
        return (self.inner.location(parts, log_exposure, target) * log_weights.exp()).sum(0)

    def distribution(
        self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats, spread: SpreadCalibration
    ) -> Core:
        parts, log_weights = self._split(raw)
        repeated = None if log_exposure is None else log_exposure.repeat_interleave(self.n_components)
        stack = self.inner.distribution(parts.mT.flatten(1), repeated, target, spread)
        return Mixture._of([stack], log_weights.T.exp().contiguous())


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
