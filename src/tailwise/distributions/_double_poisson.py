"""Efron's Double Poisson, exactly normalised."""

import math
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tailwise._compiled import double_poisson
from tailwise._math import counts, normaliser, search
from tailwise._utils.caching import cached_property
from tailwise.distributions._count import Count
from tailwise.distributions._flat import DOUBLE_POISSON, FlatMixture, as_array
from tailwise.distributions._parameters import checked, columns


class DoublePoisson(Count):
    """Counts that can be narrower or wider than a Poisson.

    The mean is near `mu` and the variance near mu / gamma only at large counts. `mean()` and `var()` are exact, and
    `from_mean` finds the mu that gives a mean.

    Parameters
    ----------
    mu : array_like
        The centre, positive.
    gamma : array_like
        The precision, positive: narrower than a Poisson over 1, and wider under 1.

    Examples
    --------
    >>> from tailwise.distributions import DoublePoisson
    >>> DoublePoisson(100, [0.5, 1, 2]).var().round().tolist()
    [200.0, 100.0, 50.0]
    """

    _per_row = ("_log_mu", "_log_gamma")
    _is_tabulated = False

    def __init__(self, mu: ArrayLike, gamma: ArrayLike) -> None:
        self.shape, tensors = columns(checked("mu", mu, "positive"), checked("gamma", gamma, "positive"))
        self._set(*(tensor.log() for tensor in tensors))

    @classmethod
    def from_mean(cls, mean: ArrayLike, gamma: ArrayLike) -> Self:
        """The Double Poisson with a given true mean.

        Parameters
        ----------
        mean : array_like
            The mean, positive.
        gamma : array_like
            The precision, positive.

        Returns
        -------
        DoublePoisson
            A batch with the arguments' broadcast shape.
        """
        shape, tensors = columns(checked("mean", mean, "positive"), checked("gamma", gamma, "positive"))
        distribution = cls._with_mean(tensors[0].log(), tensors[1].log())
        distribution.shape = shape
        return distribution

    @classmethod
    def _with_mean(cls, log_mean: Tensor, log_gamma: Tensor, n_traced_steps: int = 3) -> Self:
        if torch.compiler.is_compiling():
            return cls._of(normaliser.log_mu_for_mean(log_mean, log_gamma, n_traced_steps), log_gamma)
        arguments = (log_mean, log_gamma.exp(), normaliser.rough_log_mu(log_mean, log_gamma))
        log_mu, summaries = double_poisson.solve_for_means(*(as_array(x).ravel() for x in arguments))
        distribution = cls._of(torch.from_numpy(log_mu)[:, None].to(log_mean), log_gamma)
        distribution.__dict__["_summaries"] = torch.from_numpy(summaries.T).to(log_mean)
        return distribution

    def _set(self, log_mu: Tensor, log_gamma: Tensor) -> None:
        self._log_mu = log_mu
        self._log_gamma = log_gamma

    def _take(self, rows: Tensor) -> Self:
        picked = super()._take(rows)
        if "_summaries" in self.__dict__:
            picked.__dict__["_summaries"] = self._summaries.index_select(0, rows)
        return picked

    @property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return as_array(self._log_mu).ravel(), as_array(self._log_gamma.exp()).ravel()

    @cached_property
    def _summaries(self) -> Tensor:
        """The log of the normaliser over √γ, the mean and the variance, side by side."""
        return torch.from_numpy(double_poisson.summaries(*self._arrays).T).to(self._log_mu)

    def _flattened(self) -> FlatMixture:
        return FlatMixture.of(DOUBLE_POISSON, self._log_mu, self._log_gamma.exp(), self._summaries[:, :1])

    def _span(self) -> tuple[Tensor, Tensor]:
        return counts.deviance_window(self._log_mu, double_poisson.REACH * (-self._log_gamma).exp())

    def _log_mass(self, k: Tensor) -> Tensor:
        log_z = self._summaries[:, :1] + 0.5 * self._log_gamma
        return (counts.double_poisson_log_kernel(k, self._log_mu, self._log_gamma) - log_z).clamp(max=0)

    def _cumulative(self, k: Tensor) -> Tensor:
        return self._flattened().cdf(k)

    def _bulk_ppf(self, q: Tensor) -> Tensor:
        return self._flattened().quantiles(q)

    def _isf(self, q: Tensor) -> Tensor:
        # A far tail is a long sum, so the search starts where a geometric tail would fall to q.
        def log_rarity(k: Tensor) -> Tensor:
            first, second = self._log_mass(torch.cat([k + 1, k + 2], 1)).chunk(2, 1)
            return (-(second - first).clamp(max=-1e-300).expm1()).log() - first

        guess = self._bulk_ppf((1 - q).clamp(1e-9, 1 - 1e-6))
        if bool((q < 1e-6).any()):
            guess = guess.where(q >= 1e-6, search.gallop(log_rarity, -q.log(), guess, guess, self._full(math.inf)))
        return search.gallop(lambda k: -self._sf(k), -q, guess, *self._support())

    def _moments(self) -> tuple[Tensor, Tensor]:
        return self._summaries[:, 1:2], self._summaries[:, 2:]

    def _origin(self) -> Tensor:
        return self._log_mu.exp()

    def _tail_moments(self, t: Tensor, mass: Tensor, upper: bool) -> tuple[Tensor, Tensor]:
        log_sum = as_array(self._summaries[:, 0])
        moments = double_poisson.tail_moments(*self._arrays, log_sum, as_array(t.expand(self._n_rows, -1)), upper)
        first, second = torch.from_numpy(moments).to(t)
        return first, second

    def _by_formula(self, low: Tensor, high: Tensor, centre: Tensor, order: int) -> tuple[Tensor, Tensor]:
        moments, doubtful = super()._by_formula(low, high, centre, order)
        doubtful[1:] |= (moments[0] > 0) & (moments[0] < 1e-3)  # the sums' error is absolute
        return moments, doubtful

    def _distance(self, y: Tensor, power: int) -> Tensor:
        inside = y.clamp(*self._span())
        k = inside.floor()
        under = self._cumulative(k)
        shortfall = (inside - self._origin()) * under - self._tail_moments(k, under, False)[0]  # E[max(y − Y, 0)]
        distance = self._moments()[0] - inside + 2 * shortfall
        if power == 2:
            gaps = double_poisson.half_gaps(*self._arrays, *as_array(self._summaries.T[:2]))
            distance = distance - torch.from_numpy(gaps)[:, None].to(y)
        return distance.clamp(min=0) + (y - inside).abs()

    def _peaks(self) -> Tensor:
        # A wide Double Poisson has a second peak at zero.
        near = (self._log_mu.exp() - 0.5 * (-self._log_gamma).exp()).floor() + self._full(-1, 0, 1, 2)
        return torch.cat([self._full(0), near.clamp(*self._span())], 1)
