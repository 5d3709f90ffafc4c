"""Which rows train and which validate, as positions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tailwise._data.observations import Observations
from tailwise._utils import InputError

N_FOLDS = 5
MIN_ROWS = 10
_MAX_STRATA = 1000
_ENOUGH_HELD_OUT = 400
_LATEST_SHARES = (0.1, 0.25)


class Fold(NamedTuple):
    """Positions in rising order, as a scikit-learn splitter yields them."""

    train: np.ndarray
    validation: np.ndarray


def k_fold(observations: Observations, rng: np.random.Generator) -> Iterator[Fold]:
    """Groups stay whole. Unless they mix labels, every fold gets its share of the rare ones."""
    from sklearn.model_selection import GroupKFold, PredefinedSplit

    _, first, groups = np.unique(observations.group_codes(), return_index=True, return_inverse=True)
    if observations.groups is not None and len(first) == 1:
        raise InputError(
            "groups must mark at least two groups, so that one can be used for validation, but all rows share one."
        )
    if len(first) == 1:
        return iter([Fold(np.arange(1), np.arange(1))])
    y = observations.y
    n_folds = min(N_FOLDS, len(first))
    if (y == y[first][groups]).all():
        fold_of = _stratified(y[first], n_folds, rng)[groups]
        pairs = PredefinedSplit(fold_of).split()
    else:
        shuffled = rng.permutation(len(first))[groups]  # GroupKFold breaks ties by a group's number
        pairs = GroupKFold(n_folds).split(groups, groups=shuffled)
    return (Fold(*pair) for pair in pairs)


def _stratified(y: np.ndarray, n_folds: int, rng: np.random.Generator) -> np.ndarray:
    from sklearn.model_selection import StratifiedKFold

    n = len(y)
    ranks = np.lexsort((rng.random(n), -y)).argsort()
    size = n_folds * -(-n // (n_folds * _MAX_STRATA))
    strata = np.minimum(ranks // size, max(n // size - 1, 0))
    fold_of = np.empty(n, int)
    splitter = StratifiedKFold(n_folds, shuffle=True, random_state=rng.integers(2**31))
    for number, (_, validation) in enumerate(splitter.split(y, strata)):
        fold_of[validation] = number
    return fold_of


def latest(time: np.ndarray) -> Fold:
    """The latest rows validate, and the earlier ones train. Rows of one time stay together, and there must be two."""
    wanted = len(time) * np.clip(_ENOUGH_HELD_OUT / len(time), *_LATEST_SHARES)
    times, counts = np.unique(time, return_counts=True)
    start = times[1:][np.abs(len(time) - counts.cumsum()[:-1] - wanted).argmin()]
    return Fold(np.flatnonzero(time < start), np.flatnonzero(time >= start))


def draw_holdout(observations: Observations, rng: np.random.Generator) -> Fold:
    """Whole groups, for members that share a backbone, which must not learn from any member's validation rows."""
    codes = observations.group_codes()
    spare = rng.permutation(np.unique(codes[next(k_fold(observations, rng)).validation]))
    held = np.isin(codes, spare[: max(len(spare) // 2, _ENOUGH_HELD_OUT)])
    return Fold(np.flatnonzero(~held), np.flatnonzero(held))


@dataclass(frozen=True)
class Split:
    n_rows: int
    folds: list[Fold]
    """For the trees, the ridge and the level means, whose predictions must be out of fold."""
    members: list[Fold]
    """For each member of the ensemble."""
    refit: bool = False
    """Whether the model is to be trained once more, on every row, after validation."""

    @classmethod
    def by_folds(cls, n_rows: int, folds: list[Fold], n_members: int) -> Self:
        """Each member is validated on one fold."""
        return cls(n_rows, folds, [folds[member % len(folds)] for member in range(n_members)])

    @classmethod
    def by_holdout(cls, observations: Observations, holdout: Fold, n_members: int, rng: np.random.Generator) -> Self:
        """The same rows validate every member, and encoders cross-fit among the rows that train."""
        rest = holdout.train
        folds = [Fold(rest[train], rest[validation]) for train, validation in k_fold(observations[rest], rng)]
        return cls(len(observations), folds, [holdout] * n_members)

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
        """Whether member k is validated on fold k, so that every row trains some member."""
        return self.members[0] is self.folds[0]

    @property
    def shared(self) -> bool:
        """Whether all members are validated on the same rows, so that their mixture can be too."""
        return bool((self.val_mask == self.val_mask[0]).all())
