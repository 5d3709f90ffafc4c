"""The groups of rows that are totalled."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from tailwise._utils import InputError
from tailwise._utils.limits import MAX_TOTALS
from tailwise.distributions import Distribution


class Groups:
    def __init__(self) -> None:
        self.levels: dict[tuple[Any, ...], int] = {}
        """Each group's number, in the order that their rows first appear."""
        self.sizes: np.ndarray = np.zeros(0, np.int64)

    @staticmethod
    def check_levels(chunks: Iterable[list[pd.Series]]) -> None:
        """Refuse too many totals before a row is predicted. Each chunk is the columns to total by."""
        groups = Groups()
        for columns in filter(None, chunks):
            groups.number(columns, len(columns[0]))

    def number(self, columns: list[pd.Series], n_rows: int) -> np.ndarray:
        """There is a group for each combination of these columns' levels."""
        codes = np.zeros(n_rows, np.int64)
        for column in columns:
            codes = pd.factorize(codes * (n_rows + 1) + pd.factorize(column)[0] + 1)[0]
        firsts = np.unique(codes, return_index=True)[1]
        values = [[np.nan if pd.isna(x) else x for x in column.iloc[firsts].tolist()] for column in columns]
        keys = zip(*values, strict=True) if columns else [()]
        numbers = np.array([self.levels.setdefault(key, len(self.levels)) for key in keys])
        if len(self.levels) > MAX_TOTALS:
            raise InputError(
                f"there may be {MAX_TOTALS:,} totals, but the columns have at least {len(self.levels):,} levels. "
                "Total by coarser columns, or split the table."
            )
        self.sizes = self.grown(self.sizes) + np.bincount(numbers[codes], minlength=len(self.levels))
        return numbers[codes]

    def grown(self, of_groups: np.ndarray) -> np.ndarray:
        """With zeros for the groups that are new."""
        if len(of_groups) == len(self.levels):
            return of_groups
        return np.concatenate(
            [of_groups, np.zeros_like(of_groups, shape=(len(self.levels) - len(of_groups), *of_groups.shape[1:]))]
        )

    def accumulate(self, sums: dict[str, np.ndarray], group: np.ndarray, terms: dict[str, np.ndarray]) -> None:
        """Add each row's terms to its group's sums of the same names."""
        for name, term in terms.items():
            sums[name] = self.grown(sums.get(name, term[:0].copy()))
            np.add.at(sums[name], group, term)


class GroupTotals(Groups, ABC):
    """Takes a model's outputs chunk by chunk, in memory that grows only with the number of groups."""

    @abstractmethod
    def add(self, output: Any, columns: list[pd.Series]) -> None: ...

    @abstractmethod
    def distribution(self) -> Distribution:
        """With a row for each group."""
