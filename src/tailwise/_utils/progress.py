"""Progress on stderr."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

from tailwise._utils.processes import is_rank_zero

_SECONDS_PER_LINE = 15

ProgressCallback = Callable[[str, float], None]
"""Takes the stage of the work, and the share of it that is done."""


def silent(stage: str, done: float) -> None:
    """A report that goes nowhere."""


@contextmanager
def progress_bar(verbose: bool) -> Iterator[ProgressCallback]:
    """A bar on a terminal, and otherwise a line now and then, on stderr."""
    if not verbose or not is_rank_zero():
        yield silent
        return
    console = Console(stderr=True)
    stages = dict[str, float]()
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    bar = Progress(*columns, console=console, transient=True, redirect_stdout=False)
    task = bar.add_task("Starting", total=1)

    def on_progress(stage: str, done: float) -> None:
        if console.is_terminal or console.is_jupyter:
            bar.update(task, description=stage, completed=min(done, 0.999))
            bar.start()
        elif time.monotonic() > stages.get(stage, -math.inf) + _SECONDS_PER_LINE:
            print(f"{stage}... {done:.0%}" if stage in stages and done else f"{stage}...", file=sys.stderr)
            stages[stage] = time.monotonic()

    try:
        yield on_progress
    finally:
        if bar.live.is_started:
            bar.stop()
