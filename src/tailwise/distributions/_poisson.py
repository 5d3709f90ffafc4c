"""The Poisson, and the negative binomial that it is a limit of."""

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tailwise._compiled.double_poisson import REACH
from tailwise._math import counts
from tailwise._math.special import incomplete_beta, incomplete_gamma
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
        self.shape, tensors = columns(checked("mu", mu, "zero or positive"))
        self._set(*tensors)

    def _set(self, mu: Tensor) -> None:
        self._mu = mu.clamp(min=_TINY)

    def _span(self) -> tuple[Tensor, Tensor]:
        return counts.deviance_window(self._mu.log(), self._full(REACH))

    def _log_mass(self, k: Tensor) -> Tensor:
        return counts.poisson_log_mass(k, self._mu.log())

    def _cumulative(self, k: Tensor) -> Tensor:
        return torch.special.gammaincc(k + 1, self._mu)

    def _quick_tail(self, k: Tensor, upper: bool) -> Tensor:
        return incomplete_gamma(k + 1, self._mu, not upper)

    def _least_trusted(self, upper: bool) -> Tensor | float:
        # SciPy cuts its series at 2,000 terms, which is too few beyond 4.5 deviations above a large mean.
        return torch.where(self._mu > 3e4, 1e-5, self._full(1e-280)) if upper else 1e-280

    def _extra_spread(self) -> Tensor:
        return self._full(0.0)

    def _moments(self) -> tuple[Tensor, Tensor]:
        return self._mu, self._mu

    def _mode(self) -> Tensor:
        return self._mu.floor()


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
        self.shape, tensors = columns(
            checked("mu", mu, "zero or positive"), checked("dispersion", dispersion, "zero or positive")
        )
        self._set(*tensors)

    def _set(self, mu: Tensor, dispersion: Tensor) -> None:
        self._mu = mu.clamp(min=_TINY)
        self._dispersion = dispersion.clamp(min=_MIN_DISPERSION)

    def _span(self) -> tuple[Tensor, Tensor]:
        # It is a Poisson whose rate is gamma-distributed: bound the rate, then the count at that rate.
        excess = REACH * self._dispersion
        least, most = self._mu * (1 - (2 * excess).sqrt()), self._mu * (1 + (2 * excess).sqrt() + excess)
        return Poisson._of(least)._span()[0], Poisson._of(most)._span()[1]

    def _log_mass(self, k: Tensor) -> Tensor:
        return counts.negative_binomial_log_mass(k, self._mu.log(), self._dispersion.log())

    def _cumulative(self, k: Tensor) -> Tensor:
        return self._quick_tail(k, False)

    def _quick_tail(self, k: Tensor, upper: bool) -> Tensor:
        odds = self._extra_spread()
        return incomplete_beta(k + 1, 1 / self._dispersion, odds / (1 + odds), not upper)

    def _extra_spread(self) -> Tensor:
        return self._dispersion * self._mu

    def _moments(self) -> tuple[Tensor, Tensor]:
        return self._mu, self._mu + self._dispersion * self._mu.square()

    def _mode(self) -> Tensor:
        return (self._mu * (1 - self._dispersion)).floor().clamp(min=0)
