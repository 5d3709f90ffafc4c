"""How many more training steps fit before a deadline."""

import math
import time

from tailwise._utils import ProcessGroup
from tailwise._utils.deadline import Deadline

_WARM_UP = 3  # the first steps are slower than the rest
_MIN_STEPS = 10


class Pace:
    def __init__(self, deadline: Deadline, processes: ProcessGroup) -> None:
        self._deadline = deadline
        self._processes = processes
        self._n_steps = 0
        self._start = time.monotonic()

    def steps_left(self, stepped: bool = True) -> float:
        """At the pace so far, checks included. Every process gets rank zero's estimate."""
        self._n_steps += stepped
        if self._n_steps <= _WARM_UP:
            self._start = time.monotonic()
        if not self._deadline.is_set or self._n_steps < _MIN_STEPS:
            return math.inf
        seconds = (time.monotonic() - self._start) / (self._n_steps - _WARM_UP)
        return self._processes.run_on_rank_zero(lambda: self._deadline.left // seconds)
