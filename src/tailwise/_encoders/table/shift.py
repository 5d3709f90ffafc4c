"""The one path from the constrained columns to the output. It is monotone whatever its weights are.

Each column is a sum of ramps between its quantiles, and of a line that goes on beyond its range, all with positive
slopes. The last layer, which never sees these columns, scales the slopes for each row and shift. With several columns,
a layer of rising units with positive weights lets them interact.
"""

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.nn.functional import one_hot, softplus

from tailwise._encoders.base import Inputs

_N_STRETCHES = 4
_N_UNITS = 4
_PACE = 1.5
_GATE_PACE = 0.7
_START = 0.3  # the rise over a column's range, in deviations of the target


class MonotoneShift(Module):
    bins: Tensor
    usual: Tensor
    stretches: Tensor
    signs: Tensor

    def __init__(
        self, n_members: int, width: int, n_shifts: int, signs: list[int], n_bins: list[int], most_bins: int
    ) -> None:
        super().__init__()
        n_columns = len(signs)
        self.ramp_table = Parameter(torch.zeros(n_columns, most_bins, n_members, 1))
        self._n_shifts = n_shifts
        n_gates = (1 + n_shifts) * (n_columns * (_N_STRETCHES + 2) + _N_UNITS)
        self.gate_bias = Parameter(torch.zeros(n_members, 1, n_gates))
        self.gate_matrix = Parameter(torch.zeros(n_members, width, n_gates))
        self.mixing = Parameter(torch.zeros(n_members, n_columns + 1, _N_UNITS))
        bins = torch.arange(min(most_bins, 4096), device="cpu")
        counts = torch.tensor(n_bins, device="cpu").clamp(min=1)[:, None]
        stretches = one_hot((bins * _N_STRETCHES // counts).clamp(max=_N_STRETCHES - 1), _N_STRETCHES)
        constants = {
            "bins": bins,
            "usual": (1 - (bins + 0.5) / counts).clamp(min=0)[:, None],
            "stretches": (stretches / counts[..., None])[:, :, None],
            "signs": torch.tensor(signs, device="cpu") * _START / n_columns**0.5,
        }
        for name, constant in constants.items():
            self.register_buffer(name, constant.float(), persistent=False)

    def forward(self, inputs: Inputs, features: Tensor, members: slice) -> Tensor:
        """(members, rows, shifts)"""
        filled = (inputs["places"].T[:, :, None] - self.bins).clamp(0, 1) - self.usual
        slopes = (2 * self.ramp_table[:, :, members]).clamp(-8, 8).exp() * self.stretches
        ramps = (filled @ slopes.flatten(2)).unflatten(2, (-1, _N_STRETCHES)).permute(2, 1, 0, 3)
        n_columns = len(self.signs)
        gates = torch.baddbmm(_PACE * self.gate_bias[members], features, _GATE_PACE * self.gate_matrix[members])
        gates = gates.unflatten(2, (1 + self._n_shifts, -1))
        gates = gates[:, :, :1] + gates[:, :, 1:]  # the first are shared by all shifts
        scales = gates[..., :-_N_UNITS].unflatten(3, (n_columns, -1))
        scales = _positive(scales[..., :1] + scales[..., 1:])  # and likewise by all of a column's stretches
        pieces = torch.cat([ramps, torch.zeros_like(ramps[..., :1]) + 0.2 * inputs["lines"][..., None]], -1)
        curves = self.signs * (scales * pieces[:, :, None]).sum(-1)
        if n_columns == 1:
            return curves[..., 0]
        weights = _positive(_PACE * self.mixing[members])[:, None]
        bends = torch.tensor([1.0, -1.0] * (_N_UNITS // 2), dtype=curves.dtype, device=curves.device)
        levels = (curves[..., None] * weights[:, :, None, :-1]).sum(-2) + gates[..., -_N_UNITS:]
        units = bends * softplus(bends * levels)  # convex, then concave
        return curves.sum(-1) + 0.1 * (units * weights[:, :, -1:]).sum(-1)


def _positive(x: Tensor) -> Tensor:
    """1 at 0. It grows as an exponential at first, and then as a line."""
    return 4 * softplus(x - 1.2587)
