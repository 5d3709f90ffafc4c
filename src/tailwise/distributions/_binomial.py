"""Successes in a known number of trials."""

import math

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tailwise._compiled.double_poisson import REACH
from tailwise._math import counts
from tailwise._math.special import incomplete_beta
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
        self.shape, tensors = columns(
            checked("trials", trials, "a whole number, zero or positive"), checked("p", p, "between 0 and 1")
        )
        self._set(*tensors)

    def _set(self, trials: Tensor, p: Tensor) -> None:
        self._trials = trials
        self._p = p

    def _support(self) -> tuple[Tensor, Tensor]:
        return self._trials * (self._p == 1), self._trials * (self._p > 0)

    def _span(self) -> tuple[Tensor, Tensor]:
        # The successes and the failures each lie within the window of a Poisson with their mean.
        means = self._trials * torch.cat([self._p, 1 - self._p], 1)
        low, high = counts.deviance_window(means.clamp(min=1e-300).log(), self._full(REACH))
        return low[:, :1].maximum(self._trials - high[:, 1:]), high[:, :1].minimum(self._trials - low[:, 1:])

    def _log_mass(self, k: Tensor) -> Tensor:
        tiny = torch.finfo(self._p.dtype).tiny
        successes = k.minimum(self._trials)
        failures = self._trials - successes
        log_p = self._p.clamp(min=tiny).log()
        log_q = (1 - self._p).clamp(min=tiny).log()
        possible = (k <= self._trials) & ((self._p > 0) | (successes == 0)) & ((self._p < 1) | (failures == 0))
        return torch.where(possible, counts.binomial_log_mass(successes, failures, log_p, log_q), -math.inf)

    def _cumulative(self, k: Tensor) -> Tensor:
        return self._quick_tail(k, False)

    def _quick_tail(self, k: Tensor, upper: bool) -> Tensor:
        tail = incomplete_beta(k + 1, (self._trials - k).clamp(min=1), self._p, not upper)
        return tail.where(k < self._trials, float(not upper))

    def _extra_spread(self) -> Tensor:
        return -self._p

    def _moments(self) -> tuple[Tensor, Tensor]:
        mean = self._trials * self._p
        return mean, mean * (1 - self._p)

    def _mode(self) -> Tensor:
        return ((self._trials + 1) * self._p).floor().minimum(self._trials)
