"""Which rows train and which validate, as positions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from sklearn.model_selection import GroupKFold, StratifiedKFold

from tailwise._data.observations import Observations
from tailwise._utils import InputError

N_FOLDS = 5
_MIN_ROWS = 10
_MAX_STRATA = 1000
_ENOUGH_HELD_OUT = 400


class Fold(NamedTuple):
    """Positions in rising order, as a scikit-learn splitter yields them."""

    train: np.ndarray
    validation: np.ndarray


def k_fold(observations: Observations, rng: np.random.Generator) -> Iterator[Fold]:
    """Groups stay whole. Without groups, every fold gets its share of the rare labels."""
    n = len(observations)
    if observations.groups is not None:
        _, groups = np.unique(observations.group_codes(), return_inverse=True)
        if not groups.any():
            raise InputError(
                "groups must mark at least two groups, so that one can be held out, but all rows share one."
            )
        shuffled = rng.permutation(groups.max() + 1)[groups]  # GroupKFold breaks ties by a group's number
        pairs = GroupKFold(min(N_FOLDS, groups.max() + 1)).split(groups, groups=shuffled)
    elif n > 1:
        y = observations.y if observations.y.dtype == float else np.zeros(n)
        ranks = np.lexsort((rng.random(n), -y)).argsort()
        size = N_FOLDS * -(-n // (N_FOLDS * _MAX_STRATA))
        strata = np.minimum(ranks // size, max(n // size - 1, 0))
        pairs = StratifiedKFold(min(N_FOLDS, n), shuffle=True, random_state=rng.integers(2**31)).split(y, strata)
    else:
        pairs = [(np.arange(1), np.arange(1))]
    return (Fold(*pair) for pair in pairs)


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
