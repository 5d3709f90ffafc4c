"""What every backbone supplies."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from tailwise._data.media.files import File
from tailwise._data.target.stats import Kind
from tailwise._methods.settings import Media
from tailwise._utils import InputError


@dataclass(frozen=True)
class BackboneRequest:
    """What a backbone is chosen from."""

    column: str
    kind: str
    encoder: Any
    """A name, a folder, the user's own module, or None for the default."""
    media: Media
    target_kind: Kind
    dense: bool

    @property
    def module(self) -> torch.nn.Module | None:
        return self.encoder if isinstance(self.encoder, torch.nn.Module) else None

    @property
    def name(self) -> str | None:
        return os.fspath(self.encoder) if isinstance(self.encoder, str | os.PathLike) else None


class FinetuneSchedule(NamedTuple):
    """How a backbone is trained."""

    batch: int
    epochs: float
    rate: float
    min_steps: int = 150
    n_rounds: int = 1
    """At most. A round that is still improving is followed by one twice as long."""


class Body(torch.nn.Module, ABC):
    """Items in, as they are in the column, and a vector for each out, as (items, d)."""

    @abstractmethod
    def forward(self, items: Sequence[Any]) -> Tensor: ...

    @abstractmethod
    def blocks(self) -> Sequence[torch.nn.Module]:
        """From first to last."""

    def train_only_last(self, n_blocks: int) -> None:
        self.requires_grad_(False)
        for block in self.blocks()[-n_blocks:]:
            block.requires_grad_(True)

    @property
    def device(self) -> torch.device:
        return next(self.parameters(), torch.zeros(())).device


class Backbone(ABC):
    """All that is needed to build a body again: a saved dataclass."""

    finetune_schedule: ClassVar[FinetuneSchedule]
    items_per_pass: ClassVar[int] = 32

    @classmethod
    @abstractmethod
    def suits(cls, request: BackboneRequest) -> bool: ...

    @classmethod
    @abstractmethod
    def choose(cls, request: BackboneRequest, items: np.ndarray) -> Self:
        """`items` is a sample of the training column."""

    @abstractmethod
    def build(self, module: torch.nn.Module | None) -> Body: ...

    @property
    @abstractmethod
    def title(self) -> str: ...

    @property
    def pretrained(self) -> bool:
        return False

    def moved(self, folder: str) -> Self:
        raise InputError(f"this model's encoder is {self.title}, which no folder can stand in for.")

    def check(self, item: Any) -> None:  # noqa: B027
        """Refuse, with a ValueError, an item of a shape that this backbone cannot take."""

    def n_direct(self, d: int) -> int:
        """How many of the vector's first entries are scores, too valuable to be lost among the rest."""
        return 0


def fingerprint(item: Any) -> bytes:
    """By content, so that a file that is renamed is found in the cache, and one that is changed is not."""
    if isinstance(item, File):
        return hashlib.sha256(item.read()).digest()
    if isinstance(item, str | tuple):
        return hashlib.sha256(ascii(item).encode()).digest()
    array = np.ascontiguousarray(item)
    extra = (item.mode, item.getpalette(), dict(item.getexif())) if hasattr(item, "getexif") else None
    return hashlib.sha256(repr((array.shape, array.dtype, extra)).encode() + array.tobytes()).digest()
