"""Successes that vary less than a binomial's."""

import math
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from tailwise._math import counts
from tailwise.distributions._count import Count

_DEVIATIONS = 8.0
_MARGIN = 14


class DoubleBinomial(Count):
    """Efron's (1986), for a precision of 1 or more. It is tabulated over the counts that hold its probability."""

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
        k = low + torch.arange(int((high - low).max()) + 1, device=self._device)
        kernel = self._kernel(k).masked_fill(k > high, -math.inf)
        return k, kernel.softmax(1), kernel.logsumexp(1, keepdim=True)

    def _log_mass(self, k: Tensor) -> Tensor:
        return self._kernel(k) - self._table[2]

    def _cumulative(self, k: Tensor) -> Tensor:
        values, masses, _ = self._table
        place = (k - values[:, :1]).clamp(-1, values.shape[1] - 1).long() + 1
        below = torch.nn.functional.pad(masses.cumsum(1), (1, 0)).gather(1, place)
        return below.clamp(max=1).where(k < self._trials, 1.0)

    def _moments(self) -> tuple[Tensor, Tensor]:
        values, masses, _ = self._table
        mean = (values * masses).sum(1, keepdim=True)
        return mean, ((values - mean).square() * masses).sum(1, keepdim=True)

    def _peaks(self) -> Tensor:
        values, masses, _ = self._table
        return values.gather(1, masses.argmax(1, keepdim=True))

    _mode = _peaks
