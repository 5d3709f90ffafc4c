"""Where batches come from. Batch number k is always the same rows, which is what lets a fit resume."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tailwise._data.splitters import Split
from tailwise._encoders.base import Inputs
from tailwise._training.objective import BatchTargets
from tailwise._utils.processes import ProcessGroup

_MAX_CHECKED_ROWS = 20_000


@dataclass(frozen=True)
class Batch:
    """Some rows, ready for the network. Rows are on the first axis."""

    inputs: Inputs
    targets: BatchTargets
    train_mask: Tensor
    """(rows, members)"""

    def __getitem__(self, rows: Tensor) -> "Batch":
        return Batch(
            take(self.inputs, rows),
            take(self.targets, rows),
            self.train_mask.index_select(0, rows.to(self.train_mask.device)),
        )

    def to(self, device: torch.device) -> "Batch":
        """Inputs that are not tensors stay where they are."""
        inputs = {
            name: own.to(device, non_blocking=True) if isinstance(own, Tensor) else own
            for name, own in self.inputs.items()
        }
        targets = {name: own.to(device, non_blocking=True) for name, own in self.targets.items()}
        return Batch(inputs, targets, self.train_mask.to(device, non_blocking=True))

    def fits_on(self, device: torch.device) -> bool:
        size = sum(own.nbytes for own in (*self.inputs.values(), *self.targets.values()) if isinstance(own, Tensor))
        on_host = not all(isinstance(own, Tensor) for own in self.inputs.values())
        return device.type != "cuda" or (not on_host and size < torch.cuda.mem_get_info(device)[0] / 2)


def take(inputs: Inputs, rows: Tensor) -> Inputs:
    return {
        name: own.index_select(0, rows) if isinstance(own, Tensor) else own[rows.cpu().numpy()]
        for name, own in inputs.items()
    }


class DataLoader(ABC):
    """Held-out rows are always in memory. Each process gets its own share of them, and of every batch."""

    def __init__(self, batch: Batch, split: Split, device: torch.device, processes: ProcessGroup, seed: int) -> None:
        self._data = batch.to(device) if batch.fits_on(device) else batch
        self._device = device
        self._processes = processes
        self._seed = seed
        rng = np.random.default_rng([seed, 2])
        most = _MAX_CHECKED_ROWS // (1 if split.shared else len(split.val_mask))
        judged = (
            [(slice(None), split.val_mask[0])]
            if split.shared
            else [(slice(m, m + 1), own) for m, own in enumerate(split.val_mask)]
        )
        self._checked = [
            (
                members,
                self._placed(np.sort(rng.permutation(np.flatnonzero(own))[:most])[processes.rank :: processes.size]),
            )
            for members, own in judged
        ]

    def _placed(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(rows)).to(self._data.train_mask.device, non_blocking=True)

    def val_batches(self, size: int) -> Iterator[tuple[slice, Batch]]:
        """Some members, and rows that they held out."""
        for members, checked in self._checked:
            for rows in checked.split(size) if len(checked) else ():
                yield members, self._data[rows].to(self._device)

    @abstractmethod
    def batches(self, size: int, first: int) -> Iterator[tuple[Batch, float]]:
        """From this number on, each with the share of the whole batch that it stands for."""


class MemoryLoader(DataLoader):
    def __init__(
        self, batch: Batch, split: Split, device: torch.device, processes: ProcessGroup, seed: int, unit: int
    ) -> None:
        """Batches are of whole units of rows: an image's pixels cost one pass through a backbone together."""
        super().__init__(batch, split, device, processes, seed)
        self._rows = np.flatnonzero(split.train_mask.any(0)).reshape(-1, unit)

    def batches(self, size: int, first: int) -> Iterator[tuple[Batch, float]]:
        size, (epoch, used) = min(size, len(self._rows)), divmod(first * min(size, len(self._rows)), len(self._rows))
        waiting = self._order(epoch)[used:]
        while True:
            if len(waiting) < size:
                waiting = torch.cat([waiting, self._order(epoch := epoch + 1)])
            own = waiting[self._processes.rank : size : self._processes.size]
            waiting = waiting[size:]
            # A process with no rows still joins the sum, with a row that counts for nothing.
            yield (
                self._data[(own if len(own) else self._placed(self._rows[:1])).ravel()].to(self._device),
                len(own) / size,
            )

    def _order(self, epoch: int) -> Tensor:
        return self._placed(np.random.default_rng([self._seed, 3, epoch]).permutation(self._rows))
