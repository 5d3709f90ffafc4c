"""Weighted mixtures. An ensemble is one."""

import math
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from tailwise._math import xp
from tailwise._math.moments import inf_for_nan, weigh
from tailwise._math.search import searchsorted
from tailwise._math.xp import Array
from tailwise._utils.caching import cached_property
from tailwise._utils.errors import InputError
from tailwise._utils.limits import CELLS_PER_BLOCK
from tailwise.distributions import _areas
from tailwise.distributions._base import Distribution
from tailwise.distributions._core import LEAST_MASS, Core, Grid
from tailwise.distributions._flat import FlatMixture
from tailwise.distributions._parameters import checked
from tailwise.distributions._quantiles import solve, solve_counts

_FEW_COMPONENTS = 5
_FEW_POINTS = 4
_LEAST_LEVEL = 1e-6  # under which a count's cdf, whose error is absolute, will not do


class Mixture(Distribution):
    """A draw from one of several distributions, picked at random.

    Parameters
    ----------
    components : sequence of Distribution
        All continuous, or all on one grid. Their shapes broadcast.
    weights : array_like of shape (n_components,) or (n_rows, n_components), optional
        The chance of each component, rescaled to sum to 1. Equal by default.

    Examples
    --------
    >>> from tailwise.distributions import Mixture, Poisson
    >>> float(Mixture([Poisson(1), Poisson(21)], [3, 1]).mean())
    6.0
    """

    _per_row = ("_weights",)

    def __init__(self, components: Sequence[Distribution], weights: ArrayLike | None = None) -> None:
        if len({component._grid for component in components}) != 1:
            raise InputError("components must be one or more distributions, all continuous or all on one grid.")
        shares = checked("weights", np.ones(len(components)) if weights is None else weights, "zero or positive")
        if shares.shape[-1:] != (len(components),) or not shares.any(-1).all():
            raise InputError(f"weights must have {len(components)} entries on the last axis, and not all of them 0.")
        self.shape = np.broadcast_shapes(shares.shape[:-1], *(component.shape for component in components))
        shares = np.broadcast_to(shares / shares.sum(-1, keepdims=True), (*self.shape, len(components)))
        stacks = [broadcast(component, self.shape) for component in components]
        self._set(stacks, np.array(shares.reshape(-1, len(components))))

    def _set(self, stacks: Sequence[Core], weights: Array) -> None:
        """A stack holds the same number of components for each row, row after row, so that one call serves them all."""
        self._stacks = stacks
        self._weights = weights
        self._grid = stacks[0]._grid
        self._depth = weights.shape[1] // len(stacks)
        self._n_components = sum(self._depth * stack._n_components for stack in stacks)
        self._heavy = any(stack._heavy for stack in stacks)
        self._is_tabulated = any(stack._is_tabulated for stack in stacks)
        self._has_atoms = any(stack._has_atoms for stack in stacks)

    def _take(self, rows: Array) -> Self:
        if isinstance(rows, slice):
            stacked: Array = slice(rows.start * self._depth, rows.stop * self._depth)
        else:
            stacked = (rows[:, None] * self._depth + np.arange(self._depth)).ravel()
        return self._of([stack._take(stacked) for stack in self._stacks], self._weights[rows])

    def _flattened(self) -> FlatMixture | None:
        parts = []
        for number, stack in enumerate(self._stacks):
            if (inner := stack._flattened()) is None:
                return None
            parts.append(inner.mixed(self._weights[:, number * self._depth : (number + 1) * self._depth]))
        return FlatMixture.together(parts)

    @cached_property
    def _flat(self) -> FlatMixture | None:
        """An exported graph has no use for it."""
        return None if xp.is_tensor(self._weights) else self._flattened()

    @property
    def _smooth(self) -> FlatMixture | None:
        """The same, if it is not of counts."""
        return self._flat if self._grid is None else None

    @cached_property
    def _points_per_pass(self) -> int:
        """So many of each row's, for all its components, fit in the processor's cache."""
        return max(_FEW_POINTS, CELLS_PER_BLOCK // max(self._n_rows * self._n_components, 1))

    def _mean_of(self, compute: Callable[[Core, Array], Array], y: Array) -> Array:
        """Of an elementwise formula."""
        if not xp.is_tensor(self._weights) and y.shape[1] > (width := self._points_per_pass):
            return xp.concat(
                [self._mean_of(compute, some) for some in np.split(y, range(width, y.shape[1], width), 1)], 1
            )
        return self._average(self._each(compute, y))

    def _each(self, compute: Callable[..., Array], *arguments: Array) -> Array:
        """Every component's answer, as (..., n, n_components, k)."""
        repeated = [xp.repeat(part, self._depth, 0) for part in arguments or [self._column]]
        answers = [xp.unflatten(compute(stack, *repeated), -2, (self._n_rows, self._depth)) for stack in self._stacks]
        return answers[0] if len(answers) == 1 else xp.concat(answers, -2)

    def _average(self, values: Array) -> Array:
        shares = self._weights[..., None] * values
        if shares.shape[1] > _FEW_COMPONENTS:
            return shares.sum(1)
        return sum(shares[:, k] for k in range(shares.shape[1]))  # a sum over a short middle axis is slow

    def _expectation(self, values: Array) -> Array:
        """The average of values that may be infinite."""
        return inf_for_nan(weigh(self._weights[..., None], values).sum(-2))

    def _log_average(self, logs: Array) -> Array:
        weights = self._weights[..., None]
        return xp.logsumexp(xp.where(weights == 0, -math.inf, xp.log(weights) + logs), 1)

    def _hull(self, ends: Array) -> tuple[Array, Array]:
        absent = self._weights[..., None] == 0
        return xp.where(absent, math.inf, ends).min(1), xp.where(absent, -math.inf, ends).max(1)

    def _support(self) -> tuple[Array, Array]:
        low, high = self._hull(self._each(lambda part, _: xp.concat(part._support(), 1)))
        return low[:, :1], high[:, 1:]

    def _span(self) -> tuple[Array, Array]:
        low, high = self._hull(self._each(lambda part, _: xp.concat(part._span(), 1)))
        return low[:, :1], high[:, 1:]

    def _log_prob(self, y: Array) -> Array:
        log_prob = self._log_average(self._each(lambda part, y: part._log_prob(y), y))
        if not self._has_atoms:
            return log_prob
        log_atom = self._log_atom(y)  # beside a probability, the other components' densities count for nothing
        return xp.where(log_atom > -math.inf, log_atom, log_prob)

    def _log_atom(self, y: Array) -> Array:
        if not self._has_atoms:
            return super()._log_atom(y)
        return self._log_average(self._each(lambda part, y: part._log_atom(y), y))

    def _knots(self) -> Array:
        return self._side_by_side([stack._knots() for stack in self._stacks])

    def _breaks(self) -> Array:
        return self._side_by_side([stack._breaks() for stack in self._stacks])

    def _side_by_side(self, of_stacks: list[Array]) -> Array:
        return xp.concat([xp.flatten(xp.unflatten(one, 0, (self._n_rows, self._depth)), 1) for one in of_stacks], 1)

    def _tail_shapes(self) -> Array:
        return self._hull(self._each(lambda part, _: part._tail_shapes()))[1]

    def _pdf(self, y: Array) -> Array:
        return self._smooth.tails(y, False)[1] if self._smooth else self._mean_of(lambda part, y: part._pdf(y), y)

    def _cdf(self, y: Array) -> Array:
        return self._flat.cdf(y) if self._flat else self._mean_of(lambda part, y: part._cdf(y), y).clip(max=1)

    def _sf(self, y: Array) -> Array:
        return self._smooth.tails(y, True)[0] if self._smooth else super()._sf(y)

    def _log_sf(self, y: Array) -> Array:
        return self._log_average(self._each(lambda part, y: part._log_sf(y), y)).clip(max=0)

    def _bracket(self, q: Array, upper: bool = False) -> Array:
        if self._smooth:
            return np.tile(self._smooth_quantiles(q, upper), 3)
        lows, guesses, highs = np.split(self._each(lambda part, q: part._bracket(q, upper), q), 3, 2)
        return xp.concat([self._hull(lows)[0], self._average(guesses), self._hull(highs)[1]], 1)

    def _smooth_quantiles(self, q: Array, upper: bool) -> Array:
        """In a gap between components any point will do, and the general search takes one near the middle."""
        assert self._smooth is not None
        found = self._smooth.quantiles(q, upper)
        if not bool((cells := xp.isnan(found)).any()):
            return found
        part = self._at_cells(cells)
        part.__dict__["_flat"] = None
        found[cells] = solve(part, np.broadcast_to(q, cells.shape)[cells][:, None], upper).ravel()
        return found

    def _ppf(self, q: Array) -> Array:
        if self._smooth:
            return self._smooth_quantiles(q, False)
        is_inside = bool(q.min() >= _LEAST_LEVEL and q.max() <= 1 - _LEAST_LEVEL)
        if is_inside and self._flat:
            return self._flat.quantiles(q)
        is_light_count = self._grid == Grid() and not self._heavy and bool(self._support()[0].min() >= 0)
        if is_inside and is_light_count and self._n_components > _FEW_COMPONENTS:
            return solve_counts(self, q)
        return solve(self, q, False)

    def _isf(self, q: Array) -> Array:
        return self._smooth_quantiles(q, True) if self._smooth else solve(self, q, True)

    def _draw(self, uniform: Array) -> Array:
        if self._flat and self._grid is not None:
            return self._flat.quantiles(uniform.clip(1e-12, 1 - 1e-12))
        return self._draws(self._weights, uniform, lambda part, u: part._draw(u))

    def _draws(self, weights: Array, uniform: Array, draw: Callable[..., Array], *window: Array) -> Array:
        """Each component is given only the numbers that picked it, padded to the most that any of its stack has."""
        picked, within = _pick(weights, uniform)
        order = picked.argsort(1, stable=True)
        picked = np.take_along_axis(picked, order, 1)
        within = xp.take_along(within, order, 1)
        place = np.arange(picked.shape[1]) - searchsorted(picked, picked)
        row = np.arange(self._n_rows)[:, None] * self._depth + picked % self._depth
        ends = [xp.repeat(end, self._depth, 0) for end in window]
        draws = np.empty(uniform.shape)
        for number, stack in enumerate(self._stacks):
            if bool((is_own := picked // self._depth == number).any()):
                cells = row[is_own], place[is_own]
                given = np.full((stack._n_rows, int(cells[1].max()) + 1), 0.5)
                given[cells] = within[is_own]
                draws[is_own] = draw(stack, given, *ends)[cells]
        np.put_along_axis(draws, order, draws.copy(), 1)
        return draws

    def _draw_between(self, uniform: Array, low: Array, high: Array) -> Array:
        masses = self._each(lambda part, *window: part._mass(*window), low, high)[..., 0].clip(min=0)
        weights = self._weights * masses
        weights = weights / weights.sum(1, keepdims=True).clip(min=LEAST_MASS)
        return self._draws(weights, uniform, lambda part, *rest: part._draw_between(*rest), low, high)

    def _partial(self, low: Array, high: Array, centre: Array, order: int) -> Array:
        if self._smooth and not order:
            if bool((low == -math.inf).all()):
                return xp.broadcast_arrays(self._cdf(high), low)[0][None]
            if bool((high == math.inf).all()):
                return xp.broadcast_arrays(self._sf(low), high)[0][None]
        moments = self._each(lambda part, *window: part._partial(*window, order), low, high, centre)
        return self._expectation(moments) if order else self._average(moments[0])[None]

    def _moments(self) -> tuple[Array, Array]:
        means, variances = xp.columns(self._each(lambda part, _: xp.concat(part._moments(), 1)))
        mean = self._expectation(means)
        return mean, self._expectation(variances + (means - mean[:, None]) ** 2)

    def _means(self) -> Array:
        means = [stack._means().reshape(self._n_rows, -1) for stack in self._stacks]
        return self._expectation(np.concatenate(means, 1)[..., None])

    def _distance(self, y: Array, power: int) -> Array:
        # E|Y − y| is linear in the components, which mostly have a closed form.
        if power == 1:
            return self._expectation(self._each(lambda part, y: part._distance(y, 1), y))
        if not self._flat or self._grid is None:
            return super()._distance(y, power)
        scores = self._flat.crps(y)
        wide = xp.isnan(scores).any(1).nonzero()[0]
        if len(wide):
            scores[wide] = _areas.distance(self._take(wide), y[wide], 2)
        return scores

    def _peaks(self) -> Array:
        return xp.concat([super()._peaks(), xp.flatten(self._each(lambda part, _: part._mode()), 1)], 1)


def _pick(weights: Array, uniform: Array) -> tuple[Array, Array]:
    """One number serves twice: it picks the component, and its place within that share is uniform again."""
    ends = weights.cumsum(1)
    picked = searchsorted(ends, uniform * ends[:, -1:])
    within = ((xp.take_along(ends, picked, 1) - uniform) / xp.take_along(weights, picked, 1)).clip(1e-16, 1 - 1e-16)
    return picked, within


def broadcast(distribution: Distribution, shape: tuple[int, ...]) -> Core:
    rows = np.arange(distribution._n_rows).reshape(distribution.shape)
    return distribution._take(np.broadcast_to(rows, shape).ravel())
