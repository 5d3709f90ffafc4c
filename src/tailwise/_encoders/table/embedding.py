"""The trained part of the table encoder."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn import Parameter

from tailwise._data.columns.column import FEW_LEVELS
from tailwise._encoders.base import Embedding, Inputs
from tailwise._encoders.table.scales import N_BINS

_D_NUMBER = 4
_D_LEVEL = 4


@dataclass(frozen=True)
class EmbeddingSizes:
    n_bins: int
    few_levels: int
    """A category with no more levels than this is read as flags."""
    d_number: int
    d_level: int

    @classmethod
    def choose(cls) -> Self:
        return cls(N_BINS, FEW_LEVELS, _D_NUMBER, _D_LEVEL)


class TableEmbedding(Embedding):
    """Plain inputs, a piecewise-linear embedding of each number (Gorishniy and others, 2022), and one of each level.

    The embeddings start at zero, so the network starts smooth, and an unseen level stays an average one.
    """

    bins: Tensor
    usual: Tensor

    def __init__(self, n_members: int, n_plain: int, n_bins: list[int], n_levels: list[int], sizes: EmbeddingSizes):
        super().__init__()
        self.d_out = n_plain + sizes.d_number * len(n_bins) + sizes.d_level * len(n_levels)
        self.bin_table = Parameter(torch.zeros(len(n_bins), sizes.n_bins, n_members, sizes.d_number))
        self.level_table = Parameter(torch.zeros(sum(n_levels), n_members, sizes.d_level))
        bins = torch.arange(min(sizes.n_bins, 4096), device="cpu")  # a file's word is not enough to allocate more
        usual = 1 - (bins + 0.5) / torch.tensor(n_bins, device="cpu").view(-1, 1, 1)
        self.register_buffer("bins", bins.float(), persistent=False)
        self.register_buffer("usual", usual.clamp(min=0), persistent=False)

    def _ramps(self, positions: Tensor, bin_table: Tensor) -> Tensor:
        """(rows, numbers, members × d)"""
        filled = (positions.T.contiguous()[:, :, None] - self.bins).clamp_(0, 1).sub_(self.usual)
        return (filled @ (0.3 * bin_table).flatten(2)).transpose(0, 1)

    @cached_property
    def _at_knots(self) -> Tensor:
        knots = torch.arange(len(self.bins) + 2).to(self.bins)[:, None].expand(-1, len(self.bin_table))
        return self._ramps(knots, self.bin_table).flatten(0, 1)

    def _numbers(self, positions: Tensor, bin_table: Tensor) -> Tensor:
        """A fitted model, which is in float64, reads the straight line between two knots in place of every ramp."""
        if positions.dtype != torch.float64 or torch.compiler.is_compiling() or bin_table.shape != self.bin_table.shape:
            return self._ramps(positions, bin_table)
        n_numbers = len(bin_table)
        under = (positions.long() * n_numbers + torch.arange(n_numbers, device=positions.device)).ravel()
        low, high = (self._at_knots.index_select(0, knots) for knots in (under, under + n_numbers))
        return low.lerp_(high, positions.frac().reshape(-1, 1))

    def forward(self, inputs: Inputs, members: slice) -> Tensor:
        bin_table = self.bin_table[:, :, members]
        n_rows = inputs["plain"].shape[0]
        n_numbers, _, n_members, d_number = bin_table.shape
        parts = [inputs["plain"].expand(n_members, -1, -1)]
        if n_numbers:
            numbers = self._numbers(inputs["positions"], bin_table).view(n_rows, n_numbers, n_members, d_number)
            parts.append(numbers.permute(2, 0, 1, 3).flatten(2))
        if len(self.level_table):
            table = self.level_table[:, members].flatten(1)
            levels = torch.nn.functional.embedding(inputs["levels"], table).unflatten(2, (n_members, -1))
            parts.append(levels.permute(2, 0, 1, 3).flatten(2))
        return torch.cat(parts, -1)
