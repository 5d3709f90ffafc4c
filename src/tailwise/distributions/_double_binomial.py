"""Successes that vary less than a binomial's."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from tailwise._math import counts, xp
from tailwise._math.xp import Array
from tailwise.distributions._count import Count
from tailwise.distributions._smooth_sums import SmoothSums

_DEVIATIONS = 8.0
_MARGIN = 14
_MAX_WIDTH = 400


class DoubleBinomial(Count):
    """Efron's (1986), for a precision of 1 or more. It is tabulated, unless it is wide and so smooth."""

    _per_row = ("_trials", "_logit", "_precision")
    _has_tail_moments = False

    def _set(self, trials: Array, logit: Array, precision: Array) -> None:
        self._trials = trials
        self._logit = logit
        self._precision = precision

    def _support(self) -> tuple[Array, Array]:
        return self._full(0.0), self._trials

    def _span(self) -> tuple[Array, Array]:
        mean = self._trials * xp.sigmoid(self._logit)
        reach = _DEVIATIONS * np.sqrt(mean * xp.sigmoid(-self._logit) / self._precision) + _MARGIN
        return (np.floor(mean - reach).clip(min=0), np.minimum(np.ceil(mean + reach), self._trials))

    def _kernel(self, k: Array) -> Array:
        successes = xp.minimum(k, self._trials)
        logs = (xp.logsigmoid(self._logit), xp.logsigmoid(-self._logit))
        kernel = counts.double_binomial_log_kernel(successes, self._trials - successes, *logs, self._precision)
        return xp.where(k <= self._trials, kernel, -math.inf)

    @cached_property
    def _table(self) -> tuple[Array, Array, Array]:
        """Consecutive counts, their masses, and the log of the normaliser."""
        low, high = self._span()
        k = low + np.arange(int(np.where(~self._is_wide, high - low, 0).max()) + 1)
        kernel = np.where(k > high, -math.inf, self._kernel(k))
        return k, xp.softmax(kernel, 1), xp.logsumexp(kernel, 1, True)

    @cached_property
    def _is_wide(self) -> Array:
        low, high = self._span()
        return high - low > _MAX_WIDTH

    @cached_property
    def _sums(self) -> SmoothSums:
        return SmoothSums(self._kernel, self._trials, *self._span())

    def _either(self, narrow: Array, wide: Callable[[SmoothSums], Array]) -> Array:
        return np.where(self._is_wide, wide(self._sums), narrow) if bool(self._is_wide.any()) else narrow

    def _log_mass(self, k: Array) -> Array:
        return self._kernel(k) - self._either(self._table[2], lambda sums: np.log(sums.total))

    def _cumulative(self, k: Array) -> Array:
        values, masses, _ = self._table
        place = (k - values[:, :1]).clip(-1, values.shape[1] - 1).astype(int) + 1
        below = np.take_along_axis(np.pad(masses.cumsum(1), ((0, 0), (1, 0))), place, 1)
        return self._either(np.where(k < self._trials, below.clip(max=1), 1.0), lambda sums: sums.cdf(k))

    def _moments(self) -> tuple[Array, Array]:
        values, masses, _ = self._table
        mean = (values * masses).sum(1, keepdims=True)
        narrow = np.concat([mean, ((values - mean) ** 2 * masses).sum(1, keepdims=True)], 1)
        both = self._either(narrow, lambda sums: np.concat(sums.moments(), 1))
        return both[:, :1], both[:, 1:]

    def _peaks(self) -> Array:
        near = np.floor(self._trials * xp.sigmoid(self._logit)) + self._full(-1, 0, 1, 2)
        peaks = near.clip(*self._support())
        return np.take_along_axis(peaks, self._kernel(peaks).argmax(1, keepdims=True), 1)

    _mode = _peaks
