"""Split-conformal intervals.

A row's score is its distance from the median, in units of the distance from there to the 10% or 90% quantile on
that side. One set of scores thus serves every coverage, and intervals keep the model's skew and its widths.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from tailwise._data.columns.spelling import GroupNames
from tailwise._utils import warn
from tailwise.distributions import Distribution


def threshold(ordered_scores: np.ndarray, coverage: float) -> float:
    """The score that a fresh one stays within with at least this probability."""
    rank = math.ceil(round((len(ordered_scores) + 1) * coverage, 9))
    return float(ordered_scores[rank - 1]) if rank <= len(ordered_scores) else math.inf


def rows_needed(coverage: float) -> int:
    return math.ceil(round(coverage / (1 - coverage), 9))


@dataclass(frozen=True)
class Anchors:
    """How a row's distance from its median is measured."""

    levels: list[float]
    floor: float
    """The least unit, in standard deviations."""
    tail: float
    """The deviation counts as no more than the range that leaves out this share at each end. It may be infinite."""

    def __call__(self, distribution: Distribution) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The median, and the unit of distance under it and over it."""
        low, median, high = distribution.ppf(np.reshape(self.levels, (3, 1)))
        half_step = 0 if distribution._grid is None else distribution._grid.step / 2
        outer = distribution.isf(self.tail) - distribution.ppf(self.tail)
        deviation = np.minimum(distribution.std(), np.where(outer > 0, outer, np.abs(distribution.mean())))
        least = self.floor * deviation + 1e-300 + half_step
        return median, median - low + least, high - median + least

    def score(self, distribution: Distribution, y: np.ndarray) -> np.ndarray:
        median, under, over = self(distribution)
        return np.abs(y - median) / np.where(y < median, under, over)


ANCHORS = Anchors([0.1, 0.5, 0.9], 0.1, 0.01)


def surprise(distribution: Distribution, y: np.ndarray) -> np.ndarray:
    """−log of the smaller of P(Y ≤ y) and P(Y ≥ y)."""
    before = np.nextafter(y, -np.inf) if distribution._grid is None else y - distribution._grid.step / 2
    with np.errstate(divide="ignore"):
        return -np.minimum(np.log(distribution.cdf(y)), distribution.logsf(before)).clip(-700, 0)


@dataclass(frozen=True)
class Conformal:
    scores: np.ndarray
    """In rising order."""
    by: str | None
    level_scores: dict[str, np.ndarray]
    anchors: Anchors | None
    """With None, a score is `surprise`, and both ends of an interval are quantiles, which keep any constraint."""

    def __post_init__(self) -> None:
        if any((np.diff(scores, prepend=0) < 0).any() for scores in (self.scores, *self.level_scores.values())):
            raise ValueError("its conformal scores are out of order")
        if self.anchors and (self.anchors.floor < 0 or sorted(self.anchors.levels) != self.anchors.levels):
            raise ValueError("its conformal anchors are out of order")

    @classmethod
    def fit(cls, scores: np.ndarray, levels: pd.Series | None, anchors: Anchors | None) -> Self:
        groups = {} if levels is None else pd.Series(scores).groupby(GroupNames()(levels)).indices
        level_scores = {str(level): np.sort(scores[rows]) for level, rows in groups.items()}
        self = cls(np.sort(scores), None if levels is None else str(levels.name), level_scores, anchors)
        self._warn_of_few_rows(list(self.level_scores), 0.95)
        return self

    def interval(self, distribution: Distribution, coverage: float, levels: pd.Series | None) -> np.ndarray:
        reach = np.full(len(distribution), threshold(self.scores, coverage))
        present = {} if levels is None else pd.Series(reach).groupby(GroupNames(self.level_scores)(levels)).indices
        if new := [level for level in present if level not in self.level_scores]:
            warn(
                f"{len(new)} level(s) of {self.by!r}, such as {new[0]!r}, were not among the calibration rows. "
                "They get the pooled interval, which has no guarantee for them."
            )
        known = [level for level in present if level in self.level_scores]
        for level in known:
            reach[present[level]] = threshold(self.level_scores[level], coverage)
        self._warn_of_few_rows(known, coverage)

        if self.anchors is None:
            tail = np.exp(-reach) * (1 - 1e-9)
            return np.sort([distribution.ppf(tail), distribution.isf(tail)], 0).T
        median, under, over = self.anchors(distribution)
        low, high = median - reach * under, median + reach * over
        if (grid := distribution._grid) is not None:  # only values on the grid occur, so the ends move in to it
            first, last = (grid.index(end) for end in (low, high))
            low, high = grid.value(np.ceil(first - 1e-9)) + 0.0, grid.value(np.floor(last + 1e-9))
        return np.stack([low, high]).clip(*distribution.ppf([[0], [1]])).T

    def _warn_of_few_rows(self, levels: list[str], coverage: float) -> None:
        sizes = {f" in level {level!r} of {self.by!r}": len(self.level_scores[level]) for level in levels}
        where, size = min((sizes or {"": len(self.scores)}).items(), key=lambda item: item[1])
        if size < rows_needed(coverage):
            warn(
                f"too few calibration rows{where}: a {100 * coverage:g}% interval needs {rows_needed(coverage)}, "
                f"and there are {size}. That interval spans everything that the target can be."
            )
