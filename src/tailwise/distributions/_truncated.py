"""A distribution given that its value lies in a window."""

import math
from typing import cast

import numpy as np
from numpy.typing import ArrayLike

from tailwise._math.xp import Array
from tailwise._utils.caching import cached_property
from tailwise._utils.errors import InputError
from tailwise.distributions._base import Distribution
from tailwise.distributions._core import LEAST_MASS, TAIL, Core
from tailwise.distributions._mixture import broadcast
from tailwise.distributions._quantiles import solve
from tailwise.distributions._wrapper import Wrapper

_SLACK = 1e-9
"""How far a level of the base may be off, relative to itself."""


class Truncated(Wrapper):
    """`base` given low < Y ≤ high. The ends are (n, 1), and infinite where a side is open."""

    _per_row = ("_low", "_high", "_base")

    def _set(self, base: Core, low: Array, high: Array) -> None:
        self._wrap(base)
        grid = base._grid
        self._low = low if grid is None else grid.value(np.floor(grid.index(low)))
        self._high = high if grid is None else grid.value(np.floor(grid.index(high)))

    @cached_property
    def _kept(self) -> Array:
        """The window's probability. It is never 0, so that a component without weight gives no NaN."""
        return self._base._mass(self._low, self._high).clip(min=LEAST_MASS)

    @cached_property
    def _cut_below(self) -> Array:
        return self._base._mass(self._full(-math.inf), self._low)

    @cached_property
    def _cut_above(self) -> Array:
        return self._base._mass(self._high, self._full(math.inf))

    @cached_property
    def _first(self) -> Array:
        """The least value in the window."""
        if self._grid is None:
            return np.nextafter(self._low, self._high)
        return self._grid.value(self._grid.index(self._low) + 1)

    def _confine(self, y: Array) -> Array:
        return y.clip(self._first, self._high)

    def _inside(self, y: Array) -> Array:
        y = self._snap(y)
        return (y > self._low) & (y <= self._high)

    def _support(self) -> tuple[Array, Array]:
        ends = np.concat(self._base._support(), 1).clip(self._first if self._grid else self._low, self._high)
        return ends[:, :1], ends[:, 1:]

    def _span(self) -> tuple[Array, Array]:
        if self._grid is not None and not self._heavy and bool(self._kept.min() > 0.1):  # far quantiles are long sums
            first, last = self._base._span()
            return self._confine(first), self._confine(last)
        return self._bracket(self._full(TAIL))[:, :1], self._bracket(self._full(TAIL), True)[:, 2:]

    def _knots(self) -> Array:
        return np.concat([self._low, self._base._knots().clip(self._low, self._high), self._high], 1)

    def _log_prob(self, y: Array) -> Array:
        return np.where(self._inside(y), self._base._log_prob(y) - np.log(self._kept), -math.inf)

    def _log_atom(self, y: Array) -> Array:
        return np.where(self._inside(y), self._base._log_atom(y) - np.log(self._kept), -math.inf)

    def _pdf(self, y: Array) -> Array:
        return np.where(self._inside(y), self._base._pdf(y) / self._kept, 0.0)

    def _cdf(self, y: Array) -> Array:
        y = self._snap(y)
        share = self._base._mass(self._low, np.minimum(y, self._high)) / self._kept
        return np.where(y >= self._high, 1.0, share.clip(0, 1))

    def _log_sf(self, y: Array) -> Array:
        y = self._snap(y)
        start = np.maximum(y, self._low)
        if bool((self._high == math.inf).all()):
            beyond = self._base._log_sf(start)
        else:
            beyond = np.log(self._base._mass(start, self._high).clip(min=0))
        return np.where(y <= self._low, 0.0, (beyond - np.log(self._kept)).clip(max=0))

    def _levels(self, q: Array, upper: bool) -> tuple[Array, Array]:
        """The base's levels that match q, each counted from the end that keeps its digits, and which are from above."""
        near = self._cut_above if upper else self._cut_below
        turned = near > 0.5
        levels = near + q * self._kept
        if bool(turned.any()):
            far = self._cut_below if upper else self._cut_above
            levels = np.where(turned, far + (1 - q) * self._kept, levels)
        return levels, turned != upper

    def _base_bracket(self, levels: Array, from_above: Array) -> Array:
        levels = levels.clip(1e-307, 1 - 1e-16)
        if not bool(from_above.any()) or bool(from_above.all()):
            return self._confine(self._base._bracket(levels, bool(from_above.any())))
        above = self._base._bracket(np.where(from_above, levels, 0.5), True)
        return self._confine(np.where(from_above, above, self._base._bracket(np.where(~from_above, levels, 0.5))))

    def _blurred(self, share: Array, levels: Array) -> bool:
        """Whether rounding in the base's levels could show in the quantiles."""
        lost = (share * self._kept < 1e-5 * levels) & (self._kept > LEAST_MASS)
        return self._grid is not None or bool(lost.any())

    def _bracket(self, q: Array, upper: bool = False) -> Array:
        levels, from_above = self._levels(q, upper)
        if not self._blurred(q, levels):
            return self._base_bracket(levels, from_above)
        slack = levels * np.where(from_above, -_SLACK, _SLACK)
        bounds = np.split(self._base_bracket(np.concat([levels - slack, levels + slack], 1), from_above), 6, 1)
        guess = (bounds[2] + bounds[3]) / 2
        return np.concat([bounds[0], guess, bounds[5]], 1)

    def _ppf(self, q: Array) -> Array:
        return solve(self, q, False)

    def _isf(self, q: Array) -> Array:
        return solve(self, q, True)

    def _draw(self, uniform: Array) -> Array:
        return self._base._draw_between(uniform, self._low, self._high)

    def _draw_by_inversion(self, uniform: Array) -> Array:
        levels, from_above = self._levels(uniform, False)
        if not self._blurred(self._full(1.0), levels):
            low, _, high = np.split(self._base_bracket(levels, from_above), 3, 1)
            if np.array_equal(low, high):
                return high
        return self._ppf(uniform)

    def _draw_between(self, uniform: Array, low: Array, high: Array) -> Array:
        return self._base._draw_between(uniform, np.maximum(low, self._low), np.minimum(high, self._high))

    def _partial(self, low: Array, high: Array, centre: Array, order: int) -> Array:
        return self._base._partial(np.maximum(low, self._low), np.minimum(high, self._high), centre, order) / self._kept

    def _peaks(self) -> Array:
        guesses = np.split(self._bracket(self._full(*(level / 8 for level in range(1, 8)))), 3, 1)[1]
        peaks = np.concat([self._base._peaks(), guesses], 1)
        return self._confine(peaks if self._grid is None else self._grid.value(self._grid.index(peaks).round()))


