"""The table encoders' trained parts as PyTorch modules, for training and for export."""

import torch
from torch import Tensor
from torch.nn import Module, Parameter

from tailwise._encoders.base import Inputs
from tailwise._encoders.embedding import Embedding
from tailwise._encoders.table import linear
from tailwise._encoders.table.embedding import BIN_GAIN, EmbeddingSizes
from tailwise._encoders.table.shift import MonotoneShift, monotone_shifts


class TableEmbedding(Embedding):
    """Scaled inputs, a piecewise-linear embedding of each number (Gorishniy and others, 2022), and one of each level.

    The embeddings start at zero, so the network starts smooth, and an unseen level stays an average one.
    """

    bins: Tensor
    usual: Tensor

    def __init__(self, n_members: int, n_plain: int, n_bins: list[int], n_levels: list[int], sizes: EmbeddingSizes):
        super().__init__()
        self.d_out = n_plain + sizes.d_number * len(n_bins) + sizes.d_level * len(n_levels)
        self.bin_table = Parameter(torch.zeros(len(n_bins), sizes.n_bins, n_members, sizes.d_number))
        self.level_table = Parameter(torch.zeros(sum(n_levels), n_members, sizes.d_level))
        bins = torch.arange(min(sizes.n_bins, 4096), device="cpu")  # a size that a file claims must not allocate more
        usual = 1 - (bins + 0.5) / torch.tensor(n_bins, device="cpu").view(-1, 1, 1)
        self.register_buffer("bins", bins.float(), persistent=False)
        self.register_buffer("usual", usual.clamp(min=0), persistent=False)

    def _ramps(self, positions: Tensor, bin_table: Tensor) -> Tensor:
        """(rows, numbers, members × d)"""
        filled = (positions.T.contiguous()[:, :, None] - self.bins).clamp_(0, 1).sub_(self.usual)
        return (filled @ (BIN_GAIN * bin_table).flatten(2)).transpose(0, 1)

    def forward(self, inputs: Inputs, members: slice) -> Tensor:
        bin_table = self.bin_table[:, :, members]
        n_rows = inputs["plain"].shape[0]
        n_numbers, _, n_members, d_number = bin_table.shape
        parts = [inputs["plain"].expand(n_members, -1, -1)]
        if n_numbers:
            numbers = self._ramps(inputs["positions"], bin_table).reshape(n_rows, n_numbers, n_members, d_number)
            parts.append(numbers.permute(2, 0, 1, 3).flatten(2))
        if len(self.level_table):
            table = self.level_table[:, members].flatten(1)
            levels = torch.nn.functional.embedding(inputs["levels"], table).unflatten(2, (n_members, -1))
            parts.append(levels.permute(2, 0, 1, 3).flatten(2))
        return torch.cat(parts, -1)


class ShiftModule(Module):
    def __init__(self, shift: MonotoneShift, n_members: int, width: int) -> None:
        super().__init__()
        self._n_shifts = shift.n_shifts
        for name, shape in shift.shapes(n_members, width).items():
            self.register_parameter(name, Parameter(torch.zeros(shape)))
        for name, constant in shift.constants().items():
            self.register_buffer(name, torch.tensor(constant), persistent=False)

    def forward(self, inputs: Inputs, features: Tensor, members: slice) -> Tensor:
        values = dict(self.named_parameters()) | dict(self.named_buffers())
        return monotone_shifts(values, self._n_shifts, inputs, features, members)


class LinearShift(torch.nn.Module):
    """It has a slope on the last shift alone."""

    def __init__(self, n_shifts: int) -> None:
        super().__init__()
        self._n_shifts = n_shifts

    def forward(self, inputs: Inputs, features: Tensor, members: slice) -> Tensor:
        return linear.shifts(inputs, self._n_shifts)[members]


class LinearEmbedding(Embedding):
    d_out = 2

    def __init__(self, takes_log: bool) -> None:
        super().__init__()
        self._takes_log = takes_log

    def forward(self, inputs: Inputs, members: slice) -> Tensor:
        return linear.features(inputs, self._takes_log)[members]
