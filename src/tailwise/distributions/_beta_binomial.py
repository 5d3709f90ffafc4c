"""Successes in a known number of trials, whose common chance is itself uncertain."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from tailwise._math import counts, xp
from tailwise._math.xp import Array
from tailwise.distributions._count import Count
from tailwise.distributions._parameters import checked, columns
from tailwise.distributions._smooth_sums import SmoothSums

_MAX_TRIALS = 1 << 16
_MAX_CELLS = 1 << 21
_DEVIATIONS = 8.0
_DECAYS = 30.0  # lengths of a geometric tail


class BetaBinomial(Count):
    """The number of successes in trials that share one chance, drawn from a beta distribution.

    The mean is trials × alpha / (alpha + beta). It tends to the binomial as alpha + beta grows.

    Parameters
    ----------
    trials : array_like
        Whole numbers, zero or positive.
    alpha, beta : array_like
        The beta distribution's weights on success and on failure, positive.

    Examples
    --------
    >>> from tailwise.distributions import BetaBinomial
    >>> BetaBinomial(3, 1, 1).pmf([0, 1, 2, 3]).round(3).tolist()
    [0.25, 0.25, 0.25, 0.25]
    """

    _per_row = ("_trials", "_alpha", "_beta")
    _has_tail_moments = False

    def __init__(self, trials: ArrayLike, alpha: ArrayLike, beta: ArrayLike) -> None:
        self.shape, arrays = columns(
            checked("trials", trials, "a whole number, zero or positive"),
            checked("alpha", alpha, "positive"),
            checked("beta", beta, "positive"),
        )
        self._set(*arrays)

    def _set(self, trials: Array, alpha: Array, beta: Array) -> None:
        self._trials = trials
        self._alpha = alpha
        self._beta = beta

    def _support(self) -> tuple[Array, Array]:
        return self._full(0.0), self._trials

    _span = _support

    def _log_mass(self, k: Array) -> Array:
        successes = xp.minimum(k, self._trials)
        log_mass = counts.beta_binomial_log_mass(successes, self._trials - successes, self._alpha, self._beta)
        return xp.where(k <= self._trials, log_mass, -math.inf)

    @cached_property
    def _tables(self) -> tuple[Array, Array] | None:
        """P(Y ≤ k) and P(Y > k) for every k, unless the trials are too many."""
        most = int(self._trials.max())
        if most > _MAX_TRIALS or most * self._n_rows > _MAX_CELLS:
            return None
        k = np.arange(most + 1, dtype=float)
        left = (self._trials - k).clip(min=0)
        ratios = left * (k + self._alpha) / ((k + 1) * ((left - 1).clip(min=0) + self._beta))  # P(k + 1) / P(k)
        masses = xp.softmax(np.pad(xp.log(ratios).cumsum(1), ((0, 0), (1, 0))), 1)
        return masses[:, :-1].cumsum(1).clip(max=1), np.flip(np.flip(masses[:, 1:], 1).cumsum(1), 1).clip(max=1)

    @cached_property
    def _sums(self) -> SmoothSums:
        """Its window is the narrower of two: the one suits a skewed chance, and the other a symmetric one."""
        mean, variance = self._moments()
        sides = xp.concat([self._trials - mean, mean], 1).clip(min=1e-9)
        signs = self._full(-1, 1)
        plain = mean + signs * (_DEVIATIONS * xp.sqrt(variance) + _DECAYS * (1 + variance / sides))
        decays = 1 / xp.concat([self._alpha, self._beta], 1) + 1 / np.flip(sides, 1)
        reach = _DEVIATIONS * xp.sqrt(decays.sum(1, keepdims=True)) + _DECAYS * decays
        by_logit = self._trials * xp.sigmoid(xp.log(self._alpha / self._beta) + signs * reach)
        ends = signs * xp.ceil(xp.minimum(signs * plain, signs * by_logit))
        return SmoothSums(self._log_mass, self._trials, *xp.columns(ends))

    def _cumulative(self, k: Array) -> Array:
        return self._quick_tail(k, False)

    def _quick_tail(self, k: Array, upper: bool) -> Array:
        if self._tables is None:
            return 1 - self._sums.cdf(k) if upper else self._sums.cdf(k)
        tail = xp.take_along(self._tables[upper], xp.minimum(k, self._trials).astype(int), 1)
        return xp.where(k < self._trials, tail, float(not upper))

    def _least_trusted(self, upper: bool) -> Array | float:
        return 1e-3 if self._tables is None else 0.0

    def _moments(self) -> tuple[Array, Array]:
        total = self._alpha + self._beta
        mean = self._trials * self._alpha / total
        return mean, mean * self._beta / total * (total + self._trials) / (total + 1)

    def _peaks(self) -> Array:
        turn = xp.floor(xp.nan_to_num((self._trials + 1) * (self._alpha - 1) / (self._alpha + self._beta - 2)))
        return xp.concat([*self._support(), turn.clip(*self._support())], 1)

    def _mode(self) -> Array:
        peaks = self._peaks()
        return xp.take_along(peaks, self._log_mass(peaks).argmax(1, keepdims=True), 1)
