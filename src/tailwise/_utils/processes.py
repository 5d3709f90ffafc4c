"""The processes that train one model together. Under torchrun there are several, joined through Accelerate."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeVar

from tailwise._utils.errors import InputError, require

if TYPE_CHECKING:
    import torch
    from torch import Tensor

_T = TypeVar("_T")
_MAX_WAIT = timedelta(hours=12)  # the others wait while rank zero grows trees or embeds files


def _is_launched() -> bool:
    """RANK alone proves nothing: schedulers set it for jobs that each run by themselves."""
    size = os.environ.get("WORLD_SIZE", "")
    return size.isdecimal() and int(size) > 1 and {"RANK", "LOCAL_RANK", "MASTER_ADDR"} <= set(os.environ)


def is_rank_zero() -> bool:
    """Under torchrun, one process speaks and writes for all."""
    return not (_is_launched() and int(os.environ["RANK"]))


class ProcessGroup:
    """One process, alone."""

    rank = 0
    size = 1

    def device(self, wanted: torch.device) -> torch.device:
        return wanted

    def sum(self, tensor: Tensor) -> Tensor:
        """Over the processes."""
        return tensor

    def run_on_rank_zero(self, work: Callable[[], _T]) -> _T:
        """The first process does the work, and all get its result or its refusal."""
        return work()

    def gather(self, own: _T) -> list[_T]:
        """What each process has, in the order of their ranks."""
        return [own]


class _Accelerated(ProcessGroup):
    def __init__(self, on_cpu: bool) -> None:
        accelerate = require("accelerate", "distributed", "training on several processes")
        wait = accelerate.InitProcessGroupKwargs(backend="gloo" if on_cpu else "nccl", timeout=_MAX_WAIT)
        self._accelerator = accelerate.Accelerator(cpu=on_cpu, kwargs_handlers=[wait])
        self._utils = accelerate.utils
        self.rank = self._accelerator.process_index
        self.size = self._accelerator.num_processes

    def device(self, wanted: torch.device) -> torch.device:
        return wanted if wanted.type == "cpu" else self._accelerator.device

    def sum(self, tensor: Tensor) -> Tensor:
        return self._accelerator.reduce(tensor, "sum")

    def gather(self, own: _T) -> list[_T]:
        return self._utils.gather_object([own])

    def run_on_rank_zero(self, work: Callable[[], _T]) -> _T:
        parcel: list[Any] = [None]
        if self.rank == 0:
            try:
                parcel[0] = work()
            except InputError as error:
                parcel[0] = error
        (result,) = self._utils.broadcast_object_list(parcel)
        if isinstance(result, InputError):
            raise result
        return result


@functools.cache
def _joined(on_cpu: bool) -> ProcessGroup:
    return _Accelerated(on_cpu)


def find_process_group(device: torch.device) -> ProcessGroup:
    return _joined(device.type == "cpu") if _is_launched() else ProcessGroup()
