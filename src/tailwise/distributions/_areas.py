"""Areas under a distribution's tails, cut at its knots and taken on a log scale along a power law."""

import math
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
    """Integrals or, on a grid, sums. Places on a grid are given by their indices.

    If the integrands are `vanishing`, they fade out smoothly before the end, and a sum may run on past it.
    """

    def __init__(self, distribution: "Core", vanishing: bool = True) -> None:
        self._vanishing = vanishing
        grid = distribution._grid
        index = (lambda y: y) if grid is None else grid.index
        self._whole = grid is not None
        self._knots = quadrature.distinct(index(distribution._knots()))
        self._bulk: tuple[Tensor, Tensor] | None = None
        if distribution._heavy:
            ends = index(distribution._bracket(distribution._full(0.1, 0.9)))
            self._bulk = ends[:, :1], ends[:, -1:]

    def between(self, integrand: Integrand, origin: Tensor, end: Tensor, upper: bool) -> Tensor:
        """From `origin` up or down to `end`, as (n_outputs, n, 1). A sum leaves out the higher of the two."""
        rule = quadrature.add_up if self._whole else quadrature.integrate
        sign = 1 if upper else -1
        reach = sign * (end - origin)
        ahead = sign * (self._knots - origin)
        inner = (ahead > 0) & (ahead < reach)
        if self._bulk is None:
            jumps = bool((inner if self._whole else (ahead >= 0) & (ahead <= reach)).any())
            return rule(integrand, origin, end - origin, self._knots if jumps or not self._vanishing else None)

        run = torch.cat([ahead.where(inner, 0.0), sign * (self._bulk[upper] - origin)], 1).amax(1, keepdim=True)
        run = run.clamp(min=_LEAST_RUN if self._whole else 0)
        scale = run + sign * (origin - self._bulk[not upper])
        scale = torch.where(scale > 0, scale, reach * 1e-12)
        far = reach > run + 4 * scale
        joint = torch.where(far, origin + sign * run, end)
        body = rule(integrand, origin, joint - origin, self._knots)
        if not bool(far.any()):
            return body
        outer = quadrature.add_up_far if self._whole else quadrature.integrate_far
        return body + outer(integrand, joint, end, scale.where(far, 1.0), body)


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
    grid = distribution._grid
    index, value = (grid.index, grid.value) if grid else (lambda y: y, lambda y: y)
    low, high = distribution._span()
    inside = y.clamp(low, high)
    anchor = index(inside).floor() if grid else inside
    shapes = distribution._tail_shapes()
    wild = distribution._heavy and bool(shapes.max() > 1)  # then the tail counts where 1 − cdf has no digits left
    if distribution._heavy:
        least, most = distribution._support()
        margin = (high - low) * (1e40 if wild else 0.0)
        low = torch.where(least.isfinite(), least, low - margin).clamp(min=-1e200)
        high = torch.where(most.isfinite(), most, high + margin).clamp(max=1e200)
    first = index(low)
    last = index(high)

    def under(at: Tensor) -> Tensor:
        return distribution._cdf(value(at))[None] ** power

    def over(at: Tensor) -> Tensor:
        tail = distribution._sf(value(at)) if wild else 1 - distribution._cdf(value(at))
        return (tail * (at <= last))[None] ** power

    areas = Areas(distribution)
    sides = [
        areas.between(under, column, first, False)[0] + areas.between(over, column, last, True)[0]
        for column in anchor.split(1, 1)
    ]
    total = torch.cat(sides, 1) * (grid.step if grid else 1) + (y - inside).abs()
    if wild:  # beyond the ends each tail is a pure power
        edges = torch.cat([-low * under(first)[0], high * over(last)[0]], 1)
        total = total + torch.where(shapes < power, edges * shapes / (power - shapes), math.inf).sum(1, keepdim=True)
    if grid is None:
        return total
    return total + (inside - value(anchor)) * (2 * distribution._cdf(value(anchor)) - 1)  # linear between grid points
