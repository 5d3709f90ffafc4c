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


_LOCK = threading.Lock()
_BLAS_OWNER = threading.RLock()
_RUNNING: list[tuple[int, int, int]] = []
"""For each call of `threads` in progress: its thread, its limit, and the limit that PyTorch gets back afterwards."""


@contextmanager
def threads(n_threads: int | None) -> Iterator[None]:
    """Hold every numerical library to this many threads. None leaves them as they are.

    OpenMP and PyTorch have a limit for each thread. BLAS has one in all, which the first caller sets and lifts.
    """
    check_threads(n_threads)
    libraries = _libraries()
    with ExitStack() as undo:
        if n_threads is not None:
            undo.enter_context(_torch_threads(int(n_threads)))
            undo.enter_context(libraries.select(user_api="openmp").limit(limits=int(n_threads)))
            if _BLAS_OWNER.acquire(blocking=False):
                undo.callback(_BLAS_OWNER.release)
                undo.enter_context(libraries.select(user_api="blas").limit(limits=int(n_threads)))
        yield


@contextmanager
def _torch_threads(limit: int) -> Iterator[None]:
    """A thread that is new to PyTorch inherits the last limit set in any thread, and must not keep a temporary one."""
    with _LOCK:
        own = threading.get_ident()
        before = torch.get_num_threads()
        if all(thread != own for thread, _, _ in _RUNNING):
            before = next((usual for _, other, usual in _RUNNING if other == before), before)
        _RUNNING.append(call := (own, limit, before))
        torch.set_num_threads(limit)
    try:
        yield
    finally:
        with _LOCK:
            _RUNNING.remove(call)
            torch.set_num_threads(before)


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
