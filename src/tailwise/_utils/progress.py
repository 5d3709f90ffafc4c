"""Progress on stderr."""

import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from tailwise._utils.processes import is_rank_zero

_SECONDS_PER_LINE = 15
_SECONDS_TO_MEASURE = 5

ProgressCallback = Callable[[str, float], None]
"""Takes the stage of the work, and the share of it that is done."""


def silent(stage: str, done: float) -> None:
    """A report that goes nowhere."""


class TimeLeft:
    """Of the present stage, at its pace so far. It is empty until that is known."""

    def __init__(self) -> None:
        self._stage = ""
        self._done = 0.0
        self._start = (0.0, 0.0)

    def __call__(self, stage: str, done: float, now: float) -> str:
        if stage != self._stage or done < self._done:
            self._start = (done, now)
        self._stage = stage
        self._done = done
        done_then, then = self._start
        if now - then < _SECONDS_TO_MEASURE or done == done_then:
            return ""
        seconds = (now - then) * (1 - done) / (done - done_then)
        return f"about {seconds:.0f} s left" if seconds < 100 else f"about {seconds / 60:,.0f} min left"


@contextmanager
def progress_bar(verbose: bool) -> Iterator[ProgressCallback]:
    """A bar on a terminal, and otherwise a line now and then, on stderr."""
    if not verbose or not is_rank_zero():
        yield silent
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    console = Console(stderr=True)
    stages = dict[str, float]()
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    bar = Progress(*columns, TextColumn("{task.fields[left]}"), console=console, transient=True, redirect_stdout=False)
    task = bar.add_task("Starting", total=1, left="")
    time_left = TimeLeft()

    def on_progress(stage: str, done: float) -> None:
        left = time_left(stage, done, time.monotonic())
        if console.is_terminal or console.is_jupyter:
            bar.update(task, description=stage, completed=min(done, 0.999), left=left)
            bar.start()
        elif time.monotonic() > stages.get(stage, -math.inf) + _SECONDS_PER_LINE:
            share = f" {done:.0%}" if stage in stages and done else ""
            print(f"{stage}...{share}{left and ', '}{left}", file=sys.stderr)
            stages[stage] = time.monotonic()

    try:
        yield on_progress
    finally:
        if bar.live.is_started:
            bar.stop()
