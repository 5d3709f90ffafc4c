"""Many series on one clock, each stored from its own first time to its own last."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd


@dataclass(frozen=True)
class Panel:
    keys: pd.DataFrame
    """The user's own values in the columns that name each series."""
    names: np.ndarray
    """The same as one text each."""
    grid: pd.Index
    """The time at each position, with no zone."""
    first: np.ndarray
    """Each series' first position."""
    lengths: np.ndarray
    y: np.ndarray
    """Series after series, with NaN where there is no label."""
    censored: np.ndarray | None
    """1 or 0, laid out as `y` is."""
    columns: dict[str, np.ndarray]
    """The known and past-only columns and the exposure, laid out likewise. A category is its level's place."""
    static: dict[str, np.ndarray]
    """One value for each series."""
    holidays: tuple[np.ndarray, np.ndarray] | None = None
    """Each series' region, and the counts of holidays, as (shifts, regions, positions)."""

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.cumsum(self.lengths) - self.lengths

    @cached_property
    def labelled(self) -> tuple[np.ndarray, np.ndarray]:
        """The series and the position of every label."""
        cells = np.flatnonzero(~np.isnan(self.y))
        series = self.offsets.searchsorted(cells, "right") - 1
        return series, cells - self.offsets[series] + self.first[series]

    @cached_property
    def span(self) -> tuple[np.ndarray, np.ndarray]:
        """The positions of each series' first and last label. The last is −1 if it has none."""
        series, positions = self.labelled
        first = np.full(len(self), len(self.grid))
        last = np.full(len(self), -1)
        np.minimum.at(first, series, positions)
        np.maximum.at(last, series, positions)
        return first, last

    def at(self, values: np.ndarray, series: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """NaN outside a series' own times. The arguments broadcast."""
        within = positions - self.first[series]
        is_inside = (within >= 0) & (within < self.lengths[series])
        return np.where(is_inside, values[np.where(is_inside, self.offsets[series] + within, 0)], np.nan)

    def window(self, values: np.ndarray, series: np.ndarray, origins: np.ndarray, length: int) -> np.ndarray:
        """(origins, length), oldest first, and ending with each origin."""
        return self.at(values, series[:, None], origins[:, None] + np.arange(1 - length, 1))

    def holidays_at(self, series: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """With the shifts on a new first axis. The arguments broadcast."""
        assert self.holidays is not None
        regions, counts = self.holidays
        return counts[:, regions[series], positions.clip(0, len(self.grid) - 1)]

    def groups(self, name: str) -> np.ndarray:
        """A code for each series' value in a static column, or NaN."""
        codes = pd.factorize(self.static[name], sort=True)[0]
        return np.where(codes < 0, np.nan, codes)

    def name(self, series: int) -> str:
        return f"series {self.names[series]!r}" if self.keys.shape[1] else "the series"
