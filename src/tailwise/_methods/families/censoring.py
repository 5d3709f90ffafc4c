"""The likelihood of exact, censored and interval labels, from a family's density and its two tails."""

from abc import abstractmethod
from dataclasses import dataclass

from tailwise._data.target.stats import TargetStats
from tailwise._math import xp
from tailwise._math.xp import Array
from tailwise._methods.families.base import POSITIVE, Labels, Likelihood

IMPOSSIBLE = -1e4
_NOTHING = -1e30


@dataclass(frozen=True)
class BaseLikelihood(Likelihood):
    """A likelihood that is built on no other."""

    @abstractmethod
    def log_density(self, raw: Array, y: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        """Of the encoded label. For a count, it is the log mass."""

    @abstractmethod
    def log_between(
        self, raw: Array, low: Array, high: Array, log_exposure: Array | None, target: TargetStats
    ) -> Array:
        """log P(low < Y ≤ high), in float64."""

    def log_likelihood(self, raw: Array, labels: Labels, target: TargetStats) -> Array:
        density = self.log_density(raw, labels.y, labels.log_exposure, target)
        window = labels.window
        if window is not None and xp.is_exporting(raw):
            log_exposure = None if labels.log_exposure is None else labels.log_exposure.double()
            between = self.log_between(raw.double(), window.low.double(), window.high.double(), log_exposure, target)
            return xp.where(window.applies, between.to(density), density)
        if window is None or not len(rows := window.applies.nonzero()[:, 0]):
            return density
        log_exposure = None if labels.log_exposure is None else labels.log_exposure[..., rows].double()
        ends = (window.low[rows].double(), window.high[rows].double())
        between = self.log_between(raw[..., rows].double(), *ends, log_exposure, target)
        return density.index_copy(-1, rows, between.to(density))


@dataclass(frozen=True)
class ContinuousLikelihood(BaseLikelihood):
    @abstractmethod
    def log_tail(self, raw: Array, x: Array, log_exposure: Array | None, target: TargetStats, upper: bool) -> Array:
        """log P(Y > x) or log P(Y ≤ x), for an encoded x inside the support. It must not underflow."""

    def log_between(
        self, raw: Array, low: Array, high: Array, log_exposure: Array | None, target: TargetStats
    ) -> Array:
        def tail(x: Array, upper: bool, if_open: float) -> Array:
            inside = (x > self.support.low) & xp.isfinite(x)
            if not xp.is_exporting(x) and not inside.any():
                return xp.full_like(raw[0], if_open)
            return xp.where(inside, self.log_tail(raw, xp.where(inside, x, 1.0), log_exposure, target, upper), if_open)

        over_low = tail(low, True, 0.0)
        if not xp.is_exporting(high) and xp.isinf(high).all():
            return over_low
        under_high = tail(high, False, 0.0)
        # The difference of the two smaller tails is the one that keeps its digits.
        is_high = over_low < under_high
        larger = xp.minimum(over_low, under_high)
        smaller = xp.where(is_high, tail(high, True, _NOTHING), tail(low, False, _NOTHING))
        between = larger + xp.log(-xp.expm1((smaller - larger).clip(max=-1e-14)))
        return xp.where(high > 0, between, IMPOSSIBLE) if self.support == POSITIVE else between
