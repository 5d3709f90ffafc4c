"""Nested mixtures of one family as one flat sum, which compiled code evaluates."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from tailwise._compiled import continuous_mixture, count_mixture
from tailwise._math.xp import Array
from tailwise._utils.caching import cached_property

DOUBLE_POISSON = -1
"""The other kinds are those of `continuous_mixture`."""


def as_array(values: Array) -> np.ndarray:
    """In the one layout that the code is compiled for."""
    return np.require(values, np.float64, ["C", "W"])


@dataclass(frozen=True)
class FlatMixture:
    kind: int
    components: np.ndarray
    """(4, rows, components): the weights, then the kind's own parameters."""
    values: np.ndarray
    """Of the point masses, in rising order."""
    shares: np.ndarray
    """(rows, values). With the weights they add up to 1."""

    @classmethod
    def of(cls, kind: int, *parameters: Array) -> Self:
        """One component for each row."""
        components = np.ones((4, len(parameters[0]), 1))
        for plane, parameter in zip(components[1:], parameters, strict=False):
            plane[:] = parameter
        return cls(kind, components, np.empty(0), np.empty((len(parameters[0]), 0)))

    def _scaled(self, factors: np.ndarray) -> Self:
        components = self.components.copy()
        components[0] *= factors
        return replace(self, components=components, shares=self.shares * factors)

    def mixed(self, weights: Array) -> Self:
        """Each run of rows as one row, with these weights, which are (rows, the run's length)."""
        scaled = self._scaled(as_array(weights).reshape(-1, 1))
        shares = scaled.shares.reshape(*weights.shape, len(self.values)).sum(1)
        return replace(self, components=scaled.components.reshape(4, len(weights), -1), shares=shares)

    def with_masses(self, values: Array, shares: Array) -> Self:
        """Point masses take these shares, and what was here takes the rest."""
        scaled = self._scaled((1 - as_array(shares).sum(1, keepdims=True)).clip(0))
        joined = np.append(self.values, as_array(values))
        order = joined.argsort()
        both = np.hstack([scaled.shares, as_array(shares)])
        return replace(scaled, values=joined[order], shares=np.ascontiguousarray(both[:, order]))

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.components, self.values, self.shares

    def _points(self, y: Array) -> np.ndarray:
        return as_array(np.broadcast_to(y, (len(self.shares), y.shape[1])))

    def cdf(self, y: Array) -> Array:
        if self.kind == DOUBLE_POISSON:
            return count_mixture.cdf(*self._arrays, np.floor(self._points(y))).clip(0, 1)
        return self.tails(y, False)[0]

    def crps(self, y: Array) -> Array:
        """Of counts. It is NaN where they are too widely spread."""
        return count_mixture.crps(*self._arrays, self._points(y))

    def tails(self, y: Array, upper: bool) -> Array:
        """Of a continuous kind: the probability on one side, and the density."""
        return continuous_mixture.tails(self.kind, *self._arrays, self._points(y), upper)

    def quantiles(self, q: Array, upper: bool = False) -> Array:
        """Counts are searched by their cdf, so for them the levels lie well inside 0 and 1, and none is `upper`."""
        if self.kind != DOUBLE_POISSON:
            return continuous_mixture.quantiles(self.kind, *self._arrays, self._points(q), upper)
        levels = self._points(q)
        order = levels.argsort(1)
        found = np.empty_like(levels)
        np.put_along_axis(found, order, count_mixture.quantiles(*self._arrays, np.take_along_axis(levels, order, 1)), 1)
        return found
