"""Successes in a known number of trials, whose common chance is itself uncertain."""

import math
from functools import cached_property

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tailwise._math import counts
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
        self.shape, tensors = columns(
            checked("trials", trials, "a whole number, zero or positive"),
            checked("alpha", alpha, "positive"),
            checked("beta", beta, "positive"),
        )
        self._set(*tensors)

    def _set(self, trials: Tensor, alpha: Tensor, beta: Tensor) -> None:
        self._trials = trials
        self._alpha = alpha
        self._beta = beta

    def _support(self) -> tuple[Tensor, Tensor]:
        return self._full(0.0), self._trials

    _span = _support

    def _log_mass(self, k: Tensor) -> Tensor:
        successes = k.minimum(self._trials)
        log_mass = counts.beta_binomial_log_mass(successes, self._trials - successes, self._alpha, self._beta)
        return torch.where(k <= self._trials, log_mass, -math.inf)

    @cached_property
    def _tables(self) -> tuple[Tensor, Tensor] | None:
        """P(Y ≤ k) and P(Y > k) for every k, unless the trials are too many."""
        most = int(self._trials.max())
        if most > _MAX_TRIALS or most * self._n_rows > _MAX_CELLS:
            return None
        k = torch.arange(most + 1, dtype=self._trials.dtype, device=self._device)
        left = (self._trials - k).clamp(min=0)
        ratios = left * (k + self._alpha) / ((k + 1) * ((left - 1).clamp(min=0) + self._beta))  # P(k + 1) / P(k)
        masses = torch.nn.functional.pad(ratios.log().cumsum(1), (1, 0)).softmax(1)
        return masses[:, :-1].cumsum(1).clamp(max=1), masses[:, 1:].flip(1).cumsum(1).flip(1).clamp(max=1)

    @cached_property
    def _sums(self) -> SmoothSums:
        """Its window is the narrower of two: the one suits a skewed chance, and the other a symmetric one."""
        mean, variance = self._moments()
        sides = torch.cat([self._trials - mean, mean], 1).clamp(min=1e-9)
        signs = self._full(-1, 1)
        plain = mean + signs * (_DEVIATIONS * variance.sqrt() + _DECAYS * (1 + variance / sides))
        decays = 1 / torch.cat([self._alpha, self._beta], 1) + 1 / sides.flip(1)
        reach = _DEVIATIONS * decays.sum(1, keepdim=True).sqrt() + _DECAYS * decays
        by_logit = self._trials * ((self._alpha / self._beta).log() + signs * reach).sigmoid()
        ends = signs * (signs * plain).minimum(signs * by_logit).ceil()
        return SmoothSums(self._log_mass, self._trials, *ends.split(1, 1))

    def _cumulative(self, k: Tensor) -> Tensor:
        return self._quick_tail(k, False)

    def _quick_tail(self, k: Tensor, upper: bool) -> Tensor:
        if self._tables is None:
            return 1 - self._sums.cdf(k) if upper else self._sums.cdf(k)
        tail = self._tables[upper].gather(1, k.minimum(self._trials).long())
        return tail.where(k < self._trials, float(not upper))

    def _least_trusted(self, upper: bool) -> Tensor | float:
        return 1e-3 if self._tables is None else 0.0

    def _moments(self) -> tuple[Tensor, Tensor]:
        total = self._alpha + self._beta
        mean = self._trials * self._alpha / total
        return mean, mean * self._beta / total * (total + self._trials) / (total + 1)

    def _peaks(self) -> Tensor:
        turn = ((self._trials + 1) * (self._alpha - 1) / (self._alpha + self._beta - 2)).nan_to_num().floor()
        return torch.cat([*self._support(), turn.clamp(*self._support())], 1)

    def _mode(self) -> Tensor:
        peaks = self._peaks()
        return peaks.gather(1, self._log_mass(peaks).argmax(1, keepdim=True))
