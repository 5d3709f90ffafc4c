"""Weighted mixtures. An ensemble is one."""

from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from tailwise._math import search
from tailwise._utils.errors import InputError
from tailwise.distributions._base import Distribution
from tailwise.distributions._core import Core
from tailwise.distributions._parameters import checked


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

    def _take(self, rows: Tensor) -> Self:
        stacked = (rows[:, None] * self._depth + torch.arange(self._depth, device=rows.device)).ravel()
        return self._of([stack._take(stacked) for stack in self._stacks], self._weights[rows])

    def _each(self, compute: Callable[[Core, Tensor], Tensor], argument: Tensor | None = None) -> Tensor:
        """Every component's answer, as (n, n_components, k)."""
        argument = self._column if argument is None else argument
        repeated = argument[:, None].expand(-1, self._depth, -1).flatten(0, 1)
        answers = [compute(stack, repeated).unflatten(0, (len(argument), self._depth)) for stack in self._stacks]
        return answers[0] if len(answers) == 1 else torch.cat(answers, 1)

    def _average(self, values: Tensor) -> Tensor:
        return (self._weights[..., None] * values).sum(1)

    def _log_average(self, logs: Tensor) -> Tensor:
        return (self._weights.log()[..., None] + logs).logsumexp(1)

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
        return self._log_average(self._each(lambda part, y: part._log_prob(y), y))

    def _pdf(self, y: Tensor) -> Tensor:
        return self._average(self._each(lambda part, y: part._pdf(y), y))

    def _cdf(self, y: Tensor) -> Tensor:
        return self._average(self._each(lambda part, y: part._cdf(y), y)).clamp_(max=1)

    def _log_sf(self, y: Tensor) -> Tensor:
        return self._log_average(self._each(lambda part, y: part._log_sf(y), y)).clamp(max=0)

    def _bracket(self, q: Tensor) -> Tensor:
        lows, guesses, highs = self._each(lambda part, q: part._bracket(q), q).chunk(3, 2)
        return torch.cat([self._hull(lows)[0], self._average(guesses), self._hull(highs)[1]], 1)

    def _ppf(self, q: Tensor) -> Tensor:
        low, guess, high = self._bracket(q).chunk(3, 1)
        if (grid := self._grid) is not None:
            return grid.value(
                search.bisect_integers(lambda k: self._cdf(grid.value(k)), q, grid.index(low), grid.index(high))
            )
        high = torch.where(self._cdf(low) >= q, low, high)  # a search would only come near a point mass
        return search.invert(self._cdf, self._pdf, q, guess.clamp(low, high), low, high)

    def _draw(self, uniform: Tensor) -> Tensor:
        # One number serves twice: it picks the component, and its place within that share is uniform again.
        ends = self._weights.cumsum(1)
        picked = torch.searchsorted(ends, uniform * ends[:, -1:])
        within = ((ends.gather(1, picked) - uniform) / self._weights.gather(1, picked)).clamp(1e-16, 1 - 1e-16)
        return self._each(lambda part, u: part._draw(u), within).gather(1, picked[:, None])[:, 0]

    def _moments(self) -> tuple[Tensor, Tensor]:
        means, variances = self._each(lambda part, _: torch.cat(part._moments(), 1)).split(1, 2)
        mean = self._average(means)
        return mean, self._average(variances + (means - mean[:, None]).square())

    def _distance(self, y: Tensor, power: int) -> Tensor:
        if power == 1 and self._grid is None:  # it is linear in the components, which mostly have a closed form
            return self._average(self._each(lambda part, y: part._distance(y, 1), y))
        return super()._distance(y, power)

    def _peaks(self) -> Tensor:
        return torch.cat([super()._peaks(), self._each(lambda part, _: part._mode()).flatten(1)], 1)


def broadcast(distribution: Distribution, shape: tuple[int, ...]) -> Core:
    rows = torch.arange(distribution._n_rows, device=distribution._device).view(distribution.shape)
    return distribution._take(rows.expand(shape).reshape(-1))
