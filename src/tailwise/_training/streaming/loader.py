"""Batches from a spool."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from tailwise._data.columns.schema import Rows
from tailwise._data.splitters import Split
from tailwise._training.loader import Batch, DataLoader
from tailwise._training.streaming.spool import Spool
from tailwise._utils.processes import ProcessGroup

Encode = Callable[[Rows, np.ndarray, np.ndarray, np.ndarray, np.ndarray], Batch]
"""Takes rows, their labels and weights, the fold whose trees each is to use, and which members train on it."""


class SpoolLoader(DataLoader):
    """A bucket is encoded when it is first needed. Rows of the sample keep their folds and their out-of-fold inputs."""

    def __init__(
        self,
        batch: Batch,
        split: Split,
        device: torch.device,
        processes: ProcessGroup,
        seed: int,
        spool: Spool,
        encode: Encode,
    ) -> None:
        super().__init__(batch, split, device, processes, seed)
        self._sample = batch
        self._split = split
        self._spool = spool
        self._encode = encode
        self._folder = Path(tempfile.mkdtemp(dir=spool.folder))

    def batches(self, size: int, first: int) -> Iterator[tuple[Batch, float]]:
        sizes = self._spool.sizes
        n_batches = np.ceil(sizes * self._processes.size / max(size, self._processes.size)).astype(int)
        share = float(sizes.sum() / self._spool.n_rows)
        for epoch in itertools.count():
            for number in np.random.default_rng([self._seed, 4, epoch]).permutation(len(sizes)):
                if first < n_batches[number]:
                    batch = self._bucket(number).to(self._device)
                    order = np.random.default_rng([self._seed, 5, epoch, number]).permutation(sizes[number])
                    for rows in torch.from_numpy(order).to(self._device).tensor_split(int(n_batches[number]))[first:]:
                        yield batch[rows], share
                first = max(0, first - n_batches[number])

    def _bucket(self, number: int) -> Batch:
        paths = [self._folder / f"{number}.{part}" for part in ("inputs", "labels")]
        if paths[-1].exists():
            inputs, labels = (safetensors.torch.load(path.read_bytes()) for path in paths)
            return Batch(inputs, labels, labels.pop("train_mask"))
        rows, y, weight, own, group_row = self._spool.bucket(number)
        split = self._split
        group_row = np.where(own < 0, group_row, own)
        fold = np.where(group_row < 0, np.arange(len(y)) % (split.fold.max() + 1), split.fold[group_row])
        batch = self._encode(rows, y, weight, fold, split.train_mask.T[group_row] | (group_row < 0)[:, None])
        for name, tensor in batch.inputs.items():
            tensor[own >= 0] = self._sample.inputs[name][own[own >= 0]]
        for path, tensors in zip(paths, (batch.inputs, batch.targets | {"train_mask": batch.train_mask}), strict=True):
            path.write_bytes(safetensors.torch.save({name: tensor.contiguous() for name, tensor in tensors.items()}))
        return batch
