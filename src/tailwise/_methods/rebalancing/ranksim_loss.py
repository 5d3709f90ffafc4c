"""RankSim's penalty."""

from typing import Any

import torch
from torch import Tensor

_MAX_ROWS = 64  # the paper's batch; the cost grows with the square
_LAMBDA = 2.0


def _ranks(scores: Tensor) -> Tensor:
    """From 1 for the lowest score. Ties share the mean of their ranks."""
    ordered = scores.sort(-1).values
    scores = scores.contiguous()
    return (torch.searchsorted(ordered, scores) + torch.searchsorted(ordered, scores, right=True) + 1) / 2


class _BlackBoxRank(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, n: Tensor) -> Tensor:
        ranks = _ranks(scores) / n
        ctx.save_for_backward(scores, ranks, n)
        return ranks

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        scores, ranks, n = ctx.saved_tensors
        return (_ranks(scores + _LAMBDA * grad) / n - ranks) / _LAMBDA, None


def regularise(
    weight: float, features: Tensor, y: Tensor, bins: Tensor, train_mask: Tensor, progress: float
) -> tuple[Tensor, Tensor]:
    repeats = (train_mask.to(features) @ (y[:, None] == y).triu(1).to(features)) > 0
    usable = train_mask & ~repeats  # one row for each distinct label
    rows = usable.to(torch.int8).argsort(dim=1, descending=True, stable=True)[:, :_MAX_ROWS]
    kept = usable.gather(1, rows)
    labels = y[rows]
    unit = torch.nn.functional.normalize(features.take_along_dim(rows[..., None], 1), dim=-1)

    # Padding outranks every real row in both rankings, so it leaves their ranks alone.
    padding = ~kept[:, None]
    n = kept.sum(1).clamp(min=1)[:, None, None]
    by_label = _ranks((labels[..., None] - labels[:, None]).abs().neg().masked_fill(padding, 1e9)) / n
    by_feature = _BlackBoxRank.apply((unit @ unit.mT).masked_fill(padding, 1e9), n)
    return features, weight * ((by_feature - by_label).square() * kept[..., None] / n).sum()