def condition(base: Distribution, above: ArrayLike, below: ArrayLike) -> Truncated:
    """`base` given a user's bounds, which are checked."""
    ends = [np.asarray(end, dtype=np.float64) for end in (above, below)]
    for name, end in zip(("above", "below"), ends, strict=True):
        if np.isnan(end).any():
            raise InputError(f"{name} must be a number, but it holds nan. An infinite value leaves that side open.")
    try:
        shape = np.broadcast_shapes(base.shape, *(end.shape for end in ends))
    except ValueError:
        shapes = " and ".join(str(end.shape) for end in ends)
        raise InputError(
            f"above and below must broadcast against {base.shape}, but their shapes are {shapes}."
        ) from None
    low, high = (np.broadcast_to(end, shape).reshape(-1, 1) for end in ends)
    truncated = Truncated._of(broadcast(base, shape), *(np.array(end) for end in (low, high)))
    truncated.shape = shape
    truncated._follow_up = base._follow_up
    impossible = np.flatnonzero(
        truncated._apply(np.zeros(()), lambda part, _: cast(Truncated, part)._kept) <= LEAST_MASS
    )
    if len(impossible):
        row = impossible[0]
        cause = "is empty" if low[row, 0] >= high[row, 0] else f"has a probability of 0, or under {LEAST_MASS:g}"
        raise InputError(
            f"the condition must have some probability, but it has none in {len(impossible)} of {len(low)} rows "
            f"(first: row {row}, where {low[row, 0]:g} < Y <= {high[row, 0]:g} {cause}). Widen it, or leave those out."
        )
    return truncated
