"""Adaptive integrals, and sums over long runs of integers, for many rows at once."""

import functools
import math
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from tailwise._math import xp
from tailwise._math.xp import Array

Integrand = Callable[[Array], Array]
"""Points (n, k) to values (n_outputs, n, k). The first output must be monotone, so that no feature can hide."""

_TOLERANCE = 1e-7
_SMOOTH_TOLERANCE = 1e-6  # on the last terms, which overstate the error
_PANEL_ENDS = (-16.0, -6.0, -2.0, -0.7, 0.7, 2.0, 4.0, 16.0, 32.0)
_DEEPEST = 64
_SHORT_RUN = 192


@functools.cache
def _clenshaw_curtis() -> tuple[Array, Array]:
    """Seventeen points from 0 to 8. Their weights give the integral, and the last two Chebyshev terms' sizes."""
    nodes = chebyshev.chebpts2(17)
    to_terms = np.linalg.inv(chebyshev.chebvander(nodes, 16))
    areas = chebyshev.chebval(1, chebyshev.chebint(np.eye(17), lbnd=-1))
    weights = 4 * np.vstack([areas @ to_terms, to_terms[-2:]]).T
    return 4 * (nodes + 1), weights


def _integrated(values: Array, step: Array, weights: Array) -> tuple[Array, Array]:
    """The integral, and a bound on its error. One term may vanish by chance, but hardly two."""
    sums = values @ weights * step[..., None]
    return sums[..., 0], abs(sums[..., 1]) + abs(sums[..., 2])


def _extrapolate(values: Array, step: Array) -> tuple[Array, Array]:
    """Romberg's rule on nine points, and its error.

    A trapezoid sum is a polynomial in the square of its step. At a step of 1 it is the sum over the integers.
    """
    ends = (values[..., 0] + values[..., 8]) / 2
    sums = [stride * (values[..., ::stride].sum(-1) - ends) for stride in (1, 2, 4, 8)]
    at = 1 / step**2
    for level in range(1, 4):
        rough = sums[0]
        sums = [
            sums[i] + (sums[i] - sums[i + 1]) * (4**i - at) / (4 ** (i + level) - 4**i) for i in range(len(sums) - 1)
        ]
    whole = step * sums[0] + (values[..., 0] - values[..., 8]) / 2
    return whole, abs(step * (sums[0] - rough))


def _compact(live: Array, *parts: Array) -> list[Array]:
    """Each row's live columns first, cut to the most that any row has."""
    most = max(int(live.sum(1).max()), 1)
    chosen = (~live).argsort(1, stable=True)[:, :most]
    return [np.take_along_axis(part, chosen, 1) for part in (live, *parts)]


def _adapt(
    integrand: Integrand, start: Array, step: Array, to_step: float, known: Array | float = 0.0, jumps: bool = False
) -> Array:
    """The total over panels of eight steps, (n, panels), to a tolerance relative to it and `known` together.

    With `jumps`, the integrand may jump at a panel's far end, and is read just before it.
    """
    offsets, weights = _clenshaw_curtis()
    offsets = np.arange(9, dtype=float) if to_step else offsets
    live, start, step = _compact(step > 0, start, step)  # rows are padded to one number of panels
    total: Array | float = 0.0
    for depth in range(_DEEPEST):
        step = step.clip(min=to_step)
        points = start[..., None] + step[..., None] * offsets
        if jumps:
            points[..., -1] = np.maximum(start, points[..., -1] - 1e-14 * (abs(start) + 8 * step))
        values = xp.unflatten(integrand(xp.flatten(points, 1)), 2, (-1, len(offsets)))
        estimate, error = _extrapolate(values, step) if to_step else _integrated(values, step, weights)
        estimate = np.where(live, estimate, 0.0)
        size = abs(known + total + estimate.sum(-1, keepdims=True))
        resolvable = (step > 1e-13 * abs(start)) & (step > to_step) & (depth < _DEEPEST - 1)
        split = live & resolvable & (error > (_TOLERANCE if to_step else _SMOOTH_TOLERANCE) * size).any(0)
        total = total + (estimate * ~split).sum(-1, keepdims=True)
        if not bool(split.any()):
            break
        live, start, step = _compact(split, start, step)
        first = np.ceil(step / 2) if to_step else step / 2
        live = np.tile(live, 2)
        start = np.concat([start, start + 8 * first], 1)
        step = np.concat([first, step - first], 1)
    return total


