"""Efron's Double Poisson, exactly normalised."""

import functools
import math
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tailwise._compiled import double_poisson
from tailwise._compiled.interpolation import Table
from tailwise._math import counts, search, xp
from tailwise._math.xp import Array
from tailwise._utils.caching import cached_property
from tailwise.distributions._count import Count
from tailwise.distributions._flat import DOUBLE_POISSON, FlatMixture, as_array
from tailwise.distributions._parameters import checked, columns

_DERIVED = ("_summaries", "_log_sum", "_mean")
_TABLE_RANGES = ((-12, 10), (-10, 3))
"""Of the log mean and of log γ. A model asks the same two things of every component, so they are tabulated."""


@functools.cache
def _solutions() -> Table:
    """For a mean and a γ: γ (log μ − the log mean), and the log of the kernel's sum."""

    def solve(log_mean: np.ndarray, log_gamma: np.ndarray) -> np.ndarray:
        gamma = np.exp(log_gamma)
        log_mu, summaries = double_poisson.solve_for_means(log_mean, gamma, counts.rough_log_mu(log_mean, log_gamma))
        return np.stack([gamma * (log_mu - log_mean), summaries[0]])

    return Table(solve, *_TABLE_RANGES)


@functools.cache
def _true_means() -> Table:
    def summed(log_mean: np.ndarray, log_gamma: np.ndarray) -> np.ndarray:
        means = double_poisson.summaries(counts.rough_log_mu(log_mean, log_gamma), np.exp(log_gamma))[1:2]
        return np.log(means.clip(min=1e-300))

    return Table(summed, *_TABLE_RANGES)


def true_log_mean(log_mean: np.ndarray, log_gamma: np.ndarray) -> np.ndarray:
    """Of the Double Poissons whose μ is `rough_log_mu` of these."""
    return _true_means()(as_array(log_mean).ravel(), as_array(log_gamma).ravel()).reshape(log_mean.shape)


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
        self.shape, arrays = columns(checked("mu", mu, "positive"), checked("gamma", gamma, "positive"))
        self._set(*(np.log(array) for array in arrays))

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
        shape, arrays = columns(checked("mean", mean, "positive"), checked("gamma", gamma, "positive"))
        distribution = cls._with_mean(xp.log(arrays[0]), xp.log(arrays[1]))
        distribution.shape = shape
        return distribution

    @classmethod
    def _with_mean(cls, log_mean: Array, log_gamma: Array, n_traced_steps: int = 3) -> Self:
        if xp.is_exporting(log_mean):
            from tailwise._math import normaliser

            return cls._of(normaliser.log_mu_for_mean(log_mean, log_gamma, n_traced_steps), log_gamma)
        gamma = np.exp(log_gamma)
        tilt, log_sum = _solutions()(as_array(log_mean).ravel(), as_array(log_gamma).ravel())[..., None]
        distribution = cls._of(log_mean + tilt / gamma, log_gamma)
        vars(distribution).update(_log_sum=log_sum, _mean=np.exp(log_mean))
        return distribution

    def _set(self, log_mu: Array, log_gamma: Array) -> None:
        self._log_mu = log_mu
        self._log_gamma = log_gamma

    def _take(self, rows: Array) -> Self:
        picked = super()._take(rows)
        vars(picked).update({name: x[rows] for name, x in vars(self).items() if name in _DERIVED})
        return picked

    @property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return as_array(self._log_mu).ravel(), as_array(xp.exp(self._log_gamma)).ravel()

    @cached_property
    def _summaries(self) -> Array:
        """The log of the normaliser over √γ, the mean and the variance, side by side."""
        return double_poisson.summaries(*self._arrays).T

    @cached_property
    def _log_sum(self) -> Array:
        return self._summaries[:, :1]

    @cached_property
    def _mean(self) -> Array:
        return self._summaries[:, 1:2]

    def _means(self) -> Array:
        return self._mean

    def _flattened(self) -> FlatMixture:
        return FlatMixture.of(DOUBLE_POISSON, self._log_mu, xp.exp(self._log_gamma), self._log_sum)

    def _span(self) -> tuple[Array, Array]:
        return counts.deviance_window(self._log_mu, double_poisson.REACH * xp.exp(-self._log_gamma))

    def _log_mass(self, k: Array) -> Array:
        log_z = self._log_sum + 0.5 * self._log_gamma
        return (counts.double_poisson_log_kernel(k, self._log_mu, self._log_gamma) - log_z).clip(max=0)

    def _cumulative(self, k: Array) -> Array:
        return self._flattened().cdf(k)

    def _bulk_ppf(self, q: Array) -> Array:
        return self._flattened().quantiles(q)

    def _isf(self, q: Array) -> Array:
        # A far tail is a long sum, so the search starts where a geometric tail would fall to q.
        def log_rarity(k: Array) -> Array:
            first, second = np.split(self._log_mass(xp.concat([k + 1, k + 2], 1)), 2, 1)
            return xp.log(-xp.expm1((second - first).clip(max=-1e-300))) - first

        guess = self._bulk_ppf((1 - q).clip(1e-9, 1 - 1e-6))
        if bool((q < 1e-6).any()):
            guess = xp.where(
                q >= 1e-6, guess, search.gallop(log_rarity, -xp.log(q), guess, guess, self._full(math.inf))
            )
        return search.gallop(lambda k: -self._sf(k), -q, guess, *self._support())

    def _moments(self) -> tuple[Array, Array]:
        return self._mean, self._summaries[:, 2:]

    def _origin(self) -> Array:
        return xp.exp(self._log_mu)

    def _tail_moments(self, t: Array, mass: Array, upper: bool) -> tuple[Array, Array]:
        log_sum = as_array(self._log_sum[:, 0])
        moments = double_poisson.tail_moments(
            *self._arrays, log_sum, as_array(np.broadcast_to(t, (self._n_rows, t.shape[1]))), upper
        )
        first, second = moments
        return first, second

    def _by_formula(self, low: Array, high: Array, centre: Array, order: int) -> tuple[Array, Array]:
        moments, doubtful = super()._by_formula(low, high, centre, order)
        doubtful[1:] |= (moments[0] > 0) & (moments[0] < 1e-3)  # the sums' error is absolute
        return moments, doubtful

    def _distance(self, y: Array, power: int) -> Array:
        inside = y.clip(*self._span())
        k = xp.floor(inside)
        under = self._cumulative(k)
        shortfall = (inside - self._origin()) * under - self._tail_moments(k, under, False)[0]  # E[max(y − Y, 0)]
        distance = self._mean - inside + 2 * shortfall
        if power == 2:
            gaps = double_poisson.half_gaps(*self._arrays, as_array(self._log_sum[:, 0]), as_array(self._mean[:, 0]))
            distance = distance - gaps[:, None]
        return distance.clip(min=0) + abs(y - inside)

    def _peaks(self) -> Array:
        # A wide Double Poisson has a second peak at zero.
        near = xp.floor(xp.exp(self._log_mu) - 0.5 * xp.exp(-self._log_gamma)) + self._full(-1, 0, 1, 2)
        return xp.concat([self._full(0), near.clip(*self._span())], 1)
