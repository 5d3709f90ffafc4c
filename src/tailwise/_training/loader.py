"""Where batches come from. Batch number k is always the same rows, which is what lets a fit resume."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from tailwise._data.splitters import Split
from tailwise._encoders.base import Inputs
from tailwise._training.data import FitData
from tailwise._training.objective import BatchTargets

_MAX_CHECKED_ROWS = 20_000


@dataclass(frozen=True)
class Batch:
    """Some rows, ready for the network. Rows are on the first axis."""

    inputs: Inputs
    targets: BatchTargets
    train_mask: Tensor
    """(rows, members)"""

    def __getitem__(self, rows: Tensor) -> "Batch":
        train_mask = self.train_mask.index_select(0, rows.to(self.train_mask.device))
        return Batch(take(self.inputs, rows), take(self.targets, rows), train_mask)

    def to(self, device: torch.device) -> "Batch":
        """Inputs that are not tensors stay where they are."""
        inputs = {k: x.to(device, non_blocking=True) if isinstance(x, Tensor) else x for k, x in self.inputs.items()}
        targets = {name: x.to(device, non_blocking=True) for name, x in self.targets.items()}
        return Batch(inputs, targets, self.train_mask.to(device, non_blocking=True))

    def fits_on(self, device: torch.device) -> bool:
        size = sum(x.nbytes for x in (*self.inputs.values(), *self.targets.values()) if isinstance(x, Tensor))
        on_host = not all(isinstance(x, Tensor) for x in self.inputs.values())
        return device.type != "cuda" or (not on_host and size < torch.cuda.mem_get_info(device)[0] / 2)


def take(inputs: Inputs, rows: Tensor) -> Inputs:
    return {k: x.index_select(0, rows) if isinstance(x, Tensor) else x[rows.cpu().numpy()] for k, x in inputs.items()}


class DataLoader(ABC):
    """Validation rows are always in memory. Each process gets its own share of them, and of every batch."""

    def __init__(self, in_memory: Batch, split: Split, data: FitData) -> None:
        self._data = in_memory.to(data.device) if in_memory.fits_on(data.device) else in_memory
        self._device = data.device
        self._processes = data.processes
        self._seed = data.seed
        self._checked = []
        rng = np.random.default_rng([data.seed, 2])
        judges = split.members[:1] if split.shared else split.members
        for member, (_, validation) in enumerate(judges):
            rows = np.sort(rng.permutation(validation)[: _MAX_CHECKED_ROWS // len(judges)])
            members = slice(None) if split.shared else slice(member, member + 1)
            self._checked.append((members, self._placed(rows[data.processes.rank :: data.processes.size])))

    def _placed(self, rows: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(rows)).to(self._data.train_mask.device, non_blocking=True)

    def val_batches(self, size: int) -> Iterator[tuple[slice, Batch]]:
        """Some members, and their validation rows."""
        for members, checked in self._checked:
            for rows in checked.split(size) if len(checked) else ():
                yield members, self._data[rows].to(self._device)

    @abstractmethod
    def batches(self, size: int, first: int) -> Iterator[tuple[Batch, float]]:
        """From this number on, each with the share of the whole batch that it stands for."""


class MemoryLoader(DataLoader):
    def __init__(self, in_memory: Batch, split: Split, data: FitData, unit: int) -> None:
        """Batches are of whole units of rows: an image's pixels cost one pass through a backbone together."""
        super().__init__(in_memory, split, data)
        self._rows = np.flatnonzero(split.train_mask.any(0)).reshape(-1, unit)

    def batches(self, size: int, first: int) -> Iterator[tuple[Batch, float]]:
        size = min(size, len(self._rows))
        epoch, used = divmod(first * size, len(self._rows))
        waiting = self._order(epoch)[used:]
        while True:
            if len(waiting) < size:
                epoch += 1
                waiting = torch.cat([waiting, self._order(epoch)])
            share = waiting[self._processes.rank : size : self._processes.size]
            waiting = waiting[size:]
            # A process with no rows still joins the sum, with a row that counts for nothing.
            rows = share if len(share) else self._placed(self._rows[:1])
            yield self._data[rows.ravel()].to(self._device), len(share) / size

    def _order(self, epoch: int) -> Tensor:
        return self._placed(np.random.default_rng([self._seed, 3, epoch]).permutation(self._rows))
