"""Sharing batches of rows between threads. A table model's prediction changes no setting of the process."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from itertools import chain, islice
from numbers import Integral
from typing import TypeVar

from tailwise._utils.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")
_MAX_WORKERS = 8


def check_threads(n_threads: object) -> None:
    if n_threads is not None and (not isinstance(n_threads, Integral) or not 1 <= int(n_threads) <= 1024):
        raise InputError(f"the number of threads must be a whole number from 1 to 1,024, but it is {n_threads!r}.")


def limited(n_threads: int | None, device: str, has_backbone: bool) -> AbstractContextManager:
    """Within it, a backbone keeps to the number of threads. Nothing else in prediction starts threads of its own."""
    check_threads(n_threads)
    if not has_backbone and device in ("auto", "cpu"):
        return nullcontext()
    from tailwise._utils import devices  # it imports PyTorch

    devices.find_device(device)
    return devices.threads(n_threads) if has_backbone else nullcontext()


def _usual_threads() -> int:
    """Job schedulers and joblib's workers say in OMP_NUM_THREADS how many cores are this process's."""
    import joblib

    given = os.environ.get("OMP_NUM_THREADS", "")
    return int(given) if given.isdigit() else joblib.cpu_count()


def in_parallel(compute: Callable[[Item], Result], items: Iterable[Item], n_threads: int | None) -> Iterator[Result]:
    """In order. Each thread takes whole items, and holds one at a time."""
    items = iter(items)
    first = list(islice(items, 2)) if n_threads != 1 else []
    n_workers = min(int(n_threads or _usual_threads()), _MAX_WORKERS) if len(first) == 2 else 1
    if n_workers < 2:
        yield from map(compute, chain(first, items))
        return
    with ThreadPoolExecutor(n_workers) as pool:
        waiting = deque[Future[Result]]()
        for item in chain(first, items):
            waiting.append(pool.submit(compute, item))
            if len(waiting) > n_workers:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
