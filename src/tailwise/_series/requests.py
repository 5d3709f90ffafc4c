"""Which forecasts to make."""

from typing import NamedTuple

import numpy as np


def slack(horizon: int) -> int:
    """How many of its latest labels a series may lack, and still be forecast. Leads are trained so much further."""
    return max(horizon // 2, 3)


class Requests(NamedTuple):
    """Forecasts to make. The first three have an entry for each origin, and the others for each forecast."""

    series: np.ndarray
    origins: np.ndarray
    memory: np.ndarray
    """How many steps of the window are seen."""
    window: np.ndarray
    """Which origin it is from, in rising order."""
    leads: np.ndarray

    @classmethod
    def next_steps(cls, series: np.ndarray, origins: np.ndarray, memory: int, n_steps: int) -> "Requests":
        window, step = np.divmod(np.arange(len(series) * n_steps), n_steps)
        return cls(series, origins, np.full(len(series), memory), window, step + 1)

    @property
    def targets(self) -> tuple[np.ndarray, np.ndarray]:
        """Each forecast's series and position."""
        return self.series[self.window], self.origins[self.window] + self.leads

    def where(self, kept: np.ndarray) -> "Requests":
        """These forecasts, and only the origins that they need."""
        used, window = np.unique(self.window[kept], return_inverse=True)
        return Requests(self.series[used], self.origins[used], self.memory[used], window, self.leads[kept])
