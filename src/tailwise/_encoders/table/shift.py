"""The one path from the constrained columns to the output. It is monotone whatever its weights are.

Each column is a sum of ramps between its quantiles, and of a line that goes on beyond its range, all with positive
slopes. The last layer, which never sees these columns, scales the slopes for each row and shift. With several columns,
a layer of rising units with positive weights lets them interact.
"""

from typing import NamedTuple

import numpy as np

from tailwise._encoders.base import Inputs
from tailwise._math import xp
from tailwise._math.xp import Array

_N_STRETCHES = 4
_N_UNITS = 4
_PACE = 1.5
_GATE_PACE = 0.7
_START = 0.3  # the rise over a column's range, in deviations of the target


class MonotoneShift(NamedTuple):
    n_shifts: int
    signs: list[int]
    n_bins: list[int]
    most_bins: int

    def shapes(self, n_members: int, width: int) -> dict[str, tuple[int, ...]]:
        """Of its weights, which start at zero."""
        n_columns = len(self.signs)
        n_gates = (1 + self.n_shifts) * (n_columns * (_N_STRETCHES + 2) + _N_UNITS)
        return {
            "ramp_table": (n_columns, self.most_bins, n_members, 1),
            "gate_bias": (n_members, 1, n_gates),
            "gate_matrix": (n_members, width, n_gates),
            "mixing": (n_members, n_columns + 1, _N_UNITS),
        }

    def constants(self) -> dict[str, np.ndarray]:
        bins = np.arange(self.most_bins)
        counts = np.array(self.n_bins).clip(min=1)[:, None]
        stretches = np.eye(_N_STRETCHES)[(bins * _N_STRETCHES // counts).clip(max=_N_STRETCHES - 1)]
        constants = {
            "bins": bins,
            "usual": (1 - np.float32(bins + 0.5) / np.float32(counts)).clip(min=0)[:, None],
            "stretches": (stretches / counts[..., None])[:, :, None],
            "signs": np.array(self.signs, np.float32) * _START / len(self.signs) ** 0.5,
        }
        return {name: constant.astype(np.float32) for name, constant in constants.items()}


def monotone_shifts(values: dict[str, Array], n_shifts: int, inputs: Inputs, features: Array, members: slice) -> Array:
    """(members, rows, shifts). `values` are the weights and the constants."""
    filled = (inputs["places"].T[:, :, None] - values["bins"]).clip(0, 1) - values["usual"]
    slopes = xp.exp((2 * values["ramp_table"][:, :, members]).clip(-8, 8)) * values["stretches"]
    ramps = xp.permute(xp.unflatten(filled @ xp.flatten(slopes, 2), 2, (-1, _N_STRETCHES)), (2, 1, 0, 3))
    n_columns = len(values["signs"])
    gates = _PACE * values["gate_bias"][members] + features @ (_GATE_PACE * values["gate_matrix"][members])
    gates = xp.unflatten(gates, 2, (1 + n_shifts, -1))
    gates = gates[:, :, :1] + gates[:, :, 1:]  # the first are shared by all shifts
    scales = xp.unflatten(gates[..., :-_N_UNITS], 3, (n_columns, -1))
    scales = _positive(scales[..., :1] + scales[..., 1:])  # and likewise by all of a column's stretches
    pieces = xp.concat([ramps, xp.zeros_like(ramps[..., :1]) + 0.2 * inputs["lines"][..., None]], -1)
    curves = values["signs"] * (scales * pieces[:, :, None]).sum(-1)
    if n_columns == 1:
        return curves[..., 0]
    weights = _positive(_PACE * values["mixing"][members])[:, None]
    bends = xp.array([1.0, -1.0] * (_N_UNITS // 2), curves)
    levels = (curves[..., None] * weights[:, :, None, :-1]).sum(-2) + gates[..., -_N_UNITS:]
    units = bends * xp.softplus(bends * levels)  # convex, then concave
    return curves.sum(-1) + 0.1 * (units * weights[:, :, -1:]).sum(-1)


def _positive(x: Array) -> Array:
    """1 at 0. It grows as an exponential at first, and then as a line."""
    return 4 * xp.softplus(x - 1.2587)
