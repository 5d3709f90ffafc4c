"""Areas under a distribution's tails, cut at its knots and taken on a log scale along a power law."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tailwise._math import quadrature, xp
from tailwise._math.quadrature import Integrand
from tailwise._math.xp import Array

if TYPE_CHECKING:
    from tailwise.distributions._core import Core

_LEAST_RUN = 96
"""The grid points that are summed before a power law is smooth enough to integrate."""
_SHORT_SPAN = 1e4
"""The grid points within which what lies beyond a span cannot count towards a variance."""


class Areas:
    """Sums over a distribution's grid, whose places are given by their indices.

    If the terms are `vanishing`, they fade out smoothly before the end, and a sum may run on past it.
    """

    def __init__(self, distribution: "Core", vanishing: bool = True) -> None:
        self._vanishing = vanishing
        grid = distribution._grid
        assert grid is not None
        self._knots = quadrature.distinct(grid.index(distribution._knots()))
        self._bulk: tuple[Array, Array] | None = None
        if distribution._heavy:
            ends = grid.index(distribution._bracket(distribution._full(0.1, 0.9)))
            self._bulk = ends[:, :1], ends[:, -1:]

    def between(self, summand: Integrand, origin: Array, end: Array, upper: bool) -> Array:
        """From `origin` up or down to `end`, but for the higher of the two, as (n_outputs, n, 1)."""
        sign = 1 if upper else -1
        reach = sign * (end - origin)
        ahead = sign * (self._knots - origin)
        inner = (ahead > 0) & (ahead < reach)
        if self._bulk is None:
            knots = self._knots if bool(inner.any()) or not self._vanishing else None
            return quadrature.add_up(summand, origin, end - origin, knots)

        run = np.concat([np.where(inner, ahead, 0.0), sign * (self._bulk[upper] - origin)], 1).max(1, keepdims=True)
        run = run.clip(min=_LEAST_RUN)
        scale = run + sign * (origin - self._bulk[not upper])
        scale = np.where(scale > 0, scale, reach * 1e-12)
        far = reach > run + 4 * scale
        joint = np.where(far, origin + sign * run, end)
        body = quadrature.add_up(summand, origin, joint - origin, self._knots)
        if not bool(far.any()):
            return body
        return body + quadrature.add_up_far(summand, joint, end, np.where(far, scale, 1.0), body)


def short_moments(distribution: "Core") -> tuple[Array, Array] | None:
    """The mean and the variance from sums of the cdf, which are the quickest way on a short grid. Otherwise None."""
    grid = distribution._grid
    if grid is None or distribution._heavy:
        return None
    first, last = (grid.index(end) for end in distribution._span())
    if bool((last - first).max() > _SHORT_SPAN):
        return None
    middle = grid.index(distribution._bracket(distribution._full(0.5))[:, 1:2]).round().clip(first, last)

    def terms(at: Array, upper: bool) -> Array:
        p = distribution._cdf(grid.value(at))
        tail = (1 - p) * (at <= last) if upper else p
        return np.stack([tail, tail * abs(2 * (at - middle) + 1)])

    areas = Areas(distribution)
    left = areas.between(lambda at: terms(at, False), middle, first, False)
    right = areas.between(lambda at: terms(at, True), middle, last, True)
    shift = right[0] - left[0]
    return grid.value(middle) + grid.step * shift, grid.step**2 * (left[1] + right[1] - shift * shift).clip(min=0)


def distance(distribution: "Core", y: Array, power: int) -> Array:
    """The integral of |F(x) − [x ≥ y]| to this power. Under a power law the power must be 2."""
    low, high = distribution._span()
    inside = y.clip(low, high)
    shapes = distribution._tail_shapes()
    wild = distribution._heavy and bool(shapes.max() > 1)  # then the tail counts where 1 − cdf has no digits left
    if distribution._heavy:
        least, most = distribution._support()
        margin = (high - low) * (1e40 if wild else 0.0)
        low = np.where(np.isfinite(least), least, low - margin).clip(min=-1e200)
        high = np.where(np.isfinite(most), most, high + margin).clip(max=1e200)
    within = _integrated_gaps if distribution._grid is None else _summed_gaps
    total = within(distribution, inside, low, high, power, wild) + abs(y - inside)
    if not wild:
        return total
    # Beyond the ends each tail is a pure power.
    edges = np.concat([-low * distribution._cdf(low) ** power, high * distribution._sf(high) ** power], 1)
    return total + np.where(shapes < power, edges * shapes / (power - shapes), math.inf).sum(1, keepdims=True)


def _integrated_gaps(distribution: "Core", y: Array, low: Array, high: Array, power: int, wild: bool) -> Array:
    levels = distribution._full(0.15, 0.5, 0.85)
    if distribution._has_atoms:  # of what lies above a mass at zero
        levels = xp.lerp(levels, np.ones_like(levels), distribution._cdf(low).clip(max=1 - 1e-9))
    first, middle, last = xp.columns(np.split(distribution._bracket(levels), 3, 1)[1].clip(low, high))
    edges = np.concat([low, quadrature.distinct(distribution._knots()).clip(low, high), high], 1)

    def gap_of(label: Array, rows: Array) -> Callable[[Array], Array]:
        part = distribution._take(rows)

        def gap(at: Array) -> Array:
            is_over = at >= label[rows]
            if wild:
                return np.power(np.where(is_over, part._sf(at), part._cdf(at)), power)
            return abs(part._cdf(at) - is_over) ** power

        return gap

    areas = [
        quadrature.integrate_about(partial(gap_of, label), middle, (last - first) / 2, np.concat([edges, label], 1))
        for label in xp.columns(y)
    ]
    return np.concat(areas, 1)


def _summed_gaps(distribution: "Core", y: Array, low: Array, high: Array, power: int, wild: bool) -> Array:
    grid = distribution._grid
    assert grid is not None
    anchor = np.floor(grid.index(y))
    first = grid.index(low)
    last = grid.index(high)

    def under(at: Array) -> Array:
        return distribution._cdf(grid.value(at))[None] ** power

    def over(at: Array) -> Array:
        tail = distribution._sf(grid.value(at)) if wild else 1 - distribution._cdf(grid.value(at))
        return (tail * (at <= last))[None] ** power

    areas = Areas(distribution)
    sides = [
        areas.between(under, column, first, False)[0] + areas.between(over, column, last, True)[0]
        for column in xp.columns(anchor)
    ]
    between = (y - grid.value(anchor)) * (2 * distribution._cdf(grid.value(anchor)) - 1)  # linear between grid points
    return np.concat(sides, 1) * grid.step + between
