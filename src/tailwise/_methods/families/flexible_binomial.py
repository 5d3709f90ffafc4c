"""Counts out of some trials that may vary more than a binomial's do, or less."""

from dataclasses import dataclass

from tailwise._data.target.stats import TargetStats
from tailwise._math import counts, xp
from tailwise._math.count_sums import log_sum_of_masses
from tailwise._math.xp import Array
from tailwise._methods.families.base import Recalibration, soft_clip
from tailwise._methods.families.trials import BetaBinomial
from tailwise.distributions import Mixture
from tailwise.distributions._core import Core
from tailwise.distributions._double_binomial import DoubleBinomial


@dataclass(frozen=True)
class _Narrow(BetaBinomial):
    """Efron's double binomial, whose variance is about a binomial's over the precision, which is 1 or more."""

    def _precision(self, raw: Array, trials: Array) -> Array:
        return 1 + xp.softplus(soft_clip(raw[1], -8, 6)) ** 2 * (1 - 1 / trials)  # one trial cannot vary less

    def _variance_ratio(self, raw: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return xp.sigmoid(-self._logit(raw, target)) / self._precision(raw, self._top(raw, log_exposure, target))

    def log_density(self, raw: Array, y: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        trials = self._top(raw, log_exposure, target)
        logit = self._logit(raw, target)
        precision = self._precision(raw, trials)

        def kernel(k: Array) -> Array:
            return counts.double_binomial_log_kernel(
                k, trials - k, xp.logsigmoid(logit), xp.logsigmoid(-logit), precision
            )

        mean = trials * xp.sigmoid(xp.detach(logit))
        variance = mean * self._variance_ratio(xp.detach(raw), log_exposure, target)
        return kernel(y) - log_sum_of_masses(kernel, xp.zeros_like(trials), trials, mean, variance, trials)

    def distribution(self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration) -> Core:
        trials = xp.broadcast_to(self._top(raw, log_exposure, target), raw[0].shape)
        precision = (self._precision(raw, trials) * spread.factor ** (2 / trials - 2)).clip(min=1)
        return DoubleBinomial._of(trials[:, None], self._logit(raw, target)[:, None], precision[:, None])


@dataclass(frozen=True)
class FlexibleBinomial(BetaBinomial):
    """A mixture with one chance of success. The further outputs are the narrow part's precision and its log odds."""

    def intercept(self, target: TargetStats) -> list[float]:
        return [*super().intercept(target), 0.0, -1.0]

    def log_scale(self, raw: Array) -> None:
        return None

    def _mixed(self, raw: Array, method: str, *arguments: object) -> Array:
        odds = soft_clip(raw[3], -12, 12)
        wide = getattr(BetaBinomial(), method)(raw, *arguments)
        narrow = getattr(_Narrow(), method)(raw[::2], *arguments)
        return xp.logaddexp(wide + xp.logsigmoid(-odds), narrow + xp.logsigmoid(odds))

    def log_density(self, raw: Array, y: Array, log_exposure: Array | None, target: TargetStats) -> Array:
        return self._mixed(raw, "log_density", y, log_exposure, target)

    def log_between(
        self, raw: Array, low: Array, high: Array, log_exposure: Array | None, target: TargetStats
    ) -> Array:
        return self._mixed(raw, "log_between", low, high, log_exposure, target)

    def distribution(self, raw: Array, log_exposure: Array | None, target: TargetStats, spread: Recalibration) -> Core:
        odds = soft_clip(raw[3], -12, 12)
        wide = super().distribution(raw, log_exposure, target, spread)
        narrow = _Narrow().distribution(raw[::2], log_exposure, target, spread)
        return Mixture._of([wide, narrow], xp.sigmoid(xp.stack([-odds, odds], 1)))
