"""Quantiles of a distribution that has only bounds on them: its `_bracket`."""

import math

import torch
from torch import Tensor

from tailwise._math import quadrature, search
from tailwise.distributions._core import Core

_ROUNDING = 4e-16
_FEW_LEVELS = 5


def solve(distribution: Core, q: Tensor, upper: bool) -> Tensor:
    """The smallest value at which the cdf reaches q or, if `upper`, at which the survival function falls to q."""
    low, guess, high = distribution._bracket(q, upper).chunk(3, 1)
    if distribution._grid is not None:
        return _on_grid(distribution, q, low, high, upper)
    if torch.equal(low, high):
        return high
    curve, pdf = _curves(distribution, upper)
    ends = _between_knots(curve, q, distribution._breaks(), low, high, upper)
    x, left = search.newton(curve, pdf, q, guess.clamp(*ends), *ends, upper)
    if not len(left):
        return x
    # These start afresh. Where the cdf is flat at q the path decides the answer, which must not depend on other rows.
    rest = distribution if len(left) == len(x) else distribution._take(left)
    return x.index_copy(0, left, _with_guards(rest, q[left], low[left], guess[left], high[left], upper))


def solve_counts(distribution: Core, q: Tensor) -> Tensor:
    """For counts with no power tail, and levels that lie inside their span. It needs no `_bracket`."""
    high = distribution._span()[1]
    if q.shape[1] <= _FEW_LEVELS:
        mean, variance = distribution._moments()
        knots = torch.cat([(mean - variance.sqrt()).maximum(mean / 3), mean, mean + variance.sqrt() + 1], 1)
    else:  # the rest share a table between the outermost
        first, last = solve_counts(distribution, torch.cat(q.aminmax(dim=1, keepdim=True), 1)).split(1, 1)
        first = (first - 1).clamp(min=0)
        width = int((last - first).max()) + 1
        size = max(width if width <= 3 * q.shape[1] else q.shape[1] // 2, 2)
        steps = torch.arange(size, dtype=q.dtype, device=q.device)
        knots = first + steps if width <= size else first.sqrt().lerp(last.sqrt(), steps / (size - 1)).square()
    return search.interpolate_counts(distribution._cdf, q, knots.round().minimum(high), high)


def _curves(distribution: Core, upper: bool) -> tuple[search.Curve, search.Curve]:
    return distribution._sf if upper else distribution._cdf, distribution._pdf


def _with_guards(distribution: Core, q: Tensor, low: Tensor, guess: Tensor, high: Tensor, upper: bool) -> Tensor:
    curve, pdf = _curves(distribution, upper)
    low, high = _between_knots(curve, q, distribution._knots(), low, high, upper)
    return search.invert(
        curve, pdf, q, guess.clamp(low, high), low, high, upper, lambda rows: _curves(distribution._take(rows), upper)
    )


def settle(distribution: Core, q: Tensor, near: Tensor) -> Tensor:
    """The inverse survival function on a grid, from an answer that rounding may have put one step off."""
    grid = distribution._grid
    if grid is None:
        return near
    least, most = distribution._support()
    return _on_grid(distribution, q, (near - grid.step).clamp(min=least), (near + grid.step).clamp(max=most), True)


def _on_grid(distribution: Core, q: Tensor, low: Tensor, high: Tensor, upper: bool) -> Tensor:
    grid = distribution._grid
    assert grid is not None

    def rising(k: Tensor) -> Tensor:
        return -distribution._sf(grid.value(k)) if upper else distribution._cdf(grid.value(k))

    return grid.value(search.bisect_integers(rising, -q if upper else q, grid.index(low), grid.index(high)))


def _between_knots(
    curve: search.Curve, q: Tensor, knots: Tensor, low: Tensor, high: Tensor, upper: bool
) -> tuple[Tensor, Tensor]:
    """Bounds with no knot between them. They meet at one where the curve jumps past q or comes to rest on q."""
    if not knots.shape[1]:
        return low, high
    knots = quadrature.distinct(knots)
    sign = -1 if upper else 1
    first = torch.searchsorted(knots, low.contiguous())
    last = torch.searchsorted(knots, high.contiguous(), right=True)
    at_knot = torch.zeros_like(q, dtype=torch.bool)
    while bool((live := first < last).any()):
        middle = (first + last) // 2
        knot = torch.where(live, knots.gather(1, middle.clamp(max=knots.shape[1] - 1)), low)
        reached = live & (sign * (curve(knot) - q) >= -_ROUNDING * q)
        short = live & ~reached
        low = torch.where(short, knot, low)
        high = torch.where(reached, knot, high)
        first = torch.where(short, middle + 1, first)
        last = torch.where(reached, middle, last)
        at_knot |= reached
    if not bool(at_knot.any()):
        return low, high
    before = high.nextafter(high.new_tensor(-math.inf))
    jumps = at_knot & (sign * (curve(before) - q) <= _ROUNDING * q)
    return torch.where(jumps, high, low), torch.where(at_knot & ~jumps, before.maximum(low), high)
