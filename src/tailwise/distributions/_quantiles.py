"""Quantiles of a distribution that has only bounds on them: its `_bracket`."""

import math

import numpy as np

from tailwise._math import quadrature, search, xp
from tailwise._math.search import searchsorted
from tailwise._math.xp import Array
from tailwise.distributions._core import Core

_ROUNDING = 4e-16
_FEW_LEVELS = 5


def solve(distribution: Core, q: Array, upper: bool) -> Array:
    """The smallest value at which the cdf reaches q or, if `upper`, at which the survival function falls to q."""
    low, guess, high = np.split(distribution._bracket(q, upper), 3, 1)
    if distribution._grid is not None:
        return _on_grid(distribution, q, low, high, upper)
    if np.array_equal(low, high):
        return high
    curve, pdf = _curves(distribution, upper)
    ends = _between_knots(curve, q, distribution._breaks(), low, high, upper)
    x, left = search.newton(curve, pdf, q, guess.clip(*ends), *ends, upper)
    if not len(left):
        return x
    # These start afresh. Where the cdf is flat at q the path decides the answer, which must not depend on other rows.
    rest = distribution if len(left) == len(x) else distribution._take(left)
    x[left] = _with_guards(rest, q[left], low[left], guess[left], high[left], upper)
    return x


def solve_counts(distribution: Core, q: Array) -> Array:
    """For counts with no power tail, and levels that lie inside their span. It needs no `_bracket`."""
    high = distribution._span()[1]
    if q.shape[1] <= _FEW_LEVELS:
        mean, variance = distribution._moments()
        knots = np.concat([np.maximum(mean - np.sqrt(variance), mean / 3), mean, mean + np.sqrt(variance) + 1], 1)
    else:  # the rest share a table between the outermost
        first, last = xp.columns(solve_counts(distribution, np.column_stack([q.min(1), q.max(1)])))
        first = (first - 1).clip(min=0)
        width = int((last - first).max()) + 1
        size = max(width if width <= 3 * q.shape[1] else q.shape[1] // 2, 2)
        steps = np.arange(size, dtype=float)
        knots = first + steps if width <= size else xp.lerp(np.sqrt(first), np.sqrt(last), steps / (size - 1)) ** 2
    return search.interpolate_counts(distribution._cdf, q, np.minimum(knots.round(), high), high)


def _curves(distribution: Core, upper: bool) -> tuple[search.Curve, search.Curve]:
    return distribution._sf if upper else distribution._cdf, distribution._pdf


def _with_guards(distribution: Core, q: Array, low: Array, guess: Array, high: Array, upper: bool) -> Array:
    curve, pdf = _curves(distribution, upper)
    low, high = _between_knots(curve, q, distribution._knots(), low, high, upper)
    return search.invert(
        curve, pdf, q, guess.clip(low, high), low, high, upper, lambda rows: _curves(distribution._take(rows), upper)
    )


def settle(distribution: Core, q: Array, near: Array) -> Array:
    """The inverse survival function on a grid, from an answer that rounding may have put one step off."""
    grid = distribution._grid
    if grid is None:
        return near
    least, most = distribution._support()
    return _on_grid(distribution, q, (near - grid.step).clip(min=least), (near + grid.step).clip(max=most), True)


def _on_grid(distribution: Core, q: Array, low: Array, high: Array, upper: bool) -> Array:
    grid = distribution._grid
    assert grid is not None

    def rising(k: Array) -> Array:
        return -distribution._sf(grid.value(k)) if upper else distribution._cdf(grid.value(k))

    return grid.value(search.bisect_integers(rising, -q if upper else q, grid.index(low), grid.index(high)))


def _between_knots(
    curve: search.Curve, q: Array, knots: Array, low: Array, high: Array, upper: bool
) -> tuple[Array, Array]:
    """Bounds with no knot between them. They meet at one where the curve jumps past q or comes to rest on q."""
    if not knots.shape[1]:
        return low, high
    knots = quadrature.distinct(knots)
    sign = -1 if upper else 1
    first = searchsorted(knots, low)
    last = searchsorted(knots, high, right=True)
    at_knot = np.zeros_like(q, dtype=bool)
    while bool((live := first < last).any()):
        middle = (first + last) // 2
        knot = np.where(live, np.take_along_axis(knots, middle.clip(max=knots.shape[1] - 1), 1), low)
        reached = live & (sign * (curve(knot) - q) >= -_ROUNDING * q)
        short = live & ~reached
        low = np.where(short, knot, low)
        high = np.where(reached, knot, high)
        first = np.where(short, middle + 1, first)
        last = np.where(reached, middle, last)
        at_knot |= reached
    if not bool(at_knot.any()):
        return low, high
    before = np.nextafter(high, -math.inf)
    jumps = at_knot & (sign * (curve(before) - q) <= _ROUNDING * q)
    return np.where(jumps, high, low), np.where(at_knot & ~jumps, np.maximum(before, low), high)
