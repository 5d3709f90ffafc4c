"""PyTorch's devices, seeds and threads, for training and for backbones."""

import functools
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import torch
from threadpoolctl import ThreadpoolController

from tailwise._utils.errors import InputError
from tailwise._utils.threads import check_threads


def find_device(name: str | torch.device) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, dtype=torch.float64, device=name).cpu()
    except (AssertionError, ImportError, RuntimeError, TypeError) as error:
        reason = str(error).splitlines()[0][:120]
        raise InputError(f"device {name!r} cannot be used ({reason}). Try 'auto', 'cpu' or 'cuda'.") from None
    return torch.device(name)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """For code that draws from PyTorch's global generators, which are left as they were."""
    with torch.random.fork_rng([device] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            with torch.cuda.device(device):
                torch.cuda.manual_seed(seed)
        yield


@functools.cache
def _libraries() -> ThreadpoolController:
    """Finding them takes longer than a row's prediction does."""
    # glibc hands large freed blocks back to the kernel, and each step then faults them in again, which can cost a
    # third of the time. Freeing one larger block raises the size at which it does so.
    torch.empty(30 << 20, dtype=torch.uint8)
    return ThreadpoolController()


class _Limit:
    """The limit is the whole process's. Of calls that overlap, the first sets it and the last lifts it."""

    lock = threading.Lock()
    n_holders = 0
    undo = ExitStack()


@contextmanager
def threads(n_threads: int | None) -> Iterator[None]:
    """Hold every numerical library to this many threads. None leaves them as they are."""
    check_threads(n_threads)
    libraries = _libraries()
    if n_threads is None:
        yield
        return
    with _Limit.lock:
        if not _Limit.n_holders:
            _Limit.undo.callback(torch.set_num_threads, torch.get_num_threads())
            _Limit.undo.enter_context(libraries.limit(limits=int(n_threads)))
            torch.set_num_threads(int(n_threads))
        _Limit.n_holders += 1
    try:
        yield
    finally:
        with _Limit.lock:
            _Limit.n_holders -= 1
            if not _Limit.n_holders:
                _Limit.undo.close()


@contextmanager
def training_defaults() -> Iterator[None]:
    """Gradients and float32, whatever the caller has set for a network of their own."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_default_dtype(dtype)
