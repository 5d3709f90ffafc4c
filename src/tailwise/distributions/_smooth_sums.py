"""Sums of smooth masses on 0 to n, at a cost that does not grow with n.

The counts near each end are added one by one. Between them the sum is an integral, with Euler and Maclaurin's
corrections, of Chebyshev series on panels of the logit of the count's share.
"""

import functools
from collections.abc import Callable

import numpy as np
import torch
from numpy.polynomial import chebyshev
from torch import Tensor
from torch.nn.functional import pad

_N_END = 96
_N_PANELS = 12
_N_NODES = 12
_STENCIL = (3 / 640, -29 / 480, 1067 / 960, -29 / 480, 3 / 640)
"""Of five neighbouring masses, for the curve whose area over each count's cell is that count's mass."""


def _steps(count: int, like: Tensor) -> Tensor:
    return torch.arange(count, dtype=like.dtype, device=like.device)


@functools.cache
def _chebyshev(device: torch.device) -> tuple[Tensor, Tensor]:
    """Nodes on [0, 1], and the matrix from values there to the coefficients of their integral."""
    nodes = chebyshev.chebpts1(_N_NODES)
    integral = chebyshev.chebint(np.linalg.inv(chebyshev.chebvander(nodes, _N_NODES - 1)), lbnd=-1) / 2
    return torch.tensor((nodes + 1) / 2, device=device), torch.tensor(integral.T, device=device)


class SmoothSums:
    """The arguments are (n, 1). Past the ends' counts, the masses are negligible outside `low` to `high`."""

    def __init__(self, log_mass: Callable[[Tensor], Tensor], trials: Tensor, low: Tensor, high: Tensor) -> None:
        nodes, integral = _chebyshev(trials.device)
        self._trials = trials
        self._last_start = (trials + 1 - _N_END).clamp(min=_N_END)
        inner = torch.cat([low - 0.5, high + 0.5], 1).minimum(self._last_start - 0.5).clamp(min=_N_END - 0.5)
        self._start, end = self._logit(inner).split(1, 1)
        self._width = (end - self._start) / _N_PANELS
        share = (self._start + self._width * (_steps(_N_PANELS, low)[:, None] + nodes).ravel()).sigmoid()
        size = self._last_start + _N_END
        self._nodes = size * share - 0.5
        curve = sum(weight * log_mass(self._nodes + k - 2).exp() for k, weight in enumerate(_STENCIL))
        self._ends = torch.cat([_steps(_N_END, low).expand(len(low), -1), self._last_start + _steps(_N_END, low)], 1)
        self._at_ends = log_mass(self._ends).exp()
        areas = (curve * size * share * (1 - share) * self._width).unflatten(1, (_N_PANELS, -1))
        self._series = areas @ integral
        self._at_nodes = (areas * integral.sum(1)).flatten(1)
        self.total = self._at_ends.sum(1, keepdim=True) + self._at_nodes.sum(1, keepdim=True)

    def _logit(self, x: Tensor) -> Tensor:
        return ((x + 0.5) / (self._last_start + _N_END)).logit(1e-300)

    def cdf(self, k: Tensor) -> Tensor:
        n_ends = (k + 1).clamp(max=_N_END) + (k + 1 - self._last_start).clamp(0, _N_END)
        of_ends = pad(self._at_ends.cumsum(1), (1, 0)).gather(1, n_ends.long())
        place = (self._logit(k.minimum(self._trials) + 0.5) - self._start) / self._width.clamp(min=1e-300)
        place = place.clamp(0, _N_PANELS)
        panel = place.floor().clamp(max=_N_PANELS - 1).long()
        x = 2 * (place - panel) - 1
        later, last = torch.zeros_like(x), torch.zeros_like(x)
        first, *others = (coefficient.gather(1, panel) for coefficient in self._series.unbind(2))
        for coefficient in reversed(others):  # Clenshaw's recurrence
            later, last = coefficient - last + 2 * x * later, later
        before = pad(self._series.sum(2).cumsum(1), (1, 0)).gather(1, panel)
        return ((of_ends + before + first - last + x * later) / self.total).clamp(0, 1).where(k < self._trials, 1.0)

    def moments(self) -> tuple[Tensor, Tensor]:
        """If the ends hold nothing. The twelfth is Sheppard's correction."""
        shares = self._at_nodes / self.total
        mean = (self._nodes * shares).sum(1, keepdim=True)
        return mean, ((self._nodes - mean).square() * shares).sum(1, keepdim=True) + 1 / 12
