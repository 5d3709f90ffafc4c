"""Devices, threads and progress."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from numbers import Integral

import torch
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from threadpoolctl import threadpool_limits

from tailwise._errors import InputError

Report = Callable[[str, float], None]
"""Takes the stage of the work, and the share of it that is done."""


def find_device(name: str) -> torch.device:
    if name == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    try:
        torch.zeros(1, dtype=torch.float64, device=name).cpu()
    except (AssertionError, ImportError, RuntimeError, TypeError) as fault:
        reason = str(fault).splitlines()[0][:120]
        raise InputError(f"device {name!r} cannot be used ({reason}). Try 'auto', 'cpu' or 'cuda'.") from None
    return torch.device(name)


def check_threads(n_threads: object) -> None:
    if n_threads is not None and (not isinstance(n_threads, Integral) or not 1 <= int(n_threads) <= 1024):
        raise InputError(f"the number of threads must be a whole number from 1 to 1,024, but it is {n_threads!r}.")


@contextmanager
def threads(n_threads: int | None) -> Iterator[None]:
    """Hold every numerical library to this many threads. None leaves them as they are."""
    # glibc hands large freed blocks back to the kernel, and each step then faults them in again, which can cost a
    # third of the time. Freeing one larger block raises the size at which it does so.
    torch.empty(30 << 20, dtype=torch.uint8)
    with ExitStack() as stack:
        if n_threads is not None:
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            stack.enter_context(threadpool_limits(n_threads))
            torch.set_num_threads(n_threads)
        yield


@contextmanager
def progress(verbose: bool) -> Iterator[Report]:
    """A bar on a terminal, and otherwise a line for each stage, on stderr."""
    console, stages = Console(stderr=True), set[str]()
    columns = (TextColumn("{task.description}"), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    live = verbose and (console.is_terminal or console.is_jupyter)
    with ExitStack() as stack:
        bar = stack.enter_context(Progress(*columns, console=console, transient=True)) if live else None
        task = None if bar is None else bar.add_task("Starting", total=1)

        def report(stage: str, done: float) -> None:
            if bar is not None and task is not None:
                bar.update(task, description=stage, completed=min(done, 0.999))
            elif verbose and stage not in stages:
                stages.add(stage)
                print(f"{stage}...", file=sys.stderr)

        yield report
