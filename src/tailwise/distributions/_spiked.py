"""Extra probability at a few fixed amounts."""

import math

import numpy as np
from numpy.typing import ArrayLike

from tailwise._math import xp
from tailwise._math.moments import inf_for_nan, powers, weigh
from tailwise._math.search import searchsorted
from tailwise._math.xp import Array
from tailwise._utils.caching import cached_property
from tailwise.distributions._core import Core
from tailwise.distributions._flat import FlatMixture
from tailwise.distributions._quantiles import solve
from tailwise.distributions._wrapper import Wrapper


class Spiked(Wrapper):
    """One of the distinct `values`, (k,), with the probabilities `shares`, (n, k), and otherwise a draw from `base`.

    There is at least one value. If the base is on a grid, the values are on it too.
    """

    _per_row = ("_shares", "_base")
    _shared = ("_values",)

    def _set(self, base: Core, values: ArrayLike, shares: Array) -> None:
        self._wrap(base, adds_atoms=True)
        order = np.argsort(values).tolist()
        self._values = self._snap(np.array(values, float)[order])
        self._shares = shares[:, order]

    @cached_property
    def _running(self) -> Array:
        """The share of the first j values, for j from 0 to k."""
        return np.pad(self._shares.cumsum(1), ((0, 0), (1, 0)))

    @cached_property
    def _remaining(self) -> Array:
        """The share of all but the first j values."""
        return np.pad(np.flip(np.flip(self._shares, 1).cumsum(1), 1), ((0, 0), (0, 1)))

    @cached_property
    def _rest(self) -> Array:
        return (1 - self._running[:, -1:]).clip(min=0)

    def _flattened(self) -> FlatMixture | None:
        inner = self._base._flattened()
        return inner and inner.with_masses(self._values, self._shares)

    def _rank(self, y: Array) -> Array:
        """The number of values at or under y."""
        return self._values.searchsorted(self._snap(y), "right")

    def _share_at(self, y: Array) -> Array:
        place = (self._rank(y) - 1).clip(min=0)
        return np.take_along_axis(self._shares, place, 1) * (self._values[place] == self._snap(y))

    def _widened(self, low: Array, high: Array) -> tuple[Array, Array]:
        """The base's ends, moved out to the values that occur."""
        used = np.concat([self._shares, self._rest, self._rest], 1) > 0
        places = np.concat([np.broadcast_to(self._values, self._shares.shape), low, high], 1)
        return np.where(used, places, math.inf).min(1, keepdims=True), np.where(used, places, -math.inf).max(
            1, keepdims=True
        )

    def _support(self) -> tuple[Array, Array]:
        return self._widened(*self._base._support())

    def _span(self) -> tuple[Array, Array]:
        return self._widened(*self._base._span())

    def _knots(self) -> Array:
        return np.concat([np.broadcast_to(self._values, self._shares.shape), self._base._knots()], 1)

    def _breaks(self) -> Array:
        return np.concat([np.broadcast_to(self._values, self._shares.shape), self._base._breaks()], 1)

    def _log_prob(self, y: Array) -> Array:
        smooth = np.where(self._rest > 0, np.log(self._rest) + self._base._log_prob(y), -math.inf)
        if self._grid is not None:
            return np.logaddexp(np.log(self._share_at(y)), smooth)
        atom = self._log_atom(y)
        return np.where(atom > -math.inf, atom, smooth)

    def _log_atom(self, y: Array) -> Array:
        return np.logaddexp(np.log(self._share_at(y)), np.log(self._rest) + self._base._log_atom(y))

    def _pdf(self, y: Array) -> Array:
        return self._rest * self._base._pdf(y)

    def _cdf(self, y: Array) -> Array:
        return (np.take_along_axis(self._running, self._rank(y), 1) + self._rest * self._base._cdf(y)).clip(max=1)

    def _log_sf(self, y: Array) -> Array:
        spikes = np.log(np.take_along_axis(self._remaining, self._rank(y), 1))
        return np.logaddexp(spikes, np.log(self._rest) + self._base._log_sf(y)).clip(max=0)

    def _spike(self, share: Array, upper: bool = False) -> Array:
        """The first value at which the running share reaches this one or, if `upper`, the remaining one falls to it."""
        ladder = -self._remaining if upper else self._running
        place = searchsorted(ladder, -share if upper else share) - 1
        return self._values[place.clip(0, len(self._values) - 1)]

    def _bracket(self, q: Array, upper: bool = False) -> Array:
        # A mixture's quantile lies between those of its two parts: here the base, and the spikes alone.
        total = self._running[:, -1:]
        spike = self._spike(total * q, upper)
        low, guess, high = np.split(self._base._bracket(q, upper), 3, 1)
        low = np.where(total > 0, np.minimum(low, spike), low)
        high = np.where(total > 0, np.maximum(high, spike), high)
        return np.concat([low, xp.lerp(guess, spike, total), high], 1)

    def _ppf(self, q: Array) -> Array:
        return solve(self, q, False)

    def _isf(self, q: Array) -> Array:
        return solve(self, q, True)

    def _draw(self, uniform: Array) -> Array:
        total = self._running[:, -1:]
        spiked = uniform <= total
        within = np.where(spiked, 0.5, (uniform - total) / self._rest).clip(1e-16, 1 - 1e-16)
        return np.where(spiked, self._spike(uniform), self._base._draw(within))

    def _partial(self, low: Array, high: Array, centre: Array, order: int) -> Array:
        inside = (self._values > self._snap(low)[..., None]) & (self._values <= self._snap(high)[..., None])
        spikes = (powers(self._values - centre[..., None], order) * (self._shares[:, None] * inside)).sum(-1)
        return spikes + weigh(self._rest, self._base._partial(low, high, centre, order))

    def _means(self) -> Array:
        return (self._shares * self._values).sum(1, keepdims=True) + weigh(self._rest, self._base._means())

    def _moments(self) -> tuple[Array, Array]:
        base_mean, base_var = self._base._moments()
        mean = (self._shares * self._values).sum(1, keepdims=True) + weigh(self._rest, base_mean)
        spread = (self._shares * (self._values - mean) ** 2).sum(1, keepdims=True)
        return mean, inf_for_nan(spread + weigh(self._rest, base_var + (base_mean - mean) ** 2))

    def _peaks(self) -> Array:
        return np.concat([np.broadcast_to(self._values, self._shares.shape), self._base._peaks()], 1)

    def _mode(self) -> Array:
        peak = self._base._mode()
        if self._grid is None:  # a density and a probability do not compare: the likelier part decides
            return np.where(self._rest > 0.5, peak, self._values[self._shares.argmax(1, keepdims=True)])
        candidates = np.concat([peak, np.broadcast_to(self._values, self._shares.shape)], 1)
        return np.take_along_axis(candidates, self._log_prob(candidates).argmax(1, keepdims=True), 1)
