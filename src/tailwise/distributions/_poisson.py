"""The Poisson, and the negative binomial that it is a limit of."""

from numpy.typing import ArrayLike

from tailwise._compiled.double_poisson import REACH
from tailwise._math import counts, xp
from tailwise._math.special import incomplete_beta, incomplete_gamma
from tailwise._math.xp import Array
from tailwise.distributions._katz import Katz
from tailwise.distributions._parameters import checked, columns

_TINY = 1e-300
_MIN_DISPERSION = 1e-12


class Poisson(Katz):
    """Counts whose variance equals their mean.

    Parameters
    ----------
    mu : array_like
        The mean, zero or positive.

    Examples
    --------
    >>> from tailwise.distributions import Poisson
    >>> Poisson(3).pmf([0, 1, 2]).round(3).tolist()
    [0.05, 0.149, 0.224]
    """

    _per_row = ("_mu",)

    def __init__(self, mu: ArrayLike) -> None:
        self.shape, arrays = columns(checked("mu", mu, "zero or positive"))
        self._set(*arrays)

    def _set(self, mu: Array) -> None:
        self._mu = mu.clip(min=_TINY)

    def _span(self) -> tuple[Array, Array]:
        return counts.deviance_window(xp.log(self._mu), self._full(REACH))

    def _log_mass(self, k: Array) -> Array:
        return counts.poisson_log_mass(k, xp.log(self._mu))

    def _cumulative(self, k: Array) -> Array:
        return incomplete_gamma(k + 1, self._mu, True)

    def _quick_tail(self, k: Array, upper: bool) -> Array:
        return incomplete_gamma(k + 1, self._mu, not upper)

    def _least_trusted(self, upper: bool) -> Array | float:
        # SciPy cuts its series at 2,000 terms, which is too few beyond 4.5 deviations above a large mean.
        return xp.where(self._mu > 3e4, 1e-5, self._full(1e-280)) if upper else 1e-280

    def _extra_spread(self) -> Array:
        return self._full(0.0)

    def _moments(self) -> tuple[Array, Array]:
        return self._mu, self._mu

    def _mode(self) -> Array:
        return xp.floor(self._mu)


class NegativeBinomial(Katz):
    """Counts with variance mu + dispersion × mu².

    Parameters
    ----------
    mu : array_like
        The mean, zero or positive.
    dispersion : array_like
        Zero or positive. At 0 it is the Poisson, and SciPy's size is 1 / dispersion.

    Examples
    --------
    >>> from tailwise.distributions import NegativeBinomial
    >>> NegativeBinomial(10, [0.2, 1]).var().tolist()
    [30.0, 110.0]
    """

    _per_row = ("_mu", "_dispersion")

    def __init__(self, mu: ArrayLike, dispersion: ArrayLike) -> None:
        self.shape, arrays = columns(
            checked("mu", mu, "zero or positive"), checked("dispersion", dispersion, "zero or positive")
        )
        self._set(*arrays)

    def _set(self, mu: Array, dispersion: Array) -> None:
        self._mu = mu.clip(min=_TINY)
        self._dispersion = dispersion.clip(min=_MIN_DISPERSION)

    def _span(self) -> tuple[Array, Array]:
        # It is a Poisson whose rate is gamma-distributed: bound the rate, then the count at that rate.
        excess = REACH * self._dispersion
        least, most = self._mu * (1 - xp.sqrt(2 * excess)), self._mu * (1 + xp.sqrt(2 * excess) + excess)
        return Poisson._of(least)._span()[0], Poisson._of(most)._span()[1]

    def _log_mass(self, k: Array) -> Array:
        return counts.negative_binomial_log_mass(k, xp.log(self._mu), xp.log(self._dispersion))

    def _cumulative(self, k: Array) -> Array:
        return self._quick_tail(k, False)

    def _quick_tail(self, k: Array, upper: bool) -> Array:
        odds = self._extra_spread()
        return incomplete_beta(k + 1, 1 / self._dispersion, odds / (1 + odds), not upper)

    def _extra_spread(self) -> Array:
        return self._dispersion * self._mu

    def _moments(self) -> tuple[Array, Array]:
        return self._mu, self._mu + self._dispersion * self._mu**2

    def _mode(self) -> Array:
        return xp.floor(self._mu * (1 - self._dispersion)).clip(min=0)
