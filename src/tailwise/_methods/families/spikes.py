"""Extra probability at the values on which labels heap, such as fixed settlements and round numbers."""

import math
from dataclasses import dataclass

from tailwise._data.target.stats import TargetStats
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._methods.families.base import POSITIVE, Labels, soft_clip
from tailwise._methods.families.calibration import Recalibration
from tailwise._methods.families.wrapper import Wrapper, as_likelihood
from tailwise._methods.part import Part, Priority, Recipe
from tailwise.distributions._core import Core
from tailwise.distributions._spiked import Spiked


@dataclass(frozen=True)
class WithSpikes(Wrapper):
    """The last outputs are the log odds of each spike against the inner family. With no spikes it is that family."""

    def _first(self, target: TargetStats) -> int:
        """A positive family leaves a spike at zero to zero inflation."""
        return sum(value <= 0 for value in target.spikes) if self.support == POSITIVE else 0

    def _count(self, target: TargetStats) -> int:
        return len(target.spikes) - self._first(target)

    def intercept(self, target: TargetStats) -> list[float]:
        shares = target.spike_shares[self._first(target) :]
        rest = 1 - sum(shares) - (target.zero_share if self.support == POSITIVE else 0)
        return [*self.inner.intercept(target), *(math.log(share / max(rest, 1e-3)) for share in shares)]

    def _log_shares(self, raw: Array, target: TargetStats) -> Array:
        """Of the inner family, then of each spike."""
        logits = soft_clip(raw[len(raw) - self._count(target) :], -30, 16)
        return xp.log_softmax(xp.concat([xp.zeros_like(raw[:1]), logits]), 0)

    def inner_arguments(
        self, raw: Array, log_exposure: Array | None, target: TargetStats
    ) -> tuple[Array, Array | None]:
        return raw[: len(raw) - self._count(target)], log_exposure

    def log_likelihood(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        smooth = self.inner.log_likelihood(self.inner_arguments(raw, None, target)[0], labels, target)
        if labels.spike is None or not self._count(target):
            return smooth
        log_shares = self._log_shares(raw, target)
        position = (labels.spike + 1 - self._first(target)).clip(min=0)
        at_label = xp.take_along(log_shares, xp.broadcast_to(position, raw[:1].shape), 0)[0]
        smooth = smooth + log_shares[0]
        at_spike = xp.logaddexp(at_label, smooth) if self.support.discrete else at_label
        exact = xp.where(position > 0, at_spike, smooth)
        if labels.window is None:
            return exact
        holds = labels.window.holds_spike[:, self._first(target) :]
        inside = xp.logsumexp(xp.where(holds, log_shares[1:].movedim(0, -1), -1e30), -1)
        return xp.where(labels.window.applies, xp.logaddexp(inside, smooth), exact)

    def penalty(self, raw: Array, target: TargetStats) -> Array | None:
        return self.inner.penalty(self.inner_arguments(raw, None, target)[0], target)

    def location(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        smooth = self.inner.location(*self.inner_arguments(raw, log_exposure, target), target)
        if not self._count(target):
            return smooth
        rest, *shares = xp.exp(self._log_shares(raw, target))
        return rest * smooth + sum(
            x * share for x, share in zip(target.spikes[self._first(target) :], shares, strict=True)
        )

    def distribution(self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration) -> Core:
        smooth = self.inner.distribution(*self.inner_arguments(raw, log_exposure, target), target, spread)
        if not self._count(target):
            return smooth
        values = target.spikes[self._first(target) :]
        return Spiked._of(smooth, values, xp.exp(self._log_shares(raw, target)[1:].T))


@dataclass(frozen=True)
class Spikes(Part):
    priority = Priority.SPIKES

    def usual_family(self, target: TargetStats) -> str:
        return "double_poisson" if target.kind == "count" else "logistic"

    def apply(self, recipe: Recipe) -> None:
        recipe.family = WithSpikes(as_likelihood(recipe.family, "a spike"))
