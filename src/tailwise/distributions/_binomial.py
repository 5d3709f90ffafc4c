"""Successes in a known number of trials."""

import math

import numpy as np
from numpy.typing import ArrayLike

from tailwise._compiled.double_poisson import REACH
from tailwise._math import counts, xp
from tailwise._math.special import incomplete_beta
from tailwise._math.xp import Array
from tailwise.distributions._katz import Katz
from tailwise.distributions._parameters import checked, columns


class Binomial(Katz):
    """The number of successes in independent trials that each have the same chance.

    Parameters
    ----------
    trials : array_like
        Whole numbers, zero or positive.
    p : array_like
        The chance of success, from 0 to 1.

    Examples
    --------
    >>> from tailwise.distributions import Binomial
    >>> Binomial(2, 0.5).pmf([0, 1, 2, 3]).round(3).tolist()
    [0.25, 0.5, 0.25, 0.0]
    """

    _per_row = ("_trials", "_p")

    def __init__(self, trials: ArrayLike, p: ArrayLike) -> None:
        self.shape, arrays = columns(
            checked("trials", trials, "a whole number, zero or positive"), checked("p", p, "between 0 and 1")
        )
        self._set(*arrays)

    def _set(self, trials: Array, p: Array) -> None:
        self._trials = trials
        self._p = p

    def _support(self) -> tuple[Array, Array]:
        return self._trials * (self._p == 1), self._trials * (self._p > 0)

    def _span(self) -> tuple[Array, Array]:
        # The successes and the failures each lie within the window of a Poisson with their mean.
        means = self._trials * xp.concat([self._p, 1 - self._p], 1)
        low, high = counts.deviance_window(xp.log(means.clip(min=1e-300)), self._full(REACH))
        return xp.maximum(low[:, :1], self._trials - high[:, 1:]), xp.minimum(high[:, :1], self._trials - low[:, 1:])

    def _log_mass(self, k: Array) -> Array:
        tiny = float(np.finfo(f"f{self._p.dtype.itemsize}").tiny)
        successes = xp.minimum(k, self._trials)
        failures = self._trials - successes
        log_p = xp.log(self._p.clip(min=tiny))
        log_q = xp.log((1 - self._p).clip(min=tiny))
        possible = (k <= self._trials) & ((self._p > 0) | (successes == 0)) & ((self._p < 1) | (failures == 0))
        return xp.where(possible, counts.binomial_log_mass(successes, failures, log_p, log_q), -math.inf)

    def _cumulative(self, k: Array) -> Array:
        return self._quick_tail(k, False)

    def _quick_tail(self, k: Array, upper: bool) -> Array:
        tail = incomplete_beta(k + 1, (self._trials - k).clip(min=1), self._p, not upper)
        return xp.where(k < self._trials, tail, float(not upper))

    def _extra_spread(self) -> Array:
        return -self._p

    def _moments(self) -> tuple[Array, Array]:
        mean = self._trials * self._p
        return mean, mean * (1 - self._p)

    def _mode(self) -> Array:
        return xp.minimum(xp.floor((self._trials + 1) * self._p), self._trials)
