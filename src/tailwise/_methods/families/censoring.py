"""The likelihood of exact, censored and interval labels, from a family's density and its two tails."""

from abc import abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from tailwise._data.target.stats import TargetStats
from tailwise._methods.families.base import POSITIVE, Labels, Likelihood

IMPOSSIBLE = -1e4
_NOTHING = -1e30


@dataclass(frozen=True)
class BaseLikelihood(Likelihood):
    """A likelihood that is built on no other."""

    @abstractmethod
    def log_density(self, raw: Tensor, y: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        """Of the encoded label. For a count, it is the log mass."""

    @abstractmethod
    def log_between(
        self, raw: Tensor, low: Tensor, high: Tensor, log_exposure: Tensor | None, target: TargetStats
    ) -> Tensor:
        """log P(low < Y ≤ high), in float64."""

    def log_likelihood(self, raw: Tensor, labels: Labels, target: TargetStats) -> Tensor:
        density = self.log_density(raw, labels.y, labels.log_exposure, target)
        window = labels.window
        if window is None or not len(rows := window.applies.nonzero()[:, 0]):
            return density
        log_exposure = None if labels.log_exposure is None else labels.log_exposure[..., rows].double()
        ends = (window.low[rows].double(), window.high[rows].double())
        between = self.log_between(raw[..., rows].double(), *ends, log_exposure, target)
        return density.index_copy(-1, rows, between.to(density))


@dataclass(frozen=True)
class ContinuousLikelihood(BaseLikelihood):
    @abstractmethod
    def log_tail(self, raw: Tensor, x: Tensor, log_exposure: Tensor | None, target: TargetStats, upper: bool) -> Tensor:
        """log P(Y > x) or log P(Y ≤ x), for an encoded x inside the support. It must not underflow."""

    def log_between(
        self, raw: Tensor, low: Tensor, high: Tensor, log_exposure: Tensor | None, target: TargetStats
    ) -> Tensor:
        def tail(x: Tensor, upper: bool, if_open: float) -> Tensor:
            inside = (x > self.support.low) & x.isfinite()
            if not inside.any():
                return torch.full_like(raw[0], if_open)
            return torch.where(inside, self.log_tail(raw, x.where(inside, 1.0), log_exposure, target, upper), if_open)

        over_low = tail(low, True, 0.0)
        if high.isinf().all():
            return over_low
        under_high = tail(high, False, 0.0)
        # The difference of the two smaller tails is the one that keeps its digits.
        is_high = over_low < under_high
        larger = torch.minimum(over_low, under_high)
        smaller = torch.where(is_high, tail(high, True, _NOTHING), tail(low, False, _NOTHING))
        between = larger + (-(smaller - larger).clamp(max=-1e-14).expm1()).log()
        return between.where(high > 0, IMPOSSIBLE) if self.support == POSITIVE else between
