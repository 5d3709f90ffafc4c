"""Areas under a distribution's tails, cut at its knots and taken on a log scale along a power law."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from tailwise._math import quadrature
from tailwise._math.quadrature import Integrand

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
        self._bulk: tuple[Tensor, Tensor] | None = None
        if distribution._heavy:
            ends = grid.index(distribution._bracket(distribution._full(0.1, 0.9)))
            self._bulk = ends[:, :1], ends[:, -1:]

    def between(self, summand: Integrand, origin: Tensor, end: Tensor, upper: bool) -> Tensor:
        """From `origin` up or down to `end`, but for the higher of the two, as (n_outputs, n, 1)."""
        sign = 1 if upper else -1
        reach = sign * (end - origin)
        ahead = sign * (self._knots - origin)
        inner = (ahead > 0) & (ahead < reach)
        if self._bulk is None:
            knots = self._knots if bool(inner.any()) or not self._vanishing else None
            return quadrature.add_up(summand, origin, end - origin, knots)

        run = torch.cat([ahead.where(inner, 0.0), sign * (self._bulk[upper] - origin)], 1).amax(1, keepdim=True)
        run = run.clamp(min=_LEAST_RUN)
        scale = run + sign * (origin - self._bulk[not upper])
        scale = torch.where(scale > 0, scale, reach * 1e-12)
        far = reach > run + 4 * scale
        joint = torch.where(far, origin + sign * run, end)
        body = quadrature.add_up(summand, origin, joint - origin, self._knots)
        if not bool(far.any()):
            return body
        return body + quadrature.add_up_far(summand, joint, end, scale.where(far, 1.0), body)


def short_moments(distribution: "Core") -> tuple[Tensor, Tensor] | None:
    """The mean and the variance from sums of the cdf, which are the quickest way on a short grid. Otherwise None."""
    grid = distribution._grid
    if grid is None or distribution._heavy:
        return None
    first, last = (grid.index(end) for end in distribution._span())
    if bool((last - first).max() > _SHORT_SPAN):
        return None
    middle = grid.index(distribution._bracket(distribution._full(0.5))[:, 1:2]).round().clamp(first, last)

    def terms(at: Tensor, upper: bool) -> Tensor:
        p = distribution._cdf(grid.value(at))
        tail = (1 - p) * (at <= last) if upper else p
        return torch.stack([tail, tail * (2 * (at - middle) + 1).abs()])

    areas = Areas(distribution)
    left = areas.between(lambda at: terms(at, False), middle, first, False)
    right = areas.between(lambda at: terms(at, True), middle, last, True)
    shift = right[0] - left[0]
    return grid.value(middle) + grid.step * shift, grid.step**2 * (left[1] + right[1] - shift * shift).clamp(min=0)


def distance(distribution: "Core", y: Tensor, power: int) -> Tensor:
    """The integral of |F(x) − [x ≥ y]| to this power. Under a power law the power must be 2."""
    low, high = distribution._span()
    inside = y.clamp(low, high)
    shapes = distribution._tail_shapes()
    wild = distribution._heavy and bool(shapes.max() > 1)  # then the tail counts where 1 − cdf has no digits left
    if distribution._heavy:
        least, most = distribution._support()
        margin = (high - low) * (1e40 if wild else 0.0)
        low = torch.where(least.isfinite(), least, low - margin).clamp(min=-1e200)
        high = torch.where(most.isfinite(), most, high + margin).clamp(max=1e200)
    within = _integrated_gaps if distribution._grid is None else _summed_gaps
    total = within(distribution, inside, low, high, power, wild) + (y - inside).abs()
    if not wild:
        return total
    # Beyond the ends each tail is a pure power.
    edges = torch.cat([-low * distribution._cdf(low) ** power, high * distribution._sf(high) ** power], 1)
    return total + torch.where(shapes < power, edges * shapes / (power - shapes), math.inf).sum(1, keepdim=True)


def _integrated_gaps(distribution: "Core", y: Tensor, low: Tensor, high: Tensor, power: int, wild: bool) -> Tensor:
    levels = distribution._full(0.15, 0.5, 0.85)
    if distribution._has_atoms:  # of what lies above a mass at zero
        levels = levels.lerp(torch.ones_like(levels), distribution._cdf(low).clamp(max=1 - 1e-9))
    first, middle, last = distribution._bracket(levels).chunk(3, 1)[1].clamp(low, high).split(1, 1)
    edges = torch.cat([low, quadrature.distinct(distribution._knots()).clamp(low, high), high], 1)

    def gap_of(label: Tensor, rows: Tensor) -> Callable[[Tensor], Tensor]:
        part = distribution._take(rows)

        def gap(at: Tensor) -> Tensor:
            is_over = at >= label[rows]
            if wild:
                return torch.where(is_over, part._sf(at), part._cdf(at)) ** power
            return (part._cdf(at) - is_over.to(at.dtype)).abs_() ** power

        return gap

    areas = [
        quadrature.integrate_about(partial(gap_of, label), middle, (last - first) / 2, torch.cat([edges, label], 1))
        for label in y.split(1, 1)
    ]
    return torch.cat(areas, 1)


def _summed_gaps(distribution: "Core", y: Tensor, low: Tensor, high: Tensor, power: int, wild: bool) -> Tensor:
    grid = distribution._grid
    assert grid is not None
    anchor = grid.index(y).floor()
    first = grid.index(low)
    last = grid.index(high)

    def under(at: Tensor) -> Tensor:
        return distribution._cdf(grid.value(at))[None] ** power

    def over(at: Tensor) -> Tensor:
        tail = distribution._sf(grid.value(at)) if wild else 1 - distribution._cdf(grid.value(at))
        return (tail * (at <= last))[None] ** power

    areas = Areas(distribution)
    sides = [
        areas.between(under, column, first, False)[0] + areas.between(over, column, last, True)[0]
        for column in anchor.split(1, 1)
    ]
    between = (y - grid.value(anchor)) * (2 * distribution._cdf(grid.value(anchor)) - 1)  # linear between grid points
    return torch.cat(sides, 1) * grid.step + between
