"""Efron's Double Poisson, exactly normalised."""

import math
from collections.abc import Callable
from functools import partial
from typing import Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tailwise._math import counts, search
from tailwise._math.normaliser import in_chunks, log_mu_for_mean
from tailwise._utils.caching import cached_property
from tailwise.distributions._count import REACH, Count
from tailwise.distributions._double_poisson_sums import MAX_TABLE, Series, Table
from tailwise.distributions._masses import Masses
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

    _per_row = ("_log_mu", "_log_gamma", "_low", "_high")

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
        distribution = cls._with_mean(tensors[0].log(), tensors[1].log(), n_steps=8)
        distribution.shape = shape
        return distribution

    @classmethod
    def _with_mean(cls, log_mean: Tensor, log_gamma: Tensor, n_steps: int = 3) -> Self:
        return cls._of(in_chunks(partial(log_mu_for_mean, n_steps=n_steps), log_mean, log_gamma), log_gamma)

    def _set(self, log_mu: Tensor, log_gamma: Tensor) -> None:
        self._log_mu = log_mu
        self._log_gamma = log_gamma
        self._low, self._high = counts.deviance_window(log_mu, REACH * (-log_gamma).exp())

    @cached_property
    def _sums(self) -> list[tuple[Tensor | slice, Table | Series]]:
        parameters = [getattr(self, name) for name in self._per_row]
        narrow = (self._high - self._low < MAX_TABLE).ravel()
        n_narrow = int(narrow.sum())
        if n_narrow in (0, len(narrow)):
            return [(slice(None), (Table if n_narrow else Series)(*parameters))]
        return [
            (narrow, Table(*(parameter[narrow] for parameter in parameters))),
            (~narrow, Series(*(parameter[~narrow] for parameter in parameters))),
        ]

    def _masses(self) -> Masses | None:
        sums = self._sums[0][1]
        return sums if len(self._sums) == 1 and isinstance(sums, Table) and sums.is_shared else None

    def _ask(self, question: Callable[[Table | Series, Tensor], Tensor], argument: Tensor) -> Tensor:
        answer = torch.empty_like(argument)
        for rows, sums in self._sums:
            answer[rows] = question(sums, argument[rows])
        return answer

    def _span(self) -> tuple[Tensor, Tensor]:
        return self._low, self._high

    def _log_mass(self, k: Tensor) -> Tensor:
        log_z = self._ask(lambda sums, _: sums.log_z, self._log_mu)
        return (counts.double_poisson_log_kernel(k, self._log_mu, self._log_gamma) - log_z).clamp(max=0)

    def _cumulative(self, k: Tensor) -> Tensor:
        return self._ask(lambda sums, k: sums.cdf(k), k)

    def _bulk_ppf(self, q: Tensor) -> Tensor:
        return self._ask(lambda sums, q: sums.ppf(q), q)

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
        both = self._ask(lambda sums, _: sums.moments(), self._log_mu.repeat(1, 2))
        return both[:, :1], both[:, 1:]

    def _origin(self) -> Tensor:
        return self._log_mu.exp()

    def _tail_moments(self, t: Tensor, mass: Tensor, upper: bool) -> tuple[Tensor, Tensor]:
        first, second = self._ask(lambda sums, k: sums.tail_moments(k.chunk(2, 1)[0], upper), t.repeat(1, 2)).chunk(
            2, 1
        )
        return first, second

    def _by_formula(self, low: Tensor, high: Tensor, centre: Tensor, order: int) -> tuple[Tensor, Tensor]:
        moments, doubtful = super()._by_formula(low, high, centre, order)
        doubtful[1:] |= (moments[0] > 0) & (moments[0] < 1e-3)  # the sums' error is absolute
        return moments, doubtful

    def _distance(self, y: Tensor, power: int) -> Tensor:
        inside = y.clamp(self._low, self._high)
        k = inside.floor()
        if power == 2:
            score = self._ask(lambda sums, k: sums.crps(k), k) + (y - inside).abs()
            return score if torch.equal(k, inside) else score + (inside - k) * (2 * self._cumulative(k) - 1)
        under = self._cumulative(k)
        shortfall = (inside - self._origin()) * under - self._tail_moments(k, under, False)[0]  # E[max(y − Y, 0)]
        return (self._moments()[0] - inside + 2 * shortfall).clamp(min=0) + (y - inside).abs()

    def _peaks(self) -> Tensor:
        # A wide Double Poisson has a second peak at zero.
        near = (self._log_mu.exp() - 0.5 * (-self._log_gamma).exp()).floor() + self._full(-1, 0, 1, 2)
        return torch.cat([self._full(0), near.clamp(self._low, self._high)], 1)
