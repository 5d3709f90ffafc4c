"""A fit's state on disk, from which it goes on exactly as it would have."""

import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from tailwise._utils import InputError, replacing

Snapshot = tuple[dict[str, Tensor], dict[str, Any]]
SUFFIX = ".checkpoint"
_MIN_PAUSE = 1.0
_PAUSES_PER_WRITE = 20  # so writing takes a twentieth of the time at most


class Checkpoint:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._due = 0.0

    def read(self) -> Snapshot | None:
        if not self._path.exists():
            return None
        try:
            with safetensors.safe_open(self._path, "pt") as file:
                facts = json.loads(file.metadata()["facts"])
            return safetensors.torch.load(self._path.read_bytes()), facts
        except (safetensors.SafetensorError, LookupError, TypeError, ValueError):
            raise InputError(f"the checkpoint {self._path} is damaged. Delete it to start afresh.") from None

    def offer(self, snapshot: Callable[[], Snapshot], urgent: bool = False) -> None:
        if urgent or time.monotonic() >= self._due:
            start = time.monotonic()
            tensors, facts = snapshot()
            whole = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
            with replacing(self._path) as temporary:
                temporary.write_bytes(safetensors.torch.save(whole, {"facts": json.dumps(facts)}))
            self._due = time.monotonic() + max(_MIN_PAUSE, _PAUSES_PER_WRITE * (time.monotonic() - start))
