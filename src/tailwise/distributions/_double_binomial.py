"""Successes that vary less than a binomial's."""

import math
from collections.abc import Callable
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from tailwise._math import counts
from tailwise.distributions._count import Count
from tailwise.distributions._smooth_sums import SmoothSums

_DEVIATIONS = 8.0
_MARGIN = 14
_MAX_WIDTH = 400


class DoubleBinomial(Count):
    """Efron's (1986), for a precision of 1 or more. It is tabulated, unless it is wide and so smooth."""

    _per_row = ("_trials", "_logit", "_precision")
    _has_tail_moments = False

    def _set(self, trials: Tensor, logit: Tensor, precision: Tensor) -> None:
        self._trials = trials
        self._logit = logit
        self._precision = precision

    def _support(self) -> tuple[Tensor, Tensor]:
        return self._full(0.0), self._trials

    def _span(self) -> tuple[Tensor, Tensor]:
        mean = self._trials * self._logit.sigmoid()
        reach = _DEVIATIONS * (mean * (-self._logit).sigmoid() / self._precision).sqrt() + _MARGIN
        return (mean - reach).floor().clamp(min=0), (mean + reach).ceil().minimum(self._trials)

    def _kernel(self, k: Tensor) -> Tensor:
        successes = k.minimum(self._trials)
        logs = (logsigmoid(self._logit), logsigmoid(-self._logit))
        kernel = counts.double_binomial_log_kernel(successes, self._trials - successes, *logs, self._precision)
        return torch.where(k <= self._trials, kernel, -math.inf)

    @cached_property
    def _table(self) -> tuple[Tensor, Tensor, Tensor]:
        """Consecutive counts, their masses, and the log of the normaliser."""
        low, high = self._span()
        k = low + torch.arange(int((high - low).where(~self._is_wide, 0).max()) + 1, device=self._device)
        kernel = self._kernel(k).masked_fill(k > high, -math.inf)
        return k, kernel.softmax(1), kernel.logsumexp(1, keepdim=True)

    @cached_property
    def _is_wide(self) -> Tensor:
        low, high = self._span()
        return high - low > _MAX_WIDTH

    @cached_property
    def _sums(self) -> SmoothSums:
        return SmoothSums(self._kernel, self._trials, *self._span())

    def _either(self, narrow: Tensor, wide: Callable[[SmoothSums], Tensor]) -> Tensor:
        return wide(self._sums).where(self._is_wide, narrow) if bool(self._is_wide.any()) else narrow

    def _log_mass(self, k: Tensor) -> Tensor:
        return self._kernel(k) - self._either(self._table[2], lambda sums: sums.total.log())

    def _cumulative(self, k: Tensor) -> Tensor:
        values, masses, _ = self._table
        place = (k - values[:, :1]).clamp(-1, values.shape[1] - 1).long() + 1
        below = torch.nn.functional.pad(masses.cumsum(1), (1, 0)).gather(1, place)
        return self._either(below.clamp(max=1).where(k < self._trials, 1.0), lambda sums: sums.cdf(k))

    def _moments(self) -> tuple[Tensor, Tensor]:
        values, masses, _ = self._table
        mean = (values * masses).sum(1, keepdim=True)
        narrow = torch.cat([mean, ((values - mean).square() * masses).sum(1, keepdim=True)], 1)
        both = self._either(narrow, lambda sums: torch.cat(sums.moments(), 1))
        return both[:, :1], both[:, 1:]

    def _peaks(self) -> Tensor:
        near = (self._trials * self._logit.sigmoid()).floor() + self._full(-1, 0, 1, 2)
        peaks = near.clamp(*self._support())
        return peaks.gather(1, self._kernel(peaks).argmax(1, keepdim=True))

    _mode = _peaks
