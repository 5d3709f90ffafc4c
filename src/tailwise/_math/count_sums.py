"""The probability of a run of counts, with its gradient, at a cost that does not grow with the counts.

A run of up to 40 is summed. In a longer one, six counts at each end are summed and the rest is integrated by
Gauss–Legendre, on a scale that crowds the nodes towards an end where the masses change fast.
"""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

_N_END = 6
_N_NODES = 28
_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(_N_NODES)
_DEVIATIONS = 6.0
_DECAYS = 12.0  # lengths of a geometric tail


def log_sum_of_masses(
    log_mass: Callable[[Tensor], Tensor], first: Tensor, last: Tensor, mean: Tensor, variance: Tensor, top: Tensor
) -> Tensor:
    """The log of the sum from `first` to `last`, or to the greatest count `top`. Both may be infinite.

    `log_mass` must be smooth between the counts, and take them on a new first axis. Rough moments will do.
    """
    with torch.no_grad():
        counts, log_weights = _nodes(first.clamp(min=0), last.minimum(top), mean, variance, top)
    return (log_mass(counts) + log_weights).logsumexp(0)


def _nodes(first: Tensor, last: Tensor, mean: Tensor, variance: Tensor, top: Tensor) -> tuple[Tensor, Tensor]:
    deviation = variance.sqrt() + 0.1
    fullness = (1 - mean / top).clamp(min=1e-9)
    decay_up, decay_down = variance / mean.clamp(min=1e-9), variance / (fullness * top).clamp(min=1e-9)
    low = (mean.minimum(last) - _DEVIATIONS * deviation - _DECAYS * decay_down - 4).floor().maximum(first)
    high = (mean.maximum(first) + _DEVIATIONS * deviation + _DECAYS * decay_up + 4).ceil().minimum(last)
    is_long = high - low >= 2 * _N_END + _N_NODES

    def column(values: np.ndarray) -> Tensor:
        return mean.new_tensor(values).view(-1, *[1] * low.ndim)

    def scale(into_tail: Tensor, room: Tensor, distance: Tensor, is_cut: Tensor) -> Tensor:
        """Over how many counts the masses change near an end: in a far tail, or beside the edge of the support."""
        in_tail = 3 * deviation / (1 + into_tail.clamp(min=0) / deviation)
        by_edge = (room + _N_END) * (1 + (distance / deviation) ** 4)
        return (
            torch.where(is_cut & (into_tail > 0), in_tail, by_edge)
            .minimum(by_edge)
            .clamp(0.5, 1e15)
            .minimum(100 * length)
        )

    start = low + _N_END - 0.5
    length = (high - low + 1 - 2 * _N_END).clamp(min=1)
    near = scale(low - mean, low, mean, low == first)
    far = scale(mean - high, top - high, top - mean, high == last)
    # w = log((x − start + near) / (start + length − x + far)) is even at the nodes.
    w_start, w_end = (near / (length + far)).log(), ((length + near) / far).log()
    share = (w_start + (w_end - w_start) * column((_ROOTS + 1) / 2)).sigmoid()
    span = length + near + far
    inner = start - near + span * share
    weights = span * share * (1 - share) * (w_end - w_start) * column(_WEIGHTS / 2)
    steps = column(np.arange(_N_END))
    integrated = torch.cat([low + steps, high - steps, inner])
    summed = low + column(np.arange(len(integrated)))
    log_weights = torch.cat([weights.new_zeros(2 * _N_END, *low.shape), weights.log()])
    counts = torch.where(is_long, integrated, summed.minimum(high))
    return counts, torch.where(is_long, log_weights, torch.where(summed <= high.maximum(low), 0.0, -torch.inf))
