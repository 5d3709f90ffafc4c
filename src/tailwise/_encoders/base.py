"""What every encoder supplies."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from tailwise._data.columns.column import Column
from tailwise._data.columns.schema import Rows
from tailwise._data.constraints import Constraint
from tailwise._data.observations import Observations
from tailwise._data.splitters import Split
from tailwise._methods.part import Recipe
from tailwise._utils import ProgressCallback
from tailwise._utils.deadline import Deadline

if TYPE_CHECKING:
    import torch

    from tailwise._encoders.embedding import Embedding

Weights = dict[str, np.ndarray]
Embed = Callable[..., np.ndarray]
"""To (members or 1, rows, features)."""
Shift = Callable[["Inputs", np.ndarray], np.ndarray]
"""From the inputs and the last layer to (members, rows, shifts)."""
Inputs = dict[str, Any]
"""Arrays with one entry for each row on the first axis. Training has tensors, and arrays only of unread items."""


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
    device: "torch.device"
    on_progress: ProgressCallback
    choices: dict[str, Any]
    """For each column of media, the backbone that the user asked for."""
    deadline: Deadline = field(default_factory=Deadline)
    constraints: tuple[Constraint, ...] = ()

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, observations=self.observations[rows], split=self.split.take(rows))


class Encoder(ABC):
    """An encoder's fitted state: a saved dataclass."""

    kinds: ClassVar[tuple[str, ...]]
    """The kinds of column that it reads."""
    one_column_each: ClassVar[bool] = False

    @classmethod
    @abstractmethod
    def fit(cls, columns: list[Column], rows: Rows, context: EncoderContext) -> tuple[Self, Rows, Inputs]:
        """The encoder, the rows as far as `read` can take them yet, and their inputs."""

    def read(self, rows: Rows, device: Any, on_progress: ProgressCallback) -> Rows:
        """The slow part, if any: files and texts become numbers, which the other methods take."""
        return rows

    def blank(self) -> dict[str, np.ndarray]:
        """What `read` adds for one row, all zero."""
        return {}

    @abstractmethod
    def prepare(self, rows: Rows, without: np.ndarray | None = None) -> Inputs:
        """What was learned fold by fold is averaged or, given a fold for each row, is what was learned without it."""

    @abstractmethod
    def embedding(self, n_members: int, training: bool) -> "Embedding": ...

    @abstractmethod
    def embedder(self, n_members: int, weights: Weights) -> Embed:
        """What `embedding` computes once it has these weights, without PyTorch."""

    def shifter(self, n_shifts: int, weights: Weights) -> Shift | None:
        """The same for `shift`."""
        return None

    def shift(self, n_members: int, width: int, n_shifts: int) -> "torch.nn.Module | None":
        """If it has constrained columns: from its inputs, the last layer and the members, to the shifts."""
        return None

    def trained(self, embedding: "Embedding") -> Self:
        """With whatever its backbone learned."""
        return self

    @abstractmethod
    def ood_features(self, rows: Rows) -> tuple[np.ndarray, np.ndarray]:
        """Where the rows lie, as (rows, d) with nothing clipped, and how far each is beyond anything in training."""
