"""The probability of a run of counts, with its gradient, at a cost that does not grow with the counts.

A run of up to 40 is summed. In a longer one, six counts at each end are summed and the rest is integrated by
Gauss–Legendre, on a scale that crowds the nodes towards an end where the masses change fast.
"""

import math
from collections.abc import Callable

import numpy as np

from tailwise._math import xp
from tailwise._math.xp import Array

_N_END = 6
_N_NODES = 28
_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(_N_NODES)
_DEVIATIONS = 6.0
_DECAYS = 12.0  # lengths of a geometric tail


def log_sum_of_masses(
    log_mass: Callable[[Array], Array], first: Array, last: Array, mean: Array, variance: Array, top: Array
) -> Array:
    """The log of the sum from `first` to `last`, or to the greatest count `top`. Both may be infinite.

    `log_mass` must be smooth between the counts, and take them on a new first axis. Rough moments will do.
    """
    counts, log_weights = nodes_of_sum(
        first.clip(min=0), xp.minimum(last, top), xp.detach(mean), xp.detach(variance), top
    )
    return xp.logsumexp(log_mass(counts) + log_weights, 0)


def nodes_of_sum(first: Array, last: Array, mean: Array, variance: Array, top: Array) -> tuple[Array, Array]:
    """Counts, on a new first axis, and the logs of their weights."""
    deviation = xp.sqrt(variance) + 0.1
    fullness = (1 - mean / top).clip(min=1e-9)
    decay_up, decay_down = variance / mean.clip(min=1e-9), variance / (fullness * top).clip(min=1e-9)
    low = xp.maximum(xp.floor(xp.minimum(mean, last) - _DEVIATIONS * deviation - _DECAYS * decay_down - 4), first)
    high = xp.minimum(xp.ceil(xp.maximum(mean, first) + _DEVIATIONS * deviation + _DECAYS * decay_up + 4), last)
    is_long = high - low >= 2 * _N_END + _N_NODES

    def column(values: np.ndarray) -> Array:
        return xp.array(values, mean).reshape(-1, *[1] * low.ndim)

    def scale(into_tail: Array, room: Array, distance: Array, is_cut: Array) -> Array:
        """Over how many counts the masses change near an end: in a far tail, or beside the edge of the support."""
        in_tail = 3 * deviation / (1 + into_tail.clip(min=0) / deviation)
        by_edge = (room + _N_END) * (1 + (distance / deviation) ** 4)
        return xp.minimum(
            xp.minimum(xp.where(is_cut & (into_tail > 0), in_tail, by_edge), by_edge).clip(0.5, 1e15), 100 * length
        )

    start = low + _N_END - 0.5
    length = (high - low + 1 - 2 * _N_END).clip(min=1)
    near = scale(low - mean, low, mean, low == first)
    far = scale(mean - high, top - high, top - mean, high == last)
    # w = log((x − start + near) / (start + length − x + far)) is even at the nodes.
    w_start, w_end = (xp.log(near / (length + far)), xp.log((length + near) / far))
    share = xp.sigmoid(w_start + (w_end - w_start) * column((_ROOTS + 1) / 2))
    span = length + near + far
    inner = start - near + span * share
    weights = span * share * (1 - share) * (w_end - w_start) * column(_WEIGHTS / 2)
    steps = column(np.arange(_N_END))
    integrated = xp.concat([low + steps, high - steps, inner])
    summed = low + column(np.arange(len(integrated)))
    log_weights = xp.concat([xp.zeros_like(weights[: 2 * _N_END]), xp.log(weights)])
    counts = xp.where(is_long, integrated, xp.minimum(summed, high))
    return counts, xp.where(is_long, log_weights, xp.where(summed <= xp.maximum(high, low), 0.0, -math.inf))
