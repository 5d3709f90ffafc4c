"""When a piece of work must be done."""

import math
import time
from dataclasses import dataclass


@dataclass(frozen=True)
class Deadline:
    at: float = math.inf
    """By `time.monotonic`."""

    @property
    def is_set(self) -> bool:
        return self.at < math.inf

    @property
    def left(self) -> float:
        """In seconds."""
        return max(self.at - time.monotonic(), 0.0)

    def share(self, share: float) -> "Deadline":
        """For a part of the work that may take this share of the time that is left."""
        return Deadline(time.monotonic() + share * self.left)
