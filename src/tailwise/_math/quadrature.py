"""Adaptive integrals, and sums over long runs of integers, for many rows at once."""

import functools
import math
from collections.abc import Callable

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor

Integrand = Callable[[Tensor], Tensor]
"""Points (n, k) to values (n_outputs, n, k). The first output must be monotone, so that no feature can hide."""

_TOLERANCE = 1e-7
_SMOOTH_TOLERANCE = 1e-6  # on the last terms, which overstate the error
_PANEL_ENDS = (-16.0, -6.0, -2.0, -0.7, 0.7, 2.0, 4.0, 16.0, 32.0)
_DEEPEST = 64
_SHORT_RUN = 192


@functools.cache
def _clenshaw_curtis(device: torch.device) -> tuple[Tensor, Tensor]:
    """Seventeen points from 0 to 8. Their weights give the integral, and the last two Chebyshev terms' sizes."""
    nodes = chebyshev.chebpts2(17)
    to_terms = np.linalg.inv(chebyshev.chebvander(nodes, 16))
    areas = chebyshev.chebval(1, chebyshev.chebint(np.eye(17), lbnd=-1))
    weights = 4 * np.vstack([areas @ to_terms, to_terms[-2:]]).T
    with torch.inference_mode(False):
        return torch.tensor(4 * (nodes + 1), device=device), torch.tensor(weights, device=device)


