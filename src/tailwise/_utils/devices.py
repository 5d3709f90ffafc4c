"""Devices, seeds and threads."""

import functools
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from itertools import chain, islice
from numbers import Integral
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

from tailwise._utils.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
_MAX_WORKERS = 8


def find_device(name: str) -> torch.device:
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
    if n_threads is not None and (not isinstance(n_threads, Integral) or not 1 <= int(n_threads) <= 1024):
        raise InputError(f"the number of threads must be a whole number from 1 to 1,024, but it is {n_threads!r}.")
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


def _is_accelerator(device: torch.device) -> bool:
    return device.type != "cpu"


def cells_per_block(device: torch.device) -> int:
    """How many numbers one operation should take: a core's cache holds few, and an accelerator idles on so few."""
    return 1 << 25 if _is_accelerator(device) else 1 << 17


def steps_per_read(device: torch.device) -> int:
    """How many steps a search takes before it looks whether it is done. Each look makes an accelerator wait."""
    return 8 if _is_accelerator(device) else 1


def in_parallel(compute: Callable[[Item], Result], items: Iterable[Item], device: torch.device) -> Iterator[Result]:
    """In order. Each of PyTorch's threads takes whole items, since single operations are too small to share out."""
    n_threads = torch.get_num_threads()
    items = iter(items)
    first = list(islice(items, 2)) if n_threads > 1 and not _is_accelerator(device) else []
    if len(first) < 2:
        yield from map(compute, chain(first, items))
        return
    try:
        with ThreadPoolExecutor(min(n_threads, _MAX_WORKERS), initializer=_take_one_thread) as pool:
            waiting = deque[Future[Result]]()
            for item in chain(first, items):
                waiting.append(pool.submit(compute, item))
                if len(waiting) > min(n_threads, _MAX_WORKERS):
                    yield waiting.popleft().result()
            yield from (future.result() for future in waiting)
    finally:
        torch.set_num_threads(n_threads)  # which new threads start from


def _take_one_thread() -> None:
    torch.get_num_threads()  # the first call in a thread sets it up, and would undo the next
    torch.set_num_threads(1)
