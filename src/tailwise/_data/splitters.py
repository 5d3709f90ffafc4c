"""Which rows train and which validate, as positions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tailwise._data.observations import Observations
from tailwise._utils.errors import InputError

N_FOLDS = 5
_MIN_ROWS = 10
_ENOUGH_HELD_OUT = 400


class Fold(NamedTuple):
    """Positions in rising order, as a scikit-learn splitter yields them."""

    train: np.ndarray
    validation: np.ndarray


def k_fold(observations: Observations, rng: np.random.Generator) -> Iterator[Fold]:
    """Groups stay whole. Without groups, every fold gets its share of the rare labels."""
    ids = _stratified(observations.y, rng) if observations.groups is None else _grouped(observations.group_codes(), rng)
    for k in np.unique(ids):
        yield Fold(np.flatnonzero(ids != k), np.flatnonzero(ids == k))


def draw_holdout(observations: Observations, rng: np.random.Generator) -> np.ndarray:
    """A mask of whole groups, for members that share a backbone, which must not learn from rows that judge any."""
    if len(observations) < _MIN_ROWS:
        return np.zeros(len(observations), bool)
    codes = observations.group_codes()
    spare = rng.permutation(np.unique(codes[next(k_fold(observations, rng)).validation]))
    return np.isin(codes, spare[: max(len(spare) // 2, _ENOUGH_HELD_OUT)])


@dataclass(frozen=True)
class Split:
    n_rows: int
    folds: list[Fold]
    """For the trees, the ridge and the level means, whose predictions must be out of fold."""
    members: list[Fold]
    """For each member of the ensemble."""

    @classmethod
    def draw(cls, observations: Observations, holdout: np.ndarray, n_members: int, rng: np.random.Generator) -> Self:
        """Rows in the mask `holdout` judge every member. With none, each member holds out a fold."""
        rest = np.flatnonzero(~holdout)
        folds = [Fold(rest[train], rest[validation]) for train, validation in k_fold(observations[rest], rng)]
        if holdout.any():
            return cls(len(holdout), folds, [Fold(rest, np.flatnonzero(holdout))] * n_members)
        if len(rest) < _MIN_ROWS:  # there are none to spare, so the rows judge themselves
            return cls(len(holdout), folds, [Fold(rest, rest)] * n_members)
        return cls(len(holdout), folds, [folds[member % len(folds)] for member in range(n_members)])

    def take(self, rows: np.ndarray) -> Self:
        """The same split of these rows alone. A fold that is left with no validation row is dropped."""

        def within(fold: Fold) -> Fold:
            return Fold(*(np.flatnonzero(np.isin(rows, side)) for side in fold))

        folds = [fold for fold in map(within, self.folds) if len(fold.validation)]
        return type(self)(len(rows), folds, list(map(within, self.members)))

    def _masks(self, sides: list[np.ndarray]) -> np.ndarray:
        return np.array([np.isin(np.arange(self.n_rows), side) for side in sides])

    @cached_property
    def train_mask(self) -> np.ndarray:
        """(members, rows)"""
        return self._masks([member.train for member in self.members])

    @cached_property
    def val_mask(self) -> np.ndarray:
        """(members, rows)"""
        return self._masks([member.validation for member in self.members])

    @cached_property
    def in_folds(self) -> np.ndarray:
        """The mask of the rows that encoders may learn from."""
        return np.isin(np.arange(self.n_rows), np.concatenate([side for fold in self.folds for side in fold]))

    @property
    def members_hold_folds(self) -> bool:
        """Whether member k holds out fold k, so that no row is held out from the whole model."""
        return self.members[0] is self.folds[0]

    @property
    def shared(self) -> bool:
        """Whether all members are judged on the same rows, so that their mixture can be too."""
        return bool((self.val_mask == self.val_mask[0]).all())


def _stratified(y: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows are dealt out in the order of their labels, so that every fold gets its share of the rare ones."""
    deals = rng.permuted(np.tile(np.arange(N_FOLDS), (-(-len(y) // N_FOLDS), 1)), axis=1).ravel()
    fold = np.empty(len(y), np.int64)
    fold[np.lexsort((rng.random(len(y)), y))] = deals[: len(y)]
    return fold


def _grouped(groups: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise InputError("groups must mark at least two groups, so that one can be held out, but all rows share one.")
    totals = [0] * N_FOLDS
    chosen = np.empty(len(sizes), np.int64)
    for one in np.argsort(-sizes * rng.uniform(0.7, 1, len(sizes))):  # large groups first, each to the emptiest fold
        chosen[one] = fold = totals.index(min(totals))
        totals[fold] += sizes[one]
    return chosen[group]
