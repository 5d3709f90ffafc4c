"""The predictions for a forecast's rows, from three sources: the model, new products, and steps that are shut."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from tailwise._series import placing
from tailwise._series.model import SeriesModel
from tailwise.distributions import Clipped, Distribution, Normal, Poisson

_ROWS_PER_CHUNK = 16_384


class Source(Protocol):
    @property
    def distribution(self) -> Distribution: ...

    @property
    def member_moments(self) -> np.ndarray:
        """Means and variances, as (2, rows, members or 1)."""

    def ood_score(self) -> np.ndarray: ...

    def __getitem__(self, picked: np.ndarray) -> "Source": ...


@dataclass(frozen=True)
class Shut:
    n_rows: int
    is_count: bool

    @property
    def distribution(self) -> Distribution:
        ones = np.ones(self.n_rows)
        return Clipped(Poisson(ones) if self.is_count else Normal(ones), 0, 0)

    @property
    def member_moments(self) -> np.ndarray:
        return np.zeros((2, self.n_rows, 1))

    def ood_score(self) -> np.ndarray:
        return np.zeros(self.n_rows)

    def __getitem__(self, picked: np.ndarray) -> "Shut":
        return Shut(len(picked), self.is_count)


@dataclass(frozen=True)
class Predictions:
    """A distribution takes kilobytes a row, so it is built only for the rows that are selected."""

    fitted: SeriesModel
    sources: list[Source]
    which: np.ndarray
    """Each row's source, which has its rows in the same order."""

    @cached_property
    def _places(self) -> np.ndarray:
        """Of each row within its source."""
        places = np.empty(len(self.which), int)
        for number in range(len(self.sources)):
            places[self.which == number] = np.arange((self.which == number).sum())
        return places

    def __getitem__(self, rows: np.ndarray) -> "Predictions":
        present, which = np.unique(self.which[rows], return_inverse=True)
        sources = [self.sources[number][self._places[rows[which == k]]] for k, number in enumerate(present)]
        return Predictions(self.fitted, sources, which)

    def chunks(self) -> Iterator["Predictions"]:
        for start in range(0, len(self.which), _ROWS_PER_CHUNK):
            yield self[np.arange(start, min(start + _ROWS_PER_CHUNK, len(self.which)))]

    @cached_property
    def distribution(self) -> Distribution:
        return placing.joined([source.distribution for source in self.sources], self.which)

    @property
    def member_moments(self) -> np.ndarray:
        moments = np.empty((2, len(self.which), self.fitted.model.n_members))
        for number, source in enumerate(self.sources):
            moments[:, self.which == number] = source.member_moments
        return moments

    def ood_score(self) -> np.ndarray:
        scores = np.empty(len(self.which))
        for number, source in enumerate(self.sources):
            scores[self.which == number] = source.ood_score()
        return scores

    @cached_property
    def member_means(self) -> np.ndarray:
        return np.concatenate([chunk.member_moments[0] for chunk in self.chunks()])

    @cached_property
    def means(self) -> np.ndarray:
        return self.member_means.mean(1)

    def is_from(self, kind: type) -> np.ndarray:
        return np.array([isinstance(source, kind) for source in self.sources])[self.which]
