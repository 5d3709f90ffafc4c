"""Extra probability at zero."""

import math

import numpy as np
from numpy.typing import ArrayLike

from tailwise._math.moments import inf_for_nan, powers, weigh
from tailwise._math.xp import Array
from tailwise._utils.errors import InputError
from tailwise.distributions._base import Distribution
from tailwise.distributions._core import Core, Grid
from tailwise.distributions._flat import FlatMixture
from tailwise.distributions._mixture import broadcast
from tailwise.distributions._parameters import checked
from tailwise.distributions._quantiles import settle
from tailwise.distributions._wrapper import Wrapper


class ZeroInflated(Wrapper):
    """Zero with some probability, and otherwise a draw from another distribution.

    Parameters
    ----------
    base : Distribution
        A count or a positive amount.
    zero : array_like
        The probability of the extra zero, from 0 to 1.

    Examples
    --------
    >>> from tailwise.distributions import Poisson, ZeroInflated
    >>> ZeroInflated(Poisson(10), [0.2, 0.5]).mean().tolist()
    [8.0, 5.0]
    """

    _per_row = ("_zero", "_base")

    def __init__(self, base: Distribution, zero: ArrayLike) -> None:
        if base._grid not in (None, Grid()) or bool((base._support()[0] < 0).any()):
            raise InputError(f"base must be a count or a positive amount, but it is {base!r}.")
        share = checked("zero", zero, "between 0 and 1")
        self.shape = np.broadcast_shapes(base.shape, share.shape)
        column = np.array(np.broadcast_to(share, self.shape).reshape(-1, 1))
        self._set(broadcast(base, self.shape), column)

    def _set(self, base: Core, zero: Array) -> None:
        self._wrap(base, adds_atoms=True)
        self._zero = zero

    def _flattened(self) -> FlatMixture | None:
        inner = self._base._flattened()
        return inner and inner.with_masses(np.zeros(1), self._zero)

    def _support(self) -> tuple[Array, Array]:
        return self._full(0.0), np.where(self._zero < 1, self._base._support()[1], 0.0)

    def _span(self) -> tuple[Array, Array]:
        return self._full(0.0), self._base._span()[1]

    def _log_prob(self, y: Array) -> Array:
        at_zero = np.log(self._zero + (1 - self._zero) * self._base._cdf(self._full(0.0)))
        return np.where(y == 0, at_zero, np.log1p(-self._zero) + self._base._log_prob(y))

    def _log_atom(self, y: Array) -> Array:
        extra = np.where(y == 0, np.log(self._zero), -math.inf)
        return np.logaddexp(extra, np.log1p(-self._zero) + self._base._log_atom(y))

    def _pdf(self, y: Array) -> Array:
        return (1 - self._zero) * self._base._pdf(y)

    def _knots(self) -> Array:
        return np.concat([self._full(0.0), self._base._knots()], 1)

    def _breaks(self) -> Array:
        return np.concat([self._full(0.0), self._base._breaks()], 1)

    def _cdf(self, y: Array) -> Array:
        return self._zero * (y >= 0) + (1 - self._zero) * self._base._cdf(y)

    def _log_sf(self, y: Array) -> Array:
        return np.where(y < 0, 0.0, np.log1p(-self._zero) + self._base._log_sf(y))

    def _rest(self, q: Array) -> Array:
        return np.where(q > self._zero, (q - self._zero) / (1 - self._zero), 0.5).clip(1e-300, 1 - 1e-16)

    def _ppf(self, q: Array) -> Array:
        return self._base._ppf(self._rest(q)) * (q > self._zero)

    def _beyond(self, q: Array) -> Array:
        """The base's tail probability that matches q."""
        return np.where(q < 1 - self._zero, q / (1 - self._zero), 0.5).clip(max=1 - 1e-16)

    def _isf(self, q: Array) -> Array:
        return settle(self, q, self._base._isf(self._beyond(q)) * (q < 1 - self._zero))

    def _bracket(self, q: Array, upper: bool = False) -> Array:
        positive = q < 1 - self._zero if upper else q > self._zero
        return self._base._bracket(self._beyond(q) if upper else self._rest(q), upper) * np.tile(positive, 3)

    def _partial(self, low: Array, high: Array, centre: Array, order: int) -> Array:
        extra = self._zero * ((low < 0) & (high >= 0)) * powers(-centre, order)
        return extra + weigh(1 - self._zero, self._base._partial(low, high, centre, order))

    def _draw(self, uniform: Array) -> Array:
        return self._base._draw(self._rest(uniform)) * (uniform > self._zero)

    def _moments(self) -> tuple[Array, Array]:
        mean, var = self._base._moments()
        return weigh(1 - self._zero, mean), weigh(1 - self._zero, inf_for_nan(var + self._zero * mean * mean))

    def _means(self) -> Array:
        return weigh(1 - self._zero, self._base._means())

    def _mode(self) -> Array:
        peak = self._base._mode()
        if self._grid is None:  # a density and a probability do not compare: the likelier part decides
            return peak * (self._zero < 0.5)
        return peak * (self._log_prob(peak) > self._log_prob(self._full(0.0)))
