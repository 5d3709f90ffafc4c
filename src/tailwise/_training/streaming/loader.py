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
from tailwise._training.loader import Feed, Lot
from tailwise._training.streaming.spool import Spool
from tailwise._utils.processes import Team

Encode = Callable[[Rows, np.ndarray, np.ndarray, np.ndarray, np.ndarray], Lot]
"""Takes rows, their labels and weights, the fold whose trees each is to use, and which members train on it."""


class SpoolFeed(Feed):
    """A bucket is encoded when it is first needed. Rows of the sample keep their folds and their out-of-fold inputs."""

    def __init__(
        self, lot: Lot, split: Split, device: torch.device, team: Team, seed: int, spool: Spool, encode: Encode
    ) -> None:
        super().__init__(lot, split, device, team, seed)
        self._sample, self._split, self._spool, self._encode = lot, split, spool, encode
        self._folder = Path(tempfile.mkdtemp(dir=spool.folder))

    def batches(self, size: int, first: int) -> Iterator[tuple[Lot, float]]:
        sizes = self._spool.sizes
        n_batches, share = (
            np.ceil(sizes * self._team.size / max(size, self._team.size)).astype(int),
            float(sizes.sum() / self._spool.n_rows),
        )
        for epoch in itertools.count():
            for number in np.random.default_rng([self._seed, 4, epoch]).permutation(len(sizes)):
                if first < n_batches[number]:
                    lot = self._bucket(number).to(self._device)
                    order = np.random.default_rng([self._seed, 5, epoch, number]).permutation(sizes[number])
                    for rows in torch.from_numpy(order).to(self._device).tensor_split(int(n_batches[number]))[first:]:
                        yield lot[rows], share
                first = max(0, first - n_batches[number])

    def _bucket(self, number: int) -> Lot:
        paths = [self._folder / f"{number}.{part}" for part in ("inputs", "labels")]
        if paths[-1].exists():
            inputs, labels = (safetensors.torch.load(path.read_bytes()) for path in paths)
            return Lot(inputs, labels, labels.pop("trains"))
        rows, y, weight, own, kin = self._spool.bucket(number)
        split, kin = self._split, np.where(own < 0, kin, own)
        fold = np.where(kin < 0, np.arange(len(y)) % (split.fold.max() + 1), split.fold[kin])
        lot = self._encode(rows, y, weight, fold, split.trains.T[kin] | (kin < 0)[:, None])
        for name, tensor in lot.inputs.items():
            tensor[own >= 0] = self._sample.inputs[name][own[own >= 0]]
        for path, tensors in zip(paths, (lot.inputs, lot.labels | {"trains": lot.trains}), strict=True):
            path.write_bytes(safetensors.torch.save({name: tensor.contiguous() for name, tensor in tensors.items()}))
        return lot
