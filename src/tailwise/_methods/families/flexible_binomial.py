"""Counts out of some trials that may vary more than a binomial's do, or less."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid, softplus

from tailwise._data.target.stats import TargetStats
from tailwise._math import counts
from tailwise._math.count_sums import log_sum_of_masses
from tailwise._methods.families.base import Recalibration, soft_clip
from tailwise._methods.families.trials import BetaBinomial
from tailwise.distributions import Mixture
from tailwise.distributions._core import Core
from tailwise.distributions._double_binomial import DoubleBinomial


@dataclass(frozen=True)
class _Narrow(BetaBinomial):
    """Efron's double binomial, whose variance is about a binomial's over the precision, which is 1 or more."""

    def _precision(self, raw: Tensor, trials: Tensor) -> Tensor:
        return 1 + softplus(soft_clip(raw[1], -8, 6)).square() * (1 - 1 / trials)  # one trial cannot vary less

    def _variance_ratio(self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        return (-self._logit(raw, target)).sigmoid() / self._precision(raw, self._top(raw, log_exposure, target))

    def log_density(self, raw: Tensor, y: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        trials = self._top(raw, log_exposure, target)
        logit = self._logit(raw, target)
        precision = self._precision(raw, trials)

        def kernel(k: Tensor) -> Tensor:
            return counts.double_binomial_log_kernel(k, trials - k, logsigmoid(logit), logsigmoid(-logit), precision)

        mean = trials * logit.detach().sigmoid()
        variance = mean * self._variance_ratio(raw.detach(), log_exposure, target)
        return kernel(y) - log_sum_of_masses(kernel, torch.zeros_like(trials), trials, mean, variance, trials)

    def distribution(
        self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats, spread: Recalibration
    ) -> Core:
        trials = self._top(raw, log_exposure, target).expand_as(raw[0])
        precision = (self._precision(raw, trials) * spread.factor ** (2 / trials - 2)).clamp(min=1)
        return DoubleBinomial._of(trials[:, None], self._logit(raw, target)[:, None], precision[:, None])


@dataclass(frozen=True)
class FlexibleBinomial(BetaBinomial):
    """A mixture with one chance of success. The further outputs are the narrow part's precision and its log odds."""

    def intercept(self, target: TargetStats) -> list[float]:
        return [*super().intercept(target), 0.0, -1.0]

    def log_scale(self, raw: Tensor) -> None:
        return None

    def _mixed(self, raw: Tensor, method: str, *arguments: object) -> Tensor:
        odds = soft_clip(raw[3], -12, 12)
        wide = getattr(BetaBinomial(), method)(raw, *arguments)
        narrow = getattr(_Narrow(), method)(raw[::2], *arguments)
        return torch.logaddexp(wide + logsigmoid(-odds), narrow + logsigmoid(odds))

    def log_density(self, raw: Tensor, y: Tensor, log_exposure: Tensor | None, target: TargetStats) -> Tensor:
        return self._mixed(raw, "log_density", y, log_exposure, target)

    def log_between(
        self, raw: Tensor, low: Tensor, high: Tensor, log_exposure: Tensor | None, target: TargetStats
    ) -> Tensor:
        return self._mixed(raw, "log_between", low, high, log_exposure, target)

    def distribution(
        self, raw: Tensor, log_exposure: Tensor | None, target: TargetStats, spread: Recalibration
    ) -> Core:
        odds = soft_clip(raw[3], -12, 12)
        wide = super().distribution(raw, log_exposure, target, spread)
        narrow = _Narrow().distribution(raw[::2], log_exposure, target, spread)
        return Mixture._of([wide, narrow], torch.stack([-odds, odds], 1).sigmoid())
