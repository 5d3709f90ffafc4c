"""Weighted mixtures. An ensemble is one."""

import functools
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tailwise._math.moments import inf_for_nan, weigh
from tailwise._utils.caching import cached_property
from tailwise._utils.devices import cells_per_block
from tailwise._utils.errors import InputError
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
        self._set(stacks, torch.tensor(shares.reshape(-1, len(components)), device=stacks[0]._device))

    def _set(self, stacks: Sequence[Core], weights: Tensor) -> None:
        """A stack holds the same number of components for each row, row after row, so that one call serves them all."""
        self._stacks = stacks
        self._weights = weights
        self._grid = stacks[0]._grid
        self._depth = weights.shape[1] // len(stacks)
        self._n_components = sum(self._depth * stack._n_components for stack in stacks)
        self._heavy = any(stack._heavy for stack in stacks)
        self._is_tabulated = any(stack._is_tabulated for stack in stacks)
        self._has_atoms = any(stack._has_atoms for stack in stacks)

    def _take(self, rows: Tensor) -> Self:
        stacked = (rows[:, None] * self._depth + torch.arange(self._depth, device=rows.device)).ravel()
        return self._of([stack._take(stacked) for stack in self._stacks], self._weights[rows])

    def _flattened(self) -> FlatMixture | None:
        inner = self._stacks[0]._flattened() if len(self._stacks) == 1 else None
        return inner and inner.mixed(self._weights)

    @cached_property
    def _flat(self) -> FlatMixture | None:
        """An exported graph has no use for it."""
        return None if torch.compiler.is_compiling() else self._flattened()

    @property
    def _smooth(self) -> FlatMixture | None:
        """The same, if it is not of counts."""
        return self._flat if self._grid is None else None

    @cached_property
    def _points_per_pass(self) -> int:
        """So many of each row's, for all its components, fit in the processor's cache."""
        return max(_FEW_POINTS, cells_per_block(self._device) // max(self._n_rows * self._n_components, 1))

    def _mean_of(self, compute: Callable[[Core, Tensor], Tensor], y: Tensor) -> Tensor:
        """Of an elementwise formula."""
        if not torch.compiler.is_compiling() and y.shape[1] > (width := self._points_per_pass):
            return torch.cat([self._mean_of(compute, some) for some in y.split(width, 1)], 1)
        return self._average(self._each(compute, y))

    def _each(self, compute: Callable[..., Tensor], *arguments: Tensor) -> Tensor:
        """Every component's answer, as (..., n, n_components, k)."""
        repeated = [part[:, None].expand(-1, self._depth, -1).flatten(0, 1) for part in arguments or [self._column]]
        answers = [compute(stack, *repeated).unflatten(-2, (self._n_rows, self._depth)) for stack in self._stacks]
        return answers[0] if len(answers) == 1 else torch.cat(answers, -2)

    def _average(self, values: Tensor) -> Tensor:
        shares = self._weights[..., None] * values
        if shares.shape[1] > _FEW_COMPONENTS:
            return shares.sum(1)
        return functools.reduce(torch.add, shares.unbind(1))  # a sum over a short middle axis is slow

    def _expectation(self, values: Tensor) -> Tensor:
        """The average of values that may be infinite."""
        return inf_for_nan(weigh(self._weights[..., None], values).sum(-2))

    def _log_average(self, logs: Tensor) -> Tensor:
        weights = self._weights[..., None]
        return (weights.log() + logs).masked_fill(weights == 0, -torch.inf).logsumexp(1)

    def _hull(self, ends: Tensor) -> tuple[Tensor, Tensor]:
        absent = self._weights[..., None] == 0
        return ends.masked_fill(absent, torch.inf).amin(1), ends.masked_fill(absent, -torch.inf).amax(1)

    def _support(self) -> tuple[Tensor, Tensor]:
        low, high = self._hull(self._each(lambda part, _: torch.cat(part._support(), 1)))
        return low[:, :1], high[:, 1:]

    def _span(self) -> tuple[Tensor, Tensor]:
        low, high = self._hull(self._each(lambda part, _: torch.cat(part._span(), 1)))
        return low[:, :1], high[:, 1:]

    def _log_prob(self, y: Tensor) -> Tensor:
        log_prob = self._log_average(self._each(lambda part, y: part._log_prob(y), y))
        if not self._has_atoms:
            return log_prob
        log_atom = self._log_atom(y)  # beside a probability, the other components' densities count for nothing
        return torch.where(log_atom > -torch.inf, log_atom, log_prob)

    def _log_atom(self, y: Tensor) -> Tensor:
        if not self._has_atoms:
            return super()._log_atom(y)
        return self._log_average(self._each(lambda part, y: part._log_atom(y), y))

    def _knots(self) -> Tensor:
        return self._side_by_side([stack._knots() for stack in self._stacks])

    def _breaks(self) -> Tensor:
        return self._side_by_side([stack._breaks() for stack in self._stacks])

    def _side_by_side(self, of_stacks: list[Tensor]) -> Tensor:
        return torch.cat([one.unflatten(0, (self._n_rows, self._depth)).flatten(1) for one in of_stacks], 1)

    def _tail_shapes(self) -> Tensor:
        return self._hull(self._each(lambda part, _: part._tail_shapes()))[1]

    def _pdf(self, y: Tensor) -> Tensor:
        return self._smooth.tails(y, False)[1] if self._smooth else self._mean_of(lambda part, y: part._pdf(y), y)

    def _cdf(self, y: Tensor) -> Tensor:
        return self._flat.cdf(y) if self._flat else self._mean_of(lambda part, y: part._cdf(y), y).clamp_(max=1)

    def _sf(self, y: Tensor) -> Tensor:
        return self._smooth.tails(y, True)[0] if self._smooth else super()._sf(y)

    def _log_sf(self, y: Tensor) -> Tensor:
        return self._log_average(self._each(lambda part, y: part._log_sf(y), y)).clamp(max=0)

    def _bracket(self, q: Tensor, upper: bool = False) -> Tensor:
        if self._smooth:
            return self._smooth_quantiles(q, upper).repeat(1, 3)
        lows, guesses, highs = self._each(lambda part, q: part._bracket(q, upper), q).chunk(3, 2)
        return torch.cat([self._hull(lows)[0], self._average(guesses), self._hull(highs)[1]], 1)

    def _smooth_quantiles(self, q: Tensor, upper: bool) -> Tensor:
        """In a gap between components any point will do, and the general search takes one near the middle."""
        assert self._smooth is not None
        found = self._smooth.quantiles(q, upper)
        if not bool((cells := found.isnan()).any()):
            return found
        part = self._at_cells(cells)
        part.__dict__["_flat"] = None
        return found.masked_scatter(cells, solve(part, q.expand_as(cells)[cells][:, None], upper))

    def _ppf(self, q: Tensor) -> Tensor:
        if self._smooth:
            return self._smooth_quantiles(q, False)
        is_inside = bool(q.min() >= _LEAST_LEVEL and q.max() <= 1 - _LEAST_LEVEL)
        if is_inside and self._flat:
            return self._flat.quantiles(q)
        is_light_count = self._grid == Grid() and not self._heavy and bool(self._support()[0].min() >= 0)
        if is_inside and is_light_count and self._n_components > _FEW_COMPONENTS:
            return solve_counts(self, q)
        return solve(self, q, False)

    def _isf(self, q: Tensor) -> Tensor:
        return self._smooth_quantiles(q, True) if self._smooth else solve(self, q, True)

    def _draw(self, uniform: Tensor) -> Tensor:
        if self._flat and self._grid is not None:
            return self._flat.quantiles(uniform.clamp(1e-12, 1 - 1e-12))
        return self._draws(self._weights, uniform, lambda part, u: part._draw(u))

    def _draws(self, weights: Tensor, uniform: Tensor, draw: Callable[..., Tensor], *window: Tensor) -> Tensor:
        """Each component is given only the numbers that picked it, padded to the most that any of its stack has."""
        picked, within = _pick(weights, uniform)
        picked, order = picked.sort(dim=1, stable=True)
        within = within.gather(1, order)
        place = torch.arange(picked.shape[1], device=picked.device) - torch.searchsorted(picked, picked)
        row = torch.arange(self._n_rows, device=picked.device)[:, None] * self._depth + picked % self._depth
        ends = [end.repeat_interleave(self._depth, 0) for end in window]
        draws = torch.empty_like(uniform)
        for number, stack in enumerate(self._stacks):
            if bool((is_own := picked // self._depth == number).any()):
                cells = row[is_own], place[is_own]
                given = uniform.new_full((stack._n_rows, int(cells[1].max()) + 1), 0.5).index_put_(
                    cells, within[is_own]
                )
                draws[is_own] = draw(stack, given, *ends)[cells]
        return torch.empty_like(draws).scatter_(1, order, draws)

    def _draw_between(self, uniform: Tensor, low: Tensor, high: Tensor) -> Tensor:
        masses = self._each(lambda part, *window: part._mass(*window), low, high)[..., 0].clamp(min=0)
        weights = self._weights * masses
        weights = weights / weights.sum(1, keepdim=True).clamp(min=LEAST_MASS)
        return self._draws(weights, uniform, lambda part, *rest: part._draw_between(*rest), low, high)

    def _partial(self, low: Tensor, high: Tensor, centre: Tensor, order: int) -> Tensor:
        if self._smooth and not order:
            if bool((low == -torch.inf).all()):
                return torch.broadcast_tensors(self._cdf(high), low)[0][None]
            if bool((high == torch.inf).all()):
                return torch.broadcast_tensors(self._sf(low), high)[0][None]
        moments = self._each(lambda part, *window: part._partial(*window, order), low, high, centre)
        return self._expectation(moments) if order else self._average(moments[0])[None]

    def _moments(self) -> tuple[Tensor, Tensor]:
        means, variances = self._each(lambda part, _: torch.cat(part._moments(), 1)).split(1, 2)
        mean = self._expectation(means)
        return mean, self._expectation(variances + (means - mean[:, None]).square())

    def _distance(self, y: Tensor, power: int) -> Tensor:
        # E|Y − y| is linear in the components, which mostly have a closed form.
        if power == 1:
            return self._expectation(self._each(lambda part, y: part._distance(y, 1), y))
        if not self._flat or self._grid is None:
            return super()._distance(y, power)
        scores = self._flat.crps(y)
        wide = scores.isnan().any(1).nonzero()[:, 0]
        return scores.index_copy(0, wide, _areas.distance(self._take(wide), y[wide], 2)) if len(wide) else scores

    def _peaks(self) -> Tensor:
        return torch.cat([super()._peaks(), self._each(lambda part, _: part._mode()).flatten(1)], 1)


def _pick(weights: Tensor, uniform: Tensor) -> tuple[Tensor, Tensor]:
    """One number serves twice: it picks the component, and its place within that share is uniform again."""
    ends = weights.cumsum(1)
    picked = torch.searchsorted(ends, uniform * ends[:, -1:])
    within = ((ends.gather(1, picked) - uniform) / weights.gather(1, picked)).clamp(1e-16, 1 - 1e-16)
    return picked, within


def broadcast(distribution: Distribution, shape: tuple[int, ...]) -> Core:
    rows = torch.arange(distribution._n_rows, device=distribution._device).view(distribution.shape)
    return distribution._take(rows.expand(shape).reshape(-1))
