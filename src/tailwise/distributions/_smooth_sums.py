"""Sums of smooth masses on 0 to n, at a cost that does not grow with n.

The counts near each end are added one by one. Between them the sum is an integral, with Euler and Maclaurin's
corrections, of Chebyshev series on panels of the logit of the count's share.
"""

import functools
from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev

from tailwise._math import xp
from tailwise._math.xp import Array

_N_END = 96
_N_PANELS = 12
_N_NODES = 12
_STENCIL = (3 / 640, -29 / 480, 1067 / 960, -29 / 480, 3 / 640)
"""Of five neighbouring masses, for the curve whose area over each count's cell is that count's mass."""


@functools.cache
def _chebyshev() -> tuple[Array, Array]:
    """Nodes on [0, 1], and the matrix from values there to the coefficients of their integral."""
    nodes = chebyshev.chebpts1(_N_NODES)
    integral = chebyshev.chebint(np.linalg.inv(chebyshev.chebvander(nodes, _N_NODES - 1)), lbnd=-1) / 2
    return (nodes + 1) / 2, integral.T


class SmoothSums:
    """The arguments are (n, 1). Past the ends' counts, the masses are negligible outside `low` to `high`."""

    def __init__(self, log_mass: Callable[[Array], Array], trials: Array, low: Array, high: Array) -> None:
        nodes, integral = _chebyshev()
        self._trials = trials
        self._last_start = (trials + 1 - _N_END).clip(min=_N_END)
        inner = np.minimum(np.concat([low - 0.5, high + 0.5], 1), self._last_start - 0.5).clip(min=_N_END - 0.5)
        self._start, end = xp.columns(self._logit(inner))
        self._width = (end - self._start) / _N_PANELS
        share = xp.sigmoid(self._start + self._width * (np.arange(_N_PANELS)[:, None] + nodes).ravel())
        size = self._last_start + _N_END
        self._nodes = size * share - 0.5
        curve = sum((weight * np.exp(log_mass(self._nodes + k - 2)) for k, weight in enumerate(_STENCIL)))
        self._ends = np.concat([np.zeros_like(low) + np.arange(_N_END), self._last_start + np.arange(_N_END)], 1)
        self._at_ends = np.exp(log_mass(self._ends))
        areas = xp.unflatten(curve * size * share * (1 - share) * self._width, 1, (_N_PANELS, -1))
        self._series = areas @ integral
        self._at_nodes = xp.flatten(areas * integral.sum(1), 1)
        self.total = self._at_ends.sum(1, keepdims=True) + self._at_nodes.sum(1, keepdims=True)

    def _logit(self, x: Array) -> Array:
        return xp.logit(((x + 0.5) / (self._last_start + _N_END)).clip(1e-300, 1))

    def cdf(self, k: Array) -> Array:
        n_ends = (k + 1).clip(max=_N_END) + (k + 1 - self._last_start).clip(0, _N_END)
        of_ends = np.take_along_axis(np.pad(self._at_ends.cumsum(1), ((0, 0), (1, 0))), n_ends.astype(int), 1)
        place = (self._logit(np.minimum(k, self._trials) + 0.5) - self._start) / self._width.clip(min=1e-300)
        place = place.clip(0, _N_PANELS)
        panel = np.floor(place).clip(max=_N_PANELS - 1).astype(int)
        x = 2 * (place - panel) - 1
        later, last = np.zeros_like(x), np.zeros_like(x)
        first, *others = (np.take_along_axis(coefficient, panel, 1) for coefficient in np.moveaxis(self._series, 2, 0))
        for coefficient in reversed(others):  # Clenshaw's recurrence
            later, last = coefficient - last + 2 * x * later, later
        before = np.take_along_axis(np.pad(self._series.sum(2).cumsum(1), ((0, 0), (1, 0))), panel, 1)
        return np.where(k < self._trials, ((of_ends + before + first - last + x * later) / self.total).clip(0, 1), 1.0)

    def moments(self) -> tuple[Array, Array]:
        """If the ends hold nothing. The twelfth is Sheppard's correction."""
        shares = self._at_nodes / self.total
        mean = (self._nodes * shares).sum(1, keepdims=True)
        return mean, ((self._nodes - mean) ** 2 * shares).sum(1, keepdims=True) + 1 / 12