def _integrated(values: Tensor, step: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """The integral, and a bound on its error. One term may vanish by chance, but hardly two."""
    sums = values @ weights * step[..., None]
    return sums[..., 0], sums[..., 1].abs() + sums[..., 2].abs()


def _extrapolate(values: Tensor, step: Tensor) -> tuple[Tensor, Tensor]:
    """Romberg's rule on nine points, and its error.

    A trapezoid sum is a polynomial in the square of its step. At a step of 1 it is the sum over the integers.
    """
    ends = (values[..., 0] + values[..., 8]) / 2
    sums = [stride * (values[..., ::stride].sum(-1) - ends) for stride in (1, 2, 4, 8)]
    at = step.square().reciprocal()
    for level in range(1, 4):
        rough = sums[0]
        sums = [
            sums[i] + (sums[i] - sums[i + 1]) * (4**i - at) / (4 ** (i + level) - 4**i) for i in range(len(sums) - 1)
        ]
    whole = step * sums[0] + (values[..., 0] - values[..., 8]) / 2
    return whole, (step * (sums[0] - rough)).abs()


def _compact(live: Tensor, *parts: Tensor) -> list[Tensor]:
    """Each row's live columns first, cut to the most that any row has."""
    most = max(int(live.sum(1).max()), 1)
    chosen = live.to(torch.int8).argsort(dim=1, descending=True, stable=True)[:, :most]
    return [part.gather(1, chosen) for part in (live, *parts)]


def _adapt(
    integrand: Integrand, start: Tensor, step: Tensor, to_step: float, known: Tensor | float = 0.0, jumps: bool = False
) -> Tensor:
    """The total over panels of eight steps, (n, panels), to a tolerance relative to it and `known` together.

    With `jumps`, the integrand may jump at a panel's far end, and is read just before it.
    """
    offsets, weights = _clenshaw_curtis(start.device)
    offsets = torch.arange(9, dtype=start.dtype, device=start.device) if to_step else offsets
    live, start, step = _compact(step > 0, start, step)  # rows are padded to one number of panels
    total: Tensor | float = 0.0
    for depth in range(_DEEPEST):
        step = step.clamp(min=to_step)
        points = start[..., None] + step[..., None] * offsets
        if jumps:
            points[..., -1] = start.maximum(points[..., -1] - 1e-14 * (start.abs() + 8 * step))
        values = integrand(points.flatten(1)).unflatten(2, (-1, len(offsets)))
        estimate, error = _extrapolate(values, step) if to_step else _integrated(values, step, weights)
        estimate = estimate.where(live, 0.0)
        size = (known + total + estimate.sum(-1, keepdim=True)).abs()
        resolvable = (step > 1e-13 * start.abs()) & (step > to_step) & (depth < _DEEPEST - 1)
        split = live & resolvable & (error > (_TOLERANCE if to_step else _SMOOTH_TOLERANCE) * size).any(0)
        total = total + (estimate * ~split).sum(-1, keepdim=True)
        if not bool(split.any()):
            break
        live, start, step = _compact(split, start, step)
        first = (step / 2).ceil() if to_step else step / 2
        live = live.repeat(1, 2)
        start = torch.cat([start, start + 8 * first], 1)
        step = torch.cat([first, step - first], 1)
    assert isinstance(total, Tensor)
    return total


def _stretches(origin: Tensor, reach: Tensor, knots: Tensor) -> tuple[Tensor, Tensor]:
    """The starts and the lengths of the pieces into which the knots cut a range."""
    low = torch.minimum(origin, origin + reach)
    high = torch.maximum(origin, origin + reach)
    edges = torch.cat([low, knots.clamp(low, high), high], 1).sort(1).values
    lengths = edges.diff(dim=1)
    _, starts, lengths = _compact(lengths > 0, edges[:, :-1], lengths)
    return starts, lengths


def distinct(knots: Tensor) -> Tensor:
    """Each row's finite values, once each and in order, padded with infinity."""
    if knots.shape[1] == 0:
        return knots
    if knots.shape[1] > 8:  # most knots are the same in every row, and sorting them once is enough
        shared = (knots == knots[:1]).all(0)
        knots = torch.cat([knots[0, shared].unique().expand(len(knots), -1), knots[:, ~shared]], 1)
    ordered = knots.nan_to_num(math.inf, math.inf, math.inf).sort(1).values
    ordered[:, 1:].masked_fill_(ordered[:, 1:] == ordered[:, :-1], math.inf)
    return ordered.sort(1).values[:, : int(ordered.isfinite().sum(1).max())].contiguous()


def integrate(integrand: Integrand, origin: Tensor, reach: Tensor, knots: Tensor) -> Tensor:
    """The area between `origin` and `origin + reach`, both (n, 1), on whichever side that is.

    The integrand may jump or bend at the `knots`, (n, m), and is continuous from the right there.
    """
    starts, lengths = _stretches(origin, reach, knots)
    return _adapt(integrand, starts, lengths / 8, 0.0, jumps=True)


def integrate_about(
    of_rows: Callable[[Tensor], Callable[[Tensor], Tensor]], centre: Tensor, scale: Tensor, edges: Tensor
) -> Tensor:
    """The area from each row's least edge to its greatest, on panels that widen away from the centre.

    `of_rows` gives the integrand of some rows. It must be monotone between edges, and continuous from the right.
    Each panel that needs halving becomes a row of its own, so that no row waits for a harder one.
    """
    low, high = edges.aminmax(dim=1, keepdim=True)
    scale = scale.where(scale > 0, high - low).clamp(min=1e-300)
    places = centre.new_tensor(_PANEL_ENDS)
    towards_bound = (centre - low) * (1.4 * places.clamp(max=0)).expm1()  # by ratios, where the low end is near
    usual = centre + torch.maximum(scale * places.sinh(), towards_bound)
    edges = torch.cat([edges, usual.clamp(low, high)], 1).sort(1).values
    _, starts, ends = _compact(edges.diff(dim=1) > 0, edges[:, :-1], edges[:, 1:])
    rows = torch.arange(len(centre), device=centre.device)
    total = torch.zeros_like(centre)
    for depth in range(_DEEPEST):
        areas, errors, middles = _over_panels(of_rows(rows), centre[rows], scale[rows], starts, ends)
        size = total.index_add(0, rows, areas.sum(1, keepdim=True))[rows]
        resolvable = (ends - starts > 1e-12 * (starts.abs() + scale[rows])) & (depth < _DEEPEST - 1)
        split = resolvable & (errors > _SMOOTH_TOLERANCE * size)
        total.index_add_(0, rows, areas.masked_fill_(split, 0.0).sum(1, keepdim=True))
        rows = rows[split.nonzero()[:, 0]]
        if not len(rows):
            break
        cuts = torch.stack([starts, middles, ends], -1)[split]
        starts, ends = cuts[:, :2], cuts[:, 1:]
    return total


def _over_panels(
    integrand: Callable[[Tensor], Tensor], centre: Tensor, scale: Tensor, starts: Tensor, ends: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Each panel's area, its error and its middle, all in t, where x = centre + scale × sinh t."""
    offsets, weights = _clenshaw_curtis(centre.device)
    first, last = (((end - centre) / scale).asinh() for end in (starts, ends))
    step = (last - first) / 8
    growth = torch.addcmul(first[..., None], step[..., None], offsets).exp_()
    shrinkage = growth.reciprocal()
    points = torch.addcmul(centre[..., None], scale[..., None] / 2, growth - shrinkage)
    before_ends = starts.maximum(ends - 1e-14 * (starts.abs() + ends.abs()))
    points.clamp_(starts[..., None], before_ends[..., None])
    values = integrand(points.flatten(1)).reshape(points.shape) * growth.add_(shrinkage)
    return *_integrated(values, step * scale / 2, weights), points[..., len(offsets) // 2]


def add_up(summand: Integrand, origin: Tensor, reach: Tensor, knots: Tensor | None = None) -> Tensor:
    """The sum over the `reach` integers from `origin` up or, for a negative reach, over those under it.

    The summand may jump on arriving at the `knots`. Without them it must vanish beyond the reach, because a run may be
    lengthened there.
    """
    longest = int(reach.abs().max())
    if longest <= _SHORT_RUN:
        offsets = torch.arange(max(longest, 1), dtype=origin.dtype, device=origin.device)
        points = origin + torch.where(reach < 0, -1 - offsets, offsets)
        return summand(points).where(offsets < reach.abs(), 0.0).sum(-1, keepdim=True)
    if knots is None:
        step = (reach.abs().clamp(min=8) / 8).log2().ceil().exp2()
        return _adapt(summand, torch.where(reach < 0, origin - 8 * step, origin), step, 1.0) * (reach != 0)
    starts, lengths = _stretches(origin, reach, knots)
    step = ((lengths - 1) / 8).floor().clamp(min=0)
    offsets = torch.arange(8, dtype=origin.dtype, device=origin.device)
    left_over = (offsets < (lengths - 8 * step)[..., None]).flatten(1)
    left_over, points = _compact(left_over, ((starts + 8 * step)[..., None] + offsets).flatten(1))
    singles = summand(points).where(left_over, 0.0).sum(-1, keepdim=True)
    return singles + _adapt(summand, starts, step, 1.0, singles)


def _integrate_far(integrand: Integrand, origin: Tensor, end: Tensor, scale: Tensor, known: Tensor) -> Tensor:
    """The area between `origin` and `end`, in the log of the distance from a point `scale` short of the origin.

    A power law decays exponentially there. The tolerance is relative to this area and the `known` one together.
    """
    sign = (end - origin).sign()
    low = torch.minimum(origin, end)
    high = torch.maximum(origin, end)

    def stretched(u: Tensor) -> Tensor:
        distance = scale * u.expm1()
        return integrand((origin + sign * distance).clamp(low, high)) * (distance + scale)

    length = torch.log1p((high - low) / scale)
    starts, lengths = _stretches(torch.zeros_like(origin), length, origin.new_tensor([[1.0, 3.0, 8.0]]))
    return _adapt(stretched, starts, lengths / 8, 0.0, known)


def add_up_far(summand: Integrand, origin: Tensor, end: Tensor, scale: Tensor, known: Tensor) -> Tensor:
    """As `_integrate_far`, for the sum over the integers from the lower of `origin` and `end` to just under the higher.

    The area under the straight lines that join the terms is that sum, but for half of each end.
    """

    def joined(x: Tensor) -> Tensor:
        k = x.floor()
        left, right = summand(torch.cat([k, k + 1], 1)).chunk(2, -1)
        return left + (right - left) * (x - k)

    first, last = summand(torch.cat([torch.minimum(origin, end), torch.maximum(origin, end)], 1)).chunk(2, -1)
    return _integrate_far(joined, origin, end, scale, known) + (first - last) / 2
