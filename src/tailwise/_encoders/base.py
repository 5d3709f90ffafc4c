"""What every encoder supplies."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from tailwise._columns.column import Column
from tailwise._columns.schema import Rows

Inputs = dict[str, Tensor]
"""Tensors with one entry for each row on the first axis."""


@dataclass(frozen=True)
class Lesson:
    """What an encoder may learn from. Whatever it takes from the labels, it must take out of fold."""

    y: np.ndarray
    """Standardised, with a long tail evened out."""
    weight: np.ndarray
    fold: np.ndarray
    """Each row's fold. Given validation rows have −1, and teach nothing."""
    trees: bool
    patience: float
    """1 at the usual effort."""
    rng: np.random.Generator
    report: Callable[[str, float], None]


class Embedding(torch.nn.Module, ABC):
    """An encoder's trained part. It holds every member's weights."""

    d_out: int

    @abstractmethod
    def forward(self, inputs: Inputs, members: slice) -> Tensor:
        """(members, rows, d_out)"""


class Encoder(ABC):
    """An encoder's fitted state: a saved dataclass."""

    kinds: ClassVar[tuple[str, ...]]
    """The kinds of column that it reads."""

    @classmethod
    @abstractmethod
    def fit(cls, columns: list[Column], rows: Rows, lesson: Lesson) -> tuple[Self, Inputs]:
        """The encoder, and the training rows' inputs."""

    @abstractmethod
    def prepare(self, rows: Rows, without: np.ndarray | None = None) -> Inputs:
        """What was learned fold by fold is averaged or, given a fold for each row, is what was learned without it."""

    @abstractmethod
    def embedding(self, n_members: int, generator: torch.Generator | None) -> Embedding: ...

    @abstractmethod
    def landmarks(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Where the rows lie, as (rows, d) with nothing clipped, and how far each is beyond anything in training."""