def _stretches(origin: Array, reach: Array, knots: Array) -> tuple[Array, Array]:
    """The starts and the lengths of the pieces into which the knots cut a range."""
    low = np.minimum(origin, origin + reach)
    high = np.maximum(origin, origin + reach)
    edges = np.sort(np.concat([low, knots.clip(low, high), high], 1), 1)
    lengths = np.diff(edges)
    _, starts, lengths = _compact(lengths > 0, edges[:, :-1], lengths)
    return starts, lengths


def distinct(knots: Array) -> Array:
    """Each row's finite values, once each and in order, padded with infinity."""
    if knots.shape[1] == 0:
        return knots
    if knots.shape[1] > 8:  # most knots are the same in every row, and sorting them once is enough
        shared = (knots == knots[:1]).all(0)
        knots = np.concat([np.tile(np.unique(knots[0, shared]), (len(knots), 1)), knots[:, ~shared]], 1)
    ordered = np.sort(np.nan_to_num(knots, nan=math.inf, posinf=math.inf, neginf=math.inf), 1)
    ordered[:, 1:][ordered[:, 1:] == ordered[:, :-1]] = math.inf
    return np.sort(ordered, 1)[:, : int(np.isfinite(ordered).sum(1).max())]


def integrate(integrand: Integrand, origin: Array, reach: Array, knots: Array) -> Array:
    """The area between `origin` and `origin + reach`, both (n, 1), on whichever side that is.

    The integrand may jump or bend at the `knots`, (n, m), and is continuous from the right there.
    """
    starts, lengths = _stretches(origin, reach, knots)
    return _adapt(integrand, starts, lengths / 8, 0.0, jumps=True)


def integrate_about(
    of_rows: Callable[[Array], Callable[[Array], Array]], centre: Array, scale: Array, edges: Array
) -> Array:
    """The area from each row's least edge to its greatest, on panels that widen away from the centre.

    `of_rows` gives the integrand of some rows. It must be monotone between edges, and continuous from the right.
    Each panel that needs halving becomes a row of its own, so that no row waits for a harder one.
    """
    low, high = edges.min(1, keepdims=True), edges.max(1, keepdims=True)
    scale = np.where(scale > 0, scale, high - low).clip(min=1e-300)
    places = np.array(_PANEL_ENDS)
    towards_bound = (centre - low) * np.expm1(1.4 * places.clip(max=0))  # by ratios, where the low end is near
    usual = centre + np.maximum(scale * np.sinh(places), towards_bound)
    edges = np.sort(np.concat([edges, usual.clip(low, high)], 1), 1)
    _, starts, ends = _compact(np.diff(edges) > 0, edges[:, :-1], edges[:, 1:])
    rows = np.arange(len(centre))
    total = np.zeros_like(centre)
    for depth in range(_DEEPEST):
        areas, errors, middles = _over_panels(of_rows(rows), centre[rows], scale[rows], starts, ends)
        size = (total + np.bincount(rows, areas.sum(1), len(total))[:, None])[rows]
        resolvable = (ends - starts > 1e-12 * (abs(starts) + scale[rows])) & (depth < _DEEPEST - 1)
        split = resolvable & (errors > _SMOOTH_TOLERANCE * size)
        total += np.bincount(rows, np.where(split, 0.0, areas).sum(1), len(total))[:, None]
        rows = rows[split.nonzero()[0]]
        if not len(rows):
            break
        cuts = np.stack([starts, middles, ends], -1)[split]
        starts, ends = cuts[:, :2], cuts[:, 1:]
    return total


