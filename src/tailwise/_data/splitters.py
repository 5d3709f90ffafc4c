"""Which member holds out which rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tailwise._utils.errors import InputError

N_FOLDS = 5
_MIN_ROWS = 10
_ENOUGH_HELD_OUT = 400


@dataclass(frozen=True)
class Split:
    fold: np.ndarray
    """Each row's fold, or −1 for a given validation row."""
    train_mask: np.ndarray
    """(members, rows)"""
    val_mask: np.ndarray
    """(members, rows): the rows that judge each member. Under ten rows have none to spare, and judge themselves."""

    @classmethod
    def of(
        cls, y: np.ndarray, groups: np.ndarray | None, n_given: int, n_members: int, rng: np.random.Generator
    ) -> Self:
        """The last `n_given` rows are given validation rows. Without any, each member holds out a fold of its own."""
        n = len(y) - n_given
        fold = np.append(_stratified(y[:n], rng) if groups is None else _grouped(groups, rng), np.full(n_given, -1))
        if n_given or n < _MIN_ROWS:
            train_mask = np.tile(fold >= 0, (n_members, 1))
            return cls(fold, train_mask, ~train_mask if n_given else train_mask)
        held = fold == (np.arange(n_members) % (fold.max() + 1))[:, None]
        return cls(fold, ~held, held)

    def with_one_holdout(self, groups: np.ndarray | None, rng: np.random.Generator) -> "Split":
        """For members that share a backbone, which must not learn from the rows that judge any of them."""
        if (self.fold < 0).any() or (self.val_mask == self.train_mask).all():
            return self
        units = np.arange(len(self.fold)) if groups is None else groups
        spare = rng.permutation(np.unique(units[self.fold == 0]))
        held = np.isin(units, spare[: max(len(spare) // 2, _ENOUGH_HELD_OUT)])
        train_mask = np.tile(~held, (len(self.train_mask), 1))
        return Split(np.where(held, -1, np.where(self.fold == 0, self.fold.max(), self.fold)), train_mask, ~train_mask)

    @property
    def has_own_folds(self) -> bool:
        """Whether each member holds out a fold, so that no row is held out from the whole model."""
        return bool((self.fold >= 0).all() and (self.val_mask != self.train_mask).any())

    @property
    def shared(self) -> bool:
        """Whether several members are all judged on the same rows, so that their mixture can be too."""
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
