"""What every encoder supplies."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from tailwise._data.columns.column import Column
from tailwise._data.columns.schema import Rows
from tailwise._data.constraints import Constraint
from tailwise._data.observations import Observations
from tailwise._data.splitters import Split
from tailwise._methods.part import Recipe
from tailwise._utils import ProgressCallback
from tailwise._utils.deadline import Deadline

Inputs = dict[str, Any]
"""Tensors with one entry for each row on the first axis or, for a backbone that trains, arrays of unread items."""


@dataclass(frozen=True)
class EncoderContext:
    """What an encoder may learn from. Whatever it takes from the labels, it must take out of fold."""

    observations: Observations
    """The labels are standardised, with a long tail evened out."""
    split: Split
    recipe: Recipe
    tree_budget: float
    """1 at the usual effort."""
    rng: np.random.Generator
    device: torch.device
    on_progress: ProgressCallback
    choices: dict[str, Any]
    """For each column of media, the backbone that the user asked for."""
    deadline: Deadline = field(default_factory=Deadline)
    constraints: tuple[Constraint, ...] = ()

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, observations=self.observations[rows], split=self.split.take(rows))


class Embedding(torch.nn.Module, ABC):
    """An encoder's trained part. It holds every member's weights, and perhaps a `backbone` that they share."""

    d_out: int
    backbone_rate = 0.0
    rows_per_pass = 2048
    is_resting = False
    """Whether a pretrained backbone is skipped, for what it gave before any training."""

    @abstractmethod
    def forward(self, inputs: Inputs, members: slice) -> Tensor:
        """(members, rows, d_out)"""


class Encoder(ABC):
    """An encoder's fitted state: a saved dataclass."""

    kinds: ClassVar[tuple[str, ...]]
    """The kinds of column that it reads."""
    one_column_each: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def fit(cls, columns: list[Column], rows: Rows, context: EncoderContext) -> tuple[Self, Rows, Inputs]:
        """The encoder, the rows as far as `read` can take them yet, and their inputs."""

    def read(self, rows: Rows, device: torch.device, on_progress: ProgressCallback) -> Rows:
        """The slow part, if any: files and texts become numbers, which the other methods take."""
        return rows

    def blank(self) -> dict[str, np.ndarray]:
        """What `read` adds for one row, all zero."""
        return {}

    @abstractmethod
    def prepare(self, rows: Rows, without: np.ndarray | None = None) -> Inputs:
        """What was learned fold by fold is averaged or, given a fold for each row, is what was learned without it."""

    @abstractmethod
    def embedding(self, n_members: int, training: bool) -> Embedding: ...

    def shift(self, n_members: int, width: int, n_shifts: int) -> torch.nn.Module | None:
        """If it has constrained columns: from its inputs, the last layer and the members, to the shifts."""
        return None

    def trained(self, embedding: Embedding) -> Self:
        """With whatever its backbone learned."""
        return self

    @abstractmethod
    def ood_features(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Where the rows lie, as (rows, d) with nothing clipped, and how far each is beyond anything in training."""
