"""Extra probability at the values on which labels heap, such as fixed settlements and round numbers."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from tailwise._data.target.stats import TargetStats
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

    def _log_shares(self, raw: Tensor, target: TargetStats) -> Tensor:
        """Of the inner family, then of each spike."""
        logits = soft_clip(raw[len(raw) - self._count(target) :], -30, 16)
        return torch.cat([torch.zeros_like(raw[:1]), logits]).log_softmax(0)

    def inner_arguments(
        self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats
    ) -> tuple[Tensor, Tensor | None]:
        return raw[: len(raw) - self._count(target)], log_exposure

    def log_likelihood(self, raw: Tensor, labels: Labels, target: TargetStats) -> Tensor:
        smooth = self.inner.log_likelihood(self.inner_arguments(raw, None, target)[0], labels, target)
        if labels.spike is None or not self._count(target):
            return smooth
        log_shares = self._log_shares(raw, target)
        position = (labels.spike + 1 - self._first(target)).clamp(min=0)
        at_label = log_shares.gather(0, position.expand_as(raw[:1]))[0]
        smooth = smooth + log_shares[0]
        at_spike = torch.logaddexp(at_label, smooth) if self.support.discrete else at_label
        exact = torch.where(position > 0, at_spike, smooth)
        if labels.window is None:
            return exact
        holds = labels.window.holds_spike[:, self._first(target) :]
        inside = log_shares[1:].movedim(0, -1).where(holds, -1e30).logsumexp(-1)
        return torch.where(labels.window.applies, torch.logaddexp(inside, smooth), exact)

    def penalty(self, raw: Tensor, target: TargetStats) -> Tensor | None:
        return self.inner.penalty(self.inner_arguments(raw, None, target)[0], target)

    def location(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        smooth = self.inner.location(*self.inner_arguments(raw, log_exposure, target), target)
        if not self._count(target):
            return smooth
        rest, *shares = self._log_shares(raw, target).exp()
        return rest * smooth + sum(
            x * share for x, share in zip(target.spikes[self._first(target) :], shares, strict=True)
        )

    def distribution(
        self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats, spread: Recalibration
    ) -> Core:
        smooth = self.inner.distribution(*self.inner_arguments(raw, log_exposure, target), target, spread)
        if not self._count(target):
            return smooth
        values = torch.tensor(target.spikes[self._first(target) :], dtype=raw.dtype, device=raw.device)
        return Spiked._of(smooth, values, self._log_shares(raw, target)[1:].T.exp())


@dataclass(frozen=True)
class Spikes(Part):
    priority = Priority.SPIKES

    def usual_family(self, target: TargetStats) -> str:
        return "double_poisson" if target.kind == "count" else "logistic"

    def apply(self, recipe: Recipe) -> None:
        recipe.family = WithSpikes(as_likelihood(recipe.family, "a spike"))
