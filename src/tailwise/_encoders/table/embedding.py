"""The trained part of the table encoder."""

import torch
from torch import Tensor
from torch.nn import Parameter

from tailwise._encoders.base import Embedding, Inputs
from tailwise._encoders.table.scales import N_BINS

_D_NUMBER = 4
_D_LEVEL = 8


class TableEmbedding(Embedding):
    """Plain inputs, a piecewise-linear embedding of each number (Gorishniy and others, 2022), and one of each level.

    The embeddings start at zero, so the network starts smooth, and an unseen level stays an average one.
    """

    def __init__(self, n_members: int, n_plain: int, n_bins: list[int], n_levels: list[int]) -> None:
        super().__init__()
        self.d_out = n_plain + _D_NUMBER * len(n_bins) + _D_LEVEL * len(n_levels)
        self.bin_table = Parameter(torch.zeros(len(n_bins), N_BINS, n_members, _D_NUMBER))
        self.level_table = Parameter(torch.zeros(sum(n_levels), n_members, _D_LEVEL))
        bins = torch.arange(N_BINS, device="cpu")
        sizes = torch.tensor(n_bins, device="cpu").view(-1, 1, 1)
        self.bins: Tensor
        self.usual: Tensor
        self.register_buffer("bins", bins.float(), persistent=False)
        self.register_buffer("usual", (1 - (bins + 0.5) / sizes).clamp(min=0), persistent=False)

    def forward(self, inputs: Inputs, members: slice) -> Tensor:
        bin_table = self.bin_table[:, :, members]
        n_rows = inputs["plain"].shape[0]
        n_numbers, _, n_members, _ = bin_table.shape
        parts = [inputs["plain"].expand(n_members, -1, -1)]
        if n_numbers:
            filled = (inputs["places"].T.contiguous()[:, :, None] - self.bins).clamp_(0, 1).sub_(self.usual)
            numbers = (filled @ (0.3 * bin_table).flatten(2)).view(n_numbers, n_rows, n_members, _D_NUMBER)
            parts.append(numbers.permute(2, 1, 0, 3).flatten(2))
        if len(self.level_table):
            table = self.level_table[:, members].flatten(1)
            levels = torch.nn.functional.embedding(inputs["levels"], table).unflatten(2, (n_members, _D_LEVEL))
            parts.append(levels.permute(2, 0, 1, 3).flatten(2))
        return torch.cat(parts, -1)
