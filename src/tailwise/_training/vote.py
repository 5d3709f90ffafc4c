"""Offsets between the scales of UVOTE's experts, chosen on validation rows.

Each expert learns its scale under its own weights, so two experts' log scales differ by a nearly constant amount that
depends on the seed. Uncorrected, that amount decides the vote for most rows.
"""

import torch
from torch import Tensor

from tailwise._model.network import Network
from tailwise._training.loader import DataLoader
from tailwise._training.objective import BatchTargets, Objective
from tailwise._utils import ProcessGroup

_SPREAD = 1  # the output that sets an expert's scale
_AS_GOOD = 1.02
_OFFSETS = sorted((step / 25 for step in range(-10, 11)), key=abs)  # a tie goes to the smallest


@torch.no_grad()
def align_experts(network: Network, objective: Objective, loader: DataLoader, processes: ProcessGroup) -> None:
    """Give each expert as near an equal share of the rows as keeps the vote's error near its least.

    The error alone is too flat in the offset to choose it.
    """
    head = network.head
    n_members = len(head.bias)
    outputs: list[tuple[int, Tensor, BatchTargets]] = []
    for members, batch in loader.val_batches(network.rows_per_pass):
        raw = network(batch.inputs, members)
        outputs += zip(range(n_members)[members], raw.split(1, 1), [batch.targets] * raw.shape[1], strict=True)
    offsets = torch.tensor(_OFFSETS).to(head.bias)
    for expert in range(1, head.n_heads):
        sums = head.bias.new_zeros(3, n_members, len(offsets), dtype=torch.float64)
        for member, raw, targets in outputs:
            for number, offset in enumerate(_OFFSETS):
                moved = raw.clone()
                moved[_SPREAD, :, expert] += offset
                sums[0, member, number] += objective.score(moved, targets)[1].sum()
                sums[1, member, number] += (objective.winners(moved) == expert).sum()
            sums[2, member] += raw.shape[-1]
        errors, n_won, n_rows = processes.sum(sums)
        is_good = errors <= _AS_GOOD * errors.amin(1, keepdim=True)
        imbalance = (n_won / n_rows.clamp(min=1) - 1 / head.n_heads).abs()
        best = offsets[torch.where(is_good, imbalance, 1).argmin(1)]
        for member, raw, _ in outputs:
            raw[_SPREAD, :, expert] += best[member]
        row = _SPREAD * head.n_heads + expert
        head.bias[:, row, 0] += best / head.lr_scale[row]
