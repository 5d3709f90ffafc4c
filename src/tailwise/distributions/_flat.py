"""Nested mixtures of one family as one flat sum, which compiled code evaluates."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tailwise._compiled import continuous_mixture, count_mixture
from tailwise._math.xp import Array
from tailwise._utils.caching import cached_property

_N_LANES = 8
DOUBLE_POISSON = -1
"""The other kinds are those of `continuous_mixture`."""


def as_array(values: Array) -> np.ndarray:
    """In the one layout that the code is compiled for."""
    return np.array(values, float, order="C", copy=None if values.flags.writeable else True)


@dataclass(frozen=True)
class FlatMixture:
    kind: int
    weights: np.ndarray
    """(rows, components)"""
    parameters: tuple[np.ndarray, ...]
    """The kind's own, each of that shape."""
    values: np.ndarray
    """Of the point masses, in rising order."""
    shares: np.ndarray
    """(rows, values). With the weights they add up to 1."""

    @classmethod
    def of(cls, kind: int, *parameters: Array) -> Self:
        """One component for each row."""
        n_rows = len(parameters[0])
        return cls(kind, np.ones((n_rows, 1)), parameters, np.empty(0), np.empty((n_rows, 0)))

    @classmethod
    def together(cls, parts: list[Self]) -> Self | None:
        """Parts that are already weighted, if they are of one kind."""
        if len(parts) == 1 or len({part.kind for part in parts}) > 1:
            return parts[0] if len(parts) == 1 else None
        parameters = tuple(map(np.hstack, zip(*(part.parameters for part in parts), strict=True)))
        whole = replace(parts[0], weights=np.hstack([part.weights for part in parts]), parameters=parameters)
        for part in parts[1:]:
            whole = whole._with(part.values, part.shares)
        return whole

    def _with(self, values: np.ndarray, shares: np.ndarray) -> Self:
        joined = np.concatenate([self.values, values])
        order = joined.argsort()
        return replace(self, values=joined[order], shares=np.concatenate([self.shares, shares], 1)[:, order])

    def mixed(self, weights: Array) -> Self:
        """Each run of rows as one row, with these weights, which are (rows, the run's length)."""
        n_rows, length = weights.shape
        return type(self)(
            self.kind,
            (self.weights.reshape(n_rows, length, -1) * weights[..., None]).reshape(n_rows, -1),
            tuple(parameter.reshape(n_rows, -1) for parameter in self.parameters),
            self.values,
            np.einsum("nlv,nl->nv", self.shares.reshape(n_rows, length, len(self.values)), weights),
        )

    def with_masses(self, values: Array, shares: Array) -> Self:
        """Point masses take these shares, and what was here takes the rest."""
        rest = np.maximum(1 - shares.sum(1, keepdims=True), 0)
        return replace(self, weights=self.weights * rest, shares=self.shares * rest)._with(values, shares)

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        """The components are (4, rows, whole vectors). Those that fill the last have no weight."""
        n_rows, size = self.weights.shape
        components = np.empty((4, n_rows, size if size < _N_LANES // 2 else size + -size % _N_LANES))
        parts: list[Any] = [self.weights, *self.parameters, 1.0]
        for plane, part in zip(components, parts, strict=False):
            plane[:, :size] = part
        components[:, :, size:] = components[:, :, :1]
        components[0, :, size:] = 0
        return components, self.values, as_array(self.shares)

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
