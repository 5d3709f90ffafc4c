"""An even sample of rows that come in chunks."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from tailwise._utils import ProcessGroup

T = TypeVar("T", bound=Any)


class Reservoir(Generic[T]):
    """About `size` rows, each as likely to be kept as any other, in their first order.

    A chunk has a length and a `take` method. Reservoirs of one size that are given equal lengths keep the same rows.
    """

    def __init__(self, size: float, concat: Callable[[list[T]], T], always: Callable[[T], list] = lambda _: []) -> None:
        """`always` gives the positions of rows that must stay."""
        self.size = size
        self._concat = concat
        self._always = always
        self._rng = np.random.default_rng(0)
        self._keys = np.empty(0)
        self._chunks: list[T] = []

    def add(self, chunk: T, last_resort: np.ndarray | bool = False) -> None:
        """Rows marked as a `last_resort` are kept only while there are too few others."""
        self._chunks.append(chunk)
        self._keys = np.append(self._keys, self._rng.random(len(chunk)) + last_resort)
        if len(self._keys) > self.size:
            self._keep(np.argpartition(self._keys, int(self.size))[: int(self.size)])

    def share_room(self, processes: ProcessGroup) -> None:
        """Keep the rows that would stay if every process's rows had come to one reservoir."""
        # Equal lengths draw equal keys, so each process would keep the same places of its shard. That is still even.
        keys = np.concatenate(processes.gather(self._keys))
        if len(keys) > self.size:
            self._keep(np.flatnonzero(self._keys < np.partition(keys, int(self.size))[int(self.size)]))

    def _keep(self, luckiest: np.ndarray) -> None:
        rows = self.sample()
        kept = np.union1d(luckiest, self._always(rows)).astype(int)
        self._chunks = [rows.take(kept)]
        self._keys = self._keys[kept]

    def sample(self) -> T:
        return self._concat(self._chunks)
