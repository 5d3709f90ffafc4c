"""Batches from a spool."""

import itertools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from tailwise._data.columns.schema import Rows
from tailwise._data.observations import Observations
from tailwise._data.splitters import Split
from tailwise._training.data import FitData
from tailwise._training.loader import Batch, DataLoader
from tailwise._training.streaming.spool import Spool

Encode = Callable[[Rows, Observations, np.ndarray, np.ndarray], Batch]
"""Takes rows, their observations, the fold whose trees each is to use, and which members train on it."""


class SpoolLoader(DataLoader):
    """A bucket is encoded when it is first needed. Rows of the sample keep their folds and their out-of-fold inputs."""

    def __init__(self, sample: Batch, split: Split, data: FitData, spool: Spool, encode: Encode) -> None:
        super().__init__(sample, split, data)
        self._sample = sample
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
        paths = [self._folder / f"{number}.{part}" for part in ("inputs", "targets")]
        if paths[-1].exists():
            inputs, targets = (safetensors.torch.load(path.read_bytes()) for path in paths)
            return Batch(inputs, targets, targets.pop("train_mask"))
        rows, observations, sample_row, group_row = self._spool.bucket(number)
        sampled = sample_row >= 0
        like = np.where(sampled, sample_row, group_row)  # the row of the sample whose fold this one shares
        without = np.arange(rows.n) % len(self._split.folds)
        for k, fold in enumerate(self._split.folds):
            without[np.isin(like, fold.validation)] = k
        batch = self._encode(rows, observations, without, self._split.train_mask.T[like] | (like < 0)[:, None])
        for name, tensor in batch.inputs.items():
            tensor[sampled] = self._sample.inputs[name][sample_row[sampled]]
        for path, tensors in zip(paths, (batch.inputs, batch.targets | {"train_mask": batch.train_mask}), strict=True):
            path.write_bytes(safetensors.torch.save({name: tensor.contiguous() for name, tensor in tensors.items()}))
        return batch
