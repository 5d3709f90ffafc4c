"""Extra probability at a few fixed amounts."""

import math

import torch
from torch import Tensor
from torch.nn.functional import pad

from tailwise._math.moments import inf_for_nan, powers, weigh
from tailwise._utils.caching import cached_property
from tailwise.distributions._core import Core
from tailwise.distributions._flat import FlatMixture
from tailwise.distributions._quantiles import solve
from tailwise.distributions._wrapper import Wrapper


class Spiked(Wrapper):
    """One of the distinct `values`, (k,), with the probabilities `shares`, (n, k), and otherwise a draw from `base`.

    There is at least one value. If the base is on a grid, the values are on it too.
    """

    _per_row = ("_shares", "_base")
    _shared = ("_values",)

    def _set(self, base: Core, values: Tensor, shares: Tensor) -> None:
        self._wrap(base, adds_atoms=True)
        self._values, order = self._snap(values).sort()
        self._shares = shares[:, order]

    @cached_property
    def _running(self) -> Tensor:
        """The share of the first j values, for j from 0 to k."""
        return pad(self._shares.cumsum(1), (1, 0))

    @cached_property
    def _remaining(self) -> Tensor:
        """The share of all but the first j values."""
        return pad(self._shares.flip(1).cumsum(1).flip(1), (0, 1))

    @cached_property
    def _rest(self) -> Tensor:
        return (1 - self._running[:, -1:]).clamp(min=0)

    def _flattened(self) -> FlatMixture | None:
        inner = self._base._flattened()
        return inner and inner.with_masses(self._values, self._shares)

    def _rank(self, y: Tensor) -> Tensor:
        """The number of values at or under y."""
        return torch.searchsorted(self._values, self._snap(y).contiguous(), right=True)

    def _share_at(self, y: Tensor) -> Tensor:
        place = (self._rank(y) - 1).clamp_(min=0)
        return self._shares.gather(1, place) * (self._values[place] == self._snap(y))

    def _widened(self, low: Tensor, high: Tensor) -> tuple[Tensor, Tensor]:
        """The base's ends, moved out to the values that occur."""
        used = torch.cat([self._shares, self._rest, self._rest], 1) > 0
        places = torch.cat([self._values.expand_as(self._shares), low, high], 1)
        return places.where(used, math.inf).amin(1, keepdim=True), places.where(used, -math.inf).amax(1, keepdim=True)

    def _support(self) -> tuple[Tensor, Tensor]:
        return self._widened(*self._base._support())

    def _span(self) -> tuple[Tensor, Tensor]:
        return self._widened(*self._base._span())

    def _knots(self) -> Tensor:
        return torch.cat([self._values.expand_as(self._shares), self._base._knots()], 1)

    def _breaks(self) -> Tensor:
        return torch.cat([self._values.expand_as(self._shares), self._base._breaks()], 1)

    def _log_prob(self, y: Tensor) -> Tensor:
        smooth = torch.where(self._rest > 0, self._rest.log() + self._base._log_prob(y), -math.inf)
        if self._grid is not None:
            return torch.logaddexp(self._share_at(y).log(), smooth)
        atom = self._log_atom(y)
        return torch.where(atom > -math.inf, atom, smooth)

    def _log_atom(self, y: Tensor) -> Tensor:
        return torch.logaddexp(self._share_at(y).log(), self._rest.log() + self._base._log_atom(y))

    def _pdf(self, y: Tensor) -> Tensor:
        return self._rest * self._base._pdf(y)

    def _cdf(self, y: Tensor) -> Tensor:
        return self._running.gather(1, self._rank(y)).addcmul_(self._rest, self._base._cdf(y)).clamp_(max=1)

    def _log_sf(self, y: Tensor) -> Tensor:
        spikes = self._remaining.gather(1, self._rank(y)).log()
        return torch.logaddexp(spikes, self._rest.log() + self._base._log_sf(y)).clamp(max=0)

    def _spike(self, share: Tensor, upper: bool = False) -> Tensor:
        """The first value at which the running share reaches this one or, if `upper`, the remaining one falls to it."""
        ladder = -self._remaining if upper else self._running
        place = torch.searchsorted(ladder, (-share if upper else share).contiguous()) - 1
        return self._values[place.clamp_(0, len(self._values) - 1)]

    def _bracket(self, q: Tensor, upper: bool = False) -> Tensor:
        # A mixture's quantile lies between those of its two parts: here the base, and the spikes alone.
        total = self._running[:, -1:]
        spike = self._spike(total * q, upper)
        low, guess, high = self._base._bracket(q, upper).chunk(3, 1)
        low = torch.where(total > 0, low.minimum(spike), low)
        high = torch.where(total > 0, high.maximum(spike), high)
        return torch.cat([low, guess.lerp(spike, total), high], 1)

    def _ppf(self, q: Tensor) -> Tensor:
        return solve(self, q, False)

    def _isf(self, q: Tensor) -> Tensor:
        return solve(self, q, True)

    def _draw(self, uniform: Tensor) -> Tensor:
        total = self._running[:, -1:]
        spiked = uniform <= total
        within = ((uniform - total) / self._rest).masked_fill_(spiked, 0.5).clamp_(1e-16, 1 - 1e-16)
        return torch.where(spiked, self._spike(uniform), self._base._draw(within))

    def _partial(self, low: Tensor, high: Tensor, centre: Tensor, order: int) -> Tensor:
        inside = (self._values > self._snap(low)[..., None]) & (self._values <= self._snap(high)[..., None])
        spikes = (powers(self._values - centre[..., None], order) * (self._shares[:, None] * inside)).sum(-1)
        return spikes + weigh(self._rest, self._base._partial(low, high, centre, order))

    def _moments(self) -> tuple[Tensor, Tensor]:
        base_mean, base_var = self._base._moments()
        mean = (self._shares * self._values).sum(1, keepdim=True) + weigh(self._rest, base_mean)
        spread = (self._shares * (self._values - mean).square()).sum(1, keepdim=True)
        return mean, inf_for_nan(spread + weigh(self._rest, base_var + (base_mean - mean).square()))

    def _peaks(self) -> Tensor:
        return torch.cat([self._values.expand_as(self._shares), self._base._peaks()], 1)

    def _mode(self) -> Tensor:
        peak = self._base._mode()
        if self._grid is None:  # a density and a probability do not compare: the likelier part decides
            return torch.where(self._rest > 0.5, peak, self._values[self._shares.argmax(1, keepdim=True)])
        candidates = torch.cat([peak, self._values.expand_as(self._shares)], 1)
        return candidates.gather(1, self._log_prob(candidates).argmax(1, keepdim=True))
