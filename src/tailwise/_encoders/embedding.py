"""What an encoder's trained part supplies to training and to export."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from tailwise._encoders.base import Inputs


class Embedding(torch.nn.Module, ABC):
    """An encoder's trained part. It holds every member's weights, and perhaps a `backbone` that they share."""

    d_out: int
    from_trees: Sequence[int] = ()
    """The features that are made of trees' predictions."""
    backbone_rate = 0.0
    rows_per_pass = 2048
    is_resting = False
    """Whether a pretrained backbone is skipped, for what it gave before any training."""

    @abstractmethod
    def forward(self, inputs: Inputs, members: slice) -> Tensor:
        """(members, rows, d_out)"""