def _over_panels(
    integrand: Callable[[Array], Array], centre: Array, scale: Array, starts: Array, ends: Array
) -> tuple[Array, Array, Array]:
    """Each panel's area, its error and its middle, all in t, where x = centre + scale × sinh t."""
    offsets, weights = _clenshaw_curtis()
    first, last = (np.asinh((end - centre) / scale) for end in (starts, ends))
    step = (last - first) / 8
    growth = np.exp(first[..., None] + step[..., None] * offsets)
    shrinkage = 1 / growth
    points = centre[..., None] + scale[..., None] / 2 * (growth - shrinkage)
    before_ends = np.maximum(starts, ends - 1e-14 * (abs(starts) + abs(ends)))
    points = points.clip(starts[..., None], before_ends[..., None])
    values = integrand(xp.flatten(points, 1)).reshape(points.shape) * (growth + shrinkage)
    return *_integrated(values, step * scale / 2, weights), points[..., len(offsets) // 2]


def add_up(summand: Integrand, origin: Array, reach: Array, knots: Array | None = None) -> Array:
    """The sum over the `reach` integers from `origin` up or, for a negative reach, over those under it.

    The summand may jump on arriving at the `knots`. Without them it must vanish beyond the reach, because a run may be
    lengthened there.
    """
    longest = int(abs(reach).max())
    if longest <= _SHORT_RUN:
        offsets = np.arange(max(longest, 1), dtype=float)
        points = origin + np.where(reach < 0, -1 - offsets, offsets)
        return np.where(offsets < abs(reach), summand(points), 0.0).sum(-1, keepdims=True)
    if knots is None:
        step = np.exp2(np.ceil(np.log2(abs(reach).clip(min=8) / 8)))
        return _adapt(summand, np.where(reach < 0, origin - 8 * step, origin), step, 1.0) * (reach != 0)
    starts, lengths = _stretches(origin, reach, knots)
    step = np.floor((lengths - 1) / 8).clip(min=0)
    offsets = np.arange(8, dtype=float)
    left_over = xp.flatten(offsets < (lengths - 8 * step)[..., None], 1)
    left_over, points = _compact(left_over, xp.flatten((starts + 8 * step)[..., None] + offsets, 1))
    singles = np.where(left_over, summand(points), 0.0).sum(-1, keepdims=True)
    return singles + _adapt(summand, starts, step, 1.0, singles)


def _integrate_far(integrand: Integrand, origin: Array, end: Array, scale: Array, known: Array) -> Array:
    """The area between `origin` and `end`, in the log of the distance from a point `scale` short of the origin.

    A power law decays exponentially there. The tolerance is relative to this area and the `known` one together.
    """
    sign = np.sign(end - origin)
    low = np.minimum(origin, end)
    high = np.maximum(origin, end)

    def stretched(u: Array) -> Array:
        distance = scale * np.expm1(u)
        return integrand((origin + sign * distance).clip(low, high)) * (distance + scale)

    length = np.log1p((high - low) / scale)
    starts, lengths = _stretches(np.zeros_like(origin), length, np.array([[1.0, 3.0, 8.0]]))
    return _adapt(stretched, starts, lengths / 8, 0.0, known)


def add_up_far(summand: Integrand, origin: Array, end: Array, scale: Array, known: Array) -> Array:
    """As `_integrate_far`, for the sum over the integers from the lower of `origin` and `end` to just under the higher.

    The area under the straight lines that join the terms is that sum, but for half of each end.
    """

    def joined(x: Array) -> Array:
        k = np.floor(x)
        left, right = np.split(summand(np.concat([k, k + 1], 1)), 2, -1)
        return left + (right - left) * (x - k)

    first, last = np.split(summand(np.concat([np.minimum(origin, end), np.maximum(origin, end)], 1)), 2, -1)
    return _integrate_far(joined, origin, end, scale, known) + (first - last) / 2
